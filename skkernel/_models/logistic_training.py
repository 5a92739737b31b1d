"""Chooses the space in which a logistic model is solved, and lays out the solution."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skkernel._kernels.features import FeatureMatrix
from skkernel._kernels.linalg import cholesky_solve, ridged_cholesky
from skkernel._kernels.points import Array, as_dense
from skkernel._models.base import Attributes, kernel_attributes
from skkernel._models.design import Design, LinearFeatures
from skkernel._models.partitions import is_dask
from skkernel._models.progress import Progress
from skkernel._solvers.kernel_logistic import KernelLogisticSolver
from skkernel._solvers.logistic import GapRule, LogisticSolution
from skkernel._solvers.loss import IMPOSSIBLE, LogisticLoss
from skkernel._solvers.primal_logistic import solve_primal_logistic
from skkernel._solvers.result import Stopping
from skkernel._solvers.row_sums import Data, InMemory

# Up to this many features, a Hessian in the weights is cheap enough to form.
_MAX_PRIMAL_WIDTH = 1000


class Fitted(NamedTuple):
    """Coefficients on a route's `rows`, intercepts, and weights if the kernel is linear."""

    coef: Array
    intercept: Array
    weights: Array | None = None


class Route(ABC):
    """One way to solve a design. `rows` are the distinct rows that get coefficients."""

    rows: Array
    #: The number of unknowns in each score.
    width: int

    def __init__(self, design: Design) -> None:
        self.design = design
        self.fit_intercept = bool(design.model.fit_intercept)
        self.has_weight = design.class_sizes > 0
        self.labels = (self.has_weight.cumsum() - 1)[design.data.targets]
        self.rows = np.arange(len(design.data))

    def loss(self, strength: float) -> LogisticLoss:
        costs = strength * self.design.data.weights * self.design.row_factors
        return LogisticLoss(self.labels, costs, int(self.has_weight.sum()))

    @abstractmethod
    def solve(
        self, strength: float, start: LogisticSolution | None, stopping: Stopping
    ) -> LogisticSolution: ...

    @abstractmethod
    def function(self, strength: float, solution: LogisticSolution) -> Fitted:
        """The solution in the terms of the user's rows and features."""

    def user_indices(self) -> Array:
        firsts, numbers = self.design.data.firsts[self.rows], self.design.row_numbers
        return firsts if numbers is None else numbers[firsts]


class KernelRoute(Route):
    """A coefficient for every distinct row."""

    def __init__(self, design: Design, linear: LinearFeatures | None, n_solves: int) -> None:
        super().__init__(design)
        self.linear, self.width = linear, len(design.data)
        matrix = linear.matrix if linear else design.exact_matrix(design.rows, passes=8)
        self.solver = KernelLogisticSolver(
            matrix, self.fit_intercept, design.budget, design.model._rng(), n_solves
        )

    def solve(
        self, strength: float, start: LogisticSolution | None, stopping: Stopping
    ) -> LogisticSolution:
        return self.solver.solve(self.loss(strength), start, stopping)

    def function(self, strength: float, solution: LogisticSolution) -> Fitted:
        if self.linear is None:
            return Fitted(solution.coef, solution.intercept)
        coef = solution.coef
        if self.linear.origin.any():
            # With Σβ = 0, centred and raw rows give the same weights.
            coef = coef - coef.mean(axis=1, keepdims=True)
        weights, intercept = self.linear.restore(
            coef @ self.linear.matrix.values, solution.intercept
        )
        return Fitted(coef, intercept, as_dense(weights))


class PrimalRoute(Route):
    """A weight for every explicit feature."""

    matrix: FeatureMatrix
    largest_diagonal: float

    def data(self, loss: LogisticLoss, strength: float) -> tuple[Data, float]:
        """The training rows with their costs, and a lower bound on those."""
        return InMemory(self.matrix, loss), loss.costs.min()

    def solve(
        self, strength: float, start: LogisticSolution | None, stopping: Stopping
    ) -> LogisticSolution:
        loss = self.loss(strength)
        data, least_cost = self.data(loss, strength)
        cold = np.zeros((loss.n_scores, self.width + 1))
        cold[:, -1] = loss.best_intercept() * self.fit_intercept
        warm = None
        if start is not None:
            warm = np.column_stack([start.coef, start.intercept * self.fit_intercept])
        rule = GapRule(stopping.tol, self.largest_diagonal, least_cost)
        return solve_primal_logistic(data, cold, warm, self.fit_intercept, rule, stopping)


