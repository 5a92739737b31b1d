"""An approximate Newton step for kernel logistic regression.

With K replaced by Z Zᵀ + diag(e), Newton's system (I + W K) d + W·db = −g with
Σ(β + d) = 0 reduces to one in Z's columns. Eliminating e damps the curvature to
W̃ = W (I + e W)⁻¹ and the gradient to g̃ = g − W̃ e g, and leaves

    (I + Zᵀ W̃ Z) θ = −Zᵀ g̃,      d = −g̃ − W̃ (Z θ + db).
"""

from typing import NamedTuple

import numpy as np

from skkernel._logistic.hessian import Blocks, Curvature, Hessian, centred
from skkernel._logistic.kernel.subspace import Iterate
from skkernel._operators.pivoting import PivotedCholesky
from skkernel._runtime import hardware
from skkernel._runtime.linalg import combine_columns, combine_rows
from skkernel._typing import Array

# A row with less curvature than this, times k(x, x), is left out of the Hessian.
_NEGLIGIBLE = 0.03
# Coupling the classes saves enough rounds to be worth this multiple of the effort.
_COUPLING_WORTH = 3


class NewtonStep(NamedTuple):
    coef: Array
    intercept: Array
    #: The change of scores that the approximate K predicts.
    change: Array


class Preconditioner:
    """Keeps a Hessian fresh, at a cost of about `effort` for each row each time."""

    def __init__(
        self,
        low_rank: PivotedCholesky,
        effort: float,
        budget: int,
        fit_intercept: bool,
        dtype: type,
    ) -> None:
        self.low_rank, self.effort, self.budget = low_rank, effort, budget
        self.fit_intercept, self.dtype = fit_intercept, dtype
        self.formed_at: Array | None = None
        self.age = 0
        #: Z, and a column of ones for the intercept.
        self.features: Array = np.empty((0, 0))

    def strengthen(self) -> None:
        self.effort, self.formed_at = min(4 * self.effort, 1e12), None

    def __call__(self, at: Iterate) -> NewtonStep:
        if self._is_stale(at):
            self._form(at)
        self.age += 1
        remainder = self.low_rank.remainder
        damped = at.residual - self.curvature.times(remainder * at.residual)
        rhs = -combine_rows(damped, self.features)
        if self.fit_intercept:
            rhs[:, -1] = (at.function.coef - damped).sum(axis=1)
        solution = self.hessian.solve(rhs)
        intercept = solution[:, self.low_rank.rank :].sum(axis=1, keepdims=True)
        change = combine_columns(solution, self.features)
        step = -damped - self.curvature.times(change)
        return NewtonStep(centred(step), centred(intercept), change + remainder * step)

    def approximate(self, coef: Array) -> Array:
        """`coef` times the approximate K of the last step."""
        weights = combine_rows(coef, self.features)
        weights[:, self.low_rank.rank :] = 0.0
        return combine_columns(weights, self.features) + self.low_rank.remainder * coef

    def _is_stale(self, at: Iterate) -> bool:
        """Whether the scores that carry curvature have moved, for the rounds it has served."""
        if self.formed_at is None:
            return True
        weights = at.loss.curvature_diagonal()
        return np.vdot(weights, np.abs(at.scores - self.formed_at)) * self.age > weights.sum()

    def _counts(self, masses: Array) -> Array:
        """Which rows have enough curvature for each block."""
        absolute = _NEGLIGIBLE / max(self.low_rank.diagonal.max(), 1e-200)
        # Relative too, because where C is tiny the intercept needs what little there is.
        return masses >= np.minimum(absolute, masses.mean(axis=1, keepdims=True) / 10)

    def _affordable_rank(self, masses: Array) -> int:
        n_scores, size = masses.shape
        # Only the classes that are in doubt for a row add to the Hessian. They are a few in
        # the end, and the first Hessians may cost more than their share.
        n_in_doubt = max(np.count_nonzero(self._counts(masses)) / size / 3, min(n_scores, 3))
        # At rank r, a row costs r² for the Gram matrices and r for the copies.
        copy, gram = hardware.COPY, hardware.GRAM_ENTRY
        effort = self.effort / n_in_doubt
        for_rows = ((copy**2 + 4 * gram * effort) ** 0.5 - copy) / (2 * gram)
        # Each class's block costs r³ to factorise, and takes r² values, as its factor does.
        for_classes = (self.effort * size / (n_scores * gram)) ** (1 / 3)
        for_blocks = (self.budget / (16 * n_scores)) ** 0.5
        # The low-rank factor is held twice, once with the intercept's column.
        return int(min(for_rows, for_classes, for_blocks, size, self.budget / (16 * size)))

    def _form(self, at: Iterate) -> None:
        low_rank, (n_scores, size) = self.low_rank, at.scores.shape
        rank = self._affordable_rank(at.loss.curvature_diagonal())
        # Squared, so that the many rows with little curvature draw few of the pivots.
        low_rank.extend(rank, at.loss.curvature_diagonal().sum(axis=0) ** 2)
        order = n_scores * (low_rank.rank + 1)
        coupled = (
            hardware.GRAM_ENTRY * order**2 < _COUPLING_WORTH * self.effort
            and 32 * order**2 < self.budget
        )

        curvature = Curvature.of(
            at.loss, Blocks.COUPLED if coupled else Blocks.SEPARATE, low_rank.remainder
        )
        self.curvature = curvature.scaled(self._counts(curvature.masses()))
        shape = (size, low_rank.rank + self.fit_intercept)
        if (self.features.shape, self.features.dtype) != (shape, self.dtype):
            self.features = np.empty(shape, self.dtype)
            self.features[:, : low_rank.rank] = low_rank.factor.T
            self.features[:, low_rank.rank :] = 1.0
        self.hessian = Hessian(self.curvature.blocks(self.features), shape[1], self.fit_intercept)
        self.formed_at, self.age = at.scores, 0
