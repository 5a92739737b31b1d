"""Restricted logistic regression on a Dask array that stays on its workers.

A bounded sample chooses the landmarks and gamma. After that, each of the solver's
sums is the in-memory sum on every partition, added up.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array
import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from skkernel._kernels.features import FeatureMatrix, Landmarks, NystromMatrix
from skkernel._kernels.points import Array, Rows
from skkernel._models.design import Design
from skkernel._models.inputs import check_partition, class_weights, encode_labels
from skkernel._models.partitions import as_row_partitions, is_dask, with_known_sizes
from skkernel._models.training_set import TrainingSet
from skkernel._runtime.threads import slices, thread_team
from skkernel._sklearn import check_sample_weight
from skkernel._solvers.landmarks import sample_quota
from skkernel._solvers.loss import LogisticLoss
from skkernel._solvers.row_sums import InMemory, Summand, Sums, add


class Partitions:
    """Aligned, non-empty partitions of the rows, their labels and their weights."""

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        self.header = getattr(X, "_meta", None) if hasattr(X, "columns") else None
        X = with_known_sizes(as_row_partitions(X))
        self.size = X.shape[0]
        if y is None or not self.size:
            raise ValueError("fit needs at least one row, and y to be passed.")
        if sample_weight is None:
            sample_weight = dask.array.ones(self.size, chunks=X.chunks[:1])
        arrays = (X, *(_aligned(X, values) for values in (y, sample_weight)))
        sizes = np.array(X.chunks[0])
        kept = sizes.nonzero()[0]
        self.starts = (sizes.cumsum() - sizes)[kept]
        self.X, self.y, self.weights = (a.to_delayed().ravel()[kept] for a in arrays)

    def fold(self, task: Callable, combine: Callable, *columns: Any) -> Any:
        """`task` on each partition of `columns`, combined in a tree on the workers."""
        parts = [dask.delayed(_in_team)(task, *part) for part in zip(*columns, strict=True)]
        while len(parts) > 1:
            parts = [dask.delayed(combine)(*parts[some]) for some in slices(len(parts), 4)]
        return parts[0].compute()

    def sample_design(self, model: Any) -> Design:
        """The design of a sample whose weights stand for all the rows."""
        classes, totals = self.fold(_class_totals, _add_class_totals, self.y, self.weights)
        factors = class_weights(model.class_weight, classes, totals)
        quota = sample_quota(model.n_components, len(classes))
        sample = self.fold(
            partial(_sample_partition, classes, quota),
            partial(_join_samples, quota),
            *(self.X, self.y, self.weights, self.starts),
        )
        validate_data(
            model, sample.X if self.header is None else self.header, skip_check_array=True
        )
        sampled = np.bincount(sample.labels, sample.weights, len(classes))
        weights = sample.weights * totals[sample.labels] / sampled[sample.labels]
        data = TrainingSet.merge(sample.X, sample.labels, weights, by_class=True)
        return replace(Design.of_checked(model, data, classes, factors), row_numbers=sample.numbers)

    def on_workers(self, design: Design, sample: FeatureMatrix) -> OnWorkers:
        labels = np.maximum((design.class_sizes > 0).cumsum() - 1, 0)
        recipe = _Recipe(design.landmarks[1], design.classes, labels, design.class_factors)
        # Persisted and not scattered, so that the scheduler can restore it.
        return OnWorkers(self, dask.delayed(recipe, traverse=False).persist(), sample, self.size)


def _aligned(X: Any, values: Any) -> Any:
    values = with_known_sizes(values) if is_dask(values) else np.asarray(values)
    if values.shape not in (X.shape[:1], (X.shape[0], 1)):
        raise ValueError(
            f"y and sample_weight need one value for each of X's {X.shape[0]} rows, "
            f"and one has the shape {values.shape}."
        )
    if is_dask(values):
        return values.ravel().rechunk(X.chunks[:1])
    return dask.array.from_array(values.ravel(), chunks=X.chunks[:1])


def _in_team(task: Callable, *arguments: Any) -> Any:
    with thread_team():
        return task(*arguments)


def _class_totals(y: Array, weights: Array) -> tuple[Array, Array]:
    classes, labels = encode_labels(y)
    if weights.any():  # a partition may have no weight, though the whole may not
        weights = check_sample_weight(weights, y, ensure_non_negative=True)
    return classes, np.bincount(labels, weights)


def _add_class_totals(*parts: tuple[Array, Array]) -> tuple[Array, Array]:
    classes, totals = (np.concatenate(values) for values in zip(*parts, strict=True))
    classes, labels = np.unique(classes, return_inverse=True)
    return classes, np.bincount(labels, totals)


class _Sample(NamedTuple):
    X: Rows
    labels: Array
    weights: Array
    numbers: Array

    def reduced(self, quota: int) -> _Sample:
        data = TrainingSet.merge(self.X, self.labels, self.weights, by_class=True)
        data = data.subset(data.sample(quota, by_class=True))
        return _Sample(self.X[data.firsts], data.targets, data.weights, self.numbers[data.firsts])


def _sample_partition(
    classes: Array, quota: int, X: Rows, y: Array, weights: Array, start: int
) -> _Sample:
    labels = np.searchsorted(classes, y)
    sample = _Sample(check_partition(X), labels, weights * 1.0, start + np.arange(len(y)))
    return sample.reduced(quota)


def _join_samples(quota: int, *samples: _Sample) -> _Sample:
    rows, *others = zip(*samples, strict=True)
    X = sparse.vstack(rows, format="csr") if sparse.issparse(rows[0]) else np.vstack(rows)
    return _Sample(X, *map(np.concatenate, others)).reduced(quota)


@dataclass(frozen=True)
class _Recipe:
    """What a worker needs to turn a partition into features and a loss."""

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
    strength: float = 1.0
    stride: int = 1

    def thinned(self, stride: int) -> OnWorkers:
        return replace(self, size=self.size // stride, stride=self.stride * stride)

    def sum(self, summand: Summand) -> Sums:
        parts = self.partitions
        task = dask.delayed(
            partial(_partition_sums, summand, self.strength, self.stride), traverse=False
        )
        recipes = [self.recipe] * len(parts.X)
        return parts.fold(task, add, recipes, parts.X, parts.y, parts.weights)


def _partition_sums(
    summand: Summand,
    strength: float,
    stride: int,
    recipe: _Recipe,
    X: Rows,
    y: Array,
    weights: Array,
) -> Sums:
    classes = np.searchsorted(recipe.classes, y)
    costs = strength * recipe.factors[classes] * weights
    loss = LogisticLoss(recipe.labels[classes], costs, recipe.labels.max() + 1)
    points = recipe.landmarks.kernel.embed(check_partition(X))
    return InMemory(NystromMatrix(recipe.landmarks, points, 0), loss).thinned(stride).sum(summand)
