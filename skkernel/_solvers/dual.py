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
from skkernel._runtime.jit import jit
from skkernel._solvers.result import Status
from skkernel._solvers.smo_loops import extremes

MAX_RELATIVE_GAP = 0.01


class DualProblem(NamedTuple):
    target: Array
    lower: Array
    upper: Array

    def subset(self, rows: Array) -> "DualProblem":
        return DualProblem(self.target[rows], self.lower[rows], self.upper[rows])

    def scaled(self, factors: Array | float) -> "DualProblem":
        """The problem with its bounds multiplied, as by C or by weights."""
        return DualProblem(self.target, self.lower * factors, self.upper * factors)

    def feasible(self, coef: Array) -> Array:
        """A point near `coef` that meets the constraints, with no new support rows."""
        coef = np.clip(coef, self.lower, self.upper)
        excess = coef.sum()
        if abs(excess) <= 1e-15 * np.abs(coef).sum():
            return coef
        heavy = coef * excess > 0
        # Rows at a bound are likely to stay there, so the free ones give way first.
        for side in (heavy & (coef > self.lower) & (coef < self.upper), heavy):
            mass = coef[side].sum()
            share = min(excess / mass, 1.0) if mass else 0.0
            coef[side] *= 1 - share
            excess -= share * mass
            if 0 < share < 1:
                break
        return coef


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
    certificate: Certificate
    status: Status
    n_iter: int
    solver: str


def certify(problem: DualProblem, coef: Array, residual: Array) -> Certificate:
    """Judge a feasible `coef`, given its float64 residual."""
    highest, lowest = extremes(problem.lower, problem.upper, coef, residual)
    return Certificate(*_certify(*problem, coef, residual, highest, lowest))


@jit
def _certify(
    target: Array,
    lower: Array,
    upper: Array,
    coef: Array,
    residual: Array,
    highest: float,
    lowest: float,
) -> tuple[float, float, float, float]:
    n_free, free_total = 0, 0.0
    for i in range(len(coef)):
        # A coefficient within rounding of a bound must not pin the intercept.
        if min(coef[i] - lower[i], upper[i] - coef[i]) > 1e-12 * abs(coef[i]):
            n_free += 1
            free_total += residual[i]
    if n_free:
        intercept = free_total / n_free
    elif highest > -np.inf and lowest < np.inf:
        intercept = (highest + lowest) / 2
    else:  # one side has no weight, so nothing bounds the intercept from there
        intercept = highest if highest > -np.inf else lowest if lowest < np.inf else 0.0

    # Written as a sum of non-negative terms, the gap suffers no cancellation.
    gap, objective = 0.0, 0.0
    for i in range(len(coef)):
        slack = residual[i] - intercept
        gap += ((upper[i] if slack > 0 else lower[i]) - coef[i]) * slack
        objective += coef[i] * (target[i] + residual[i]) / 2
    relative_gap = gap / (abs(objective) + gap) if gap != 0 else 0.0
    return max(highest - lowest, 0.0), relative_gap, intercept, objective
