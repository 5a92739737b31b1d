"""From `CalibratedSVC`'s `cv` to weights on the distinct rows."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, check_cv
from sklearn.utils import column_or_1d

from skkernel._data.inputs import is_numeric
from skkernel._data.prepared import PreparedData
from skkernel._data.training_set import TrainingSet, scrambled
from skkernel._kernels.sparse import UsedColumns
from skkernel._runtime.arrays import as_dense
from skkernel._runtime.hardware import piece_rows
from skkernel._runtime.threads import slices
from skkernel._typing import Array, UserData

# Equal rows are copies only if they are at most so many for each distinct row; if at most
# this share of them disagree on the label; and if a feature has so many distinct values.
_MAX_COPIES, _MAX_DISAGREEING, _MIN_LEVELS = 4, 0.01, 30


class Fold(NamedTuple):
    #: The share of each distinct row's weight that trains, and its weight as a test.
    train: Array
    test: Array


def fold_weights(cv: Any, data: PreparedData, y: UserData, groups: UserData) -> list[Fold]:
    """The folds that `cv` stands for. In-sample calibration has none."""
    rows = data.rows
    if isinstance(cv, str):
        return []
    cv = 5 if cv is None else cv
    if isinstance(cv, Integral) and groups is None:
        return [fold for fold in _deal(rows, int(cv)) if fold.test.any()]
    y = column_or_1d(y)
    if isinstance(cv, Integral):
        n_folds = min(
            int(cv), len(np.unique(groups)), int(np.bincount(data.strata[rows.owners]).max())
        )
        if n_folds < 2:
            raise ValueError("Calibration needs at least 2 groups, so that one can be held out.")
        cv = StratifiedGroupKFold(n_folds)
    splits = check_cv(cv, y, classifier=True).split(rows.X, y, groups)
    folds = [Fold(rows.weights_within(a) / rows.weights, rows.weights_within(b)) for a, b in splits]
    return _for_every_class([fold for fold in folds if fold.test.any()], rows)


def _for_every_class(folds: list[Fold], rows: TrainingSet) -> list[Fold]:
    """A user's folds, and one that scores in-sample any class that they never hold out."""
    if not folds:
        raise ValueError("The splits in cv hold out no row with a positive weight.")
    trained, tested = (
        np.array([np.bincount(rows.targets, weights) > 0 for weights in side])
        for side in zip(*folds, strict=True)
    )
    if not ((trained & tested).any(axis=1) & (trained.sum(axis=1) > 1)).any():
        raise ValueError(
            "The splits in cv cannot calibrate anything: none trains on two classes and holds "
            "out rows of one of those. If the rows are sorted by class, shuffle them or pass an "
            "integer. If each group is one class, calibration needs more groups."
        )
    if (is_missed := ~tested.any(axis=0)[rows.targets]).any():
        coverage = sum(fold.test.sum() for fold in folds) / rows.weights[~is_missed].sum()
        return [*folds, Fold(np.ones(len(rows)), coverage * rows.weights * is_missed)]
    return folds


def _deal(rows: TrainingSet, n_folds: int) -> list[Fold]:
    """Each class's observations in turn, in an order that only their values decide."""
    index = np.flatnonzero(rows.owners >= 0)
    ids = np.unique(rows.feature_ids, return_inverse=True)[1]
    if len(index) == ids.max() + 1 or _are_copies(rows, len(index)):
        owners, weights = np.arange(len(rows)), rows.weights
    else:
        index = index[np.lexsort((rows.row_weights[index], rows.owners[index]))]
        owners = rows.owners[index]
        copy_numbers = np.arange(len(index)) - owners.searchsorted(owners)
        # As if at random. Were equal rows spread evenly, each fold would mirror the others.
        tickets = scrambled(scrambled(ids[owners] + 1) + copy_numbers.astype(np.uint64))
        order = np.lexsort((tickets, rows.targets[owners]))
        owners, weights = owners[order], rows.row_weights[index[order]]
    labels = rows.targets[owners]
    firsts = labels.searchsorted(labels)
    # A class starts at a fold that its first row picks, and never its label's name.
    numbers = (np.arange(len(labels)) - firsts + ids[owners[firsts]]) % n_folds
    return [
        Fold(
            np.bincount(owners, weights * (numbers != k)) / np.bincount(owners, weights),
            np.bincount(owners, weights * (numbers == k)),
        )
        for k in range(n_folds)
    ]


def _are_copies(rows: TrainingSet, n_observations: int) -> bool:
    """Whether equal rows can only come from copying, as by oversampling.

    Categories repeat by nature, and holding them out whole would hide all that they tell.
    """
    _, places, n_labels = np.unique(rows.feature_ids, return_index=True, return_counts=True)
    if n_observations > _MAX_COPIES * len(places) or np.mean(n_labels > 1) >= _MAX_DISAGREEING:
        return False
    if not is_numeric(rows.X):
        return False
    n_levels, index, X = max(len(places) / 4, _MIN_LEVELS), rows.firsts[places], rows.X
    if not isinstance(X, np.ndarray):
        X, index = X[index], np.arange(len(index))
        columns = UsedColumns(X.indices, X.shape[1])
        X = columns.compact(X)[:, np.flatnonzero(columns.counts + 1 >= n_levels)]
    for part in slices(X.shape[1], piece_rows(len(index)) // 4):
        values = np.sort(as_dense(X[:, part][index]).T)
        if (np.count_nonzero(values[:, 1:] != values[:, :-1], axis=1) + 1 >= n_levels).any():
            return True
    return False
