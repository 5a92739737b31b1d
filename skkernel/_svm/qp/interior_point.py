"""The dual problem as a QP, by cvxopt's interior-point method.

The bounds add only a diagonal D to the Newton system, which leaves

    (K + D)·x + B·y = r,    Bᵀx − Π·y = s.

A dense K takes one Cholesky factorisation an iteration. With K = Z Zᵀ, all but a few rows are
eliminated by the Woodbury identity, and an iteration is linear in n. Vandenberghe, "The CVXOPT
linear and quadratic cone program solvers", 2010; Fine and Scheinberg, "Efficient SVM training
using low-rank kernel representations", JMLR 2001.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cvxopt
import numpy as np
from scipy.linalg import LinAlgError

from skkernel._operators.errors import IndefiniteKernelError
from skkernel._operators.matrix import KernelMatrix
from skkernel._runtime.convergence import Report
from skkernel._runtime.linalg import cholesky, cholesky_solve, solve_lower
from skkernel._runtime.threads import check_cancelled
from skkernel._svm.dual import DualProblem
from skkernel._svm.qp.border import Border, Solve
from skkernel._typing import Array

_MAX_ITERATIONS = 100
# Tight enough that the active bounds stand out, whatever `tol` is.
_RELATIVE_GAP = 1e-10
# Rounding in a float32 Gram matrix gives eigenvalues about this far below zero.
_ROUNDING_EIGENVALUE = 1e-6


class _DenseSystem:
    def __init__(self, gram: Array) -> None:
        self.gram = gram
        self.diagonal = gram.diagonal().copy()
        self.workspace = np.empty_like(gram)
        try:
            self._factorise(_ROUNDING_EIGENVALUE * np.abs(self.diagonal).sum() + 1e-300)
        except LinAlgError:
            raise IndefiniteKernelError("solver='cvxopt'") from None

    def multiply(self, x: Array) -> Array:
        return self.gram @ x

    def _factorise(self, barrier: Array | float) -> Array:
        np.copyto(self.workspace, self.gram)
        np.fill_diagonal(self.workspace, self.diagonal + barrier)
        return cholesky(self.workspace)

    def factorise(self, barrier: Array) -> Solve:
        factor = self._factorise(barrier + 1e-14 * self.diagonal)
        return lambda rhs: cholesky_solve(factor, rhs)


class _LowRankSystem:
    def __init__(self, features: Array) -> None:
        self.features = features
        self.diagonal = np.einsum("ij,ij->i", features, features)

    def multiply(self, x: Array) -> Array:
        return self.features @ (x @ self.features)

    def factorise(self, barrier: Array) -> Solve:
        # Dividing by D is unstable on the rows where it vanishes. Those are the free
        # rows, seldom more than the rank, and they are factorised directly.
        size, rank = self.features.shape
        n_direct = min(rank + rank // 2 + 8, size)
        direct = np.argpartition(-self.diagonal / barrier, n_direct - 1)[:n_direct]
        inverse = 1 / barrier
        inverse[direct] = 0.0
        scaled = self.features * np.sqrt(inverse)[:, None]
        inner = scaled.T @ scaled
        np.fill_diagonal(inner, inner.diagonal() * (1 + 1e-14) + 1)
        inner = cholesky(inner)
        coupling = solve_lower(inner, self.features[direct].T)
        schur = coupling.T @ coupling
        np.fill_diagonal(schur, schur.diagonal() * (1 + 1e-14) + barrier[direct])
        schur = cholesky(schur)

        def solve(rhs: Array) -> Array:
            pull = solve_lower(inner, (inverse * rhs) @ self.features)
            x_direct = cholesky_solve(schur, rhs[direct] - pull @ coupling)
            weights = solve_lower(inner, pull + coupling @ x_direct, transposed=True)
            x = inverse * (rhs - self.features @ weights)
            x[direct] = x_direct
            return x

        return solve


def _view(vector: cvxopt.matrix) -> Array:
    return np.asarray(vector)[:, 0]


def _operator(forward: Solve, backward: Solve) -> Callable:
    """A linear map in cvxopt's form: v := alpha·op(u) + beta·v."""

    def apply(u: Any, v: Any, alpha: float = 1.0, beta: float = 0.0, trans: str = "N") -> None:
        product, out = (forward if trans == "N" else backward)(_view(u)), _view(v)
        out[:] = alpha * product + beta * out if beta else alpha * product

    return apply


