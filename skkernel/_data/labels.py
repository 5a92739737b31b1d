"""Class labels and class weights."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from skkernel._sklearn import attach_unique, cached_unique
from skkernel._typing import Array

type ClassWeight = Mapping[Any, float] | Literal["balanced"] | None

# So many classes, most of which have one row, are identifiers that were passed by mistake.
_MAX_LONE_CLASSES = 1000


def encode_labels(y: Array) -> tuple[Array, Array]:
    """The sorted classes, and the position of each label among them."""
    # The check refuses objects other than strings, and those may not even be sortable.
    if y.dtype != object or all(isinstance(label, str) for label in y[:1]):
        y = attach_unique(y)  # or the check would find the classes twice more
    check_classification_targets(y)
    classes = cached_unique(y)
    return classes, np.searchsorted(classes, y)


def refuse_identifiers(n_classes: int, n_rows: int) -> None:
    if n_classes > max(_MAX_LONE_CLASSES, n_rows / 2):
        raise ValueError(
            f"y has {n_classes:,} classes in {n_rows:,} rows, so it seems to hold identifiers "
            f"or a regression target. Beyond {_MAX_LONE_CLASSES:,} classes, a classifier needs "
            "two rows for each on average. For a target, use KernelSVR."
        )


def class_weights(class_weight: ClassWeight, classes: Array, totals: Array) -> Array:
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
