"""Kernel logistic regression."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from skkernel._kernels.kernel import KernelParameters
from skkernel._kernels.points import Array
from skkernel._models.base import CLASS_WEIGHT, Attributes, KernelModel
from skkernel._models.logistic_training import fit_logistic_path
from skkernel._models.predictor import Finish, Predictor
from skkernel._models.probabilistic import ProbabilisticModel


class KernelLogisticRegression(ProbabilisticModel):
    """Logistic regression in a kernel's feature space, by the representer theorem.

    Minimises ½‖w‖² + C · Σ sᵢ · −log p(yᵢ | xᵢ), with a sigmoid for two classes and
    a softmax for more. With `kernel="linear"` it is `LogisticRegression`. With
    `n_components`, `fit` leaves the partitions of a Dask array on their workers.

    Parameters
    ----------
    C, reg_lambda, kernel, gamma, degree, coef0 : optional
        The strength and the kernel, as in `KernelSVC`.
    max_iter, cache_size, n_components, warm_start, verbose, random_state : optional
        As in `KernelSVC`.
    tol : float, default=1e-3
        The error in the training rows' probabilities, bounded by the duality gap.
    fit_intercept : bool, default=True
        Add an unpenalised constant to each score.
    class_weight : dict or "balanced", default=None
        Multiplies the sample weights. "balanced" equalises the classes' total weights.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    support_ : ndarray of shape (n_rows,)
        The training rows that carry a coefficient. Of equal rows with the same label,
        the first carries it for all.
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

    __module__ = "skkernel"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **KernelModel._parameter_constraints,
        "fit_intercept": ["boolean"],
        "class_weight": CLASS_WEIGHT,
    }

    def __init__(
        self,
        *,
        C: float | None = None,
        reg_lambda: float | None = None,
        kernel: str | Callable = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        max_iter: int = -1,
        cache_size: float | str = "auto",
        n_components: int | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        fit_intercept: bool = True,
        class_weight: dict | str | None = None,
    ) -> None:
        self.C = C
        self.reg_lambda = reg_lambda
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.n_components = n_components
        self.warm_start = warm_start
        self.verbose = verbose
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight

    def _fit_path(
        self, strengths: list[float], X: Any, y: Any, **metadata: Any
    ) -> list[Attributes]:
        return fit_logistic_path(self, strengths, X, y, metadata.get("sample_weight"))

    def _make_predictor(self) -> Predictor:
        return Predictor(
            KernelParameters(**self._kernel),
            self.support_vectors_,
            self.support_,
            self.dual_coef_,
            self.intercept_,
            weights=self._weights,
        )

    def _link(self) -> Finish:
        return np.asarray

    @property
    def coef_(self) -> Array:
        """The weight of each feature in each score. Linear kernel only."""
        self._require_fitted()
        if self._weights is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._weights
