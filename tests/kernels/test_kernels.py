"""Every kernel, model, solver and storage against the naive formulas."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import (
    PSD_KERNELS,
    assert_optimal,
    assert_same_outputs,
    dense,
    kernel_of,
    naive_kernel,
    outputs,
    problem_for,
    svm_certificates,
)
from scipy import sparse
from sklearn.base import clone
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.model_selection import GridSearchCV, cross_val_score

from skkernel import KernelLogisticRegression

CASES = [(kernel, np.asarray) for kernel in PSD_KERNELS]
CASES += [(kernel, sparse.csr_array) for kernel in PSD_KERNELS if kernel != "chi2"]


@pytest.mark.parametrize(("kernel", "container"), CASES)
def test_kernel_is_the_naive_formula(model_and_solver, kernel, container):
    model = model_and_solver.set_params(C=1, kernel=kernel, gamma=0.4, degree=2, coef0=0.7)
    X, y = problem_for(model, 80, n_features=6)
    X = X.clip(0) + 0.0
    X[[3, 70]] = 0
    train, y = container(X[:60]), y[:60]
    assert_optimal(model.fit(train, y), train, y)

    is_calibrated = hasattr(model, "svc_")
    model.set_params(tol=1e-8, **{"cv": "in_sample"} if is_calibrated else {})
    K = kernel_of(model.fit(train, y), X, train)
    reference = clone(model).set_params(kernel="precomputed").fit(K[:60], y)
    assert_same_outputs(model, reference, container(X), K, atol=1e-5)


@pytest.mark.parametrize(("kernel", "container"), [*CASES, ("sigmoid", np.asarray)])
def test_prediction_is_the_naive_expansion(model, kernel, container):
    X, y = problem_for(model, 150, n_classes=2)
    X, coef0 = np.abs(X), 0.0 if kernel == "sigmoid" else 0.5
    gamma = 1e-5 if kernel == "sigmoid" else 0.3
    model.set_params(kernel=kernel, gamma=gamma, coef0=coef0).fit(container(X[:50]), y[:50])
    model = getattr(model, "svc_", model)
    if hasattr(model, "dual_coef_"):
        expansion = kernel_of(model, X, model.support_vectors_) @ dense(model.dual_coef_)[0]
    else:
        expansion = X @ model.coef_[0]
    scores = getattr(model, "decision_function", model.predict)(container(X))
    assert_allclose(scores, expansion + model.intercept_, atol=1e-9)
    assert hasattr(model, "coef_") == (kernel == "linear")


@pytest.mark.parametrize(
    "function",
    [partial(naive_kernel, gamma=0.5), RBF(1.0), RBF(1.0) + WhiteKernel()],
    ids=["function", "process kernel", "white noise, which k(A, B) leaves out"],
)
def test_callable_is_the_named_kernel(model_and_solver, function):
    named = model_and_solver.set_params(gamma=0.5, tol=1e-8)
    X, y = problem_for(named)
    model = clone(named).set_params(kernel=function).fit(X[:60], y[:60])
    assert_same_outputs(model, named.fit(X[:60], y[:60]), X)


def test_precomputed_kernel_is_sliced_on_both_axes(model):
    X, y = problem_for(model)
    model.set_params(C=1, gamma=1.0, tol=1e-8)
    if hasattr(model, "cv"):
        model.set_params(cv="in_sample")
    expected = cross_val_score(model, X, y, cv=3)
    K = naive_kernel(X, X)
    model.set_params(kernel="precomputed")
    assert_allclose(cross_val_score(model, K, y, cv=3), expected, atol=1e-6)
    search = GridSearchCV(model, {"C": [1e-3, 1]}, cv=3).fit(K, y)
    assert_allclose(search.cv_results_["mean_test_score"][1], expected.mean(), 1e-6)


def test_precomputed_kernel_of_the_wrong_shape_is_refused(model):
    X, y = problem_for(model)
    K = naive_kernel(X, X)
    with pytest.raises(ValueError, match="square"):
        model.set_params(kernel="precomputed").fit(K[:, 1:], y)
    with pytest.raises(ValueError, match="expecting 90"):
        model.fit(K, y).predict(K[:, 1:])


def shared_pairs(A, B):
    """The spectrum kernel on strings: the inner product of their letter-pair counts."""
    pairs = [a + b for a in "acgt" for b in "acgt"]
    A, B = ([[text.count(pair) for pair in pairs] for text in side] for side in (A, B))
    return np.inner(A, B)


def test_kernel_on_strings(model):
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("acgt"), rng.integers(20, 30))) for _ in range(70)]
    y = np.array([min(text.count("ac"), 2) for text in texts[:60]])
    model.set_params(kernel=shared_pairs, tol=1e-8)
    search = GridSearchCV(model, {"C": [1e-4, 1]}, cv=3).fit(texts[:60], y)
    assert search.best_score_ > 0.5

    seen = set()

    def watched(A, B):
        seen.update(A, B)
        return shared_pairs(A, B)

    model.set_params(kernel=watched).fit(texts[:60], y)
    seen.clear()
    assert len(outputs(model, texts[60:])) == 10
    support = getattr(model, "svc_", model).support_
    assert seen == {texts[row] for row in support} | set(texts[60:])


@pytest.mark.parametrize("kernel", ["sigmoid", "precomputed"])
def test_indefinite_kernel_gives_a_stationary_point_or_is_named(model_and_solver, kernel):
    model = model_and_solver.set_params(kernel=kernel, gamma=1.0, coef0=-1.0, C=10)
    X, y = problem_for(model)
    K = naive_kernel(X, X, "sigmoid", 1.0, coef0=-1.0)
    X = K if kernel == "precomputed" else X
    if isinstance(model, KernelLogisticRegression) or model.solver == "cvxopt":
        with pytest.raises(ValueError, match="positive semi-definite"):
            model.fit(X, y)
        return
    for solver in ("smo", "auto"):
        model.set_params(solver=solver).fit(X, y)
        assert max(c.violation for c in svm_certificates(model, X, y, K=K)) <= 1e-3
