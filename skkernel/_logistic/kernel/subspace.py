"""Minimises the kernel logistic objective over the span of a few steps.

Each step comes with its product with K, so this needs no kernel values.

J cannot see the part of β that K maps to zero, as where equal rows have different
labels. An error there would stay, and spoil every later step and the gap. So what is
minimised is the merit J + ‖β + loss′‖² / 2c, with c the mean cost. It has J's minimum.
"""

from typing import NamedTuple

import numpy as np

from skkernel._logistic.loss import LogisticLoss
from skkernel._logistic.stopping import OBJECTIVE_NOISE
from skkernel._runtime.linalg import solve_semidefinite
from skkernel._typing import Array

_MAX_NEWTON_STEPS = 3
# Steps that are dependent to this degree differ only by float32 noise.
_DEPENDENT = 1e-7


class Function(NamedTuple):
    """f = Σ βⱼ k(xⱼ, ·) + b, or a step in it."""

    coef: Array
    intercept: Array
    #: coef @ K
    K_coef: Array

    def plus(self, other: Function, factor: float) -> Function:
        return Function(*(own + factor * part for own, part in zip(self, other, strict=True)))


class Iterate:
    """A function, with its scores, its loss and its objective."""

    def __init__(self, loss: LogisticLoss, function: Function) -> None:
        self.function = function
        self.scores = function.K_coef + function.intercept
        self.loss = loss.at(self.scores)
        #: Zero at the optimum. J's gradient in β is its product with K.
        self.residual = function.coef + self.loss.gradient
        self.objective = np.vdot(function.coef, function.K_coef) / 2 + self.loss.value
        #: The merit without ½ βᵀKβ.
        self.misfit = self.loss.value + np.vdot(self.residual, self.residual) / loss.mean_cost / 2

    @property
    def merit(self) -> float:
        return self.objective - self.loss.value + self.misfit


class Subspace:
    """The span of the last `capacity` steps."""

    def __init__(self, capacity: int, like: Function) -> None:
        self._stacks = [np.empty((capacity, *part.shape)) for part in like]
        self._count = 0

    def add(self, step: Function) -> None:
        for stack, part in zip(self._stacks, step, strict=True):
            stack[self._count % len(stack)] = part
        self._count += 1

    def minimise(self, loss: LogisticLoss, at: Iterate) -> tuple[Iterate, float]:
        """Damped Gauss-Newton from `at`: the new point, and the decrease that it foresaw."""
        basis = Function(*(stack[: self._count] for stack in self._stacks))
        K_coef, changes = _flat(basis.K_coef), basis.K_coef + basis.intercept
        gram = K_coef @ _flat(basis.coef).T
        foreseen, whole = 0.0, None
        for _ in range(_MAX_NEWTON_STEPS):
            norm_slopes = K_coef @ at.function.coef.ravel()
            slopes, hessian = _misfit_derivatives(loss, at, basis.coef, changes)
            slopes += norm_slopes
            mix = -solve_semidefinite(gram + hessian, slopes, _DEPENDENT)
            decrease, noise = -(mix @ slopes) / 2, OBJECTIVE_NOISE * abs(at.objective)
            move = Function(*((mix @ _flat(part)).reshape(part.shape[1:]) for part in basis))
            for length in 0.25 ** np.arange(20):
                trial = Iterate(loss, at.function.plus(move, length))
                # Not a difference of two norms, which float32's errors so far would swamp.
                norm_growth = length * mix @ (norm_slopes + length / 2 * gram @ mix)
                gain = at.misfit - trial.misfit - norm_growth
                if gain >= 0.1 * length * decrease - noise:
                    break
            else:
                break
            at, foreseen = trial, foreseen + decrease
            whole = move if whole is None else whole.plus(move, length)
            if abs(gain - decrease) <= 0.05 * decrease + noise:
                break  # the quadratic model was right, so this is the minimum
        if whole is not None:
            # As in conjugate gradients, the move carries what older steps have taught.
            self._count -= 1
            self.add(whole)
        return at, foreseen


def _misfit_derivatives(
    loss: LogisticLoss, at: Iterate, coefs: Array, changes: Array
) -> tuple[Array, Array]:
    """Slopes and curvatures along steps that have `coefs`, and change the scores by `changes`."""
    responses = _flat(at.loss.curvature_times(changes))
    slopes, hessian = _flat(changes) @ at.loss.gradient.ravel(), responses @ _flat(changes).T
    responses += _flat(coefs)  # now of the residual
    slopes += responses @ at.residual.ravel() / loss.mean_cost
    return slopes, hessian + responses @ responses.T / loss.mean_cost


def _flat(stack: Array) -> Array:
    return stack.reshape(len(stack), -1)
