"""Which method solves a dual problem, and when one hands it to another."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from skkernel._operators.errors import IndefiniteKernelError
from skkernel._runtime.convergence import Report, Status, Stopping
from skkernel._runtime.memory import fits_in_memory
from skkernel._svm.dual import DualProblem, Point, Rounding, Solutions, certify
from skkernel._svm.linear import improve_start
from skkernel._svm.qp.solver import QpNeeds, solve_qp
from skkernel._svm.smo.budget import WorkBudget
from skkernel._svm.smo.descent import Smo
from skkernel._svm.stack import MatrixStack, SingleMatrix
from skkernel._svm.start import cold_start
from skkernel._typing import Array

type Method = Literal["auto", "smo", "cvxopt"]

# A stall is far more work than any well-scaled problem needs: this much, and so many passes.
_STALL_WORK, _STALL_PASSES = 2e9, 300
# Scores that a calibration will magnify must be right to this share of their spread.
_SCORE_PRECISION = 1e-3


@dataclass(frozen=True)
class SvmOptions:
    method: Method
    shrinking: bool
    stopping: Stopping


class DualSolver:
    """Solves any number of batches on one stack. `float32` is the same stack in that."""

    def __init__(
        self,
        stack: MatrixStack,
        float32: MatrixStack | None,
        rounding: Rounding,
        options: SvmOptions,
        memory: int,
    ) -> None:
        self.stack, self.rounding, self.options, self.memory = stack, rounding, options, memory
        self.smo = Smo(stack, float32, rounding, options.shrinking, memory)
        self.stall_work = _STALL_WORK + _STALL_PASSES * max(stack.typical.cost, 1.0) * stack.size**2
        self.qp = QpNeeds.of(stack.size, stack.typical.rank)
        self.hands_over = options.method == "auto" and fits_in_memory(self.qp.memory)
        # Only the QP can keep large features from swamping the others.
        self.starts_with_qp = options.method == "cvxopt" or (
            self.hands_over and rounding.n_large > 0
        )
        # SMO's time cannot be foreseen and the QP's can. Giving SMO as long as the
        # QP would take, and no longer, never costs more than twice the better one.
        is_impatient = self.hands_over and self.qp.memory <= memory
        self.max_work = min(self.qp.cost, self.stall_work) if is_impatient else self.stall_work

    def solve(self, batch: DualProblem, start: Point, report: Report) -> Solutions:
        stopping, count = self.options.stopping, len(start.coef)
        tol, max_rounds = np.full(count, stopping.tol), np.full(count, float(stopping.max_iter))
        solutions = self._solve(batch, start, WorkBudget(tol, max_rounds, self.max_work, report))
        if (stalled := solutions.status == Status.STALLED).any():
            solutions = self._no_worse_than_a_constant(batch, solutions).where(stalled, solutions)
        return solutions

    def refine(self, batch: DualProblem, solutions: Solutions, report: Report) -> Solutions:
        """Solve on until errors are small beside the scores, which a small C squeezes."""
        stopping, spreads = self.options.stopping, np.ptp(batch.target - solutions.residual, axis=1)
        squeezed = np.maximum(min(stopping.tol, _SCORE_PRECISION) * spreads, 1e-12)
        tol = np.where(spreads < 1, squeezed, stopping.tol)
        needs_refinement = (solutions.violation > tol) | (solutions.error > spreads / 10)
        needs_refinement &= (solutions.status == Status.CONVERGED) & (
            solutions.n_iter < stopping.max_iter
        )
        if not needs_refinement.any():
            return solutions
        start = solutions.point
        if self.smo.float32:
            start = Point(start.coef, batch.target - self.stack.apply(start.coef), 0 * start.error)
        max_rounds = np.where(needs_refinement, stopping.max_iter - solutions.n_iter, 0.0)
        budget = WorkBudget(
            np.where(needs_refinement, tol, np.inf), max_rounds, self.max_work, report
        )
        finer = self._solve(batch, start, budget)
        finer.n_iter += solutions.n_iter
        return finer.where(needs_refinement & (finer.status == Status.CONVERGED), solutions)

    def _solve(self, batch: DualProblem, start: Point, budget: WorkBudget) -> Solutions:
        budget.report(np.inf)  # the fit may have been stopped already
        if self.starts_with_qp:
            solutions = certify(batch, Point(*map(np.copy, start)), self.rounding)
            solutions.primal[:], unsolved = np.inf, budget.tol < np.inf
        else:
            start = improve_start(self.stack, batch, start, budget.tol.min(), self.memory)
            solutions = self.smo.solve(batch, start, budget)
            unsolved = (solutions.status == Status.STALLED) & self.hands_over
        for number in unsolved.nonzero()[0].tolist():
            one = slice(number, number + 1)
            solutions.put(one, self._by_qp(number, batch, solutions.take(one), budget))
        return solutions

    def _by_qp(
        self, number: int, batch: DualProblem, before: Solutions, budget: WorkBudget
    ) -> Solutions:
        """One problem by cvxopt, and back to SMO if that fails too."""
        task, one = number * self.stack.n_tasks // len(batch.target), slice(number, number + 1)
        matrix, problem, tol = self.stack.matrix(task), batch.take(one), budget.tol[one]
        attempts, max_work = [before], min(10 * self.qp.cost, self.stall_work)

        def rounds_left() -> Array:
            return np.maximum(budget.max_rounds[one] - sum(done.n_iter for done in attempts), 1)

        try:
            attempts.append(solve_qp(matrix, problem, tol[0], rounds_left()[0], budget.on_report))
        except IndefiniteKernelError:
            if self.starts_with_qp:
                raise
            max_work = self.stall_work
        if attempts[-1].status == Status.STALLED and not self.starts_with_qp:
            start = min(attempts, key=lambda attempt: attempt.gap[0]).point
            smo = self.smo
            if self.stack.n_tasks > 1:
                rounding = self.rounding._replace(lengths=self.rounding.lengths[task : task + 1])
                smo = Smo(SingleMatrix(matrix), None, rounding, smo.shrinking, self.memory)
            attempts.append(
                smo.solve(
                    problem, start, WorkBudget(tol, rounds_left(), max_work, budget.on_report)
                )
            )
        last = attempts[-1]
        best = (
            min(attempts, key=lambda done: done.primal[0])
            if last.status == Status.STALLED
            else last
        )
        return replace(
            best,
            status=last.status,
            n_iter=sum((done.n_iter for done in attempts[1:]), before.n_iter),
        )

    def _no_worse_than_a_constant(self, batch: DualProblem, solutions: Solutions) -> Solutions:
        """The better of `solutions` and of the cold start, which is a constant, in the primal."""
        cold = certify(batch, cold_start(self.stack, batch), self.rounding)
        cold = replace(cold, status=solutions.status, n_iter=solutions.n_iter)
        first, second = (_with_best_intercept(batch, candidate) for candidate in (solutions, cold))
        return first.where(first.primal < second.primal, second)


def _with_best_intercept(batch: DualProblem, solutions: Solutions) -> Solutions:
    """Away from the optimum, the free rows' mean may be far from the best: a weighted quantile."""
    coef, residual, each = solutions.coef, solutions.residual, np.arange(len(solutions.coef))
    order = np.argsort(-residual, axis=1)
    reached = np.take_along_axis(batch.upper - batch.lower, order, axis=1).cumsum(axis=1)
    place = (reached < (batch.total - batch.lower.sum(axis=1))[:, None]).sum(axis=1)
    intercept = residual[each, order[each, np.minimum(place, coef.shape[1] - 1)]]
    slack = residual - intercept[:, None]
    gap = np.vecdot(np.where(slack > 0, batch.upper, batch.lower) - coef, slack)
    gap += solutions.noise * (batch.upper - batch.lower).sum(axis=1)
    primal = np.vecdot(coef, batch.target + residual) / 2 + gap
    return replace(solutions, intercept=intercept, primal=primal)
