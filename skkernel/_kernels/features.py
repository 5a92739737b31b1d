"""Kernel matrices of the form Z Zᵀ: the linear kernel, and the span of a few rows.

Z is a matrix of basis values times a whitening map. The map is applied to weights
and not to rows wherever it can be, so a product costs one pass over the basis.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from skkernel._kernels.kernel import Kernel
from skkernel._kernels.matrix import KernelMatrix
from skkernel._kernels.points import Array, Rows, as_dense
from skkernel._runtime.threads import parallel_map, slices

_CHUNK_VALUES = 2**19
# Whitening amplifies rounding by this much; beyond it float32 features are noise.
_MAX_ROUGH_WHITENER = 300


def _total(*terms: Array) -> Array:
    return sum(terms[1:], terms[0])


class FeatureMatrix(KernelMatrix):
    rank: int
    #: The basis values in a row, on average.
    row_values: float
    #: Nanoseconds to produce one row of basis values and multiply it by a vector.
    row_cost: float
    #: Nanoseconds to produce one row of Z.
    feature_cost: float
    thread_safe = True

    @abstractmethod
    def basis(self, rows: Array | slice) -> Rows:
        """Basis values, one row for each of `rows`."""

    @abstractmethod
    def view(self, rows: Array | slice) -> FeatureMatrix:
        """Some of the rows, in this same form."""

    def whiten(self, values: Rows) -> Array:
        """Rows of Z from rows of basis values, or from sums of them."""
        return as_dense(values)

    def rough_whitening(self) -> FeatureMatrix:
        """The same matrix with cheaper `features`, good enough for a preconditioner."""
        return self

    def leverages(self, weights: Array) -> Array:
        """Roughly proportional to zᵢᵀ (I + Zᵀ diag(w) Z)⁻¹ zᵢ, for each row w of `weights`."""
        return np.ones_like(weights)

    def to_basis(self, weights: Array) -> Array:
        """The coefficients on the basis that give the function `Z @ weights`."""
        return weights

    def _chunks(self, length: int, extra_cost: float) -> tuple[list[slice], float]:
        """Pieces of `length` rows that stay in the cache, and the cost of them all."""
        cost = length * (self.row_cost + extra_cost)
        step = max(int(_CHUNK_VALUES / (self.row_values + 2 * extra_cost + 1)), 256)
        return slices(length, step), cost * self.thread_safe

    def sum_chunks[Sum](
        self,
        function: Callable[[slice], Sum],
        add: Callable[..., Sum],
        length: int,
        extra_cost: float = 0,
    ) -> Sum:
        """`function` of each piece of `length` rows, added up in a fixed order."""
        parts, cost = self._chunks(length, extra_cost)
        runs = [parts[run] for run in slices(len(parts), len(parts) // 32 + 1)]
        return add(*parallel_map(lambda run: reduce(add, map(function, run)), runs, cost))

    def weights(self, coef: Array, rows: Array) -> Array:
        """`coef @ Z[rows]`."""
        if not len(rows):
            return np.zeros(self.rank)
        return self.whiten(
            self.sum_chunks(lambda p: coef[p] @ self.basis(rows[p]), _total, len(rows))
        )

    def evaluate(self, weights: Array) -> Array:
        """`weights @ Zᵀ`."""
        coef = self.to_basis(weights).T
        return np.concatenate(
            parallel_map(lambda p: self.basis(p) @ coef, *self._chunks(self.size, 0))
        ).T

    def matmul(self, coef: Array, rows: Array) -> Array:
        return self.evaluate(self.weights(coef, rows))

    def features(self, rows: Array, out: Array | None = None) -> Array:
        """`Z[rows]`, dense."""
        values = np.empty((len(rows), self.rank)) if out is None else out

        def fill(part: slice) -> None:
            values[part] = self.whiten(self.basis(rows[part]))

        step = max(_CHUNK_VALUES // (self.rank + 1), 256)
        parallel_map(
            fill, slices(len(rows), step), len(rows) * self.feature_cost * self.thread_safe
        )
        return values

    def factor(self) -> Array:
        return self.features(np.arange(self.size))

    def block(self, rows: Array) -> Array:
        features = self.features(rows)
        return features @ features.T


class LinearMatrix(FeatureMatrix):
    """`Z Zᵀ` for a dense or sparse Z that is held in memory."""

    def __init__(self, values: Rows) -> None:
        self.values = values
        self.size, self.rank = values.shape
        self.row_values = values.size / (self.size or 1)
        self.row_cost = self.row_values * (1.5 if sparse.issparse(values) else 0.3)
        self.feature_cost = self.rank
        self.cost = 0.1 + self.row_cost / 64
        # Kept, because cutting sparse rows costs as much as multiplying by them.
        self._pieces = {(0, self.size, 1): values}

    def basis(self, rows: Array | slice) -> Rows:
        if not isinstance(rows, slice):
            return self.values[rows]
        key = rows.indices(self.size)
        if key not in self._pieces:
            self._pieces[key] = self.values[rows]
        return self._pieces[key]

    def diagonal(self) -> Array:
        return row_norms(self.values, squared=True)

    def leverages(self, weights: Array) -> Array:
        def squares(part: slice) -> Rows:
            values = self.basis(part)
            return values.power(2) if sparse.issparse(values) else np.square(values)

        # From the diagonal alone, which finds the rows with rare or extreme values.
        diagonal = 1 + self.sum_chunks(lambda p: weights[:, p] @ squares(p), _total, self.size)
        pieces = parallel_map(lambda p: squares(p) @ (1 / diagonal.T), *self._chunks(self.size, 0))
        return np.concatenate(pieces).T

    def rows(self, rows: Array) -> Array:
        return as_dense(self.values[rows] @ self._transposed)

    def product(self, coef: Array) -> Array:
        """`coef @ K`."""

        def share(part: slice) -> Array:
            return (self.values @ (self._transposed @ coef[part].T)).T

        cost = len(coef) * self.size * self.row_cost
        return np.vstack(parallel_map(share, slices(len(coef), 16), cost))

    @cached_property
    def _transposed(self) -> Rows:
        return self.values.T

    def view(self, rows: Array | slice) -> LinearMatrix:
        return LinearMatrix(self.values[rows])

    def subset(self, rows: Array) -> LinearMatrix:
        return self.view(rows)


@dataclass(frozen=True)
class Landmarks:
    """The rows that span a restricted model."""

    kernel: Kernel
    #: The rows, in the form that `kernel.tile` takes on its left.
    left: Rows
    #: W with W K Wᵀ = I on these rows, of shape (rank, rows).
    whitener: Array


class NystromMatrix(FeatureMatrix):
    """The kernel projected on the span of the landmarks. Holds no basis values."""

    def __init__(self, landmarks: Landmarks, points: Rows, budget: int) -> None:
        self.landmarks = landmarks
        self.points = points
        self.budget = budget
        self.size = points.shape[0]
        self.rank, self.row_values = landmarks.whitener.shape
        self.row_cost = self.row_values * landmarks.kernel.cost
        self.feature_cost = self.row_cost + 0.02 * landmarks.whitener.size
        self.cost = 0.1 + self.row_cost / 64
        self.thread_safe = landmarks.kernel.thread_safe

    def basis(self, rows: Array | slice) -> Array:
        return self.landmarks.kernel.tile(self.landmarks.left, self.points[rows]).T

    def whiten(self, values: Array) -> Array:
        whitener = self.landmarks.whitener
        return values.astype(whitener.dtype, copy=False) @ whitener.T

    def rough_whitening(self) -> NystromMatrix:
        whitener = self.landmarks.whitener
        if np.abs(whitener).max() > _MAX_ROUGH_WHITENER:
            return self
        return NystromMatrix(
            replace(self.landmarks, whitener=whitener.astype(np.float32)), self.points, 0
        )

    def to_basis(self, weights: Array) -> Array:
        return weights @ self.landmarks.whitener

    def view(self, rows: Array | slice) -> NystromMatrix:
        return NystromMatrix(self.landmarks, self.points[rows], self.budget)

    def subset(self, rows: Array) -> FeatureMatrix:
        # A third of the budget, because a subset of the subset is a copy as well.
        if 24 * len(rows) * self.rank <= self.budget:
            return LinearMatrix(self.features(rows))
        return self.view(rows)
