"""Starting points for the dual problem, from nothing or from a related solution."""

from typing import NamedTuple

import numpy as np

from skkernel._kernels.matrix import KernelMatrix
from skkernel._kernels.points import Array
from skkernel._solvers.dual import DualProblem

_ROUNDING = 1e-14


class Start(NamedTuple):
    """A feasible point and its residual."""

    coef: Array
    residual: Array


def cold_start(problem: DualProblem) -> Start:
    return Start(np.zeros(len(problem.target)), problem.target)


def warm_start(
    kernel: KernelMatrix,
    problem: DualProblem,
    coef: Array,
    residual: Array | None = None,
    ratio: float = 1.0,
) -> Start:
    """Start from `coef`, which solved a problem with bounds `1 / ratio` times these.

    With its `residual` on this same matrix, only the rows that must change cost work.
    """
    scaled = ratio * coef
    bounds = np.where(coef > 0, problem.upper, problem.lower)
    is_bound = (coef != 0) & (np.abs(scaled - bounds) <= _ROUNDING * np.abs(scaled))
    if ratio > 1 and not is_bound.any():
        scaled, ratio = coef, 1.0  # no bound held it back, so it is the solution still
    else:
        scaled[is_bound] = bounds[is_bound]
    start = problem.feasible(scaled)
    if residual is None:
        residual = problem.target - kernel.apply(start)
        # On other data or another kernel, an old solution may be worse than none.
        is_better = start @ (problem.target + residual) > 0
        return Start(start, residual) if is_better else cold_start(problem)
    change = start - scaled
    change[np.abs(change) <= _ROUNDING * np.abs(scaled)] = 0.0
    return Start(
        start,
        problem.target - ratio * (problem.target - residual) - kernel.apply(change),
    )
