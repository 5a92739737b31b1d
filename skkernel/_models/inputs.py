"""Checks of what users pass to `fit` and `predict`."""

from numbers import Number
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite, check_array, check_consistent_length, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from skkernel._kernels.points import Array, Rows
from skkernel._runtime.threads import parallel_map
from skkernel._sklearn import attach_unique, cached_unique, check_sample_weight

# Rows of these types are converted a chunk at a time, not all at once.
_PREDICT_DTYPES = [np.float64, np.float32, np.int64, np.int32, np.int16, np.uint8, np.bool_]
_DENSE_ONLY = ("chi2", "precomputed")


def takes_sparse(kernel: object) -> bool:
    return kernel not in _DENSE_ONLY


def is_table(X: Rows) -> bool:
    """Whether checked rows are numeric features, and not objects for a callable."""
    return X.ndim == 2 and X.dtype != object


def check_training_data(
    model: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[Rows, Array, Array]:
    """`X` as float64 rows, or as objects for a callable; `y`; and the weights."""
    if callable(model.kernel) and _holds_objects(X):
        vars(model).pop("n_features_in_", None)
        X, y = validate_data(model, X, y, skip_check_array=True)
        X = _as_objects(X)
    else:
        precomputed = model.kernel == "precomputed"
        X, y = validate_data(
            model,
            X,
            y,
            validate_separately=(
                {
                    "accept_sparse": takes_sparse(model.kernel) and "csr",
                    "dtype": [np.float64, np.float32] if precomputed else np.float64,
                    "order": "C",
                    "ensure_all_finite": not precomputed,  # left to _check_gram
                },
                {"ensure_2d": False, "dtype": None},
            ),
        )
        X = _canonical(X)
        if precomputed:
            _check_gram(X)
    if not isinstance(y, np.ndarray) or y.ndim != 1:
        y = column_or_1d(y, warn=True)
    check_consistent_length(X, y)
    if sample_weight is None:
        return X, y, np.ones(len(y))
    weights = check_sample_weight(sample_weight, y, dtype=np.float64, ensure_non_negative=True)
    if not weights.any():
        raise ValueError("Every sample weight is zero, so there is nothing to fit.")
    return X, y, weights


def check_new_rows(model: Any, X: Any, kernel: object, are_objects: bool) -> Rows:
    """`X` in a form that can be cut into chunks. See also `check_finite`."""
    if are_objects:
        return _as_objects(X)
    X = validate_data(
        model,
        X,
        reset=False,
        accept_sparse=takes_sparse(kernel) and "csr",
        dtype=_PREDICT_DTYPES,
        ensure_all_finite=False,
    )
    return _canonical(X)


def check_partition(X: Any) -> Rows:
    return _canonical(
        check_array(X, accept_sparse="csr", dtype=np.float64, order="C", input_name="X")
    )


def check_finite(X: Rows) -> None:
    values = X.data if not isinstance(X, np.ndarray) else X
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        assert_all_finite(values, input_name="X")


def _canonical(X: Rows) -> Rows:
    """Sparse rows as a CSR array with sorted, distinct entries. `X` is not changed."""
    if isinstance(X, np.ndarray):
        return X
    X = sparse.csr_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def _holds_objects(X: Any) -> bool:
    if sparse.issparse(X):
        return False
    try:
        values = np.asarray(X)
    except ValueError:  # rows of unequal lengths
        return True
    if values.ndim == 2 and values.dtype == object:
        return not all(isinstance(value, Number | np.bool_) for value in values.flat)
    return values.ndim != 2 or values.dtype.kind not in "biuf"


def _as_objects(X: Any) -> Array:
    if isinstance(X, str | bytes) or not len(X):
        raise ValueError("X must be a non-empty sequence with one item for each row.")
    if not hasattr(X, "shape"):
        return np.fromiter(X, dtype=object, count=len(X))
    values = np.asarray(X)
    return values if values.ndim != 2 and values.dtype.kind in "biuf" else values.astype(object)


def _check_gram(gram: Array) -> None:
    if gram.shape[0] != gram.shape[1]:
        raise ValueError(f"A precomputed kernel matrix must be square to fit on, not {gram.shape}.")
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


def encode_labels(y: Array) -> tuple[Array, Array]:
    """The sorted classes, and the position of each label among them."""
    # The check refuses objects other than strings, and those may not even be sortable.
    if y.dtype != object or all(isinstance(label, str) for label in y[:1]):
        y = attach_unique(y)  # or the check would find the classes twice more
    check_classification_targets(y)
    classes = cached_unique(y)
    return classes, np.searchsorted(classes, y)


def class_weights(class_weight: Any, classes: Array, totals: Array) -> Array:
    """The factor for each class, given each class's total sample weight."""
    if class_weight is None:
        factors = np.ones(len(classes))
    elif class_weight == "balanced":
        share = totals.sum() / np.count_nonzero(totals)
        factors = share / np.where(totals > 0, totals, share)
    else:
        factors = compute_class_weight(class_weight, classes=classes, y=classes)
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(f"Class weights must be finite and non-negative, not {class_weight}.")
    n_weighted = np.count_nonzero(factors * totals)
    if n_weighted < 2:
        raise ValueError(
            "A classifier needs at least 2 classes with a positive weight, "
            f"and the data has {n_weighted} class."
        )
    return factors
