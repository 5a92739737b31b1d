"""The exact finish of the dual problem, from a point near the optimum.

With the right rows at their bounds, the optimum solves a linear system in the free rows F:

    K_FF·Δa + B_F·Δv = r_F,    B_Fᵀ·Δa − Π·Δv = −excess

Each step solves that system and moves until a row meets a bound; after a full step, the bound
row that violates the KKT conditions most is set free. Nocedal and Wright, "Numerical
Optimization", 2006, section 16.5.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from skkernel._operators.matrix import KernelMatrix
from skkernel._runtime import hardware
from skkernel._runtime.linalg import cholesky_solve, ridged_cholesky
from skkernel._runtime.threads import check_cancelled
from skkernel._svm.dual import DualProblem, Solutions
from skkernel._svm.qp.border import Border
from skkernel._typing import Array

_MAX_STEPS = 200


def finish(
    kernel: KernelMatrix,
    border: Border,
    problem: DualProblem,
    start: tuple[Array, Array],
    judge: Callable[[Array, Array], Solutions],
    tol: float,
    max_work: float,
) -> Solutions:
    """The best point found within `max_work`. `judge` certifies coefficients and unknowns."""
    _, lower, upper, total = problem
    (coef, unknowns), best, at_minimum, work = start, None, False, 0.0
    for _ in range(_MAX_STEPS):
        check_cancelled()
        rounding = 1e-14 * np.minimum(np.abs(coef).max(), 1e3 * (upper - lower))
        coef = np.where(
            coef - lower <= rounding, lower, np.where(upper - coef <= rounding, upper, coef)
        )
        now = judge(coef.copy(), unknowns)
        if now.holds(tol) and (at_minimum or now.violation == 0):
            return now
        if best is None or (not now.holds(tol), now.primal) < (not best.holds(tol), best.primal):
            best = now

        slack = now.residual[0] - now.intercept
        free = (coef > lower) & (coef < upper)
        if free.sum() < 2:  # a lone row cannot move, because Σa is fixed
            free[np.argmax(np.where(coef < upper, slack, -np.inf))] = True
            free[np.argmin(np.where(coef > lower, slack, np.inf))] = True
        elif at_minimum:
            can_move = np.where(slack > 0, upper, lower) != coef
            free[np.argmax(np.abs(slack) * (can_move & ~free))] |= (can_move & ~free).any()
        index = free.nonzero()[0]
        work += hardware.CVXOPT_ITERATION + len(index) ** 2 * (
            hardware.COPY + hardware.GRAM_ENTRY * len(index) / 3
        )
        if work > max_work:
            break
        excess = border.excess(coef, unknowns, float(total))
        step, shift = _newton_step(kernel.block(index), border.take(index), slack[index], excess)
        bound = np.where(step > 0, upper[index], lower[index])
        room = np.divide(bound - coef[index], step, out=np.ones(len(index)), where=step != 0)
        length = min(room.min(), 1.0)
        at_minimum = length == 1.0
        blocked = (room <= length) & (step != 0)
        coef[index] = np.where(blocked, bound, coef[index] + length * step)
        unknowns = unknowns + length * shift
    assert best is not None
    return best


def _newton_step(block: Array, border: Border, slack: Array, excess: Array) -> tuple[Array, Array]:
    """The changes of a and v that level the residuals, and take out the `excess`."""
    columns, penalties, _ = border
    # Adding ρ·B times the constraints to the first equation changes no solution, and removes
    # the singularity that the border's unknowns would otherwise fill.
    rho = min(
        block.diagonal().min() or block.diagonal().max() or 1.0, 0.5 / (penalties.max() or 1e-300)
    )
    block += rho * columns @ columns.T
    stretch = 1 / (1 - rho * penalties)
    solve = border.solver(partial(cholesky_solve, ridged_cholesky(block)), penalties * stretch)
    step, shift = solve(slack - rho * columns @ excess, -excess)
    shift *= stretch
    # On a singular block that step is a difference that cancels, and misses the constraints.
    missed = step @ columns - penalties * shift + excess
    return step - np.linalg.lstsq(columns.T, missed)[0], shift
