"""What the two logistic solvers share: their result and their stopping rule.

For any feasible dual point α, with J the objective and p* the optimum's
probabilities,

    gap = ½‖w − Σαᵢφᵢ‖² + Σ cᵢ KL(qᵢ ‖ pᵢ)  ≥  J − J* = ½‖w − w*‖² + Σ cᵢ KL(p*ᵢ ‖ pᵢ).

The first term of J − J* bounds the error in any probability through the size of
k(x, x), and the second bounds it in a training row through Pinsker's inequality.
"""

from dataclasses import dataclass

from skkernel._runtime.convergence import Report, Status
from skkernel._typing import Array

#: Differences of the objective below this share of it are rounding error.
OBJECTIVE_NOISE = 1e-12


@dataclass(frozen=True)
class LogisticSolution:
    #: Of shape (scores, rows) in kernel space, and (scores, features) in the primal.
    coef: Array
    intercept: Array
    #: (primal − dual) / primal
    gap: float
    status: Status
    n_iter: int


@dataclass(frozen=True)
class GapRule:
    """How small an absolute gap makes every probability right to `tol`."""

    tol: float
    largest_diagonal: float
    least_cost: float

    def _gap(self, objective: float, cost: float) -> float:
        # The intercept can double a row's squared distance from the others. Where C
        # is tiny it alone decides the probabilities, and the relative gap binds.
        through_norm = 4 / max(self.largest_diagonal, 1e-200)
        return self.tol**2 * min(objective, through_norm + 2 * cost)

    def target(self, objective: float) -> float:
        """The gap to aim for. It ignores large costs, which pin only training rows."""
        return self._gap(objective, min(self.least_cost, 1.0))

    def acceptable(self, objective: float) -> float:
        return self._gap(objective, self.least_cost)


@dataclass
class Monitor:
    """Counts the rounds of one solve, and reports on them."""

    tol: float
    max_iter: float
    report: Report
    rounds: int = 0

    @property
    def is_spent(self) -> bool:
        return self.rounds >= self.max_iter

    def count_round(self, error: float, goal: float) -> None:
        self.rounds += 1
        if self.report(error, goal):
            self.max_iter = self.rounds

    def conclude(
        self, coef: Array, intercept: Array, gap: float, objective: float, rule: GapRule
    ) -> LogisticSolution:
        """The result of a solve that can go no further."""
        goal = rule.acceptable(objective)
        self.report(gap, goal)
        failure = Status.MAX_ITER if self.is_spent else Status.STALLED
        status = Status.CONVERGED if gap <= goal else failure
        return LogisticSolution(coef, intercept, gap / objective, status, self.rounds)
