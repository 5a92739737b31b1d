"""Every kernel, in every form of matrix, gives the values of the naive formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import naive_kernel
from scipy import sparse

from skkernel._kernels.registry import FORMULAS, kernel_function
from skkernel._operators.cached import CachedMatrix, RowCache
from skkernel._operators.computed import ComputedMatrix
from skkernel._operators.features import LinearMatrix
from skkernel._operators.matrix import DirectMatrix, RepeatedMatrix
from skkernel._operators.nystrom import Landmarks, NystromMatrix

RNG = np.random.default_rng(0)
# More rows than a tile has, and no whole number of vectors.
SIZE = 611
DENSE = RNG.random((SIZE, 5))
MOSTLY_ZERO = RNG.random((SIZE, 60)) * (RNG.random((SIZE, 60)) < np.linspace(0.2, 0, 60))
PARAMETERS = {"gamma": 0.3, "degree": 3, "coef0": 0.5}


def computed(kernel, X, is_bulk=False):
    function = kernel_function(kernel, **PARAMETERS, sparse_arrays=False)
    prepared, points = function.prepare(X, np.arange(SIZE))
    return ComputedMatrix(prepared.for_bulk(points) if is_bulk else prepared, points)


def in_form(name, form):
    """A matrix, its naive values, and the class of kernel that it must have reached."""
    X = MOSTLY_ZERO if form in ("sparse", "skipping zeros") else DENSE
    K = naive_kernel(X, X, name, **PARAMETERS)
    match form:
        case "numpy":
            return computed(name, X), K
        case "compiled" | "skipping zeros" | "float32":
            matrix = computed(name, X, is_bulk=True)
            assert matrix.kernel.skips_zeros == (form == "skipping zeros")
            return matrix.in_float32() if form == "float32" else matrix, K
        case "sparse":
            return computed(name, sparse.csr_array(X)), K
        case "callable":
            return computed(lambda A, B: naive_kernel(A, B, name, **PARAMETERS), X), K
        case "precomputed":
            return computed("precomputed", K), K
        case "cached" | "half cached":
            budget = 8 * SIZE * (SIZE if form == "cached" else 60)
            return CachedMatrix(RowCache(computed(name, X), budget)), K
        case "repeated":
            owners = RNG.integers(SIZE, size=SIZE)
            return RepeatedMatrix(computed(name, X), owners), K[np.ix_(owners, owners)]
        case "features":
            return LinearMatrix(X), K
        case "sparse features":
            return LinearMatrix(sparse.csr_array(X)), K
        case "nystrom":
            exact, whitener = (
                computed(name, X, is_bulk=True),
                np.linalg.inv(np.linalg.cholesky(K[:4, :4])),
            )
            landmarks = Landmarks(exact.kernel, exact.points[:4], whitener)
            return NystromMatrix(landmarks, exact.points, 0), K[:, :4] @ np.linalg.solve(
                K[:4, :4], K[:4]
            )


CASES = [
    *((name, form) for name in FORMULAS for form in ("numpy", "compiled", "float32")),
    *((name, "sparse") for name in FORMULAS if FORMULAS[name].takes_sparse),
    *((name, "skipping zeros") for name in ("rbf", "poly")),
    *(
        ("rbf", form)
        for form in ("callable", "precomputed", "cached", "half cached", "repeated", "nystrom")
    ),
    *(("linear", form) for form in ("features", "sparse features")),
]


@pytest.mark.parametrize(("name", "form"), CASES)
def test_a_matrix_keeps_its_contract(name, form):
    matrix, K = in_form(name, form)
    atol = K.max() * (1e-4 if form == "float32" else 1e-11)
    index, coef = RNG.permutation(SIZE)[:97], RNG.standard_normal(SIZE)

    def check(values, expected):
        assert_allclose(values, expected, rtol=0, atol=atol, strict=values.dtype == float)

    check(matrix.block(index), K[np.ix_(index, index)])
    check(matrix.matmul(coef[index], index), coef[index] @ K[index])
    check(matrix.apply(coef), K @ coef)
    check(matrix.apply(coef, index), K[index] @ coef)
    check(matrix.subset(index).apply(coef[index]), K[np.ix_(index, index)] @ coef[index])
    assert (matrix.lengths() ** 2 >= K.diagonal() - atol).all()
    if matrix.rank < 100:
        check(matrix.factor() @ matrix.factor().T, K)
    if isinstance(matrix, DirectMatrix):
        check(matrix.diagonal(), K.diagonal())
        check(matrix.kernel_rows(index), K[index])
        for n_outputs, budget in [(1, 0), (5, 0), (9, 0), (2, 2**30)]:
            coefs, product = RNG.standard_normal((n_outputs, SIZE)), matrix.product(budget)
            check(product(coefs), coefs @ K)
            check(product(coefs), coefs @ K)
    if matrix.longest_kept_row:
        columns, tasks = RNG.integers(SIZE, size=(3, 70)), np.sort(RNG.integers(3, size=97))
        out = np.empty((97, 70), matrix.dtype)
        matrix.row_writer(columns).write(index, tasks, out)
        check(out, K[index[:, None], columns[tasks]])
