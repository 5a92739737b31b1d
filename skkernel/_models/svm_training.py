"""Solves an SVM's tasks along a path of C, each on the form of matrix that suits it.

Importing this file imports Numba, so the models import it only when they fit.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from skkernel._kernels.cached import CachedMatrix, RowCache
from skkernel._kernels.matrix import ComputedMatrix, KernelMatrix, RepeatedMatrix
from skkernel._models.design import Design, LinearFeatures
from skkernel._models.progress import Progress
from skkernel._models.svm_tasks import Task
from skkernel._runtime.threads import parallel_map, thread_team
from skkernel._solvers.dual import DualProblem, DualSolution
from skkernel._solvers.result import Status
from skkernel._solvers.start import Hint, start_from
from skkernel._solvers.svm import DualSolver

#: Solves a problem on a task's matrix.
Solve = Callable[[DualProblem, Hint | None], DualSolution]
#: Further work on a solved task, while its kernel values are at hand.
Sequel = Callable[[Task, DualProblem, DualSolution, Solve], Any]
Solved = tuple[DualSolution, Any]

# Nanoseconds that the calls for a task's tiles take, whatever their size.
_DENSE_TASK_COST, _OTHER_TASK_COST = 1.5e5, 3e6
# A cached value is float64 and comes back from memory, which costs about this much
# more than it saves in one solve. Small caches are cheaper: each task reuses the last
# one's memory.
_CACHING_COST, _SMALL_TASK = 3.5, 4000
# Where a kernel row takes less than this, threads on tasks only fight over the GIL.
_THREADED_ROW_COST = 1500
_MAX_EXPLICIT_WIDTH = 1000


class Trainer:
    """`n_solves` is how many problems will be solved on each task's matrix."""

    def __init__(self, design: Design, tasks: list[Task], n_solves: int) -> None:
        self.design, self.tasks, self.n_solves = design, tasks, n_solves
        self.largest = max(len(task.rows) for task in tasks)
        self.linear = None
        if design.parameters.kernel == "linear" and not design.is_restricted:
            self.linear = LinearFeatures(design.rows, centre=True)
        self.matrix = self._whole_matrix()
        self.outcomes: list[tuple[Status, float]] = []

    def _whole_matrix(self) -> KernelMatrix:
        design, linear = self.design, self.linear
        if design.is_restricted:
            return design.restricted_matrix().subset(np.arange(len(design.data)))
        if linear and linear.matrix.rank < min(self.largest / 4, _MAX_EXPLICIT_WIDTH):
            return linear.matrix
        rows = linear.matrix.values if linear else design.rows
        matrix = design.exact_matrix(rows, passes=min(self.n_solves, 3))
        task_cost = _DENSE_TASK_COST if isinstance(matrix.points, np.ndarray) else _OTHER_TASK_COST
        n_values = matrix.size**2
        if n_values * matrix.cost > len(self.tasks) * task_cost or 8 * n_values > design.budget:
            return matrix
        # Complete, so that the tasks only read it and can share it between threads.
        cache = RowCache(matrix, design.budget, self.n_solves)
        cache.fetch(np.arange(matrix.size))
        return CachedMatrix(cache)

    def _task_matrix(self, task: Task, budget: int) -> KernelMatrix:
        matrix = self.matrix if len(self.tasks) == 1 else self.matrix.subset(task.rows)
        if isinstance(matrix, ComputedMatrix):
            # Seldom do more than half of the rows ever move.
            coverage = min(2 * budget / (8 * matrix.size**2 + 1), 1)
            is_small = len(self.tasks) > 1 and matrix.size < _SMALL_TASK and coverage == 1
            if is_small or coverage * matrix.cost * self.n_solves > _CACHING_COST:
                matrix = CachedMatrix(RowCache(matrix, budget, self.n_solves))
        if len(task.problem.target) > matrix.size:
            return RepeatedMatrix(matrix, np.tile(np.arange(matrix.size), 2))
        return matrix

    def solve(
        self, strengths: list[float], sequel: Sequel | None = None
    ) -> list[tuple[Solved, ...]]:
        """For each C and each task, the solution and what `sequel` made of it."""
        model, tasks = self.design.model, self.tasks
        hints = self._warm_hints(strengths[0])
        in_threads = (
            len(tasks) > 1
            and self.largest * self.matrix.cost > _THREADED_ROW_COST
            and not callable(model.kernel)
            and model.solver != "cvxopt"
        )
        with thread_team() as team, Progress(model, len(tasks) * self.n_solves) as progress:
            budget = self.design.budget // (team.size if in_threads else 1)

            def solve_path(number: int) -> list[Solved]:
                task, hint, path = tasks[number], hints[number], []
                solve = self._solver(
                    self._task_matrix(task, budget), budget, progress, sharp=sequel is not None
                )
                for strength, following in zip(strengths, [*strengths[1:], 0.0], strict=True):
                    problem = task.problem.scaled(strength)
                    solution = solve(problem, hint)
                    path.append((solution, sequel and sequel(task, problem, solution, solve)))
                    hint = Hint(solution.coef, solution.residual, following / strength)
                return path

            # The largest first, so that no thread is left with a long one at the end.
            order = sorted(range(len(tasks)), key=lambda number: -len(tasks[number].rows))
            paths = dict(
                zip(
                    order, parallel_map(solve_path, order, np.inf if in_threads else 0), strict=True
                )
            )
        model._warn_unless_converged(self.outcomes)
        return list(zip(*(paths[number] for number in range(len(tasks))), strict=True))

    def _solver(self, matrix: KernelMatrix, budget: int, progress: Progress, sharp: bool) -> Solve:
        """`sharp` is for scores that will be magnified, as calibration does."""
        model = self.design.model

        def solve(problem: DualProblem, hint: Hint | None) -> DualSolution:
            solver = DualSolver(
                model.solver, model._stopping(progress.reporter()), model.shrinking, budget
            )
            solution = solver(matrix, problem, start_from(matrix, problem, hint))
            if sharp:
                solution = solver.sharpen(matrix, problem, solution)
            self.outcomes.append((solution.status, solution.certificate.gap))
            return solution

        return solve

    def _warm_hints(self, strength: float) -> list[Hint | None]:
        """The last fit's solutions, if they have the right shapes. Any values are safe."""
        last_strength, coefs = self.design.model._warm_solution() or (1.0, [])
        if not coefs or [len(coef) for coef in coefs] != [
            len(task.problem.target) for task in self.tasks
        ]:
            return [None] * len(self.tasks)
        return [Hint(coef, None, strength / last_strength) for coef in coefs]
