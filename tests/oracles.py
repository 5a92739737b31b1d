"""Small problems, and plain answers to them that share no code with skkernel."""

import tracemalloc
from contextlib import contextmanager
from itertools import combinations
from typing import NamedTuple

import cvxopt
import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpstrf
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from sklearn.base import is_classifier

from skkernel import CalibratedSVC, KernelLogisticRegression, KernelSVC, KernelSVR

CLASSIFIERS = [KernelSVC, CalibratedSVC, KernelLogisticRegression]
MODELS = [*CLASSIFIERS, KernelSVR]
PSD_KERNELS = ["linear", "poly", "rbf", "laplacian", "cosine", "chi2"]


def make_problem(n_rows=90, n_classes=2, n_features=4, seed=0):
    """Rows and a noisy, curved target, cut into `n_classes` equal classes if any."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_features))
    y = X[:, 0] + np.sin(2 * X[:, -1]) + 0.3 * rng.standard_normal(n_rows)
    return X, y.argsort().argsort() * n_classes // n_rows if n_classes else y


def problem_for(model, n_rows=90, n_classes=3, **options):
    """`make_problem`, with the kind of target that the model takes."""
    return make_problem(n_rows, n_classes * is_classifier(model), **options)


def outputs(model, X):
    """A model's continuous answer: probabilities, pairwise margins or predictions."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)
    if not is_classifier(model):
        return model.predict(X)
    shape, model.decision_function_shape = model.decision_function_shape, "ovo"
    margins = model.decision_function(X)
    model.decision_function_shape = shape
    return margins


def dense(values):
    return values.toarray() if sparse.issparse(values) else np.asarray(values)


def naive_kernel(A, B, kernel="rbf", gamma=1.0, degree=3, coef0=0.0):
    A, B = dense(A).astype(float), dense(B).astype(float)
    if kernel in ("rbf", "laplacian"):
        metric = "sqeuclidean" if kernel == "rbf" else "cityblock"
        return np.exp(-gamma * cdist(A, B, metric))
    if kernel == "chi2":
        sums = A[:, None] + B
        terms = (A[:, None] - B) ** 2 / np.where(sums, sums, 1)
        return np.exp(-gamma * terms.sum(axis=2))
    if kernel == "cosine":
        norms = np.outer(np.linalg.norm(A, axis=1), np.linalg.norm(B, axis=1))
        return A @ B.T / np.where(norms, norms, 1)
    if kernel == "poly":
        return (gamma * A @ B.T + coef0) ** degree
    return {"linear": A @ B.T, "sigmoid": np.tanh(gamma * A @ B.T + coef0)}[kernel]


def kernel_of(model, A, B):
    """The naive kernel with a fitted model's parameters."""
    return naive_kernel(A, B, model.kernel, model.gamma_, model.degree, model.coef0)


def explicit_features(K):
    """Z with ZZᵀ = K, for a positive semi-definite K."""
    factor, pivots, rank, _ = dpstrf(K, lower=1)
    return np.tril(factor[:, :rank])[pivots.argsort()]


def textbook_svm(K, y, costs, epsilon=None):
    """The dual QP's optimum, for labels ±1 or, with `epsilon`, for regression."""
    costs = np.broadcast_to(costs, len(y))
    if epsilon is None:
        signs, linear = y * 1.0, -np.ones(len(y))
    else:
        signs, linear = np.repeat([1.0, -1.0], len(y)), epsilon - np.append(y, -y)
        K, costs = np.tile(K, (2, 2)), np.tile(costs, 2)
    identity = np.eye(len(signs))
    parts = (
        K * np.outer(signs, signs),
        linear,
        np.vstack([-identity, identity]),
        np.append(np.zeros(len(signs)), costs),
        signs[None],
        np.zeros(1),
    )
    options = {"show_progress": False, "abstol": 1e-10, "reltol": 1e-10}
    solution = cvxopt.solvers.qp(*map(cvxopt.matrix, parts), options=options)
    assert solution["status"] == "optimal"
    return -solution["primal objective"]


class Certificate(NamedTuple):
    violation: float
    gap: float
    primal: float
    dual: float


def _certificate(K, coef, intercept, target, lower, upper, epsilon=0.0):
    assert (coef >= lower * (1 + 1e-12)).all(), "a coefficient is below its bound"
    assert (coef <= upper * (1 + 1e-12)).all(), "a coefficient is above its bound"
    assert abs(coef.sum()) <= 1e-9 * np.abs(coef).sum(), "Σa is not zero"
    scores = K @ coef
    residual = target - scores
    rising = residual - np.where(coef >= 0, epsilon, -epsilon)
    falling = residual - np.where(coef > 0, epsilon, -epsilon)
    highest = rising[coef < upper * (1 - 1e-12)].max(initial=-np.inf)
    lowest = falling[coef > lower * (1 - 1e-12)].min(initial=np.inf)
    errors = residual - intercept
    loss = upper @ (errors - epsilon).clip(0) - lower @ (-errors - epsilon).clip(0)
    primal = coef @ scores / 2 + loss
    dual = target @ coef - epsilon * np.abs(coef).sum() - coef @ scores / 2
    gap = (primal - dual) / primal if primal else 0.0
    return Certificate(max(highest - lowest, 0.0), gap, primal, dual)


