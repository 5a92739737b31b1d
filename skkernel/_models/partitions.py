"""Dask arrays as input. Dask itself is imported only once one is seen."""

from typing import Any

import numpy as np

from skkernel._kernels.points import Array
from skkernel._models.predictor import Finish
from skkernel._runtime.memory import require_memory

# A fit holds the gathered rows, their distinct rows, and those embedded twice.
_COPIES_IN_A_FIT = 4


def is_dask(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


def as_row_partitions(X: Any) -> Any:
    """A Dask array whose partitions are whole rows, from a Dask array or frame."""
    X = X.to_dask_array() if hasattr(X, "to_dask_array") else X
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D Dask array of rows, got {X.ndim}D.")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def with_known_sizes(array: Any) -> Any:
    array = array.to_dask_array() if hasattr(array, "to_dask_array") else array
    return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array


def gather(X: Any, *others: Any) -> tuple:
    """The arguments in memory, unless `X` is a Dask collection that is too large."""
    if not any(map(is_dask, (X, *others))):
        return (X, *others)
    import dask

    if is_dask(X):
        require_memory(
            _COPIES_IN_A_FIT * 8 * with_known_sizes(X).size,
            "Gathering this Dask array for a fit",
            "KernelLogisticRegression with n_components fits on the partitions "
            "where they are. Otherwise fit on a sample of the rows.",
        )
    return dask.compute(X, *others, traverse=False)


def predict_lazily(model: Any, X: Any, finish: Finish) -> Any:
    """A Dask array of `model._predict`, partition by partition."""
    import dask

    if hasattr(X, "to_dask_array"):
        names = getattr(model, "feature_names_in_", X.columns)
        if list(X.columns) != list(names):
            raise ValueError(f"The feature names should match those seen in fit: {list(names)}.")
    X = as_row_partitions(X)
    if X.shape[1] != model.n_features_in_:
        raise ValueError(
            f"X has {X.shape[1]} features, but {type(model).__name__} is expecting "
            f"{model.n_features_in_} features as input."
        )
    empty = model._predictor.blank(0, finish)
    # A copy, so that a later refit cannot change what this array computes.
    frozen = object.__new__(type(model))
    frozen.__setstate__(model.__getstate__())
    vars(frozen).pop("feature_names_in_", None)
    return X.map_blocks(
        _predict_partition,
        dask.delayed(frozen, traverse=False),
        dask.delayed(finish, traverse=False),
        chunks=(X.chunks[0], *empty.shape[1:]),
        drop_axis=[1] if empty.ndim == 1 else [],
        meta=empty,
    )


def _predict_partition(X: Array, model: Any, finish: Finish) -> Array:
    if X.shape[0]:
        return model._predict(X, finish)
    return model._predictor.blank(0, finish)
