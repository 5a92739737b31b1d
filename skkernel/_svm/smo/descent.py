"""The dual problem by SMO: descend, check, and descend again until the check holds.

Platt, "Sequential minimal optimization", 1998, within working sets as in Joachims, "Making
large-scale SVM learning practical", 1999.

Float32 finds the way where it can; only float64 decides that the end is reached. A row
that rests at its bound by more than its residual's possible error adds exactly zero to
the violation and to the gap, so the check recomputes only the other rows.
"""

from math import sqrt

import numpy as np

from skkernel._runtime.convergence import StallRule, Status
from skkernel._runtime.rounding import float32_serves_smo
from skkernel._svm.dual import MAX_RELATIVE_GAP, DualProblem, Point, Rounding, Solutions, certify
from skkernel._svm.smo.budget import WorkBudget
from skkernel._svm.smo.cached_rounds import CachedRounds
from skkernel._svm.smo.rounds import Rounds
from skkernel._svm.smo.steps import distance_dtype
from skkernel._svm.stack import CachedStack, MatrixStack
from skkernel._typing import Array

# An error below this share of the goal needs no check.
_NEGLIGIBLE = 1e-4


class Smo:
    """Solves any number of problems on one stack. `float32` is the same stack in that."""

    def __init__(
        self,
        exact: MatrixStack,
        float32: MatrixStack | None,
        rounding: Rounding,
        shrinking: bool,
        memory: int,
    ) -> None:
        self.exact, self.float32, self.rounding, self.shrinking = (
            exact,
            float32,
            rounding,
            shrinking,
        )
        # A block takes at most an eighth of the memory. Larger ones than 4096 only miss the cache.
        self.max_block = min(max(int(sqrt(memory / 64)), 1024), 4096)
        self._rounds: dict[MatrixStack, Rounds | CachedRounds] = {}

    def stack_for(self, problem: DualProblem, tol: float) -> MatrixStack:
        """The one in the lowest precision that can reach `tol`."""
        magnitude = self.exact.typical.magnitude
        if self.float32 and float32_serves_smo(magnitude, problem.mean_width(), tol):
            return self.float32
        return self.exact

    def solve(self, problem: DualProblem, at: Point, budget: WorkBudget) -> Solutions:
        """A problem that stalls ends at the best primal point that was checked."""
        goals, stack = budget.tol, self.stack_for(problem, budget.tol.min())
        stall, best = StallRule(n_problems=len(goals)), None
        status = np.zeros(len(goals), np.int8)
        while True:
            at = self._descend(stack, problem, at, goals, budget)
            now = certify(problem, at, self.rounding)
            status[(goals < np.inf) & now.holds(budget.tol)] = Status.CONVERGED
            if status.all() and best is None:
                break
            best = now if best is None else best.where(best.primal < now.primal, now)
            is_fruitful = stall.record(now.violation)
            status[(status == Status.RUNNING) & (budget.rounds >= budget.max_rounds)] = (
                Status.MAX_ITER
            )
            status[(status == Status.RUNNING) & (budget.is_spent | stall.has_stalled)] = (
                Status.STALLED
            )
            if status.all():
                now = best.where(status == Status.STALLED, now)
                break
            goals = np.where(status == Status.RUNNING, _next_goals(now, goals, budget.tol), np.inf)
            if not self.float32 or not is_fruitful[goals < np.inf].all():
                stack = self.exact
        now.status, now.n_iter = status, np.maximum(budget.rounds, now.primal != 0)
        return now

    def _descend(
        self,
        stack: MatrixStack,
        problem: DualProblem,
        start: Point,
        goals: Array,
        budget: WorkBudget,
    ) -> Point:
        """Take rounds on `stack` until the `goals` seem met, and make the residuals exact."""
        coef, residual, in_float32 = start.coef.copy(), start.residual.copy(), stack is self.float32
        self._rounds_on(stack).run(
            problem, coef, residual, goals * (0.8 if in_float32 else 1), budget
        )
        at = Point(coef, residual, start.error + stack.product_error(coef - start.coef))
        if (suspect := at.error > _NEGLIGIBLE * goals).any():
            self._recompute(problem, at, suspect, screen=in_float32)
        return at

    def _rounds_on(self, stack: MatrixStack) -> Rounds | CachedRounds:
        if stack not in self._rounds:
            dtype = distance_dtype(self.rounding.lengths)
            self._rounds[stack] = (
                CachedRounds(stack, self.max_block, dtype)
                if isinstance(stack, CachedStack)
                else Rounds(stack.matrix(0), self.max_block, dtype, self.shrinking)
            )
        return self._rounds[stack]

    def _recompute(self, problem: DualProblem, at: Point, suspect: Array, screen: bool) -> None:
        """Make the residuals of the `suspect` problems exact; with `screen`, where that matters."""
        coef, residual, error = at
        if screen:
            in_doubt = _in_doubt(problem, at) & suspect[:, None]
            exact = problem.target - self.exact.apply(coef, in_doubt)
            found = np.abs(exact - residual).max(axis=1, where=in_doubt, initial=0.0)
            np.copyto(residual, exact, where=in_doubt)
            # The rows recomputed also test the bound that spared the others.
            suspect = suspect & ~(found < error / 4)
            self.float32 = None if suspect.any() else self.float32
        if suspect.any():
            everywhere = np.broadcast_to(suspect[:, None], coef.shape)
            exact = problem.target - self.exact.apply(coef, everywhere)
            np.copyto(residual, exact, where=everywhere)
            error[suspect] = 0.0


def _next_goals(now: Solutions, goals: Array, tol: Array) -> Array:
    """Where only the gap is left, it is about proportional to the violation."""
    share = MAX_RELATIVE_GAP * (1 - now.gap) / np.maximum(now.gap, 1e-300)
    return np.where(now.violation <= tol, now.violation * np.clip(share / 4, 1e-3, 0.25), goals)


def _in_doubt(problem: DualProblem, at: Point) -> Array:
    """The rows that the error in the residuals could put on the wrong side of the intercept."""
    coef, residual, error = at.coef, at.residual, at.error[:, None]
    rises, falls = coef < problem.upper, coef > problem.lower
    highest = np.where(rises, residual, -np.inf).max(axis=1, keepdims=True)
    lowest = np.where(falls, residual, np.inf).min(axis=1, keepdims=True)
    # The true extremes, and the intercept between them, are within `error` of these.
    low, high = np.minimum(highest, lowest) - 2 * error, np.maximum(highest, lowest) + 2 * error
    return (rises & (residual >= low)) | (falls & (residual <= high))
