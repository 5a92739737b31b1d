"""A model restricted to m rows is the linear model on the features that they span."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import (
    PSD_KERNELS,
    assert_optimal,
    assert_same_outputs,
    dense,
    exact_logistic,
    kernel_of,
    make_problem,
    naive_kernel,
    outputs,
    problem_for,
)
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.svm import SVC, SVR

from skkernel import KernelLogisticRegression, KernelSVC


def spanned_features(K, support):
    """From the kernel values against the support rows, orthonormal coordinates."""
    values, vectors = np.linalg.eigh(K[support])
    keep = values > 1e-12 * values.max()
    return K @ vectors[:, keep] / np.sqrt(values[keep])


def assert_restricted_optimum(model, X, y, weights, K=None):
    model = getattr(model, "svc_", model)
    K = kernel_of(model, X, X[model.support_]) if K is None else K[:, model.support_]
    Z = spanned_features(K, model.support_)
    if isinstance(model, KernelLogisticRegression):
        optimum = exact_logistic(Z, y, model.C_ * weights)
        assert_allclose(model.predict_proba(X), optimum, rtol=0, atol=model.tol)
        return
    linear = (SVC if is_classifier(model) else SVR)(kernel="linear", C=model.C_, tol=1e-7)
    assert_same_outputs(model, linear.fit(Z, y, weights), X, Z, atol=1e-3)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_solves_the_restricted_problem(model_and_solver, n_classes, container):
    model = model_and_solver.set_params(n_components=12, C=3, tol=1e-6)
    X, y = problem_for(model, 120, n_classes)
    weights = np.linspace(0.5, 2, len(y))
    model.fit(container(X), y, weights)
    assert_restricted_optimum(model, container(X), y, weights)

    model = getattr(model, "svc_", model)
    assert len(set(model.support_)) == 12
    assert_array_equal(dense(model.support_vectors_), X[model.support_])
    scores = kernel_of(model, X, X[model.support_]) @ dense(model.dual_coef_).T
    is_logistic = isinstance(model, KernelLogisticRegression)
    got = model.decision_function(X) if is_logistic else outputs(model, X)
    assert_allclose(got, (scores + model.intercept_).squeeze(), atol=1e-9)


@pytest.mark.parametrize("kernel", [*PSD_KERNELS, "precomputed"])
def test_every_kernel_also_beyond_its_rank(model, kernel):
    X, y = problem_for(model)
    K = naive_kernel(X, X) if kernel == "precomputed" else None
    X = np.abs(X) if K is None else K
    model.set_params(kernel=kernel, n_components=10, tol=1e-6).fit(X, y)
    if kernel == "linear" and hasattr(model, "fit_intercept"):  # which keeps no rows to check
        assert_optimal(model, X, y)
    else:
        assert_restricted_optimum(model, X, y, np.ones(len(y)), K)


@pytest.mark.parametrize("cache_size", ["auto", 0.05])
def test_many_rows(model, cache_size):
    is_logistic = isinstance(model, KernelLogisticRegression)
    X, y = problem_for(model, 20_000 if is_logistic else 1200, n_classes=2)
    model.set_params(n_components=20, cache_size=cache_size)
    model.set_params(tol=1e-3 if is_logistic else 1e-5).fit(X, y)
    assert_restricted_optimum(model, X, y, np.ones(len(y)))


@pytest.mark.parametrize("n_components", [90, 1000])
def test_all_rows_are_the_exact_model(model, n_components):
    X, y = problem_for(model)
    restricted = clone(model).set_params(n_components=n_components).fit(X, y)
    assert_same_outputs(restricted, model.fit(X, y), X)


def test_rows_reach_a_small_distant_cluster():
    X, y = make_problem(600, n_features=2)
    X[:10] = 30 + 0.1 * X[:10]
    model = KernelSVC(gamma=0.3, n_components=25).fit(X, y)
    assert model.support_.min() < 10


def test_a_long_exact_fit_says_so_before_it_starts(model):
    X, y = problem_for(model, 1_000_000, n_classes=2, n_features=2)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        with pytest.raises(UserWarning, match=r"1,000,000 .*n_components"):
            model.fit(X, y)
