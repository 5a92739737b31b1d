"""What the primal logistic solver asks of the data: sums over its rows.

Their sizes do not depend on the number of rows, and they add up over any split of
the rows, so those may be in memory or in partitions on other machines. Weights have
shape (scores, features + 1), with the intercept last.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from skkernel._logistic.hessian import Blocks, Curvature
from skkernel._logistic.loss import LogisticLoss, LossAt
from skkernel._operators.features import FeatureMatrix
from skkernel._runtime import hardware
from skkernel._runtime.threads import slices
from skkernel._typing import Array

Sums = list[Array]
Summand = Callable[[FeatureMatrix, LogisticLoss], Sums]

_FEATURE_VALUES_AT_ONCE = 2**23


class Data(Protocol):
    @property
    def size(self) -> int: ...

    @property
    def matrix(self) -> FeatureMatrix:
        """Some of the rows, or all. It gives the shapes and costs of the features."""

    def sum(self, summand: Summand) -> Sums: ...

    def thinned(self, stride: int) -> Data:
        """Every `stride`-th row, weighted to stand for the others."""


@dataclass(frozen=True)
class InMemory:
    matrix: FeatureMatrix
    loss: LogisticLoss

    @property
    def size(self) -> int:
        return self.matrix.size

    def sum(self, summand: Summand) -> Sums:
        return summand(self.matrix, self.loss)

    def thinned(self, stride: int) -> InMemory:
        if stride == 1:
            return self
        loss = replace(self.loss[::stride], costs=stride * self.loss.costs[::stride])
        return InMemory(self.matrix.view(slice(None, None, stride)), loss)


def add(*parts: Sums) -> Sums:
    return [sum(terms[1:], terms[0]) for terms in zip(*parts, strict=True)]


def derivatives(data: Data, weights: Array) -> Sums:
    """The loss's gradient in the weights, its value, and its Hessian in the intercepts."""
    return data.sum(partial(_scan, weights, _derivative_terms))


def dual_sums(data: Data, weights: Array, shift: Array) -> Sums:
    """Σ αᵢ (zᵢ, 1) and the loss's share of the gap, for α = −loss′ − W·shift."""
    return data.sum(partial(_scan, weights, partial(_dual_terms, shift)))


def _derivative_terms(at: LossAt) -> tuple[Array, Sums]:
    return at.gradient, [np.array(at.value), at.total_curvature()]


def _dual_terms(shift: Array, at: LossAt) -> tuple[Array, Sums]:
    dual = at.dual_point(shift)
    if dual is None:
        return at.gradient, [np.array(np.inf)]
    return dual.coef, [np.array(at.divergence(dual))]


def _scan(
    weights: Array,
    terms: Callable[[LossAt], tuple[Array, Sums]],
    matrix: FeatureMatrix,
    loss: LogisticLoss,
) -> Sums:
    """One pass. `terms` gives values to sum against (z, 1), and sums of its own."""
    coef = matrix.to_basis(weights[:, :-1])

    def on_chunk(part: slice) -> Sums:
        basis = matrix.basis(part)
        values, others = terms(
            loss[part].at(np.add((basis @ coef.T).T, weights[:, -1:], order="C"))
        )
        return [values @ basis, values.sum(axis=1), *others]

    on_basis, on_ones, *others = matrix.sum_chunks(
        on_chunk, add, matrix.size, hardware.SCORE * len(coef)
    )
    return [np.column_stack([matrix.whiten(on_basis), on_ones]), *others]


def sampled_hessian(
    weights: Array,
    kind: Blocks,
    quantum: Array,
    fit_intercept: bool,
    in_float32: bool,
    matrix: FeatureMatrix,
    loss: LogisticLoss,
) -> Sums:
    """The blocks of the loss's Hessian, from a row for each `quantum` of curvature."""
    scores = np.add(matrix.evaluate(weights[:, :-1]), weights[:, -1:], order="C")
    curvature = Curvature.of(loss.at(scores), kind)
    masses = curvature.masses()
    # Half the draws favour the rows that no others could stand for.
    shares = masses * matrix.leverages(masses) + 1e-300
    shares *= (masses.sum(axis=1) / shares.sum(axis=1))[:, None]
    chances = np.minimum((masses + shares) / 2 / quantum[:, None], 1.0)
    drawn = np.diff(np.floor(np.cumsum(chances, axis=1) + 0.5), prepend=0.0) > 0
    factors = np.divide(1.0, chances, out=np.zeros_like(chances), where=drawn)
    rows = np.flatnonzero(drawn.any(axis=0))

    matrix, dtype = (
        (matrix.with_float32_features(), np.float32) if in_float32 else (matrix, np.float64)
    )

    def blocks(part: slice) -> Array:
        features = np.ones((len(rows[part]), matrix.rank + fit_intercept), dtype)
        matrix.features(rows[part], out=features[:, : matrix.rank])
        return curvature.scaled(factors, rows[part]).blocks(features)

    parts = slices(len(rows) or 1, _FEATURE_VALUES_AT_ONCE // (matrix.rank + 1) + 1)
    return [sum(map(blocks, parts[1:]), blocks(parts[0]))]
