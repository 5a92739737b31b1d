"""Rows laid out so that a tile of inner products is one BLAS call.

Dense rows stay an array. Sparse rows are split by column: the frequent columns,
which hold most of the work, go to BLAS, and the rare ones stay sparse.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

Array = np.ndarray
# Anything with `shape` that is indexed by row: an array, a CSR array, or one of
# the containers in this package.
Rows = Any

# From this density on, BLAS beats a sparse product on a column.
_FREQUENT = 1 / 12
_MEDIAN_SAMPLE = 64


class SplitRows:
    """Sparse rows as a dense block of frequent columns and a CSR block of the rest."""

    def __init__(self, frequent: Array, rare: sparse.csr_array) -> None:
        self.frequent = frequent
        self.rare = rare
        self.shape = frequent.shape

    def __getitem__(self, rows: Array | slice) -> SplitRows:
        return SplitRows(self.frequent[rows], self.rare[rows])

    def astype(self, dtype: type) -> SplitRows:
        rare = self.rare  # its own astype would sort the indices
        parts = rare.data.astype(dtype), rare.indices, rare.indptr
        return SplitRows(self.frequent.astype(dtype), sparse.csr_array(parts, rare.shape))

    @cached_property
    def rare_by_column(self) -> sparse.csr_array:
        return self.rare.T.tocsr()


class Layout:
    """Lays rows out for inner products with the `reference` rows.

    The reference decides between dense and split, whatever the other rows are.
    """

    def __init__(self, reference: Rows) -> None:
        n_rows, self.width = reference.shape
        self.is_split = sparse.issparse(reference)
        # Nanoseconds for one float64 inner product.
        self.cost = 0.02 * self.width
        if self.is_split:
            density = np.bincount(reference.indices, minlength=self.width) / n_rows
            frequent = density >= _FREQUENT
            rare = (density > 0) & ~frequent
            # A column's place: ~index among the frequent, or index among the rare.
            # Columns that the reference lacks matter only to norms and share place 0.
            self.width, self.n_rare = int(frequent.sum()), int(rare.sum()) + 1
            self.places = np.zeros(len(density), dtype=np.int32)
            self.places[frequent] = ~np.arange(self.width)
            self.places[rare] = np.arange(1, self.n_rare)
            self.cost = 2 + 0.02 * self.width + 5 * np.square(density[rare]).sum()

    def __call__(
        self, X: Rows, scale: float = 1.0, origin: Array | float = 0.0, spare_columns: int = 0
    ) -> Rows:
        """`(X - origin) * scale` in new float64 storage, with zero columns appended."""
        dense = np.zeros((X.shape[0], self.width + spare_columns))
        if not self.is_split:
            values = X.toarray() if sparse.issparse(X) else X
            np.subtract(values, origin, out=dense[:, : self.width], dtype=np.float64)
            dense *= scale
            return dense
        X = X if sparse.issparse(X) else sparse.csr_array(X.astype(np.float64))
        places = self.places[X.indices]
        rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        frequent, rare = np.flatnonzero(places < 0), np.flatnonzero(places >= 0)
        dense[rows[frequent], ~places[frequent]] = X.data[frequent]
        dense[:, : self.width] -= origin
        dense *= scale
        starts = np.searchsorted(rare, X.indptr).astype(X.indptr.dtype)
        parts = (np.multiply(X.data[rare], scale, dtype=float), places[rare], starts)
        return SplitRows(dense, sparse.csr_array(parts, (len(dense), self.n_rare)))

    def median(self, X: Rows) -> Array:
        """A central value of each dense column, which no outlier can move."""
        sample = X[:: X.shape[0] // _MEDIAN_SAMPLE + 1]
        values = self(sample).frequent if self.is_split else sample
        return np.sort(values, axis=0)[len(values) // 2]


def dense_part(points: Rows) -> Array:
    return points.frequent if isinstance(points, SplitRows) else points


def as_dense(X: Rows) -> Array:
    return X.toarray() if sparse.issparse(X) else X


def take_rows(X: Rows, rows: Array) -> Rows:
    """`X[rows]`, which is several times slower on a narrow array."""
    return X.take(rows, axis=0) if isinstance(X, np.ndarray) else X[rows]


def with_int32_indices(X: Rows) -> sparse.csr_array:
    """CSR rows as scikit-learn's sparse distances need them. `X` is not changed."""
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X


def inner_products(left: Rows, right: Rows) -> Array:
    if not isinstance(left, SplitRows):
        return left @ right.T
    # Each rare entry on the left costs a look-up, so the side with fewer rows goes there.
    if left.shape[0] > right.shape[0]:
        return inner_products(right, left).T
    tile = safe_sparse_dot(left.rare, right.rare_by_column, dense_output=True)
    tile += left.frequent @ right.frequent.T
    return tile


def squared_norms(points: Rows) -> Array:
    dense = dense_part(points)
    norms = np.einsum("ij,ij->i", dense, dense)
    if isinstance(points, SplitRows):
        norms += row_norms(points.rare, squared=True)
    return norms
