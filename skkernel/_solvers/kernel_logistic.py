"""Kernel logistic regression in the coefficients β of the representer theorem.

    minimise  J = ½ βᵀKβ + loss(Kβ + b)

This file starts each solve on a path of C values, and holds what the solves share.
"""

from collections import deque
from itertools import pairwise

import numpy as np

from skkernel._kernels.features import LinearMatrix
from skkernel._kernels.matrix import ComputedMatrix
from skkernel._kernels.pivoting import PivotedCholesky
from skkernel._runtime.memory import MEGABYTE
from skkernel._solvers.descent import Descent
from skkernel._solvers.logistic import GapRule, LogisticSolution
from skkernel._solvers.loss import LogisticLoss
from skkernel._solvers.preconditioner import Preconditioner
from skkernel._solvers.products import METHOD, Products
from skkernel._solvers.result import Stopping
from skkernel._solvers.subspace import Function, Iterate, Subspace

_SOLUTIONS_KEPT = 4
# A Hessian may cost this share of the rounds that a solve is expected to take.
_HESSIAN_SHARE = 0.25
# A solve is expected to take as many rounds as the one before it, up to a limit.
_FIRST_EXPECTED_ROUNDS, _MAX_EXPECTED_ROUNDS = 7, 30


class KernelLogisticSolver:
    """Solves for `n_solves` losses on one matrix, sharing its tiles and its factor."""

    def __init__(
        self,
        matrix: ComputedMatrix | LinearMatrix,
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
        self, loss: LogisticLoss, start: LogisticSolution | None, stopping: Stopping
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
            stopping,
            GapRule(stopping.tol, self.low_rank.diagonal.max(), loss.costs.min()),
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
        # In nanoseconds a row:
        if isinstance(matrix, LinearMatrix):
            # Counted at a quarter, because wide data repay rank less than a kernel does.
            round_cost = n_scores * (60 + matrix.row_cost) / 4
        else:
            round_cost = 60 * n_scores + matrix.size * (0.1 + 0.01 * n_scores) + 2e5 / matrix.size
        return Preconditioner(
            self.low_rank,
            round_cost * max(_HESSIAN_SHARE * self.expected_rounds, 1),
            max(self.budget // 3, 64 * MEGABYTE),
            self.fit_intercept,
            np.float32 if self.products.is_rough else np.float64,
        )
