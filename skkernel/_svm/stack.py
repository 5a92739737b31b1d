"""The kernel matrices of a batch of tasks, which SMO advances side by side.

Small tasks share their calls this way, so that each call is long enough for two threads
not to wait for each other at the GIL. Arrays have one row for each problem. Every task has
as many problems as the others, such as one for each fold, and they are adjacent.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy import sparse

from skkernel._kernels.kernel import RowWriter
from skkernel._operators.cached import add_rows, gather
from skkernel._operators.matrix import KernelMatrix, repeated
from skkernel._runtime.hardware import TILE_VALUES
from skkernel._runtime.jit import jit
from skkernel._runtime.memory import Workspace
from skkernel._typing import Array


class MatrixStack(ABC):
    #: The most problems that a task should have at a time.
    max_problems = 1

    def __init__(self, typical: KernelMatrix, size: int, n_tasks: int) -> None:
        #: It has the costs and the errors of all the matrices, but not their `size`.
        self.typical, self.size, self.n_tasks = typical, size, n_tasks

    @abstractmethod
    def matrix(self, task: int) -> KernelMatrix: ...

    @abstractmethod
    def apply(self, coef: Array, wanted: Array | None = None) -> Array:
        """Each problem's `K @ coef`, at least where the mask `wanted` is set."""

    def product_error(self, coef: Array) -> Array:
        """A bound on the error in `apply(coef)`."""
        return np.abs(coef).sum(axis=1) * self.typical.value_error


class SingleMatrix(MatrixStack):
    """A task that is large enough to be a batch by itself."""

    def __init__(self, matrix: KernelMatrix) -> None:
        super().__init__(matrix, matrix.size, 1)

    def matrix(self, task: int) -> KernelMatrix:
        return self.typical

    def apply(self, coef: Array, wanted: Array | None = None) -> Array:
        if wanted is None or wanted.all():
            return self.typical.apply(coef[0])[None]
        product = np.zeros(coef.shape)
        product[wanted] = self.typical.apply(coef[0], wanted[0].nonzero()[0])
        return product


class CachedStack(MatrixStack):
    """`whole` on each task's row of `index`, with room in `workspace` for every kernel row.

    A task has `repeats` variables for each of its rows. Its kernel row i is
    `values[slots[task, i]]`, once it has been fetched.
    """

    max_problems = 10

    def __init__(
        self, whole: KernelMatrix, index: Array, repeats: int, workspace: Workspace
    ) -> None:
        super().__init__(whole, repeats * index.shape[1], len(index))
        self.whole, self.index, self.repeats, self.workspace = whole, index, repeats, workspace
        self.slots, self.used = np.full(index.shape, -1), 0

    def matrix(self, task: int) -> KernelMatrix:
        return repeated(self.whole.subset(self.index[task]), self.repeats)

    @cached_property
    def values(self) -> Array:
        # Every kernel row starts at a cache line.
        length = self.index.shape[1]
        shape, dtype = (self.index.size, length + -length % 16), self.whole.dtype
        return self.workspace.empty(("kernel rows", dtype), shape, dtype)

    @cached_property
    def _writer(self) -> RowWriter:
        return self.whole.row_writer(self.index)

    def fetch(self, wanted: Array) -> None:
        """Compute the missing kernel rows that the mask `wanted` has, and clear it."""
        places = np.flatnonzero(wanted)
        if len(places):
            start, self.used = self.used, self.used + len(places)
            tasks = places // self.index.shape[1]
            self._writer.write(self.index.take(places), tasks, self.values[start : self.used])
            self.slots.put(places, np.arange(start, self.used))
            wanted[:] = False

    def fetch_all(self) -> CachedStack:
        """From one block on all the tasks' rows, which takes no call for each task."""
        union, places = np.unique(self.index, return_inverse=True)
        gather(self.whole.block(union), places.ravel(), places, self.values)
        self.slots, self.used = np.arange(places.size).reshape(places.shape), places.size
        return self

    def apply(self, coef: Array, wanted: Array | None = None) -> Array:
        wanted = np.ones(coef.shape, bool) if wanted is None else wanted
        if self.repeats > 1:
            coef = coef.reshape(len(coef), self.repeats, -1).sum(axis=1)
            wanted = np.logical_or.reduce(np.split(wanted, self.repeats, axis=1))
        product = np.zeros(coef.shape)
        scratch = np.empty(coef.shape[1], np.intp), np.empty(coef.shape[1])
        if not (self.used and _apply_kept(self.values, self.slots, coef, product, *scratch)):
            product = self._apply_anew(coef, wanted)
        return np.tile(product, self.repeats) if self.repeats > 1 else product

    def _apply_anew(self, coef: Array, wanted: Array) -> Array:
        product, support = np.zeros(coef.shape), np.flatnonzero(coef != 0)
        index = self.index.repeat(len(coef) // self.n_tasks, axis=0)
        problems, width = support // coef.shape[1], wanted.sum(axis=1).max()
        if len(coef) == 1 or not 0 < len(support) * width <= 2 * TILE_VALUES:
            # The problems' own tiles are large enough to take one at a time.
            for p, own in enumerate(index):
                spread = np.bincount(own, coef[p], self.whole.size)
                product[p, wanted[p]] = self.whole.apply(spread, own[wanted[p]])
            return product
        each = np.arange(len(coef))[:, None]
        at = np.argsort(~wanted, axis=1, kind="stable")[:, :width]
        tile = np.empty((len(support), width), self.whole.dtype)
        self.whole.row_writer(index[each, at]).write(index.take(support), problems, tile)
        terms = (
            coef.take(support),
            np.arange(len(support)),
            problems.searchsorted(np.arange(len(coef) + 1)),
        )
        product[each, at] = sparse.csr_array(terms) @ tile
        return product


@jit
def _apply_kept(
    values: Array, slots: Array, coef: Array, product: Array, support_slots: Array, weights: Array
) -> bool:
    """Add each problem's `K @ coef` to `product`. False, and unfinished, if a row is missing."""
    for p in range(len(coef)):
        task, count = p * len(slots) // len(coef), 0
        for i in range(coef.shape[1]):
            support_slots[count], weights[count] = slots[task, i], coef[p, i]
            count += coef[p, i] != 0
        for i in range(count):
            if support_slots[i] < 0:
                return False
        add_rows(values, support_slots[:count], weights, product[p])
    return True
