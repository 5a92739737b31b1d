"""Dask collections as input. Dask itself is imported only once one is seen."""

from typing import Any

import numpy as np

from skkernel._runtime.memory import require_memory
from skkernel._typing import UserData

# A fit holds the gathered rows, as parts and joined, and their points in two precisions.
_BYTES_FOR_A_VALUE = 32


def is_dask(X: UserData) -> bool:
    return hasattr(X, "__dask_graph__")


def as_array(collection: Any) -> Any:
    """A Dask array, from one of those, a frame or a series."""
    if not hasattr(collection, "to_dask_array"):
        return collection
    # NumPy has no nullable types, and pandas' would arrive as objects.
    dtype = getattr(getattr(collection, "dtype", None), "numpy_dtype", np.dtype(object))
    return (collection if dtype.kind == "O" else collection.astype(dtype)).to_dask_array()


def with_known_sizes(collection: Any) -> Any:
    array = as_array(collection)
    return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array


def as_row_partitions(X: Any) -> Any:
    """A Dask array of known width whose partitions are whole rows."""
    X = as_array(X)
    if X.ndim != 2:
        raise ValueError(f"Expected a 2D Dask array of rows, got {X.ndim}D.")
    X = with_known_sizes(X) if np.isnan(X.shape[1]) else X
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def in_memory(*values: UserData) -> tuple[UserData, ...]:
    return tuple(value.compute() if is_dask(value) else value for value in values)


def require_room_for(X: UserData) -> None:
    """Refuse a Dask collection that is too large to gather for a fit."""
    if not is_dask(X):
        return
    import dask

    array = as_array(X)
    n_values = array.size
    if np.isnan(n_values) or not isinstance(array._meta, np.ndarray):
        # A sparse block's size is the number of its stored values.
        n_values = sum(dask.compute(*(block.size for block in array.to_delayed().flat)))
    require_memory(
        _BYTES_FOR_A_VALUE * n_values,
        "Gathering this Dask array for a fit",
        "KernelLogisticRegression with n_components fits on the partitions "
        "where they are. Otherwise fit on a sample of the rows.",
    )
