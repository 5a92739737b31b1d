"""From an SVM's coefficients on the distinct rows to the function that predicts."""

import numpy as np

from skkernel._data.linear import LinearFeatures
from skkernel._operators.features import FeatureMatrix
from skkernel._predict.predictor import Predictor
from skkernel._runtime.arrays import as_dense, times
from skkernel._svm.path import Coefficients, Svm
from skkernel._typing import Array, Table

# With more tasks than this, weights can be far larger than the support vectors.
_FEW_TASKS = 45


def as_predictor(svm: Svm, found: Coefficients, keep_bounds: bool = True) -> Predictor:
    """With `keep_bounds`, equal rows share their coefficient so that each keeps its own bound.

    Otherwise the first of them carries it all.
    """
    data, formulation = svm.data, svm.formulation
    intercept, weights = found.intercept + formulation.offset, None
    if data.is_nystrom:
        return _on_landmarks(svm, found.coef, intercept)
    is_support = found.coef.any(axis=0)
    if svm.linear:
        weights, intercept = _on_features(svm, svm.linear, found, intercept)
    if keep_bounds and len(data.rows) < np.count_nonzero(data.rows.row_weights):
        owners = data.rows.owners
        support = (is_support[owners] & (owners >= 0)).nonzero()[0]
        support = support[data.strata[owners[support]].argsort(kind="stable")]
        coef = data.rows.spread(found.coef, found.C * data.row_factors, support)
        carries = coef.any(axis=0)
        support, coef = support[carries], coef.compress(carries, axis=1)
    else:
        distinct = is_support.nonzero()[0]
        distinct = distinct[np.lexsort((data.rows.firsts[distinct], data.strata[distinct]))]
        support, coef = data.rows.firsts[distinct], found.coef.take(distinct, axis=1)
    sizes = None if formulation.class_sizes is None else count_by_class(svm, support)
    return Predictor(
        data.function, data.user_rows(support), support, coef, intercept, sizes, weights
    )


def count_by_class(svm: Svm, support: Array) -> Array:
    data = svm.data
    return np.bincount(data.strata[data.rows.owners[support]], minlength=len(data.class_sizes))


def _on_features(
    svm: Svm, linear: LinearFeatures, found: Coefficients, intercept: Array
) -> tuple[Table | None, Array]:
    """A linear model's weights, unless they are too many, and its intercept for the user's rows."""
    values, large, by_task = (
        linear.matrix.values,
        linear.matrix.large,
        svm.formulation.by_task(found.coef),
    )
    n_tasks, is_dense = len(intercept), isinstance(values, np.ndarray)
    if n_tasks > max(_FEW_TASKS, values.shape[0] * is_dense) and linear.is_well_scaled:
        return None, intercept - by_task @ (values @ linear.origin)
    weights = times(by_task, values)
    if len(large):
        weights = as_dense(weights)
        is_known = ~np.isnan(found.large_weights)
        weights[:, large] = np.where(is_known, found.large_weights, weights[:, large])
    return linear.restore(weights, intercept)


def _on_landmarks(svm: Svm, coef: Array, intercept: Array) -> Predictor:
    data, (index, landmarks) = svm.data, svm.data.landmarks
    assert isinstance(svm.matrix, FeatureMatrix)
    moved = coef.any(axis=0).nonzero()[0]
    by_task = svm.formulation.by_task(coef)[:, moved]
    expansion = svm.matrix.weights(by_task, moved) @ landmarks.whitener
    support = data.rows.firsts[index]
    rows, weights = data.user_rows(support), None
    if data.function.is_linear:
        weights = times(expansion, rows)
    return Predictor(data.function, rows, support, expansion, intercept, None, weights)
