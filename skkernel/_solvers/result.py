"""What every solver is told, and how every solver ends."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum


class Status(Enum):
    CONVERGED = "converged"
    MAX_ITER = "reached max_iter"
    STALLED = "stalled"


@dataclass(frozen=True)
class Stopping:
    tol: float
    #: The limit on rounds, or infinity.
    max_iter: float
    #: Called every round with the current error and the error that ends the solve.
    report: Callable[[float, float], None]
