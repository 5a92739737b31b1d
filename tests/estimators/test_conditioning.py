"""Unscaled, shifted and degenerate data, and extreme parameters."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import (
    assert_optimal,
    assert_same_outputs,
    exact_logistic,
    naive_kernel,
    outputs,
    problem_for,
)
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning

from skkernel import KernelLogisticRegression


def assert_sound(model, X):
    values = outputs(model, X)
    assert np.isfinite(values).all()
    if hasattr(model, "predict_proba"):
        assert_allclose(values.sum(axis=1), 1)


@pytest.mark.parametrize("C", [1, 100])
@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
def test_linear_kernel_on_unscaled_data(model, load, C):
    X, y = load(return_X_y=True)
    model.set_params(kernel="linear", C=C).fit(X, y)
    assert np.max(model.n_iter_) < 200
    if isinstance(model, KernelLogisticRegression):
        assert_allclose(model.predict_proba(X), exact_logistic(X, y, C), atol=1e-3)
    else:
        assert_optimal(model, X, y)


@pytest.mark.parametrize("degree", [7, 40])
def test_huge_polynomial_converges_or_asks_for_a_scaler(model, solver, degree):
    X, y = load_iris(return_X_y=True)
    model.set_params(kernel="poly", degree=degree, gamma=4000)
    if hasattr(model, "cv"):
        model.set_params(cv=2)  # each fold takes a stall's work
    if hasattr(model, "solver"):
        model.set_params(solver=solver)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        try:
            model.fit(X, y)
        except ValueError as error:
            assert "scale" in str(error) and "Scaler" in str(error)
            return
    assert all("Scaler" in str(warning.message) for warning in caught)
    assert caught or model.duality_gap_.max() <= 0.01
    assert_sound(model, X)


def offset(X):
    return X + 1e6


def timestamps(X):
    """Bursts of events, seconds apart, over a year."""
    days = np.arange(len(X)) % 10 * 40
    return 1.7e9 + 86400 * days[:, None] + X[:, :1]


def outlier(X):
    return np.vstack([np.full(X.shape[1], 1e12), X[1:]])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("distort", [offset, timestamps, outlier])
@pytest.mark.parametrize("n_rows", [90, 700])
def test_rbf_uses_exact_distances(model, n_rows, distort, container):
    X, y = problem_for(model, n_rows, n_classes=2)
    X = distort(X)
    model.set_params(gamma=1.0).fit(container(X), y)
    model = getattr(model, "svc_", model)
    new = np.vstack([X, X + 0.25])
    K = naive_kernel(new, X[model.support_])
    expected = K @ sparse.csr_array(model.dual_coef_).toarray()[0] + model.intercept_
    scores = getattr(model, "decision_function", model.predict)(container(new))
    assert_allclose(scores, expected, atol=1e-7)
    assert_optimal(model, X, y)


@pytest.mark.parametrize("gamma", [1e-8, 0.3, 1e4])
@pytest.mark.parametrize("C", [1e-8, 1, 1e8])
def test_extreme_parameters_converge(model, C, gamma):
    X, y = problem_for(model, 60)
    model.set_params(C=C, gamma=gamma).fit(X, y)
    assert_sound(model, X)
    assert_optimal(model, X, y)


def constant_columns(X):
    return np.column_stack([X, np.zeros(len(X)), np.full(len(X), 7.0)])


def equal_rows(X):
    return np.full_like(X, 0.1)


def clashing_rows(X):
    return X[np.arange(len(X)) % 10]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("degrade", [constant_columns, equal_rows, np.zeros_like, clashing_rows])
def test_degenerate_rows(model_and_solver, degrade, kernel):
    X, y = problem_for(model_and_solver, 60)
    X = degrade(X)
    model = model_and_solver.set_params(kernel=kernel, C=10).fit(X, y)
    assert_sound(model, X)
    assert_optimal(model, X, y)


def test_every_row_with_both_labels_carries_no_information(model):
    X, _ = problem_for(model, 30)
    X, y = np.vstack([X, X]), np.repeat([-1, 1], 30)
    values = outputs(model.fit(X, y), X)
    if hasattr(model, "predict_proba"):
        assert_allclose(values, 0.5, atol=1e-3)
    else:
        assert np.abs(values).max() <= (1 if is_classifier(model) else 0.9) + 1e-3


def test_default_gamma_ignores_the_unit_of_the_features(model):
    X, y = problem_for(model)
    reference = clone(model.set_params(tol=1e-8)).fit(X, y)
    for unit in (2.0**-200, 2.0**200):
        assert_same_outputs(model.fit(X * unit, y), reference, X * unit, X)
