"""Starting points for the dual problem, from nothing or from a related solution."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skkernel._kernels.points import Array
from skkernel._kernels.stack import MatrixStack
from skkernel._runtime.jit import inlined, jit
from skkernel._solvers.dual import DualProblem, DualSolution, make_feasible

_ROUNDING = 1e-14


class Start(NamedTuple):
    """For each problem: a feasible point, its residual, and a bound on the error in that."""

    coef: Array
    residual: Array
    errors: Array

    @classmethod
    def at(cls, solutions: Sequence[DualSolution]) -> Start:
        fields = zip(*((done.coef, done.residual, done.error) for done in solutions), strict=True)
        return cls(*map(np.array, fields))

    def repeated(self, times: int) -> Start:
        return Start(*(field.repeat(times, axis=0) for field in self))

    def where(self, mask: Array, other: Start) -> Start:
        """This start for the problems in `mask`, and `other` for the rest."""
        return Start(
            np.where(mask[:, None], self.coef, other.coef),
            np.where(mask[:, None], self.residual, other.residual),
            np.where(mask, self.errors, other.errors),
        )

    def objectives(self, problem: DualProblem) -> Array:
        """The dual objectives, as maxima."""
        return np.einsum("ti,ti->t", self.coef, problem.target + self.residual) / 2


def cold_start(problem: DualProblem) -> Start:
    return Start(np.zeros(problem.target.shape), problem.target, np.zeros(len(problem.target)))


def start_near(stack: MatrixStack, problem: DualProblem, old: Start, ratio: float = 1.0) -> Start:
    """From solutions on the same stack, whose bounds were about `1 / ratio` times the new."""
    coef, change, ratios = _adapted(problem, old.coef, ratio)
    residual = old.residual - stack.apply(change)
    if ratio != 1:
        residual += (1 - ratios[:, None]) * (problem.target - old.residual)
    return Start(coef, residual, ratios * old.errors + stack.product_error(change))


def start_from(stack: MatrixStack, problem: DualProblem, guess: Array, ratio: float = 1.0) -> Start:
    """From any coefficients. Those for other data may be worse than none, and are dropped."""
    coef = _adapted(problem, guess, ratio)[0]
    start = Start(coef, problem.target - stack.apply(coef), stack.product_error(coef))
    worse = ~(start.objectives(problem) > 0)
    start.coef[worse], start.residual[worse], start.errors[worse] = 0.0, problem.target[worse], 0.0
    return start


def _adapted(problem: DualProblem, old: Array, ratio: float) -> tuple[Array, Array, Array]:
    """A feasible `coef = ratios * old + change`, with `change` and `ratios`."""
    coef, change, ratios = np.empty(old.shape), np.empty(old.shape), np.empty(len(old))
    _adapt_each(problem.lower, problem.upper, old, ratio, coef, change, ratios)
    return coef, change, ratios


@jit
def _adapt_each(
    lower: Array, upper: Array, old: Array, ratio: float, coef: Array, change: Array, ratios: Array
) -> None:
    for t in range(len(old)):
        ratios[t] = _adapt(lower[t], upper[t], old[t], ratio, coef[t], change[t])


@inlined
def _adapt(
    lower: Array, upper: Array, old: Array, ratio: float, coef: Array, change: Array
) -> float:
    n_bound = n_support = 0
    for i in range(len(old)):
        scaled = ratio * old[i]
        bound = upper[i] if scaled > 0 else lower[i]
        is_bound = (scaled != 0) & (abs(scaled - bound) <= _ROUNDING * abs(scaled))
        coef[i], n_bound = bound if is_bound else scaled, n_bound + is_bound
        n_support += scaled != 0
    if ratio > 1 and 3 * n_bound < 2 * n_support:
        ratio = 1.0  # rows at a bound follow C, but free ones hardly move
        for i in range(len(old)):
            coef[i] = old[i]
    make_feasible(lower, upper, coef)
    for i in range(len(old)):
        difference = coef[i] - ratio * old[i]
        change[i] = difference if abs(difference) > _ROUNDING * abs(coef[i]) else 0.0
    return ratio
