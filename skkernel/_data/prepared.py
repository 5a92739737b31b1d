"""From checked data to distinct, weighted rows and their kernel matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils import assert_all_finite

from skkernel._data.gamma import resolve_gamma
from skkernel._data.inputs import is_numeric
from skkernel._data.labels import class_weights, encode_labels, refuse_identifiers
from skkernel._data.linear import LinearFeatures
from skkernel._data.options import DataOptions
from skkernel._data.training_set import TrainingSet
from skkernel._kernels.kernel import Kernel, KernelFunction
from skkernel._kernels.registry import kernel_function, kernel_kind
from skkernel._operators.computed import ComputedMatrix
from skkernel._operators.landmarks import choose_landmarks, sample_quota
from skkernel._operators.nystrom import Landmarks, NystromMatrix
from skkernel._runtime.arrays import float64_rows
from skkernel._runtime.hardware import COMPILED_VALUES
from skkernel._runtime.rounding import check_magnitude
from skkernel._runtime.warn import warn
from skkernel._typing import Array, Points, Table

if TYPE_CHECKING:
    from skkernel._data.partitions import Partitions

_LONG_FIT_SECONDS = 300
# The rows whose kernel values must show that a supplied kernel is not indefinite.
_DEFINITENESS_SAMPLE = 300


@dataclass
class PreparedData:
    """Everything about a fit that does not depend on C."""

    options: DataOptions
    rows: TrainingSet
    gamma: float
    #: The classes and their weights; empty if the targets are not classes.
    classes: Array
    class_weights: Array
    #: If the data is a sample, where each of its rows stood in the whole, and that whole.
    row_numbers: Array | None = None
    partitions: Partitions | None = None

    @classmethod
    def of_classes(cls, options: DataOptions, X: Table, y: Array, weights: Array) -> PreparedData:
        classes, labels = encode_labels(y)
        refuse_identifiers(len(classes), len(labels))
        rows = TrainingSet.merge(X, labels, weights, by_class=True)
        totals = np.bincount(rows.targets, rows.weights, len(classes))
        return cls.of_rows(
            options, rows, classes, class_weights(options.class_weight, classes, totals)
        )

    @classmethod
    def of_values(cls, options: DataOptions, X: Table, y: Array, weights: Array) -> PreparedData:
        targets = y.astype(np.float64)
        assert_all_finite(targets, input_name="y")
        rows = TrainingSet.merge(X, targets, weights, by_class=False)
        return cls.of_rows(options, rows, np.empty(0), np.empty(0))

    @classmethod
    def of_rows(
        cls, options: DataOptions, rows: TrainingSet, classes: Array, class_weights: Array
    ) -> PreparedData:
        gamma = resolve_gamma(options.gamma, kernel_kind(options.kernel), rows)
        if not class_weights.all():
            rows = rows.subset(class_weights[rows.targets] > 0)
        return cls(options, rows, gamma, classes, class_weights)

    @cached_property
    def function(self) -> KernelFunction:
        options = self.options
        parameters = self.gamma, options.degree, options.coef0, options.sparse_arrays
        return kernel_function(options.kernel, *parameters)

    @cached_property
    def strata(self) -> Array:
        """The class of each distinct row. Without classes, all are of one."""
        return self.rows.targets if len(self.classes) else np.zeros(len(self.rows), np.intp)

    @cached_property
    def class_sizes(self) -> Array:
        return np.bincount(self.strata, minlength=len(self.classes))

    @cached_property
    def row_factors(self) -> Array:
        """The class weight of each distinct row."""
        return self.class_weights[self.strata] if len(self.classes) else np.ones(len(self.rows))

    @cached_property
    def costs(self) -> Array:
        """The weight of each distinct row's loss at C = 1."""
        return self.rows.weights * self.row_factors

    @property
    def is_nystrom(self) -> bool:
        return self.options.n_components is not None and self.options.n_components < len(self.rows)

    def is_convex(self) -> bool:
        """Whether the kernel matrix is positive semi-definite, as far as a sample shows."""
        if (is_declared := self.function.is_semidefinite) is not None:
            return is_declared
        index = self.rows.firsts[:: len(self.rows) // _DEFINITENESS_SAMPLE + 1]
        sample = ComputedMatrix(*self.function.prepare(self.rows.X, index))
        eigenvalues = np.linalg.eigvalsh(sample.block(np.arange(len(index))))
        return bool(eigenvalues[0] >= -1e-6 * eigenvalues[-1])

    def _prepare(self, X: Table, index: Array, is_bulk: bool) -> tuple[Kernel, Points]:
        kernel, points = self.function.prepare(X, index)
        if self.function.is_semidefinite is not None:
            check_magnitude(kernel.magnitude)
        return kernel.for_bulk(points) if is_bulk else kernel, points

    def exact_matrix(
        self, passes: float, is_bulk: bool, linear: LinearFeatures | None = None
    ) -> ComputedMatrix:
        """For a solver that computes it `passes` times. See `Kernel.for_bulk`."""
        X, index = self.rows.X, self.rows.firsts
        if linear:
            X, index = linear.matrix.values, np.arange(len(index))
        matrix = ComputedMatrix(*self._prepare(X, index, is_bulk))
        seconds = passes * matrix.size**2 * matrix.cost / 1e9
        if seconds > _LONG_FIT_SECONDS:
            warn(
                f"The exact kernel matrix of {matrix.size:,} distinct rows has "
                f"{matrix.size**2:.1e} values, so this fit may take {seconds / 60:,.0f} "
                "minutes of one core or more. It goes on exactly as asked. For a fit in "
                "time linear in the rows, set n_components, for example to 1000."
            )
        return matrix

    def linear_features(self, centre: bool) -> LinearFeatures:
        return LinearFeatures(self.rows.X, self.rows.firsts, centre)

    @cached_property
    def _sample(self) -> tuple[Array, Array]:
        """A bounded sample of the distinct rows, and weights that make it stand for all."""
        rows, n_classes = self.rows, len(self.classes)
        quota = sample_quota(self.options.n_components or 0, n_classes)
        index = rows.sample(quota, by_class=n_classes > 0).nonzero()[0]
        index = index[rows.feature_ids[index].argsort()]  # an order that labels cannot change
        strata, costs = self.strata, self.costs
        totals, sampled = np.bincount(strata, costs), np.bincount(strata[index], costs[index])
        return index, costs[index] * totals[strata[index]] / sampled[strata[index]]

    def _for_nystrom(self, index: Array) -> tuple[Kernel, Points]:
        is_bulk = len(self.rows) * (self.options.n_components or 0) > COMPILED_VALUES
        return self._prepare(self.rows.X, self.rows.firsts[index], is_bulk)

    @cached_property
    def sample_matrix(self) -> ComputedMatrix:
        return ComputedMatrix(*self._for_nystrom(self._sample[0]))

    @cached_property
    def landmarks(self) -> tuple[Array, Landmarks]:
        """The `n_components` distinct rows that span the model, grouped by class."""
        index, weights = self._sample
        targets = self.rows.targets[None, index]
        if len(self.classes):
            targets = targets == np.arange(len(self.classes))[:, None]
        count, rng = min(self.options.n_components or 0, len(index)), self.options.rng()
        chosen, whitener = choose_landmarks(self.sample_matrix, targets, weights, count, rng)
        order = np.argsort(index[chosen])
        chosen = index[chosen[order]]
        return chosen, Landmarks(*self._for_nystrom(chosen), whitener[:, order])

    def nystrom_matrix(self) -> NystromMatrix:
        landmarks = self.landmarks[1]
        points = landmarks.kernel.embed_training(self.rows.X, self.rows.firsts)
        return NystromMatrix(landmarks, points, self.options.budget)

    def user_rows(self, index: Array) -> Table:
        """A float64 copy of some of the user's rows; empty for a precomputed kernel."""
        if self.function.is_pairwise:
            return np.empty((0, 0))
        X = self.rows.X
        if not isinstance(X, np.ndarray):
            return X[index].astype(np.float64, copy=False)
        return float64_rows(X, index) if is_numeric(X) else X[index]
