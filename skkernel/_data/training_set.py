"""The training rows as the solvers see them: distinct, weighted, in a fixed order.

Repeated rows become one row with their total weight, and the order depends only on
the rows' values. So shuffling the data, or writing a weight as repeated rows, gives
the very same problem, and not just one with the same optimum.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import joblib
import numpy as np
from scipy import sparse

from skkernel._data.inputs import is_numeric
from skkernel._runtime.arrays import row_width
from skkernel._runtime.hardware import STREAM, piece_rows
from skkernel._runtime.threads import parallel_map, slices
from skkernel._typing import Array, Table

# Beyond this many columns, the random direction repeats itself at other scales.
_DIRECTION_LENGTH = 2**20


@dataclass(frozen=True)
class TrainingSet:
    #: The user's rows and their weights.
    X: Table
    row_weights: Array
    #: For each of the user's rows, its distinct row, or -1 if it has no weight.
    owners: Array
    #: For each distinct row: the first of the user's rows that equals it; its label
    #: or target; its total weight; and a number that only equal features share.
    firsts: Array
    targets: Array
    weights: Array
    feature_ids: Array

    @classmethod
    def merge(cls, X: Table, targets: Array, weights: Array, by_class: bool) -> TrainingSet:
        """With `by_class`, `targets` are class numbers, and the classes come one by one."""
        index = weights.nonzero()[0]
        ids, targets = _number_features(X, index), targets[index]
        if by_class:
            order = np.argsort((targets * (len(ids) + 1) + ids), kind="stable")
        else:
            order = np.lexsort((targets, ids))
        index, ids, targets = index[order], ids[order], targets[order]
        is_first = np.ones(len(index), dtype=bool)
        is_first[1:] = (ids[1:] != ids[:-1]) | (targets[1:] != targets[:-1])
        starts = is_first.nonzero()[0]
        owners = np.full(len(weights), -1)
        owners[index] = is_first.cumsum() - 1
        totals = np.add.reduceat(weights[index], starts)
        return cls(X, weights, owners, index[starts], targets[starts], totals, ids[starts])

    def __len__(self) -> int:
        return len(self.firsts)

    def subset(self, keep: Array) -> TrainingSet:
        """The distinct rows that the mask `keep` selects."""
        owners = np.append(np.where(keep, keep.cumsum() - 1, -1), -1)[self.owners]
        return replace(
            self,
            owners=owners,
            firsts=self.firsts[keep],
            targets=self.targets[keep],
            weights=self.weights[keep],
            feature_ids=self.feature_ids[keep],
        )

    def sample(self, quota: int, by_class: bool) -> Array:
        """A mask of at most `quota` distinct rows of each class, drawn by their values.

        So the sample of a union is the sample of its parts' samples.
        """
        keys = projections(self.X)[self.firsts] if is_numeric(self.X) else self.feature_ids * 1.0
        tickets = scrambled(keys.view(np.uint64))
        starts = np.flatnonzero((np.diff(self.targets) != 0) & by_class) + 1
        keep = np.zeros(len(self), dtype=bool)
        for index in np.split(np.arange(len(self)), starts):
            if len(index) > quota:
                index = index[np.argpartition(tickets[index], quota)[:quota]]
            keep[index] = True
        return keep

    def weights_within(self, index: Array) -> Array:
        """The weight that each distinct row has among the user's rows `index`."""
        return np.bincount(self.owners[index] + 1, self.row_weights[index], len(self) + 1)[1:]

    def spread(self, coef: Array, unit_bounds: Array, index: Array) -> Array:
        """Share the distinct rows' `coef` among the user's rows `index`, filling each in turn.

        `unit_bounds` is each distinct row's bound on `|coef|` for a unit of weight,
        and `index` has all the user's rows of some distinct rows.
        """
        owners = self.owners[index]
        shared = coef.take(owners, axis=1)
        repeated = (np.bincount(owners)[owners] > 1).nonzero()[0]
        if len(repeated):
            repeated = repeated[np.argsort(owners[repeated], kind="stable")]
            weights, groups = self.row_weights[index[repeated]], owners[repeated]
            # In shares of each group's weight, so that one group cannot swamp the next.
            shares = weights / self.weights[groups]
            before = shares.cumsum() - shares
            before -= before[np.searchsorted(groups, groups)]
            units, sizes = unit_bounds[..., groups], np.abs(shared[:, repeated])
            totals = units * self.weights[groups]
            rest = np.where(sizes >= totals, np.inf, np.maximum(sizes - before * totals, 0))
            sizes = np.minimum(rest, units * weights)
            shared[:, repeated] = np.copysign(sizes, shared[:, repeated]) + 0.0
        return shared


