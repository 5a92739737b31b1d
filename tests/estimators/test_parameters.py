"""What the shared parameters mean, and which values they refuse."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracles import assert_optimal, assert_same_outputs, outputs, problem_for
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning


def test_two_spellings_of_the_strength(model):
    X, y = problem_for(model)
    assert (30 if hasattr(model, "fit_intercept") else 1) == model.fit(X, y).C_
    penalised = clone(model).set_params(reg_lambda=0.125).fit(X, y)
    assert penalised.C_ == 8
    assert_same_outputs(penalised, model.set_params(C=8).fit(X, y), X, atol=0)
    with pytest.raises(ValueError, match=r"\[\{'C'.*\{'reg_lambda'"):
        model.set_params(reg_lambda=0.125).fit(X, y)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("kernel", "gamma", "spread"),
    [
        ("rbf", 0.125, lambda X: 8),
        ("rbf", "auto", lambda X: 4),
        ("rbf", "scale", lambda X: 4 * X.var()),
        ("poly", "scale", lambda X: 4 * X.var()),
        ("rbf", "median", lambda X: np.median(pdist(np.unique(X, axis=0)) ** 2)),
        ("laplacian", "median", lambda X: np.median(pdist(np.unique(X, axis=0), "cb"))),
    ],
)
def test_gamma(model, kernel, gamma, spread, container):
    X, y = problem_for(model, 60)
    X = X.clip(0)
    X[:20] = X[-1]
    model.set_params(kernel=kernel, gamma=gamma).fit(container(X), y)
    assert model.gamma_ == pytest.approx(1 / spread(X), rel=1e-9)
    assert_optimal(model, X, y)


def test_median_gamma_needs_a_distance(model):
    with pytest.raises(ValueError, match="median"):
        model.set_params(kernel="poly", gamma="median").fit(*problem_for(model))


def test_max_iter_stops_with_a_warning(model_and_solver):
    model = model_and_solver.set_params(C=100, max_iter=1, tol=1e-8)
    X, y = problem_for(model, 300, n_classes=2)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model.fit(X, y)
    assert model.n_iter_ == 1
    assert np.isfinite(outputs(model, X)).all()


@pytest.mark.parametrize("n_components", [None, 15])
def test_fits_repeat_and_leave_the_global_seed_alone(model, n_components):
    X, y = problem_for(model)
    first = clone(model.set_params(n_components=n_components)).fit(X, y)
    np.random.seed(1)
    assert_same_outputs(model.fit(X, y), first, X, atol=0)
    assert np.random.rand() == np.random.RandomState(1).rand()


def test_parameters_act_only_at_the_next_fit(model):
    X, y = problem_for(model)
    before = outputs(model.fit(X, y), X)
    assert_array_equal(outputs(model.set_params(kernel="poly", gamma=9.0), X), before)


BAD_VALUES = {
    "C": [0, -1, np.nan, np.inf],
    "reg_lambda": [0, np.nan, np.inf],
    "kernel": ["gauss", None],
    "gamma": [-1, np.nan, np.inf, "mean"],
    "degree": [-1, 1.5],
    "coef0": [np.nan, np.inf],
    "tol": [0, np.nan],
    "max_iter": [-2, 1.5],
    "cache_size": [0, np.nan, "all"],
    "n_components": [0, 0.5],
    "solver": ["newton"],
    "epsilon": [-1, np.nan, np.inf],
    "class_weight": ["even"],
    "cv": [1, "loo"],
}


def test_bad_parameters_are_named(model):
    X, y = problem_for(model)
    for name in BAD_VALUES.keys() & model.get_params():
        for value in BAD_VALUES[name]:
            with pytest.raises(ValueError, match=f"'{name}' parameter"):
                clone(model).set_params(**{name: value}).fit(X, y)
