"""Solves an SVM's tasks, a batch at a time, along a path of C.

Importing this file imports Numba, so the estimators import it only when they fit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from skkernel._runtime import hardware
from skkernel._runtime.rounding import residual_noise
from skkernel._runtime.threads import parallel_map, thread_team
from skkernel._svm.dual import DualProblem, Point, Rounding, Solutions
from skkernel._svm.formulations import Batch, Formulation
from skkernel._svm.matrices import TaskMatrices, whole_matrix
from skkernel._svm.solver import DualSolver, SvmOptions
from skkernel._svm.start import cold_start, start_from, start_near
from skkernel._typing import Array

#: Solves a batch on its matrices, from the solutions of a similar one.
type Solve = Callable[[DualProblem, Point], Solutions]
#: Further work on a batch, after each step of the path, while its kernel values are at hand.
type AfterSolve = Callable[[int, DualProblem, Solutions, Solve], None]


@dataclass
class Coefficients:
    """A model on the distinct rows. Batches fill it in, each its own tasks."""

    C: float
    #: Of shape (slots, distinct rows).
    coef: Array
    intercept: Array
    large_weights: Array

    def record(self, batch: Batch, coef: Array, intercept: Array, large_weights: Array) -> None:
        batch.scatter(coef, self.coef)
        self.intercept[batch.numbers], self.large_weights[batch.numbers] = intercept, large_weights


@dataclass
class SvmFit:
    """The result for one C. Its arrays have an entry for each task."""

    coefficients: Coefficients
    gap: Array
    n_iter: Array
    status: Array
    by_qp: Array

    def record(self, batch: Batch, solutions: Solutions) -> None:
        self.coefficients.record(
            batch, solutions.coef, solutions.intercept, solutions.large_weights
        )
        self.gap[batch.numbers], self.n_iter[batch.numbers] = solutions.gap, solutions.n_iter
        self.status[batch.numbers], self.by_qp[batch.numbers] = solutions.status, solutions.by_qp


class Svm:
    """`n_solves` is how many problems will be solved for each task."""

    def __init__(self, formulation: Formulation, options: SvmOptions, n_solves: int) -> None:
        self.formulation, self.options, self.n_solves = formulation, options, n_solves
        self.data = data = formulation.data
        is_linear = data.function.is_linear and not data.is_nystrom
        self.linear = data.linear_features(centre=True) if is_linear else None
        self.matrix = whole_matrix(data, self.linear, formulation.sizes, n_solves)
        self.n_large = len(self.linear.matrix.large) if self.linear else 0
        #: The statuses and the gaps of all problems solved, in batches.
        self.outcomes: list[tuple[Array, Array]] = []

    def release_matrix(self) -> None:
        """Free the points, before the model takes its copy of the support vectors."""
        if not self.data.is_nystrom:
            del self.matrix

    def blank(self, C: float) -> Coefficients:
        n_tasks, shape = (
            len(self.formulation.sizes),
            (self.formulation.n_slots, len(self.data.rows)),
        )
        return Coefficients(
            C, np.zeros(shape), np.zeros(n_tasks), np.empty((n_tasks, self.n_large))
        )

    def follow(
        self,
        Cs: Sequence[float],
        guess: Coefficients | None = None,
        after_solve: Callable[[Batch, int], AfterSolve] | None = None,
    ) -> list[SvmFit]:
        """The fit for each of the ascending `Cs`. Any `guess` is safe.

        `after_solve` gets a batch, and how many problems of each task may be solved at once.
        """
        n_tasks = len(self.formulation.sizes)
        kinds = float, np.int32, np.int8, bool
        fits = [SvmFit(self.blank(C), *(np.zeros(n_tasks, kind) for kind in kinds)) for C in Cs]
        if guess and guess.coef.shape != fits[0].coefficients.coef.shape:
            guess = None
        lengths, excess = residual_noise(self.matrix.lengths(), self.matrix.magnitude)
        may_thread = n_tasks > 1 and self.matrix.thread_safe and self.options.method != "cvxopt"
        with thread_team() as team:
            n_threads = team.size if may_thread else 1
            matrices = TaskMatrices(
                self.matrix, self.n_solves, self.data.options.budget // n_threads
            )

            def solve_batch(numbers: Array) -> None:
                batch = self.formulation.batch(numbers)
                stacks = matrices.stacks(batch, Cs[-1], self.options.stopping.tol)
                own = np.tile(lengths[batch.index], stacks[0].size // batch.index.shape[1])
                solver = DualSolver(
                    *stacks, Rounding(own, excess, self.n_large), self.options, matrices.memory
                )
                after = after_solve and after_solve(batch, solver.stack.max_problems)
                self._follow_batch(batch, solver, fits, guess, after)

            batches = matrices.batches(self.formulation, n_threads)
            # Where a batch's kernel rows are soon computed, threads only fight over the GIL.
            row_cost = len(batches[0]) * self.formulation.sizes.max() * max(self.matrix.cost, 1.0)
            is_long = row_cost > hardware.SMO_ROUND / 20
            parallel_map(solve_batch, batches, np.inf if is_long else 0, may_thread)
        return fits

    def _follow_batch(
        self,
        batch: Batch,
        solver: DualSolver,
        fits: list[SvmFit],
        guess: Coefficients | None,
        after: AfterSolve | None,
    ) -> None:
        stopping, last = self.options.stopping, None

        def solve(problem: DualProblem, start: Point) -> Solutions:
            report = stopping.reporter(
                len(start.coef) / (len(self.formulation.sizes) * self.n_solves)
            )
            solutions = solver.solve(problem, start, report)
            if after:  # calibration magnifies the scores
                solutions = solver.refine(problem, solutions, report)
            report(solutions.violation.max(), stopping.tol)
            self.outcomes.append((solutions.status, solutions.gap))
            return solutions

        def solve_near(problem: DualProblem, old: Point, ratio: float = 1.0) -> Solutions:
            return solve(
                problem,
                start_near(solver.smo.stack_for(problem, stopping.tol), problem, old, ratio),
            )

        for step, fit in enumerate(fits):
            C = fit.coefficients.C
            problem = batch.problem.scaled(C)
            if last:
                last = solve_near(problem, last.point, C / fits[step - 1].coefficients.C)
            else:
                start = cold_start(solver.stack, problem)
                if guess:
                    start = start_from(
                        solver.stack, problem, batch.gather(guess.coef), start, C / guess.C
                    )
                last = solve(problem, start)
            fit.record(batch, last)
            if after:
                after(step, problem, last, solve_near)
