"""The kernel projected on the span of a few rows, the *landmarks*.

    z(x) = W·k(landmarks, x),    W K Wᵀ = I on the landmarks

Williams and Seeger, "Using the Nyström method to speed up kernel machines", NIPS 2000.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from skkernel._kernels.kernel import Kernel
from skkernel._operators.expansion import Expansion
from skkernel._operators.features import FeatureMatrix, LinearMatrix, feature_value_cost
from skkernel._runtime import hardware
from skkernel._runtime.arrays import as_dense
from skkernel._runtime.threads import parallel_map
from skkernel._typing import Array, Index, Points, Table

# Whitening amplifies rounding by this much; beyond it float32 features are noise.
_MAX_FLOAT32_WHITENER = 300


@dataclass(frozen=True)
class Landmarks:
    kernel: Kernel
    points: Points
    #: W, of shape (rank, landmarks).
    whitener: Array

    @cached_property
    def right(self) -> Any:
        return self.kernel.right(self.points)


class NystromMatrix(FeatureMatrix):
    """Holds the points, and no basis values."""

    def __init__(self, landmarks: Landmarks, points: Points, budget: int) -> None:
        self.landmarks, self.points, self.budget = landmarks, points, budget
        self.kernel, self.size = landmarks.kernel, points.shape[0]
        self.rank, self.row_values = landmarks.whitener.shape
        self.row_cost = self.row_values * self.kernel.cost
        self.feature_cost = self.row_cost + hardware.MULTIPLY_ADD * landmarks.whitener.size
        self.cost, self.thread_safe = feature_value_cost(self.row_cost), self.kernel.thread_safe

    def basis(self, index: Index) -> Array:
        index = np.arange(*index.indices(self.size)) if isinstance(index, slice) else index
        return self.kernel.tile(self.kernel.left(self.points, index), self.landmarks.right)

    def whiten(self, values: Table) -> Array:
        whitener = self.landmarks.whitener
        return as_dense(values).astype(whitener.dtype, copy=False) @ whitener.T

    def with_float32_features(self) -> NystromMatrix:
        whitener = self.landmarks.whitener
        if np.abs(whitener).max() > _MAX_FLOAT32_WHITENER:
            return self
        landmarks = replace(self.landmarks, whitener=whitener.astype(np.float32))
        return NystromMatrix(landmarks, self.points, 0)

    def to_basis(self, weights: Array) -> Array:
        return weights @ self.landmarks.whitener

    def evaluate(self, weights: Array) -> Array:
        kernel, coef = self.kernel, self.to_basis(np.atleast_2d(weights))
        index = np.arange(coef.shape[1])
        expansion = Expansion(kernel, self.landmarks.points, index, coef, len(index))
        parts = parallel_map(
            lambda part: expansion(kernel.right(self.points[part]))[0], *self._chunks(self.size, 0)
        )
        return np.concatenate(parts, axis=1).reshape(*weights.shape[:-1], self.size)

    def lengths(self) -> Array:
        return np.sqrt(self.kernel.diagonal(self.points))

    def view(self, index: Index) -> NystromMatrix:
        return NystromMatrix(self.landmarks, self.points[index], self.budget)

    def subset(self, index: Array) -> FeatureMatrix:
        return self.view(index).stored()

    def stored(self) -> FeatureMatrix:
        """With its features in memory, if they fit."""
        # In a third of the budget, because a subset of them is a copy as well.
        return LinearMatrix(self.factor()) if 24 * self.size * self.rank <= self.budget else self
