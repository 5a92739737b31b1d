"""The dual problem as a QP, by cvxopt's interior-point method.

The bounds add only a diagonal D to the Newton system, which leaves

    (K + D)·x + y·1 = r,    Σx = s.

A dense K takes one Cholesky factorisation an iteration. With K = Z Zᵀ, all but a
few rows are eliminated by the Woodbury identity, and an iteration is linear in n.
"""

from collections.abc import Callable
from typing import Any

import cvxopt
import numpy as np
from scipy.linalg import LinAlgError

from skkernel._kernels.errors import IndefiniteKernelError
from skkernel._kernels.linalg import cholesky, cholesky_solve, solve_lower
from skkernel._kernels.matrix import KernelMatrix
from skkernel._kernels.points import Array
from skkernel._runtime.threads import check_cancelled
from skkernel._solvers.dual import DualProblem
from skkernel._solvers.result import Stopping

Solve = Callable[[Array], Array]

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


def interior_point(
    kernel: KernelMatrix, problem: DualProblem, stopping: Stopping, low_rank: bool
) -> tuple[Array, int]:
    """A near-optimal point with its active bounds made exact, and the iterations.

    Every row must have `lower < upper`. cvxopt's status is not consulted: it calls
    many usable end points "unknown", and the certificate is the judge.
    """
    size = kernel.size
    system: _LowRankSystem | _DenseSystem = (
        _LowRankSystem(kernel.factor()) if low_rank else _DenseSystem(kernel.block(np.arange(size)))
    )
    # cvxopt starts from slacks near 1 and has absolute tolerances, so it solves for
    # x = a / unit, with the objective in units of the target.
    height = np.abs(problem.target).max() or 1.0
    width = np.median(problem.upper - problem.lower)
    unit = min(width, (width * height / (system.diagonal.mean() or 1.0)) ** 0.5)
    curvature = unit / height
    iterations = 0

    def kkt_solver(scaling: dict) -> Callable:
        nonlocal iterations
        check_cancelled()
        iterations += 1
        inverse = _view(scaling["di"]).copy()
        stiffness = inverse**2
        # Slack over multiplier, or its inverse, vanishes in step with the gap.
        stopping.report(np.median(1 / np.maximum(stiffness, 1 / stiffness)), _RELATIVE_GAP)
        try:
            solve = system.factorise((stiffness[:size] + stiffness[size:]) / curvature)
        except LinAlgError as error:
            raise ArithmeticError from error  # cvxopt then returns its last iterate
        along_ones = solve(np.ones(size))

        def solve_kkt(x: Any, y: Any, z: Any) -> None:
            x, y, z = _view(x), _view(y), _view(z)
            pull = stiffness * z
            step = solve(x + pull[:size] - pull[size:])
            y[0] = (step.sum() - curvature * y[0]) / along_ones.sum()
            x[:] = (step - y[0] * along_ones) / curvature
            z[:] = inverse * (np.concatenate([x, -x]) - z)

        return solve_kkt

    def quadratic(x: Array) -> Array:
        return curvature * system.multiply(x)

    try:
        result = cvxopt.solvers.coneqp(
            P=_operator(quadratic, quadratic),
            q=cvxopt.matrix(-problem.target / height),
            G=_operator(lambda x: np.concatenate([x, -x]), lambda z: z[:size] - z[size:]),
            h=cvxopt.matrix(np.concatenate([problem.upper, -problem.lower]) / unit),
            A=_operator(np.sum, lambda y: y),
            b=cvxopt.matrix(0.0),
            kktsolver=kkt_solver,
            options={
                "show_progress": False,
                "maxiters": int(min(stopping.max_iter, _MAX_ITERATIONS)),
                "abstol": 0.0,
                "reltol": _RELATIVE_GAP,
                "feastol": 1e-5,
                "refinement": int(low_rank),
            },
        )
    except ArithmeticError, ValueError:
        # Its own words for a breakdown name a rank or a domain; the cause is scale.
        return np.zeros(size), max(iterations - 1, 1)
    x, slack, multiplier = _view(result["x"]), _view(result["s"]), _view(result["z"])
    # Slack times multiplier tends to zero; the smaller of the two is the one that is.
    is_active = slack < multiplier * np.abs(x).max()
    coef = np.where(is_active[:size], problem.upper, unit * x)
    at_lower = is_active[size:] & (slack[size:] < slack[:size])
    return np.where(at_lower, problem.lower, coef), max(iterations - 1, 1)