class _Programme:
    """The problem in cvxopt's terms. Its variables are a and the large features' unknowns.

    cvxopt starts from slacks near 1 and has absolute tolerances, so it solves for a / unit,
    with the scores in units of the largest target.
    """

    def __init__(
        self,
        system: _DenseSystem | _LowRankSystem,
        border: Border,
        problem: DualProblem,
        report: Report,
    ) -> None:
        self.system, self.border, self.problem, self.report = system, border, problem, report
        self.size, self.height = len(problem.target), np.abs(problem.target).max() or 1.0
        width = np.median(problem.upper - problem.lower)
        self.unit = min(width, (width * self.height / (system.diagonal.mean() or 1.0)) ** 0.5)
        self.curvature = self.unit / self.height
        self.penalties = border.penalties / self.curvature
        self.n_factorisations, self.is_stopped = 0, False
        #: cvxopt would take a callback's error for a breakdown.
        self.report_error: Exception | None = None

    def solve(self, max_iter: float, refinement: int) -> dict[str, Any]:
        size, (target, lower, upper, total) = self.size, self.problem
        columns, penalties = self.border.columns, self.penalties
        zeros = np.zeros(len(penalties) - 1)

        def quadratic(x: Array) -> Array:
            return np.append(
                self.curvature * self.system.multiply(x[:size]), penalties[:-1] * x[size:]
            )

        return cvxopt.solvers.coneqp(
            P=_operator(quadratic, quadratic),
            q=cvxopt.matrix(np.append(-target / self.height, zeros)),
            G=_operator(
                lambda x: np.append(x[:size], -x[:size]),
                lambda z: np.append(z[:size] - z[size:], zeros),
            ),
            h=cvxopt.matrix(np.append(upper, -lower) / self.unit),
            A=_operator(
                lambda x: x[:size] @ columns - penalties * np.append(x[size:], 0.0),
                lambda y: np.append(columns @ y, -(penalties * y)[:-1]),
            ),
            b=cvxopt.matrix(np.append(zeros, total / self.unit)),
            kktsolver=self._kkt_solver,
            options={
                "show_progress": False,
                "maxiters": int(min(max_iter, _MAX_ITERATIONS)),
                "abstol": 0.0,
                "reltol": _RELATIVE_GAP,
                "feastol": 1e-5,
                "refinement": refinement,
            },
        )

    def _kkt_solver(self, scaling: dict[str, Any]) -> Callable[[Any, Any, Any], None]:
        """An `ArithmeticError` from here makes cvxopt return its last iterate."""
        check_cancelled()
        self.n_factorisations += 1
        size, curvature, inverse = self.size, self.curvature, _view(scaling["di"]).copy()
        stiffness = inverse**2
        try:
            # Slack over multiplier, or its inverse, vanishes in step with the gap.
            self.is_stopped = self.report(
                np.median(np.minimum(stiffness, 1 / stiffness)), _RELATIVE_GAP
            )
        except Exception as error:
            self.report_error = error
        if self.report_error or (self.is_stopped and self.n_factorisations > 2):
            raise ArithmeticError
        try:
            solve = self.system.factorise((stiffness[:size] + stiffness[size:]) / curvature)
        except LinAlgError as error:
            raise ArithmeticError from error
        solve_both = self.border.solver(lambda rhs: solve(rhs) / curvature, self.penalties)

        def solve_kkt(x: Any, y: Any, z: Any) -> None:
            x, y, z = _view(x), _view(y), _view(z)
            pull = stiffness * z
            x[:size], y[:] = solve_both(
                x[:size] + pull[:size] - pull[size:], y + np.append(x[size:], 0)
            )
            x[size:] = y[:-1] + x[size:] / self.penalties[:-1]
            z[:] = inverse * (np.append(x[:size], -x[:size]) - z)

        return solve_kkt


def interior_point(
    kernel: KernelMatrix,
    border: Border,
    problem: DualProblem,
    low_rank: bool,
    max_iter: float,
    report: Report,
) -> tuple[Array, Array, int]:
    """A near-optimal point with its active bounds made exact, its unknowns, and the iterations.

    Every row must have `lower < upper`. cvxopt's status is not consulted: it calls
    many usable end points "unknown", and the certificate is the judge.
    """
    size = kernel.size
    system = (
        _LowRankSystem(kernel.factor()) if low_rank else _DenseSystem(kernel.block(np.arange(size)))
    )
    programme, result = _Programme(system, border, problem, report), None
    # Its own words for a breakdown name a rank or a domain; the cause is scale.
    with suppress(ArithmeticError, ValueError):
        result = programme.solve(max_iter, refinement=int(low_rank or len(border.scales) > 0))
    if programme.report_error:
        raise programme.report_error
    n_iter = max(programme.n_factorisations - 1, 1)
    if result is None:
        return np.zeros(size), np.zeros(len(border.penalties)), n_iter
    x, slack, multiplier = _view(result["x"])[:size], _view(result["s"]), _view(result["z"])
    # Slack times multiplier tends to zero; the smaller of the two is the one that is.
    is_active = slack < multiplier * np.abs(x).max()
    coef = np.where(is_active[:size], problem.upper, programme.unit * x)
    at_lower = is_active[size:] & (slack[size:] < slack[:size])
    return np.where(at_lower, problem.lower, coef), programme.height * _view(result["y"]), n_iter