def svm_certificates(model, X, y, weights=1.0, K=None):
    """The certificate of each sub-problem of an exact SVM, from public attributes."""
    model = getattr(model, "svc_", model)
    K = kernel_of(model, X, X) if K is None else K
    costs = model.C_ * np.broadcast_to(weights, len(y))
    slots = np.zeros((model.dual_coef_.shape[0], len(y)))
    slots[:, model.support_] = dense(model.dual_coef_)
    if not is_classifier(model):
        intercept = model.intercept_[0]
        return [_certificate(K, slots[0], intercept, y, -costs, costs, model.epsilon)]
    labels, n_classes = np.searchsorted(model.classes_, y), len(model.classes_)
    costs = costs * model.class_weight_[labels]
    certificates = []
    for (i, j), intercept in zip(combinations(range(n_classes), 2), model.intercept_, strict=True):
        rows = np.flatnonzero((labels == i) | (labels == j))
        coef = np.where(labels == i, slots[j - 1], slots[i])[rows]
        signs = np.where(labels[rows] == (j if n_classes == 2 else i), 1.0, -1.0)
        ends = signs * costs[rows]
        bounds = ends.clip(max=0), ends.clip(min=0)
        block = K if n_classes == 2 else K[np.ix_(rows, rows)]
        certificates.append(_certificate(block, coef, intercept, signs, *bounds))
    return certificates


def exact_logistic(Z, y, costs):
    """The optimum's probabilities on the features `Z`, by damped Newton steps."""
    truth = y[:, None] == np.unique(y)
    costs, n_classes = np.broadcast_to(costs, len(y)), truth.shape[1]
    # Scores are Z·W·basis. Two classes have one score; more have scores that sum to 0.
    basis = np.linalg.svd(np.ones((1, n_classes)))[2][1:]
    basis = basis if n_classes > 2 else np.array([[0.0, 1.0]])
    # Orthogonal, centred columns leave the problem the same and well conditioned.
    left, scales, _ = np.linalg.svd(Z - Z.mean(axis=0), full_matrices=False)
    Z = np.column_stack([left * scales, np.ones(len(y))])
    ridge = np.append(np.ones(len(scales)), 0.0)

    def objective(W):
        scores = Z @ W @ basis
        losses = logsumexp(scores - scores[truth][:, None], axis=1)
        return ridge @ (W**2).sum(axis=1) / 2 + costs @ losses

    W = np.zeros((Z.shape[1], len(basis)))
    for _ in range(200):
        p = softmax(Z @ W @ basis, axis=1)
        gradient = ridge[:, None] * W + Z.T @ (costs[:, None] * (p - truth)) @ basis.T
        centred = basis[:, None] - (basis @ p.T)[:, :, None]
        curvature = np.einsum("ank,bnk,nk,n->abn", centred, centred, p, costs)
        hessian = np.block([[(Z.T * c) @ Z for c in row] for row in curvature])
        hessian += np.diag(np.tile(ridge, len(basis)))
        step = np.linalg.solve(hessian, gradient.T.ravel()).reshape(W.T.shape).T
        if np.abs(softmax(Z @ (W - step) @ basis, axis=1) - p).max() < 1e-8:
            return softmax(Z @ (W - step) @ basis, axis=1)
        while objective(W - step) > objective(W) * (1 + 1e-12):
            step /= 2
        W -= step
    raise AssertionError("The reference solver did not converge.")


def assert_optimal(model, X, y, weights=1.0, K=None):
    """A fitted, exact model keeps the promise of its `tol` on the training data."""
    K = kernel_of(model, X, X) if K is None else K
    if isinstance(model, KernelLogisticRegression):
        optimum = exact_logistic(explicit_features(K), y, model.C_ * weights)
        np.testing.assert_allclose(model.predict_proba(X), optimum, 0, model.tol)
        return
    for certificate in svm_certificates(model, X, y, weights, K):
        assert certificate.violation <= model.tol * (1 + 1e-3)
        assert -1e-6 <= certificate.gap <= 0.01 * (1 + 1e-3)


def assert_same_outputs(model, reference, X, X_reference=None, atol=1e-6):
    expected = outputs(reference, X if X_reference is None else X_reference)
    np.testing.assert_allclose(outputs(model, X), expected, rtol=0, atol=atol, equal_nan=False)


@contextmanager
def memory_peak_below(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit
    finally:
        tracemalloc.stop()
