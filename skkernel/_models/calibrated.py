"""The SVM followed by logistic regression on its scores."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from skkernel._kernels.points import Array
from skkernel._models.base import CLASS_WEIGHT, Attributes, input_attributes
from skkernel._models.design import Design
from skkernel._models.predictor import Finish, Predictor
from skkernel._models.probabilistic import ProbabilisticModel
from skkernel._models.svc import KernelSVC
from skkernel._models.svm import SVM_CONSTRAINTS
from skkernel._sklearn import StrOptions
from skkernel._solvers.calibration import calibrated_scores

_SHARED_WITH_SVC = (
    "classes_",
    "C_",
    "gamma_",
    "n_iter_",
    "duality_gap_",
    "solver_",
    "_last_solution",
)


class CalibratedSVC(ProbabilisticModel):
    """`KernelSVC` with probabilities, from Platt scaling of out-of-fold scores.

    Each pair of classes gets p = σ(A·f + B). With more than two classes the pairs
    are coupled into one distribution, which a temperature then adjusts.

    Parameters
    ----------
    C, reg_lambda, kernel, gamma, degree, coef0 : optional
        The strength and the kernel, as in `KernelSVC`.
    tol, max_iter, cache_size, n_components, warm_start, verbose, random_state : optional
        As in `KernelSVC`.
    solver, shrinking : optional
        As in `KernelSVC`.
    svc_class_weight : dict or "balanced", default=None
        Class weights for the margin only. Probabilities keep the data's frequencies.
    cv : int, splitter, list of splits or "in_sample", default=5
        Where the calibration scores come from. An integer is stratified, keeps equal
        rows (or, if given, groups) in one fold and ignores row order. "in_sample"
        reuses the training scores, which tends to be overconfident.

    Attributes
    ----------
    svc_ : KernelSVC
        The SVM fitted on all rows. Its `decision_function` is the raw margin.
    calibration_slope_, calibration_intercept_ : ndarray of shape (n_pairs,)
        A, which is never negative, and B.
    temperature_ : float
        Divides the coupled log-probabilities. It is 1 for two classes.
    classes_, C_, gamma_, n_iter_, duality_gap_, solver_ : ndarray or float
        Those of `svc_`.
    """

    __module__ = "skkernel"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SVM_CONSTRAINTS,
        "svc_class_weight": CLASS_WEIGHT,
        "cv": [StrOptions({"in_sample"}), "cv_object"],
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
        solver: str = "auto",
        shrinking: bool = True,
        svc_class_weight: dict | str | None = None,
        cv: Any = 5,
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
        self.solver = solver
        self.shrinking = shrinking
        self.svc_class_weight = svc_class_weight
        self.cv = cv

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the SVM and its calibration.

        Parameters
        ----------
        X, y, sample_weight : array-like
            As in `KernelSVC.fit`.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group stay in one fold. A splitter receives them as they are.

        Returns
        -------
        self
            The fitted model. If fitting fails, the model stays as it was.
        """
        return self._fit(X, y, sample_weight=sample_weight, groups=groups)

    def _fit_path(
        self, strengths: list[float], X: Any, y: Any, **metadata: Any
    ) -> list[Attributes]:
        from skkernel._models.folds import fold_weights
        from skkernel._models.out_of_fold import Calibrator
        from skkernel._models.svm_attributes import svm_attributes
        from skkernel._models.svm_tasks import classification_tasks
        from skkernel._models.svm_training import Trainer

        design = Design.of(self, X, y, metadata.get("sample_weight"), self.svc_class_weight)
        folds = fold_weights(self.cv, design, y, metadata.get("groups"))
        trainer = Trainer(design, classification_tasks(design), len(strengths) * (1 + len(folds)))
        calibrator = Calibrator(trainer, folds)
        solved = trainer.solve(strengths, calibrator.for_batch)
        calibrations = calibrator.attributes(
            [[sigmoid for _, sigmoid in pairs] for pairs in solved]
        )
        path = []
        for strength, pairs, calibration in zip(strengths, solved, calibrations, strict=True):
            svc = svm_attributes(trainer, strength, [solution for solution, _ in pairs])
            svc |= input_attributes(self)
            path.append(
                {name: svc[name] for name in _SHARED_WITH_SVC} | calibration | {"svc_": svc}
            )
        return path

    def _adopt(self, attributes: Attributes) -> None:
        if "svc_" in attributes:
            names = SVM_CONSTRAINTS.keys()
            svc = KernelSVC(
                class_weight=self.svc_class_weight, **{name: getattr(self, name) for name in names}
            )
            svc._adopt(attributes["svc_"])
            attributes = attributes | {"svc_": svc}
        super()._adopt(attributes)

    def _make_predictor(self) -> Predictor:
        return self.svc_._predictor

    def _link(self) -> Finish:
        return partial(
            calibrated_scores,
            self.calibration_slope_,
            self.calibration_intercept_,
            self._has_weight,
            self.temperature_,
        )

    @property
    def coef_(self) -> Array:
        """`svc_.coef_`, the weights of the raw margin. Linear kernel only."""
        self._require_fitted()
        return self.svc_.coef_
