"""Logistic regression on explicit features Z, in the weights w.

    minimise  J = ½‖w‖² + loss(Z w + b)

L-BFGS (Liu and Nocedal, "On the limited memory BFGS method for large scale optimization",
1989), preconditioned by a Hessian that is sampled where the loss has curvature.
A large problem starts from the solution on a fraction of its rows.
"""

from collections import deque
from functools import partial

import numpy as np

from skkernel._logistic.hessian import Blocks, Hessian, centred
from skkernel._logistic.loss import balancing_shift
from skkernel._logistic.primal.row_sums import Data, derivatives, dual_sums, sampled_hessian
from skkernel._logistic.stopping import OBJECTIVE_NOISE, GapRule, LogisticSolution, Monitor
from skkernel._runtime import hardware
from skkernel._runtime.convergence import StallRule
from skkernel._runtime.threads import check_cancelled
from skkernel._typing import Array

_STEPS_KEPT = 20
_ROWS_PER_WEIGHT = 20
_MAX_COUPLED_ORDER = 3000
_MAX_FRUITLESS_ROUNDS = 30
# A round that divides the error by less than this counts as slow.
_FAST_PROGRESS = 20
# A large problem starts on one row in so many, until a round gains only this share.
_THINNING, _THINNED_GAIN = 8, 2e-3
# Float32 resolves the Hessian's least eigenvalue, one, if its trace is below this.
_MAX_FLOAT32_TRACE = 2e6


class _Iterate:
    """Weights with the intercept as their last column, and J's derivatives there."""

    def __init__(self, data: Data, weights: Array, fit_intercept: bool) -> None:
        self.weights = weights
        self.gradient, loss, self.curvature = derivatives(data, weights)
        self.gradient[:, :-1] += weights[:, :-1]
        self.gradient[:, -1] *= fit_intercept
        self.objective = float(loss + np.square(weights[:, :-1]).sum() / 2)
        #: What the gap comes to once the intercepts are right.
        self.error = float(np.square(self.gradient[:, :-1]).sum() / 2)


