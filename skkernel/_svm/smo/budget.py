"""Each problem's tolerance, and the account of its rounds and work."""

import numpy as np

from skkernel._runtime.convergence import Report
from skkernel._typing import Array


class WorkBudget:
    """Work is a cost, as in `hardware.py`. A problem with an infinite `tol` is left as it is."""

    def __init__(self, tol: Array, max_rounds: Array, max_work: float, report: Report) -> None:
        self.tol, self.max_rounds, self.max_work = tol, max_rounds, float(max_work)
        self.rounds, self.work = np.zeros(len(tol), np.intp), np.zeros(len(tol))
        self.on_report = report

    @property
    def is_spent(self) -> Array:
        return (self.rounds >= self.max_rounds) | (self.work >= self.max_work)

    def report(self, violation: float) -> None:
        if self.on_report(violation, self.tol.min()):
            self.max_rounds = np.minimum(self.max_rounds, 1)
