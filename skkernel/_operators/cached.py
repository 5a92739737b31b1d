"""The kernel matrix that keeps the rows it has computed."""

import numpy as np

from skkernel._operators.computed import ComputedMatrix
from skkernel._operators.matrix import KernelMatrix
from skkernel._runtime import hardware
from skkernel._runtime.jit import jit
from skkernel._runtime.threads import parallel_map, slices
from skkernel._typing import Array


class RowCache:
    """Kernel rows, kept in order of first use until the budget is spent.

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

    def fetch(self, index: Array) -> bool:
        """Compute those of the distinct rows `index` that are missing, if there is room."""
        missing = index[self.slots[index] < 0]
        start, stop = self.used, self.used + len(missing)
        if start < stop <= len(self.values):
            self.source.kernel_rows(missing, out=self.values[start:stop])
            self.slots[missing], self.used = np.arange(start, stop), stop
        return self.used == stop


class CachedMatrix(KernelMatrix):
    """The rows and columns `own` of a cached matrix. Subsets share the cache."""

    cost, keeps_values = hardware.STREAM, True

    def __init__(self, cache: RowCache, own: Array | None = None) -> None:
        self.cache, source = cache, cache.source
        self.own = np.arange(source.size) if own is None else own
        self.size = len(self.own)
        self.rank, self.dtype, self.magnitude = source.rank, source.dtype, source.magnitude

    def block(self, index: Array) -> Array:
        index, cache = self.own[index], self.cache
        slots = cache.slots[index]
        block = np.empty((len(index), len(index)), cache.values.dtype)
        parallel_map(
            lambda part: gather(cache.values, slots[part], index[None], block[part]),
            slices(len(index), 256),
            block.size * hardware.COPY / 2,
        )
        # Many of a block's new rows will never move, and then need no whole row.
        missing = (slots < 0).nonzero()[0]
        if len(missing):
            block[missing] = cache.source.subset(index).kernel_rows(missing)
        return block

    def matmul(self, coef: Array, index: Array) -> Array:
        index, cache = self.own[index], self.cache
        if cache.fetch(index):
            return self._combine(coef, cache.slots[index])
        held = cache.slots[index] >= 0
        computed = cache.source.matmul(coef[~held], index[~held])[self.own]
        return self._combine(coef[held], cache.slots[index[held]]) + computed

    def _combine(self, coef: Array, slots: Array) -> Array:
        values = self.cache.values

        def add(part: slice) -> Array:
            # Whole rows vectorise, which pays unless few of their columns are wanted.
            if 4 * self.size > values.shape[1]:
                total = np.zeros(values.shape[1])
                add_rows(values, slots[part], coef[part], total)
                return total[self.own]
            total = np.zeros(self.size)
            add_columns(values, slots[part], coef[part], self.own, total)
            return total

        if (cost := len(slots) * self.size * self.cost) < 1.5 * hardware.PARALLEL_WORK:
            return add(slice(None))
        return np.sum(parallel_map(add, slices(len(slots), len(slots) // 4 + 1), cost), axis=0)

    def subset(self, index: Array) -> CachedMatrix:
        return CachedMatrix(self.cache, self.own[index])

    def lengths(self) -> Array:
        return self.cache.source.lengths()[self.own]

    def factor(self) -> Array:
        return self.cache.source.subset(self.own).factor()


@jit
def gather(values: Array, slots: Array, columns: Array, out: Array) -> None:
    """`out[:] = values[slots][:, columns]`, but for the rows whose slot is negative.

    Each row of `columns` serves an equal run of `slots`.
    """
    for i in range(len(slots)):
        run = i * len(columns) // len(slots)
        if slots[i] >= 0:
            for j in range(columns.shape[1]):
                out[i, j] = values[slots[i], np.uint64(columns[run, j])]  # unsigned: no wrap-around


@jit
def add_columns(values: Array, slots: Array, coef: Array, columns: Array, total: Array) -> None:
    """`total += coef @ values[slots][:, columns]`."""
    for i in range(len(slots)):
        row, weight = values[slots[i]], coef[i]
        for j in range(len(total)):
            total[j] += weight * row[np.uint64(columns[j])]


@jit
def add_rows(values: Array, slots: Array, coef: Array, total: Array) -> None:
    """`total += coef @ values[slots]`."""
    last, zero = len(slots) - 1, 0.0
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
