"""Kernel logistic regression in the coefficients β of the representer theorem.

    minimise  J = ½ βᵀKβ + loss(Kβ + b)

A round takes Newton's step for a low-rank stand-in of K, multiplies it by the true
K, and minimises J over the last few steps. The first rounds, far from the optimum,
make do with the stand-in. Float32 finds the way where it can; only a float64 duality
gap decides that the end is reached.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skkernel._kernels.errors import IndefiniteKernelError
from skkernel._kernels.features import LinearMatrix
from skkernel._kernels.matrix import ComputedMatrix
from skkernel._kernels.pivoting import PivotedCholesky
from skkernel._kernels.points import Array
from skkernel._runtime.memory import MEGABYTE
from skkernel._runtime.threads import check_cancelled
from skkernel._solvers.hessian import centred
from skkernel._solvers.logistic import GapRule, LogisticSolution
from skkernel._solvers.loss import LogisticLoss, balancing_shift
from skkernel._solvers.preconditioner import Preconditioner
from skkernel._solvers.result import Status, Stopping
from skkernel._solvers.subspace import Function, Iterate, minimise_over

Product = Callable[[Array], Array]

_METHOD = "kernel logistic regression"
_STEPS_KEPT = 6
_ROUNDS_PER_REVIEW = 15
_MAX_FRUITLESS_CHECKS = 4
# Below this many rows, or with the linear kernel, a product is too cheap
# for an approximate one to pay.
_LARGE = 1000
# The stand-in serves until a round gains less than this share of the objective.
_STAND_IN_GAIN = 0.02


@dataclass
class _Descent:
    """The rounds of one solve."""

    loss: LogisticLoss
    at: Iterate
    precondition: Preconditioner
    stopping: Stopping
    rule: GapRule
    rounds: int = 0
    decrease: float = np.inf

    def run(self, multiply: Product, margin: float, least_share: float = 0.0) -> None:
        """Take rounds until one gains too little, or many gain nothing.

        Too little is `margin` times the gap aimed for, or `least_share` of the objective.
        """
        steps: deque[Function] = deque(maxlen=_STEPS_KEPT)
        reviewed_objective, reviewed_decrease = np.inf, self.at.objective
        while self.rounds < self.stopping.max_iter:
            check_cancelled()
            coef, intercept, _ = self.precondition(self.at)
            steps.append(Function(coef, intercept, multiply(coef)))
            self.at, self.decrease = minimise_over(steps, self.loss, self.at)
            self.rounds += 1
            target = self.rule.target(self.at.objective)
            self.stopping.report(self.decrease, target)
            goal = max(margin * target, least_share * self.at.objective)
            if not self.decrease > goal:
                return
            if self.rounds % _ROUNDS_PER_REVIEW == 0:
                if self.at.objective > reviewed_objective * (1 - 1e-9):
                    return
                # At this rate, would as many rounds again be enough?
                if self.decrease**2 > reviewed_decrease * goal:
                    self.precondition.strengthen()
                reviewed_objective, reviewed_decrease = self.at.objective, self.decrease

    def rescore(self, smoothed: Array) -> None:
        self.at = Iterate(self.loss, self.at.function._replace(smoothed=smoothed))

    def gap(self, multiply: Product) -> float:
        """The gap to the dual point that Newton's step predicts. Renews the scores too."""
        loss, coef = self.at.loss, self.at.function.coef
        # Clipped, so that no predicted probability is negative.
        change = np.clip(centred(self.precondition(self.at).change), -0.25, 0.25)
        if self.precondition.fit_intercept:
            excess = -(loss.gradient + loss.curvature_times(change)).sum(axis=1)
            change += balancing_shift(loss.total_curvature(), excess)
        dual = loss.dual_point(change)
        difference = np.zeros_like(coef) if dual is None else dual.coef - coef
        smoothed, smoothed_difference = np.split(multiply(np.vstack([coef, difference])), 2)
        self.rescore(smoothed)
        to_zero = abs(self.at.objective)  # α = 0 is always feasible
        if dual is None:
            return to_zero
        distance = abs(np.vdot(difference, smoothed_difference))
        return min(distance / 2 + self.at.loss.divergence(dual), to_zero)


