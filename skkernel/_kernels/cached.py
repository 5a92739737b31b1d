"""The kernel matrix that keeps the rows it has computed."""

import numpy as np

from skkernel._kernels.matrix import ComputedMatrix, KernelMatrix
from skkernel._kernels.points import Array
from skkernel._runtime.jit import jit
from skkernel._runtime.threads import parallel_map, slices


class RowCache:
    """Rows of a matrix, kept in order of first use until the budget is spent.

    Nothing is evicted: a solver that outgrows the cache cycles through its rows,
    and would evict each one just before its next use.
    """

    def __init__(self, source: ComputedMatrix, budget: int) -> None:
        self.source = source
        row_bytes = np.dtype(source.dtype).itemsize * source.size
        capacity = min(source.size, budget // (row_bytes or 1))
        self.values: Array = np.empty((capacity, source.size), source.dtype)
        self.slots = np.full(source.size, -1)
        self.used = 0

    def fetch(self, rows: Array) -> bool:
        """Compute those of the distinct `rows` that are missing, if there is room."""
        missing = rows[self.slots[rows] < 0]
        start, stop = self.used, self.used + len(missing)
        if start < stop <= len(self.values):
            self.source.rows(missing, out=self.values[start:stop])
            self.slots[missing], self.used = np.arange(start, stop), stop
        return self.used == stop


class CachedMatrix(KernelMatrix):
    """The rows and columns `index` of a cached matrix. Subsets share the cache."""

    cost = 0.3
    keeps_values = True

    def __init__(self, cache: RowCache, index: Array | None = None) -> None:
        self.cache = cache
        self.index = np.arange(cache.source.size) if index is None else index
        self.size = len(self.index)
        self.rank, self.value_error = cache.source.rank, cache.source.value_error

    def block(self, rows: Array) -> Array:
        rows, cache = self.index[rows], self.cache
        slots = cache.slots[rows]
        block = np.empty((len(rows), len(rows)), cache.values.dtype)
        parallel_map(
            lambda part: gather(cache.values, slots[part], rows, block[part]),
            slices(len(rows), 256),
            block.size,
        )
        # Many of a block's new rows will never move, and then need no whole row.
        missing = (slots < 0).nonzero()[0]
        if len(missing):
            block[missing] = cache.source.subset(rows).rows(missing)
        return block

    def matmul(self, coef: Array, rows: Array) -> Array:
        rows, cache = self.index[rows], self.cache
        if cache.fetch(rows):
            return self._combine(coef, cache.slots[rows])
        held = cache.slots[rows] >= 0
        computed = cache.source.matmul(coef[~held], rows[~held])[self.index]
        return self._combine(coef[held], cache.slots[rows[held]]) + computed

    def _combine(self, coef: Array, slots: Array) -> Array:
        values = self.cache.values

        def add(part: slice) -> Array:
            # Whole rows vectorise, which pays unless few of their columns are wanted.
            if 4 * self.size > values.shape[1]:
                total = np.zeros(values.shape[1])
                add_rows(values, slots[part], coef[part], total)
                return total[self.index]
            total = np.zeros(self.size)
            _add_columns(values, slots[part], coef[part], self.index, total)
            return total

        if len(slots) * self.size < 2**20:
            return add(slice(None))
        parts = slices(len(slots), len(slots) // 4 + 1)
        return np.sum(parallel_map(add, parts, 0.2 * len(slots) * self.size), axis=0)

    def subset(self, rows: Array) -> CachedMatrix:
        return CachedMatrix(self.cache, self.index[rows])

    def factor(self) -> Array:
        return self.cache.source.subset(self.index).factor()


@jit
def gather(values: Array, slots: Array, columns: Array, block: Array) -> None:
    """`block[:] = values[slots][:, columns]`, but for the rows whose slot is negative."""
    for i in range(len(slots)):
        if slots[i] >= 0:
            row = values[slots[i]]
            for j in range(len(columns)):
                block[i, j] = row[np.uint64(columns[j])]  # unsigned: no wrap-around test


@jit
def _add_columns(values: Array, slots: Array, coef: Array, columns: Array, total: Array) -> None:
    """`total += coef @ values[slots][:, columns]`."""
    for i in range(len(slots)):
        row, weight = values[slots[i]], coef[i]
        for j in range(len(total)):
            total[j] += weight * row[np.uint64(columns[j])]


@jit
def add_rows(values: Array, slots: Array, coef: Array, total: Array) -> None:
    """`total += coef @ values[slots]`."""
    last, zero = len(slots) - 1, coef.dtype.type(0)
    # Four rows at a time keep more reads from memory in flight. The last may repeat.
    for a in range(0, len(slots), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        rows = values[slots[a]], values[slots[b]], values[slots[c]], values[slots[d]]
        weights = (
            coef[a],
            coef[b] if b > a else zero,
            coef[c] if c > b else zero,
            coef[d] if d > c else zero,
        )
        for j in range(len(total)):
            total[j] += (weights[0] * rows[0][j] + weights[1] * rows[1][j]) + (
                weights[2] * rows[2][j] + weights[3] * rows[3][j]
            )
