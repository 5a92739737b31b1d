"""Minimises the kernel logistic objective over the span of a few steps.

Each step comes with its product with K, so this needs no kernel values.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skkernel._kernels.linalg import solve_semidefinite
from skkernel._kernels.points import Array
from skkernel._solvers.logistic import OBJECTIVE_NOISE
from skkernel._solvers.loss import LogisticLoss, LossAt

_MAX_NEWTON_STEPS = 3
# Steps that are dependent to this degree differ only by float32 noise.
_DEPENDENT = 1e-7


class Function(NamedTuple):
    """f = Σ βⱼ k(xⱼ, ·) + b, or a step in it."""

    coef: Array
    intercept: Array
    #: coef @ K
    smoothed: Array


class Iterate:
    """A function, with its scores, its loss and its objective."""

    def __init__(self, loss: LogisticLoss, function: Function) -> None:
        self.function = function
        self.scores = function.smoothed + function.intercept
        self.loss = LossAt(loss, self.scores)
        self.objective = np.vdot(function.coef, function.smoothed) / 2 + self.loss.value


def minimise_over(
    steps: Sequence[Function], loss: LogisticLoss, at: Iterate
) -> tuple[Iterate, float]:
    """Damped Newton from `at`: the new point, and the decrease that Newton foresaw."""
    basis = Function(*map(np.array, zip(*steps, strict=True)))
    changes = basis.smoothed + basis.intercept
    gram = _flat(basis.smoothed) @ _flat(basis.coef).T
    foreseen = 0.0
    for _ in range(_MAX_NEWTON_STEPS):
        slopes = _flat(basis.smoothed) @ at.function.coef.ravel()
        slopes += _flat(changes) @ at.loss.gradient.ravel()
        hessian = gram + _flat(at.loss.curvature_times(changes)) @ _flat(changes).T
        mix = -solve_semidefinite(hessian, slopes, _DEPENDENT)
        decrease, noise = -(mix @ slopes) / 2, OBJECTIVE_NOISE * abs(at.objective)
        moves = [(mix @ _flat(part)).reshape(part.shape[1:]) for part in basis]
        for length in 0.25 ** np.arange(20):
            parts = zip(at.function, moves, strict=True)
            trial = Iterate(loss, Function(*(old + length * move for old, move in parts)))
            gain = at.objective - trial.objective
            if gain >= 0.1 * length * decrease - noise:
                break
        else:
            break
        at, foreseen = trial, foreseen + decrease
        if abs(gain - decrease) <= 0.05 * decrease + noise:
            break  # the quadratic model was right, so this is the minimum
    return at, foreseen


def _flat(stack: Array) -> Array:
    return stack.reshape(len(stack), -1)
