"""A predictor as fitted attributes, which are plain and cannot be edited in place."""

from typing import Any

import numpy as np
from scipy import sparse

from skkernel._data.options import DataOptions
from skkernel._estimators.storage import private_copy
from skkernel._kernels.registry import kernel_function
from skkernel._predict.predictor import Predictor
from skkernel._runtime.arrays import is_sparse
from skkernel._sklearn import as_configured_sparse
from skkernel._typing import Array

#: Fitted attributes by name.
type Attributes = dict[str, Any]

#: What a predictor is built from. It keeps copies in other forms, which an edit would miss.
PREDICTOR_ATTRIBUTES = {
    "support_",
    "support_vectors_",
    "n_support_",
    "dual_coef_",
    "intercept_",
    "_weights",
}


def predictor_attributes(predictor: Predictor, options: DataOptions, gamma: float) -> Attributes:
    support, kernel = predictor.support, private_copy(options.kernel)
    return {
        # The kernel as fitted, which `set_params` cannot change.
        "_kernel": {
            "kernel": kernel,
            "gamma": gamma,
            "degree": options.degree,
            "coef0": options.coef0,
            "sparse_arrays": options.sparse_arrays,
        },
        "gamma_": gamma,
        "support_": support.astype(np.int32 if support.max(initial=0) < 2**31 else np.int64),
        "support_vectors_": as_configured_sparse(predictor.rows),
        "dual_coef_": predictor.coef,
        "intercept_": predictor.intercept,
        "_weights": predictor.weights,
    }


def as_predictor(attributes: Attributes, class_sizes: Array | None = None) -> Predictor:
    """The inverse of `predictor_attributes`."""
    no_rows = np.empty((0, 0))  # of a model that has only weights
    values = (
        attributes.get(name, no_rows) for name in ("support_vectors_", "dual_coef_", "_weights")
    )
    rows, coef, weights = (sparse.csr_array(v) if is_sparse(v) else v for v in values)
    support, intercept = attributes.get("support_", no_rows), attributes["intercept_"]
    function = kernel_function(**attributes["_kernel"])
    return Predictor(function, rows, support, coef, intercept, class_sizes, weights)


def read_only(value: Any) -> Any:
    """The same array, or a new sparse container on the same data."""
    if is_sparse(value):
        value = type(value)(value)
        value.sum_duplicates()  # which would otherwise be tried in place later
    if value is not None:
        (value if isinstance(value, np.ndarray) else value.data).flags.writeable = False
    return value
