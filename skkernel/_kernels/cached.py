"""The kernel matrix that keeps the rows it has computed."""

import numpy as np

from skkernel._kernels.matrix import ComputedMatrix, KernelMatrix
from skkernel._kernels.points import Array
from skkernel._runtime.jit import jit
from skkernel._runtime.threads import parallel_map, slices


class RowCache:
    """Float64 rows of a matrix, kept in order of first use until the budget is spent.

    Nothing is evicted: a solver that outgrows the cache cycles through its rows,
    and would evict each one just before its next use.
    """

    def __init__(self, source: ComputedMatrix, budget: int, n_solves: int) -> None:
        self.source = source
        #: How many times a block's own values to spend on fetching its rows whole.
        self.eagerness = np.inf if source.kernel.reads_whole_rows else n_solves
        capacity = min(source.size, budget // (8 * source.size or 1))
        self.values = np.empty((capacity, source.size))
        self.slots = np.full(source.size, -1)
        self.used = 0

    def fetch(self, rows: Array, at_most: float = np.inf) -> Array | None:
        """The slots of distinct `rows`, or None if too many are missing to compute."""
        slots = self.slots[rows]
        missing = rows[slots < 0]
        if not len(missing):
            return slots
        if len(missing) > min(at_most, len(self.values) - self.used):
            return None
        start, self.used = self.used, self.used + len(missing)
        self.source.rows(missing, out=self.values[start : self.used])
        self.slots[missing] = np.arange(start, self.used)
        return self.slots[rows]


class CachedMatrix(KernelMatrix):
    """The rows and columns `index` of a cached matrix. Subsets share the cache."""

    cost = 0.3
    keeps_values = True

    def __init__(self, cache: RowCache, index: Array | None = None) -> None:
        self.cache = cache
        self.index = np.arange(cache.source.size) if index is None else index
        self.size = len(self.index)
        self.rank, self.magnitude = cache.source.rank, cache.source.magnitude

    def block(self, rows: Array) -> Array:
        rows, source = self.index[rows], self.cache.source
        # Many of a block's rows will never move, and then need no whole row.
        slots = self.cache.fetch(rows, self.cache.eagerness * len(rows) ** 2 / source.size)
        if slots is None:
            return source.block(rows)
        block = np.empty((len(rows), len(rows)))
        parallel_map(
            lambda part: _gather(self.cache.values, slots[part], rows, block[part]),
            slices(len(rows), 512),
            block.size / 2,
        )
        return block

    def matmul(self, coef: Array, rows: Array) -> Array:
        rows = self.index[rows]
        slots = self.cache.fetch(rows)
        if slots is not None:
            return self._combine(coef, slots)
        held = self.cache.slots[rows] >= 0
        computed = self.cache.source.matmul(coef[~held], rows[~held])[self.index]
        return self._combine(coef[held], self.cache.slots[rows[held]]) + computed

    def _combine(self, coef: Array, slots: Array) -> Array:
        # Whole rows vectorise, which pays unless few of their columns are wanted.
        whole = 4 * self.size > self.cache.source.size
        width = self.cache.source.size if whole else self.size

        def add(part: slice) -> Array:
            total = np.zeros(width)
            _add_rows(self.cache.values, slots[part], coef[part], self.index, total)
            return total[self.index] if whole else total

        if len(slots) * width < 2**20:
            return add(slice(None))
        parts = slices(len(slots), len(slots) // 4 + 1)
        return np.sum(parallel_map(add, parts, 0.2 * len(slots) * width), axis=0)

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
def _add_rows(values: Array, slots: Array, coef: Array, columns: Array, total: Array) -> None:
    """Add `coef @ values[slots]` to `total`, in `columns` only if it is short."""
    if len(total) < values.shape[1]:
        for i in range(len(slots)):
            row, weight = values[slots[i]], coef[i]
            for j in range(len(total)):
                total[j] += weight * row[np.uint64(columns[j])]
        return
    # Two rows at a time, so that the total is loaded and stored half as often.
    for i in range(0, len(slots), 2):
        k = min(i + 1, len(slots) - 1)
        row, other = values[slots[i]], values[slots[k]]
        weight, other_weight = coef[i], coef[k] * (k - i)
        for j in range(len(total)):
            total[j] += weight * row[j] + other_weight * other[j]
