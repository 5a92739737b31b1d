"""The dual problem by decomposition.

A round optimises the free rows and the worst violators on their own block of the
kernel matrix, then updates every residual with one product over the rows that moved.
Once most rows are stuck at a bound, the rest are solved as a smaller problem of the
same kind. Float32 finds the way where it can; only float64 decides that the end is
reached.
"""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from skkernel._kernels.matrix import KernelMatrix
from skkernel._kernels.points import Array
from skkernel._solvers.dual import MAX_RELATIVE_GAP, DualProblem, DualSolution, certify
from skkernel._solvers.result import Status, Stopping
from skkernel._solvers.smo_loops import extremes, optimise_block
from skkernel._solvers.start import Start
from skkernel._solvers.working_set import WorkingSet

# How far the violation must fall before the other rows get a say again. Precision that
# they will upset is wasted: aim for little where every free row then needs its product
# computed anew, for more where that is cheap, and for most with all active rows in.
_DEAR_REDUCTION, _CHEAP_REDUCTION, _ACTIVE_REDUCTION = 0.3, 0.08, 0.005
_SHRINK_BELOW = 0.4
# A problem of this size is solved outright in less time than a few rounds' Python.
_TINY = 160
# Nanoseconds: the Python in a round, and the least saving that is worth a subset.
_ROUND_COST, _SUBSET_COST = 3e4, 1e5
_MAX_FRUITLESS_CHECKS = 4


@dataclass
class _Descent:
    """The rounds of one solve, and their account of work done."""

    stopping: Stopping
    shrinking: bool
    work_limit: float
    max_block: int
    rounds: int = 0
    work: float = 0.0

    @property
    def exhausted(self) -> bool:
        return self.rounds >= self.stopping.max_iter or self.work >= self.work_limit

    def run(
        self, kernel: KernelMatrix, problem: DualProblem, coef: Array, residual: Array, goal: float
    ) -> None:
        """Move `coef` and `residual` in place until the violation is within `goal`."""
        working = WorkingSet(problem, coef, residual, self.max_block, kernel.keeps_values)
        is_tiny, n_moved = kernel.size <= _TINY, 0
        while not self.exhausted:
            highest, lowest = extremes(problem.lower, problem.upper, coef, residual)
            violation = highest - lowest
            if not violation > goal:
                return
            self.stopping.report(violation, self.stopping.tol)
            n_active, n_wanted = working.survey(highest, lowest, n_moved)
            all_active = is_tiny or n_active <= min(1.5 * n_wanted, self.max_block)
            shrink = (
                self.shrinking
                and not all_active
                and n_active < _SHRINK_BELOW * kernel.size
                and (kernel.size - n_active) * n_wanted * kernel.cost > _SUBSET_COST
            )
            if all_active or shrink:
                rows, reduction = working.active_rows(), 0.0 if is_tiny else _ACTIVE_REDUCTION
            else:
                rows = working.chosen_rows()
                is_cheap = kernel.keeps_values or working.few_free
                reduction = _CHEAP_REDUCTION if is_cheap else _DEAR_REDUCTION

            before = coef[rows]
            if shrink:
                after = before.copy()
                self.run(
                    kernel.subset(rows),
                    problem.subset(rows),
                    after,
                    residual[rows],
                    max(goal, reduction * violation),
                )
                coef[rows] = after
            else:
                steps = optimise_block(
                    kernel.block(rows),
                    rows,
                    problem.lower,
                    problem.upper,
                    coef,
                    residual,
                    max(goal / 2, reduction * violation),
                )
                self.rounds += 1
                self.work += _ROUND_COST + len(rows) * (0.7 * steps + kernel.cost * len(rows))
            change = coef[rows] - before
            moved = change.nonzero()[0]
            n_moved = 0 if shrink else len(moved)
            if not len(moved):
                return
            residual -= kernel.matmul(change[moved], rows[moved])
            self.work += kernel.size * (10 + kernel.cost * len(moved))


def solve_smo(
    kernel: KernelMatrix,
    problem: DualProblem,
    start: Start,
    stopping: Stopping,
    shrinking: bool,
    work_limit: float,
    budget: int,
) -> DualSolution:
    """Solve from `start`, or stall after work that would take `work_limit` nanoseconds."""
    # A block takes at most an eighth of the budget. Larger ones than 4096 only miss the cache.
    descent = _Descent(
        stopping, shrinking, work_limit, min(max(int(sqrt(budget / 64)), 1024), 4096)
    )
    coef, residual = start.coef.copy(), start.residual.copy()
    rough = kernel.float32_error < np.inf and kernel.float32_suffices(
        (problem.upper - problem.lower).mean(), stopping.tol
    )
    goal, least_violation, fruitless_checks = stopping.tol, np.inf, 0
    while True:
        if rough:
            checked = coef.copy()
            descent.run(kernel.rough(), problem, coef, residual.copy(), 0.8 * goal)
            residual -= kernel.apply(coef - checked)
        else:
            descent.run(kernel, problem, coef, residual, goal)
            # A residual that was updated step by step has gathered rounding errors.
            if not 1e-15 * kernel.magnitude * float(np.abs(coef).sum()) < 1e-4 * goal:
                residual = problem.target - kernel.apply(coef)
        certificate = certify(problem, coef, residual)

        if certificate.violation < least_violation / 2:
            least_violation = certificate.violation
        else:
            fruitless_checks, rough = fruitless_checks + 1, False
        if certificate.holds(stopping.tol):
            status = Status.CONVERGED
        elif descent.rounds >= stopping.max_iter:
            status = Status.MAX_ITER
        elif descent.exhausted or fruitless_checks > _MAX_FRUITLESS_CHECKS:
            status = Status.STALLED
        else:
            if certificate.violation <= stopping.tol:
                # Only the gap is left, and it is about proportional to the violation.
                share = MAX_RELATIVE_GAP * (1 - certificate.gap) / certificate.gap
                goal = certificate.violation * min(max(share / 4, 1e-3), 0.25)
            continue
        return DualSolution(coef, residual, certificate, status, max(descent.rounds, 1), "smo")
