"""The Hessian of logistic regression on explicit features: I + Σ Wᵢ ⊗ zᵢ zᵢᵀ.

Both logistic solvers precondition with it. With several classes, `Blocks` says how much
of it is formed.
"""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from skkernel._logistic.loss import LossAt
from skkernel._runtime import hardware
from skkernel._runtime.linalg import cholesky_solve, ridged_cholesky
from skkernel._runtime.threads import parallel_map, slices
from skkernel._typing import Array


class Blocks(Enum):
    #: The whole Hessian, with the coupling between classes.
    COUPLED = auto()
    #: A block for each class.
    SEPARATE = auto()
    #: The mean of those, which serves every class.
    SHARED = auto()

    def totals(self, by_class: Array) -> Array:
        """What each block gets of a quantity that each class has."""
        if self is Blocks.SEPARATE:
            return by_class
        return (np.sum if self is Blocks.COUPLED else np.mean)(by_class, axis=0, keepdims=True)


@dataclass(frozen=True)
class Curvature:
    """Wᵢ = diag(diagonalᵢ) − couplingᵢ couplingᵢᵀ for each row i."""

    diagonal: Array
    coupling: Array | None

    @classmethod
    def of(cls, loss: LossAt, kind: Blocks, remainder: Array | float = 0.0) -> Curvature:
        """The loss's curvature, damped to W (I + remainder·W)⁻¹."""
        coupled = kind is Blocks.COUPLED and len(loss.scores) > 1
        diagonal = loss.costs * loss.p if coupled else kind.totals(loss.curvature_diagonal())
        diagonal = diagonal / (1 + remainder * diagonal)
        return cls(diagonal, diagonal / np.sqrt(diagonal.sum(axis=0) + 1e-300) if coupled else None)

    def times(self, change: Array) -> Array:
        product = self.diagonal * change
        if self.coupling is not None:
            product -= self.coupling * (self.coupling * change).sum(axis=0)
        return product

    def masses(self) -> Array:
        """How much each row adds to each block."""
        if self.coupling is None:
            return self.diagonal
        return np.maximum((self.diagonal - self.coupling**2).sum(axis=0, keepdims=True), 0)

    def scaled(self, factors: Array, rows: Array | slice = slice(None)) -> Curvature:
        """The given rows, each multiplied by its factor for each block."""
        factors = factors[:, rows]
        coupling = None if self.coupling is None else self.coupling[:, rows] * np.sqrt(factors)
        return Curvature(self.diagonal[:, rows] * factors, coupling)

    def blocks(self, features: Array) -> Array:
        """Σ Wᵢ ⊗ zᵢ zᵢᵀ, as a stack of diagonal blocks. Rows of zero weight are free."""
        width = features.shape[1]

        def gram(job: tuple[int, Array]) -> Array:
            score, rows = job
            scaled = features[rows]
            scaled *= np.sqrt(self.diagonal[score, rows], dtype=features.dtype)[:, None]
            return scaled.T @ scaled

        blocks = np.zeros((len(self.diagonal), width, width))
        jobs = [
            (score, rows[part])
            for score, rows in enumerate(map(np.flatnonzero, self.diagonal))
            for part in slices(len(rows), min(max(len(rows) // 4 + 1, width, 512), 8192))
        ]
        cost = hardware.GRAM_ENTRY * np.count_nonzero(self.diagonal) * width**2
        for batch in slices(len(jobs), 8):
            grams = parallel_map(gram, jobs[batch], cost * min(8 / len(jobs), 1))
            for (score, _), block in zip(jobs[batch], grams, strict=True):
                blocks[score] += block
        if self.coupling is None:
            return blocks

        coupling, order = self.coupling.T.astype(features.dtype), len(blocks) * width

        def coupled_gram(rows: Array) -> Array:
            stacked = (coupling[rows, :, None] * features[rows, None, :]).reshape(len(rows), order)
            return stacked.T @ stacked

        whole = np.zeros((order, order))
        rows = np.flatnonzero(self.diagonal.any(axis=0))
        parts = [rows[part] for part in slices(len(rows), min(len(rows) // 2 + 1, 2048))]
        for batch in slices(len(parts), 2):
            whole -= sum(
                parallel_map(coupled_gram, parts[batch], hardware.GRAM_ENTRY * len(rows) * order**2)
            )
        for part, block in zip(slices(order, width or 1), blocks, strict=False):
            whole[part, part] += block
        return whole[None]


class Hessian:
    """Factorised from `Curvature.blocks`. An intercept is the last feature."""

    def __init__(self, blocks: Array, width: int, fit_intercept: bool) -> None:
        order = self.order = blocks.shape[1]
        self.width, penalty = width, np.ones((order // (width or 1), width))
        if fit_intercept:
            penalty[:, -1] = 0.0
        intercepts = np.flatnonzero(penalty == 0)
        if len(intercepts) > 1:
            # Softmax ignores a shift of all intercepts; give that direction curvature.
            blocks[0, intercepts[:, None], intercepts] += blocks[0, intercepts, intercepts].min()
        diagonal = np.arange(order)
        blocks[:, diagonal, diagonal] += penalty.ravel()

        def factorise(block: Array) -> None:
            block[:] = ridged_cholesky(block).T

        parallel_map(factorise, list(blocks), hardware.GRAM_ENTRY / 2 * len(blocks) * order**3)
        self.factors = blocks.swapaxes(1, 2)

    def ignores_coupling(self, n_scores: int) -> bool:
        return n_scores > 1 and self.order == self.width

    def solve(self, rhs: Array) -> Array:
        if not rhs.size:
            return rhs
        parts = zip(self.factors, rhs.reshape(len(self.factors), -1, self.order), strict=True)
        return np.array([cholesky_solve(factor, own.T).T for factor, own in parts]).reshape(
            rhs.shape
        )


def centred(direction: Array) -> Array:
    """Without a shift common to all classes, which softmax ignores."""
    return direction if len(direction) == 1 else direction - direction.mean(axis=0)
