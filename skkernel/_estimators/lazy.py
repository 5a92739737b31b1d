"""Predictions on a Dask collection, as a lazy Dask array."""

import copy
from typing import Any

import dask

from skkernel._data.collections import as_row_partitions
from skkernel._estimators.base import KernelModel
from skkernel._predict.predictor import Finish
from skkernel._typing import Array, Table


def predict_lazily(model: KernelModel, X: Any, finish: Finish) -> Any:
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
    frozen = copy.copy(model)  # so that a later refit cannot change what this array computes
    frozen.__dict__.pop("feature_names_in_", None)
    return X.map_blocks(
        _predict_partition,
        dask.delayed(frozen, traverse=False),
        dask.delayed(finish, traverse=False),
        chunks=(X.chunks[0], *empty.shape[1:]),
        drop_axis=[1] if empty.ndim == 1 else [],
        meta=empty,
    )


def _predict_partition(X: Table, model: KernelModel, finish: Finish) -> Array:
    return model._predict(X, finish) if X.shape[0] else model._predictor.blank(0, finish)
