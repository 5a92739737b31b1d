"""Problems large enough for float32 tiles, shrinking, the row cache and threads."""

import numpy as np
import pytest
from oracles import assert_optimal, assert_same_outputs, make_problem, problem_for
from scipy import sparse
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from skkernel import CalibratedSVC, KernelLogisticRegression, KernelSVC, KernelSVR


@pytest.mark.parametrize(
    ("n_classes", "n_features", "parameters"),
    [
        (2, 4, {}),
        (2, 4, {"C": 100}),
        (2, 4, {"C": 10, "shrinking": False}),
        (2, 4, {"C": 10, "tol": 1e-8}),
        (2, 4, {"C": 10, "cache_size": 0.01}),
        (2, 4, {"kernel": "poly", "coef0": 1.0}),
        (2, 4, {"kernel": "laplacian", "cache_size": 5}),
        (2, 4, {"kernel": "linear", "solver": "smo"}),
        (2, 4, {"kernel": "linear", "solver": "cvxopt"}),
        (2, 150, {"C": 10}),
        (2, 150, {"C": 10, "cache_size": 15}),
        (4, 4, {"C": 10}),
        (4, 4, {"C": 10, "cache_size": 0.01}),
        (4, 4, {"solver": "cvxopt"}),
        (30, 4, {}),
        (0, 4, {"C": 10}),
        (0, 4, {"cache_size": 0.01, "shrinking": False}),
        (0, 4, {"kernel": "linear", "solver": "cvxopt"}),
        (0, 150, {"cache_size": 15}),
    ],
    ids=str,
)
def test_svm_certificate(n_classes, n_features, parameters):
    X, y = make_problem(2500, n_classes, n_features)
    weights = np.linspace(0, 2, len(y))
    svm = (KernelSVC if n_classes else KernelSVR)(**parameters)
    assert_optimal(svm.fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize(
    ("n_classes", "parameters"),
    [
        (2, {}),
        (2, {"C": 1e3}),
        (2, {"C": 10, "tol": 1e-7}),
        (2, {"C": 10, "cache_size": 0.01}),
        (2, {"kernel": "poly", "coef0": 1.0}),
        (3, {"C": 10}),
        (3, {"cache_size": 5}),
        (3, {"kernel": "linear"}),
    ],
    ids=str,
)
def test_logistic_optimum(n_classes, parameters):
    X, y = make_problem(2200, n_classes, n_features=2)
    model = KernelLogisticRegression(gamma=0.3, **parameters)
    assert_optimal(model.fit(X, y), X, y)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_logistic_is_stationary_where_the_kernel_has_full_rank(n_classes):
    X, y = make_problem(2500, n_classes, n_features=10)
    model = KernelLogisticRegression(C=10, tol=1e-6).fit(X, y)
    errors = (y[:, None] == model.classes_) - model.predict_proba(X)
    expected = errors[model.support_, -len(model.dual_coef_) :].T
    np.testing.assert_allclose(model.dual_coef_ / 10, expected, atol=1e-4)
    np.testing.assert_allclose(errors.mean(axis=0), 0, atol=1e-6)


def test_sparse_rows(model):
    X, y = problem_for(model, 1500, n_features=100)
    X[:, 1:] *= X[:, 1:] > 1.8
    reference = clone(model.set_params(tol=1e-6)).fit(X, y)
    assert_same_outputs(model.fit(sparse.csr_array(X), y), reference, X, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_calibration_does_not_depend_on_cache_or_threads(n_classes):
    X, y = make_problem(2000, n_classes)
    with threadpool_limits(1):
        frugal = CalibratedSVC(cache_size=0.01, tol=1e-6).fit(X, y)
    with threadpool_limits(3):
        model = CalibratedSVC(tol=1e-6).fit(X, y)
    assert_same_outputs(model, frugal, X, atol=1e-4)
