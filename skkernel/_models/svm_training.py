"""Solves an SVM's tasks, a batch at a time, along a path of C.

Importing this file imports Numba, so the models import it only when they fit.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from skkernel._kernels.points import Array
from skkernel._models.design import Design, LinearFeatures
from skkernel._models.progress import Progress
from skkernel._models.svm_matrices import TaskMatrices, whole_matrix
from skkernel._models.svm_tasks import Batch, Task
from skkernel._runtime.threads import parallel_map, thread_team
from skkernel._solvers.dual import DualProblem, DualSolution
from skkernel._solvers.result import Status
from skkernel._solvers.start import Start, cold_start, start_from, start_near
from skkernel._solvers.svm import DualSolver

#: Solves a batch on its matrices, from the solutions of a similar one.
Solve = Callable[[DualProblem, Start], list[DualSolution]]
#: Further work on a solved batch while its kernel values are at hand. It has a result a task.
Sequel = Callable[[DualProblem, list[DualSolution], Solve], Sequence[Any]]
Solved = tuple[DualSolution, Any]

# Where a batch's kernel rows take less than this, threads only fight over the GIL.
_THREADED_ROW_COST = 1500


class Trainer:
    """`n_solves` is how many problems will be solved on each task's matrix."""

    def __init__(self, design: Design, tasks: list[Task], n_solves: int) -> None:
        self.design, self.tasks, self.n_solves = design, tasks, n_solves
        self.sizes = [len(task.rows) for task in tasks]
        self.linear = None
        if design.parameters.kernel == "linear" and not design.is_restricted:
            self.linear = LinearFeatures(design.rows, centre=True)
        self.matrix = whole_matrix(design, self.linear, self.sizes, n_solves)
        self.outcomes: list[tuple[Status, float]] = []

    def solve(
        self, strengths: list[float], sequel_for: Callable[[Batch, int], Sequel] | None = None
    ) -> list[tuple[Solved, ...]]:
        """For each C and each task, the solution and what the sequel made of it.

        `sequel_for` gets a batch, and how many problems of each task may be solved at once.
        """
        model, n_tasks = self.design.model, len(self.tasks)
        may_thread = n_tasks > 1 and not callable(model.kernel) and model.solver != "cvxopt"
        with thread_team() as team, Progress(model, n_tasks * self.n_solves) as progress:
            n_threads = team.size if may_thread else 1
            budget = self.design.budget // n_threads
            matrices = TaskMatrices(self.matrix, self.n_solves, budget)

            def solve_batch(numbers: list[int]) -> list[tuple[int, tuple[Solved, ...]]]:
                batch = Batch.of([self.tasks[number] for number in numbers])
                stacks = matrices.stacks(batch, strengths[-1], model.tol)
                solver = DualSolver(*stacks, model.solver, model.shrinking, budget)
                sequel = sequel_for(batch, solver.stack.max_problems) if sequel_for else None
                path = _Path(self, solver, progress, sequel)
                solved = path.follow(batch.problem, strengths, self._warm_guess(numbers, batch))
                return list(zip(numbers, zip(*solved, strict=True), strict=True))

            batches = matrices.batches(self.sizes, n_threads)
            row_cost = len(batches[0]) * max(self.sizes) * self.matrix.cost
            cost = np.inf if may_thread and row_cost > _THREADED_ROW_COST else 0
            paths = dict(chain(*parallel_map(solve_batch, batches, cost)))
        model._warn_unless_converged(self.outcomes)
        return list(zip(*(paths[number] for number in range(n_tasks)), strict=True))

    def _warm_guess(self, numbers: list[int], batch: Batch) -> tuple[float, Array] | None:
        """The last fit's C and coefficients, if they have the right shapes. Any values are safe."""
        strength, coefs = self.design.model._warm_solution() or (1.0, [])
        size = batch.problem.target.shape[1]
        if len(coefs) != len(self.tasks) or any(len(coefs[number]) != size for number in numbers):
            return None
        return strength, np.array([coefs[number] for number in numbers])


class _Path:
    """The solves of one batch."""

    def __init__(
        self, trainer: Trainer, solver: DualSolver, progress: Progress, sequel: Sequel | None
    ) -> None:
        self.model, self.outcomes = trainer.design.model, trainer.outcomes
        self.solver, self.progress, self.sequel = solver, progress, sequel

    def follow(
        self, unit_problem: DualProblem, strengths: list[float], guess: tuple[float, Array] | None
    ) -> Iterator[list[Solved]]:
        problem = unit_problem.scaled(strengths[0])
        if guess:
            start = start_from(self.solver.stack, problem, guess[1], strengths[0] / guess[0])
        else:
            start = cold_start(problem)
        solutions = self._solve(problem, start)
        yield self._with_sequel(problem, solutions)
        for last, strength in pairwise(strengths):
            problem = unit_problem.scaled(strength)
            solutions = self._solve_near(problem, Start.at(solutions), strength / last)
            yield self._with_sequel(problem, solutions)

    def _with_sequel(self, problem: DualProblem, solutions: list[DualSolution]) -> list[Solved]:
        if self.sequel is None:
            return [(solution, None) for solution in solutions]
        return list(zip(solutions, self.sequel(problem, solutions, self._solve_near), strict=True))

    def _solve_near(
        self, problem: DualProblem, old: Start, ratio: float = 1.0
    ) -> list[DualSolution]:
        stack = self.solver.smo.stack_for(problem, self.model.tol)
        return self._solve(problem, start_near(stack, problem, old, ratio))

    def _solve(self, problem: DualProblem, start: Start) -> list[DualSolution]:
        stoppings = [self.model._stopping(self.progress.reporter()) for _ in start.errors]
        solutions = self.solver.solve(problem, start, stoppings)
        if self.sequel:  # calibration magnifies the scores
            solutions = self.solver.sharpen(problem, solutions, stoppings)
        self.outcomes.extend([(done.status, done.certificate.gap) for done in solutions])
        return solutions
