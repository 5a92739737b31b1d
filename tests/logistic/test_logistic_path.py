"""A path of C values shares tiles and starts, and each point on it is still the optimum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import assert_optimal, make_problem

from skkernel import KernelLogisticRegression

PATH = [0.1, 1, 10, 100, 1000]


def fit_path(strengths, X, y, **parameters):
    models = [KernelLogisticRegression(C=C, **parameters) for C in strengths]
    models[0]._fit_with(models[1:], X, y)
    return models


@pytest.mark.parametrize(
    ("n_classes", "strengths", "parameters"),
    [
        (2, PATH, {}),
        (3, PATH, {}),
        (2, PATH, {"tol": 1e-6}),
        (2, PATH, {"cache_size": 2}),
        (2, [1e-6, 1, 1e5], {}),
        (2, [1, 1 + 1e-13, 1.001, 2], {}),
        (2, [0.1, 1], {"kernel": "poly", "coef0": 1.0}),
    ],
    ids=str,
)
def test_every_point_is_the_optimum(n_classes, strengths, parameters):
    X, y = make_problem(1100, n_classes, n_features=2)
    for model in fit_path(strengths, X, y, gamma=0.3, **parameters):
        assert_optimal(model, X, y)


def test_a_path_takes_fewer_rounds_than_its_points_alone():
    X, y = make_problem(1200, n_features=6)
    strengths = np.logspace(0, 2, 9)
    together = sum(model.n_iter_ for model in fit_path(strengths, X, y))
    alone = sum(KernelLogisticRegression(C=C).fit(X, y).n_iter_ for C in strengths)
    assert together < 0.6 * alone


def test_equal_rows_with_different_labels_get_their_own_coefficients():
    """Predictions fix only the sum of their coefficients."""
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.standard_normal((600, 8)), (2, 1)), rng.integers(2, size=1200)
    model = KernelLogisticRegression(C=30).fit(X, y)
    rows = model.support_
    copies = 1 + (y[rows] == y[rows - 600])
    errors = y[rows] - model.predict_proba(X[rows])[:, 1]
    assert_allclose(model.dual_coef_[0] / (30 * copies), errors, atol=1e-3)
