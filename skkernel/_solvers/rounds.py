"""Rounds of decomposition on any kernel matrix.

A round optimises the free rows and the worst violators on their own block of the
kernel matrix, then updates every residual with one product over the rows that moved.
Once most rows are stuck at a bound, the rest are solved as a smaller problem of the
same kind.
"""

import numpy as np

from skkernel._kernels.matrix import KernelMatrix
from skkernel._kernels.points import Array
from skkernel._solvers.dual import DualProblem
from skkernel._solvers.effort import Effort, step_cost
from skkernel._solvers.smo_loops import as_distances, optimise_block
from skkernel._solvers.working_set import (
    ACTIVE_REDUCTION,
    CHEAP_REDUCTION,
    DEAR_REDUCTION,
    TINY,
    choose_rows,
)

_SHRINK_BELOW = 0.4
# Each return from a subset costs a product over all rows, so it is solved nearly to the end.
_SUBSET_REDUCTION = 1e-4
# Nanoseconds: the Python in a round, and the least saving that is worth a subset.
_ROUND_COST, _SUBSET_COST = 3e4, 1e5


class Rounds:
    """Descends on any number of problems that share a matrix, each a batch of one."""

    def __init__(self, kernel: KernelMatrix, max_block: int, shrinking: bool) -> None:
        self.kernel, self.max_block, self.shrinking = kernel, max_block, shrinking

    def run(
        self, problem: DualProblem, coef: Array, residual: Array, goals: Array, effort: Effort
    ) -> None:
        """Move `coef` and `residual` in place until the violation is within its goal."""
        self._run(self.kernel, problem.subset(0), coef[0], residual[0], goals[0], effort)

    def _run(
        self,
        kernel: KernelMatrix,
        problem: DualProblem,
        coef: Array,
        residual: Array,
        goal: float,
        effort: Effort,
    ) -> None:
        state, n_moved = (problem.lower, problem.upper, coef, residual), 0
        is_cached, growth = kernel.keeps_values, 1.0 if kernel.size > TINY else np.inf
        urgency, chosen = np.empty(kernel.size, np.float32), np.empty(self.max_block, np.intp)
        while not effort.is_spent(0):
            violation, n_chosen, n_active, n_free = choose_rows(
                *state, goal, effort.rounds[0], n_moved, is_cached, growth, urgency, chosen
            )
            if not n_chosen:
                return
            effort.report([violation])
            if self._should_shrink(kernel, n_chosen, n_active):
                rows, others = urgency.nonzero()[0], (urgency == 0).nonzero()[0]
                part, change = (coef[rows], residual[rows]), -coef
                subgoal = max(goal, _SUBSET_REDUCTION * violation)
                self._run(kernel.subset(rows), problem.subset(rows), *part, subgoal, effort)
                coef[rows], residual[rows] = part
                change += coef
                residual[others] -= kernel.apply(change, others)
                n_moved, n_changed = 0, int(np.count_nonzero(change))
            else:
                rows, reduction = chosen[:n_chosen], _reduction(kernel, n_chosen, n_active, n_free)
                before, (distances, unit) = coef[rows], as_distances(kernel.block(rows))
                steps = optimise_block(distances, unit, rows, *state, goal, reduction)
                change = coef[rows] - before
                moved = change.nonzero()[0]
                residual -= kernel.matmul(change[moved], rows[moved])
                n_moved = n_changed = len(moved)
                effort.rounds[0] += 1
                effort.work[0] += steps * step_cost(n_chosen) + kernel.cost * n_chosen**2
            effort.work[0] += _ROUND_COST + kernel.size * (10 + kernel.cost * n_changed)
            if not n_changed:
                return

    def _should_shrink(self, kernel: KernelMatrix, n_chosen: int, n_active: int) -> bool:
        saving = (kernel.size - n_active) * n_chosen * kernel.cost
        few_active = n_chosen < n_active < _SHRINK_BELOW * kernel.size
        return self.shrinking and few_active and saving > _SUBSET_COST


def _reduction(kernel: KernelMatrix, n_chosen: int, n_active: int, n_free: int) -> float:
    if n_chosen == n_active:
        return ACTIVE_REDUCTION if kernel.size > TINY else 0.0
    return CHEAP_REDUCTION if kernel.keeps_values or 2 * n_free < n_chosen else DEAR_REDUCTION
