"""The kernel matrices of a batch of tasks, which a solver advances side by side.

Small tasks share their calls this way, so that each call is long enough for two threads
not to wait for each other at the GIL. Arrays have one row for each problem. Every task has
as many problems as the others, such as one for each fold, and they are adjacent.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from skkernel._kernels.cached import add_rows
from skkernel._kernels.columns import Columns
from skkernel._kernels.matrix import ComputedMatrix, KernelMatrix, repeated
from skkernel._kernels.points import Array
from skkernel._runtime.jit import jit
from skkernel._runtime.memory import Workspace

# Beyond this many values, the tasks' own tiles are large enough to take one at a time.
_MAX_SHARED_TILE = 2**19


class MatrixStack(ABC):
    #: The most problems that a task may have at a time.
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
        """A bound on the error in `apply(coef)`, were all rounding errors to line up."""
        return np.abs(coef).sum(axis=1) * min(self.typical.value_error, 1e100)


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
    """`whole` on each task's `rows`, with room in `workspace` to keep every kernel row.

    A task has `repeats` variables for each of its rows. To have a row, a solver gives
    it the next slot in `slots` and `owners`, and then calls `fill`.
    """

    max_problems = 10

    def __init__(
        self, whole: ComputedMatrix, rows: Array, repeats: int, workspace: Workspace
    ) -> None:
        super().__init__(whole, repeats * rows.shape[1], len(rows))
        self.whole, self.rows, self.repeats, self.workspace = whole, rows, repeats, workspace
        self.slots, self.owners = np.full(rows.shape, -1), np.empty(rows.size, np.intp)
        self.columns, self.used = Columns(whole, rows), 0

    def matrix(self, task: int) -> KernelMatrix:
        return repeated(self.whole.subset(self.rows[task]), self.repeats)

    @cached_property
    def values(self) -> Array:
        shape, dtype = (self.rows.size, self.columns.length), self.whole.dtype
        return self.workspace.empty(("rows", dtype), shape, dtype)

    def fill(self, used: int) -> None:
        """Compute the rows of the slots that were given out, up to `used`."""
        owners, out = self.owners[self.used : used], self.values[self.used : used]
        self.columns.write(self.rows.take(owners), (owners // self.rows.shape[1]).tolist(), out)
        self.used = used

    def apply(self, coef: Array, wanted: Array | None = None) -> Array:
        wanted = np.ones(coef.shape, bool) if wanted is None else wanted
        if self.repeats > 1:
            coef = coef.reshape(len(coef), self.repeats, -1).sum(axis=1)
            wanted = np.logical_or.reduce(np.split(wanted, self.repeats, axis=1))
        product = np.zeros(coef.shape)
        if not (self.used and _apply_kept(self.values, self.slots, coef, product)):
            product = self._apply_anew(coef, wanted)
        return np.tile(product, self.repeats) if self.repeats > 1 else product

    def _apply_anew(self, coef: Array, wanted: Array) -> Array:
        product, support = np.zeros(coef.shape), np.flatnonzero(coef != 0)
        all_rows = self.rows.repeat(len(coef) // self.n_tasks, axis=0)
        problems, width = support // coef.shape[1], wanted.sum(axis=1).max()
        if len(coef) == 1 or not 0 < len(support) * width <= _MAX_SHARED_TILE:
            for p, rows in enumerate(all_rows):
                own, at = coef[p].nonzero()[0], wanted[p].nonzero()[0]
                product[p, at] = self.whole.cross(coef[p, own], rows[own], rows[at])
            return product
        each = np.arange(len(coef))[:, None]
        at = np.argsort(~wanted, axis=1, kind="stable")[:, :width]
        columns = Columns(self.whole, all_rows[each, at])
        tile = np.empty((len(support), columns.length), self.whole.dtype)
        columns.write(all_rows.take(support), problems.tolist(), tile)
        product[each, at] = np.where(problems == each, coef.take(support), 0.0) @ tile[:, :width]
        return product


@jit
def _apply_kept(values: Array, slots: Array, coef: Array, product: Array) -> bool:
    """Add each problem's `K @ coef` to `product`. False, and unfinished, if a row is missing."""
    support_slots, weights = np.empty(coef.shape[1], np.intp), np.empty(coef.shape[1])
    for p in range(len(coef)):
        task, count = p * len(slots) // len(coef), 0
        for row in range(coef.shape[1]):
            support_slots[count], weights[count] = slots[task, row], coef[p, row]
            count += coef[p, row] != 0
        for slot in support_slots[:count]:
            if slot < 0:
                return False
        add_rows(values, support_slots[:count], weights, product[p])
    return True
