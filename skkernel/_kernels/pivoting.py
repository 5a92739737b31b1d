"""A low-rank factor of a kernel matrix, by randomly pivoted Cholesky."""

import numpy as np
from scipy.linalg import lapack

from skkernel._kernels.features import LinearMatrix
from skkernel._kernels.linalg import product
from skkernel._kernels.matrix import ComputedMatrix
from skkernel._kernels.points import Array

_BLOCK = 64
# What is left of a row below this share of its diagonal is mostly rounding error.
_EXPLAINED = 1e-10
# Rounding in a float32 Gram matrix stays above this.
_NEGATIVE = -1e-4


class PivotedCholesky:
    """`K ≈ factorᵀ factor + diag(remainder)`, exact on the rows `pivots`."""

    def __init__(
        self, matrix: ComputedMatrix | LinearMatrix, rng: np.random.Generator
    ) -> None:
        self.matrix = matrix
        self.rng = rng
        self.diagonal = matrix.diagonal()
        self.remainder = self.diagonal.copy()
        self.factor = np.empty((0, matrix.size))
        self.pivots = np.empty(0, dtype=np.intp)
        self.is_indefinite = bool((self.diagonal < 0).any())

    @property
    def rank(self) -> int:
        return len(self.pivots)

    def extend(self, rank: int, importance: Array) -> None:
        """Draw pivots in proportion to `importance` times what is left to explain."""
        storage = np.empty((rank, self.matrix.size))
        storage[: self.rank] = self.factor
        while self.rank < rank and not self.is_indefinite:
            odds = self.remainder * (importance + 1e-12 * importance.max())
            candidates = odds.nonzero()[0]
            if not len(candidates):
                break
            count = min(rank - self.rank, _BLOCK, len(candidates))
            clocks = self.rng.exponential(size=len(candidates)) / odds[candidates]
            self._eliminate(
                candidates[np.argpartition(clocks, count - 1)[:count]], storage
            )

    def _eliminate(self, drawn: Array, storage: Array) -> None:
        rows = self.matrix.rows(drawn)
        rows -= product(self.factor[:, drawn].T, self.factor)
        scale = np.sqrt(self.diagonal[drawn])
        # Rows drawn together may explain each other; LAPACK's pivoting drops those.
        lower, order, n_kept, _ = lapack.dpstrf(
            rows[:, drawn] / np.outer(scale, scale), tol=_EXPLAINED, lower=True
        )
        kept = order[:n_kept] - 1
        if n_kept:
            inverse = lapack.dtrtri(np.tril(lower[:n_kept, :n_kept]), lower=True)[0]
            new = product(inverse / scale[kept], rows[kept])
            storage[self.rank : self.rank + n_kept] = new
            self.pivots = np.concatenate([self.pivots, drawn[kept]])
            self.factor = storage[: self.rank]
            self.remainder -= np.einsum("ij,ij->j", new, new)
        self.is_indefinite = bool(
            (self.remainder < _NEGATIVE * self.diagonal.max()).any()
        )
        self.remainder[drawn] = 0.0
        self.remainder[self.remainder < 10 * _EXPLAINED * self.diagonal] = 0.0
