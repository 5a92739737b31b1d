"""The exact finish of the dual problem, from a point near the optimum.

With the right rows at their bounds, the optimum solves a linear system in the free
rows. Each step solves that system and moves until a row meets a bound; after a
full step, the bound rows that violate the KKT conditions most are set free.
"""

import numpy as np

from skkernel._kernels.linalg import cholesky_solve, ridged_cholesky
from skkernel._kernels.matrix import KernelMatrix
from skkernel._kernels.points import Array
from skkernel._runtime.threads import check_cancelled
from skkernel._solvers.dual import DualProblem, certify, make_feasible


def finish(
    kernel: KernelMatrix, problem: DualProblem, start: Array, tol: float, max_steps: int
) -> Array:
    """The best feasible point found within `max_steps`, stopping at a certified one."""
    _, lower, upper = problem
    coef = start.copy()
    make_feasible(lower, upper, coef)
    best, least_violation = coef.copy(), np.inf
    at_minimum = False
    for _ in range(max_steps):
        check_cancelled()
        rounding = 1e-14 * np.minimum(np.abs(coef).max(), 1e3 * (upper - lower))
        coef = np.where(
            coef - lower <= rounding, lower, np.where(upper - coef <= rounding, upper, coef)
        )
        residual = problem.target - kernel.apply(coef)
        certificate = certify(problem, coef, residual)
        if certificate.holds(tol) and (at_minimum or certificate.violation == 0):
            return coef
        if certificate.violation < least_violation:
            best, least_violation = coef.copy(), certificate.violation

        slack = residual - certificate.intercept
        free = (coef > lower) & (coef < upper)
        if free.sum() < 2:  # a lone row cannot move, because Σa is fixed
            free[np.argmax(np.where(coef < upper, slack, -np.inf))] = True
            free[np.argmin(np.where(coef > lower, slack, np.inf))] = True
        elif at_minimum:
            can_move = np.where(slack > 0, upper, lower) != coef
            free[np.argmax(np.abs(slack) * (can_move & ~free))] |= (can_move & ~free).any()
        rows = free.nonzero()[0]
        step = _newton_step(kernel, rows, slack[rows], coef.sum())
        bound = np.where(step > 0, upper[rows], lower[rows])
        room = np.divide(bound - coef[rows], step, out=np.ones(len(rows)), where=step != 0)
        length = min(room.min(), 1.0)
        at_minimum = length == 1.0
        blocked = (room <= length) & (step != 0)
        coef[rows] = np.where(blocked, bound, coef[rows] + length * step)
    return best


def _newton_step(kernel: KernelMatrix, rows: Array, slack: Array, excess: float) -> Array:
    """The step on `rows` that levels their residuals and takes `excess` out of Σa."""
    block = kernel.block(rows)
    # A constant added to K changes nothing where Σa is fixed, and removes the
    # singularity that the intercept would otherwise fill.
    block += block.diagonal().min() or block.diagonal().max() or 1.0
    sides = np.stack([slack, np.ones(len(rows))]).T
    step, along_ones = cholesky_solve(ridged_cholesky(block), sides).T
    step -= along_ones * (step.sum() + excess) / along_ones.sum()
    # On a singular block that difference cancels, and misses the sum by rounding.
    return step - (step.sum() + excess) / len(step)
