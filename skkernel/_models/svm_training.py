"""Solves an SVM's dual problems along a path of C, and lays out the solutions.

Importing this file imports Numba, so the models import it only when they fit.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skkernel._kernels.cached import CachedMatrix, RowCache
from skkernel._kernels.features import FeatureMatrix
from skkernel._kernels.matrix import ComputedMatrix, KernelMatrix, RepeatedMatrix
from skkernel._kernels.points import Array
from skkernel._models.base import Attributes, kernel_attributes
from skkernel._models.design import Design, LinearFeatures
from skkernel._models.one_vs_one import class_pairs, pair_weights
from skkernel._models.progress import Progress
from skkernel._runtime.threads import parallel_map, thread_team
from skkernel._solvers.coordinate_descent import coordinate_descent
from skkernel._solvers.dual import DualProblem, DualSolution
from skkernel._solvers.result import Status
from skkernel._solvers.start import cold_start, warm_start
from skkernel._solvers.svm import DualSolver

import os

E = lambda k, d: float(os.environ.get(k, d))
# Sparse weights for more pairs than this are far larger than the support vectors.
_MAX_SPARSE_PAIRS = 45


class Task(NamedTuple):
    """A dual problem at C = 1. Its variables are `rows`, once or twice over."""

    rows: Array
    problem: DualProblem
    #: Where the variables go: (slot, distinct rows, variables) for each run of them.
    places: tuple[tuple[int, slice, slice], ...]
    offset: float = 0.0


# Solves a problem on a task's matrix, from the arguments of `warm_start`.
Solve = Callable[[DualProblem, Array, Array, float], DualSolution]
# Further work on a solved task, while its kernel values are at hand.
Sequel = Callable[[Task, DualProblem, DualSolution, Solve], Any]


def classification_tasks(design: Design) -> list[Task]:
    """One task for each pair of classes, with `SVC`'s signs."""
    ends = design.class_sizes.cumsum().tolist()
    spans = [
        slice(end - size, end)
        for end, size in zip(ends, design.class_sizes.tolist(), strict=True)
    ]
    index, bounds = np.arange(ends[-1]), design.data.weights * design.row_factors
    sign = -1.0 if len(ends) == 2 else 1.0
    tasks = []
    pairs = class_pairs(len(ends))
    for i, j in zip(pairs.first.tolist(), pairs.second.tolist(), strict=True):
        rows, split = (
            np.concatenate([index[spans[i]], index[spans[j]]]),
            spans[i].stop - spans[i].start,
        )
        target = np.full(len(rows), -sign)
        target[:split] = sign
        limits = target * bounds[rows]
        problem = DualProblem(target, np.minimum(limits, 0.0), np.maximum(limits, 0.0))
        places = ((j - 1, spans[i], slice(split)), (i, spans[j], slice(split, None)))
        tasks.append(Task(rows, problem, places))
    return tasks


def regression_task(design: Design, epsilon: float) -> Task:
    """Each row has a variable for lying above the tube, and one for lying below it."""
    weights, size = design.data.weights, len(design.data)
    offset = float(np.median(design.data.targets))
    targets, zeros = design.data.targets - offset, np.zeros(size)
    problem = DualProblem(
        np.concatenate([targets - epsilon, targets + epsilon]),
        np.concatenate([zeros, -weights]),
        np.concatenate([weights, zeros]),
    )
    places = ((0, slice(size), slice(size)), (0, slice(size), slice(size, None)))
    return Task(np.arange(size), problem, places, offset)


