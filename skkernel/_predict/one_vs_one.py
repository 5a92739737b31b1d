"""How class pairs are ordered, where `SVC` keeps their coefficients, and their vote.

Pairs (i, j) with i < j come in lexicographic order. A row of class c has one
coefficient for each other class d, in slot d if d < c and d − 1 otherwise.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skkernel._typing import Array, Sparse


class Pairs(NamedTuple):
    first: Array
    second: Array
    #: For each class and slot: the pair, and whether the class is its first.
    in_slot: Array
    is_first: Array
    signs: Array
    #: Each pair's two places among all classes' slots.
    halves: tuple[Array, Array]
    #: For each class and slot: the pair's place among the second classes', then the first's.
    sides: Array

    def combine(self, by_class: Array) -> Array:
        """Pair scores from each class's sums, of shape (classes, ..., slots, rows)."""
        if by_class.ndim > 3:
            return np.stack([self.combine(part) for part in by_class.swapaxes(0, 1)])
        slots = by_class.reshape(self.in_slot.size, -1)
        return slots.take(self.halves[0], axis=0) + slots.take(self.halves[1], axis=0)

    def sweeps(self, second_wins: Array, first_wins: Array) -> Array:
        """Whether each class wins all its pairs. No other then has as many votes."""
        wins = np.concatenate([second_wins, first_wins])
        return np.logical_and.reduce(wins.take(self.sides, axis=0), axis=1)

    def votes(self, scores: Array) -> Array:
        """LIBSVM's count: a pair goes to its first class only on a positive score."""
        return ((scores > 0)[self.in_slot] == self.is_first).sum(axis=1)

    def class_scores(self, scores: Array) -> Array:
        """`SVC`'s "ovr" scores: the votes, and a fraction that grows with the margins."""
        by_class = scores.take(self.in_slot, axis=0)
        votes = np.add.reduce((by_class >= 0) == self.is_first, axis=1, dtype=float)
        margins = np.matmul(self.signs, by_class)[:, 0]
        votes += margins / (3 * np.abs(margins) + 3)
        return votes


@lru_cache(maxsize=8)
def class_pairs(n_classes: int) -> Pairs:
    first, second = np.triu_indices(n_classes, 1)
    in_slot = np.empty((n_classes, n_classes - 1), dtype=np.intp)
    in_slot[first, second - 1] = in_slot[second, first] = np.arange(len(first))
    is_first = first[in_slot] == np.arange(n_classes)[:, None]
    signs = np.where(is_first, 1.0, -1.0)[:, None]
    halves = first * (n_classes - 1) + second - 1, second * (n_classes - 1) + first
    sides = in_slot + len(first) * is_first
    return Pairs(first, second, in_slot, is_first[:, :, None], signs, halves, sides)


def pair_scores(sums: Array) -> Array:
    """From the sums over each class's rows, or from the one sum over all of them."""
    return sums[0] if len(sums) == 1 else class_pairs(len(sums)).combine(sums)


@dataclass(frozen=True)
class Vote:
    """From pair scores to labels."""

    classes: Array
    break_ties: bool

    def __call__(self, scores: Array) -> Array:
        if len(self.classes) == 2:
            return self.classes.take(scores[0] > 0)
        pairs = class_pairs(len(self.classes))
        sweeps = pairs.sweeps(scores < 0.0, scores > 0.0)
        winners = sweeps.argmax(axis=0)
        if np.count_nonzero(sweeps) < len(winners):
            close = ~sweeps.any(axis=0)
            tally = pairs.class_scores if self.break_ties else pairs.votes
            winners[close] = tally(scores[:, close]).argmax(axis=0)
        return self.classes.take(winners)


def by_pair(slots: Array, class_sizes: Array) -> Sparse:
    """Coefficients in slots, as a row for each pair."""
    pairs = class_pairs(len(class_sizes))
    slot, row = slots.nonzero()
    pair = pairs.in_slot[np.repeat(np.arange(len(class_sizes)), class_sizes)[row], slot]
    return sparse.csr_array((slots[slot, row], (pair, row)), (len(pairs.first), slots.shape[1]))
