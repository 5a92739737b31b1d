"""Kernels whose values the user supplies, by a callable or as a matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skkernel._kernels.kernel import TILE_HEIGHT, Kernel, KernelFunction
from skkernel._runtime import hardware
from skkernel._runtime.arrays import as_dense, row_width
from skkernel._typing import Array, Index, Points, Table


@dataclass(frozen=True)
class UserFunction(KernelFunction):
    """A callable `k(A, B)`."""

    takes_objects = True

    function: Callable[[Any, Any], Any]
    #: Which kind of sparse container it gets. On a matrix, `*` is the matrix product.
    takes_sparse_arrays: bool

    def prepare(self, X: Table, index: Array) -> tuple[Kernel, Points]:
        container = sparse.csr_array if self.takes_sparse_arrays else sparse.csr_matrix
        kernel = _CallableKernel(
            function=self.function,
            container=as_dense if isinstance(X, np.ndarray) else container,
            width=row_width(X),
            cost=hardware.CALLABLE,
            has_float32=False,
        )
        return kernel, kernel.embed(X[index])


@dataclass(frozen=True, kw_only=True, eq=False)
class _CallableKernel(Kernel):
    # Nothing says that it is cheap, or safe in threads.
    has_cheap_calls = thread_safe = False

    function: Callable[[Any, Any], Any]
    container: Callable[[Any], Any]

    def embed(self, X: Table) -> Points:
        return X if X.dtype == object else self.container(X.astype(np.float64, copy=False))

    def tile(self, left: Points, right: Points) -> Array:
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


class Precomputed(KernelFunction):
    """Values looked up in a matrix whose columns are the training rows."""

    is_pairwise, takes_sparse = True, False

    def prepare(self, X: Table, index: Array) -> tuple[Kernel, Points]:
        kernel = _GramKernel(width=1, cost=hardware.LOOK_UP, has_float32=False)
        return kernel, _GramRows(as_dense(X), index)


@dataclass(frozen=True)
class _GramRows:
    """Some rows of a kernel matrix, without a copy of them."""

    values: Array
    index: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape

    def __getitem__(self, index: Index) -> _GramRows:
        return _GramRows(self.values, self.index[index])


class _GramKernel(Kernel):
    reads_whole_rows = True

    def embed(self, X: Table) -> Points:
        return X

    def embed_training(self, X: Table, index: Array) -> Points:
        return _GramRows(as_dense(X), index)

    def tile(self, left: _GramRows, right: _GramRows | Array) -> Array:
        if not isinstance(right, _GramRows):
            return right.take(left.index, axis=1).T.astype(np.float64, copy=False)
        # The training matrix is symmetric, and is read fastest a row at a time.
        tile = np.empty((len(left.index), len(right.index)), right.values.dtype)
        for row, out in zip(left.index.tolist(), tile, strict=True):
            right.values[row].take(right.index, out=out, mode="clip")
        return tile.astype(np.float64, copy=False)

    def tile_shape(self, n_left: int) -> tuple[int, int]:
        return max(min(n_left, TILE_HEIGHT // 8), 1), 2**15

    def new_rows_tile_shape(self, n_left: int) -> tuple[int, int]:
        return super().tile_shape(n_left)

    def diagonal(self, points: _GramRows) -> Array:
        return points.values[points.index, points.index].astype(np.float64)