class KernelLogisticSolver:
    """Solves for any number of losses on one matrix, sharing its tiles and its factor."""

    def __init__(
        self,
        matrix: ComputedMatrix | LinearMatrix,
        fit_intercept: bool,
        budget: int,
        rng: np.random.Generator,
    ) -> None:
        self.matrix, self.fit_intercept, self.budget = matrix, fit_intercept, budget
        self.low_rank = PivotedCholesky(matrix, rng, _METHOD)
        self._stored: dict[bool, Product] = {}

    def solve(
        self, loss: LogisticLoss, start: LogisticSolution | None, stopping: Stopping
    ) -> LogisticSolution:
        is_large = isinstance(self.matrix, ComputedMatrix) and self.matrix.size > _LARGE
        # Dear values are computed once, in float64, and not again for every check.
        rough = (
            is_large
            and self.matrix.cost < 4
            and self.matrix.float32_suffices(loss.costs.mean(), stopping.tol)
        )
        descent = self._descent(loss, start, stopping, rough)
        if is_large and start is None:
            descent.run(self.low_rank.product, 1.0, _STAND_IN_GAIN)
            descent.rescore(self._product(rough)(descent.at.function.coef))

        margin, least_gap, fruitless_checks = 0.5, np.inf, 0
        while True:
            descent.run(self._product(rough), margin)
            gap = descent.gap(self._product(False, keep=not rough))
            function, objective = descent.at.function, descent.at.objective
            if gap < least_gap / 2:
                least_gap = gap
            else:
                fruitless_checks, rough = fruitless_checks + 1, False
                descent.precondition.strengthen()
            target, is_last = descent.rule.target(objective), descent.rounds >= stopping.max_iter
            if gap <= target or is_last or fruitless_checks > _MAX_FRUITLESS_CHECKS:
                status = descent.rule.outcome(
                    gap, objective, Status.MAX_ITER if is_last else Status.STALLED
                )
                return LogisticSolution(
                    function.coef, function.intercept[:, 0], gap / objective, status, descent.rounds
                )
            # The gap is about proportional to the last round's gain.
            margin = min(margin, max(descent.decrease / gap / 3, 1e-4 * margin))

    def _descent(
        self, loss: LogisticLoss, start: LogisticSolution | None, stopping: Stopping, rough: bool
    ) -> _Descent:
        matrix, n_scores = self.matrix, loss.n_scores
        zeros = np.zeros((n_scores, matrix.size))
        functions = [Function(zeros, loss.best_intercept()[:, None] * self.fit_intercept, zeros)]
        if start is not None:
            intercept = start.intercept[:, None] * self.fit_intercept
            functions.append(Function(start.coef, intercept, self._product(rough)(start.coef)))
        at = min((Iterate(loss, function) for function in functions), key=lambda at: at.objective)

        # A Hessian may cost as much as a round. In nanoseconds a row:
        if isinstance(matrix, LinearMatrix):
            round_cost = n_scores * (60 + matrix.row_cost)
        else:
            round_cost = 60 * n_scores + matrix.size * (0.1 + 0.01 * n_scores) + 2e5 / matrix.size
        preconditioner = Preconditioner(
            self.low_rank,
            round_cost,
            max(self.budget // 3, 64 * MEGABYTE),
            self.fit_intercept,
            np.float32 if rough else np.float64,
        )
        rule = GapRule(stopping.tol, self.low_rank.diagonal.max(), loss.costs.min())
        return _Descent(loss, at, preconditioner, stopping, rule)

    def _product(self, rough: bool, keep: bool = True) -> Product:
        """`coef -> coef @ K`. Only one precision keeps its tiles at a time."""
        matrix = self.matrix
        if isinstance(matrix, LinearMatrix):
            return matrix.product
        if not keep:
            return self._watching_curvature(matrix.symmetric_product(0), 1.0)
        if rough not in self._stored:
            self._stored.clear()
            product = (matrix.rough() if rough else matrix).symmetric_product(self.budget * 2 // 3)
            self._stored[rough] = self._watching_curvature(
                product, matrix.float32_error if rough else 1.0
            )
        return self._stored[rough]

    def _watching_curvature(self, multiply: Product, error: float) -> Product:
        lengths = np.sqrt(self.low_rank.diagonal)

        def checked(coef: Array) -> Array:
            smoothed = multiply(coef)
            # Beyond what rounding, even of a float32 Gram matrix, could explain.
            limits = -1e-6 * error * np.square(np.abs(coef) @ lengths)
            if (np.einsum("kn,kn->k", coef, smoothed) < limits).any():
                raise IndefiniteKernelError(_METHOD)
            return smoothed

        return checked