class Trainer:
    """`n_solves` is how many problems will be solved on each task's matrix."""

    def __init__(self, design: Design, tasks: list[Task], n_solves: int) -> None:
        self.design, self.tasks, self.n_solves = design, tasks, n_solves
        self.linear = None
        self.thread_safe = not callable(design.parameters.kernel)
        self.matrix: KernelMatrix
        if design.is_restricted:
            self.matrix = design.restricted_matrix().subset(np.arange(len(design.data)))
            return
        rows = design.rows
        if design.parameters.kernel == "linear":
            self.linear = LinearFeatures(rows, centre=True)
            self.matrix, rows = self.linear.matrix, self.linear.matrix.values
            if (
                4 * self.matrix.rank
                < len(design.data) * 2 / max(len(design.classes), 2)
                and self.matrix.rank < 1000
            ):
                return
        self.matrix = matrix = design.exact_matrix(rows, passes=min(n_solves, 3))
        # A round of tiles has a fixed cost, which a small task cannot spread.
        overhead = len(tasks) * (
            E("OV", 1.5e5) if isinstance(matrix.points, np.ndarray) else 3e6
        )
        if (
            matrix.size**2 * matrix.cost < overhead
            and 8 * matrix.size**2 <= design.budget
        ):
            cache = RowCache(matrix, design.budget, np.inf)
            cache.fetch(np.arange(matrix.size))
            self.matrix = CachedMatrix(cache)

    def _task_matrix(self, task: Task, budget: int) -> KernelMatrix:
        matrix = self.matrix if len(self.tasks) == 1 else self.matrix.subset(task.rows)
        if isinstance(matrix, ComputedMatrix):
            # A cached row is float64 and never shrinks, so it must be reused to pay.
            # Seldom more than a quarter of the rows ever move.
            coverage = min(2 * budget / (8 * matrix.size**2 + 1), 1)
            reuses_memory = len(self.tasks) > 1 and matrix.size < E("RM", 4000)
            if coverage * matrix.cost * self.n_solves > E("CT", 3.5) or (
                reuses_memory and coverage == 1
            ):
                matrix = CachedMatrix(
                    RowCache(matrix, budget, E("EG", 1) * self.n_solves)
                )
        if len(task.problem.target) > matrix.size:
            return RepeatedMatrix(matrix, np.tile(np.arange(matrix.size), 2))
        return matrix

    def solve(
        self, strengths: list[float], sequel: Sequel | None = None
    ) -> list[list[tuple[DualSolution, Any]]]:
        """For each C and each task, the solution and what `sequel` made of it."""
        model, tasks = self.design.model, self.tasks
        last_strength, last_coefs = model._warm_solution() or (1.0, [])
        if [len(coef) for coef in last_coefs] != [
            len(task.problem.target) for task in tasks
        ]:
            last_coefs = [None] * len(tasks)
        outcomes: list[tuple[Status, float]] = []

        def solve_path(number: int) -> list[tuple[DualSolution, Any]]:
            task, previous = tasks[number], last_strength
            matrix, coef, residual = (
                self._task_matrix(task, budget),
                last_coefs[number],
                None,
            )

            def solve(
                problem: DualProblem,
                coef: Array | None,
                residual: Array | None,
                ratio: float,
            ) -> DualSolution:
                start = (
                    cold_start(problem)
                    if coef is None
                    else warm_start(matrix, problem, coef, residual, ratio)
                )
                stopping = model._stopping(progress.reporter())
                solution = DualSolver(model.solver, stopping, model.shrinking, budget)(
                    matrix, problem, start
                )
                outcomes.append((solution.status, solution.certificate.gap))
                return solution

            if coef is None and self.design.is_restricted and len(task.rows) > 4 * matrix.rank and model.solver != "cvxopt":
                features = getattr(matrix, "base", matrix)
                owners = np.arange(matrix.size) % features.size
                previous = strengths[0]
                coef = coordinate_descent(features, owners, task.problem.scaled(previous), model.tol, budget)
            path = []
            for strength in strengths:
                problem = task.problem.scaled(strength)
                solution = solve(problem, coef, residual, strength / previous)
                path.append(
                    (solution, sequel and sequel(task, problem, solution, solve))
                )
                previous, coef, residual = strength, solution.coef, solution.residual
            return path

        with (
            thread_team() as team,
            Progress(model, len(tasks) * self.n_solves) as progress,
        ):
            sizes = [len(task.rows) for task in tasks]
            # Tiny tasks are all Python, and would only fight over the GIL. A task
            # that dwarfs the rest is better served by threads on its own tiles.
            in_threads = (
                self.thread_safe
                and max(sizes) * self.matrix.cost * self.n_solves > E("TS", 1500)
                and len(tasks) > 1
                and model.solver != "cvxopt"
            )
            budget = self.design.budget // (team.size if in_threads else 1)
            order = sorted(range(len(tasks)), key=lambda number: -sizes[number])
            paths = dict(
                zip(
                    order,
                    parallel_map(solve_path, order, np.inf if in_threads else 0),
                    strict=True,
                )
            )
        model._warn_unless_converged(*zip(*outcomes, strict=True))
        return [
            [paths[number][step] for number in range(len(tasks))]
            for step in range(len(strengths))
        ]

    def slots(self, coefs: list[Array]) -> Array:
        """The tasks' coefficients on the distinct rows, in one-vs-one slots."""
        slots = np.zeros((max(len(self.design.classes) - 1, 1), len(self.design.data)))
        for task, coef in zip(self.tasks, coefs, strict=True):
            for slot, rows, variables in task.places:
                slots[slot, rows] += coef[variables]
        return slots

    def expansion(
        self, strength: float | None, coefs: list[Array], intercepts: list[float]
    ) -> Attributes:
        """The attributes that define the function, in `SVC`'s layout.

        Without a `strength`, the first of equal rows carries the coefficient of all.
        """
        design, data = self.design, self.design.data
        intercept, weights = np.add(intercepts, self.tasks[0].offset), None
        if design.is_restricted:
            support, dual_coef = self._on_landmarks(coefs)
        else:
            slots = self.slots(coefs)
            support, dual_coef = self._on_user_rows(slots, strength)
            if self.linear is not None:
                values = self.linear.matrix.values
                if not sparse.issparse(values) or len(coefs) <= _MAX_SPARSE_PAIRS:
                    weights, intercept = self.linear.restore(
                        pair_weights(
                            slots,
                            design.class_sizes if len(slots) > 1 else slots,
                            values,
                        ),
                        intercept,
                    )
        rows = design.user_rows(support)
        if design.is_restricted and design.parameters.kernel == "linear":
            weights = pair_weights_on_all(dual_coef, rows)
        labels = (
            data.targets[data.owners[support]]
            if len(design.classes)
            else np.zeros(len(support), int)
        )
        return kernel_attributes(design.parameters, rows, support) | {
            "dual_coef_": sparse.csr_matrix(dual_coef)
            if sparse.issparse(rows)
            else np.ascontiguousarray(dual_coef),
            "intercept_": intercept,
            "n_support_": np.bincount(
                labels, minlength=len(design.classes) or 1
            ).astype(np.int32),
            "_weights": weights,
        }

    def _on_user_rows(
        self, slots: Array, strength: float | None
    ) -> tuple[Array, Array]:
        design, data = self.design, self.design.data
        is_support = slots.any(axis=0)
        if strength is None:
            return data.firsts[is_support], slots[:, is_support]
        support = (is_support[data.owners] & (data.owners >= 0)).nonzero()[0]
        if len(design.classes):
            support = support[data.targets[data.owners[support]].argsort(kind="stable")]
        dual_coef = data.spread(slots, strength * design.row_factors, support)
        carries = dual_coef.any(axis=0)
        return support[carries], dual_coef[:, carries]

    def _on_landmarks(self, coefs: list[Array]) -> tuple[Array, Array]:
        rows, landmarks = self.design.landmarks
        assert isinstance(self.matrix, FeatureMatrix)
        weights = []
        for task, coef in zip(self.tasks, coefs, strict=True):
            merged = coef.reshape(-1, len(task.rows) or 1).sum(axis=0)
            moved = merged.nonzero()[0]
            weights.append(self.matrix.weights(merged[moved], task.rows[moved]))
        return self.design.data.firsts[rows], np.array(weights) @ landmarks.whitener

    def attributes(self, strength: float, solutions: list[DualSolution]) -> Attributes:
        coefs = [solution.coef for solution in solutions]
        intercepts = [solution.certificate.intercept for solution in solutions]
        return self.expansion(strength, coefs, intercepts) | {
            "C_": strength,
            "n_iter_": np.array(
                [solution.n_iter for solution in solutions], dtype=np.int32
            ),
            "duality_gap_": np.array(
                [solution.certificate.gap for solution in solutions]
            ),
            "solver_": np.array([solution.solver for solution in solutions]),
            "fit_status_": int(
                any(s.status is not Status.CONVERGED for s in solutions)
            ),
            "shape_fit_": self.design.data.X.shape,
            "_last_solution": (strength, coefs),
        }


def pair_weights_on_all(dual_coef: Array, rows: Any) -> Any:
    return (
        sparse.csr_matrix(dual_coef) @ rows
        if sparse.issparse(rows)
        else dual_coef @ rows
    )
