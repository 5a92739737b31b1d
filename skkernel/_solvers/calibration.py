"""From SVM scores to probabilities: Platt's sigmoid, coupling and a temperature."""

from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import logit

from skkernel._kernels.points import Array
from skkernel._runtime.threads import slices
from skkernel._solvers.loss import IMPOSSIBLE, bounded_exp, log_softmax

# Certainty in one pair would make the coupling system singular.
_MAX_PAIR_LOGIT = -logit(1e-7)
# Coupling systems with this many entries in all stay in the cache while they are built.
_COUPLING_BLOCK = 2**17
# Error-free held-out rows would otherwise drive the temperature to zero.
_MAX_SHARPENING = 3.0
# Rows on an SVM's margin, where the score is ±1, are right about 19 times in 20.
USUAL_SIGMOID = 3.0, 0.0


def fit_sigmoid(
    scores: Array, targets: Array, weights: Array, guess: tuple[float, float] = USUAL_SIGMOID
) -> tuple[float, float]:
    """A ≥ 0 and B that minimise the cross-entropy of σ(A·score + B) to `targets`."""
    weights = weights / weights.sum()
    base_rate, mean = float(weights @ targets), float(weights @ scores)
    flat = float(logit(base_rate))
    centred = scores - mean
    spread = float(weights @ np.square(centred)) ** 0.5
    if spread <= 1e-14 * np.abs(scores).max():
        return 0.0, flat
    # Newton's method finds σ(a·x + b) for the standardised scores x.
    x = centred / spread
    moments = np.array([weights, weights * x, weights * x * x])
    pull = float(moments[1] @ targets)
    # The problem is convex, so A is zero exactly if raising it from there does harm.
    if pull <= 0:
        return 0.0, flat

    def cross_entropy(a: float, b: float) -> tuple[float, Array]:
        logits = a * x + b
        odds = np.exp(logits.clip(-200.0, 200.0))
        softplus = np.maximum(np.log1p(odds), logits)  # the second where they were clipped
        return float(weights @ softplus) - a * pull - b * base_rate, odds

    a, b = guess[0] * spread, guess[0] * mean + guess[1]
    value, odds = cross_entropy(a, b)
    if value > np.logaddexp(0, flat) - flat * base_rate:
        a, b = 0.0, flat
        value, odds = cross_entropy(a, b)
    for _ in range(100):
        against = 1 / (1 + odds)
        p = odds * against
        mean_p, mean_px = (moments[:2] @ p).tolist()
        by_a, by_b = mean_px - pull, mean_p - base_rate
        bb, ab, aa = (moments @ (p * against)).tolist()
        determinant = aa * bb * (1 + 1e-12) - ab * ab
        da, db = (ab * by_b - bb * by_a) / determinant, (ab * by_a - aa * by_b) / determinant
        if -(by_a * da + by_b * db) < 1e-7 * value:  # so the next step would gain 1e-14
            a, b = a + da, b + db
            break
        while (trial := cross_entropy(a + da, b + db))[0] > value:
            da, db = da / 2, db / 2
        a, b, (value, odds) = a + da, b + db, trial
    slope = max(a, 0.0) / spread
    return slope, b - slope * mean


def couple(logits: Array, n_classes: int) -> Array:
    """The classes' probabilities up to a factor, from the log-odds of i against j for i < j.

    With rᵢⱼ the pair probabilities, p minimises Σ (rⱼᵢ pᵢ − rᵢⱼ pⱼ)² subject to
    Σp = 1: the second method of Wu, Lin and Weng, as in LIBSVM.
    """
    pair_of, loss_places = _opponents(n_classes)
    classes = np.arange(n_classes)
    p = np.empty((n_classes, logits.shape[1]))
    for part in slices(logits.shape[1], _COUPLING_BLOCK // n_classes**2 + 1):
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


@cache
def _opponents(n_classes: int) -> tuple[Array, Array]:
    """The number of the pair of any two classes, and where each class finds its losses.

    Those are places in a list of each pair's first class's loss, then its second's.
    """
    first, second = np.triu_indices(n_classes, 1)
    pair_of = np.zeros((n_classes, n_classes), np.intp)
    pair_of[first, second] = pair_of[second, first] = np.arange(len(first))
    places = pair_of + len(first) * np.tri(n_classes, dtype=np.intp)
    return pair_of, places[~np.eye(n_classes, dtype=bool)].reshape(n_classes, -1)


def fit_temperature(log_probabilities: Array, labels: Array, weights: Array) -> float:
    """The T for which softmax(log p / T) has the least log-loss."""
    own = log_probabilities[labels, np.arange(len(labels))]
    margins = log_probabilities - log_probabilities.max(axis=0)

    def slope(sharpening: float) -> float:
        odds = bounded_exp(sharpening * margins)
        return weights @ (np.einsum("kn,kn->n", odds, log_probabilities) / odds.sum(axis=0) - own)

    at_one = slope(1.0)
    if abs(at_one) <= 1e-9 * weights.sum():
        return 1.0
    limit = _MAX_SHARPENING if at_one < 0 else 1 / _MAX_SHARPENING
    return 1 / (limit if slope(limit) * at_one >= 0 else brentq(slope, 1.0, limit, xtol=1e-6))


def calibrated_scores(
    slopes: Array, intercepts: Array, has_weight: Array, temperature: float, scores: Array
) -> Array:
    """The log-odds for two classes, or else log-probabilities, from pair scores."""
    logits = slopes[:, None] * scores + intercepts[:, None]
    if len(has_weight) == 2:
        return logits
    weighted = has_weight.nonzero()[0]
    if len(weighted) < len(has_weight):
        first, second = np.triu_indices(len(has_weight), 1)
        logits = logits[has_weight[first] & has_weight[second]]
    result = np.full((len(has_weight), scores.shape[1]), IMPOSSIBLE)
    result[weighted] = log_softmax(np.log(couple(logits, len(weighted))) / temperature)
    return result
