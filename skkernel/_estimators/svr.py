"""Epsilon-insensitive support vector regression."""

from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, ClassVar

from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from skkernel._data.collections import in_memory
from skkernel._data.prepared import PreparedData
from skkernel._estimators.base import NON_NEGATIVE, Path
from skkernel._estimators.supervised import SupervisedModel
from skkernel._estimators.svm import SupportVectorModel
from skkernel._runtime.convergence import Stopping
from skkernel._typing import Array, UserData


@dataclass(kw_only=True, eq=False, repr=False)
class KernelSVR(RegressorMixin, SupervisedModel, SupportVectorModel):
    """Support vector regression, on the same dual problem and solvers as `KernelSVC`.

    Minimises ½‖w‖² + C · Σ sᵢ · max(0, |yᵢ − f(xᵢ)| − ε).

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
        The largest KKT violation, in the units of `y`. The relative duality gap must also be
        within 1%.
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
    epsilon : float, default=0.1
        Errors up to this size cost nothing.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_ : ndarray
        In `SVR`'s layout.
    duality_gap_, solver_ : ndarray of shape (1,)
        (primal − dual) / primal in float64, and the solver that finished.
    n_iter_ : int
        The solver's rounds.
    C_, gamma_ : float
        The values used.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SupervisedModel._parameter_constraints,
        **SupportVectorModel._parameter_constraints,
        "epsilon": [NON_NEGATIVE],
    }

    epsilon: float = 0.1

    n_iter_: int = field(init=False)

    def _prepare(self, X: UserData, y: UserData, sample_weight: UserData) -> PreparedData:
        return PreparedData.of_values(self._data_options(X), *self._check_data(X, y, sample_weight))

    def _solve(self, data: PreparedData, Cs: list[float], stopping: Stopping, **_: Any) -> Path:
        from skkernel._svm.formulations import Regression

        path = self._follow(Regression(data, self.epsilon), Cs, stopping)
        for attributes in path.attributes:
            attributes["n_iter_"] = int(attributes["n_iter_"].max())
        return path

    def predict(self, X: UserData) -> Array:
        """The value of the fitted function at each row of `X`."""
        return self._predict(X, itemgetter(0))

    def score(self, X: UserData, y: UserData, sample_weight: UserData = None) -> float:
        """R², the share of the variance of `y` that the predictions explain."""
        y, predicted, sample_weight = in_memory(y, self.predict(X), sample_weight)
        return r2_score(y, predicted, sample_weight=sample_weight)
