"""What every model shares: its parameters, the course of a fit, and prediction."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.validation import check_is_fitted

from skkernel._data.collections import is_dask
from skkernel._data.gamma import Gamma
from skkernel._data.inputs import check_new_rows, is_numeric
from skkernel._data.labels import ClassWeight
from skkernel._data.options import DataOptions
from skkernel._data.prepared import PreparedData
from skkernel._estimators.fitted import PREDICTOR_ATTRIBUTES, Attributes, as_predictor, read_only
from skkernel._estimators.progress import TICKS, Progress
from skkernel._estimators.storage import Stored
from skkernel._kernels.registry import NAMES, KernelParameter, kernel_kind
from skkernel._predict.predictor import Finish, KnownScores, Predictor
from skkernel._runtime.arrays import is_sparse
from skkernel._runtime.convergence import Status, Stopping
from skkernel._runtime.memory import cache_budget
from skkernel._runtime.threads import thread_team
from skkernel._runtime.warn import warn
from skkernel._sklearn import Interval, Options, StrOptions
from skkernel._typing import Array, Table, UserData

POSITIVE = Interval(Real, 0, np.inf, closed="neither")
NON_NEGATIVE = Interval(Real, 0, np.inf, closed="left")
CLASS_WEIGHT = [dict, StrOptions({"balanced"}), None]
#: What checking the training data records on a model.
INPUT_ATTRIBUTES = ("n_features_in_", "feature_names_in_")


@dataclass(frozen=True)
class Path:
    """The fitted attributes for each C, and each solved problem's status and relative gap."""

    attributes: list[Attributes]
    statuses: Array
    gaps: Array


