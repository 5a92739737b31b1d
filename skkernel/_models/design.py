"""From a model's parameters and the user's data to weighted rows and a kernel matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import assert_all_finite

from skkernel._kernels.features import Landmarks, LinearMatrix, NystromMatrix
from skkernel._kernels.formulas import prepare_kernel
from skkernel._kernels.kernel import Kernel, KernelParameters
from skkernel._kernels.matrix import ComputedMatrix
from skkernel._kernels.points import Array, Rows
from skkernel._models.gamma import resolve_gamma
from skkernel._models.inputs import check_training_data, class_weights, encode_labels
from skkernel._models.partitions import gather
from skkernel._models.training_set import TrainingSet
from skkernel._runtime.memory import cache_budget
from skkernel._runtime.warn import warn
from skkernel._solvers.landmarks import choose_landmarks, sample_quota

# Squares of kernel values must stay finite.
_MAX_MAGNITUDE = 1e150
_LONG_FIT_SECONDS = 300


@dataclass
class Design:
    """Everything about a fit that does not depend on C."""

    model: Any
    data: TrainingSet
    #: The features of the distinct rows.
    rows: Rows
    parameters: KernelParameters
    #: The classes and their weights; empty for regression.
    classes: Array
    class_factors: Array
    #: If the data is a sample, where each of its rows stood in the whole.
    row_numbers: Array | None = None

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, sample_weight: Any, class_weight: Any = None) -> Design:
        X, y, weights = check_training_data(model, *gather(X, y, sample_weight))
        by_class = is_classifier(model)
        if by_class:
            classes, targets = encode_labels(y)
        else:
            classes, targets = np.empty(0), y.astype(np.float64)
            assert_all_finite(targets, input_name="y")
        data = TrainingSet.merge(X, targets, weights, by_class)
        factors = np.empty(0)
        if by_class:
            factors = class_weights(
                class_weight, classes, np.bincount(data.targets, data.weights, len(classes))
            )
        return cls.of_checked(model, data, classes, factors)

    @classmethod
    def of_checked(cls, model: Any, data: TrainingSet, classes: Array, factors: Array) -> Design:
        rows = data.distinct_rows(model.kernel == "precomputed")
        gamma = resolve_gamma(model.gamma, model.kernel, rows, data.weights, data.points)
        if not factors.all():
            weighted = factors[data.targets] > 0
            data, rows = data.subset(weighted), rows[weighted.nonzero()[0]]
        parameters = KernelParameters(model.kernel, gamma, int(model.degree), float(model.coef0))
        return cls(model, data, rows, parameters, classes, factors)

    @cached_property
    def budget(self) -> int:
        return cache_budget(self.model.cache_size)

    @cached_property
    def row_factors(self) -> Array:
        """The class weight of each distinct row."""
        return (
            self.class_factors[self.data.targets] if len(self.classes) else np.ones(len(self.data))
        )

    @cached_property
    def strata(self) -> Array:
        """The class of each distinct row. In regression, all are of one."""
        return self.data.targets if len(self.classes) else np.zeros(len(self.data), np.intp)

    @cached_property
    def class_sizes(self) -> Array:
        return np.bincount(self.strata, minlength=len(self.classes))

    @property
    def is_restricted(self) -> bool:
        return self.model.n_components is not None and self.model.n_components < len(self.data)

    def prepared(self, rows: Rows) -> tuple[Kernel, Rows]:
        with np.errstate(over="ignore", invalid="ignore"):
            kernel, points = prepare_kernel(self.parameters, rows)
        _check_magnitude(kernel.magnitude)
        return kernel, points

    def exact_matrix(self, rows: Rows, passes: float) -> ComputedMatrix:
        """The kernel matrix of `rows`, for a solver that computes it `passes` times."""
        matrix = ComputedMatrix(*self.prepared(rows))
        seconds = passes * matrix.size**2 * matrix.cost / 1e9
        if seconds > _LONG_FIT_SECONDS:
            warn(
                f"The exact kernel matrix of {matrix.size:,} distinct rows has "
                f"{matrix.size**2:.1e} values, so this fit may take {seconds / 60:,.0f} "
                "minutes of one core or more. It goes on exactly as asked. For a fit in "
                "time linear in the rows, set n_components, for example to 1000.",
            )
        return matrix

    @cached_property
    def sample(self) -> tuple[Array, Array]:
        """A bounded sample of the distinct rows, and weights that make it stand for all."""
        data, n_classes = self.data, len(self.classes)
        quota = sample_quota(self.model.n_components, n_classes)
        rows = data.sample(quota, by_class=n_classes > 0).nonzero()[0]
        rows = rows[data.points[rows].argsort()]  # an order that label names cannot change
        strata, weights = self.strata, data.weights * self.row_factors
        totals, sampled = np.bincount(strata, weights), np.bincount(strata[rows], weights[rows])
        return rows, weights[rows] * totals[strata[rows]] / sampled[strata[rows]]

    @cached_property
    def sample_matrix(self) -> ComputedMatrix:
        return ComputedMatrix(*self.prepared(self.rows[self.sample[0]]))

    @cached_property
    def landmarks(self) -> tuple[Array, Landmarks]:
        """The `n_components` distinct rows that span the model, grouped by class."""
        rows, weights = self.sample
        targets = self.data.targets[None, rows]
        if len(self.classes):
            targets = targets == np.arange(len(self.classes))[:, None]
        count, rng = min(self.model.n_components, len(rows)), self.model._rng()
        chosen, whitener = choose_landmarks(self.sample_matrix, targets, weights, count, rng)
        order = np.argsort(rows[chosen])
        chosen = rows[chosen[order]]
        kernel, points = self.prepared(self.rows[chosen])
        left = kernel.left(points, np.arange(len(chosen)))
        return chosen, Landmarks(kernel, left, whitener[:, order])

    def restricted_matrix(self) -> NystromMatrix:
        landmarks = self.landmarks[1]
        return NystromMatrix(landmarks, landmarks.kernel.embed(self.rows), self.budget)

    def user_rows(self, rows: Array) -> Rows:
        """A copy of some of the user's rows, sparse ones as `SVC` keeps them."""
        X = self.data.X
        if self.parameters.kernel == "precomputed":
            return None
        return sparse.csr_matrix(X[rows]) if sparse.issparse(X) else X[rows]


