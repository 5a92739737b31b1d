"""Kernel logistic regression in the coefficients β of the representer theorem.

    minimise  J = ½ βᵀKβ + loss(Kβ + b)

Newton's step solves (I + W K) d = −g, where g = β + loss′. Each round solves that
system with K replaced by a low-rank factor plus its diagonal remainder, multiplies
the step by the true K, and minimises J over the last few steps, whose products are
all known. The factor grows, where the loss has curvature, while progress is slow.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skkernel._kernels.features import LinearMatrix
from skkernel._kernels.linalg import product
from skkernel._kernels.matrix import ComputedMatrix
from skkernel._kernels.pivoting import PivotedCholesky
from skkernel._kernels.points import Array
from skkernel._kernels.symmetric import SymmetricProduct
from skkernel._runtime.memory import MEGABYTE
from skkernel._runtime.threads import check_cancelled
from skkernel._solvers.hessian import Curvature, Hessian, centred
from skkernel._solvers.logistic import OBJECTIVE_NOISE, GapRule, LogisticSolution
from skkernel._solvers.loss import (
    LogisticLoss,
    LossAt,
    balancing_shift,
    solve_semidefinite,
)
from skkernel._solvers.result import IndefiniteKernelError, Status, Stopping

import os

E = lambda k, d: float(os.environ.get(k, d))
_MEMORY = int(E("MEM", 6))
_ROUNDS_PER_REVIEW = int(E("RV", 20))
_STALE = E("ST", 1.0)
_MAX_FRUITLESS_CHECKS = 4
_METHOD = "kernel logistic regression"


class _Step(NamedTuple):
    coef: Array
    intercept: Array
    #: coef @ K
    smoothed: Array


class _Iterate:
    """A point (β, b), with Kβ and the loss there."""

    def __init__(
        self, loss: LogisticLoss, coef: Array, intercept: Array, smoothed: Array
    ) -> None:
        self.coef, self.intercept, self.smoothed = coef, intercept, smoothed
        self.scores = smoothed + intercept
        self.loss = LossAt(loss, self.scores)
        self.objective = np.vdot(coef, smoothed) / 2 + self.loss.value


class _Preconditioner:
    """Newton's step for K ≈ Z Zᵀ + diag(e), by elimination down to Z's columns."""

    def __init__(
        self,
        low_rank: PivotedCholesky,
        at: _Iterate,
        coupled: bool,
        fit_intercept: bool,
    ) -> None:
        self.scores, self.fit_intercept = at.scores, fit_intercept
        self.remainder, self.factor = low_rank.remainder, low_rank.factor
        curvature = Curvature.of(at.loss, coupled, self.remainder)
        # Rows far from any boundary add next to nothing, and are most of the work.
        strengths = curvature.strengths()
        negligible = np.minimum(
            E("NG", 0.01) / max(low_rank.diagonal.max(), 1e-200),
            E("NG2", 0.1) * strengths.mean(axis=1, keepdims=True),
        )
        relevant = strengths >= negligible
        self.curvature = curvature.scaled(relevant)
        rows = np.flatnonzero(relevant.any(axis=0))
        features = np.ones((len(rows), low_rank.rank + fit_intercept))
        features[:, : low_rank.rank] = self.factor.T[rows]
        self.hessian = Hessian(
            curvature.scaled(relevant, rows).blocks(features),
            len(at.coef),
            fit_intercept,
        )

    def __call__(self, at: _Iterate) -> tuple[Array, Array, Array]:
        """The steps in β and b, and the change of scores that the model expects."""
        gradient = at.coef + at.loss.gradient
        damped = gradient - self.curvature.times(self.remainder * gradient)
        rhs = -damped @ self.factor.T
        if self.fit_intercept:
            rhs = np.column_stack([rhs, (at.coef - damped).sum(axis=1)])
        solution = self.hessian.solve(rhs)
        rank = len(self.factor)
        intercept = solution[:, rank:].sum(axis=1, keepdims=True)
        change = product(solution[:, :rank], self.factor) + intercept
        step = -damped - self.curvature.times(change)
        return centred(step), centred(intercept), change + self.remainder * step


class KernelLogisticSolver:
    """Solves for any number of losses on one matrix, sharing its tiles and factor."""

    def __init__(
        self,
        matrix: ComputedMatrix | LinearMatrix,
        fit_intercept: bool,
        budget: int,
        rng: np.random.Generator,
    ) -> None:
        self.matrix, self.fit_intercept, self.budget = matrix, fit_intercept, budget
        self.low_rank = PivotedCholesky(matrix, rng)
        # The factor is copied for each Hessian; both together get this much memory.
        self.factor_budget = max(budget // 3, 64 * MEGABYTE)
        self.max_rank = max(
            min(matrix.size, self.factor_budget // (16 * matrix.size)), 1
        )
        self._products: dict[bool, Callable[[Array], Array]] = {}

    def _product(self, rough: bool) -> Callable[[Array], Array]:
        """The product for the rounds. Only one precision keeps tiles at a time."""
        if isinstance(self.matrix, LinearMatrix):
            return self.matrix.product
        if rough not in self._products:
            self._products.clear()
            matrix = self.matrix.rough() if rough else self.matrix
            self._products[rough] = SymmetricProduct(matrix, self.budget * 2 // 3)
        return self._products[rough]

    def _exact_product(self, rough: bool) -> Callable[[Array], Array]:
        if rough and isinstance(self.matrix, ComputedMatrix):
            return SymmetricProduct(self.matrix, 0)
        return self._product(False)

    def _round_cost(self, n_scores: int) -> float:
        """Nanoseconds for one round, for each row."""
        matrix = self.matrix
        if isinstance(matrix, LinearMatrix):
            return n_scores * (60 + matrix.row_cost)
        return 60 * n_scores + matrix.size * (0.1 + 0.01 * n_scores) + 2e5 / matrix.size

    def _grow_factor(self, rank: float, at: _Iterate) -> bool:
        before = self.low_rank.rank
        if min(int(rank), self.max_rank) > before:
            self.low_rank.extend(
                min(int(rank), self.max_rank), at.loss.curvature_diagonal().sum(axis=0)
            )
        if self.low_rank.is_indefinite:
            raise IndefiniteKernelError(_METHOD)
        return self.low_rank.rank > before

    def solve(
        self, loss: LogisticLoss, start: LogisticSolution | None, stopping: Stopping
    ) -> LogisticSolution:
        size, n_scores = self.matrix.size, loss.n_scores
        rule = GapRule(stopping.tol, self.low_rank.diagonal.max(), loss.costs.min())
        rough = (
            size > 1000
            and self.matrix.cost < 4
            and self.matrix.float32_error * max(loss.costs.mean(), 1) * 1e-7
            < stopping.tol
        )
        at = self._first_iterate(loss, start, self._product(rough))
        # The effort on a Hessian, in nanoseconds a row: that of a few rounds.
        effort = E("EF", 1) * self._round_cost(n_scores)
        steps: deque[_Step] = deque(maxlen=_MEMORY)
        preconditioner, decrease, check_below = None, np.inf, rule.target(at.objective)
        n_iter, least_gap, reviewed, fruitless_checks, age = 0, np.inf, np.inf, 0, 0
        while True:
            check_cancelled()
            if preconditioner is None or _is_stale(preconditioner.scores, at, age):
                rank = (effort / 0.012 / min(n_scores, 3)) ** 0.5
                self._grow_factor(rank if n_iter or start else rank * E("R0", 0.5), at)
                order = n_scores * (self.low_rank.rank + 1)
                coupled = (
                    order**2 * 0.012 < E("CP", 8) * effort
                    and 32 * order**2 < self.factor_budget
                )
                preconditioner, age = (
                    _Preconditioner(self.low_rank, at, coupled, self.fit_intercept),
                    0,
                )
            coef_step, intercept_step, change = preconditioner(at)

            review = n_iter > 0 and n_iter % _ROUNDS_PER_REVIEW == 0
            is_last = n_iter >= stopping.max_iter
            if (
                decrease <= check_below
                or is_last
                or (review and at.objective > reviewed * (1 - 1e-9))
            ):
                at, gap = self._certify(loss, at, change, self._exact_product(rough))
                if os.environ.get("V"):
                    print("check", n_iter, gap, rule.target(at.objective), decrease)
                if gap < least_gap / 2:
                    least_gap = gap
                else:
                    fruitless_checks += 1
                    rough, review = False, True
                    steps.clear()
                if (
                    gap <= rule.target(at.objective)
                    or is_last
                    or fruitless_checks > _MAX_FRUITLESS_CHECKS
                ):
                    status = rule.outcome(
                        gap,
                        at.objective,
                        Status.MAX_ITER if is_last else Status.STALLED,
                    )
                    return LogisticSolution(
                        at.coef, at.intercept[:, 0], gap / at.objective, status, n_iter
                    )
                check_below = decrease * max(rule.target(at.objective) / gap / 3, 1e-4)
                coef_step, intercept_step, change = preconditioner(at)
            if review:
                effort, reviewed = min(4 * effort, 1e12), at.objective
                preconditioner = None

            steps.append(
                _Step(coef_step, intercept_step, self._product(rough)(coef_step))
            )
            self._require_convexity(steps[-1])
            at, decrease = _minimise_over(steps, loss, at)
            n_iter, age = n_iter + 1, age + 1
            if os.environ.get("V"):
                print(
                    n_iter,
                    age,
                    self.low_rank.rank,
                    coupled,
                    rough,
                    at.objective,
                    decrease,
                )
            stopping.report(decrease, rule.target(at.objective))

    def _first_iterate(
        self,
        loss: LogisticLoss,
        start: LogisticSolution | None,
        multiply: Callable[[Array], Array],
    ) -> _Iterate:
        zeros = np.zeros((loss.n_scores, self.matrix.size))
        cold = _Iterate(
            loss, zeros, loss.best_intercept()[:, None] * self.fit_intercept, zeros
        )
        if start is None:
            return cold
        warm = _Iterate(
            loss,
            start.coef,
            start.intercept[:, None] * self.fit_intercept,
            multiply(start.coef),
        )
        return warm if warm.objective < cold.objective else cold

    def _require_convexity(self, step: _Step) -> None:
        bound = np.square(np.abs(step.coef) @ np.sqrt(self.low_rank.diagonal)).sum()
        if np.vdot(step.coef, step.smoothed) < -1e-6 * bound * max(
            min(self.matrix.float32_error, 1), 1
        ):
            raise IndefiniteKernelError(_METHOD)

    def _certify(
        self,
        loss: LogisticLoss,
        at: _Iterate,
        change: Array,
        multiply: Callable[[Array], Array],
    ) -> tuple[_Iterate, float]:
        """The same point with float64 scores, and its gap to the Newton dual point."""
        change = np.clip(centred(change), -0.25, 0.25)
        if self.fit_intercept:
            excess = -(at.loss.gradient + at.loss.curvature_times(change)).sum(axis=1)
            change += balancing_shift(at.loss.total_curvature(), excess)
        dual = at.loss.dual_point(change)
        difference = np.zeros_like(at.coef) if dual is None else dual[0] - at.coef
        smoothed, smoothed_difference = np.split(
            multiply(np.vstack([at.coef, difference])), 2
        )
        exact = _Iterate(loss, at.coef, at.intercept, smoothed)
        self._require_convexity(_Step(at.coef, at.intercept, smoothed))
        if dual is None:
            return exact, abs(exact.objective)  # the gap to α = 0
        gap = abs(np.vdot(difference, smoothed_difference)) / 2 + exact.loss.divergence(
            dual[1]
        )
        return exact, min(gap, abs(exact.objective))


def _is_stale(scores: Array, at: _Iterate, age: int) -> bool:
    """Whether the scores that carry curvature have moved since a Hessian was formed."""
    weights = at.loss.curvature_diagonal()
    return bool(
        np.vdot(weights, np.abs(at.scores - scores)) * age > _STALE * weights.sum()
    )


def _minimise_over(
    steps: deque[_Step], loss: LogisticLoss, at: _Iterate
) -> tuple[_Iterate, float]:
    """Damped Newton on the span of `steps`: the new point, and the decrease foreseen."""
    coefs, intercepts, smoothed = (np.array(part) for part in zip(*steps, strict=True))
    changes = smoothed + intercepts
    flat_changes, flat_smoothed = (
        changes.reshape(len(steps), -1),
        smoothed.reshape(len(steps), -1),
    )
    gram = flat_smoothed @ coefs.reshape(len(steps), -1).T
    foreseen = 0.0
    for _ in range(int(E("IN", 3))):
        slopes = (
            flat_smoothed @ at.coef.ravel() + flat_changes @ at.loss.gradient.ravel()
        )
        hessian = (
            gram
            + at.loss.curvature_times(changes).reshape(len(steps), -1) @ flat_changes.T
        )
        mix = -solve_semidefinite(hessian, slopes, 1e-7)
        decrease = -(mix @ slopes) / 2
        moves = [np.tensordot(mix, part, 1) for part in (coefs, intercepts, smoothed)]
        for length in 0.25 ** np.arange(20):
            trial = _Iterate(
                loss,
                at.coef + length * moves[0],
                at.intercept + length * moves[1],
                at.smoothed + length * moves[2],
            )
            gain = at.objective - trial.objective
            if gain >= 0.1 * length * decrease - OBJECTIVE_NOISE * abs(at.objective):
                break
        else:
            break
        at, foreseen = trial, foreseen + decrease
        if abs(gain - decrease) <= 0.05 * decrease + OBJECTIVE_NOISE * abs(
            at.objective
        ):
            break  # the quadratic model was right, so this is the minimum
    return at, foreseen
