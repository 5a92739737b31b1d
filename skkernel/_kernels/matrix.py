"""The kernel matrix as an object, and its plainest form: recomputed on demand."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from skkernel._kernels.expansion import PANEL_ROWS, Expansion, chunk_rows
from skkernel._kernels.kernel import Kernel
from skkernel._kernels.points import Array, Rows, take_rows
from skkernel._kernels.symmetric import SymmetricProduct
from skkernel._runtime.threads import parallel_map, slices

# Nanoseconds. A tile that takes less is not worth cutting up.
_SMALL_TILE_COST = 1.5e5
# Copying a row into a subset takes about as long as this many kernel values.
_COPY_VALUES = 100


class KernelMatrix(ABC):
    """A symmetric matrix of kernel values. Solvers see nothing else of the data."""

    size: int
    #: Nanoseconds that `matmul` spends on one value.
    cost: float
    keeps_values = False
    #: The number of columns of `factor`, or infinity if there is none.
    rank: float = np.inf
    #: The error of a value of `rough()` in units of float32 rounding.
    float32_error: float = np.inf
    #: A bound on the rounding error that a value adds to a product, or infinity if unknown.
    value_error: float = np.inf

    @abstractmethod
    def block(self, rows: Array) -> Array:
        """`K[rows][:, rows]`, as a new C-ordered array."""

    @abstractmethod
    def matmul(self, coef: Array, rows: Array) -> Array:
        """`coef @ K[rows]`, in float64."""

    @abstractmethod
    def subset(self, rows: Array) -> KernelMatrix:
        """`K[rows][:, rows]`, as a kernel matrix."""

    def apply(self, coef: Array, at: Array | None = None) -> Array:
        """`K @ coef`, or its entries `at`, skipping the zeros of the vector `coef`."""
        rows = coef.nonzero()[0]
        product = self.matmul(coef[rows], rows) if len(rows) else np.zeros(self.size)
        return product if at is None else product[at]

    def factor(self) -> Array:
        """A dense `Z` with `K = Z Zᵀ`, where `rank` is finite."""
        raise NotImplementedError

    def float32_suffices(self, coef_size: float, tol: float) -> bool:
        """Whether float32 products are close enough for a correction or two to mend."""
        return coef_size > 1e-20 and self.float32_error * max(coef_size, 1) * 1e-7 < tol


class ComputedMatrix(KernelMatrix):
    """Holds the rows, and computes each tile whenever it is needed."""

    def __init__(self, kernel: Kernel, points: Rows, dtype: type = np.float64) -> None:
        self.kernel = kernel
        self.points = points
        self.dtype = dtype
        self.size = points.shape[0]
        self.cost = kernel.cost if dtype is np.float64 else kernel.cost / 2
        self.rank = kernel.n_features(points)
        self.float32_error = kernel.float32_error
        if dtype is not np.float64:
            self.value_error = 5e-7 * kernel.float32_error
        elif kernel.magnitude:
            self.value_error = 1e-15 * max(kernel.magnitude, 1.0)
        self._chunks: dict[int, list[tuple[slice, Rows]]] = {}

    def thread_cost(self, n_values: float) -> float:
        """The cost to declare to `parallel_map` for computing `n_values`."""
        return n_values * self.cost * self.kernel.thread_safe

    def chunks(self, n_left: int) -> list[tuple[slice, Rows]]:
        """The rows in pieces for tiles, kept because sparse ones are dear to cut."""
        step = chunk_rows(self.kernel, n_left)
        if step not in self._chunks:
            self._chunks[step] = [(p, self._right[p]) for p in slices(self.size, step)]
        return self._chunks[step]

    @cached_property
    def _right(self) -> Rows:
        return self.kernel.right(self.points)

    def diagonal(self) -> Array:
        return self.kernel.diagonal(self.points)

    def rows(self, rows: Array, out: Array | None = None) -> Array:
        """`K[rows]`."""
        values = np.empty((len(rows), self.size), self.dtype) if out is None else out
        return self.against(self.points, rows, values)

    def against(self, points: Rows, rows: Array, values: Array) -> Array:
        """Write `k(points[rows], ·)` at the rows of this matrix into `values`."""
        panels = [
            (panel, self.kernel.left(points, rows[panel]))
            for panel in slices(len(rows), PANEL_ROWS)
        ]

        def fill(chunk: tuple[slice, Rows]) -> None:
            for panel, left in panels:
                self.kernel.write_tile(left, chunk[1], values[panel, chunk[0]])

        parallel_map(fill, self.chunks(len(rows)), self.thread_cost(values.size))
        return values

    def block(self, rows: Array) -> Array:
        if len(rows) <= PANEL_ROWS:
            left = self.kernel.left(self.points, rows)
            return self.kernel.tile(left, take_rows(self.points, rows))
        return self.subset(rows).rows(np.arange(len(rows)))

    def matmul(self, coef: Array, rows: Array) -> Array:
        return self._expand(self.points, coef, rows)

    def _expand(self, points: Rows, coef: Array, rows: Array) -> Array:
        """`coef @ k(points[rows], ·)` at the rows of this matrix."""
        coef = coef.astype(self.dtype, copy=False)
        expansion = Expansion(self.kernel, points, rows, coef, (0, len(rows)))
        parts = parallel_map(
            lambda chunk: expansion(chunk[1])[0],
            self.chunks(len(rows)),
            self.thread_cost(len(rows) * self.size),
        )
        return np.concatenate(parts, axis=-1)

    def symmetric_product(self, budget: int) -> SymmetricProduct:
        return SymmetricProduct(self.kernel, self.points, self.dtype, budget)

    def apply(self, coef: Array, at: Array | None = None) -> Array:
        rows, columns = coef.nonzero()[0], np.arange(self.size) if at is None else at
        # At most so many values are spared, by leaving out columns and by symmetry.
        spared = len(rows) * (self.size - len(columns) + len(rows) / 2)
        if spared > _COPY_VALUES * len(columns):
            return self.cross(coef[rows], rows, columns)
        return super().apply(coef, at)

    def cross(self, coef: Array, rows: Array, columns: Array) -> Array:
        """`coef @ K[rows][:, columns]`."""
        if min(len(rows), len(columns)) >= PANEL_ROWS:
            shared, own, at = np.intersect1d(rows, columns, return_indices=True)
            if 6 * len(shared) ** 2 > len(rows) * len(columns):
                # Among the rows that are on both sides, each value serves twice.
                result, others = np.empty(len(columns)), np.delete(np.arange(len(columns)), at)
                result[at] = self.subset(shared).symmetric_product(0)(coef[None, own])[0]
                result[at] += self.cross(np.delete(coef, own), np.delete(rows, own), shared)
                result[others] = self.cross(coef, rows, columns[others])
                return result
        if not len(rows) or not len(columns):
            return np.zeros(len(columns))
        if len(rows) * len(columns) * self.cost < _SMALL_TILE_COST:
            return coef @ self.kernel.tile(
                self.kernel.left(self.points, rows), take_rows(self.points, columns)
            )
        return self.subset(columns)._expand(self.points, coef, rows)

    def subset(self, rows: Array) -> ComputedMatrix:
        return ComputedMatrix(self.kernel, take_rows(self.points, rows), self.dtype)

    def factor(self) -> Array:
        return self.kernel.features(self.points)

    def rough(self) -> ComputedMatrix:
        """The same matrix in float32, where `float32_error` is finite."""
        return self._in_float32

    @cached_property
    def _in_float32(self) -> ComputedMatrix:
        return ComputedMatrix(self.kernel, self.points.astype(np.float32), np.float32)


class RepeatedMatrix(KernelMatrix):
    """`base[index][:, index]` where `index` repeats rows; no value is computed twice."""

    def __init__(self, base: KernelMatrix, index: Array) -> None:
        self.base = base
        self.index = index
        self.size = len(index)
        self.cost = base.cost * base.size / self.size
        self.rank, self.keeps_values = base.rank, base.keeps_values
        self.float32_error, self.value_error = base.float32_error, base.value_error

    def block(self, rows: Array) -> Array:
        distinct, places = np.unique(self.index[rows], return_inverse=True)
        if len(distinct) == len(rows):
            return self.base.block(self.index[rows])
        return self.base.block(distinct).take(places, axis=0).take(places, axis=1)

    def matmul(self, coef: Array, rows: Array) -> Array:
        distinct, places = np.unique(self.index[rows], return_inverse=True)
        return self.base.matmul(np.bincount(places, coef), distinct).take(self.index)

    def apply(self, coef: Array, at: Array | None = None) -> Array:
        merged = np.bincount(self.index, coef, self.base.size)
        if at is None:
            return self.base.apply(merged).take(self.index)
        distinct, places = np.unique(self.index[at], return_inverse=True)
        return self.base.apply(merged, distinct).take(places)

    def subset(self, rows: Array) -> KernelMatrix:
        distinct, index = np.unique(self.index[rows], return_inverse=True)
        return RepeatedMatrix(self.base.subset(distinct), index)

    def factor(self) -> Array:
        return self.base.factor()[self.index]


def repeated(matrix: KernelMatrix, times: int) -> KernelMatrix:
    """`matrix` for a problem that has its rows `times` over as variables."""
    return matrix if times == 1 else RepeatedMatrix(matrix, np.tile(np.arange(matrix.size), times))
