"""A warm start changes the work, and never the optimum."""

import numpy as np
import pytest
from oracles import assert_optimal, assert_same_outputs, problem_for
from sklearn.base import clone


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_changed_parameters_reach_the_optimum(model, n_classes, kernel):
    X, y = problem_for(model, n_classes=n_classes)
    model.set_params(kernel=kernel, warm_start=True)
    steps = [{"C": 1}, {"C": 100}, {"C": 0.01}, {"C": None, "reg_lambda": 0.1}]
    for step in [*steps, {"gamma": 3.0}, {"kernel": "cosine"}]:
        assert_optimal(model.set_params(**step).fit(X, y), X, y)


@pytest.mark.parametrize("n_components", [None, 20])
@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"n_rows": 60}, {"n_features": 2}, {"n_classes": 2}, {}], ids=str
)
def test_changed_data_is_safe(model, change, n_components):
    cold = model.set_params(C=5, tol=1e-8, n_components=n_components)
    warm = clone(cold).set_params(warm_start=True).fit(*problem_for(model))
    X, y = problem_for(model, **change)
    weights = np.geomspace(0.05, 5, len(y))
    assert_same_outputs(warm.fit(X, y, weights), cold.fit(X, y, weights), X, atol=1e-5)


@pytest.mark.parametrize("warm_start", [False, True])
def test_only_a_warm_refit_saves_rounds(model, warm_start):
    X, y = problem_for(model, 700, n_classes=2)
    model.set_params(C=10, warm_start=warm_start)
    first = np.sum(model.fit(X, y).n_iter_)
    second = np.sum(model.set_params(C=10.01).fit(X, y).n_iter_)
    cold = np.sum(clone(model).fit(X, y).n_iter_)
    assert second < first if warm_start else second == cold
