"""Both SVMs against the textbook QP, their own certificate, and LIBSVM."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import (
    assert_optimal,
    assert_same_outputs,
    dense,
    kernel_of,
    make_problem,
    outputs,
    svm_certificates,
    textbook_svm,
)
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR, OneClassSVM

from skkernel import KernelSVC, KernelSVR
from skkernel._runtime.convergence import Status, Stopping
from skkernel._svm.dual import DualProblem
from skkernel._svm.formulations import Batch, Formulation
from skkernel._svm.function import as_predictor
from skkernel._svm.path import Svm
from skkernel._svm.solver import SvmOptions


def svm_for(n_classes, **parameters):
    return (KernelSVC if n_classes else KernelSVR)(**parameters)


@pytest.mark.parametrize("C", [0.05, 20])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("n_classes", [0, 2])
def test_objective_is_the_textbook_qps(n_classes, kernel, C, solver):
    X, y = make_problem(70, n_classes)
    weights = np.linspace(0.2, 3, len(y))
    svm = svm_for(n_classes, kernel=kernel, C=C, solver=solver, tol=1e-8)
    K = kernel_of(svm.fit(X, y, weights), X, X)
    if n_classes:
        optimum = textbook_svm(K, 2 * y - 1, C * weights)
    else:
        optimum = textbook_svm(K, y, C * weights, svm.epsilon)
    (certificate,) = svm_certificates(svm, X, y, weights)
    assert_allclose([certificate.primal, certificate.dual], optimum, rtol=1e-6)


@pytest.mark.parametrize("C", [0.01, 1, 100])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_reported_gap_is_the_recomputed_one(n_classes, C, solver):
    X, y = make_problem(200, n_classes)
    svm = svm_for(n_classes, C=C, solver=solver).fit(X, y)
    assert_optimal(svm, X, y)
    gaps = [certificate.gap for certificate in svm_certificates(svm, X, y)]
    assert_allclose(svm.duality_gap_, gaps, rtol=1e-3, atol=1e-9)
    assert np.size(svm.n_iter_) == np.size(svm.solver_) == len(gaps)
    assert set(svm.solver_) <= ({"smo", "cvxopt"} if solver == "auto" else {solver})


@pytest.mark.parametrize("kernel", ["rbf", "cosine"])
@pytest.mark.parametrize("n_classes", [0, 2])
def test_nearly_every_row_at_a_bound(n_classes, kernel, solver):
    for seed in range(8):
        X, y = make_problem(60, n_classes, n_features=1, seed=seed)
        svm = svm_for(n_classes, C=0.1, kernel=kernel, solver=solver)
        assert_optimal(svm.fit(X, y), X, y)


@pytest.mark.parametrize("n_rows", [100, 333, 1000])
def test_balanced_classes_at_their_bounds_get_the_middle_intercept(n_rows, solver):
    X, y = (part[:n_rows] for part in make_problem(2000, n_features=8))
    svm = KernelSVC(C=1e-3, class_weight="balanced", solver=solver).fit(X, y)
    # Every row is inside the margin, so any intercept that keeps it there is optimal.
    scores = svm.decision_function(X) - svm.intercept_
    lowest, highest = -1 - scores[y == 0].min(), 1 - scores[y == 1].max()
    assert_allclose(svm.intercept_, (lowest + highest) / 2, atol=1e-6)


def test_gap_closes_where_a_small_violation_is_not_enough(solver):
    X, y = load_breast_cancer(return_X_y=True)
    assert_optimal(KernelSVC(C=1e4, solver=solver).fit(scale(X), y), scale(X), y)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_attributes_and_predictions_are_libsvms(n_classes, kernel, container, solver):
    X, y = make_problem(100, n_classes)
    X, y, new = container(X[:60]), y[:60], container(X[60:])
    parameters = {"kernel": kernel, "C": 2.0, "tol": 1e-8}
    if n_classes:
        parameters |= {"break_ties": False, "class_weight": {1: 1.7}}
    ours = svm_for(n_classes, solver=solver, **parameters).fit(X, y)
    theirs = (SVC if n_classes else SVR)(**parameters).fit(X, y)
    names = ["support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_"]
    names += ["fit_status_", "shape_fit_", "n_features_in_"]
    names += ["coef_"] * (kernel == "linear")
    names += ["classes_", "class_weight_"] * (n_classes > 0)
    for name in names:
        got, expected = getattr(ours, name), getattr(theirs, name)
        assert sparse.issparse(got) == sparse.issparse(expected), name
        assert_allclose(dense(got), dense(expected), 0, 2e-3, err_msg=name, strict=True)
    assert_same_outputs(ours, theirs, new, atol=1e-4)
    for method in ["predict"] + ["decision_function"] * (n_classes > 0):
        assert_allclose(getattr(ours, method)(new), getattr(theirs, method)(new), 0, 1e-4)


@pytest.mark.parametrize("epsilon", [0.0, 0.5, 100.0])
def test_epsilon_is_svrs(epsilon, solver):
    X, y = make_problem(n_classes=0)
    ours = KernelSVR(epsilon=epsilon, solver=solver, tol=1e-8).fit(X, y)
    theirs = SVR(epsilon=epsilon, tol=1e-8).fit(X, y)
    assert_array_equal(ours.support_, theirs.support_)
    assert_same_outputs(ours, theirs, X, atol=1e-4)


@pytest.mark.parametrize("shape", ["ovr", "ovo"])
@pytest.mark.parametrize("break_ties", [True, False])
def test_tied_votes(break_ties, shape):
    X, _ = make_problem(500)
    train, y = X[:60], np.arange(60) % 5
    ours = KernelSVC(C=5, tol=1e-8, break_ties=break_ties, decision_function_shape=shape)
    theirs = SVC(C=5, tol=1e-8).fit(train, y)
    by_score, by_order = theirs.decision_function(X).argmax(axis=1), theirs.predict(X)
    assert (by_score != by_order).sum() > 5
    ours.fit(train, y)
    assert_array_equal(ours.predict(X), by_score if break_ties else by_order)
    assert ours.decision_function(X).shape == (500, 5 if shape == "ovr" else 10)


def test_interior_point_ends_exactly_on_the_bounds():
    X, y = make_problem(200)
    svm = KernelSVC(C=3, solver="cvxopt").fit(X, y)
    margins = (2 * y - 1) * outputs(svm, X)
    assert_array_equal(np.sort(svm.support_), np.flatnonzero(margins < 1 + 1e-3))
    inside = margins[svm.support_] < 1 - 1e-3
    assert set(np.abs(svm.dual_coef_[0, inside])) == {3.0}


def test_missing_probabilities_point_to_the_calibrated_model():
    with pytest.raises(AttributeError, match="CalibratedSVC"):
        KernelSVC().fit(*make_problem()).predict_proba(np.zeros((1, 4)))


@pytest.mark.parametrize("method", ["smo", "cvxopt"])
@pytest.mark.parametrize("n_rows", [100, 400])
def test_the_dual_takes_a_right_hand_side(n_rows, method):
    """With p = 0 and Σa = ν·n it is the one-class SVM, which scikit-learn solves."""

    class OneClass(Formulation):
        sizes, n_slots = np.array([n_rows]), 1

        def batch(self, numbers):
            zeros, index = np.zeros((1, n_rows)), np.arange(n_rows)[None]
            problem = DualProblem(zeros, zeros, zeros + 1, np.array([0.205 * n_rows]))
            return Batch(numbers, index, problem, 0 * index)

    X, y = make_problem(n_rows, 0)
    options = SvmOptions(method, True, Stopping(1e-8, np.inf, lambda share: lambda *_: False))
    svm = Svm(OneClass(KernelSVR(gamma=0.3)._prepare(X, y, None)), options, 1)
    (fit,) = svm.follow([1.0])
    expected = OneClassSVM(nu=0.205, gamma=0.3, tol=1e-8).fit(X).decision_function(X)
    assert fit.status == Status.CONVERGED
    assert_allclose(as_predictor(svm, fit.coefficients).scores(X)[0], expected, atol=1e-5)
