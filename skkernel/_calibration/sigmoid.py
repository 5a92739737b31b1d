"""Platt's sigmoid:  p = σ(A·score + B), with the least cross-entropy to smoothed targets.

Platt, "Probabilistic outputs for support vector machines", 1999, by Newton's method as in
Lin, Lin and Weng, "A note on Platt's probabilistic outputs", 2007. Arrays have a row for
each sigmoid, and a row of data that it lacks has the weight zero.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logit

from skkernel._typing import Array

#: Rows on an SVM's margin, where the score is ±1, are right about 19 times in 20.
USUAL_SLOPE = 3.0
_MAX_STEPS = 100


class Sigmoids(NamedTuple):
    slope: Array
    intercept: Array


def platt_targets(is_positive: Array, n_positive: Array, n_negative: Array) -> Array:
    """Short of 0 and 1, which keeps the slope finite on separable scores."""
    return np.where(is_positive, 1 - 1 / (n_positive[:, None] + 2), 1 / (n_negative[:, None] + 2))


def fit_sigmoids(
    scores: Array, targets: Array, weights: Array, slopes: tuple[Array, Array], guess: Sigmoids
) -> Sigmoids:
    """`slopes` holds the least and the greatest that are allowed."""
    weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    base_rate, mean = np.vecdot(weights, targets), np.vecdot(weights, scores)
    # Newton's method finds σ(a·x + b) for the standardised scores x.
    x = scores - mean[:, None]
    spread = np.sqrt(np.vecdot(weights, x * x))
    spread[spread < 1e-150] = 1.0
    x /= spread[:, None]
    moments = np.stack([weights, weights * x, weights * x * x], axis=1)
    pull, (low, high) = np.vecdot(moments[:, 1], targets), np.multiply(slopes, spread)

    def cross_entropy(a: Array, b: Array) -> tuple[Array, Array]:
        logits = a[:, None] * x + b[:, None]
        odds = np.exp(logits.clip(-200.0, 200.0))
        softplus = np.maximum(np.log1p(odds), logits)  # the second where they were clipped
        return np.vecdot(weights, softplus) - a * pull - b * base_rate, odds

    flat = logit(np.where(base_rate > 0, base_rate, 0.5))
    a = np.clip(guess.slope * spread, low, high)
    b = a / spread * mean + guess.intercept
    value, odds = cross_entropy(a, b)
    if (is_poor := value >= np.logaddexp(0, flat) - flat * base_rate).any():
        a, b = np.where(is_poor, low, a), np.where(is_poor, flat, b)
        value, odds = cross_entropy(a, b)
    for _ in range(_MAX_STEPS):
        against = 1 / (1 + odds)
        p = odds * against
        by_b, by_a = np.matvec(moments[:, :2], p).T - [base_rate, pull]
        bb, ab, aa = np.matvec(moments, p * against).T + 1e-150
        # The minimum of the quadratic model, with a within its bounds.
        da = np.clip(a + (ab * by_b - bb * by_a) / (aa * bb * (1 + 1e-12) - ab * ab), low, high) - a
        db = -(by_b + ab * da) / bb
        goes_on = -(by_a * da + by_b * db) > 1e-7 * value  # or the next step would gain 1e-14
        if not goes_on.any():
            a, b = a + da, b + db
            break
        while (is_worse := goes_on & ((trial := cross_entropy(a + da, b + db))[0] > value)).any():
            da, db = da / (1 + is_worse), db / (1 + is_worse)
        a, b, (value, odds) = a + da, b + db, trial
    return Sigmoids(a / spread, np.where(base_rate > 0, b - a / spread * mean, 0.0))
