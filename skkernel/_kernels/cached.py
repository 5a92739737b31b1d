"""The kernel matrix that keeps the rows it has computed."""

import numpy as np

from skkernel._kernels.matrix import ComputedMatrix, KernelMatrix
from skkernel._kernels.points import Array
from skkernel._runtime.jit import jit


class RowCache:
    """Float64 rows of a matrix, kept in order of first use until the budget is spent.

    Nothing is evicted: a solver that outgrows the cache cycles through its rows,
    and would evict each one just before its next use.
    """

    def __init__(self, source: ComputedMatrix, budget: int) -> None:
        self.source = source
        capacity = min(source.size, budget // (8 * source.size or 1))
        self.values = np.empty((capacity, source.size))
        self.slots = np.full(source.size, -1)
        self.used = 0

    def fetch(self, rows: Array) -> Array:
        """The slot of each row, computed now if need be, or -1 if there is no room."""
        slots = self.slots[rows]
        if self.used < len(self.values) and slots.min() < 0:
            new = np.unique(rows[slots < 0])[: len(self.values) - self.used]
            start, self.used = self.used, self.used + len(new)
            self.source.rows(new, out=self.values[start : self.used])
            self.slots[new] = np.arange(start, self.used)
            slots = self.slots[rows]
        return slots


class CachedMatrix(KernelMatrix):
    """The rows and columns `index` of a cached matrix. Subsets share the cache."""

    cost = 0.3

    def __init__(self, cache: RowCache, index: Array | None = None) -> None:
        self.cache = cache
        self.index = np.arange(cache.source.size) if index is None else index
        self.size = len(self.index)
        self.rank = cache.source.rank
        self.holds_all = len(cache.values) == cache.source.size

    def block(self, rows: Array) -> Array:
        rows = self.index[rows]
        slots = self.cache.fetch(rows)
        if not self.holds_all and slots.min() < 0:
            return self.cache.source.block(rows)
        block = np.empty((len(rows), len(rows)))
        _gather(self.cache.values, slots, rows, block)
        return block

    def matmul(self, coef: Array, rows: Array) -> Array:
        rows = self.index[rows]
        slots = self.cache.fetch(rows)
        if self.holds_all or slots.min() >= 0:
            return self._combine(coef, slots)
        held = slots >= 0
        rest = self.cache.source.matmul(coef[~held], rows[~held])[self.index]
        return self._combine(coef[held], slots[held]) + rest

    def _combine(self, coef: Array, slots: Array) -> Array:
        # Whole rows vectorise, which pays unless few of their columns are wanted.
        whole = 4 * self.size > self.cache.source.size
        total = np.zeros(self.cache.source.size if whole else self.size)
        _add_rows(self.cache.values, slots, coef, self.index, total)
        return total[self.index] if whole else total

    def subset(self, rows: Array) -> "CachedMatrix":
        return CachedMatrix(self.cache, self.index[rows])

    def factor(self) -> Array:
        return self.cache.source.subset(self.index).factor()


@jit
def _gather(values: Array, slots: Array, columns: Array, block: Array) -> None:
    for i in range(len(slots)):
        row = values[slots[i]]
        for j in range(len(columns)):
            block[i, j] = row[np.uint64(columns[j])]  # unsigned: no wrap-around test


@jit
def _add_rows(
    values: Array, slots: Array, coef: Array, columns: Array, total: Array
) -> None:
    """Add `coef @ values[slots]` to `total`, in `columns` only if it is short."""
    for i in range(len(slots)):
        row, weight = values[slots[i]], coef[i]
        if len(total) == len(row):
            for j in range(len(total)):
                total[j] += weight * row[j]
        else:
            for j in range(len(total)):
                total[j] += weight * row[np.uint64(columns[j])]
