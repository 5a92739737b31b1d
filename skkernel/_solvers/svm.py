"""Which method solves a dual problem, and when one hands it to the other."""

from dataclasses import replace

import numpy as np

from skkernel._kernels.errors import IndefiniteKernelError
from skkernel._kernels.matrix import KernelMatrix
from skkernel._kernels.stack import MatrixStack, SingleMatrix
from skkernel._runtime.memory import fits_in_memory, require_memory
from skkernel._solvers.active_set import finish
from skkernel._solvers.coordinate_descent import improve_start
from skkernel._solvers.dual import DualProblem, DualSolution, certify
from skkernel._solvers.result import Status, Stopping
from skkernel._solvers.smo import Smo
from skkernel._solvers.start import Start

_TYPICAL_ITERATIONS = 25


class DualSolver:
    """Solves any number of batches on one stack. `rough` is that stack in float32."""

    def __init__(
        self,
        stack: MatrixStack,
        rough: MatrixStack | None,
        method: str,
        shrinking: bool,
        budget: int,
    ) -> None:
        self.stack, self.method, self.budget = stack, method, budget
        self.smo = Smo(stack, rough, shrinking, budget)
        # A stall is far more work than any well-scaled problem of this size needs.
        self.stall = 2e9 + 300 * max(stack.typical.cost, 1.0) * stack.size**2
        qp_memory, self.qp_cost = _qp_needs(stack.size, stack.typical.rank)
        self.hands_over = method == "auto" and fits_in_memory(qp_memory)
        # SMO's time cannot be foreseen and the QP's can. Giving SMO as long as the
        # QP would take, and no longer, never costs more than twice the better one.
        is_impatient = self.hands_over and qp_memory <= budget
        self.patience = min(self.qp_cost, self.stall) if is_impatient else self.stall

    def solve(
        self, batch: DualProblem, start: Start, stoppings: list[Stopping]
    ) -> list[DualSolution]:
        numbers = range(len(batch.target))
        if self.method == "cvxopt":
            return [
                _solve_qp(self._matrix(p, batch), batch.subset(p), stoppings[p]) for p in numbers
            ]
        start = improve_start(self.stack, batch, start, stoppings[0].tol, self.budget)
        solutions = self.smo.solve(batch, start, stoppings, self.patience)
        for p in numbers:
            if self.hands_over and solutions[p].status is Status.STALLED:
                solutions[p] = self._hand_over(p, batch, solutions[p], stoppings[p])
        return solutions

    def _matrix(self, number: int, batch: DualProblem) -> KernelMatrix:
        return self.stack.matrix(number * self.stack.n_tasks // len(batch.target))

    def _hand_over(
        self, number: int, batch: DualProblem, stalled: DualSolution, stopping: Stopping
    ) -> DualSolution:
        """To cvxopt, and back to SMO if that fails too."""
        kernel, attempts = self._matrix(number, batch), [stalled]
        try:
            attempts.append(_solve_qp(kernel, batch.subset(number), _after(attempts, stopping)))
            patience = min(10 * self.qp_cost, self.stall)
        except IndefiniteKernelError:
            patience = self.stall
        if attempts[-1].status is Status.STALLED:
            best = max(attempts, key=lambda attempt: attempt.certificate.objective)
            smo = Smo(SingleMatrix(kernel), None, self.smo.shrinking, self.budget)
            attempts += (self.smo if self.stack.n_tasks == 1 else smo).solve(
                batch.subset(slice(number, number + 1)),
                Start.at([best]),
                [_after(attempts, stopping)],
                patience,
            )
        return replace(attempts[-1], n_iter=sum(attempt.n_iter for attempt in attempts))

    def sharpen(
        self, batch: DualProblem, solutions: list[DualSolution], stoppings: list[Stopping]
    ) -> list[DualSolution]:
        """Solve on until errors are small beside the scores, which a small C squeezes."""
        start, blunt = Start.at(solutions), {}
        spreads = np.ptp(batch.target - start.residual, axis=1) if self.stack.size else [0.0]
        for p, (done, stopping) in enumerate(zip(solutions, stoppings, strict=True)):
            tol = max(stopping.tol * min(spreads[p], 1.0), 1e-12)
            can_go_on = done.status is Status.CONVERGED and done.n_iter < stopping.max_iter
            if can_go_on and (done.certificate.violation > tol or done.error > spreads[p] / 10):
                blunt[p] = replace(_after([done], stopping), tol=tol)
        if not blunt:
            return solutions
        if self.smo.rough:
            start = Start(start.coef, batch.target - self.stack.apply(start.coef), 0 * start.errors)
        rest = [blunt.get(p, replace(stopping, max_iter=1)) for p, stopping in enumerate(stoppings)]
        sharper = self.solve(batch, start, rest)
        return [
            replace(new, n_iter=old.n_iter + new.n_iter)
            if p in blunt and new.status is Status.CONVERGED
            else old
            for p, (old, new) in enumerate(zip(solutions, sharper, strict=True))
        ]


def _after(attempts: list[DualSolution], stopping: Stopping) -> Stopping:
    """`stopping` with the rounds that `attempts` have left over."""
    return replace(stopping, max_iter=stopping.max_iter - sum(done.n_iter for done in attempts))


def _is_low_rank(size: int, rank: float) -> bool:
    return rank < size / 3


def _qp_needs(size: int, rank: float) -> tuple[float, float]:
    """The bytes and the nanoseconds that the interior-point method takes."""
    width = rank if _is_low_rank(size, rank) else size
    flops = size * width**2 * (1 if _is_low_rank(size, rank) else 1 / 3)
    iteration = 3e5 + 300 * size + 3 * size * width + flops / 70
    return 16.0 * size * width, _TYPICAL_ITERATIONS * iteration


def _solve_qp(kernel: KernelMatrix, problem: DualProblem, stopping: Stopping) -> DualSolution:
    from skkernel._solvers.interior_point import interior_point  # imports cvxopt

    coef = np.zeros(kernel.size)
    if (at_zero := certify(problem, coef, problem.target)).violation == 0:
        # One class has no weight, or every target is inside the tube.
        return DualSolution(coef, problem.target, 0.0, at_zero, Status.CONVERGED, 0, "cvxopt")
    require_memory(
        _qp_needs(kernel.size, kernel.rank)[0],
        f"solver='cvxopt' on {kernel.size:,} variables",
        "Use solver='auto' or 'smo', or set n_components.",
    )
    rows = (problem.lower < problem.upper).nonzero()[0]
    low_rank = _is_low_rank(kernel.size, kernel.rank)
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
    return DualSolution(coef, residual, 0.0, certificate, status, n_iter, "cvxopt")
