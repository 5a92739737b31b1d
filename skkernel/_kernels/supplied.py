"""Kernels whose values the user supplies, by a callable or as a matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skkernel._kernels.kernel import Kernel, KernelParameters
from skkernel._kernels.points import (
    Array,
    Rows,
    as_dense,
)


class UserKernel(Kernel):
    """A callable `k(A, B)`. Nothing says that it is cheap or safe in threads."""

    cost = 50.0
    thread_safe = False

    def __init__(self, parameters: KernelParameters, reference: Rows) -> None:
        super().__init__(parameters, reference)
        self.function: Any = parameters.kernel
        self.is_sparse = sparse.issparse(reference)

    def embed(self, X: Rows) -> Rows:
        if X.dtype == object:
            return X
        X = X.astype(np.float64, copy=False)
        # The matrix class, as SVC passes: callables may use `*` as its product.
        return sparse.csr_matrix(X) if self.is_sparse else as_dense(X)

    def tile(self, left: Rows, right: Rows) -> Array:
        values = as_dense(self.function(right, left))
        tile = np.array(np.transpose(values), dtype=np.float64, order="C")
        if tile.shape != (left.shape[0], right.shape[0]):
            raise ValueError(
                f"The kernel callable returned shape {tile.shape[::-1]} for "
                f"{right.shape[0]} rows against {left.shape[0]}. It must return one "
                "value for each pair of rows."
            )
        if not np.isfinite(tile).all():
            raise ValueError("The kernel callable returned NaN or infinity.")
        return tile


@dataclass(frozen=True)
class GramRows:
    """Some rows of a user's kernel matrix, without a copy of them."""

    values: Array
    rows: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), 1)

    def __getitem__(self, rows: Array | slice) -> GramRows:
        return GramRows(self.values, self.rows[rows])


class Precomputed(Kernel):
    """Values looked up in a matrix whose columns are the training rows."""

    cost = 4.0
    reads_whole_rows = True

    def tile(self, left: GramRows, right: GramRows | Array) -> Array:
        if not isinstance(right, GramRows):
            return right.take(left.rows, axis=1).T.astype(np.float64, copy=False)
        # The training matrix is symmetric, and is read fastest a row at a time.
        tile = np.empty((len(left.rows), len(right.rows)), right.values.dtype)
        for row, out in zip(left.rows.tolist(), tile, strict=True):
            right.values[row].take(right.rows, out=out, mode="clip")
        return tile.astype(np.float64, copy=False)

    def diagonal(self, points: GramRows) -> Array:
        return points.values[points.rows, points.rows].astype(np.float64)