class _QuasiNewton:
    """Takes the rounds. It forms a Hessian anew once slow rounds have cost as much."""

    def __init__(
        self, data: Data, n_scores: int, fit_intercept: bool, largest_diagonal: float, budget: int
    ) -> None:
        self.largest_diagonal = largest_diagonal
        self.data, self.n_scores, self.fit_intercept = data, n_scores, fit_intercept
        self.width = data.matrix.rank + fit_intercept
        self.budget = max(budget, 64 * hardware.MEGABYTE)
        n_steps = int(np.clip(self.budget / (32 * n_scores * self.width), 4, _STEPS_KEPT))
        self.history: deque[tuple[Array, Array]] = deque(maxlen=n_steps)
        self.hessian: Hessian
        #: The cost of the last Hessian, and of slow rounds since and in all.
        self.hessian_cost = self.wasted = self.ever_wasted = 0.0

    def round(self, data: Data, at: _Iterate) -> _Iterate:
        if self.wasted >= self.hessian_cost:
            self._form_hessian(at)
        direction = np.zeros_like(at.weights)
        direction[:, : self.width] = -self._inverse_hessian_times(at.gradient[:, : self.width])
        following = self._line_search(data, at, direction)
        step = (following.weights - at.weights)[:, : self.width]
        change = (following.gradient - at.gradient)[:, : self.width]
        if np.vdot(step, change) > 0:
            self.history.append((step, change))
        if following.error > at.error / _FAST_PROGRESS:
            self.wasted += self._pass_cost(data)
            self.ever_wasted += self._pass_cost(data)
        return following

    def solve_thinned(self, weights: Array) -> Array:
        """Weights near the optimum of a fraction of the rows."""
        thinned = self.data.thinned(_THINNING)
        at = _Iterate(thinned, weights, self.fit_intercept)
        for _ in range(_STEPS_KEPT):
            previous, at = at, self.round(thinned, at)
            if previous.objective - at.objective < _THINNED_GAIN * at.objective:
                break
        self.wasted = self.hessian_cost  # all the rows need a Hessian of their own
        return at.weights

    def _pass_cost(self, data: Data) -> float:
        row_cost = data.matrix.row_cost + self.n_scores * (
            hardware.SCORE + 2.5 * hardware.MULTIPLY_ADD * data.matrix.row_values
        )
        return hardware.PASS + data.size * row_cost

    def _plan_hessian(self) -> tuple[Blocks, float, float]:
        """Which blocks to form, how many rows to sample, and the cost of each."""
        data, order = self.data, self.n_scores * self.width
        # A Hessian may cost about a pass, and more as rounds keep being slow.
        effort = self._pass_cost(data) + self.ever_wasted / 4
        # Coupling saves so many rounds that it is worth more effort and fewer rows.
        least_rows, gram_cost = min(4 * order, data.size), hardware.GRAM_ENTRY * order**2
        if (
            self.width < order <= _MAX_COUPLED_ORDER
            and least_rows * gram_cost < 4 * effort
            and 32 * order**2 < self.budget
        ):
            blocks = Blocks.COUPLED
        elif 32 * order * self.width < self.budget or self.n_scores == 1:
            blocks = Blocks.SEPARATE
            least_rows, gram_cost = _ROWS_PER_WEIGHT * self.width, gram_cost / self.n_scores
        else:
            blocks = Blocks.SHARED
            least_rows, gram_cost = _ROWS_PER_WEIGHT * self.width, gram_cost / self.n_scores**2
        row_cost = gram_cost + data.matrix.feature_cost + 1.5 * hardware.COPY * order
        return blocks, min(max(least_rows, effort / row_cost), data.size), row_cost

    def _form_hessian(self, at: _Iterate) -> None:
        blocks, n_rows, row_cost = self._plan_hessian()
        totals = blocks.totals(at.curvature.diagonal())
        # Where all rows are affordable, only those with next to no curvature are sampled.
        quantum = totals / (1e6 * n_rows if n_rows == self.data.size else n_rows) + 1e-300
        trace = totals.max() * max(self.largest_diagonal, 1)
        in_float32 = totals.min() > 1e-6 and trace < _MAX_FLOAT32_TRACE
        # With rows to spare, scoring them all would cost more than the Hessian itself.
        scored = self.data.thinned(max(int(self.data.size / (10 * n_rows)), 1))
        summand = partial(
            sampled_hessian, at.weights, blocks, quantum, self.fit_intercept, in_float32
        )
        self.hessian = Hessian(scored.sum(summand)[0], self.width, self.fit_intercept)
        self.hessian_cost = n_rows * row_cost + self._pass_cost(scored) / 2
        self.wasted = 0.0
        self.history.clear()

    def _inverse_hessian_times(self, gradient: Array) -> Array:
        """The two loops of L-BFGS, around a solve with the sampled Hessian."""
        vector, shares = gradient.copy(), []
        for step, change in reversed(self.history):
            shares.append(np.vdot(step, vector) / np.vdot(step, change))
            vector -= shares[-1] * change
        vector = centred(self.hessian.solve(vector))
        if self.history and self.hessian.ignores_coupling(self.n_scores):
            # Separate blocks misjudge the scale; the last step measures by how much.
            step, change = self.history[-1]
            vector *= np.vdot(step, change) / np.vdot(change, self.hessian.solve(change))
        for step, change in self.history:
            vector += (shares.pop() - np.vdot(change, vector) / np.vdot(step, change)) * step
        return vector

    def _line_search(self, data: Data, at: _Iterate, direction: Array) -> _Iterate:
        slope, length = np.vdot(at.gradient, direction), 1.0
        for _ in range(30):
            trial = _Iterate(data, at.weights + length * direction, self.fit_intercept)
            rise = trial.objective - at.objective
            if rise <= 1e-4 * length * slope + OBJECTIVE_NOISE * at.objective:
                return trial
            # The minimum of the parabola through what is known, within safe limits.
            length *= min(max(-length * slope / (2 * (rise - length * slope)), 0.05), 0.5)
        return at


def solve_primal_logistic(
    data: Data,
    cold: Array,
    warm: Array | None,
    fit_intercept: bool,
    rule: GapRule,
    monitor: Monitor,
    budget: int,
) -> LogisticSolution:
    """Solve from the better of the weights `cold` and `warm`."""
    method = _QuasiNewton(data, len(cold), fit_intercept, rule.largest_diagonal, budget)
    if warm is not None:
        starts = [_Iterate(data, weights, fit_intercept) for weights in (cold, warm)]
        at = min(starts, key=lambda start: start.objective)
    elif data.size > 10 * _THINNING * method.width:
        at = _Iterate(data, method.solve_thinned(cold), fit_intercept)
    else:
        at = _Iterate(data, cold, fit_intercept)

    stall = StallRule(_MAX_FRUITLESS_ROUNDS)
    while True:
        check_cancelled()
        previous, at = at, method.round(data, at)
        monitor.count_round(at.error, rule.target(at.objective))
        if stall.record(at.error) or at.objective < previous.objective * (1 - 1e-9):
            stall.fruitless[:] = 0
        gives_up = monitor.is_spent or stall.has_stalled
        if at.error <= rule.target(at.objective) or gives_up:
            gap = _gap(data, at)
            if gap <= rule.target(at.objective) or gives_up:
                return monitor.conclude(
                    at.weights[:, :-1], at.weights[:, -1], gap, at.objective, rule
                )


def _gap(data: Data, at: _Iterate) -> float:
    """The gap to the dual point −loss′, shifted so that it sums to zero."""
    dual_weights, divergence = dual_sums(
        data, at.weights, balancing_shift(at.curvature, -at.gradient[:, -1])
    )
    gap = np.square(at.weights - dual_weights)[:, :-1].sum() / 2 + divergence
    return float(min(gap, at.objective))  # the latter is the gap to α = 0
