"""Chooses the space in which a logistic model is solved, and follows a path of C in it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skkernel._data.linear import LinearFeatures
from skkernel._data.prepared import PreparedData
from skkernel._logistic.kernel.products import LARGE
from skkernel._logistic.kernel.solver import KernelLogisticSolver
from skkernel._logistic.loss import LogisticLoss
from skkernel._logistic.primal.row_sums import Data, InMemory
from skkernel._logistic.primal.solver import solve_primal_logistic
from skkernel._logistic.stopping import GapRule, LogisticSolution, Monitor
from skkernel._operators.features import FeatureMatrix
from skkernel._predict.predictor import Predictor
from skkernel._predict.probabilities import IMPOSSIBLE
from skkernel._runtime.convergence import Stopping
from skkernel._runtime.memory import require_memory
from skkernel._typing import Array

# Up to this many features, a Hessian in the weights is cheap enough to form.
_MAX_PRIMAL_WIDTH = 1000
# The arrays of a value for each class and row that the solver in kernel space holds at once.
_WORKING_ARRAYS = 30


class LogisticFit(NamedTuple):
    predictor: Predictor
    solution: LogisticSolution


class _Space(ABC):
    #: The number of unknowns in each score.
    width: int

    def __init__(self, data: PreparedData, fit_intercept: bool) -> None:
        self.data, self.fit_intercept = data, fit_intercept
        self.has_weight = data.class_sizes > 0
        self.labels = (self.has_weight.cumsum() - 1)[data.rows.targets]

    def loss(self, C: float) -> LogisticLoss:
        return LogisticLoss(self.labels, C * self.data.costs, int(self.has_weight.sum()))

    @abstractmethod
    def solve(
        self, C: float, start: LogisticSolution | None, monitor: Monitor
    ) -> LogisticSolution: ...

    @abstractmethod
    def predictor(self, solution: LogisticSolution) -> Predictor: ...

    def release_matrix(self) -> None:
        """Free the points, before the model takes its copy of the rows."""
        self.__dict__.pop("solver", None)
        self.__dict__.pop("matrix", None)

    def _on_rows(self, index: Array, coef: Array, intercept: Array) -> Predictor:
        """From coefficients on the distinct rows `index`, which it puts in the user's order."""
        data = self.data
        firsts = data.rows.firsts[index]
        support = firsts if data.row_numbers is None else data.row_numbers[firsts]
        order = support.argsort()
        coef = self._for_all_classes(coef.take(order, axis=1), 0.0)
        intercept = self._for_all_classes(intercept, IMPOSSIBLE)
        return Predictor(
            data.function, data.user_rows(firsts[order]), support[order], coef, intercept
        )

    def _on_features(self, linear: LinearFeatures, weights: Array, intercept: Array) -> Predictor:
        """A linear model, which keeps no row."""
        restored, intercept = linear.restore(
            self._for_all_classes(weights, 0.0), self._for_all_classes(intercept, IMPOSSIBLE)
        )
        no_rows, no_coef = np.empty(0, np.intp), np.empty((len(intercept), 0))
        rows = self.data.user_rows(no_rows)
        return Predictor(self.data.function, rows, no_rows, no_coef, intercept, weights=restored)

    def _for_all_classes(self, values: Array, fill: float) -> Array:
        """`values` for the classes with weight, and `fill` for the others."""
        if self.has_weight.all():
            return values
        result = np.full((len(self.has_weight), *values.shape[1:]), fill)
        result[self.has_weight] = (
            np.concatenate([-values, values]) / 2 if len(values) == 1 else values
        )
        return result


class _KernelSpace(_Space):
    """A coefficient for every distinct row."""

    def __init__(
        self, data: PreparedData, fit_intercept: bool, linear: LinearFeatures | None, n_solves: int
    ) -> None:
        super().__init__(data, fit_intercept)
        self.linear, self.width = linear, len(data.rows)
        require_memory(
            8 * _WORKING_ARRAYS * self.width * self.loss(1.0).n_scores,
            f"Exact logistic regression on {len(data.classes):,} classes and {self.width:,} rows",
            "Set n_components.",
        )
        matrix = linear.matrix if linear else data.exact_matrix(8, is_bulk=self.width > LARGE)
        options = data.options
        self.solver = KernelLogisticSolver(
            matrix, fit_intercept, options.budget, options.rng(), n_solves
        )

    def solve(self, C: float, start: LogisticSolution | None, monitor: Monitor) -> LogisticSolution:
        return self.solver.solve(self.loss(C), start, monitor)

    def predictor(self, solution: LogisticSolution) -> Predictor:
        if self.linear is None:
            return self._on_rows(np.arange(self.width), solution.coef, solution.intercept)
        weights = solution.coef @ self.linear.matrix.values
        return self._on_features(self.linear, weights, solution.intercept)


