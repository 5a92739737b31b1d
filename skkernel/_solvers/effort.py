"""The account of each problem's rounds and work, which decides when SMO gives up."""

import numpy as np

from skkernel._runtime.jit import jit
from skkernel._solvers.result import Stopping


class Effort:
    """Work is in nanoseconds, as estimated from sizes."""

    def __init__(self, stoppings: list[Stopping], max_work: float) -> None:
        self.stoppings, self.max_work = stoppings, float(max_work)
        self.max_rounds = np.array([stopping.max_iter for stopping in stoppings], float)
        self.rounds, self.work = np.zeros(len(stoppings), np.intp), np.zeros(len(stoppings))

    def is_spent(self, number: int) -> bool:
        return self.rounds[number] >= self.max_rounds[number] or self.work[number] >= self.max_work

    def report(self, violations: list[float]) -> None:
        for stopping, violation in zip(self.stoppings, violations, strict=True):
            stopping.report(violation, stopping.tol)


@jit
def step_cost(block_size: int) -> float:
    return 50 + 0.2 * block_size
