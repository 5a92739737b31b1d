"""The rows of a model with the linear kernel, as explicit features."""

import numpy as np
from scipy import sparse

from skkernel._kernels.sparse import UsedColumns
from skkernel._operators.features import LinearMatrix
from skkernel._runtime.arrays import float64_rows
from skkernel._runtime.rounding import check_magnitude
from skkernel._typing import Array, Table

# A feature of this root mean square costs kernel values six digits, and an offset as many.
_LARGE = 1e3
# More large features than this are the data's scale, and swamp nothing.
_MAX_LARGE = 1000


class LinearFeatures:
    """`X[index]` in float64: centred if dense, and without its unused columns if not."""

    def __init__(self, X: Table, index: Array, centre: bool) -> None:
        self.width, self.columns = X.shape[1], None
        values: Table
        if isinstance(X, np.ndarray):
            values = float64_rows(X, index)
        else:
            X = X[index]
            columns = UsedColumns(X.indices, self.width)
            values, self.columns = columns.compact(X), columns.used
            parts = values.data, values.indices, values.indptr
            values = sparse.csr_array(parts, (len(index), len(columns) or 1))
            if 4 * values.nnz >= len(index) * len(columns):
                values = values.toarray()
        self.origin = np.zeros(values.shape[1])
        with np.errstate(over="ignore", invalid="ignore"):
            if isinstance(values, np.ndarray):
                if centre:  # the intercept absorbs a shift, and offsets would cost digits
                    self.origin = values.mean(axis=0)
                    values -= self.origin
                squares = np.einsum("ij,ij->j", values, values)
            else:
                squares = np.bincount(values.indices, values.data**2, values.shape[1])
            large = np.flatnonzero(squares > len(index) * _LARGE**2)
            self.matrix = LinearMatrix(values, large[: _MAX_LARGE * (len(large) <= _MAX_LARGE)])
            self.largest_diagonal = self.matrix.diagonal().max()
        check_magnitude(self.largest_diagonal)

    @property
    def is_well_scaled(self) -> bool:
        """Whether inner products of the user's own rows lose few digits."""
        return not len(self.matrix.large) and np.abs(self.origin).max() < _LARGE

    def restore(self, weights: Table, intercept: Array) -> tuple[Table, Array]:
        """Weights and intercepts for the user's features; sparse if those are."""
        intercept = intercept - weights @ self.origin
        if self.columns is None:
            return weights, intercept
        weights = sparse.csr_array(weights)
        parts = weights.data, self.columns[weights.indices], weights.indptr
        return sparse.csr_array(parts, (len(intercept), self.width)), intercept
