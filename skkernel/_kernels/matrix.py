"""The kernel matrix as an object, and its plainest form: recomputed on demand."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from skkernel._kernels.expansion import PANEL_ROWS, Expansion, chunk_rows
from skkernel._kernels.formulas import Kernel
from skkernel._kernels.points import Array, Rows
from skkernel._kernels.symmetric import SymmetricProduct
from skkernel._runtime.threads import parallel_map, slices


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
    #: A bound on the numbers that a value is computed from, or infinity if unknown.
    magnitude: float = np.inf

    @abstractmethod
    def block(self, rows: Array) -> Array:
        """`K[rows][:, rows]`, as a new C-ordered array."""

    @abstractmethod
    def matmul(self, coef: Array, rows: Array) -> Array:
        """`coef @ K[rows]`, in float64."""

    @abstractmethod
    def subset(self, rows: Array) -> "KernelMatrix":
        """`K[rows][:, rows]`, as a kernel matrix."""

    def apply(self, coef: Array) -> Array:
        """`K @ coef`, skipping the zeros of the vector `coef`."""
        rows = coef.nonzero()[0]
        return self.matmul(coef[rows], rows) if len(rows) else np.zeros(self.size)

    def factor(self) -> Array:
        """A dense `Z` with `K = Z Zᵀ`, where `rank` is finite."""
        raise NotImplementedError

    def float32_suffices(self, coef_size: float, tol: float) -> bool:
        """Whether float32 products are close enough for a correction or two to mend."""
        return coef_size > 1e-20 and self.float32_error * max(coef_size, 1) * 1e-7 < tol

    def rough(self) -> "KernelMatrix":
        """The same matrix in float32, where `float32_error` is finite."""
        raise NotImplementedError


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
        self.magnitude = max(kernel.magnitude, 1.0) if kernel.magnitude else np.inf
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
        """Narrow dense rows by column, which BLAS multiplies without repacking them."""
        is_narrow = isinstance(self.points, np.ndarray) and self.kernel.cost < 1.5
        return np.asfortranarray(self.points) if is_narrow else self.points

    def diagonal(self) -> Array:
        return self.kernel.diagonal(self.points)

    def rows(self, rows: Array, out: Array | None = None) -> Array:
        """`K[rows]`."""
        values = np.empty((len(rows), self.size), self.dtype) if out is None else out
        panels = [
            (panel, self.kernel.left(self.points, rows[panel]))
            for panel in slices(len(rows), PANEL_ROWS)
        ]

        def fill(chunk: tuple[slice, Rows]) -> None:
            for panel, left in panels:
                values[panel, chunk[0]] = self.kernel.tile(left, chunk[1])

        parallel_map(fill, self.chunks(len(rows)), self.thread_cost(values.size))
        return values

    def block(self, rows: Array) -> Array:
        if len(rows) <= PANEL_ROWS:
            left = self.kernel.left(self.points, rows)
            return self.kernel.tile(left, self.points[rows])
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

    def apply(self, coef: Array) -> Array:
        rows, others = coef.nonzero()[0], (coef == 0).nonzero()[0]
        if len(rows) < max(self.size / 6, 4 * PANEL_ROWS):
            return super().apply(coef)
        # Among the rows with a coefficient, each value serves twice.
        result = np.empty(self.size)
        result[rows] = self.subset(rows).symmetric_product(0)(coef[None, rows])[0]
        if len(others):
            result[others] = self.subset(others)._expand(self.points, coef[rows], rows)
        return result

    def subset(self, rows: Array) -> "ComputedMatrix":
        return ComputedMatrix(self.kernel, self.points[rows], self.dtype)

    def factor(self) -> Array:
        return self.kernel.features(self.points)

    def rough(self) -> "ComputedMatrix":
        return self._in_float32

    @cached_property
    def _in_float32(self) -> "ComputedMatrix":
        return ComputedMatrix(self.kernel, self.points.astype(np.float32), np.float32)


class RepeatedMatrix(KernelMatrix):
    """`base[index][:, index]` where `index` repeats rows; no value is computed twice."""

    def __init__(self, base: KernelMatrix, index: Array) -> None:
        self.base = base
        self.index = index
        self.size = len(index)
        self.cost = base.cost * base.size / self.size
        self.rank, self.keeps_values = base.rank, base.keeps_values
        self.float32_error, self.magnitude = base.float32_error, base.magnitude

    def block(self, rows: Array) -> Array:
        distinct, places = np.unique(self.index[rows], return_inverse=True)
        if len(distinct) == len(rows):
            return self.base.block(self.index[rows])
        return self.base.block(distinct).take(places, axis=0).take(places, axis=1)

    def matmul(self, coef: Array, rows: Array) -> Array:
        distinct, places = np.unique(self.index[rows], return_inverse=True)
        return self.base.matmul(np.bincount(places, coef), distinct).take(self.index)

    def apply(self, coef: Array) -> Array:
        return self.base.apply(np.bincount(self.index, coef, self.base.size)).take(self.index)

    def subset(self, rows: Array) -> KernelMatrix:
        distinct, index = np.unique(self.index[rows], return_inverse=True)
        return RepeatedMatrix(self.base.subset(distinct), index)

    def factor(self) -> Array:
        return self.base.factor()[self.index]

    def rough(self) -> KernelMatrix:
        return RepeatedMatrix(self.base.rough(), self.index)
