"""Checks of what users pass to `fit` and `predict`."""

from numbers import Number

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite, check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_non_negative, validate_data

from skkernel._kernels.kernel import KernelFunction
from skkernel._runtime.threads import parallel_map
from skkernel._sklearn import check_sample_weight
from skkernel._typing import Array, Table, UserData

# Rows of these types are converted a piece at a time, and any others all at once.
_DTYPES = [np.dtype(code) for code in "dfe?bBhHiIlLqQ"]


def is_numeric(X: Table) -> bool:
    """Whether checked rows are numeric features, and not objects for a callable."""
    return X.ndim == 2 and X.dtype != object


def check_training_rows(model: BaseEstimator, kind: type[KernelFunction], X: UserData) -> Table:
    """Numbers keep their type, and are converted a piece at a time. Records `X`'s columns."""
    if kind.takes_objects and _holds_objects(X):
        vars(model).pop("n_features_in_", None)
        return _as_objects(validate_data(model, X, skip_check_array=True))
    X = _numbers(validate_data(model, X, **_options(kind)))
    if kind.is_pairwise:
        return _checked_gram(X)
    check_values(kind, X)
    return X


def check_new_rows(
    model: BaseEstimator, kind: type[KernelFunction], X: UserData, are_objects: bool
) -> Table:
    """`X` in a form that can be cut into chunks, each of which needs `check_values`."""
    if are_objects:
        return _as_objects(X)
    return _numbers(validate_data(model, X, reset=False, **_options(kind)))


def check_partition(kind: type[KernelFunction], X: UserData) -> Table:
    X = _numbers(check_array(X, input_name="X", **_options(kind)))
    check_values(kind, X)
    return X


def check_values(kind: type[KernelFunction], X: Table) -> None:
    values = X if isinstance(X, np.ndarray) else X.data
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        assert_all_finite(values, input_name="X")
    if not kind.takes_negative:
        check_non_negative(X, "the chi2 kernel: X contains negative values")


def check_targets(model: BaseEstimator, X: Table, y: UserData) -> Array:
    if y is None:
        raise ValueError(
            f"{type(model).__name__} requires y to be passed, but the target y is None."
        )
    y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    check_consistent_length(X, y)
    return y if y.ndim == 1 else column_or_1d(y, warn=True)


def check_weights(sample_weight: UserData, X: Table) -> Array:
    if sample_weight is None:
        return np.ones(X.shape[0])
    weights = check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
    if not weights.any():
        raise ValueError("Every sample weight is zero, so there is nothing to fit.")
    return weights


def _options(kind: type[KernelFunction]) -> dict:
    return {
        "accept_sparse": kind.takes_sparse and "csr",
        "dtype": _DTYPES,
        "ensure_all_finite": False,
    }


def _numbers(X: UserData) -> Table:
    """An array of numbers, or a CSR array with sorted, distinct entries. `X` is not changed."""
    if isinstance(X, np.ndarray):
        return X
    X = sparse.csr_array(X)
    if not X.has_canonical_format:
        X = X.astype(np.float64, copy=True)
        X.sum_duplicates()
    return X


def _holds_objects(X: UserData) -> bool:
    if sparse.issparse(X):
        return False
    # NumPy would take a list of any sequences apart, such as fingerprints or molecules.
    is_list = isinstance(X, list | tuple)
    if is_list and not all(type(row) in (list, tuple, np.ndarray) for row in X):
        return True
    try:
        values = np.asarray(X)
    except ValueError:  # rows of unequal lengths
        return True
    if values.ndim == 2 and values.dtype == object:
        return not all(isinstance(value, Number | np.bool_) for value in values.flat)
    return values.ndim != 2 or values.dtype.kind not in "biuf"


def _as_objects(X: UserData) -> Array:
    if isinstance(X, str | bytes) or not len(X):
        raise ValueError("X must be a non-empty sequence with one item for each row.")
    if not hasattr(X, "shape"):
        return np.fromiter(X, dtype=object, count=len(X))
    values = np.asarray(X)
    return values if values.ndim != 2 and values.dtype.kind in "biuf" else values.astype(object)


def _checked_gram(X: Table) -> Array:
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed kernel matrix must be square to fit on, not {X.shape}.")
    gram = check_array(X, dtype=[np.float64, np.float32], order="C", ensure_all_finite=False)
    # Two products with a random vector see what comparing all entries would.
    probe = np.random.default_rng(0).standard_normal(len(gram)).astype(gram.dtype)
    times_probe = np.errstate(invalid="ignore")(lambda side: side @ probe)
    forward, backward = parallel_map(times_probe, [gram, gram.T], gram.size)
    assert_all_finite(forward, input_name="X")
    scale = max(np.abs(forward).max(), np.abs(gram.diagonal()).max())
    if np.abs(forward - backward).max() > 1e-4 * scale:
        raise ValueError(
            "A precomputed kernel matrix must be symmetric to fit on. "
            "If K is a similarity, pass (K + K.T) / 2."
        )
    return gram