class LinearRoute(PrimalRoute):
    def __init__(self, design: Design, linear: LinearFeatures) -> None:
        super().__init__(design)
        self.linear, self.matrix = linear, linear.matrix
        self.width, self.largest_diagonal = linear.matrix.rank, linear.largest_diagonal

    @cached_property
    def _gram(self) -> Array:
        values = self.linear.matrix.values
        return as_dense(values.T @ values)

    def function(self, strength: float, solution: LogisticSolution) -> Fitted:
        # At the optimum β is −loss′. The least change to it makes Σβx the weights found.
        scores = self.matrix.evaluate(solution.coef) + solution.intercept[:, None]
        coef = -self.loss(strength).at(np.ascontiguousarray(scores)).gradient
        if self.linear.origin.any():
            coef -= coef.mean(axis=1, keepdims=True)
        missing = solution.coef - coef @ self.linear.matrix.values
        coef += self.matrix.evaluate(cholesky_solve(ridged_cholesky(self._gram), missing.T).T)
        weights, intercept = self.linear.restore(solution.coef, solution.intercept)
        return Fitted(coef, intercept, as_dense(weights))


class RestrictedRoute(PrimalRoute):
    """Features that span `n_components` rows. With `partitions`, the design is a sample."""

    def __init__(self, design: Design, partitions: Any = None) -> None:
        super().__init__(design)
        self.rows, self.landmarks = design.landmarks
        matrix = design.restricted_matrix()
        self.width = matrix.rank
        self.largest_diagonal = design.sample_matrix.diagonal().max()
        self.workers = partitions and partitions.on_workers(design, matrix)
        # Stored if they fit. Whitening anew in each pass is slower, and on badly scaled
        # data its rounding errors differ between passes by more than the gap allows.
        self.matrix = matrix if self.workers else matrix.subset(np.arange(matrix.size))

    def data(self, loss: LogisticLoss, strength: float) -> tuple[Data, float]:
        if self.workers:
            return replace(self.workers, strength=strength), 0.0
        return super().data(loss, strength)

    def function(self, strength: float, solution: LogisticSolution) -> Fitted:
        coef = solution.coef @ self.landmarks.whitener
        if self.design.parameters.kernel != "linear":
            return Fitted(coef, solution.intercept)
        return Fitted(coef, solution.intercept, coef @ self.design.rows[self.rows])


def _choose_route(model: Any, n_solves: int, X: Any, y: Any, sample_weight: Any) -> Route:
    partitions = None
    if is_dask(X) and model.n_components is not None and model.kernel != "precomputed":
        from skkernel._models.distributed import Partitions

        partitions = Partitions(X, y, sample_weight)
        design = partitions.sample_design(model)
    else:
        design = Design.of(model, X, y, sample_weight, model.class_weight)
    if design.is_restricted:
        return RestrictedRoute(design, partitions)
    if model.kernel != "linear":
        return KernelRoute(design, None, n_solves)
    linear = LinearFeatures(design.rows, centre=model.fit_intercept)
    if linear.matrix.rank <= _MAX_PRIMAL_WIDTH:
        return LinearRoute(design, linear)
    return KernelRoute(design, linear, n_solves)


def fit_logistic_path(
    model: Any, strengths: list[float], X: Any, y: Any, sample_weight: Any
) -> list[Attributes]:
    route = _choose_route(model, len(strengths), X, y, sample_weight)
    design = route.design
    shape = (route.loss(1.0).n_scores, route.width)
    solution = model._warm_solution()
    if solution is not None and solution.coef.shape != shape:
        solution = None
    order = np.argsort(route.user_indices())
    rows = design.user_rows(design.data.firsts[route.rows[order]])
    shared = kernel_attributes(design.parameters, rows, route.user_indices()[order])
    shared["classes_"], path = design.classes, []
    with Progress(model, len(strengths)) as progress:
        for strength in strengths:
            solution = route.solve(strength, solution, model._stopping(progress.reporter()))
            model._warn_unless_converged([(solution.status, solution.gap)])
            path.append(shared | _attributes(route, strength, solution, order))
    return path


def _attributes(
    route: Route, strength: float, solution: LogisticSolution, order: Array
) -> Attributes:
    coef, intercept, weights = route.function(strength, solution)
    return {
        "C_": strength,
        "dual_coef_": _for_all_classes(coef.take(order, axis=1), route.has_weight, 0.0),
        "intercept_": _for_all_classes(intercept, route.has_weight, IMPOSSIBLE),
        "_weights": None if weights is None else _for_all_classes(weights, route.has_weight, 0.0),
        "duality_gap_": np.array([solution.gap]),
        "n_iter_": np.array([solution.n_iter], dtype=np.int32),
        "_last_solution": solution,
    }


def _for_all_classes(values: Array, has_weight: Array, fill: float) -> Array:
    """`values` for the classes with weight, and `fill` for the others."""
    if has_weight.all():
        return values
    result = np.full((len(has_weight), *values.shape[1:]), fill)
    result[has_weight] = np.concatenate([-values, values]) / 2 if len(values) == 1 else values
    return result
