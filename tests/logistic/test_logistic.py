"""Kernel logistic regression against scikit-learn and a plain Newton solver."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_optimal, assert_same_outputs, exact_logistic, kernel_of, make_problem
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import LogisticRegression

from skkernel import KernelLogisticRegression


@pytest.mark.parametrize("class_weight", [None, {0: 3.0}])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(150, 4), (30, 1100)], ids=["tall", "wide"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_linear_is_logistic_regression(n_classes, shape, fit_intercept, class_weight):
    X, y = make_problem(shape[0], n_classes, shape[1])
    X, weights = X + 0.3, np.linspace(0.5, 2, len(y))
    shared = {"fit_intercept": fit_intercept, "class_weight": class_weight}
    ours = KernelLogisticRegression(kernel="linear", C=3, tol=1e-7, **shared)
    theirs = LogisticRegression(alpha=1 / 3, solver="newton-cg", tol=1e-11, **shared)
    assert_same_outputs(ours.fit(X, y, weights), theirs.fit(X, y, weights), X)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4, strict=True)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("C", [0.5, 50])
def test_rbf_without_intercept_is_the_gaussian_process_mode(C):
    X, y = make_problem(120)
    process = GaussianProcessClassifier(C * RBF(2.0), optimizer=None).fit(X, y)
    ours = KernelLogisticRegression(C=C, gamma=1 / 8, fit_intercept=False, tol=1e-8)
    mode = process.base_estimator_.pi_
    assert_allclose(ours.fit(X, y).predict_proba(X)[:, 1], mode, atol=1e-6)
    assert_array_equal(ours.intercept_, [0.0])


@pytest.mark.parametrize("tol", [1e-3, 1e-6])
@pytest.mark.parametrize("C", [0.01, 1, 1e3])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_within_tol_of_the_optimums(n_classes, C, tol):
    X, y = make_problem(150, n_classes)
    model = KernelLogisticRegression(C=C, tol=tol).fit(X, y)
    assert_optimal(model, X, y)
    assert 0 <= model.duality_gap_.item() < tol


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kernel", ["poly", "rbf"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_attributes_spell_out_the_function(n_classes, kernel, container):
    X, y = make_problem(120, n_classes)
    X += 2
    model = KernelLogisticRegression(kernel=kernel).fit(container(X[:80]), y[:80])
    assert model.dual_coef_.shape == (1 if n_classes == 2 else 3, len(model.support_))
    assert (model.support_vectors_ != X[model.support_]).sum() == 0
    scores = kernel_of(model, X, model.support_vectors_) @ model.dual_coef_.T
    scores = (scores + model.intercept_).squeeze()
    assert_allclose(model.decision_function(X), scores, atol=1e-8)


def test_log_probabilities_do_not_underflow():
    model = KernelLogisticRegression(kernel="linear").fit(*make_problem())
    far = np.array([[1e4, 0, 0, 0]])
    score = model.decision_function(far)[0]
    assert score > 1000
    assert_allclose(model.predict_log_proba(far), [[-score, 0]], atol=1e-12)


@pytest.mark.parametrize("C", [1, 100, 1e4])
def test_components_of_unscaled_features_reach_the_optimum_in_their_span(C):
    X, y = load_breast_cancer(return_X_y=True)
    linear = {"kernel": "poly", "degree": 1, "gamma": 1}  # which keeps its rows
    model = KernelLogisticRegression(**linear, C=C, n_components=X.shape[1]).fit(X, y)
    basis = np.linalg.qr(model.support_vectors_[model.dual_coef_[0] != 0].T)[0]
    assert_allclose(model.predict_proba(X), exact_logistic(X @ basis, y, C), atol=1e-3)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_rare_features_do_not_slow_a_sampled_hessian(container):
    X, y = make_problem(20_000, n_features=60)
    X[:, 5:-1] *= np.random.default_rng(1).random((len(X), 54)) < 3e-4
    model = KernelLogisticRegression(kernel="linear", C=100).fit(container(X), y)
    assert_allclose(model.predict_proba(X), exact_logistic(X, y, 100), atol=1e-3)
    assert model.n_iter_.item() < 26


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_warm_start_that_is_far_off_and_sure_of_itself(n_classes):
    X, y = make_problem(150, n_classes)
    model = KernelLogisticRegression(kernel="linear", warm_start=True).fit(X, y)
    assert_optimal(model.fit(-1e3 * X, y), -1e3 * X, y)