def scrambled(integers: Array) -> Array:
    """Numbers that look random, and depend only on the given ones."""
    tickets = integers.astype(np.uint64)
    for _ in range(2):
        tickets = (tickets ^ (tickets >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return tickets


@lru_cache(maxsize=2)
def _direction(length: int) -> Array:
    return np.random.default_rng(0).standard_normal(length)


def projections(X: Table) -> Array:
    """One number for each row, which equal rows share and others rarely do."""
    n_rows, width = X.shape
    if not isinstance(X, np.ndarray):
        if width <= _DIRECTION_LENGTH:
            return X @ _direction(width)
        turns, columns = np.divmod(X.indices, _DIRECTION_LENGTH)
        terms = X.data * np.sqrt(1.0 + turns), columns, X.indptr
        return sparse.csr_array(terms, (n_rows, _DIRECTION_LENGTH)) @ _direction(_DIRECTION_LENGTH)
    direction = _direction(width)

    def project(part: slice) -> Array:
        # Not BLAS, whose rounding depends on where in the matrix a row stands.
        return np.einsum("ij,j->i", np.ascontiguousarray(X[part], np.float64), direction)

    parts = slices(n_rows, piece_rows(2 * width))
    return np.concatenate(parallel_map(project, parts, X.size * STREAM))


def _number_features(X: Table, index: Array) -> Array:
    """Number the rows `index` by their values, in an order that does not depend on theirs."""
    if not is_numeric(X):
        return np.unique([joblib.hash(X[row]) for row in index], return_inverse=True)[1]
    keys = projections(X)[index]
    order = keys.argsort()
    keys = keys[order]
    is_new = np.ones(len(index), dtype=bool)
    is_new[1:] = keys[1:] != keys[:-1]
    tied = (~is_new).nonzero()[0]
    collided = tied[_differ(X, index[order[tied]], index[order[tied - 1]])]
    if len(collided):
        # A huge feature can hide the others from the key; such rows are sorted whole.
        runs = is_new.cumsum()
        places = np.isin(runs, runs[collided]).nonzero()[0]
        contents = [(runs[place], _row_bytes(X, index[order[place]])) for place in places]
        order[places] = order[places[sorted(range(len(places)), key=contents.__getitem__)]]
        tied = places[~is_new[places]]
        is_new[tied] = _differ(X, index[order[tied]], index[order[tied - 1]])
    ids = np.empty(len(index), dtype=np.intp)
    ids[order] = is_new.cumsum()
    return ids


def _differ(X: Table, index: Array, others: Array) -> Array:
    differ = np.empty(len(index), dtype=bool)
    for part in slices(len(index), piece_rows(16 * row_width(X))):
        unequal: Any = X[index[part]] != X[others[part]]
        differ[part] = unequal.sum(axis=1)
    return differ


def _row_bytes(X: Table, row: int) -> bytes:
    if isinstance(X, np.ndarray):
        return (X[row].astype(np.float64) + 0.0).tobytes()
    entries = slice(X.indptr[row], X.indptr[row + 1])
    return X.indices[entries].tobytes() + X.data[entries].tobytes()
