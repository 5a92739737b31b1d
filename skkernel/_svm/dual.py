"""The dual problem of every SVM, and the certificate that judges every solver.

    minimise  ½ aᵀKa − pᵀa   subject to   lower ≤ a ≤ upper,  Σa = total

The solvers work with the residual r = p − Ka, the negative gradient. At the
optimum, some intercept b has r ≤ b wherever a can rise and r ≥ b wherever it
can fall. The KKT violation is how far the two sides overlap. The duality gap is

    Σ (upperᵢ − aᵢ)·max(rᵢ − b, 0) + (aᵢ − lowerᵢ)·max(b − rᵢ, 0).

Chang and Lin, "LIBSVM: A library for support vector machines", 2011, section 4.
Problems come in batches: every array has a row for each.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from skkernel._runtime.jit import helper, jit
from skkernel._runtime.rounding import FLOAT64
from skkernel._typing import Array, Index

MAX_RELATIVE_GAP = 0.01


class DualProblem(NamedTuple):
    target: Array
    lower: Array
    upper: Array
    total: Array

    def take(self, problems: Index | int) -> DualProblem:
        return DualProblem(*(field[problems] for field in self))

    def restricted(self, variables: Array, total: Array | float) -> DualProblem:
        """A single problem on some of its variables, which must sum to `total`."""
        return DualProblem(
            self.target[variables], self.lower[variables], self.upper[variables], np.array(total)
        )

    def scaled(self, factors: Array | float) -> DualProblem:
        """With its bounds multiplied, as by C or by weights."""
        return self._replace(lower=self.lower * factors, upper=self.upper * factors)

    def repeated(self, times: int) -> DualProblem:
        return DualProblem(*(field.repeat(times, axis=0) for field in self))

    def mean_width(self) -> float:
        return (self.upper.sum() - self.lower.sum()) / self.target.size


class Point(NamedTuple):
    """For each problem: a feasible point, its residual, and a bound on the error in that.

    The residual is exact wherever a certificate has needed it.
    """

    coef: Array
    residual: Array
    error: Array

    def repeated(self, times: int) -> Point:
        return Point(*(field.repeat(times, axis=0) for field in self))

    def where(self, mask: Array, other: Point) -> Point:
        """This point for the problems in `mask`, and `other` for the rest."""
        return Point(*(_where(mask, *pair) for pair in zip(self, other, strict=True)))


@dataclass
class Solutions:
    coef: Array
    residual: Array
    error: Array
    violation: Array
    #: (primal − dual) / primal, and the primal objective. Both allow for rounding.
    gap: Array
    primal: Array
    intercept: Array
    #: How far rounding may have moved a residual.
    noise: Array
    status: Array
    n_iter: Array
    by_qp: Array
    #: The weights of the matrix's large features, if it has any and the QP has found them.
    large_weights: Array

    @property
    def point(self) -> Point:
        return Point(self.coef, self.residual, self.error)

    def holds(self, tol: Array | float) -> Array:
        return (self.violation <= tol) & (self.gap <= MAX_RELATIVE_GAP)

    def _arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]

    def take(self, problems: Index) -> Self:
        return type(self)(*(array[problems] for array in self._arrays()))

    def put(self, problems: Index, other: Self) -> None:
        for own, new in zip(self._arrays(), other._arrays(), strict=True):
            own[problems] = new

    def where(self, mask: Array, other: Self) -> Self:
        pairs = zip(self._arrays(), other._arrays(), strict=True)
        return type(self)(*(_where(mask, *pair) for pair in pairs))


def _where(mask: Array, chosen: Array, other: Array) -> Array:
    return np.where(mask if chosen.ndim == 1 else mask[:, None], chosen, other)


class Rounding(NamedTuple):
    """For each task, what `rounding.residual_noise` returns; and the count of large features."""

    lengths: Array
    excess: float
    n_large: int = 0


def certify(problem: DualProblem, point: Point, rounding: Rounding) -> Solutions:
    """Judge a feasible point by its float64 residual. The solver fills in the rest."""
    count = len(point.coef)
    results = np.empty((5, count))
    _certify(*problem[:3], point.coef, point.residual, rounding.lengths, rounding.excess, results)
    violation, gap, primal, intercept, noise = results
    blank = np.zeros(count, np.int8), np.zeros(count, np.intp), np.zeros(count, bool)
    large = np.full((count, rounding.n_large), np.nan)
    return Solutions(*point, violation, gap, primal, intercept, noise, *blank, large)


@helper
def sort_key(value: float) -> np.int64:
    """An integer that sorts as the float does. Its maximum vectorises, and a float's does not."""
    bits = np.float64(value).view(np.int64)
    return bits ^ ((bits >> 63) & (2**63 - 1))


@helper
def key_value(key: np.int64) -> float:
    return np.int64(key ^ ((key >> 63) & (2**63 - 1))).view(np.float64)


@jit
def _certify(
    target: Array,
    lower: Array,
    upper: Array,
    coef: Array,
    residual: Array,
    lengths: Array,
    excess: float,
    results: Array,
) -> None:
    for p in range(len(coef)):
        task = p * len(lengths) // len(coef)
        highest_key = lowest_key = low_key = high_key = sort_key(-np.inf)
        n_free, free_total, size, objective = 0, 0.0, 0.0, 0.0
        for i in range(coef.shape[1]):
            a, r = coef[p, i], residual[p, i]
            highest_key = max(highest_key, sort_key(r if a < upper[p, i] else -np.inf))
            lowest_key = max(lowest_key, sort_key(-r if a > lower[p, i] else -np.inf))
            # A coefficient within rounding of a bound must not pin the intercept.
            rises, falls = upper[p, i] - a > 1e-10 * abs(a), a - lower[p, i] > 1e-10 * abs(a)
            low_key = max(low_key, sort_key(r if rises else -np.inf))
            high_key = max(high_key, sort_key(-r if falls else -np.inf))
            n_free, free_total = (
                n_free + (rises & falls),
                free_total + (r if rises & falls else 0.0),
            )
            size += abs(a) * lengths[task, i]
            objective += a * (target[p, i] + r) / 2
        violation = key_value(highest_key) + key_value(lowest_key)
        low, high = key_value(low_key), -key_value(high_key)
        if n_free:
            intercept = free_total / n_free
        elif low > -np.inf and high < np.inf:
            intercept = (low + high) / 2
        else:  # one side has no weight, so nothing bounds the intercept from there
            intercept = low if low > -np.inf else high if high < np.inf else 0.0

        # Written as a sum of non-negative terms, the gap suffers no cancellation.
        gap, noise_key = 0.0, sort_key(0.0)
        for i in range(coef.shape[1]):
            a, length, slack = coef[p, i], lengths[task, i], residual[p, i] - intercept
            noise = FLOAT64 * length * (2 * size + excess * abs(a) * length)
            up, down = (upper[p, i] - a) * (slack + noise), (lower[p, i] - a) * (slack - noise)
            gap += up if up > down else down
            noise_key = max(noise_key, sort_key(noise))
        results[0, p] = 0.0 if violation <= 0 else violation
        results[1, p] = gap / (abs(objective) + gap) if gap != 0 else 0.0
        results[2, p], results[3, p], results[4, p] = (
            objective + gap,
            intercept,
            key_value(noise_key),
        )
