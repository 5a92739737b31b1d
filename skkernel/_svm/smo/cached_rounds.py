"""Rounds of decomposition on short cached kernel rows, compiled from end to end.

On such rows a round takes less time than the Python around it would. Each problem of the
batch goes on until it needs kernel rows that are not cached yet. Then Python computes all
their new rows at once. A task's problems take turns on its rows and its block, while the
processor still holds those.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from skkernel._operators.cached import add_rows
from skkernel._runtime.hardware import (
    SELECTION_VARIABLE,
    SMO_STEP,
    SMO_VARIABLE,
    STREAM,
    UNINTERRUPTED_WORK,
)
from skkernel._runtime.jit import jit
from skkernel._runtime.threads import check_cancelled
from skkernel._svm.dual import DualProblem
from skkernel._svm.smo.budget import WorkBudget
from skkernel._svm.smo.resident_block import LANES, update_block
from skkernel._svm.smo.steps import VACANT, Scratch, optimise_block
from skkernel._svm.smo.working_set import (
    ACTIVE_REDUCTION,
    CHEAP_REDUCTION,
    TIE_BREAK,
    TINY,
    choose_rows,
)
from skkernel._svm.stack import CachedStack
from skkernel._typing import Array

# Every row chosen is computed whole, so few are chosen at a time.
_GROWTH = 0.36


class _Blocks(NamedTuple):
    """Each task's resident block."""

    block_index: Array
    distances: Array
    #: The places in use, and the unit of the distances.
    widths: Array
    units: Array


class _Progress(NamedTuple):
    """What each problem remembers between calls."""

    goals: Array
    violations: Array
    #: The working set that waits for its round, its size, and how many rows were active.
    chosen: Array
    n_chosen: Array
    n_active: Array
    n_moved: Array
    rounds: Array
    work: Array


class CachedRounds:
    """Descends on any number of problems that share a stack."""

    def __init__(self, stack: CachedStack, max_block: int, dtype: type) -> None:
        self.stack, self.max_block, self.dtype = stack, max_block, dtype
        self.scratch = Scratch.for_size(stack.size)
        self.wanted = np.zeros(stack.slots.shape, bool)
        self._make_room(0)

    def run(
        self, problem: DualProblem, coef: Array, residual: Array, goals: Array, budget: WorkBudget
    ) -> None:
        """Move `coef` and `residual` in place until each violation is within its goal."""
        stack, count = self.stack, len(coef)
        chosen = np.empty((count, min(stack.size, self.max_block) + 1), np.intp)
        n_chosen, n_active, n_moved = np.zeros((3, count), np.intp)
        progress = _Progress(
            goals.copy(),
            np.zeros(count),
            chosen,
            n_chosen,
            n_active,
            n_moved,
            budget.rounds,
            budget.work,
        )
        growth = _GROWTH if stack.size > TINY else np.inf
        while largest_set := _advance(
            stack.values,
            stack.slots,
            self.wanted,
            (problem.lower, problem.upper, coef, residual),
            progress,
            budget.max_rounds,
            budget.max_work,
            self.blocks,
            self.max_block,
            growth,
            self.scratch,
        ):
            check_cancelled()
            budget.report(progress.violations.max())
            stack.fetch(self.wanted)
            if largest_set > self.blocks.block_index.shape[1]:
                self._make_room(2 * largest_set)

    def _make_room(self, n_rows: int) -> None:
        stack = self.stack
        n_rows = min(max(n_rows, 256), stack.size, self.max_block)
        # An odd number of vectors, so that rows do not compete for the same cache sets.
        shape = stack.n_tasks, (ceil(n_rows / LANES) | 1) * LANES
        distances = stack.workspace.empty(
            ("distances", stack.whole.dtype), (*shape, shape[1]), self.dtype
        )
        widths, units = np.zeros(stack.n_tasks, np.intp), np.zeros(stack.n_tasks)
        self.blocks = _Blocks(np.empty(shape, np.intp), distances, widths, units)


@jit
def _advance(
    values: Array,
    all_slots: Array,
    wanted: Array,
    boxes: tuple[Array, Array, Array, Array],
    progress: _Progress,
    max_rounds: Array,
    max_work: float,
    blocks: _Blocks,
    max_block: int,
    growth: float,
    scratch: Scratch,
) -> int:
    """Take each problem as far as it can go. Returns the largest working set that waits."""
    goals, violations, all_chosen, n_waiting, n_active, n_moved, rounds, work = progress
    length, size, largest_set, stretch = all_slots.shape[1], boxes[0].shape[1], 0, 0.0
    urgency, before, changes = scratch.singles[3, :size], scratch.doubles[0], scratch.doubles[1]
    product, moved_slots = scratch.doubles[2, :length], scratch.integers[0]
    for p in range(len(goals)):
        task = p * len(all_slots) // len(goals)
        slots, index, distances = all_slots[task], blocks.block_index[task], blocks.distances[task]
        lower, upper, coef, residual = boxes[0][p], boxes[1][p], boxes[2][p], boxes[3][p]
        chosen = all_chosen[p]
        while goals[p] < np.inf:
            if not n_waiting[p]:
                violations[p], n_waiting[p], n_active[p], _ = choose_rows(
                    lower, upper, coef, residual, goals[p], rounds[p] + 1, n_moved[p],
                    TIE_BREAK, growth, max_block, urgency, scratch.flags, chosen,
                )  # fmt: skip
            n_chosen = n_waiting[p]
            if not n_chosen:
                goals[p] = np.inf
                break
            must_wait = n_chosen > len(index) or stretch > UNINTERRUPTED_WORK
            for k in range(n_chosen):
                if slots[chosen[k] % length] < 0:
                    wanted[task, chosen[k] % length] = must_wait = True
            if must_wait:
                largest_set = max(largest_set, n_chosen)
                break

            n_waiting[p] = 0
            width, unit = blocks.widths[task], blocks.units[task] = update_block(
                values, slots, chosen[:n_chosen], index,
                blocks.widths[task], blocks.units[task], distances, scratch,
            )  # fmt: skip
            for k in range(width):
                before[k] = coef[index[k]]
            reduction = ACTIVE_REDUCTION if n_chosen == n_active[p] else CHEAP_REDUCTION
            steps = optimise_block(
                distances, unit, index[:width], lower, upper, coef, residual,
                goals[p], reduction, scratch.singles,
            )  # fmt: skip

            count = 0
            for k in range(width):
                row = index[k]
                moved_slots[count], changes[count] = slots[row % length], coef[row] - before[k]
                count += (row != VACANT) & (coef[row] != before[k])
            for column in range(length):
                product[column] = 0.0
            add_rows(values, moved_slots[:count], changes, product)
            for start in range(0, size, length):
                repeat = residual[start:]
                for column in range(length):
                    repeat[column] -= product[column]

            cost = steps * (SMO_STEP + SMO_VARIABLE * width)
            cost += length * (SELECTION_VARIABLE / 2 + STREAM * count)
            stretch, work[p], rounds[p], n_moved[p] = (
                stretch + cost,
                work[p] + cost,
                rounds[p] + 1,
                count,
            )
            if not count or rounds[p] >= max_rounds[p] or work[p] >= max_work:
                goals[p] = np.inf
    return largest_set
