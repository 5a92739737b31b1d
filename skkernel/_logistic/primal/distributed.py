"""The primal solver's sums on Dask partitions: the in-memory sum on each, added up."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask
import numpy as np

from skkernel._data.inputs import check_partition
from skkernel._data.partitions import Partitions
from skkernel._data.prepared import PreparedData
from skkernel._kernels.kernel import KernelFunction
from skkernel._logistic.loss import LogisticLoss
from skkernel._logistic.primal.row_sums import InMemory, Summand, Sums, add
from skkernel._operators.features import FeatureMatrix
from skkernel._operators.nystrom import Landmarks, NystromMatrix
from skkernel._typing import Array, Table


@dataclass(frozen=True)
class _Recipe:
    """What a worker needs to turn a partition into features and a loss."""

    kind: type[KernelFunction]
    landmarks: Landmarks
    classes: Array
    #: For each class, its label among those with weight, and its class weight.
    labels: Array
    factors: Array


@dataclass(frozen=True)
class OnWorkers:
    """The solver's view of the partitions."""

    partitions: Partitions
    recipe: Any
    matrix: FeatureMatrix
    size: int
    C: float = 1.0
    stride: int = 1

    @classmethod
    def of(cls, partitions: Partitions, sample: PreparedData, matrix: FeatureMatrix) -> OnWorkers:
        labels = np.maximum((sample.class_sizes > 0).cumsum() - 1, 0)
        kind, landmarks = type(sample.function), sample.landmarks[1]
        recipe = _Recipe(kind, landmarks, sample.classes, labels, sample.class_weights)
        # Persisted and not scattered, so that the scheduler can restore it.
        stored = dask.delayed(recipe, traverse=False).persist()
        return cls(partitions, stored, matrix, partitions.size)

    def thinned(self, stride: int) -> OnWorkers:
        return replace(self, size=self.size // stride, stride=self.stride * stride)

    def sum(self, summand: Summand) -> Sums:
        parts = self.partitions
        task = dask.delayed(partial(_partition_sums, summand, self.C, self.stride), traverse=False)
        recipes = [self.recipe] * len(parts.X)
        return parts.fold(task, add, recipes, parts.X, parts.y, parts.weights)


def _partition_sums(
    summand: Summand,
    C: float,
    stride: int,
    recipe: _Recipe,
    X: Table,
    y: Array,
    weights: Array,
) -> Sums:
    classes = np.searchsorted(recipe.classes, y)
    costs = C * recipe.factors[classes] * weights
    loss = LogisticLoss(recipe.labels[classes], costs, recipe.labels.max() + 1)
    points = recipe.landmarks.kernel.embed(check_partition(recipe.kind, X))
    return InMemory(NystromMatrix(recipe.landmarks, points, 0), loss).thinned(stride).sum(summand)
