"""Classification and regression as instances of the one dual problem."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from skkernel._kernels.points import Array
from skkernel._models.design import Design
from skkernel._solvers.dual import DualProblem


class Task(NamedTuple):
    """A dual problem at C = 1. Its variables are `rows`, once or twice over."""

    rows: Array
    #: The targets, the lower and the upper bounds, as the rows of one array.
    terms: Array
    #: Where the variables go: (slot, distinct rows, variables) for each run of them.
    places: tuple[tuple[int, slice, slice], ...]
    #: What was taken off the targets, and so belongs to the intercept.
    offset: float = 0.0


class Batch(NamedTuple):
    """Tasks side by side. The shorter ones end in variables that are fixed at zero."""

    rows: Array
    problem: DualProblem

    @classmethod
    def of(cls, tasks: list[Task]) -> Batch:
        rows = np.zeros((len(tasks), max(len(task.rows) for task in tasks)), np.intp)
        terms = np.zeros((3, len(tasks), max(task.terms.shape[1] for task in tasks)))
        for number, task in enumerate(tasks):
            rows[number, : len(task.rows)] = task.rows
            terms[:, number, : task.terms.shape[1]] = task.terms
        return cls(rows, DualProblem(*terms))


def classification_tasks(design: Design) -> list[Task]:
    """One task for each pair of classes, with `SVC`'s signs."""
    sizes, ends = design.class_sizes.tolist(), design.class_sizes.cumsum().tolist()
    spans = [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]
    index, bounds = np.arange(ends[-1]), design.data.weights * design.row_factors
    ones, zeros = np.ones(len(index)), np.zeros(len(index))
    positive, negative = np.array([ones, zeros, bounds]), np.array([-ones, -bounds, zeros])
    as_first, as_second = (negative, positive) if len(sizes) == 2 else (positive, negative)
    tasks = []
    for i, j in combinations(range(len(sizes)), 2):
        rows = np.concatenate([index[spans[i]], index[spans[j]]])
        terms = np.concatenate([as_first[:, spans[i]], as_second[:, spans[j]]], axis=1)
        places = ((j - 1, spans[i], slice(sizes[i])), (i, spans[j], slice(sizes[i], len(rows))))
        tasks.append(Task(rows, terms, places))
    return tasks


def regression_task(design: Design, epsilon: float) -> Task:
    """Each row has a variable for lying above the tube, and one for lying below it."""
    weights, size = design.data.weights, len(design.data)
    offset = float(np.median(design.data.targets))
    targets, zeros = design.data.targets - offset, np.zeros(size)
    terms = np.hstack([[targets - epsilon, zeros, weights], [targets + epsilon, -weights, zeros]])
    places = (0, slice(size), slice(size)), (0, slice(size), slice(size, None))
    return Task(np.arange(size), terms, places, offset)
