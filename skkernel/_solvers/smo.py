"""The dual problem by decomposition.

A round optimises a few hundred rows on their own block of the kernel matrix, then
updates every residual with one product over the rows that moved. Once most rows
are stuck at a bound, the rest are solved as a smaller problem of the same kind.
Float32 finds the way where it can; only float64 decides that the end is reached.
"""

from dataclasses import dataclass

import numpy as np

from skkernel._kernels.matrix import KernelMatrix
from skkernel._kernels.points import Array
from skkernel._solvers.dual import MAX_RELATIVE_GAP, DualProblem, DualSolution, certify
from skkernel._solvers.result import Status, Stopping
from skkernel._solvers.smo_loops import extremes, optimise_block
from skkernel._solvers.working_set import choose_rows, survey

import os

E = lambda k, d: float(os.environ.get(k, d))
_WHOLE = E("WB", 1.5)
_NS=E("NS",.15)
_NM=E("NM",384)
_NF=E("NF",.2)
_WR=E("WR",.01)
_BLOCK_REDUCTION = E("BR", 0.1)
_SHRUNK_REDUCTION = E("SR", 0.03)
_SHRINK_BELOW = E("SB", 0.5)
_SHRINK_MIN = E("SM", 2e4)
_MAX_KEPT = int(E("MK", 512))
_NV = E("NV", 0.7)
_STEPS_PER_ROW = int(E("SP", 20))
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
        self,
        kernel: KernelMatrix,
        problem: DualProblem,
        coef: Array,
        residual: Array,
        goal: float,
    ) -> None:
        """Move `coef` and `residual` in place until the violation is within `goal`."""
        _, lower, upper = problem
        size = kernel.size
        excess, active = np.empty(size), np.empty(size, dtype=bool)
        chosen = np.empty(size, dtype=np.intp)
        while not self.exhausted:
            highest, lowest = extremes(lower, upper, coef, residual)
            violation = highest - lowest
            if not violation > goal:
                return
            n_active, n_free, n_support = survey(lower, upper, coef, residual, highest, lowest, excess, active)
            self.stopping.report(violation, self.stopping.tol)
            keep_free = n_free <= self.max_block
            n_violators = int(max(_NV * size**0.5 + 8, min(_NS * n_support, _NM), _NF * n_free if keep_free else _NM))
            whole = n_active <= _WHOLE * (2 * n_violators + keep_free * n_free)
            shrink = (
                self.shrinking and not whole and n_active < _SHRINK_BELOW * size
                and (size - n_active) * (n_violators + n_free) * kernel.cost > _SHRINK_MIN
            )
            if whole or shrink:
                rows = active.nonzero()[0]
            else:
                rows = chosen[: choose_rows(lower, upper, coef, excess, violation, n_violators, keep_free, chosen)]
            before = coef[rows]
            if shrink:
                after, subgoal = before.copy(), max(goal, _SHRUNK_REDUCTION * violation)
                self.run(
                    kernel.subset(rows),
                    problem.subset(rows),
                    after,
                    residual[rows],
                    subgoal,
                )
                coef[rows] = after
            else:
                subgoal = max(
                    goal / 2, (_WR if whole else _BLOCK_REDUCTION) * violation
                )
                steps = optimise_block(
                    kernel.block(rows),
                    rows,
                    lower,
                    upper,
                    coef,
                    residual,
                    subgoal,
                    _STEPS_PER_ROW * len(rows) + 1000,
                )
                self.rounds += 1
                self.work += 30_000 + len(rows) * (
                    0.7 * steps + kernel.cost * len(rows)
                )
            change = coef[rows] - before
            moved = change.nonzero()[0]
            if not len(moved):
                return
            residual -= kernel.matmul(change[moved], rows[moved])
            self.work += size * (10 + kernel.cost * len(moved))


def solve_smo(
    kernel: KernelMatrix,
    problem: DualProblem,
    start: Array,
    stopping: Stopping,
    shrinking: bool,
    work_limit: float,
    budget: int,
) -> DualSolution:
    """Solve from the feasible point `start`, or stall after `work_limit` nanoseconds."""
    descent = _Descent(stopping, shrinking, work_limit, min(max(int((budget / 200) ** 0.5), 500), int(E('MB', 2500))))
    coef = start.copy()
    residual = problem.target - kernel.apply(coef)
    in_float32 = kernel.float32_error < np.inf and kernel.float32_suffices((problem.upper - problem.lower).mean(), stopping.tol)
    goal, closest, fruitless_checks = stopping.tol, np.inf, 0
    while True:
        if in_float32:
            checked = coef.copy()
            descent.run(kernel.rough(), problem, coef, residual.copy(), 0.9 * goal)
            residual -= kernel.apply(coef - checked)
        else:
            descent.run(kernel, problem, coef, residual, goal)
            residual = problem.target - kernel.apply(coef)
        certificate = certify(problem, coef, residual)

        if certificate.violation < closest / 2:
            closest = certificate.violation
        else:
            fruitless_checks += 1
            in_float32 = False
        if certificate.holds(stopping.tol):
            status = Status.CONVERGED
        elif descent.rounds >= stopping.max_iter:
            status = Status.MAX_ITER
        elif descent.exhausted or fruitless_checks > _MAX_FRUITLESS_CHECKS:
            status = Status.STALLED
        else:
            if certificate.violation <= stopping.tol:
                # The absolute gap is about proportional to the violation.
                shortfall = MAX_RELATIVE_GAP * (1 - certificate.gap) / certificate.gap
                goal = certificate.violation * min(max(shortfall / 2, 1e-3), 0.25)
            continue
        return DualSolution(
            coef, residual, certificate, status, max(descent.rounds, 1), "smo"
        )
