"""A formula on sparse rows. Time and memory follow the stored values, and not the width.

For inner products the rows are split by column: the frequent columns, which hold most of the
work, go to BLAS, and the rare ones stay sparse.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import manhattan_distances
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from skkernel._kernels.dense import FormulaKernel, lengths
from skkernel._kernels.kernel import TILE_HEIGHT
from skkernel._runtime.hardware import TILE_VALUES, piece_rows
from skkernel._runtime.rounding import FAR
from skkernel._runtime.threads import slices, thread_team
from skkernel._typing import Array, Index, Sparse, Table


class UsedColumns:
    """Numbers the columns in which some rows have a value."""

    def __init__(self, indices: Array, width: int) -> None:
        self.table: Array | None = None
        if width > 8 * len(indices) + 2**16:
            self.used, self.counts = np.unique(indices, return_counts=True)
            return
        counts = np.bincount(indices, minlength=width)
        self.used = counts.nonzero()[0]
        self.counts, self.table = counts[self.used], np.full(width, len(self.used), np.int32)
        self.table[self.used] = np.arange(len(self.used))

    def __len__(self) -> int:
        return len(self.used)

    def numbers(self, indices: Array) -> Array:
        """The columns that are not in use share the number after the last."""
        if self.table is not None:
            return self.table[indices]
        numbers = self.used.searchsorted(indices).astype(np.int32)
        if len(self):
            numbers[self.used.take(numbers, mode="clip") != indices] = len(self)
        return numbers

    def compact(self, X: Sparse) -> Sparse:
        """A float64 copy of `X` with its columns numbered so."""
        parts = X.data.astype(np.float64), self.numbers(X.indices), X.indptr.astype(np.int32)
        return sparse.csr_array(parts, (X.shape[0], len(self) + 1))


def as_sparse(X: Table) -> Sparse:
    return sparse.csr_array(X.astype(np.float64)) if isinstance(X, np.ndarray) else X


@dataclass(frozen=True)
class SplitRows:
    frequent: Array
    rare: Sparse
    #: The rows as they came, if some are so far out that their differences are needed.
    originals: Sparse | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.frequent.shape

    def __getitem__(self, index: Index) -> SplitRows:
        originals = None if self.originals is None else self.originals[index]
        return SplitRows(self.frequent[index], self.rare[index], originals)

    def astype(self, dtype: type[np.floating]) -> SplitRows:
        if self.frequent.dtype == dtype:
            return self
        rare = self.rare  # its own astype would sort the indices
        parts = rare.data.astype(dtype), rare.indices, rare.indptr
        return SplitRows(self.frequent.astype(dtype), sparse.csr_array(parts, rare.shape))

    @cached_property
    def rare_by_column(self) -> Sparse:
        return self.rare.T.tocsr()


@dataclass(frozen=True, kw_only=True, eq=False)
class SplitKernel(FormulaKernel[SplitRows]):
    has_cheap_calls = False

    columns: UsedColumns
    #: For each column number: ~place among the frequent, or its place among the rare.
    places: Array
    #: Of the frequent columns.
    origin: Array
    keeps_originals: bool = False

    def embed(self, X: Table) -> SplitRows:
        formula, X, width = self.formula, as_sparse(X), len(self.origin)
        values, places = X.data.astype(np.float64), self.places[self.columns.numbers(X.indices)]
        owners = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        if formula.is_normalised:
            values /= lengths(np.bincount(owners, values**2, X.shape[0]))[owners]
        frequent, rare = np.flatnonzero(places < 0), np.flatnonzero(places >= 0)
        dense = np.zeros((X.shape[0], width + 2 * formula.has_norms))
        dense[owners[frequent], ~places[frequent]] = values[frequent]
        dense[:, :width] -= self.origin
        dense *= formula.scale
        starts = np.searchsorted(rare, X.indptr).astype(np.int32 if len(rare) < 2**31 else np.int64)
        parts = values[rare] * formula.scale, places[rare], starts
        shape = len(dense), len(self.places) - width
        originals = X.astype(np.float64) if self.keeps_originals else None
        points = SplitRows(dense, sparse.csr_array(parts, shape), originals)
        if formula.has_norms:
            dense[:, -2], dense[:, -1] = formula.norm_columns(self.sizes(points))
        return points

    def left(self, points: SplitRows, index: Array) -> SplitRows:
        left = points[index].astype(self.dtype)
        self.mirror(left.frequent)
        return left

    def right(self, points: SplitRows) -> SplitRows:
        return points.astype(self.dtype)

    def tile(self, left: SplitRows, right: SplitRows) -> Array:
        # Each rare entry of the first factor costs a look-up, so that is the shorter side.
        is_turned = left.shape[0] > right.shape[0]
        first, second = (right, left) if is_turned else (left, right)
        sums = safe_sparse_dot(first.rare, second.rare_by_column, dense_output=True)
        sums += first.frequent @ second.frequent.T
        sums = sums.T if is_turned else sums
        if left.originals is not None and right.originals is not None:
            self._mend(sums, -2 * left.frequent[:, -1:], left.originals, right.originals)
        return self.values(sums, left.frequent, right.frequent)

    def _mend(self, exponents: Array, sizes: Array, left: Sparse, right: Sparse) -> None:
        """Take a Gaussian's direct differences where a row is far out and another may be near."""
        negligible = np.where(sizes > FAR, -50 - 1e-12 * sizes, np.inf)
        i, j = np.nonzero(exponents > negligible)
        for part in slices(len(i), piece_rows(4 * self.width)):
            distances = row_norms(left[i[part]] - right[j[part]], squared=True)
            exponents[i[part], j[part]] = -self.formula.gamma * distances

    def new_rows_tile_shape(self, n_left: int) -> tuple[int, int]:
        # Every left side looks the new rows' entries up anew, so tiles are tall and narrow.
        height = max(min(n_left, 4 * TILE_HEIGHT), 1)
        return height, 3 * TILE_VALUES // 2 // (height + 1)

    def sizes(self, points: SplitRows) -> Array:
        own = points.frequent[:, : len(self.origin)]
        return np.einsum("ij,ij->i", own, own) + row_norms(points.rare, squared=True)


@dataclass(frozen=True, kw_only=True, eq=False)
class SparseL1Kernel(FormulaKernel[Sparse]):
    has_cheap_calls = False

    columns: UsedColumns

    def embed(self, X: Table) -> Sparse:
        points = self.columns.compact(as_sparse(X))
        # The other side is zero in every unused column, so their sizes can share one.
        np.abs(points.data, out=points.data, where=points.indices == len(self.columns))
        points.sum_duplicates()
        return points

    def tile(self, left: Sparse, right: Sparse) -> Array:
        with thread_team():  # it uses OpenMP, which must stay on one thread to survive a fork
            sums = manhattan_distances(left, right)
        return self.values(sums, sums, sums)

    def sizes(self, points: Sparse) -> Array:
        return np.zeros(points.shape[0])  # in float64, differences lose nothing
