"""The rounds of one kernel logistic solve, and the duality gap that ends them.

A round takes Newton's step for a low-rank stand-in of K, multiplies it by the true
K, and minimises over that step and the last few moves. Float32 finds the way where
it can; only a float64 gap decides that the end is reached.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skkernel._logistic.hessian import centred
from skkernel._logistic.kernel.preconditioner import NewtonStep, Preconditioner
from skkernel._logistic.kernel.products import Products
from skkernel._logistic.kernel.subspace import Function, Iterate, Subspace
from skkernel._logistic.loss import DualPoint, LogisticLoss, balancing_shift
from skkernel._logistic.stopping import GapRule, LogisticSolution, Monitor
from skkernel._runtime.convergence import StallRule
from skkernel._runtime.threads import check_cancelled
from skkernel._typing import Array

_STEPS_KEPT = 3
_ROUNDS_PER_REVIEW = 15
# The stand-in serves until a round gains less than this share of the objective.
_STAND_IN_GAIN = 0.02
# Even a very good round leaves a gap of this share of its gain.
_LEAST_GAP_PER_GAIN = 0.01


@dataclass
class Descent:
    loss: LogisticLoss
    at: Iterate
    #: The last coefficients whose scores were computed in float64.
    exact_coef: Array | float
    products: Products
    precondition: Preconditioner
    monitor: Monitor
    rule: GapRule

    @property
    def target(self) -> float:
        return self.rule.target(self.at.objective)

    def approach(self) -> None:
        """Take the first rounds, far from the optimum, with the stand-in for K."""
        steps, gain = Subspace(_STEPS_KEPT, self.at.function), np.inf
        while not self.monitor.is_spent and gain > _STAND_IN_GAIN * self.at.objective:
            gain = self._round(steps, self.precondition(self.at), self.precondition.approximate)
        self._rescore(self.products.quick(self.at.function.coef))

    def finish(self) -> LogisticSolution:
        """Take rounds until a float64 gap is small enough, or will not become so."""
        margin, stall = 0.7, StallRule()
        while True:
            dual, estimate = self._run(margin)
            gap = self._certified_gap(dual)
            if gap <= self.target or self.monitor.is_spent:
                break
            if not stall.record(gap):
                self.products.in_float32, self.precondition.dtype = False, np.float64
                self.precondition.strengthen()
            if stall.has_stalled:
                break
            if estimate < margin * self.target:
                margin = estimate / self.target / 3  # the estimate was too hopeful
        (coef, intercept, _), objective = self.at.function, self.at.objective
        return self.monitor.conclude(coef, intercept[:, 0], gap, objective, self.rule)

    def _run(self, margin: float) -> tuple[DualPoint | None, float]:
        """Take rounds until the gap seems within `margin` of the target, or they stall.

        Returns a dual point, and the stand-in's estimate of the gap to it.
        """
        steps, step = Subspace(_STEPS_KEPT, self.at.function), self.precondition(self.at)
        reviewed_merit, reviewed_gain = np.inf, self.at.merit
        gap_per_gain = _LEAST_GAP_PER_GAIN
        while not self.monitor.is_spent:
            gain = self._round(steps, step, self.products.quick)
            goal = margin * self.target
            if self._has_drifted(gain):
                self._rescore_exactly(self.products.exact(self.at.function.coef))
            step = self.precondition(self.at)
            if not gain > 0:
                break
            if gain * gap_per_gain < 2 * goal:
                dual = self._dual_point(step)
                estimate = self._gap(dual, self.precondition.approximate(self._towards(dual)))
                if estimate < goal:
                    return dual, estimate
                gap_per_gain = min(estimate, 1e3 * gain) / gain
            if self.monitor.rounds % _ROUNDS_PER_REVIEW == 0:
                if self.at.merit > reviewed_merit * (1 - 1e-9) and gain > reviewed_gain / 10:
                    break
                # At this rate, would as many rounds again be enough?
                if gain / reviewed_gain > goal / gain:
                    self.precondition.strengthen()
                reviewed_merit, reviewed_gain = self.at.merit, gain
        return self._dual_point(step), np.inf

    def _round(
        self, steps: Subspace, step: NewtonStep, multiply: Callable[[Array], Array]
    ) -> float:
        check_cancelled()
        steps.add(Function(step.coef, step.intercept, multiply(step.coef)))
        self.at, gain = steps.minimise(self.loss, self.at)
        self.monitor.count_round(gain, self.target)
        return gain

    def _has_drifted(self, gain: float) -> bool:
        """Whether float32's errors would spoil the gap, and rounds are about to chase them."""
        if not self.products.in_float32 or gain < 10 * self.target:
            return False
        error = self.products.rounding_error(self.at.function.coef - self.exact_coef)
        drift = error**2 * self.at.loss.curvature_diagonal().sum()
        return drift > max(self.target, gain / 100)

    def _rescore(self, K_coef: Array) -> None:
        self.at = Iterate(self.loss, self.at.function._replace(K_coef=K_coef))

    def _rescore_exactly(self, K_coef: Array) -> None:
        self._rescore(K_coef)
        self.exact_coef = self.at.function.coef

    def _dual_point(self, step: NewtonStep) -> DualPoint | None:
        """The one that Newton's step predicts."""
        loss = self.at.loss
        # Clipped, so that no predicted probability is negative.
        change = np.clip(centred(step.change), -0.25, 0.25)
        if self.precondition.fit_intercept:
            excess = -(loss.gradient + loss.curvature_times(change)).sum(axis=1)
            change += balancing_shift(loss.total_curvature(), excess)
        return loss.dual_point(change)

    def _towards(self, dual: DualPoint | None) -> Array:
        coef = self.at.function.coef
        return np.zeros_like(coef) if dual is None else dual.coef - coef

    def _gap(self, dual: DualPoint | None, K_coef: Array) -> float:
        """The gap to `dual`, given the product of K with the way towards it."""
        to_zero = abs(self.at.objective)  # α = 0 is always feasible
        if dual is None:
            return to_zero
        distance = abs(np.vdot(self._towards(dual), K_coef))
        return min(distance / 2 + self.at.loss.divergence(dual), to_zero)

    def _certified_gap(self, dual: DualPoint | None) -> float:
        """The gap from float64 products alone. Renews the scores too."""
        both = np.vstack([self.at.function.coef, self._towards(dual)])
        K_coef, K_way = np.split(self.products.exact(both), 2)
        self._rescore_exactly(K_coef)
        return self._gap(dual, K_way)
