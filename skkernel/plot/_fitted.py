"""Reads a fitted SVM through the pipelines and searches around it."""

from collections.abc import Sequence
from copy import copy
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted

from skkernel._estimators.svc import KernelSVC
from skkernel._sklearn import check_sample_weight


class Pair(NamedTuple):
    #: The two classes' positions in `classes_`, and their column of `pair_scores`.
    negative: int
    positive: int
    column: int
    #: The factor that makes that column high for the positive class.
    sign: float


def unwrap(estimator: Any) -> tuple[list[Any], Any]:
    """The transformers that rows pass through, and the model that they reach."""
    check_is_fitted(estimator)
    if hasattr(estimator, "best_estimator_"):
        return unwrap(estimator.best_estimator_)
    if not isinstance(estimator, Pipeline):
        return [], estimator
    *steps, last = (step for _, step in estimator.steps)
    inner, model = unwrap(last)
    return [step for step in steps if step not in (None, "passthrough")] + inner, model


def transform(steps: list[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    return X


def read_rows(classes: NDArray, X: Any, y: Any, sample_weight: Any) -> tuple[NDArray, NDArray]:
    """Each row's position in `classes`, and its weight."""
    y = column_or_1d(y)
    check_consistent_length(X, y)
    weights = check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
    return np.array(_positions(classes, y.tolist())), weights


def find_pair(classes: NDArray, names: Sequence | None) -> Pair:
    """The pair of these two labels, which a binary model does not need to be given."""
    chosen = _positions(classes, classes if names is None else names)
    if len(chosen) != 2 or chosen[0] == chosen[1]:
        raise ValueError(f"Pass classes=(a, b) with two different labels from {classes.tolist()}.")
    negative, positive = chosen
    pairs = list(combinations(range(len(classes)), 2))
    # SVC's signs favour the second of two classes, but the first of a pair among more.
    favoured = max(chosen) if len(classes) == 2 else min(chosen)
    column = pairs.index((min(chosen), max(chosen)))
    return Pair(negative, positive, column, 1.0 if positive == favoured else -1.0)


def pair_scores(svc: KernelSVC, X: Any) -> NDArray:
    """The raw margins, of shape (n_samples, n_pairs)."""
    one_vs_one = copy(svc).set_params(decision_function_shape="ovo")
    scores = np.asarray(one_vs_one.decision_function(X))
    return scores.reshape(len(scores), -1)


def _positions(classes: NDArray, labels: Any) -> list[int]:
    positions = {label: position for position, label in enumerate(classes)}
    try:
        return [positions[label] for label in labels]
    except KeyError as error:
        raise ValueError(
            f"{error} is not one of the model's classes, {classes.tolist()}."
        ) from None
