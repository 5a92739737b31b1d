"""What the models with a loss share:  minimise ½‖w‖² + C · Σ sᵢ · loss(yᵢ, f(xᵢ))."""

from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from skkernel._data.collections import in_memory, require_room_for
from skkernel._data.inputs import check_targets, check_training_rows, check_weights
from skkernel._data.labels import ClassWeight
from skkernel._data.options import DataOptions
from skkernel._estimators.base import POSITIVE, KernelModel
from skkernel._kernels.registry import kernel_kind
from skkernel._sklearn import Interval
from skkernel._typing import Array, Table, UserData


@dataclass(kw_only=True, eq=False, repr=False)
class SupervisedModel(KernelModel):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KernelModel._parameter_constraints,
        "C": [None, POSITIVE],
        "reg_lambda": [None, POSITIVE],
        "n_components": [None, Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
    }

    C: float | None = None
    reg_lambda: float | None = None
    n_components: int | None = None
    random_state: int | np.random.RandomState | None = None

    C_: float = field(init=False)

    def fit(self, X: UserData, y: UserData, sample_weight: UserData = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Training rows. For `kernel="precomputed"`, their kernel matrix. For a
            callable kernel, also any sequence of objects.
        y : array-like of shape (n_samples,)
            Labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. An integer weight acts as that many copies of a row.

        Returns
        -------
        self
            The fitted model. If fitting fails, the model stays as it was.
        """
        return self._fit(X, y, sample_weight=sample_weight)

    def _default_C(self) -> float:
        return 1.0

    def _resolve_C(self) -> float:
        if self.reg_lambda is None:
            return self._default_C() if self.C is None else float(self.C)
        if self.C is not None:
            raise ValueError(
                f"C={self.C} and reg_lambda={self.reg_lambda} are two spellings of one "
                "strength (C = 1 / reg_lambda); set only one. To search over both, use "
                "a list of grids: [{'C': [1, 10]}, {'reg_lambda': [1, 10]}]."
            )
        return 1 / float(self.reg_lambda)

    def _data_options(self, X: UserData, class_weight: ClassWeight = None) -> DataOptions:
        options = super()._data_options(X, class_weight)
        return replace(options, n_components=self.n_components, random_state=self.random_state)

    def _check_data(
        self, X: UserData, y: UserData, sample_weight: UserData
    ) -> tuple[Table, Array, Array]:
        require_room_for(X)
        X, y, sample_weight = in_memory(X, y, sample_weight)
        rows = check_training_rows(self, kernel_kind(self.kernel), X)
        return rows, check_targets(self, rows, y), check_weights(sample_weight, rows)


@dataclass(kw_only=True, eq=False, repr=False)
class Classifier(ClassifierMixin, SupervisedModel):
    classes_: Array = field(init=False)
    n_iter_: Array = field(init=False)

    def predict(self, X: UserData) -> Array:
        raise NotImplementedError

    def score(self, X: UserData, y: UserData, sample_weight: UserData = None) -> float:
        """The share of the rows of `X` whose label is predicted right."""
        y, predicted, sample_weight = in_memory(y, self.predict(X), sample_weight)
        return accuracy_score(y, predicted, sample_weight=sample_weight)
