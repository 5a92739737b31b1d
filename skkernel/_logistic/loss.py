"""The logistic loss, binary and multinomial, with its curvature and its dual.

Arrays have one row for each score: one for two classes, where the first class has
the fixed score zero, and otherwise one for each class.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skkernel._predict.probabilities import bounded_exp, log_softmax
from skkernel._runtime.linalg import solve_semidefinite
from skkernel._typing import Array


@dataclass(frozen=True)
class LogisticLoss:
    """Σ costᵢ · −log p(labelᵢ | scoresᵢ), where a cost is C times a weight."""

    labels: Array
    costs: Array
    n_classes: int

    @property
    def n_scores(self) -> int:
        return 1 if self.n_classes == 2 else self.n_classes

    @cached_property
    def mean_cost(self) -> float:
        return float(self.costs.mean())

    def __getitem__(self, rows: Array | slice) -> LogisticLoss:
        return LogisticLoss(self.labels[rows], self.costs[rows], self.n_classes)

    def at(self, scores: Array) -> LossAt:
        return (_SigmoidAt if self.n_scores == 1 else _SoftmaxAt)(self, scores)

    def best_intercept(self) -> Array:
        """The scores that minimise the loss if they are the same for all rows."""
        logs = np.log(np.bincount(self.labels, self.costs, self.n_classes))
        return logs[1:] - logs[0] if self.n_classes == 2 else logs - logs.mean()


class DualPoint(NamedTuple):
    """α, and the logarithms of the probabilities q = onehot − α/c that it stands for."""

    coef: Array
    log_q: Array


class LossAt(ABC):
    """The loss near given scores. Its Hessian in row i is Wᵢ = cᵢ (diag p − p pᵀ)."""

    value: float
    gradient: Array

    def __init__(self, loss: LogisticLoss, scores: Array) -> None:
        self.costs, self.scores = loss.costs, scores

    @property
    @abstractmethod
    def p(self) -> Array:
        """The probability of each class that has a score."""

    @abstractmethod
    def curvature_diagonal(self) -> Array: ...

    @abstractmethod
    def curvature_times(self, change: Array) -> Array:
        """W times a change of scores, or times each of a stack of changes."""

    @abstractmethod
    def total_curvature(self) -> Array:
        """Σ Wᵢ, the Hessian in the intercepts."""

    @cached_property
    def log_probabilities(self) -> Array:
        return log_softmax(self.scores)

    def dual_point(self, change: Array) -> DualPoint | None:
        """α = −gradient − W·change, or None if that would make a probability negative."""
        change = np.broadcast_to(change, self.scores.shape)
        mean = (self.p * change).sum(axis=0)
        growth = change - mean if len(change) > 1 else np.stack([-mean, change[0] - mean])
        if not growth.min() > -1:
            return None
        coef = -self.gradient - self.curvature_times(change)
        return DualPoint(coef, self.log_probabilities + np.log1p(growth))

    def divergence(self, dual: DualPoint) -> float:
        """Σ cᵢ · KL(qᵢ ‖ pᵢ), which is the loss's share of the duality gap."""
        ratio = dual.log_q - self.log_probabilities
        # q·(log q/p − 1 + p/q) is never negative, so nothing cancels between classes.
        terms = bounded_exp(dual.log_q) * (ratio + np.expm1(np.minimum(-ratio, 200.0)))
        return max(float(terms.sum(axis=0) @ self.costs), 0.0)


class _SigmoidAt(LossAt):
    def __init__(self, loss: LogisticLoss, scores: Array) -> None:
        super().__init__(loss, scores)
        signs = 1.0 - 2.0 * loss.labels
        # The odds of the wrong class, because 1 − p would lose a small error.
        log_odds = signs * scores
        odds = bounded_exp(np.minimum(log_odds, 200.0))
        self.value = float(np.maximum(np.log1p(odds), log_odds)[0] @ loss.costs)
        self._right = 1 / (1 + odds)
        self._wrong, self._labels = odds * self._right, loss.labels
        errors = loss.costs * self._wrong
        self.gradient, self._curvature = signs * errors, errors * self._right

    @property
    def p(self) -> Array:
        return np.where(self._labels, self._right, self._wrong)

    def curvature_diagonal(self) -> Array:
        return self._curvature

    def curvature_times(self, change: Array) -> Array:
        return self._curvature * change

    def total_curvature(self) -> Array:
        return self._curvature.sum(keepdims=True)


class _SoftmaxAt(LossAt):
    def __init__(self, loss: LogisticLoss, scores: Array) -> None:
        super().__init__(loss, scores)
        size, shifted = scores.shape[1], scores - scores.max(axis=0)
        odds, own = bounded_exp(shifted), loss.labels * size + np.arange(size)
        # The other classes are summed apart, because 1 − p would lose a small error.
        own_odds = odds.ravel()[own]
        odds.ravel()[own] = 0.0
        others = odds.sum(axis=0)
        odds.ravel()[own] = own_odds
        self.value = float(loss.costs @ (np.log1p(others + (own_odds - 1)) - shifted.ravel()[own]))
        odds /= others + own_odds
        errors = odds * loss.costs
        errors.ravel()[own] = -loss.costs * others / (others + own_odds)
        self.gradient, self._p = errors, odds

    @property
    def p(self) -> Array:
        return self._p

    def curvature_diagonal(self) -> Array:
        return self.costs * self.p * (1 - self.p)

    def curvature_times(self, change: Array) -> Array:
        centred = change - np.einsum("kn,...kn->...n", self.p, change)[..., None, :]
        centred *= self.costs * self.p
        return centred

    def total_curvature(self) -> Array:
        total = -(self.p * self.costs) @ self.p.T
        np.fill_diagonal(total, 0.0)
        np.fill_diagonal(total, -total.sum(axis=1))  # each row of W sums to zero
        return total


def balancing_shift(total_curvature: Array, excess: Array) -> Array:
    """The change of intercepts that takes `excess` out of a dual point's sums."""
    return solve_semidefinite(total_curvature, excess, 1e-13)[:, None]
