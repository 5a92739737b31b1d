"""Rounds of decomposition on any kernel matrix.

A round optimises the free rows and the worst violators on their own block of the
kernel matrix, then updates every residual with one product over the rows that moved.
Once most rows are stuck at a bound, the rest are solved as a smaller problem of the
same kind.
"""

import numpy as np

from skkernel._operators.matrix import KernelMatrix
from skkernel._runtime import hardware
from skkernel._svm.dual import DualProblem
from skkernel._svm.smo.budget import WorkBudget
from skkernel._svm.smo.steps import Scratch, as_distances, optimise_block
from skkernel._svm.smo.working_set import (
    ACTIVE_REDUCTION,
    CHEAP_REDUCTION,
    DEAR_REDUCTION,
    SCATTER,
    TIE_BREAK,
    TINY,
    choose_rows,
)
from skkernel._typing import Array

_SHRINK_BELOW = 0.4
# Each return from a subset costs a product over all rows, so it is solved nearly to the end.
_SUBSET_REDUCTION = 1e-4


class Rounds:
    """Descends on any number of problems that share a matrix, each a batch of one."""

    def __init__(self, kernel: KernelMatrix, max_block: int, dtype: type, shrinking: bool) -> None:
        self.dtype = dtype
        self.kernel, self.max_block, self.shrinking = kernel, max_block, shrinking

    def run(
        self, problem: DualProblem, coef: Array, residual: Array, goals: Array, budget: WorkBudget
    ) -> None:
        """Move `coef` and `residual` in place until the violation is within its goal."""
        self._run(self.kernel, problem.take(0), coef[0], residual[0], goals[0], budget)

    def _run(
        self,
        kernel: KernelMatrix,
        problem: DualProblem,
        coef: Array,
        residual: Array,
        goal: float,
        budget: WorkBudget,
    ) -> None:
        if goal == np.inf:
            return
        state, n_moved = (problem.lower, problem.upper, coef, residual), 0
        scatter = TIE_BREAK if kernel.keeps_values else SCATTER
        growth = 1.0 if kernel.size > TINY else np.inf
        scratch = Scratch.for_size(kernel.size)
        urgency, chosen = scratch.singles[3, : kernel.size], scratch.integers[0]
        room = self.max_block, urgency, scratch.flags, chosen
        while not budget.is_spent[0]:
            violation, n_chosen, n_active, n_free = choose_rows(
                *state, goal, budget.rounds[0], n_moved, scatter, growth, *room
            )
            if not n_chosen:
                return
            budget.report(violation)
            if self._should_shrink(kernel, n_chosen, n_active):
                index, others = urgency.nonzero()[0], (urgency == 0).nonzero()[0]
                part, change = (coef[index], residual[index]), -coef
                subgoal = max(goal, _SUBSET_REDUCTION * violation)
                smaller = problem.restricted(index, part[0].sum())
                self._run(kernel.subset(index), smaller, *part, subgoal, budget)
                coef[index], residual[index] = part
                change += coef
                residual[others] -= kernel.apply(change, others)
                n_moved, n_changed = 0, int(np.count_nonzero(change))
            else:
                index, reduction = chosen[:n_chosen], _reduction(kernel, n_chosen, n_active, n_free)
                before, (distances, unit) = (
                    coef[index],
                    as_distances(kernel.block(index), self.dtype),
                )
                steps = optimise_block(
                    distances, unit, index, *state, goal, reduction, scratch.singles
                )
                change = coef[index] - before
                moved = change.nonzero()[0]
                residual -= kernel.matmul(change[moved], index[moved])
                n_moved = n_changed = len(moved)
                budget.rounds[0] += 1
                budget.work[0] += (
                    steps * (hardware.SMO_STEP + hardware.SMO_VARIABLE * n_chosen)
                    + kernel.cost * n_chosen**2
                )
            budget.work[0] += hardware.SMO_ROUND + kernel.size * (
                hardware.SELECTION_VARIABLE + kernel.cost * n_changed
            )
            if not n_changed:
                return

    def _should_shrink(self, kernel: KernelMatrix, n_chosen: int, n_active: int) -> bool:
        saving = (kernel.size - n_active) * n_chosen * kernel.cost
        few_active = n_chosen < n_active < _SHRINK_BELOW * kernel.size
        return self.shrinking and few_active and saving > 3 * hardware.SMO_ROUND


def _reduction(kernel: KernelMatrix, n_chosen: int, n_active: int, n_free: int) -> float:
    if n_chosen == n_active:
        return ACTIVE_REDUCTION if kernel.size > TINY else 0.0
    return CHEAP_REDUCTION if kernel.keeps_values or 2 * n_free < n_chosen else DEAR_REDUCTION