@dataclass(kw_only=True, eq=False, repr=False)
class KernelModel(Stored, AutoRequestMixin, CallbackSupportMixin, BaseEstimator):
    """f(x) = Σ βⱼ k(xⱼ, x) + b."""

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "kernel": [StrOptions(set(NAMES)), callable],
        "gamma": [StrOptions({"scale", "auto", "median"}), NON_NEGATIVE],
        "degree": [Interval(Integral, 0, None, closed="left")],
        "coef0": [Interval(Real, -np.inf, np.inf, closed="neither")],
        "tol": [POSITIVE],
        "max_iter": [Options(Integral, {-1}), Interval(Integral, 1, None, closed="left")],
        "cache_size": [StrOptions({"auto"}), POSITIVE],
        "warm_start": ["boolean"],
        "verbose": ["verbose"],
    }
    _transient: ClassVar[tuple[str, ...]] = (*Stored._transient, "_built", "_last_solution")

    kernel: KernelParameter = "rbf"
    gamma: Gamma = "scale"
    degree: int = 3
    coef0: float = 0.0
    tol: float = 1e-3
    max_iter: int = -1
    cache_size: float | Literal["auto"] = "auto"
    warm_start: bool = False
    verbose: int = 0

    gamma_: float = field(init=False)
    duality_gap_: Array = field(init=False)
    n_features_in_: int = field(init=False)
    feature_names_in_: Array = field(init=False)

    # Fitting

    @abstractmethod
    def _prepare(self, X: UserData, y: UserData, sample_weight: UserData) -> PreparedData: ...

    @abstractmethod
    def _solve(
        self, data: PreparedData, Cs: list[float], stopping: Stopping, **metadata: Any
    ) -> Path:
        """For the ascending `Cs`."""

    def _resolve_C(self) -> float:
        return 1.0

    def _data_options(self, X: UserData, class_weight: ClassWeight = None) -> DataOptions:
        return DataOptions(
            kernel=self.kernel,
            gamma=self.gamma,
            degree=int(self.degree),
            coef0=float(self.coef0),
            sparse_arrays=isinstance(getattr(X, "_meta", X), sparse.sparray),
            class_weight=class_weight,
            budget=cache_budget(self.cache_size),
        )

    def _warm_solution(self) -> Any:
        return vars(self).get("_last_solution") if self.warm_start else None

    def _fit(self, X: UserData, y: UserData, **metadata: Any) -> Self:
        before = vars(self).copy()
        try:
            with_callbacks(type(self)._fit_with)(self, [], X, y, **metadata)
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise
        return self

    def _fit_with(
        self,
        others: Sequence[Self],
        X: UserData,
        y: UserData,
        sample_weight: UserData = None,
        **metadata: Any,
    ) -> None:
        """Fit this model and `others` that differ only in C, on a path that shares all it can."""
        models, context = [self, *others], None
        for model in models:
            model._validate_params()
        Cs = sorted({model._resolve_C() for model in models})
        if hasattr(self, "_skl_callbacks"):
            context = self._init_callback_context(max_subtasks=TICKS)
            context.call_on_fit_task_begin(estimator=self, X=X, y=y)
        with thread_team(), Progress(self, self.verbose > 0, context) as progress:
            data = self._prepare(X, y, sample_weight)
            max_iter = np.inf if self.max_iter == -1 else self.max_iter
            stopping = Stopping(float(self.tol), max_iter, progress.reporter)
            # A start matters to where a solve ends, if that is cut short or has several optima.
            shares = len(Cs) == 1 or (self.max_iter == -1 and data.is_convex())
            runs = [Cs] if shares else [[C] for C in Cs]
            paths = [self._solve(data, run, stopping, y=y, **metadata) for run in runs]
        if not progress.is_stopped:
            for path in paths:
                self._warn_unless_converged(path)
        inputs = {name: vars(self)[name] for name in INPUT_ATTRIBUTES if name in vars(self)}
        fitted = dict(zip(Cs, (each for path in paths for each in path.attributes), strict=True))
        for model in models:
            model._adopt(fitted[model._resolve_C()] | inputs)
        if context:
            context.call_on_fit_task_end(estimator=self, X=X, y=y, reconstruction_attributes={})

    def _warn_unless_converged(self, path: Path) -> None:
        if not (failed := path.statuses != Status.CONVERGED).any():
            return
        worst = path.gaps[failed].max()
        cause = (
            f"it reached max_iter={self.max_iter}. Raise max_iter, or set it to -1"
            if Status.MAX_ITER in path.statuses
            else "the solver stalled. The scale of the kernel values or of C is too large "
            "for it: scale the features, for example with StandardScaler, or lower C"
        )
        if Status.STALLED in path.statuses and getattr(self, "solver", None) == "smo":
            cause += ", or use solver='auto'"
        warn(
            f"{type(self).__name__} did not reach tol={self.tol} in {failed.sum()} of "
            f"{len(failed)} problems (relative duality gap {worst:.1e}): {cause}.",
            ConvergenceWarning,
        )

    # Fitted state

    def _adopt(self, attributes: Attributes) -> None:
        """Take the result of a fit, in place of the last one."""
        for name in PREDICTOR_ATTRIBUTES:
            self.__dict__.pop(name, None)
        self.__dict__.update(attributes)
        self._build()

    def _build(self) -> None:
        for name in PREDICTOR_ATTRIBUTES & vars(self).keys():
            self.__dict__[name] = read_only(vars(self)[name])
        if "_kernel" in vars(self):
            self._built = self._make_predictor()

    def __setattr__(self, name: str, value: Any) -> None:
        """An assignment to a fitted attribute takes effect at once."""
        if name in PREDICTOR_ATTRIBUTES and name in vars(self):
            self.__dict__[name] = value.copy() if is_sparse(value) else np.array(value)
            self._build()
        else:
            super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._build()

    def __sklearn_is_fitted__(self) -> bool:
        return "gamma_" in vars(self)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)  # for its message; it is slow for a one-row predict

    # Prediction

    def _make_predictor(self) -> Predictor:
        return as_predictor(self.__dict__)

    @property
    def _predictor(self) -> Predictor:
        return self._built

    def _predict(self, X: UserData, finish: Finish) -> Array:
        """`finish` of the scores of `X`."""
        self._require_fitted()
        if isinstance(X, KnownScores):
            return X(finish)
        if is_dask(X):
            from skkernel._estimators.lazy import predict_lazily  # imports Dask

            return predict_lazily(self, X, finish)
        return self._predictor(self._checked(X), finish)

    def _checked(self, X: UserData) -> Table:
        predictor = self._predictor
        return check_new_rows(self, type(predictor.function), X, not is_numeric(predictor.rows))

    def __sklearn_tags__(self) -> Tags:
        tags, kind = super().__sklearn_tags__(), kernel_kind(self.kernel)
        tags.input_tags.pairwise = kind.is_pairwise
        tags.input_tags.sparse = kind.takes_sparse
        tags.input_tags.positive_only = not kind.takes_negative
        return tags
