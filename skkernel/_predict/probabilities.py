"""From scores to probabilities: the softmax, and the coupling of pairwise probabilities.

Scores have one row for each class, or a single row of log-odds for two classes.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import logit

from skkernel._runtime.hardware import TILE_VALUES
from skkernel._runtime.threads import slices
from skkernel._typing import Array

#: The score of a class without weight: finite, lowest, and of probability zero.
IMPOSSIBLE = -1e30
# Certainty in one pair would make the coupling system singular.
_MAX_PAIR_LOGIT = -logit(1e-7)


def log_softmax(scores: Array) -> Array:
    """The log-probability of every class, accurate also where it is near zero."""
    if len(scores) == 1:
        signed = np.concatenate([-scores, scores])
        return np.minimum(signed, 0) - np.log1p(bounded_exp(-np.abs(scores)))
    shifted = scores - scores.max(axis=0)
    # Summing all but one largest term keeps the digits that 1 + x would lose.
    is_top = shifted == 0
    others = bounded_exp(shifted)
    others -= is_top
    shifted -= np.log1p(others.sum(axis=0) + (is_top.sum(axis=0) - 1))
    return shifted


def bounded_exp(values: Array) -> Array:
    """`exp`, floored where neither it nor products of it underflow, which is slow."""
    return np.exp(np.maximum(values, -200.0))


def couple(logits: Array, n_classes: int) -> Array:
    """The classes' probabilities up to a factor, from the log-odds of i against j for i < j.

    With rᵢⱼ the pair probabilities, p minimises Σ (rⱼᵢ pᵢ − rᵢⱼ pⱼ)² subject to
    Σp = 1: the second method of Wu, Lin and Weng, "Probability estimates for multi-class
    classification by pairwise coupling", JMLR 2004.
    """
    pair_of, loss_places = _opponents(n_classes)
    classes = np.arange(n_classes)
    p = np.empty((n_classes, logits.shape[1]))
    for part in slices(logits.shape[1], TILE_VALUES // 2 // n_classes**2 + 1):
        odds = np.exp(logits[:, part].clip(-_MAX_PAIR_LOGIT, _MAX_PAIR_LOGIT))
        against = 1 / (1 + odds)
        wins = odds * against
        # Adding 11ᵀ to the quadratic form makes it definite and moves no minimiser.
        system = (1 - wins * against).take(pair_of, axis=0)
        losses = np.concatenate([against, wins]).take(loss_places, axis=0)
        system[classes, classes] = 1 + np.einsum("ijn,ijn->in", losses, losses)
        p[:, part] = _solve_for_ones(system)
    return np.maximum(p, 1e-16, out=p)


def _solve_for_ones(systems: Array) -> Array:
    """The solution of `S p = 1` for each of the definite matrices along the last axis."""
    order, _, count = systems.shape
    if count < 4 * order**2:
        return np.linalg.solve(systems.transpose(2, 0, 1), np.ones((1, order, 1)))[..., 0].T
    # On many small systems LAPACK's time goes to its calls, which threads make in turn.
    # Gauss-Jordan elimination takes all at once, and definite matrices need no pivoting.
    table = np.concatenate([systems, np.ones((order, 1, count))], axis=1)
    for j in range(order):
        pivot_row = table[j, j + 1 :] / table[j, j]
        table[:, j + 1 :] -= table[:, j, None] * pivot_row
        table[j, j + 1 :] = pivot_row
    return table[:, order]


@lru_cache(maxsize=8)
def _opponents(n_classes: int) -> tuple[Array, Array]:
    """The number of the pair of any two classes, and where each class finds its losses.

    Those are places in a list of each pair's first class's loss, then its second's.
    """
    first, second = np.triu_indices(n_classes, 1)
    pair_of = np.zeros((n_classes, n_classes), np.intp)
    pair_of[first, second] = pair_of[second, first] = np.arange(len(first))
    places = pair_of + len(first) * np.tri(n_classes, dtype=np.intp)
    return pair_of, places[~np.eye(n_classes, dtype=bool)].reshape(n_classes, -1)


@dataclass(frozen=True)
class Calibration:
    """From an SVM's scores to the log-odds for two classes, or else to log-probabilities."""

    slopes: Array
    intercepts: Array
    has_weight: Array
    temperature: float

    def __call__(self, scores: Array) -> Array:
        logits, has_weight = (
            self.slopes[:, None] * scores + self.intercepts[:, None],
            self.has_weight,
        )
        if len(has_weight) == 2:
            return logits
        weighted = has_weight.nonzero()[0]
        if len(weighted) < len(has_weight):
            first, second = np.triu_indices(len(has_weight), 1)
            logits = logits[has_weight[first] & has_weight[second]]
        result = np.full((len(has_weight), scores.shape[1]), IMPOSSIBLE)
        result[weighted] = log_softmax(np.log(couple(logits, len(weighted))) / self.temperature)
        return result
