"""The SVM followed by logistic regression on its scores."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from skkernel._data.collections import in_memory
from skkernel._data.labels import ClassWeight
from skkernel._data.prepared import PreparedData
from skkernel._estimators.base import CLASS_WEIGHT, INPUT_ATTRIBUTES, Path
from skkernel._estimators.fitted import Attributes, read_only
from skkernel._estimators.probabilistic import ProbabilisticClassifier
from skkernel._estimators.svc import KernelSVC
from skkernel._estimators.svm import DualModel, svm_path
from skkernel._predict.predictor import Finish, Predictor
from skkernel._predict.probabilities import Calibration
from skkernel._runtime.convergence import Stopping
from skkernel._sklearn import StrOptions
from skkernel._typing import Array, UserData

_SHARED_WITH_SVC = (
    "classes_",
    "C_",
    "gamma_",
    "n_iter_",
    "duality_gap_",
    "solver_",
    "_last_solution",
)


@dataclass(kw_only=True, eq=False, repr=False)
class CalibratedSVC(ProbabilisticClassifier, DualModel):
    """`KernelSVC` with probabilities, from Platt scaling of out-of-fold scores.

    Each pair of classes gets p = σ(A·f + B). With more than two classes the pairs
    are coupled into one distribution, which a temperature then adjusts.

    Parameters
    ----------
    C : float, default=None
        The weight of the loss against ½‖w‖². With neither `C` nor `reg_lambda`, 1.
    reg_lambda : float, default=None
        The same as a penalty: `C = 1 / reg_lambda`. Set at most one of the two.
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
        The largest KKT violation. The relative duality gap must also be within 1%.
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
    solver : {"auto", "smo", "cvxopt"}, default="auto"
        Decomposition, or interior points. "auto" hands a slow problem from one to the other.
    shrinking : bool, default=True
        Let "smo" set aside the rows that are stuck at a bound.
    svc_class_weight : dict or "balanced", default=None
        Class weights for the margin only. Probabilities keep the data's frequencies.
    cv : int, splitter, list of splits or "in_sample", default=5
        Where the calibration scores come from. An integer is stratified and ignores row order.
        It keeps a group in one fold, and equal rows too if they can only be copies. "in_sample"
        reuses the training scores, which tends to be overconfident.

    Attributes
    ----------
    svc_ : KernelSVC
        The SVM fitted on all rows. Its `decision_function` is the raw margin.
    calibration_slope_, calibration_intercept_ : ndarray of shape (n_pairs,)
        A, which is always positive, and B.
    temperature_ : float
        Divides the coupled log-probabilities. It is 1 for two classes.
    classes_, C_, gamma_, n_iter_, duality_gap_, solver_ : ndarray or float
        Those of `svc_`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **ProbabilisticClassifier._parameter_constraints,
        **DualModel._parameter_constraints,
        "svc_class_weight": CLASS_WEIGHT,
        "cv": [StrOptions({"in_sample"}), "cv_object"],
    }
    __metadata_request__fit: ClassVar = {"groups": True}

    svc_class_weight: ClassWeight = None
    cv: Any = 5

    svc_: KernelSVC = field(init=False)
    calibration_slope_: Array = field(init=False)
    calibration_intercept_: Array = field(init=False)
    temperature_: float = field(init=False)
    _has_weight: Array = field(init=False)

    def fit(
        self, X: UserData, y: UserData, sample_weight: UserData = None, groups: UserData = None
    ) -> Self:
        """Fit the SVM and its calibration.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Training rows, as in `KernelSVC.fit`.
        y : array-like of shape (n_samples,)
            Labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. A weighted row is one observation, and stays in one fold.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group stay in one fold. A splitter receives them as they are.

        Returns
        -------
        self
            The fitted model. If fitting fails, the model stays as it was.
        """
        return self._fit(X, y, sample_weight=sample_weight, groups=groups)

    def _prepare(self, X: UserData, y: UserData, sample_weight: UserData) -> PreparedData:
        options = self._data_options(X, self.svc_class_weight)
        return PreparedData.of_classes(options, *self._check_data(X, y, sample_weight))

    def _solve(
        self, data: PreparedData, Cs: list[float], stopping: Stopping, **metadata: Any
    ) -> Path:
        from skkernel._calibration.folds import fold_weights
        from skkernel._calibration.out_of_fold import Calibrator
        from skkernel._svm.formulations import OneVsOne

        formulation = OneVsOne(data)
        folds = fold_weights(self.cv, data, *in_memory(metadata["y"], metadata.get("groups")))
        svm = self._svm(formulation, stopping, len(Cs) * (1 + len(folds)))
        calibrator = Calibrator(svm, folds, Cs)
        path = svm_path(svm, svm.follow(Cs, self._warm_solution(), calibrator.for_batch))
        path.attributes[:] = [
            {name: svc[name] for name in _SHARED_WITH_SVC}
            | {
                "svc_": svc,
                "calibration_slope_": calibration.slopes,
                "calibration_intercept_": calibration.intercepts,
                "temperature_": calibration.temperature,
                "_has_weight": calibration.has_weight,
            }
            for svc, calibration in zip(path.attributes, calibrator.calibrations(), strict=True)
        ]
        return path

    def _adopt(self, attributes: Attributes) -> None:
        if "svc_" in attributes:
            names = self._parameter_constraints.keys() & KernelSVC._parameter_constraints.keys()
            svc = KernelSVC(
                class_weight=self.svc_class_weight, **{n: getattr(self, n) for n in names}
            )
            svc._adopt(
                attributes["svc_"] | {n: attributes[n] for n in INPUT_ATTRIBUTES if n in attributes}
            )
            attributes = attributes | {"svc_": svc}
        super()._adopt(attributes)

    @property
    def _predictor(self) -> Predictor:
        return self.svc_._predictor

    def _link(self) -> Finish:
        sigmoids = self.calibration_slope_, self.calibration_intercept_
        return Calibration(*sigmoids, self._has_weight, self.temperature_)

    @property
    def coef_(self) -> Array:
        """The weight of each feature in `decision_function`. Linear kernel and two classes only."""
        return read_only(self._slope("coef_") * self.svc_.coef_)

    @property
    def intercept_(self) -> Array:
        """The constant that goes with `coef_`."""
        return read_only(
            self._slope("intercept_") * self.svc_.intercept_ + self.calibration_intercept_
        )

    def _slope(self, name: str) -> float:
        self._require_fitted()
        if not self._predictor.function.is_linear:
            raise AttributeError(f"{name} is only available when using a linear kernel")
        if len(self.calibration_slope_) > 1:
            raise AttributeError(
                f"With more than two classes the scores are not linear, so there is no {name}. "
                f"The margin's is svc_.{name}."
            )
        return float(self.calibration_slope_[0])
