"""How wrong a computed kernel value can be, and what that allows.

Every kernel gives each row an *error scale* s(x) ≥ 1, such that rounding the rows, their sum
of terms and the profile moves k(x, y) by a few units of ε·s(x)·s(y). A kernel's *magnitude*
is the largest s² among its rows. The tests hold every formula to these bounds.
"""

from math import sqrt

import numpy as np

from skkernel._typing import Array

FLOAT32, FLOAT64 = 2.0**-24, 2.0**-53
#: Beyond this magnitude a Gaussian is taken by differences, and a sigmoid is saturated.
FAR = 2e5
# Squares of kernel values must stay finite.
_MAX_MAGNITUDE = 1e150
# Smaller coefficients times kernel values underflow in float32.
_LEAST_COEFFICIENT = 1e-20
# Beyond this size of a coefficient times the magnitude, float32 Newton steps lead astray.
_MAX_NEWTON_SCALE = 1e4


def unit(dtype: type) -> float:
    return FLOAT32 if dtype is np.float32 else FLOAT64


def value_error(magnitude: float, dtype: type) -> float:
    """What a value adds to the error of a long product, per unit of its coefficient.

    One value can err by more, but errors of both signs cancel. SMO tests this bound on the
    rows that it recomputes, and does without it if it fails.
    """
    return 4 * unit(dtype) * magnitude


def score_error(n_features: int, n_sums: float) -> float:
    """The error of a float32 score in units of Σ|cⱼ|·s(xⱼ)·s(x), were all errors to line up.

    16 roundings cover the rows, the profile's polynomial and the coefficient. Those in the
    sums over features and over rows are independent, and grow as a square root.
    """
    return (16 + 2 * sqrt(n_features + n_sums)) * FLOAT32


def float32_serves_smo(magnitude: float, coef_size: float, tol: float) -> bool:
    """Whether float32 residuals are close enough for a correction or two to reach `tol`."""
    return coef_size > _LEAST_COEFFICIENT and magnitude * max(coef_size, 1) * FLOAT32 < 1.2 * tol


def float32_serves_newton(magnitude: float, coef_size: float) -> bool:
    return coef_size > _LEAST_COEFFICIENT and magnitude * max(coef_size, 1) < 2 * _MAX_NEWTON_SCALE


def typical_product_error(mean_diagonal: float, coef_norm: float) -> float:
    """Of an entry of a float32 product, whose errors are independent."""
    return 5 * FLOAT32 * mean_diagonal * coef_norm


def residual_noise(lengths: Array, magnitude: float) -> tuple[Array, float]:
    """What `certify` needs to allow for float64's own rounding in a product.

    Entry i errs by about ε·dᵢ·(2·Σ|aⱼ|·dⱼ + κ·|aᵢ|·dᵢ), for lengths d. The second term is for a
    Gaussian, whose values are at most 1 and may still be many roundings off. Returns d and κ.
    """
    largest = lengths.max() ** 2
    is_known = magnitude < np.inf and largest >= 1
    return lengths, min(float(magnitude / largest), FAR) if is_known else 1.0


def check_magnitude(magnitude: float) -> None:
    if not magnitude < _MAX_MAGNITUDE:
        raise ValueError(
            f"The kernel involves numbers of the scale {magnitude:.1e}, too large to fit "
            "in float64. Scale the features, for example with StandardScaler."
        )
