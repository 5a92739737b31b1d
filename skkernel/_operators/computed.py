"""The kernel matrix that holds the points, and computes each tile whenever it is needed."""

from collections.abc import Callable
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np

from skkernel._kernels.kernel import TILE_HEIGHT, Kernel, RowWriter
from skkernel._operators.expansion import Expansion
from skkernel._operators.matrix import DirectMatrix, KernelMatrix, Product
from skkernel._operators.symmetric import SymmetricProduct
from skkernel._runtime import hardware
from skkernel._runtime.arrays import take_rows
from skkernel._runtime.threads import parallel_map, slices
from skkernel._typing import Array, Points

# Copying a point into a subset takes about as long as this many kernel values.
_COPY_VALUES = 100
_SHORT_ROW = 6000


class ComputedMatrix(DirectMatrix):
    def __init__(self, kernel: Kernel, points: Points) -> None:
        self.kernel, self.points, self.size = kernel, points, points.shape[0]
        self.dtype, self.magnitude = kernel.dtype, kernel.magnitude
        self.cost = kernel.cost if kernel.dtype is np.float64 else kernel.cost / 2
        self.rank, self.thread_safe = kernel.n_features(points), kernel.thread_safe
        self.longest_kept_row = np.inf if kernel.reads_whole_rows else _SHORT_ROW
        # Right sides are kept, unless they would be a second large copy in float64.
        is_small = 8 * self.size * kernel.width < 4 * hardware.PIECE_BYTES
        self._keeps_sides = is_small or self.dtype is not np.float64 or not kernel.has_cheap_calls
        self._sides: dict[int, Any] = {}

    @cached_property
    def _pieces(self) -> list[slice]:
        """The columns, cut once for all tiles, and so that two threads get equal shares."""
        longest = self.kernel.tile_shape(TILE_HEIGHT // 2)[1]
        n_pieces = 2 * ceil(self.size / (2 * longest)) if self.size > TILE_HEIGHT else 1
        return slices(self.size, min(64 * ceil(self.size / (64 * n_pieces)), longest) or 1)

    def _over_columns[T](self, function: Callable[[slice, Any], T], n_left: int) -> list[T]:
        """`function(columns, right side)` for each piece of the columns."""

        def on_piece(part: slice) -> T:
            if (side := self._sides.get(part.start)) is None:
                side = self.kernel.right(self.points[part])
                if self._keeps_sides:
                    self._sides[part.start] = side
            return function(part, side)

        cost = n_left * self.size * self.cost
        return parallel_map(on_piece, self._pieces, cost, self.thread_safe)

    def _lefts_at_once(self) -> int:
        return hardware.piece_rows(self.kernel.width)

    def diagonal(self) -> Array:
        return self.kernel.diagonal(self.points)

    def kernel_rows(self, index: Array, out: Array | None = None) -> Array:
        values = np.empty((len(index), self.size), self.dtype) if out is None else out
        for part in slices(len(index), self._lefts_at_once()):
            self._write(index[part], values[part])
        return values

    def _write(self, index: Array, out: Array) -> None:
        parts = slices(len(index), self.kernel.tile_shape(len(index))[0])
        lefts = [self.kernel.left(self.points, index[part]) for part in parts]

        def write(columns: slice, right: Any) -> None:
            for part, left in zip(parts, lefts, strict=True):
                self.kernel.write(left, right, out[part], columns)

        self._over_columns(write, len(index))

    def block(self, index: Array) -> Array:
        if len(index) == self.size and (index[1:] > index[:-1]).all():
            return self.kernel_rows(index)
        if len(index) > min(TILE_HEIGHT, self._lefts_at_once()):
            return self.subset(index).kernel_rows(np.arange(len(index)))
        right = self.kernel.right(take_rows(self.points, index))
        return self.kernel.tile(self.kernel.left(self.points, index), right)

    def matmul(self, coef: Array, index: Array) -> Array:
        return self._expand(self.points, coef, index)

    def _expand(self, points: Points, coef: Array, index: Array) -> Array:
        """`coef @ k(points[index], ·)` at the rows of this matrix."""
        product, height = np.zeros(self.size), self.kernel.tile_shape(len(index))[0]
        for part in slices(len(index), self._lefts_at_once()):
            expansion = Expansion(self.kernel, points, index[part], coef[None, part], height)

            def add(columns: slice, right: Any, expansion: Expansion = expansion) -> None:
                product[columns] += expansion(right)[0, 0]

            self._over_columns(add, len(index[part]))
        return product

    def apply(self, coef: Array, at: Array | None = None) -> Array:
        index, columns = coef.nonzero()[0], np.arange(self.size) if at is None else at
        # At most so many values are spared, by leaving out columns and by symmetry.
        spared = len(index) * (self.size - len(columns) + len(index) / 2)
        if spared > _COPY_VALUES * len(columns):
            return self._cross(coef[index], index, columns)
        return super().apply(coef, at)

    def _cross(self, coef: Array, index: Array, columns: Array) -> Array:
        """`coef @ K[index][:, columns]`."""
        if not len(index) or not len(columns):
            return np.zeros(len(columns))
        if len(index) >= TILE_HEIGHT <= len(columns):
            shared, own, at = np.intersect1d(index, columns, return_indices=True)
            if 6 * len(shared) ** 2 > len(index) * len(columns):
                # Among the rows that are on both sides, each value serves twice.
                result, others = np.empty(len(columns)), np.delete(np.arange(len(columns)), at)
                result[at] = self.subset(shared).product(0)(coef[None, own])[0]
                result[at] += self._cross(np.delete(coef, own), np.delete(index, own), shared)
                result[others] = self._cross(coef, index, columns[others])
                return result
        parts = slices(len(columns), 4 * self._lefts_at_once())
        pieces = [self.subset(columns[p])._expand(self.points, coef, index) for p in parts]
        return np.concatenate(pieces)

    def product(self, budget: int) -> Product:
        return SymmetricProduct(self.kernel, self.points, budget)

    def product_cost(self, n_outputs: int) -> float:
        return self.size * (hardware.STREAM / 3 + hardware.MULTIPLY_ADD / 2 * n_outputs)

    def subset(self, index: Array) -> ComputedMatrix:
        return ComputedMatrix(self.kernel, take_rows(self.points, index))

    def factor(self) -> Array:
        return self.kernel.features(self.points)

    def in_float32(self) -> ComputedMatrix | None:
        if not (self.kernel.gains_from_float32 and self.kernel.has_float32):
            return None
        return ComputedMatrix(self.kernel.in_float32(), self.points)

    def cached(self, budget: int, n_uses: int) -> KernelMatrix:
        from skkernel._operators.cached import CachedMatrix, RowCache  # imports Numba

        # Seldom do more than half of the rows ever move.
        coverage = min(2 * budget / (np.dtype(self.dtype).itemsize * self.size**2 + 1), 1)
        if coverage * (self.cost - hardware.STREAM) * n_uses > hardware.CACHING / 2:
            return CachedMatrix(RowCache(self, budget))
        return self

    def row_writer(self, columns: Array) -> RowWriter:
        return self.kernel.row_writer(self.points, columns)
