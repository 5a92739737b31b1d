"""The dual problem by SMO: descend, check, and descend again until the check holds.

Float32 finds the way where it can; only float64 decides that the end is reached. A row
that rests at its bound by more than its residual's possible error adds exactly zero to
the violation and to the gap, so the check recomputes only the other rows.
"""

from math import sqrt

import numpy as np

from skkernel._kernels.points import Array
from skkernel._kernels.stack import CachedStack, MatrixStack
from skkernel._solvers.cached_rounds import CachedRounds
from skkernel._solvers.dual import (
    MAX_RELATIVE_GAP,
    Certificate,
    DualProblem,
    DualSolution,
    certify_each,
)
from skkernel._solvers.effort import Effort
from skkernel._solvers.result import Status, Stopping
from skkernel._solvers.rounds import Rounds
from skkernel._solvers.start import Start

_MAX_FRUITLESS_CHECKS = 4
# An error below this share of the goal needs no check.
_NEGLIGIBLE = 1e-4


class _Course:
    """One problem's way to its certificate."""

    def __init__(self, number: int, effort: Effort) -> None:
        self.number, self.effort, self.tol = number, effort, effort.stoppings[number].tol
        self.goal, self.least_violation, self.fruitless_checks = self.tol, np.inf, 0

    def review(self, certificate: Certificate) -> Status | None:
        """How the solve ends, or None if it goes on."""
        effort, tol = self.effort, self.tol
        if certificate.holds(tol):
            return Status.CONVERGED
        if certificate.violation < self.least_violation / 2:
            self.least_violation = certificate.violation
        else:
            self.fruitless_checks += 1
        if effort.rounds[self.number] >= effort.max_rounds[self.number]:
            return Status.MAX_ITER
        if effort.is_spent(self.number) or self.fruitless_checks > _MAX_FRUITLESS_CHECKS:
            return Status.STALLED
        if certificate.violation <= tol:
            # Only the gap is left, and it is about proportional to the violation.
            share = MAX_RELATIVE_GAP * (1 - certificate.gap) / certificate.gap
            self.goal = certificate.violation * min(max(share / 4, 1e-3), 0.25)
        return None


class Smo:
    """Solves any number of problems on one stack. `rough` is that stack in float32."""

    def __init__(
        self, exact: MatrixStack, rough: MatrixStack | None, shrinking: bool, budget: int
    ) -> None:
        self.exact, self.rough, self.shrinking = exact, rough, shrinking
        # A block takes at most an eighth of the budget. Larger ones than 4096 only miss the cache.
        self.max_block = min(max(int(sqrt(budget / 64)), 1024), 4096)
        self._rounds: dict[MatrixStack, Rounds | CachedRounds] = {}

    def stack_for(self, problem: DualProblem, tol: float) -> MatrixStack:
        """The one in the lowest precision that can reach `tol`."""
        if self.rough and self.exact.typical.float32_suffices(problem.mean_width(), tol):
            return self.rough
        return self.exact

    def solve(
        self, problem: DualProblem, start: Start, stoppings: list[Stopping], max_work: float
    ) -> list[DualSolution]:
        """Solve from `start`, or stall after work that would take `max_work` nanoseconds."""
        coef, residual, errors = start
        effort = Effort(stoppings, max_work)
        courses = [_Course(number, effort) for number in range(len(coef))]
        stack = self.stack_for(problem, min(course.tol for course in courses))
        solutions: dict[int, DualSolution] = {}
        while courses:
            goals, is_rough = np.full(len(coef), np.inf), stack is self.rough
            for course in courses:
                goals[course.number] = course.goal * (0.8 if is_rough else 1.0)
            before, coef, residual = coef, coef.copy(), residual.copy()
            self._rounds_on(stack).run(problem, coef, residual, goals, effort)
            errors = errors + stack.product_error(coef - before)
            if (to_check := errors > _NEGLIGIBLE * goals).any():
                self._recompute(problem, coef, residual, errors, to_check, screen=is_rough)

            certificates = certify_each(problem, coef, residual)
            for course in courses:
                number, certificate = course.number, certificates[course.number]
                if status := course.review(certificate):
                    n_iter = max(int(effort.rounds[number]), int(certificate.objective != 0))
                    point = coef[number], residual[number], errors[number]
                    solutions[number] = DualSolution(*point, certificate, status, n_iter, "smo")
                elif course.fruitless_checks:
                    stack = self.exact
            courses = [course for course in courses if course.number not in solutions]
        return [solutions[number] for number in range(len(coef))]

    def _rounds_on(self, stack: MatrixStack) -> Rounds | CachedRounds:
        if stack not in self._rounds:
            self._rounds[stack] = (
                CachedRounds(stack, self.max_block)
                if isinstance(stack, CachedStack)
                else Rounds(stack.matrix(0), self.max_block, self.shrinking)
            )
        return self._rounds[stack]

    def _recompute(
        self,
        problem: DualProblem,
        coef: Array,
        residual: Array,
        errors: Array,
        suspect: Array,
        screen: bool,
    ) -> None:
        """Make the residuals of the `suspect` problems exact; with `screen`, where that matters."""
        if screen:
            in_doubt = _in_doubt(problem, coef, residual, errors[:, None]) & suspect[:, None]
            exact = problem.target - self.exact.apply(coef, in_doubt)
            found = np.abs(exact - residual).max(axis=1, where=in_doubt, initial=0.0)
            np.copyto(residual, exact, where=in_doubt)
            # The rows recomputed also test the bound that spared the others.
            suspect = suspect & ~(found < errors / 4)
        if suspect.any():
            everywhere = np.broadcast_to(suspect[:, None], coef.shape)
            np.copyto(
                residual, problem.target - self.exact.apply(coef, everywhere), where=everywhere
            )
            errors[suspect] = 0.0


def _in_doubt(problem: DualProblem, coef: Array, residual: Array, error: Array) -> Array:
    """The rows that an `error` in the residuals could put on the wrong side of the intercept."""
    rises, falls = coef < problem.upper, coef > problem.lower
    highest = np.where(rises, residual, -np.inf).max(axis=1, keepdims=True)
    lowest = np.where(falls, residual, np.inf).min(axis=1, keepdims=True)
    # The true extremes, and the intercept between them, are within `error` of these.
    low, high = np.minimum(highest, lowest) - 2 * error, np.maximum(highest, lowest) + 2 * error
    return (rises & (residual >= low)) | (falls & (residual <= high))
