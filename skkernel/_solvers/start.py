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

    def objective(self, problem: DualProblem) -> float:
        """The dual objective, as a maximum."""
        return self.coef @ (problem.target + self.residual) / 2


class Hint(NamedTuple):
    """The solution of a problem whose bounds were about `1 / ratio` times the new ones."""

    coef: Array
    #: Its residual, if that was on the same matrix. Then only changes cost work.
    residual: Array | None
    ratio: float = 1.0


def cold_start(problem: DualProblem) -> Start:
    return Start(np.zeros(len(problem.target)), problem.target)


def start_from(kernel: KernelMatrix, problem: DualProblem, hint: Hint | None) -> Start:
    if hint is None:
        return cold_start(problem)
    ratio, scaled = hint.ratio, hint.ratio * hint.coef
    bounds = np.where(scaled > 0, problem.upper, problem.lower)
    is_bound = (scaled != 0) & (np.abs(scaled - bounds) <= _ROUNDING * np.abs(scaled))
    if ratio > 1 and not is_bound.any():
        ratio, scaled = 1.0, hint.coef  # no bound held it back, so it still solves
    else:
        scaled[is_bound] = bounds[is_bound]
    coef = problem.feasible(scaled)
    if hint.residual is None:
        # On other data or another kernel, an old solution may be worse than none.
        start = Start(coef, problem.target - kernel.apply(coef))
        return start if start.objective(problem) > 0 else cold_start(problem)
    change = coef - scaled
    change[np.abs(change) <= _ROUNDING * np.abs(scaled)] = 0.0
    smoothed = ratio * (problem.target - hint.residual) + kernel.apply(change)
    return Start(coef, problem.target - smoothed)
