"""Functions on the arrays of any library. `simd.py` gives some a compiled form too."""

from collections.abc import Sequence
from typing import Any, TypeIs

import numpy as np
from scipy import sparse

from skkernel._runtime.hardware import piece_rows
from skkernel._runtime.threads import slices
from skkernel._sklearn import array_namespace
from skkernel._typing import Array, Points, Sparse, Table

#: `exp` is ten times slower where it underflows, and so is arithmetic on what it then
#: returns. These floors, by the bytes in a float, are far below what a sum can resolve.
EXPONENT_FLOOR = {4: -60.0, 8: -600.0}


def namespace(values: Array) -> Any:
    """The array API module of `values`."""
    return np if isinstance(values, np.ndarray) else array_namespace(values)


def exp(values: Array, may_underflow: bool) -> Array:
    """Of values that are not positive, which it may overwrite."""
    if not isinstance(values, np.ndarray):
        return namespace(values).exp(values)
    if may_underflow:
        np.clip(values, EXPONENT_FLOOR[values.itemsize], 0.0, out=values)
    return np.exp(values, out=values)


def tanh(values: Array) -> Array:
    return namespace(values).tanh(values)


def is_sparse(values: object) -> TypeIs[Sparse]:
    """The package holds sparse data only by rows."""
    return sparse.issparse(values)


def as_dense(values: Any) -> Array:
    return values.toarray() if is_sparse(values) else values


def take_rows[T: Points](values: T, index: Array) -> T:
    """`values[index]`, which is several times slower on a narrow array."""
    return values.take(index, axis=0) if isinstance(values, np.ndarray) else values[index]  # type: ignore[return-value]


def row_width(X: Table) -> float:
    """The values stored for a row, on average."""
    return X.size / (X.shape[0] or 1)


def stack_rows(parts: Sequence[Any]) -> Table:
    return sparse.vstack(parts, format="csr") if is_sparse(parts[0]) else np.concatenate(parts)


def times(coef: Table, rows: Table) -> Table:
    """`coef @ rows`, which is sparse if `rows` is."""
    return sparse.csr_array(sparse.csr_array(coef) @ rows) if is_sparse(rows) else coef @ rows


def float64_rows(X: Array, index: Array) -> Array:
    """`X[index]` in float64, with no second whole copy in its own type."""
    rows = np.empty((len(index), X.shape[1]))
    for part in slices(len(index), piece_rows(8 * X.shape[1])):
        rows[part] = X.take(index[part], axis=0)
    return rows
