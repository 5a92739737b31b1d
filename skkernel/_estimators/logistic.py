"""Kernel logistic regression."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import validate_data

from skkernel._data.collections import is_dask
from skkernel._data.labels import ClassWeight
from skkernel._data.prepared import PreparedData
from skkernel._estimators.base import CLASS_WEIGHT, Path
from skkernel._estimators.fitted import predictor_attributes, read_only
from skkernel._estimators.probabilistic import ProbabilisticClassifier
from skkernel._kernels.registry import kernel_kind
from skkernel._logistic.path import logistic_path
from skkernel._predict.predictor import Finish
from skkernel._runtime.arrays import as_dense
from skkernel._runtime.convergence import Stopping
from skkernel._typing import Array, UserData

# A kernel's values are about 1, so scores need larger weights than raw features give them.
_DEFAULT_C = 30.0


@dataclass(kw_only=True, eq=False, repr=False)
class KernelLogisticRegression(ProbabilisticClassifier):
    """Logistic regression in a kernel's feature space, by the representer theorem.

    Minimises ½‖w‖² + C · Σ sᵢ · −log p(yᵢ | xᵢ), with a sigmoid for two classes and
    a softmax for more. With `kernel="linear"` it is `LogisticRegression`. With
    `n_components`, `fit` leaves the partitions of a Dask array on their workers.

    Parameters
    ----------
    C : float, default=None
        The weight of the loss against ½‖w‖². With neither `C` nor `reg_lambda`, 30, or 1 for
        the linear kernel.
    reg_lambda : float, default=None
        The same as a penalty: `C = 1 / reg_lambda`. Set at most one of the two. It equals
        `LogisticRegression`'s `alpha`.
    kernel : str or callable, default="rbf"
        "linear", "poly", "rbf", "sigmoid", "laplacian", "cosine", "chi2", "precomputed", or a
        function `k(A, B)` that returns a matrix.
    gamma : float, "scale", "auto" or "median", default="scale"
        "scale" is `1 / (n_features * X.var())` with the weighted variance, "auto" is `1 /
        n_features`, and "median" is one over the median distance that gamma multiplies.
    degree : int, default=3
        The degree of the "poly" kernel.
    coef0 : float, default=0.0
        The constant in the "poly" and "sigmoid" kernels.
    tol : float, default=1e-3
        The error in the training rows' probabilities, bounded by the duality gap.
    max_iter : int, default=-1
        The most solver rounds, or -1 to run until convergence or a detected stall.
    cache_size : float or "auto", default="auto"
        Megabytes for kernel values. It affects only speed and memory.
    n_components : int, default=None
        Restrict the model to this many training rows. None is the exact model.
    random_state : int or RandomState, default=None
        Seeds the choice of rows for `n_components`. Fits repeat exactly with None.
    warm_start : bool, default=False
        Start a refit from the last solution.
    verbose : int, default=0
        Show a progress bar if positive.
    class_weight : dict or "balanced", default=None
        Multiplies the sample weights. "balanced" equalises the classes' total weights.
    fit_intercept : bool, default=True
        Add an unpenalised constant to each score.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    support_ : ndarray of shape (n_rows,)
        The training rows that carry a coefficient. Of equal rows with the same label,
        the first carries it for all. A linear model has `coef_` in place of these three.
    support_vectors_ : ndarray or sparse matrix of shape (n_rows, n_features)
        Those rows; empty for a precomputed kernel.
    dual_coef_ : ndarray of shape (1 or n_classes, n_rows)
        The scores are `k(X, support_vectors_) @ dual_coef_.T + intercept_`.
    intercept_ : ndarray of shape (1 or n_classes,)
        The constant in each score.
    duality_gap_, n_iter_ : ndarray of shape (1,)
        (primal − dual) / primal in float64, and the solver's rounds.
    C_, gamma_ : float
        The values used.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ProbabilisticClassifier._parameter_constraints,
        "fit_intercept": ["boolean"],
        "class_weight": CLASS_WEIGHT,
    }

    fit_intercept: bool = True
    class_weight: ClassWeight = None

    support_: Array = field(init=False)
    support_vectors_: Array = field(init=False)
    dual_coef_: Array = field(init=False)
    intercept_: Array = field(init=False)

    def _default_C(self) -> float:
        return 1.0 if kernel_kind(self.kernel).is_linear else _DEFAULT_C

    def _prepare(self, X: UserData, y: UserData, sample_weight: UserData) -> PreparedData:
        options = self._data_options(X, self.class_weight)
        if not is_dask(X) or self.n_components is None or kernel_kind(self.kernel).is_pairwise:
            return PreparedData.of_classes(options, *self._check_data(X, y, sample_weight))
        from skkernel._data.partitions import Partitions  # imports Dask

        data = Partitions(X, y, sample_weight).sample(options)
        validate_data(
            self, X._meta if hasattr(X, "columns") else data.rows.X, skip_check_array=True
        )
        return data

    def _solve(self, data: PreparedData, Cs: list[float], stopping: Stopping, **_: Any) -> Path:
        fits = logistic_path(data, Cs, bool(self.fit_intercept), stopping, self._warm_solution())
        attributes = [
            predictor_attributes(predictor, data.options, data.gamma)
            | {
                "classes_": data.classes,
                "C_": C,
                "duality_gap_": np.array([solution.gap]),
                "n_iter_": np.array([solution.n_iter], dtype=np.int32),
                "_last_solution": solution,
            }
            for C, (predictor, solution) in zip(Cs, fits, strict=True)
        ]
        if data.function.is_linear:
            for own in attributes:
                del own["support_"], own["support_vectors_"], own["dual_coef_"]
        outcomes = np.array([(fit.solution.status, fit.solution.gap) for fit in fits])
        return Path(attributes, *outcomes.T)

    def _link(self) -> Finish:
        return np.asarray

    @property
    def coef_(self) -> Array:
        """The weight of each feature in each score. Linear kernel only."""
        self._require_fitted()
        if self._predictor.weights is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return read_only(as_dense(self._predictor.weights))
