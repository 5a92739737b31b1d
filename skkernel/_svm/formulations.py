"""Each kind of SVM as instances of the one dual problem.

| model | variable | p | bounds |
|---|---|---|---|
| classifier | a row with y = +1 | 1 | 0 to C·s |
| | a row with y = −1 | −1 | −C·s to 0 |
| regression | a row above the tube | y − ε | 0 to C·s |
| | a row below the tube | y + ε | −C·s to 0 |

Cortes and Vapnik, "Support-vector networks", 1995; Smola and Schölkopf, "A tutorial on support
vector regression", 2004.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import comb

import numpy as np
from scipy import sparse

from skkernel._data.prepared import PreparedData
from skkernel._predict.one_vs_one import by_pair, class_pairs
from skkernel._svm.dual import DualProblem
from skkernel._typing import Array, Sparse

#: One against one takes a task for each pair, and a score for each when it predicts.
MAX_PAIRED_CLASSES = 2000


@dataclass(frozen=True)
class Batch:
    """Tasks side by side, at C = 1. The shorter ones end in variables that are fixed at zero."""

    numbers: Array
    #: Each task's distinct rows. Its variables are those, once or twice over.
    index: Array
    problem: DualProblem
    #: For each row of each task, its coefficient's row in the model; -1 past the task's end.
    slots: Array

    @cached_property
    def _used(self) -> tuple[Array, tuple[Array, Array]]:
        """Where the tasks have a row, and the places of those in a model."""
        used = np.flatnonzero(self.slots >= 0)
        return used, (
            self.slots.take(used),
            np.broadcast_to(self.index, self.slots.shape).take(used),
        )

    def scatter(self, coef: Array, model: Array) -> None:
        """Write the tasks' `coef` into the `model`'s array of (slots, distinct rows)."""
        if coef.shape != self.slots.shape:
            coef = coef.reshape(len(coef), -1, self.slots.shape[1]).sum(axis=1)
        used, (slots, index) = self._used
        model.ravel()[slots * model.shape[1] + index] = coef.take(used)

    def gather(self, model: Array) -> Array:
        """The inverse of `scatter`."""
        target, lower, upper, _ = self.problem
        coef = np.tile(model[self.slots, self.index], target.shape[1] // self.slots.shape[1])
        return np.where(np.where(coef > 0, upper, lower) != 0, coef, 0.0)


class Formulation(ABC):
    """The tasks of a model. Each is a dual problem on some of the distinct rows."""

    #: The rows in each task.
    sizes: Array
    #: The rows of the model's coefficients.
    n_slots: int
    #: If those are one-vs-one slots, the rows in each class.
    class_sizes: Array | None = None
    #: What was taken off the targets, and so belongs to the intercepts.
    offset: Array | float = 0.0

    def __init__(self, data: PreparedData) -> None:
        self.data = data

    @abstractmethod
    def batch(self, numbers: Array) -> Batch: ...

    def neighbourly_order(self) -> Array:
        """The tasks in an order in which neighbours share many rows."""
        return np.arange(len(self.sizes))

    def by_task(self, coef: Array) -> Sparse:
        """A model's coefficients, with a row for each task."""
        return (
            sparse.csr_array(coef) if self.class_sizes is None else by_pair(coef, self.class_sizes)
        )


def _signed(signs: Array, costs: Array) -> DualProblem:
    """Classification, for signs of ±1, or 0 for no row."""
    return DualProblem(signs, -costs * (signs < 0), costs * (signs > 0), np.zeros(len(signs)))


class OneVsOne(Formulation):
    """A task for each pair of classes, with `SVC`'s signs."""

    def __init__(self, data: PreparedData) -> None:
        super().__init__(data)
        if (n_classes := len(data.classes)) > MAX_PAIRED_CLASSES:
            raise ValueError(
                f"{n_classes:,} classes make {comb(n_classes, 2):,} pairs, and an SVM "
                f"takes at most {MAX_PAIRED_CLASSES:,} classes one against one. Check that y holds "
                "classes and not identifiers."
            )
        self.first, self.second = class_pairs(n_classes)[:2]
        self.sizes = data.class_sizes[self.first] + data.class_sizes[self.second]
        self.n_slots, self.class_sizes = n_classes - 1, data.class_sizes if n_classes > 2 else None

    def batch(self, numbers: Array) -> Batch:
        counts, sizes = self.data.class_sizes, self.sizes[numbers, None]
        first, second, starts = (
            self.first[numbers, None],
            self.second[numbers, None],
            counts.cumsum() - counts,
        )
        place = np.arange(max(sizes.max(), 1))
        in_first, is_used = place < counts[first], place < sizes
        index = np.where(in_first, starts[first], starts[second] - counts[first]) + place
        index = np.where(is_used, index, index[:, :1] % len(self.data.rows))
        # The second of two classes is the positive one, but the first of a pair among more.
        signs = np.where(in_first == (len(counts) > 2), 1.0, -1.0) * is_used
        slots = np.where(is_used, np.where(in_first, second - 1, first), -1)
        return Batch(numbers, index, _signed(signs, self.data.costs[index]), slots)

    def neighbourly_order(self) -> Array:
        """The Z-order curve through the pairs, with classes ranked by size."""
        ranks = self.data.class_sizes.argsort(kind="stable").argsort()
        spaced = sum((ranks >> bit & 1) << 2 * bit for bit in range(len(ranks).bit_length()))
        first, second = np.take(spaced, self.first), np.take(spaced, self.second)
        return np.argsort(2 * np.minimum(first, second) + np.maximum(first, second))


class Regression(Formulation):
    """Each row has a variable for lying above the tube, and one for lying below it."""

    def __init__(self, data: PreparedData, epsilon: float) -> None:
        super().__init__(data)
        self.epsilon, self.offset = epsilon, float(np.median(data.rows.targets))
        self.sizes, self.n_slots = np.array([len(data.rows)]), 1

    def batch(self, numbers: Array) -> Batch:
        targets, costs = self.data.rows.targets[None] - self.offset, self.data.costs[None]
        zeros, index = np.zeros_like(costs), np.arange(costs.shape[1])[None]
        problem = DualProblem(
            np.hstack([targets - self.epsilon, targets + self.epsilon]),
            np.hstack([zeros, -costs]),
            np.hstack([costs, zeros]),
            np.zeros(1),
        )
        return Batch(numbers, index, problem, np.zeros_like(index))
