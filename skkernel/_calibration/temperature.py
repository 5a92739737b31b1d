"""A temperature T for coupled probabilities:  softmax(log p / T).

Guo, Pleiss, Sun and Weinberger, "On calibration of modern neural networks", ICML 2017.
"""

import numpy as np
from scipy.optimize import brentq

from skkernel._predict.probabilities import bounded_exp
from skkernel._typing import Array

# Error-free held-out rows would otherwise drive the temperature to zero.
_MAX_SHARPENING = 3.0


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
