"""The soft-margin support vector classifier."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Literal, NoReturn

from skkernel._data.labels import ClassWeight
from skkernel._data.prepared import PreparedData
from skkernel._estimators.base import CLASS_WEIGHT, Path
from skkernel._estimators.supervised import Classifier
from skkernel._estimators.svm import SupportVectorModel
from skkernel._predict.one_vs_one import Vote, class_pairs
from skkernel._runtime.convergence import Stopping
from skkernel._sklearn import StrOptions
from skkernel._typing import Array, UserData


@dataclass(kw_only=True, eq=False, repr=False)
class KernelSVC(Classifier, SupportVectorModel):
    """The soft-margin SVM, solved in the dual and certified by its duality gap.

    Minimises ½‖w‖² + C · Σ sᵢ · max(0, 1 − yᵢ f(xᵢ)), one against one for more than
    two classes. For probabilities, use `CalibratedSVC`.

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
    class_weight : dict or "balanced", default=None
        Multiplies the sample weights. "balanced" equalises the classes' total weights.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        One score for each class, or one for each pair of classes.
    break_ties : bool, default=True
        Predict the class with the highest "ovr" score. If False, a tied vote goes to the first
        class, as in LIBSVM.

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

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **Classifier._parameter_constraints,
        **SupportVectorModel._parameter_constraints,
        "class_weight": CLASS_WEIGHT,
        "decision_function_shape": [StrOptions({"ovr", "ovo"})],
        "break_ties": ["boolean"],
    }

    class_weight: ClassWeight = None
    decision_function_shape: Literal["ovr", "ovo"] = "ovr"
    break_ties: bool = True

    class_weight_: Array = field(init=False)

    def _prepare(self, X: UserData, y: UserData, sample_weight: UserData) -> PreparedData:
        options = self._data_options(X, self.class_weight)
        return PreparedData.of_classes(options, *self._check_data(X, y, sample_weight))

    def _solve(self, data: PreparedData, Cs: list[float], stopping: Stopping, **_: Any) -> Path:
        from skkernel._svm.formulations import OneVsOne

        return self._follow(OneVsOne(data), Cs, stopping)

    def decision_function(self, X: UserData) -> Array:
        """The margins of `X`.

        Returns
        -------
        ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            With two classes, positive for `classes_[1]`. With more, as
            `decision_function_shape` says.
        """
        self._require_fitted()
        return self._predict(X, partial(_margins, len(self.classes_), self.decision_function_shape))

    def predict(self, X: UserData) -> Array:
        """The class of each row of `X`."""
        self._require_fitted()
        return self._predict(X, Vote(self.classes_, self.break_ties))

    @property
    def predict_proba(self) -> NoReturn:
        raise AttributeError(
            "KernelSVC has no predict_proba. CalibratedSVC takes the same parameters "
            "and gives probabilities."
        )


def _margins(n_classes: int, shape: str, scores: Array) -> Array:
    if n_classes == 2:
        return scores[0]
    return (scores if shape == "ovo" else class_pairs(n_classes).class_scores(scores)).T