class LinearFeatures:
    """The rows of a linear model: centred if dense, and without unused columns if not."""

    def __init__(self, rows: Rows, centre: bool) -> None:
        self.width, self.columns = rows.shape[1], None
        if sparse.issparse(rows):
            self.columns = np.flatnonzero(np.bincount(rows.indices, minlength=1))
            rows = rows[:, self.columns if len(self.columns) else [0]]
            if 4 * rows.nnz >= rows.shape[0] * len(self.columns):
                rows = rows.toarray()
        self.origin = np.zeros(rows.shape[1])
        if centre and not sparse.issparse(rows):
            # The intercept absorbs a shift, and offsets would cost digits.
            self.origin = rows.mean(axis=0)
            rows = rows - self.origin
        self.matrix = LinearMatrix(rows)
        with np.errstate(over="ignore"):
            self.largest_diagonal = self.matrix.diagonal().max()
        _check_magnitude(self.largest_diagonal)

    def restore(self, weights: Rows, intercept: Array) -> tuple[Rows, Array]:
        """Weights and intercepts for the user's features; sparse if those are."""
        intercept = intercept - weights @ self.origin
        if self.columns is None:
            return weights, intercept
        weights = sparse.csr_matrix(weights)
        parts = (weights.data, self.columns[weights.indices], weights.indptr)
        return sparse.csr_matrix(parts, (len(intercept), self.width)), intercept


def _check_magnitude(magnitude: float) -> None:
    if not magnitude < _MAX_MAGNITUDE:
        raise ValueError(
            f"The kernel involves numbers of the scale {magnitude:.1e}, too large to fit "
            "in float64. Scale the features, for example with StandardScaler."
        )
