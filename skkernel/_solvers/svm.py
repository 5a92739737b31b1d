"""Which method solves a dual problem, and when one hands it to the other."""

from dataclasses import dataclass, replace

import numpy as np

from skkernel._kernels.matrix import KernelMatrix
from skkernel._kernels.points import Array
from skkernel._runtime.memory import fits_in_memory, require_memory
from skkernel._solvers.active_set import finish
from skkernel._solvers.dual import DualProblem, DualSolution, certify
from skkernel._solvers.result import IndefiniteKernelError, Status, Stopping
from skkernel._solvers.smo import solve_smo

_TYPICAL_ITERATIONS = 25


@dataclass(frozen=True)
class DualSolver:
    method: str
    stopping: Stopping
    shrinking: bool
    budget: int

    def __call__(
        self, kernel: KernelMatrix, problem: DualProblem, start: Array
    ) -> DualSolution:
        if not (np.count_nonzero(problem.lower) and np.count_nonzero(problem.upper)):
            # No coefficient can balance another, so zero is the only feasible point.
            zero, name = (
                np.zeros(len(start)),
                "cvxopt" if self.method == "cvxopt" else "smo",
            )
            certificate = certify(problem, zero, problem.target)
            return DualSolution(
                zero, problem.target, certificate, Status.CONVERGED, 0, name
            )
        if self.method == "cvxopt":
            return _solve_qp(kernel, problem, self.stopping)
        # A stall is far more work than any well-scaled problem of this size needs.
        stall = 3e9 + 300 * max(kernel.cost, 1.0) * kernel.size**2
        memory, cost = _qp_needs(kernel)
        if self.method == "smo" or not fits_in_memory(memory):
            return solve_smo(
                kernel, problem, start, self.stopping, self.shrinking, stall
            )

        # SMO's time cannot be foreseen and the QP's can. Giving SMO as long as the
        # QP would take, and no longer, never costs more than twice the better one.
        limit = min(cost, stall) if memory <= self.budget else stall
        first = solve_smo(kernel, problem, start, self.stopping, self.shrinking, limit)
        if first.status is not Status.STALLED:
            return first
        rest = replace(self.stopping, max_iter=self.stopping.max_iter - first.n_iter)
        try:
            second = _solve_qp(kernel, problem, rest)
        except IndefiniteKernelError:
            second = solve_smo(kernel, problem, first.coef, rest, self.shrinking, stall)
        if (
            second.status is not Status.CONVERGED
            and first.certificate.gap < second.certificate.gap
        ):
            return first
        return replace(second, n_iter=first.n_iter + second.n_iter)


def _is_low_rank(kernel: KernelMatrix) -> bool:
    return kernel.rank < kernel.size / 3


def _qp_needs(kernel: KernelMatrix) -> tuple[float, float]:
    """The bytes and the nanoseconds that the interior-point method takes."""
    size, width = kernel.size, kernel.rank if _is_low_rank(kernel) else kernel.size
    flops = size * width**2 * (1 if _is_low_rank(kernel) else 1 / 3)
    iteration = 3e5 + 300 * size + 3 * size * width + flops / 70
    return 16.0 * size * width, _TYPICAL_ITERATIONS * iteration


def _solve_qp(
    kernel: KernelMatrix, problem: DualProblem, stopping: Stopping
) -> DualSolution:
    from skkernel._solvers.interior_point import interior_point  # imports cvxopt

    require_memory(
        _qp_needs(kernel)[0],
        f"solver='cvxopt' on {kernel.size:,} variables",
        "Use solver='auto' or 'smo', or set n_components.",
    )
    coef, rows = np.zeros(kernel.size), (problem.lower < problem.upper).nonzero()[0]
    low_rank = _is_low_rank(kernel)
    coef[rows], n_iter = interior_point(
        kernel.subset(rows), problem.subset(rows), stopping, low_rank
    )
    coef = finish(
        kernel, problem, coef, stopping.tol, 0 if n_iter >= stopping.max_iter else 200
    )
    residual = problem.target - kernel.apply(coef)
    certificate = certify(problem, coef, residual)
    if certificate.holds(stopping.tol):
        status = Status.CONVERGED
    else:
        status = Status.MAX_ITER if n_iter >= stopping.max_iter else Status.STALLED
    return DualSolution(coef, residual, certificate, status, n_iter, "cvxopt")
