"""What every model shares: its parameters, the course of a fit, and prediction."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skkernel._kernels.formulas import KERNELS
from skkernel._kernels.kernel import KernelParameters
from skkernel._kernels.points import Array, Rows
from skkernel._models.inputs import check_new_rows, is_table, takes_sparse
from skkernel._models.partitions import is_dask, predict_lazily
from skkernel._models.predictor import Finish, Predictor
from skkernel._models.storage import Stored
from skkernel._runtime.threads import thread_team
from skkernel._runtime.warn import warn
from skkernel._sklearn import CallbackSupportMixin, Interval, Options, StrOptions, with_callbacks
from skkernel._solvers.result import Status, Stopping

#: Fitted attributes by name.
Attributes = dict[str, Any]

POSITIVE = Interval(Real, 0, np.inf, closed="neither")
NON_NEGATIVE = Interval(Real, 0, np.inf, closed="left")
CLASS_WEIGHT = [dict, StrOptions({"balanced"}), None]


class KernelModel(Stored, CallbackSupportMixin, BaseEstimator, ABC):
    """f(x) = Σ βⱼ k(xⱼ, x) + b, fitted to ½‖w‖² + C · Σ sᵢ · loss(yᵢ, f(xᵢ))."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "C": [None, POSITIVE],
        "reg_lambda": [None, POSITIVE],
        "kernel": [StrOptions(set(KERNELS)), callable],
        "gamma": [StrOptions({"scale", "auto", "median"}), NON_NEGATIVE],
        "degree": [Interval(Integral, 0, None, closed="left")],
        "coef0": [Interval(Real, -np.inf, np.inf, closed="neither")],
        "tol": [POSITIVE],
        "max_iter": [Options(Integral, {-1}), Interval(Integral, 1, None, closed="left")],
        "cache_size": [StrOptions({"auto"}), POSITIVE],
        "n_components": [None, Interval(Integral, 1, None, closed="left")],
        "warm_start": ["boolean"],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
    }
    _transient = ("_predictor", "_last_solution", "_callback_fit_ctx", "_skl_callbacks_to_teardown")

    C: float | None
    reg_lambda: float | None
    kernel: str | Callable
    gamma: float | str
    degree: int
    coef0: float
    tol: float
    max_iter: int
    cache_size: float | str
    n_components: int | None
    warm_start: bool
    verbose: int
    random_state: int | np.random.RandomState | None

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        # Every clone, `set_params` and fit would inspect the signature anew.
        return super()._get_param_names()

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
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

    def _fit(self, X: Any, y: Any, **metadata: Any) -> Self:
        before = vars(self).copy()
        try:
            fit_together([self], X, y, **metadata)
        except BaseException:
            # Checking the input sets these before anything else can fail.
            for name in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(name, None)
            self.__dict__.update(before)
            raise
        return self

    @abstractmethod
    def _fit_path(
        self, strengths: list[float], X: Any, y: Any, **metadata: Any
    ) -> list[Attributes]:
        """The fitted attributes for each of the ascending values of C."""

    @abstractmethod
    def _make_predictor(self) -> Predictor:
        """The internal form of the fitted attributes."""

    def _adopt(self, attributes: Attributes) -> None:
        self.__dict__.update(attributes)
        self._predictor = self._make_predictor()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.__sklearn_is_fitted__():
            self._adopt({})

    def __sklearn_is_fitted__(self) -> bool:
        return "C_" in vars(self)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)  # for its message; it is slow for a one-row predict

    def _strength(self) -> float:
        """C, from checked parameters."""
        self._validate_params()
        if self.reg_lambda is None:
            return 1.0 if self.C is None else float(self.C)
        if self.C is not None:
            raise ValueError(
                f"C={self.C} and reg_lambda={self.reg_lambda} are two spellings of one "
                "strength (C = 1 / reg_lambda); set only one. To search over both, use "
                "a list of grids: [{'C': [1, 10]}, {'reg_lambda': [1, 10]}]."
            )
        return 1 / float(self.reg_lambda)

    def _stopping(self, report: Callable[[float, float], None]) -> Stopping:
        return Stopping(float(self.tol), np.inf if self.max_iter == -1 else self.max_iter, report)

    def _rng(self) -> np.random.Generator:
        if isinstance(self.random_state, np.random.RandomState):
            return np.random.default_rng(self.random_state.randint(2**31))
        return np.random.default_rng(self.random_state or 0)

    def _warm_solution(self) -> Any:
        return getattr(self, "_last_solution", None) if self.warm_start else None

    def _warn_unless_converged(self, outcomes: Sequence[tuple[Status, float]]) -> None:
        """`outcomes` holds each problem's status and relative gap."""
        statuses = [status for status, _ in outcomes]
        failed = [gap for status, gap in outcomes if status is not Status.CONVERGED]
        if not failed:
            return
        cause = (
            f"it reached max_iter={self.max_iter}. Raise max_iter, or set it to -1"
            if Status.MAX_ITER in statuses
            else "the solver stalled. The scale of the kernel values or of C is too large "
            "for it: scale the features, for example with StandardScaler, or lower C"
        )
        if Status.STALLED in statuses and getattr(self, "solver", None) == "smo":
            cause += ", or use solver='auto'"
        warn(
            f"{type(self).__name__} did not reach tol={self.tol} in {len(failed)} of "
            f"{len(statuses)} problems (relative duality gap {max(failed):.1e}): {cause}.",
            ConvergenceWarning,
        )

    def _predict(self, X: Any, finish: Finish) -> Array:
        """`finish` of the scores of `X`."""
        self._require_fitted()
        if is_dask(X):
            return predict_lazily(self, X, finish)
        return self._predictor(self._checked(X), finish)

    def _checked(self, X: Any) -> Rows:
        predictor = self._predictor
        return check_new_rows(self, X, predictor.parameters.kernel, not is_table(predictor.rows))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = takes_sparse(self.kernel)
        tags.input_tags.positive_only = self.kernel == "chi2"
        return tags


def fit_together(models: Sequence[KernelModel], X: Any, y: Any, **metadata: Any) -> None:
    """Fit models that differ only in C, along one path that shares all it can."""
    strengths = [model._strength() for model in models]
    path = sorted(set(strengths))
    leader = models[0]
    fit_path = with_callbacks(type(leader)._fit_path)
    with thread_team():
        fitted = dict(zip(path, fit_path(leader, path, X, y, **metadata), strict=True))
    for model, strength in zip(models, strengths, strict=True):
        model._adopt(fitted[strength] | input_attributes(leader))


def input_attributes(model: KernelModel) -> Attributes:
    """What checking the training data has recorded on `model`."""
    names = ("n_features_in_", "feature_names_in_")
    return {name: vars(model)[name] for name in names if name in vars(model)}


def kernel_attributes(parameters: KernelParameters, X: Rows, support: Array) -> Attributes:
    """The kernel as fitted, which `set_params` cannot change, and its rows."""
    return {
        "_kernel": dict(vars(parameters)),
        "gamma_": parameters.gamma,
        "support_": support.astype(np.int32 if support.max(initial=0) < 2**31 else np.int64),
        "support_vectors_": np.empty((0, 0)) if parameters.kernel == "precomputed" else X,
    }
