"""Training data that stays on Dask's workers, and the bounded sample that stands for it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import dask
import dask.array
import numpy as np
from sklearn.utils import check_array

from skkernel._data.collections import as_row_partitions, is_dask, with_known_sizes
from skkernel._data.inputs import check_partition
from skkernel._data.labels import class_weights, encode_labels, refuse_identifiers
from skkernel._data.options import DataOptions
from skkernel._data.prepared import PreparedData
from skkernel._data.training_set import TrainingSet
from skkernel._kernels.kernel import KernelFunction
from skkernel._kernels.registry import kernel_kind
from skkernel._operators.landmarks import sample_quota
from skkernel._runtime.arrays import stack_rows
from skkernel._runtime.threads import slices, thread_team
from skkernel._sklearn import check_sample_weight
from skkernel._typing import Array, Table, UserData


class Partitions:
    """Aligned, non-empty partitions of the rows, their labels and their weights."""

    def __init__(self, X: UserData, y: UserData, sample_weight: UserData) -> None:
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

    def sample(self, options: DataOptions) -> PreparedData:
        """A sample whose weights stand for all the rows."""
        classes, totals = self.fold(_class_totals, _add_class_totals, self.y, self.weights)
        refuse_identifiers(len(classes), self.size)
        factors = class_weights(options.class_weight, classes, totals)
        quota = sample_quota(options.n_components or 0, len(classes))
        sample = self.fold(
            partial(_sample_partition, kernel_kind(options.kernel), classes, quota),
            partial(_join_samples, quota),
            *(self.X, self.y, self.weights, self.starts),
        )
        sampled = np.bincount(sample.labels, sample.weights, len(classes))
        weights = sample.weights * totals[sample.labels] / sampled[sample.labels]
        rows = TrainingSet.merge(sample.X, sample.labels, weights, by_class=True)
        data = PreparedData.of_rows(options, rows, classes, factors)
        return replace(data, row_numbers=sample.numbers, partitions=self)


def _aligned(X: Any, values: Any) -> Any:
    values = (
        with_known_sizes(values)
        if is_dask(values)
        else check_array(values, ensure_2d=False, dtype=None)
    )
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
    X: Table
    labels: Array
    weights: Array
    numbers: Array

    def reduced(self, quota: int) -> _Sample:
        data = TrainingSet.merge(self.X, self.labels, self.weights, by_class=True)
        data = data.subset(data.sample(quota, by_class=True))
        return _Sample(self.X[data.firsts], data.targets, data.weights, self.numbers[data.firsts])


def _sample_partition(
    kind: type[KernelFunction],
    classes: Array,
    quota: int,
    X: Table,
    y: Array,
    weights: Array,
    start: int,
) -> _Sample:
    labels = np.searchsorted(classes, y)
    sample = _Sample(check_partition(kind, X), labels, weights * 1.0, start + np.arange(len(y)))
    return sample.reduced(quota)


def _join_samples(quota: int, *samples: _Sample) -> _Sample:
    rows, *others = zip(*samples, strict=True)
    X = stack_rows(rows)
    return _Sample(X, *map(np.concatenate, others)).reduced(quota)
