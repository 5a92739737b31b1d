"""Which method solves a dual problem, and when one hands it to the other."""

from dataclasses import dataclass, replace

import numpy as np

from skkernel._kernels.errors import IndefiniteKernelError
from skkernel._kernels.matrix import KernelMatrix
from skkernel._runtime.memory import fits_in_memory, require_memory
from skkernel._solvers.active_set import finish
from skkernel._solvers.coordinate_descent import improve_start
from skkernel._solvers.dual import DualProblem, DualSolution, certify
from skkernel._solvers.result import Status, Stopping
from skkernel._solvers.smo import solve_smo
from skkernel._solvers.start import Start, cold_start

_TYPICAL_ITERATIONS = 25


@dataclass(frozen=True)
class DualSolver:
    method: str
    stopping: Stopping
    shrinking: bool
    budget: int

    def __call__(self, kernel: KernelMatrix, problem: DualProblem, start: Start) -> DualSolution:
        zero = cold_start(problem)
        if (at_zero := certify(problem, *zero)).violation == 0:
            # One class has no weight, or every target is inside the tube.
            name = "cvxopt" if self.method == "cvxopt" else "smo"
            return DualSolution(*zero, at_zero, Status.CONVERGED, 0, name)
        if self.method == "cvxopt":
            return _solve_qp(kernel, problem, self.stopping)
        start = improve_start(kernel, problem, start, self.stopping.tol, self.budget)
        # A stall is far more work than any well-scaled problem of this size needs.
        stall = 2e9 + 300 * max(kernel.cost, 1.0) * kernel.size**2
        memory, cost = _qp_needs(kernel)
        if self.method == "smo" or not fits_in_memory(memory):
            return self._smo(kernel, problem, start, stall)

        # SMO's time cannot be foreseen and the QP's can. Giving SMO as long as the
        # QP would take, and no longer, never costs more than twice the better one.
        attempts = [
            self._smo(kernel, problem, start, min(cost, stall) if memory <= self.budget else stall)
        ]
        if attempts[0].status is not Status.STALLED:
            return attempts[0]
        try:
            attempts.append(_solve_qp(kernel, problem, self._after(attempts).stopping))
            second_chance = min(10 * cost, stall)
        except IndefiniteKernelError:
            second_chance = stall
        if attempts[-1].status is Status.STALLED:
            best = max(attempts, key=lambda attempt: attempt.certificate.objective)
            attempts.append(
                self._after(attempts)._smo(
                    kernel, problem, Start(best.coef, best.residual), second_chance
                )
            )
        return replace(attempts[-1], n_iter=sum(attempt.n_iter for attempt in attempts))

    def sharpen(
        self, kernel: KernelMatrix, problem: DualProblem, solution: DualSolution
    ) -> DualSolution:
        """Solve on until `tol` is small beside the scores, which a small C squeezes."""
        spread = np.ptp(problem.target - solution.residual) if kernel.size else 0.0
        tol = max(self.stopping.tol * min(spread, 1.0), 1e-12)
        stopping = replace(
            self.stopping, tol=tol, max_iter=self.stopping.max_iter - solution.n_iter
        )
        is_unfinished = solution.status is not Status.CONVERGED or stopping.max_iter < 1
        if is_unfinished or solution.certificate.violation <= tol:
            return solution
        start = Start(solution.coef, solution.residual)
        sharper = replace(self, stopping=stopping)(kernel, problem, start)
        if sharper.status is not Status.CONVERGED:
            return solution
        return replace(sharper, n_iter=solution.n_iter + sharper.n_iter)

    def _smo(
        self, kernel: KernelMatrix, problem: DualProblem, start: Start, work: float
    ) -> DualSolution:
        return solve_smo(kernel, problem, start, self.stopping, self.shrinking, work, self.budget)

    def _after(self, attempts: list[DualSolution]) -> "DualSolver":
        """This solver with the rounds that `attempts` have left over."""
        left = self.stopping.max_iter - sum(attempt.n_iter for attempt in attempts)
        return replace(self, stopping=replace(self.stopping, max_iter=left))


def _is_low_rank(kernel: KernelMatrix) -> bool:
    return kernel.rank < kernel.size / 3


def _qp_needs(kernel: KernelMatrix) -> tuple[float, float]:
    """The bytes and the nanoseconds that the interior-point method takes."""
    size, width = kernel.size, kernel.rank if _is_low_rank(kernel) else kernel.size
    flops = size * width**2 * (1 if _is_low_rank(kernel) else 1 / 3)
    iteration = 3e5 + 300 * size + 3 * size * width + flops / 70
    return 16.0 * size * width, _TYPICAL_ITERATIONS * iteration


def _solve_qp(kernel: KernelMatrix, problem: DualProblem, stopping: Stopping) -> DualSolution:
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
    coef = finish(kernel, problem, coef, stopping.tol, 0 if n_iter >= stopping.max_iter else 200)
    residual = problem.target - kernel.apply(coef)
    certificate = certify(problem, coef, residual)
    if certificate.holds(stopping.tol):
        status = Status.CONVERGED
    else:
        status = Status.MAX_ITER if n_iter >= stopping.max_iter else Status.STALLED
    return DualSolution(coef, residual, certificate, status, n_iter, "cvxopt")