class _PrimalSpace(_Space):
    """A weight for every explicit feature."""

    matrix: FeatureMatrix
    largest_diagonal: float

    def rows(self, loss: LogisticLoss, C: float) -> tuple[Data, float]:
        """The training rows with their costs, and a lower bound on those."""
        return InMemory(self.matrix, loss), loss.costs.min()

    def solve(self, C: float, start: LogisticSolution | None, monitor: Monitor) -> LogisticSolution:
        loss = self.loss(C)
        rows, least_cost = self.rows(loss, C)
        cold = np.zeros((loss.n_scores, self.width + 1))
        cold[:, -1] = loss.best_intercept() * self.fit_intercept
        warm = None
        if start is not None:
            warm = np.column_stack([start.coef, start.intercept * self.fit_intercept])
        rule, budget = (
            GapRule(monitor.tol, self.largest_diagonal, least_cost),
            self.data.options.budget,
        )
        return solve_primal_logistic(rows, cold, warm, self.fit_intercept, rule, monitor, budget)


class _LinearSpace(_PrimalSpace):
    def __init__(self, data: PreparedData, fit_intercept: bool, linear: LinearFeatures) -> None:
        super().__init__(data, fit_intercept)
        self.linear, self.matrix = linear, linear.matrix
        self.width, self.largest_diagonal = linear.matrix.rank, linear.largest_diagonal

    def predictor(self, solution: LogisticSolution) -> Predictor:
        return self._on_features(self.linear, solution.coef, solution.intercept)


class _NystromSpace(_PrimalSpace):
    """Features that span `n_components` rows. The data may be a sample of partitions."""

    def __init__(self, data: PreparedData, fit_intercept: bool) -> None:
        super().__init__(data, fit_intercept)
        matrix, self.workers = data.nystrom_matrix(), None
        self.width, self.largest_diagonal = matrix.rank, data.sample_matrix.diagonal().max()
        if data.partitions:
            from skkernel._logistic.primal.distributed import OnWorkers  # imports Dask

            self.workers = OnWorkers.of(data.partitions, data, matrix)
        # Stored if they fit. Whitening anew in each pass is slower, and on badly scaled
        # data its rounding errors differ between passes by more than the gap allows.
        self.matrix = matrix if self.workers else matrix.stored()

    def rows(self, loss: LogisticLoss, C: float) -> tuple[Data, float]:
        return (replace(self.workers, C=C), 0.0) if self.workers else super().rows(loss, C)

    def predictor(self, solution: LogisticSolution) -> Predictor:
        rows, (index, landmarks) = self.data.rows, self.data.landmarks
        coef = solution.coef @ landmarks.whitener
        if not self.data.function.is_linear:
            return self._on_rows(index, coef, solution.intercept)
        linear = LinearFeatures(rows.X, rows.firsts[index], centre=False)
        return self._on_features(linear, coef @ linear.matrix.values, solution.intercept)


def _choose_space(data: PreparedData, fit_intercept: bool, n_solves: int) -> _Space:
    if data.is_nystrom:
        return _NystromSpace(data, fit_intercept)
    if not data.function.is_linear:
        return _KernelSpace(data, fit_intercept, None, n_solves)
    linear = data.linear_features(centre=fit_intercept)
    # Weights that are summed from the rows' coefficients would cancel in a large feature.
    if linear.matrix.rank <= _MAX_PRIMAL_WIDTH * (5 if len(linear.matrix.large) else 1):
        return _LinearSpace(data, fit_intercept, linear)
    return _KernelSpace(data, fit_intercept, linear, n_solves)


def logistic_path(
    data: PreparedData,
    Cs: Sequence[float],
    fit_intercept: bool,
    stopping: Stopping,
    start: LogisticSolution | None = None,
) -> list[LogisticFit]:
    """The fit for each of the ascending `Cs`. Any `start` is safe."""
    space = _choose_space(data, fit_intercept, len(Cs))
    if start is not None and start.coef.shape != (space.loss(1.0).n_scores, space.width):
        start = None
    solutions = []
    for C in Cs:
        monitor = Monitor(stopping.tol, stopping.max_iter, stopping.reporter(1 / len(Cs)))
        start = space.solve(C, start, monitor)
        solutions.append(start)
    space.release_matrix()
    return [LogisticFit(space.predictor(solution), solution) for solution in solutions]
