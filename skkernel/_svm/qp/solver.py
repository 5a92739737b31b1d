"""One dual problem as a QP: interior points, then the exact finish."""

from typing import NamedTuple

import numpy as np

from skkernel._operators.matrix import KernelMatrix
from skkernel._runtime import hardware
from skkernel._runtime.convergence import Report, Status
from skkernel._runtime.memory import require_memory
from skkernel._runtime.rounding import residual_noise
from skkernel._svm.dual import DualProblem, Point, Rounding, Solutions, certify
from skkernel._svm.qp.active_set import finish
from skkernel._svm.qp.border import Border
from skkernel._svm.start import feasible
from skkernel._typing import Array

_TYPICAL_ITERATIONS = 25


class QpNeeds(NamedTuple):
    is_low_rank: bool
    memory: float
    cost: float

    @classmethod
    def of(cls, size: int, rank: float) -> QpNeeds:
        is_low_rank = rank < size / 3
        width = rank if is_low_rank else size
        products = size * width**2 * (1 if is_low_rank else 1 / 3)
        iteration = hardware.CVXOPT_ITERATION + hardware.CVXOPT_VARIABLE * size
        iteration += 1.5 * hardware.COPY * size * width + hardware.GRAM_ENTRY * products
        return cls(is_low_rank, 16.0 * size * width, _TYPICAL_ITERATIONS * iteration)


def solve_qp(
    matrix: KernelMatrix, batch: DualProblem, tol: float, max_iter: float, report: Report
) -> Solutions:
    """For a batch of one problem."""
    from skkernel._svm.qp.interior_point import interior_point  # imports cvxopt

    (kernel, large), problem = matrix.without_large_features(), batch.take(0)
    border, needs = Border.of(large), QpNeeds.of(kernel.size, kernel.rank)
    rounding = Rounding(*residual_noise(kernel.lengths()[None], kernel.magnitude), large.shape[1])

    def judge(coef: Array, unknowns: Array) -> Solutions:
        weights = unknowns[:-1] / border.scales
        residual = problem.target - kernel.apply(coef) - large @ weights
        judged = certify(batch, Point(coef[None], residual[None], np.zeros(1)), rounding)
        # The primal point's own weights add ½‖w − Σ aᵢφᵢ‖² to the gap.
        if (mismatch := np.square(coef @ large - weights).sum() / 2) > 0:
            gap = judged.gap * np.abs(judged.primal) + mismatch
            judged.gap = gap / np.maximum(np.abs(judged.primal), gap)
        judged.large_weights[0], judged.by_qp[0] = weights, True
        return judged

    coef, unknowns = feasible(batch, np.zeros((1, kernel.size)))[0], np.zeros(len(border.penalties))
    solution = judge(coef, unknowns)
    if solution.violation > 0:  # unless one class has no weight, or all targets are in the tube
        way_out = "Use solver='auto' or 'smo', or set n_components."
        require_memory(needs.memory, f"solver='cvxopt' on {kernel.size:,} variables", way_out)
        index = (problem.lower < problem.upper).nonzero()[0]
        movable = kernel.subset(index), border.take(index), problem.restricted(index, problem.total)
        coef[index], unknowns, n_iter = interior_point(
            *movable, needs.is_low_rank, max_iter, report
        )
        start = feasible(batch, coef[None])[0], unknowns
        max_work = 0 if n_iter >= max_iter else 10 * needs.cost
        solution = finish(kernel, border, problem, start, judge, tol, max_work)
        solution.n_iter[0] = n_iter
    failure = Status.MAX_ITER if solution.n_iter >= max_iter else Status.STALLED
    solution.status[0] = Status.CONVERGED if solution.holds(tol) else failure
    return solution
