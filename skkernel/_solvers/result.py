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


class IndefiniteKernelError(ValueError):
    """A method for convex problems met negative curvature."""

    def __init__(self, method: str) -> None:
        super().__init__(
            f"The kernel matrix is not positive semi-definite, and {method} needs it "
            "to be. The sigmoid kernel, a negative coef0 and many similarity measures "
            "are indefinite. Use another kernel, or an exact SVM with solver='smo', "
            "which returns a stationary point."
        )
