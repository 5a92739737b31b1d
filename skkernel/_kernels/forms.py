"""Chooses the form in which a formula is evaluated, from the rows that it is prepared for."""

from dataclasses import replace

import numpy as np

from skkernel._kernels.dense import DenseKernel
from skkernel._kernels.formulas import Formula
from skkernel._kernels.kernel import Kernel
from skkernel._kernels.sparse import SparseL1Kernel, SplitKernel, UsedColumns
from skkernel._runtime import hardware
from skkernel._runtime.arrays import row_width
from skkernel._runtime.rounding import FAR, check_magnitude
from skkernel._typing import Array, Points, Sparse, Table

# From this density on, BLAS beats a sparse product on a column.
_FREQUENT = 1 / 12
_MEDIAN_SAMPLE = 64


def prepare_formula(formula: Formula, X: Table, index: Array) -> tuple[Kernel, Points]:
    with np.errstate(over="ignore", invalid="ignore"):
        if isinstance(X, np.ndarray):
            return _prepare_dense(formula, X, index)
        return _prepare_sparse(formula, X[index])


def _median(sample: Array) -> Array:
    """A central value of each column, which no outlier can move."""
    return np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)


def _prepare_dense(formula: Formula, X: Array, index: Array) -> tuple[Kernel, Array]:
    width = X.shape[1] + 2 * formula.has_norms
    term = hardware.MULTIPLY_ADD if formula.is_product else hardware.DISTANCE_TERM
    sample = index[:: len(index) // min(_MEDIAN_SAMPLE, hardware.piece_rows(width)) + 1]
    kernel = DenseKernel(
        formula=formula,
        origin=_median(X[sample]) if formula.is_centred else None,
        width=width,
        cost=hardware.PROFILE + term * width,
    )
    points = kernel.embed_training(X, index)
    kernel = kernel.measured(points)
    if kernel.magnitude <= FAR or (far := formula.far_form()) is formula:
        return kernel, points
    check_magnitude(kernel.magnitude)
    del points
    exact, points = _prepare_dense(far, X, index)
    return replace(exact, has_float32=False), points


def _prepare_sparse(formula: Formula, X: Sparse) -> tuple[Kernel, Points]:
    columns, width = UsedColumns(X.indices, X.shape[1]), row_width(X)
    if not formula.is_product:
        cost = hardware.SPARSE_CELL + hardware.SPARSE_MATCH * width
        l1 = SparseL1Kernel(formula=formula, columns=columns, width=width, cost=cost)
        return replace(l1, magnitude=1.0, has_float32=False), l1.embed(X)
    # The last number is that of the unused columns, which matter only to norms.
    density = np.append(columns.counts / X.shape[0], 0.0)
    frequent = density >= _FREQUENT
    n_frequent = int(frequent.sum())
    kernel = SplitKernel(
        formula=formula,
        columns=columns,
        places=np.where(frequent, -frequent.cumsum(), (~frequent).cumsum() - 1).astype(np.int32),
        origin=np.zeros(n_frequent),
        width=n_frequent + width,
        cost=hardware.PROFILE
        + hardware.SPARSE_CELL
        + hardware.MULTIPLY_ADD * n_frequent
        + hardware.SPARSE_MATCH * np.square(density[~frequent]).sum(),
    )
    if formula.is_centred and n_frequent:
        sample = columns.compact(X[:: X.shape[0] // _MEDIAN_SAMPLE + 1])
        kernel = replace(kernel, origin=_median(sample[:, frequent.nonzero()[0]].toarray()))
    points = kernel.embed(X)
    kernel = kernel.measured(points)
    if kernel.magnitude <= FAR or formula.far_form() is formula:
        return kernel, points
    check_magnitude(kernel.magnitude)
    kernel = replace(kernel, keeps_originals=True, has_float32=False, magnitude=FAR)
    return kernel, kernel.embed(X)
