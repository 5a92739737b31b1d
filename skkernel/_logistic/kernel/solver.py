"""Kernel logistic regression in the coefficients β of the representer theorem.

    minimise  J = ½ βᵀKβ + loss(Kβ + b)

Zhu and Hastie, "Kernel logistic regression and the import vector machine", 2005, state
the problem. This file starts each solve on a path of C, and holds what the solves share.
"""

from collections import deque
from itertools import pairwise

import numpy as np

from skkernel._logistic.kernel.descent import Descent
from skkernel._logistic.kernel.preconditioner import Preconditioner
from skkernel._logistic.kernel.products import METHOD, Products
from skkernel._logistic.kernel.subspace import Function, Iterate, Subspace
from skkernel._logistic.loss import LogisticLoss
from skkernel._logistic.stopping import GapRule, LogisticSolution, Monitor
from skkernel._operators.matrix import DirectMatrix
from skkernel._operators.pivoting import PivotedCholesky
from skkernel._runtime import hardware

_SOLUTIONS_KEPT = 4
# A Hessian may cost this share of the rounds that a solve is expected to take.
_HESSIAN_SHARE = 0.25
# A solve is expected to take as many rounds as the one before it, up to a limit.
_FIRST_EXPECTED_ROUNDS, _MAX_EXPECTED_ROUNDS = 7, 30


class KernelLogisticSolver:
    """Solves for `n_solves` losses on one matrix, sharing its tiles and its factor."""

    def __init__(
        self,
        matrix: DirectMatrix,
        fit_intercept: bool,
        budget: int,
        rng: np.random.Generator,
        n_solves: int,
    ) -> None:
        self.matrix, self.fit_intercept, self.budget = matrix, fit_intercept, budget
        self.low_rank = PivotedCholesky(matrix, rng, METHOD)
        self.products = Products(matrix, self.low_rank.diagonal, budget * 2 // 3, n_solves)
        self.solutions: deque[Function] = deque(maxlen=_SOLUTIONS_KEPT)
        self.expected_rounds = _FIRST_EXPECTED_ROUNDS if self.products.is_large else 0

    def solve(
        self, loss: LogisticLoss, start: LogisticSolution | None, monitor: Monitor
    ) -> LogisticSolution:
        """`start` serves the first solve. Later ones go on from those before them."""
        self.products.choose_precision(loss.mean_cost)
        at = self._extrapolated(loss) if self.solutions else self._first_start(loss, start)
        descent = Descent(
            loss,
            at,
            at.function.coef if self.solutions else 0.0,
            self.products,
            self._preconditioner(loss.n_scores),
            monitor,
            GapRule(monitor.tol, self.low_rank.diagonal.max(), loss.costs.min()),
        )
        if self.products.is_large and start is None:
            descent.approach()
        solution = descent.finish()
        self.solutions.append(descent.at.function)
        self.expected_rounds = min(solution.n_iter, _MAX_EXPECTED_ROUNDS)
        return solution

    def _first_start(self, loss: LogisticLoss, start: LogisticSolution | None) -> Iterate:
        zeros = np.zeros((loss.n_scores, self.matrix.size))
        intercept = loss.best_intercept()[:, None] * self.fit_intercept
        constant = Iterate(loss, Function(zeros, intercept, zeros))
        if start is None:
            return constant
        intercept = start.intercept[:, None] * self.fit_intercept
        warm = Iterate(loss, Function(start.coef, intercept, self.products.quick(start.coef)))
        return warm if warm.objective < constant.objective else constant

    def _extrapolated(self, loss: LogisticLoss) -> Iterate:
        """The best point in the span of the last solutions, whose products are known."""
        last = self.solutions[-1]
        span = Subspace(_SOLUTIONS_KEPT, last)
        span.add(last)
        # Differences, because the solutions themselves are close to dependent.
        for earlier, later in pairwise(self.solutions):
            span.add(later.plus(earlier, -1))
        return span.minimise(loss, Iterate(loss, last))[0]

    def _preconditioner(self, n_scores: int) -> Preconditioner:
        matrix = self.matrix
        round_cost = hardware.NEWTON_SCORE * n_scores + 2 * hardware.PASS / matrix.size
        if matrix.on_features():
            round_cost /= 4  # wide data repay rank less than a kernel does
        round_cost += matrix.product_cost(n_scores)
        return Preconditioner(
            self.low_rank,
            round_cost * max(_HESSIAN_SHARE * self.expected_rounds, 1),
            max(self.budget // 3, 16 * hardware.MEGABYTE),
            self.fit_intercept,
            np.float32 if self.products.in_float32 else np.float64,
        )
