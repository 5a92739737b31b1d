"""Starting points for the dual problem, from nothing or from a related solution."""

import numpy as np

from skkernel._runtime.jit import jit
from skkernel._svm.dual import DualProblem, Point
from skkernel._svm.stack import MatrixStack
from skkernel._typing import Array

_ROUNDING = 1e-14


def cold_start(stack: MatrixStack, problem: DualProblem) -> Point:
    zeros = np.zeros(problem.target.shape)
    if not problem.total.any():
        return Point(zeros, problem.target, np.zeros(len(zeros)))
    return _at(stack, problem, feasible(problem, zeros))


def start_near(stack: MatrixStack, problem: DualProblem, old: Point, ratio: float = 1.0) -> Point:
    """From solutions on the same stack, whose bounds were about `1 / ratio` times the new."""
    coef, change, ratios = _adapted(problem, old.coef, ratio)
    residual = old.residual - stack.apply(change)
    if ratio != 1:
        residual += (1 - ratios[:, None]) * (problem.target - old.residual)
    return Point(coef, residual, ratios * old.error + stack.product_error(change))


def start_from(
    stack: MatrixStack, problem: DualProblem, guess: Array, otherwise: Point, ratio: float = 1.0
) -> Point:
    """From any coefficients, where they are better than the point `otherwise`."""
    start = _at(stack, problem, feasible(problem, guess, ratio))
    new, old = (np.vecdot(at.coef, problem.target + at.residual) for at in (start, otherwise))
    return start.where(new > old, otherwise)


def feasible(problem: DualProblem, guess: Array, ratio: float = 1.0) -> Array:
    """A point near `guess` that meets the constraints."""
    coef = _adapted(problem, guess, ratio)[0] if guess.any() else guess.copy()
    if problem.total.any():
        # Shrinking cannot raise a sum, so rows are filled, in a scattered order.
        order = np.random.default_rng(0).permutation(coef.shape[1])
        room = (problem.upper - coef)[:, order]
        missing = (problem.total - coef.sum(axis=1))[:, None] - (room.cumsum(axis=1) - room)
        filled = coef[:, order] + missing * (missing > _ROUNDING * problem.total[:, None])
        coef[:, order] = np.minimum(filled, problem.upper[:, order])
    return coef


def _at(stack: MatrixStack, problem: DualProblem, coef: Array) -> Point:
    return Point(coef, problem.target - stack.apply(coef), stack.product_error(coef))


def _adapted(problem: DualProblem, old: Array, ratio: float) -> tuple[Array, Array, Array]:
    """`coef = ratios * old + change` within the bounds and the total, `change` and `ratios`."""
    coef, change, ratios = np.empty(old.shape), np.empty(old.shape), np.empty(len(old))
    _adapt(problem.lower, problem.upper, problem.total, old, ratio, coef, change, ratios)
    return coef, change, ratios


@jit
def _adapt(
    lower: Array,
    upper: Array,
    total: Array,
    old: Array,
    ratio: float,
    coef: Array,
    change: Array,
    ratios: Array,
) -> None:
    variables = range(old.shape[1])
    for p in range(len(old)):
        n_bound = n_support = 0
        for i in variables:
            scaled = ratio * old[p, i]
            bound = upper[p, i] if scaled > 0 else lower[p, i]
            is_bound = (scaled != 0) & (abs(scaled - bound) <= _ROUNDING * abs(scaled))
            coef[p, i] = bound if is_bound else scaled
            n_bound, n_support = n_bound + is_bound, n_support + (scaled != 0)
        stays = ratio > 1 and 3 * n_bound < 2 * n_support  # bound rows follow C; free ones hardly
        ratios[p], excess, size = 1.0 if stays else ratio, -total[p], abs(total[p])
        for i in variables:
            a = old[p, i] if stays else coef[p, i]
            coef[p, i] = lower[p, i] if a < lower[p, i] else upper[p, i] if a > upper[p, i] else a
            excess, size = excess + coef[p, i], size + abs(coef[p, i])

        # The side in excess shrinks, so no row becomes a support row. Rows at a bound are
        # likely to stay there, so the free ones give way first.
        side = 1.0 if excess > 0 else -1.0
        for bound_too in range(2):
            mass = 0.0
            for i in variables:
                a = coef[p, i]
                is_free = (a > lower[p, i]) & (a < upper[p, i])
                change[p, i] = a if (side * a > 0) & (is_free | (bound_too == 1)) else 0.0
                mass += change[p, i]
            share = excess / mass if mass != 0 and side * excess > 1e-15 * size else 0.0
            share = share if share < 1 else 1.0
            for i in variables:
                coef[p, i] -= share * change[p, i]
            excess -= share * mass
        for i in variables:
            difference = coef[p, i] - ratios[p] * old[p, i]
            change[p, i] = difference if abs(difference) > _ROUNDING * abs(coef[p, i]) else 0.0
