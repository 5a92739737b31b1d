"""The soft-margin support vector classifier."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin

from skkernel._kernels.points import Array
from skkernel._models.base import CLASS_WEIGHT, Attributes
from skkernel._models.design import Design
from skkernel._models.one_vs_one import Vote, class_pairs
from skkernel._models.svm import SVM_CONSTRAINTS, SupportVectorModel
from skkernel._sklearn import StrOptions


class KernelSVC(ClassifierMixin, SupportVectorModel):
    """The soft-margin SVM, solved in the dual and certified by its duality gap.

    Minimises ½‖w‖² + C · Σ sᵢ · max(0, 1 − yᵢ f(xᵢ)), one against one for more than
    two classes. For probabilities, use `CalibratedSVC`.

    Parameters
    ----------
    C : float, default=None
        The weight of the loss against ½‖w‖². With neither `C` nor `reg_lambda`, 1.
    reg_lambda : float, default=None
        The same strength as a penalty: `C = 1 / reg_lambda`. Set at most one.
    kernel : str or callable, default="rbf"
        "linear", "poly", "rbf", "sigmoid", "laplacian", "cosine", "chi2",
        "precomputed", or a function `k(A, B)` that returns a matrix.
    gamma : float, "scale", "auto" or "median", default="scale"
        The kernel's scale. "scale" is `1 / (n_features * X.var())` with the weighted
        variance, "auto" is `1 / n_features`, and "median" is one over the median
        squared distance between distinct rows (L1 distance for "laplacian").
    degree : int, default=3
        The degree of the "poly" kernel.
    coef0 : float, default=0.0
        The constant in the "poly" and "sigmoid" kernels.
    tol : float, default=1e-3
        The largest KKT violation. The relative duality gap must also be within 1%.
    max_iter : int, default=-1
        The most solver rounds, or -1 to run until convergence or a detected stall.
    cache_size : float or "auto", default="auto"
        Megabytes for kernel values. "auto" is a quarter of the memory divided by
        the number of cores, and at most 1024. It affects only speed and memory.
    n_components : int, default=None
        Restrict the model to this many training rows. None is the exact model.
    warm_start : bool, default=False
        Start a refit from the last solution.
    verbose : int, default=0
        Show a progress bar if positive.
    random_state : int or RandomState, default=None
        Seeds the choice of rows for `n_components`. Fits repeat exactly with None.
    solver : {"auto", "smo", "cvxopt"}, default="auto"
        "smo" is the decomposition solver, and "cvxopt" an interior-point method for
        the dual QP. "auto" starts with "smo" and hands a slow problem to "cvxopt".
    shrinking : bool, default=True
        Let "smo" set aside the rows that are stuck at a bound.
    class_weight : dict or "balanced", default=None
        Multiplies the sample weights. "balanced" equalises the classes' total weights.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        One score for each class, or one for each pair of classes.
    break_ties : bool, default=True
        Predict the class with the highest "ovr" score. If False, a tied vote goes to
        the first class, as in LIBSVM.

    Attributes
    ----------
    classes_, class_weight_ : ndarray of shape (n_classes,)
        The labels, and the factor on each one's weights.
    support_ : ndarray of shape (n_SV,)
        The indices of the support vectors, grouped by class.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        The support vectors; empty for a precomputed kernel.
    n_support_ : ndarray of shape (n_classes,)
        How many of them each class has.
    dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_SV)
        Signed dual coefficients in `SVC`'s layout. With `n_components`, expansion
        coefficients of shape (n_pairs, n_components).
    intercept_ : ndarray of shape (n_pairs,)
        The constant in each pair's decision function.
    duality_gap_ : ndarray of shape (n_pairs,)
        (primal − dual) / primal, in float64.
    n_iter_, solver_ : ndarray of shape (n_pairs,)
        Each pair's rounds, and the solver that finished it.
    C_, gamma_ : float
        The values used.
    fit_status_ : int
        0 if every pair converged, and otherwise 1.
    """

    __module__ = "skkernel"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SVM_CONSTRAINTS,
        "class_weight": CLASS_WEIGHT,
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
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
        class_weight: dict | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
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
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties

    def _fit_path(
        self, strengths: list[float], X: Any, y: Any, **metadata: Any
    ) -> list[Attributes]:
        from skkernel._models.svm_attributes import svm_attributes
        from skkernel._models.svm_tasks import classification_tasks
        from skkernel._models.svm_training import Trainer

        design = Design.of(self, X, y, metadata.get("sample_weight"), self.class_weight)
        trainer = Trainer(design, classification_tasks(design), len(strengths))
        return [
            svm_attributes(trainer, strength, [solution for solution, _ in pairs])
            for strength, pairs in zip(strengths, trainer.solve(strengths), strict=True)
        ]

    def decision_function(self, X: Any) -> Array:
        """The margins of `X`.

        Returns
        -------
        ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            With two classes, positive for `classes_[1]`. With more, as
            `decision_function_shape` says.
        """
        self._require_fitted()
        return self._predict(X, partial(_margins, len(self.classes_), self.decision_function_shape))

    def predict(self, X: Any) -> Array:
        """The class of each row of `X`."""
        self._require_fitted()
        return self._predict(X, Vote(self.classes_, self.break_ties))

    @property
    def predict_proba(self) -> Callable:
        raise AttributeError(
            "KernelSVC has no predict_proba. CalibratedSVC takes the same parameters "
            "and gives probabilities."
        )


def _margins(n_classes: int, shape: str, scores: Array) -> Array:
    if n_classes == 2:
        return scores[0]
    return (scores if shape == "ovo" else class_pairs(n_classes).class_scores(scores)).T
