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
    problem: DualProblem
    #: Where the variables go: (slot, distinct rows, variables) for each run of them.
    places: tuple[tuple[int, slice, slice], ...]
    #: What was taken off the targets, and so belongs to the intercept.
    offset: float = 0.0


def classification_tasks(design: Design) -> list[Task]:
    """One task for each pair of classes, with `SVC`'s signs."""
    sizes, ends = design.class_sizes.tolist(), design.class_sizes.cumsum().tolist()
    spans = [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]
    index, bounds = np.arange(ends[-1]), design.data.weights * design.row_factors
    first_sign = -1.0 if len(sizes) == 2 else 1.0
    tasks = []
    for i, j in combinations(range(len(sizes)), 2):
        rows = np.concatenate([index[spans[i]], index[spans[j]]])
        signs = np.full(len(rows), -first_sign)
        signs[: sizes[i]] = first_sign
        limits = signs * bounds[rows]
        problem = DualProblem(signs, np.minimum(limits, 0.0), np.maximum(limits, 0.0))
        places = ((j - 1, spans[i], slice(sizes[i])), (i, spans[j], slice(sizes[i], None)))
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
    places = (0, slice(size), slice(size)), (0, slice(size), slice(size, None))
    return Task(np.arange(size), problem, places, offset)
