"""Logistic regression on explicit features Z, in the weights w.

    minimise  J = ½‖w‖² + loss(Z w + b)

L-BFGS, preconditioned by a Hessian that is sampled where the loss has curvature.
It sees the data only through sums over blocks of rows, whose sizes do not depend
on the number of rows, so the blocks may be in memory or on other machines.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from skkernel._kernels.features import FeatureMatrix
from skkernel._kernels.points import Array
from skkernel._runtime.threads import check_cancelled, slices
from skkernel._solvers.hessian import Curvature, Hessian, centred
from skkernel._solvers.logistic import OBJECTIVE_NOISE, GapRule, LogisticSolution
from skkernel._solvers.loss import LogisticLoss, LossAt, balancing_shift
from skkernel._solvers.result import Status, Stopping

import os

E = lambda k, d: float(os.environ.get(k, d))
_MEMORY = 20
_SAMPLES_PER_WEIGHT = E("SW", 20)
_MAX_COUPLED_ORDER = 3000
_MAX_FRUITLESS_ROUNDS = 30

Sums = list[Array]
Summand = Callable[[FeatureMatrix, LogisticLoss], Sums]


class Data(Protocol):
    """Training rows, wherever they are."""

    size: int
    #: Some of the rows, or all; it gives the shapes and costs of the features.
    matrix: FeatureMatrix

    def sum(self, summand: Summand) -> Sums: ...


@dataclass(frozen=True)
class InMemory:
    matrix: FeatureMatrix
    loss: LogisticLoss
    size: int

    def sum(self, summand: Summand) -> Sums:
        return summand(self.matrix, self.loss)


def add(*parts: Sums) -> Sums:
    return [sum(terms[1:], terms[0]) for terms in zip(*parts, strict=True)]


def _scan(
    weights: Array,
    term: Callable[[LossAt], tuple[Array, Sums]],
    matrix: FeatureMatrix,
    loss: LogisticLoss,
) -> Sums:
    """One pass. `term` gives a value for each row, summed against (z, 1), and other sums."""
    coef = matrix.to_basis(weights[:, :-1]).T

    def on_chunk(part: slice) -> Sums:
        basis = matrix.basis(part)
        values, others = term(
            LossAt(loss[part], np.add((basis @ coef).T, weights[:, -1:], order="C"))
        )
        return [values @ basis, values.sum(axis=1), *others]

    on_basis, on_ones, *others = add(*matrix.map_chunks(on_chunk, matrix.size))
    return [np.column_stack([matrix.whiten(on_basis), on_ones]), *others]


def _gradient_term(at: LossAt) -> tuple[Array, Sums]:
    return at.gradient, [np.float64(at.value), at.total_curvature()]


def _dual_term(shift: Array, at: LossAt) -> tuple[Array, Sums]:
    dual = at.dual_point(shift)
    if dual is None:
        return at.gradient, [np.float64(np.inf)]
    return dual.coef, [np.float64(at.divergence(dual))]


def _sampled_blocks(
    weights: Array,
    coupled: bool,
    quantum: Array,
    fit_intercept: bool,
    matrix: FeatureMatrix,
    loss: LogisticLoss,
) -> Sums:
    """The Hessian's blocks from about one row for each `quantum` of curvature."""
    scores = np.add(matrix.evaluate(weights[:, :-1]), weights[:, -1:], order="C")
    curvature = Curvature.of(LossAt(loss, scores), coupled)
    chances = np.minimum(curvature.strengths() / quantum[:, None], 1.0)
    drawn = np.diff(np.floor(np.cumsum(chances, axis=1) + 0.5), prepend=0.0) > 0
    factors = np.divide(1.0, chances, out=np.zeros_like(chances), where=drawn)
    rows = np.flatnonzero(drawn.any(axis=0))
    total = None
    for part in slices(len(rows) or 1, max(2**23 // (matrix.rank + 1), 512)):
        features = matrix.features(rows[part])
        if fit_intercept:
            features = np.column_stack([features, np.ones(len(features))])
        blocks = curvature.scaled(factors, rows[part]).blocks(features)
        total = blocks if total is None else np.add(total, blocks, out=total)
    return [total]


class _Iterate:
    """Weights with the intercept as their last column, and J's derivatives there."""

    def __init__(self, data: Data, weights: Array, fit_intercept: bool) -> None:
        self.weights = weights
        self.gradient, value, self.curvature = data.sum(
            partial(_scan, weights, _gradient_term)
        )
        self.gradient[:, :-1] += weights[:, :-1]
        self.gradient[:, -1] *= fit_intercept
        self.objective = float(value + np.square(weights[:, :-1]).sum() / 2)


def solve_primal_logistic(
    data: Data,
    starts: list[Array],
    fit_intercept: bool,
    rule: GapRule,
    stopping: Stopping,
) -> LogisticSolution:
    """Solve from the best of `starts`, each of shape (scores, features + 1)."""
    at = min(
        (_Iterate(data, start, fit_intercept) for start in starts),
        key=lambda at: at.objective,
    )
    n_scores, width = len(at.weights), data.matrix.rank + fit_intercept
    history: deque[tuple[Array, Array]] = deque(maxlen=_MEMORY)
    pass_cost = 1e5 + data.size * (
        data.matrix.row_cost * (1 + n_scores / 16) + 30 * n_scores
    )
    n_samples = max(
        _SAMPLES_PER_WEIGHT * width, pass_cost / (0.012 * width**2 * n_scores + 1)
    )
    hessian, formed_at, formed_curvature = None, 0, at.curvature
    n_iter, fruitless_rounds, least_norm, gap = 0, 0, np.inf, np.inf
    while True:
        check_cancelled()
        norm = np.square(at.gradient).sum() / 2
        fruitless_rounds = 0 if norm < least_norm / 2 else fruitless_rounds + 1
        least_norm = min(norm, least_norm) if not fruitless_rounds else least_norm
        stopping.report(norm, rule.target(at.objective))
        is_last = n_iter >= stopping.max_iter
        stalled = fruitless_rounds > _MAX_FRUITLESS_ROUNDS
        if (
            (
                n_iter
                and np.square(at.gradient[:, :-1]).sum() / 2
                <= rule.target(at.objective)
            )
            or is_last
            or stalled
        ):
            gap = _gap(data, at, fit_intercept)
            if gap <= rule.target(at.objective) or is_last or stalled:
                status = rule.outcome(
                    gap, at.objective, Status.MAX_ITER if is_last else Status.STALLED
                )
                return LogisticSolution(
                    at.weights[:, :-1],
                    at.weights[:, -1],
                    gap / at.objective,
                    status,
                    n_iter,
                )

        drift = np.abs(np.log(np.trace(at.curvature) / np.trace(formed_curvature)))
        age = n_iter - formed_at
        if hessian is None or drift * age > E("DR", 0.7) or age > max(formed_at, 25):
            order = n_scores * width
            coupled_cost = 0.012 * min(data.size, n_samples * n_scores) * order**2
            coupled = (
                n_scores > 1
                and order <= _MAX_COUPLED_ORDER
                and coupled_cost < (E("PC", 5) + n_iter / 2) * pass_cost
            )
            totals = (
                np.trace(at.curvature)[None] / n_scores
                if coupled
                else at.curvature.diagonal()
            )
            quantum = totals / (n_samples * (1 + n_iter // 25) ** 2) + 1e-300
            (blocks,) = data.sum(
                partial(_sampled_blocks, at.weights, coupled, quantum, fit_intercept)
            )
            hessian, formed_at, formed_curvature = (
                Hessian(blocks, n_scores, fit_intercept),
                n_iter,
                at.curvature,
            )
            history.clear()

        direction = np.zeros_like(at.weights)
        direction[:, :width] = -_inverse_hessian_times(
            at.gradient[:, :width], hessian, history
        )
        following = _line_search(data, at, direction, fit_intercept)
        step, change = (
            (following.weights - at.weights)[:, :width],
            (following.gradient - at.gradient)[:, :width],
        )
        if np.vdot(step, change) > 0:
            history.append((step, change))
        if following.objective < at.objective * (1 - 1e-9):
            fruitless_rounds = 0
        at, n_iter = following, n_iter + 1
        if os.environ.get("V"):
            print(n_iter, formed_at, coupled, at.objective, norm)


def _inverse_hessian_times(
    gradient: Array, hessian: Hessian, history: deque[tuple[Array, Array]]
) -> Array:
    """The two loops of L-BFGS, around a solve with the sampled Hessian."""
    vector, shares = gradient.copy(), []
    for step, change in reversed(history):
        shares.append(np.vdot(step, vector) / np.vdot(step, change))
        vector -= shares[-1] * change
    vector = centred(hessian.solve(vector))
    if history and len(hessian.factors) > 1:
        # Separate blocks misjudge the scale; the last step measures by how much.
        step, change = history[-1]
        vector *= np.vdot(step, change) / np.vdot(change, hessian.solve(change))
    for step, change in history:
        vector += (
            shares.pop() - np.vdot(change, vector) / np.vdot(step, change)
        ) * step
    return vector


def _line_search(
    data: Data, at: _Iterate, direction: Array, fit_intercept: bool
) -> _Iterate:
    slope, length = np.vdot(at.gradient, direction), 1.0
    for _ in range(30):
        trial = _Iterate(data, at.weights + length * direction, fit_intercept)
        rise = trial.objective - at.objective
        if rise <= 1e-4 * length * slope + OBJECTIVE_NOISE * at.objective:
            return trial
        # The minimum of the parabola through what is known, within safe limits.
        length *= min(max(-length * slope / (2 * (rise - length * slope)), 0.05), 0.5)
    return at


def _gap(data: Data, at: _Iterate, fit_intercept: bool) -> float:
    """The gap to the dual point −loss′, shifted so that it sums to zero."""
    shift = balancing_shift(at.curvature, -at.gradient[:, -1])
    dual_weights, divergence = data.sum(
        partial(_scan, at.weights, partial(_dual_term, shift))
    )
    gap = np.square(at.weights - dual_weights)[:, :-1].sum() / 2 + divergence
    return float(min(gap, at.objective))  # the latter is the gap to α = 0
