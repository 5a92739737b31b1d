"""Dense linear algebra, straight from LAPACK: its wrappers cost more than a small solve."""

from contextlib import nullcontext, suppress

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import LinAlgError, lapack

from skkernel._runtime.hardware import (
    MULTIPLY_ADD,
    PARALLEL_WORK,
    STREAM,
    THREADED_ORDER,
    UNPACKED_PRODUCT,
)
from skkernel._runtime.threads import parallel_map, slices, threaded_blas
from skkernel._typing import Array

# As shares of the diagonal. The first is just above rounding error.
_RIDGES = (1e-14, 1e-11, 1e-8, 1e-5, 1e-2)


def cholesky(matrix: Array) -> Array:
    """The lower factor of a symmetric C-ordered matrix, which it overwrites."""
    with threaded_blas() if len(matrix) >= THREADED_ORDER else nullcontext():
        factor, failed_at = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed_at:
        raise LinAlgError("The matrix is not positive definite.")
    return factor


def ridged_cholesky(matrix: Array) -> Array:
    """The factor of a matrix that may be singular, with the least ridge that works."""
    diagonal = np.abs(matrix.diagonal())
    diagonal[diagonal == 0] = 1.0
    for ridge in _RIDGES:
        trial = matrix.copy()
        np.fill_diagonal(trial, diagonal * (1 + ridge))
        with suppress(LinAlgError):
            return cholesky(trial)
    return np.diag(np.sqrt(diagonal))


def solve_lower(factor: Array, rhs: Array, transposed: bool = False) -> Array:
    return lapack.dtrtrs(factor, rhs, lower=True, trans=transposed)[0]


def cholesky_solve(factor: Array, rhs: Array) -> Array:
    return solve_lower(factor, solve_lower(factor, rhs), transposed=True)


def product(left: Array, right: Array) -> Array:
    """`left @ right` for matrices, with the columns of `right` shared among threads."""
    cost = right.size * (STREAM + MULTIPLY_ADD * len(left))
    if cost < 2 * PARALLEL_WORK:
        return left @ right
    out = np.empty((len(left), right.shape[1]))
    parts = slices(right.shape[1], max(right.shape[1] // 8 + 1, 128))
    parallel_map(lambda p: np.matmul(left, right[:, p], out=out[:, p]), parts, cost)
    return out


def unit_scaled(values: Array, dtype: DTypeLike) -> tuple[Array, float]:
    """`values` over their largest, so that float32 neither overflows nor underflows."""
    scale = np.abs(values).max(initial=0.0) or 1.0
    scaled = values / scale
    scaled[np.abs(scaled) < 1e-18] = 0.0
    return np.ascontiguousarray(scaled, dtype), scale


def combine_rows(coef: Array, tall: Array) -> Array:
    """`coef @ tall`, for a few rows of `coef`, computed in the precision of `tall`."""
    coef, scale = unit_scaled(coef, tall.dtype)
    terms = parallel_map(lambda p: coef[:, p] @ tall[p], *_row_parts(tall, len(coef)))
    return np.multiply(sum(terms), scale, dtype=float)


def combine_columns(weights: Array, tall: Array) -> Array:
    """`weights @ tall.T`, likewise."""
    columns, scale = unit_scaled(weights.T, tall.dtype)
    pieces = parallel_map(lambda p: tall[p] @ columns, *_row_parts(tall, len(weights)))
    return np.multiply(np.concatenate(pieces).T, scale, dtype=float, order="C")


def _row_parts(tall: Array, n_vectors: int) -> tuple[list[slice], float]:
    step = max(UNPACKED_PRODUCT // (n_vectors * tall.shape[1] + 1), 256)
    return slices(len(tall), step), tall.size * (STREAM / 6 + MULTIPLY_ADD / 2 * n_vectors)


def solve_semidefinite(matrix: Array, rhs: Array, cutoff: float) -> Array:
    """A least-squares solution, with each unknown scaled to unit curvature first."""
    scale = 1 / np.sqrt(np.maximum(matrix.diagonal(), 1e-100 * np.abs(matrix).max() + 1e-300))
    values, vectors = np.linalg.eigh(matrix * scale * scale[:, None])
    kept = values > cutoff
    return scale * (vectors[:, kept] @ ((rhs * scale) @ vectors[:, kept] / values[kept]))
