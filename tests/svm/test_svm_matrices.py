"""Each form of matrix that an SVM can be solved on leads to a true certificate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import (
    assert_optimal,
    assert_same_outputs,
    make_problem,
    naive_kernel,
    svm_certificates,
)
from scipy import sparse
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from skkernel import CalibratedSVC, KernelSVC, KernelSVR
from skkernel._operators.computed import ComputedMatrix

# With this `cache_size`, a few thousand rows are too long to keep them all.
LONG_ROWS = 20


def assert_gap_is_exact(svm, X, y, K=None):
    assert_optimal(svm, X, y, K=K)
    gaps = [certificate.gap for certificate in svm_certificates(svm, X, y, K=K)]
    # The gap itself is exact. The objective that it is divided by has float32's error.
    assert_allclose(svm.duality_gap_, gaps, rtol=1e-4, atol=1e-11)


def unequal_classes(sizes, n_features=6):
    X, scores = make_problem(sum(sizes), 0, n_features)
    return X[scores.argsort()], np.repeat(np.arange(len(sizes)), sizes)


def one_hot(n_rows, n_classes):
    levels, y = make_problem(n_rows, n_classes, n_features=8)
    levels = (3 * levels + 10).clip(0, 19).astype(int)
    return np.eye(20)[levels].reshape(n_rows, -1), y


@pytest.mark.parametrize("cache_size", ["auto", LONG_ROWS])
@pytest.mark.parametrize(
    ("n_classes", "parameters"),
    [
        (2, {"C": 30}),
        (2, {"C": 0.01}),
        (2, {"C": 100, "gamma": 0.002}),
        (2, {"C": 3, "gamma": 2.0}),
        (2, {"kernel": "poly", "coef0": 1.0}),
        (3, {"C": 30}),
        (0, {"C": 3}),
    ],
    ids=str,
)
def test_gap_after_float32_rounds_is_the_float64_gap(n_classes, parameters, cache_size):
    X, y = make_problem(2000, n_classes, n_features=8)
    svm = (KernelSVC if n_classes else KernelSVR)(cache_size=cache_size, **parameters)
    assert_gap_is_exact(svm.fit(X, y), X, y)


@pytest.mark.parametrize("cache_size", ["auto", LONG_ROWS])
def test_errors_beyond_their_bound_are_noticed(monkeypatch, cache_size):
    def distorted(matrix):
        return ComputedMatrix(matrix.kernel.in_float32(), 1.02 * matrix.points)

    monkeypatch.setattr(ComputedMatrix, "in_float32", distorted)
    X, y = make_problem(2000, n_features=8)
    assert_gap_is_exact(KernelSVC(C=10, cache_size=cache_size).fit(X, y), X, y)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian", "linear"])
def test_pairs_of_very_different_sizes(kernel):
    X, y = unequal_classes([1, 300, 2, 65, 7, 130, 1])
    assert_gap_is_exact(KernelSVC(kernel=kernel, C=5).fit(X, y), X, y)


def test_a_pair_is_solved_as_it_would_be_alone():
    X, y = unequal_classes([9, 200, 40, 12])
    svm = KernelSVC(gamma=0.2, tol=1e-8, decision_function_shape="ovo")
    margins = clone(svm).fit(X, y).decision_function(X)
    for pair, classes in enumerate(np.transpose(np.triu_indices(4, 1))):
        own = np.isin(y, classes)
        assert_allclose(margins[:, pair], -svm.fit(X[own], y[own]).decision_function(X), atol=1e-6)


@pytest.mark.parametrize(
    ("n_classes", "parameters"),
    [
        (2, {"C": 10}),
        (2, {"C": 10, "cache_size": LONG_ROWS}),
        (2, {"tol": 1e-8, "cache_size": 0.01}),
        (2, {"kernel": "poly", "coef0": 1.0}),
        (2, {"kernel": "cosine"}),
        (4, {}),
        (0, {"cache_size": LONG_ROWS}),
    ],
    ids=str,
)
def test_one_hot_columns(n_classes, parameters):
    X, y = one_hot(2200, n_classes)
    X[0] = 0
    svm = (KernelSVC if n_classes else KernelSVR)(**parameters)
    assert_optimal(svm.fit(X, y), X, y)


def test_folds_on_a_cache_of_long_rows():
    X, y = make_problem(1800, n_features=100)
    model = CalibratedSVC(cache_size=LONG_ROWS).fit(X, y)
    assert_optimal(model, X, y)
    assert_same_outputs(model, CalibratedSVC(tol=1e-7).fit(X, y), X, atol=2e-3)


def test_more_free_rows_than_a_block_holds_take_few_rounds():
    # Wide rows are cached, and noisy labels leave over a thousand of them free.
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((2000, 12)) @ rng.standard_normal((12, 250)), rng.random(2000) < 0.5
    svm = KernelSVC(C=100, gamma=4e-4, tol=1e-5, cache_size=LONG_ROWS, solver="smo", max_iter=1000)
    assert_optimal(svm.fit(X, y), X, y)


def test_many_small_pairs_of_sparse_rows():
    X, y = make_problem(400, 12, n_features=40)
    X = sparse.csr_array(X * (X > 1))
    assert_optimal(KernelSVC(C=10).fit(X, y), X, y)


def test_many_small_pairs_take_few_calls_of_a_callable():
    calls = []

    def kernel(A, B):
        calls.append(len(A))
        return naive_kernel(A, B)

    X, y = make_problem(400, 12)
    svm = KernelSVC(kernel=kernel).fit(X, y)
    assert len(calls) < len(svm.intercept_)
    assert_gap_is_exact(svm, X, y, naive_kernel(X, X))


@pytest.mark.parametrize("kind", [KernelSVC, CalibratedSVC])
@pytest.mark.parametrize("n_classes", [2, 8])
def test_a_threaded_fit_repeats_exactly(kind, n_classes):
    X, y = make_problem(2500, n_classes, n_features=30)
    with threadpool_limits(3):
        first, second = (kind(C=10).fit(X, y).decision_function(X) for _ in range(2))
    assert_array_equal(first, second)
