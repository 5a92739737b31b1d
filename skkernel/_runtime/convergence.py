"""What every solver is told, when it gives up, and how it ends."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from skkernel._typing import Array

#: Takes a solve's current error and the error that ends it. Returns whether to stop now.
type Report = Callable[[float, float], bool]


class Status(IntEnum):
    RUNNING = 0
    CONVERGED = 1
    #: The rounds ran out, or a report asked to stop.
    MAX_ITER = 2
    STALLED = 3


@dataclass(frozen=True)
class Stopping:
    tol: float
    #: The limit on rounds, or infinity.
    max_iter: float
    #: Gives the `Report` for a solve that is this share of the whole fit.
    reporter: Callable[[float], Report]


class StallRule:
    """A solve has stalled once more than `limit` of its checks have not halved its error."""

    def __init__(self, limit: int = 4, n_problems: int = 1) -> None:
        self.limit = limit
        self.least_error, self.fruitless = np.full(n_problems, np.inf), np.zeros(n_problems, int)

    def record(self, error: Array | float) -> Array:
        """Whether each problem's check was fruitful."""
        halved = error < self.least_error / 2
        self.least_error = np.where(halved, error, self.least_error)
        self.fruitless += ~halved
        return halved

    @property
    def has_stalled(self) -> Array:
        return self.fruitless > self.limit
