"""From `CalibratedSVC`'s `cv` to weights on the distinct rows."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, check_cv
from sklearn.utils import column_or_1d

from skkernel._kernels.points import Array
from skkernel._models.design import Design


class Fold(NamedTuple):
    #: The share of each distinct row's weight that trains, and its weight as a test.
    train: Array
    test: Array


def fold_weights(cv: Any, design: Design, y: Any, groups: Any) -> list[Fold]:
    """The folds that `cv` stands for. In-sample calibration has none."""
    data = design.data
    if isinstance(cv, str):
        return []
    cv = 5 if cv is None else cv
    if isinstance(cv, Integral) and groups is None:
        numbers = _deal(design, int(cv))
        folds = [Fold(1.0 * (numbers != k), data.weights * (numbers == k)) for k in range(cv)]
    else:
        if isinstance(cv, Integral):
            cv = StratifiedGroupKFold(min(int(cv), len(np.unique(groups))))
        y = column_or_1d(y)
        folds = [
            Fold(data.weights_within(train) / data.weights, data.weights_within(test))
            for train, test in check_cv(cv, y, classifier=True).split(data.X, y, groups)
        ]
    folds = [fold for fold in folds if fold.test.any()]
    if not folds:
        raise ValueError("The splits in cv hold out no row with a positive weight.")
    return folds


def _deal(design: Design, n_folds: int) -> Array:
    """A fold for each distinct row, from its features and never from a label's name."""
    labels, points = design.data.targets, np.unique(design.data.points, return_inverse=True)[1]
    firsts = np.searchsorted(labels, labels)
    # Each class is dealt in turn, from a fold that its first row picks.
    numbers = (np.arange(len(labels)) - firsts + points[firsts]) % n_folds
    # Equal features with different labels follow one of their rows, in no fixed way.
    lowest = np.full(points.max() + 1, n_folds)
    np.minimum.at(lowest, points, (numbers + points) % n_folds)
    return (lowest[points] - points) % n_folds
