"""A low-rank factor of a kernel matrix, by randomly pivoted Cholesky.

A pivot i is drawn in proportion to what is left of Kᵢᵢ, and K loses K[:, i]·K[i] / Kᵢᵢ.
Chen, Epperly, Tropp and Webber, "Randomly pivoted Cholesky: Practical approximation of a
kernel matrix with few entry evaluations", 2022. Pivots are drawn a block at a time here.
"""

import numpy as np
from scipy.linalg import lapack

from skkernel._operators.errors import IndefiniteKernelError
from skkernel._operators.matrix import DirectMatrix
from skkernel._runtime.linalg import product
from skkernel._typing import Array

_BLOCK = 64
# What is left of a row below this share of its diagonal is mostly rounding error.
_EXPLAINED = 1e-10
# Rounding in a float32 Gram matrix stays above this.
_NEGATIVE = -1e-4


class PivotedCholesky:
    """`K ≈ factorᵀ factor + diag(remainder)`, exact on the rows `pivots`."""

    def __init__(self, matrix: DirectMatrix, rng: np.random.Generator, method: str) -> None:
        """`method` names the user of the factor, should the matrix prove indefinite."""
        self.matrix, self.rng, self.method = matrix, rng, method
        self.diagonal = matrix.diagonal()
        if (self.diagonal < 0).any():
            raise IndefiniteKernelError(method)
        self.remainder = self.diagonal.copy()
        self.pivots = np.empty(0, dtype=np.intp)
        self._storage = np.empty((0, matrix.size))

    @property
    def rank(self) -> int:
        return len(self.pivots)

    @property
    def factor(self) -> Array:
        return self._storage[: self.rank]

    def reserve(self, rank: int) -> None:
        if rank > len(self._storage):
            # By column, because users gather the columns of a few training rows.
            storage = np.empty((rank, self.matrix.size), order="F")
            storage[: self.rank] = self.factor
            self._storage = storage

    def extend(self, rank: int, importance: Array) -> None:
        """Add pivots until there are `rank`, or nothing is left to explain."""
        self.reserve(rank)
        while self.rank < rank and self.remainder.any():
            drawn = self.draw(min(rank - self.rank, _BLOCK), importance)
            self.eliminate(drawn, self.unexplained(drawn))

    def draw(self, count: int, importance: Array) -> Array:
        """Rows drawn in proportion to `importance` times what is left to explain."""
        candidates = self.remainder.nonzero()[0]
        odds = self.remainder[candidates] / self.remainder.max()
        odds *= importance[candidates] / (importance.max() or 1.0) + 1e-12
        clocks = self.rng.exponential(size=len(odds)) / odds
        return candidates[np.argsort(clocks)[:count]]

    def unexplained(self, drawn: Array) -> Array:
        """The rows `drawn` of `K − factorᵀ factor`."""
        rows = self.matrix.kernel_rows(drawn)
        rows -= product(self.factor[:, drawn].T, self.factor)
        return rows

    def eliminate(self, drawn: Array, rows: Array) -> None:
        """Make pivots of `drawn`, given their `unexplained` rows."""
        scale = np.sqrt(self.diagonal[drawn])
        # Rows drawn together may explain each other; LAPACK's pivoting drops those.
        lower, order, n_kept, _ = lapack.dpstrf(
            rows[:, drawn] / np.outer(scale, scale), tol=_EXPLAINED, lower=True
        )
        kept = order[:n_kept] - 1
        if n_kept:
            inverse = lapack.dtrtri(np.tril(lower[:n_kept, :n_kept]), lower=True)[0]
            new = product(inverse / scale[kept], rows[kept])
            self._storage[self.rank : self.rank + n_kept] = new
            self.pivots = np.concatenate([self.pivots, drawn[kept]])
            self.remainder -= np.einsum("ij,ij->j", new, new)
        if self.remainder.min() < _NEGATIVE * self.diagonal.max():
            raise IndefiniteKernelError(self.method)
        self.remainder[drawn] = 0.0
        self.remainder[self.remainder < 10 * _EXPLAINED * self.diagonal] = 0.0
