"""One adapter per peer, each at its best ordinary setting.

The intelex interpreter imports this file, so it must not import skkernel.
"""

from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC, SVR, LinearSVC

from benchmarks.data import Problem
from benchmarks.quality import Metric
from benchmarks.timing import Result, trial

CACHE_SIZE = 2000
N_JOBS = 2
LOGISTIC_SOLVERS = ("lbfgs", "newton-cg")


def svc(problem: Problem, **options: Any) -> SVC:
    params = problem.params | options
    if params.get("kernel") in ("laplacian", "cosine", "chi2"):
        params["kernel"] = PairwiseKernel(params["kernel"], problem.gamma)
    return SVC(cache_size=CACHE_SIZE, **params)


def svr(problem: Problem) -> SVR:
    return SVR(cache_size=CACHE_SIZE, **problem.params)


def calibrated_svc(
    problem: Problem, n_jobs: int = N_JOBS, method: str = "sigmoid"
) -> CalibratedClassifierCV:
    return CalibratedClassifierCV(svc(problem), method=method, ensemble=False, n_jobs=n_jobs)


def gaussian_process(problem: Problem) -> GaussianProcessClassifier:
    """Its mode is binary kernel logistic regression without an intercept."""
    kernel = problem.params["C"] * RBF((2 * problem.gamma) ** -0.5)
    return GaussianProcessClassifier(kernel, optimizer=None)


def logistic(problem: Problem, solver: str, tol: float = 1e-4) -> LogisticRegression:
    alpha = 1 / problem.params["C"]
    return LogisticRegression(alpha=alpha, solver=solver, tol=tol, max_iter=5000)


def nystroem_logistic(problem: Problem, m: int, solver: str) -> Pipeline:
    return _on_nystroem(problem, m, logistic(problem, solver))


def nystroem_svc(problem: Problem, m: int) -> Pipeline:
    linear = LinearSVC(C=problem.params["C"], loss="hinge", random_state=0)
    return _on_nystroem(problem, m, linear)


def _on_nystroem(problem: Problem, m: int, linear: Any) -> Pipeline:
    features = Nystroem(gamma=problem.gamma, n_components=m, random_state=0)
    return make_pipeline(features, linear)


def intelex_trial(estimator: str, problem: Problem, metric: Metric) -> Result:
    """Time scikit-learn-intelex's "SVC" or "SVR", in its own interpreter."""
    from sklearnex import svm

    model = getattr(svm, estimator)(cache_size=CACHE_SIZE, **problem.params)
    return trial(model, problem, metric, predict="predict")


class PairwiseKernel:
    """A kernel that SVC has no name for, as the callable it does accept."""

    def __init__(self, name: str, gamma: float) -> None:
        self.name, self.gamma = name, gamma

    def __call__(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        return pairwise_kernels(A, B, self.name, filter_params=True, gamma=self.gamma)


class TextbookQP:
    """The binary SVM dual as one `cvxopt.solvers.qp` call with dense constraints."""

    def __init__(self, problem: Problem) -> None:
        self.C = problem.params["C"]
        self.kernel = PairwiseKernel(problem.params["kernel"], problem.gamma)

    def fit(self, X: np.ndarray, y: np.ndarray) -> TextbookQP:
        from cvxopt import matrix, solvers

        n = len(y)
        sign = np.where(y == y[0], 1.0, -1.0)
        solution = solvers.qp(
            P=matrix(np.outer(sign, sign) * self.kernel(X, X)),
            q=matrix(-np.ones(n)),
            G=matrix(np.vstack([-np.eye(n), np.eye(n)])),
            h=matrix(np.repeat([0.0, self.C], n)),
            A=matrix(sign[np.newaxis]),
            b=matrix(0.0),
            options={"show_progress": False},
        )
        self.dual_objective_ = -solution["primal objective"]
        return self
