"""From SVM scores to probabilities: Platt's sigmoid, coupling and a temperature."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from skkernel._kernels.points import Array
from skkernel._solvers.loss import IMPOSSIBLE, bounded_exp, log_softmax

# Certainty in one pair would make the coupling system singular.
_LEAST_PAIR_PROBABILITY = 1e-7
# Error-free held-out rows would otherwise drive the temperature to zero.
_MAX_SHARPENING = 3.0


def fit_sigmoid(scores: Array, targets: Array, weights: Array) -> tuple[float, float]:
    """A ≥ 0 and B that minimise the cross-entropy of σ(A·score + B) to `targets`."""
    weights = weights / weights.sum()
    base_rate = weights @ targets
    flat = float(np.log(base_rate / (1 - base_rate)))
    mean = weights @ scores
    spread = np.sqrt(weights @ np.square(scores - mean))
    if spread <= 1e-14 * np.abs(scores).max():
        return 0.0, flat
    design = np.stack([(scores - mean) / spread, np.ones(len(scores))])
    pull = design @ (weights * targets)
    # The problem is convex, so A is zero exactly if raising it from there does harm.
    if pull[0] <= 0:
        return 0.0, flat

    def cross_entropy(parameters: Array) -> tuple[float, Array]:
        logits = parameters @ design
        softplus = np.maximum(logits, 0) + np.log1p(bounded_exp(-np.abs(logits)))
        return weights @ softplus - parameters @ pull, bounded_exp(logits - softplus)

    parameters = np.array([0.0, flat])
    value, p = cross_entropy(parameters)
    for _ in range(100):
        gradient = design @ (weights * p) - pull
        (aa, ab), (_, bb) = ((design * (weights * p * (1 - p))) @ design.T).tolist()
        step = np.array([[bb, -ab], [-ab, aa]]) @ gradient / -(aa * bb * (1 + 1e-12) - ab * ab)
        decrease = -(gradient @ step)
        if decrease < 1e-9 * value:
            parameters += step
            break
        while (trial := cross_entropy(parameters + step))[0] > value:
            step /= 2
        parameters += step
        value, p = trial
    slope = max(parameters[0], 0.0) / spread
    return float(slope), float(parameters[1] - slope * mean)


def couple(logits: Array, n_classes: int) -> Array:
    """Log-probabilities of the classes, from the log-odds of i against j for i < j.

    With rᵢⱼ the pair probabilities, p minimises Σ (rⱼᵢ pᵢ − rᵢⱼ pⱼ)² subject to
    Σp = 1: the second method of Wu, Lin and Weng, as in LIBSVM.
    """
    first, second = np.triu_indices(n_classes, 1)
    wins = np.clip(expit(logits), _LEAST_PAIR_PROBABILITY, 1 - _LEAST_PAIR_PROBABILITY)
    pairs = np.zeros((n_classes, n_classes, logits.shape[1]))
    pairs[first, second], pairs[second, first] = wins, 1 - wins
    # Adding 11ᵀ to the quadratic form makes it definite and moves no minimiser.
    system = 1 - pairs * pairs.transpose(1, 0, 2)
    classes = np.arange(n_classes)
    system[classes, classes] += np.einsum("ijn,ijn->jn", pairs, pairs)
    p = np.linalg.solve(system.transpose(2, 0, 1), np.ones((1, n_classes, 1)))[..., 0].T
    return log_softmax(np.log(np.maximum(p, 1e-16), order="C"))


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
    first, second = np.triu_indices(len(has_weight), 1)
    coupled = couple(logits[has_weight[first] & has_weight[second]], has_weight.sum())
    result = np.full((len(has_weight), scores.shape[1]), IMPOSSIBLE)
    result[has_weight] = log_softmax(coupled / temperature)
    return result
