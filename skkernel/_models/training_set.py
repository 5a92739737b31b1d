"""The training rows as the solvers see them: distinct, weighted, in a fixed order.

Repeated rows become one row with their total weight, and the order depends only on
the rows' values. So shuffling the data, or writing a weight as repeated rows, gives
the very same problem, and not just one with the same optimum.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import joblib
import numpy as np
from scipy import sparse

from skkernel._kernels.points import Array, Rows, take_rows
from skkernel._kernels.supplied import GramRows
from skkernel._models.inputs import is_table
from skkernel._runtime.threads import parallel_map, slices


@dataclass(frozen=True)
class TrainingSet:
    #: The user's rows and their weights.
    X: Rows
    row_weights: Array
    #: For each of the user's rows, its distinct row, or -1 if it has no weight.
    owners: Array
    #: For each distinct row: the first of the user's rows that equals it; its label
    #: or target; its total weight; and a number that only equal features share.
    firsts: Array
    targets: Array
    weights: Array
    points: Array

    @classmethod
    def merge(cls, X: Rows, targets: Array, weights: Array, by_class: bool) -> TrainingSet:
        rows = weights.nonzero()[0]
        points = _number_points(X, rows)
        targets = targets[rows]
        order = _order_by_class(targets, points) if by_class else np.lexsort((targets, points))
        rows, points, targets = rows[order], points[order], targets[order]
        is_first = np.ones(len(rows), dtype=bool)
        is_first[1:] = (points[1:] != points[:-1]) | (targets[1:] != targets[:-1])
        starts = is_first.nonzero()[0]
        owners = np.full(len(weights), -1)
        owners[rows] = is_first.cumsum() - 1
        totals = np.add.reduceat(weights[rows], starts)
        return cls(X, weights, owners, rows[starts], targets[starts], totals, points[starts])

    def __len__(self) -> int:
        return len(self.firsts)

    def distinct_rows(self, precomputed: bool) -> Rows:
        return GramRows(self.X, self.firsts) if precomputed else take_rows(self.X, self.firsts)

    def subset(self, keep: Array) -> TrainingSet:
        """The distinct rows that the mask `keep` selects."""
        owners = np.append(np.where(keep, keep.cumsum() - 1, -1), -1)[self.owners]
        return replace(
            self,
            owners=owners,
            firsts=self.firsts[keep],
            targets=self.targets[keep],
            weights=self.weights[keep],
            points=self.points[keep],
        )

    def sample(self, quota: int, by_class: bool) -> Array:
        """A mask of at most `quota` distinct rows of each class, drawn by their values.

        So the sample of a union is the sample of its parts' samples.
        """
        keys = projections(self.X)[self.firsts] if is_table(self.X) else self.points * 1.0
        tickets = keys.view(np.uint64)
        for _ in range(2):
            tickets = (tickets ^ (tickets >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
        starts = np.flatnonzero((np.diff(self.targets) != 0) & by_class) + 1
        keep = np.zeros(len(self), dtype=bool)
        for rows in np.split(np.arange(len(self)), starts):
            keep[rows[np.argsort(tickets[rows], kind="stable")[:quota]]] = True
        return keep

    def weights_within(self, rows: Array) -> Array:
        """The weight that each distinct row has among the user's `rows`."""
        return np.bincount(self.owners[rows] + 1, self.row_weights[rows], len(self) + 1)[1:]

    def spread(self, coef: Array, unit_bounds: Array, rows: Array) -> Array:
        """Share the distinct rows' `coef` among the user's `rows`, filling each in turn.

        `unit_bounds` is each distinct row's bound on `|coef|` for a unit of weight,
        and `rows` are all the user's rows of some distinct rows.
        """
        owners = self.owners[rows]
        magnitudes, units = np.abs(coef[:, owners]), unit_bounds[owners]
        capacities = units * self.row_weights[rows]
        repeated = (np.bincount(owners)[owners] > 1).nonzero()[0]
        if len(repeated):
            repeated = repeated[np.argsort(owners[repeated], kind="stable")]
            weights, groups = self.row_weights[rows[repeated]], owners[repeated]
            # In shares of each group's weight, so that one group cannot swamp the next.
            shares = weights / self.weights[groups]
            before = shares.cumsum() - shares
            before -= before[np.searchsorted(groups, groups)]
            totals = units[repeated] * self.weights[groups]
            rest = np.maximum(magnitudes[:, repeated] - before * totals, 0)
            magnitudes[:, repeated] = np.where(magnitudes[:, repeated] >= totals, np.inf, rest)
        return np.copysign(np.minimum(magnitudes, capacities), coef[:, owners]) + 0.0


@lru_cache(maxsize=2)
def _direction(width: int) -> Array:
    return np.random.default_rng(0).standard_normal(width)


def projections(X: Rows) -> Array:
    """One number for each row, which equal rows share and others rarely do."""
    direction = _direction(X.shape[1])
    if sparse.issparse(X):
        return X @ direction
    # Not BLAS, whose rounding depends on where in the matrix a row stands.
    parts = slices(len(X), 2**20 // X.shape[1] + 1)
    return np.concatenate(
        parallel_map(lambda p: np.einsum("ij,j->i", X[p], direction), parts, X.size / 2)
    )


def _order_by_class(labels: Array, points: Array) -> Array:
    """`np.lexsort((points, labels))`, from the two kinds of sort that are far faster.

    Distinct keys need no stable sort, and short integers get a radix sort.
    """
    order = np.argsort(points * len(points) + np.arange(len(points)))
    short = labels.astype(np.min_scalar_type(labels.max(initial=0)))
    return order[short[order].argsort(kind="stable")]


def _number_points(X: Rows, rows: Array) -> Array:
    """Number the `rows` by their values, in an order that does not depend on theirs."""
    if not is_table(X):
        return np.unique([joblib.hash(X[row]) for row in rows], return_inverse=True)[1]
    keys = projections(X)[rows]
    order = keys.argsort()
    keys = keys[order]
    is_new = np.ones(len(rows), dtype=bool)
    is_new[1:] = keys[1:] != keys[:-1]
    tied = (~is_new).nonzero()[0]
    collided = tied[_differ(X, rows[order[tied]], rows[order[tied - 1]])]
    if len(collided):
        # A huge feature can hide the others from the key; such rows are sorted whole.
        runs = is_new.cumsum()
        places = np.isin(runs, runs[collided]).nonzero()[0]
        contents = [(runs[place], _row_bytes(X, rows[order[place]])) for place in places]
        order[places] = order[places[sorted(range(len(places)), key=contents.__getitem__)]]
        tied = places[~is_new[places]]
        is_new[tied] = _differ(X, rows[order[tied]], rows[order[tied - 1]])
    points = np.empty(len(rows), dtype=np.intp)
    points[order] = is_new.cumsum()
    return points


def _differ(X: Rows, rows: Array, others: Array) -> Array:
    differ = np.empty(len(rows), dtype=bool)
    for part in slices(len(rows), 2**16 * X.shape[0] // (X.size + 1) + 1):
        unequal = X[rows[part]] != X[others[part]]
        differ[part] = np.diff(unequal.indptr) if sparse.issparse(X) else unequal.any(axis=1)
    return differ


def _row_bytes(X: Rows, row: int) -> bytes:
    if not sparse.issparse(X):
        return (X[row] + 0.0).tobytes()
    entries = slice(X.indptr[row], X.indptr[row + 1])
    return X.indices[entries].tobytes() + X.data[entries].tobytes()
