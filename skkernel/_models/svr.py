"""Epsilon-insensitive support vector regression."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin

from skkernel._kernels.points import Array
from skkernel._models.base import NON_NEGATIVE, Attributes
from skkernel._models.design import Design
from skkernel._models.svm import SVM_CONSTRAINTS, SupportVectorModel


class KernelSVR(RegressorMixin, SupportVectorModel):
    """Support vector regression, on the same dual problem and solvers as `KernelSVC`.

    Minimises ½‖w‖² + C · Σ sᵢ · max(0, |yᵢ − f(xᵢ)| − ε).

    Parameters
    ----------
    C, reg_lambda, kernel, gamma, degree, coef0 : optional
        The strength and the kernel, as in `KernelSVC`.
    max_iter, cache_size, n_components, warm_start, verbose, random_state : optional
        As in `KernelSVC`.
    solver, shrinking : optional
        As in `KernelSVC`.
    tol : float, default=1e-3
        The largest KKT violation, in the units of `y`. The relative duality gap must
        also be within 1%.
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

    __module__ = "skkernel"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **SVM_CONSTRAINTS,
        "epsilon": [NON_NEGATIVE],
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
        epsilon: float = 0.1,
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
        self.epsilon = epsilon

    def _fit_path(
        self, strengths: list[float], X: Any, y: Any, **metadata: Any
    ) -> list[Attributes]:
        from skkernel._models.svm_attributes import svm_attributes
        from skkernel._models.svm_tasks import regression_task
        from skkernel._models.svm_training import Trainer

        design = Design.of(self, X, y, metadata.get("sample_weight"))
        trainer = Trainer(design, [regression_task(design, self.epsilon)], len(strengths))
        return [
            svm_attributes(trainer, strength, [solution]) | {"n_iter_": solution.n_iter}
            for strength, [(solution, _)] in zip(strengths, trainer.solve(strengths), strict=True)
        ]

    def predict(self, X: Any) -> Array:
        """The value of the fitted function at each row of `X`."""
        return self._predict(X, itemgetter(0))
