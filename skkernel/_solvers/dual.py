"""The dual problem of both SVMs, and the certificate that judges every solver.

    minimise  ½ aᵀKa − pᵀa   subject to   lower ≤ a ≤ upper,  Σa = 0

The solvers work with the residual r = p − Ka, the negative gradient. At the
optimum, some intercept b has r ≤ b wherever a can rise and r ≥ b wherever it
can fall. The KKT violation is how far the two sides overlap.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skkernel._kernels.points import Array
from skkernel._runtime.jit import inlined, jit
from skkernel._solvers.result import Status
from skkernel._solvers.smo_loops import extremes

MAX_RELATIVE_GAP = 0.01


class DualProblem(NamedTuple):
    """One problem, or a batch of them with one in each row of the arrays."""

    target: Array
    lower: Array
    upper: Array

    def subset(self, rows: Array | slice | int | None) -> DualProblem:
        return DualProblem(self.target[rows], self.lower[rows], self.upper[rows])

    def scaled(self, factors: Array | float) -> DualProblem:
        """The problem with its bounds multiplied, as by C or by weights."""
        return DualProblem(self.target, self.lower * factors, self.upper * factors)

    def repeated(self, times: int) -> DualProblem:
        return DualProblem(*(field.repeat(times, axis=0) for field in self))

    def mean_width(self) -> float:
        return (self.upper.sum() - self.lower.sum()) / (self.target.size or 1)


@jit
def make_feasible(lower: Array, upper: Array, coef: Array) -> None:
    """Move `coef` to a nearby point that meets the constraints, with no new support rows."""
    excess = size = 0.0
    for i in range(len(coef)):
        coef[i] = min(max(coef[i], lower[i]), upper[i])
        excess, size = excess + coef[i], size + abs(coef[i])
    side = 1.0 if excess > 0 else -1.0
    # Rows at a bound are likely to stay there, so the free ones give way first.
    for bound_too in range(2):
        if side * excess <= 1e-15 * size:
            return
        gives_way, mass = np.empty(len(coef)), 0.0
        for i in range(len(coef)):
            is_free = (coef[i] > lower[i]) & (coef[i] < upper[i])
            gives_way[i] = coef[i] if (side * coef[i] > 0) & (is_free | bound_too) else 0.0
            mass += gives_way[i]
        share = min(excess / mass, 1.0) if mass else 0.0
        for i in range(len(coef)):
            coef[i] -= share * gives_way[i]
        excess -= share * mass


class Certificate(NamedTuple):
    violation: float
    #: (primal − dual) / primal
    gap: float
    intercept: float
    #: The dual objective as a maximum, pᵀa − ½ aᵀKa.
    objective: float

    def holds(self, tol: float) -> bool:
        return self.violation <= tol and self.gap <= MAX_RELATIVE_GAP


@dataclass(frozen=True)
class DualSolution:
    coef: Array
    residual: Array
    #: A bound on the error in `residual`, which is exact wherever the certificate needs it.
    error: float
    certificate: Certificate
    status: Status
    n_iter: int
    solver: str


def certify(problem: DualProblem, coef: Array, residual: Array) -> Certificate:
    """Judge a feasible `coef`, given its float64 residual."""
    return certify_each(problem.subset(None), coef[None], residual[None])[0]


def certify_each(batch: DualProblem, coef: Array, residual: Array) -> list[Certificate]:
    fields = np.empty((len(coef), 4))
    _certify_each(*batch, coef, residual, fields)
    return [Certificate(*row) for row in fields.tolist()]


@jit
def _certify_each(
    target: Array, lower: Array, upper: Array, coef: Array, residual: Array, fields: Array
) -> None:
    for t, row in enumerate(fields):
        row[0], row[1], row[2], row[3] = _certify(
            target[t], lower[t], upper[t], coef[t], residual[t]
        )


@inlined
def _certify(
    target: Array, lower: Array, upper: Array, coef: Array, residual: Array
) -> tuple[float, float, float, float]:
    highest, lowest = extremes(lower, upper, coef, residual)
    n_free, free_total, snapped = 0, 0.0, np.empty(len(coef))
    for i in range(len(coef)):
        # A coefficient within rounding of a bound must not pin the intercept.
        bound = upper[i] if coef[i] > 0 else lower[i]
        snapped[i] = bound if abs(bound - coef[i]) <= 1e-10 * abs(coef[i]) else coef[i]
        is_free = (snapped[i] > lower[i]) & (snapped[i] < upper[i])
        n_free, free_total = n_free + is_free, free_total + (residual[i] if is_free else 0.0)
    if n_free:
        intercept = free_total / n_free
    else:
        low, high = extremes(lower, upper, snapped, residual)
        if low > -np.inf and high < np.inf:
            intercept = (low + high) / 2
        else:  # one side has no weight, so nothing bounds the intercept from there
            intercept = low if low > -np.inf else high if high < np.inf else 0.0

    # Written as a sum of non-negative terms, the gap suffers no cancellation.
    gap, objective = 0.0, 0.0
    for i in range(len(coef)):
        slack = residual[i] - intercept
        gap += ((upper[i] if slack > 0 else lower[i]) - coef[i]) * slack
        objective += coef[i] * (target[i] + residual[i]) / 2
    relative_gap = gap / (abs(objective) + gap) if gap != 0 else 0.0
    return max(highest - lowest, 0.0), relative_gap, intercept, objective
