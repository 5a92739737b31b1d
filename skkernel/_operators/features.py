"""Kernel matrices of the form Z Zᵀ, for explicit features Z.

Z is a matrix of basis values times a whitening map. The map is applied to weights
and not to rows wherever it can be, so a product costs one pass over the basis.
"""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, reduce

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from skkernel._operators.matrix import DirectMatrix, KernelMatrix, Product
from skkernel._runtime import hardware
from skkernel._runtime.arrays import as_dense, row_width
from skkernel._runtime.threads import parallel_map, slices
from skkernel._typing import Array, Index, Table

_NO_FEATURES = np.empty(0, np.intp)


def _total(*terms: Array) -> Array:
    return sum(terms[1:], terms[0])


class FeatureMatrix(KernelMatrix):
    rank: int
    #: The basis values in a row, on average.
    row_values: float
    #: Of producing one row of basis values and multiplying it by a vector.
    row_cost: float
    #: Of producing one row of Z.
    feature_cost: float

    @abstractmethod
    def basis(self, index: Index) -> Table:
        """Basis values, one row for each of `index`."""

    @abstractmethod
    def view(self, index: Index) -> FeatureMatrix:
        """Some of the rows, in this same form."""

    def whiten(self, values: Table) -> Array:
        """Rows of Z from rows of basis values, or from sums of them."""
        return as_dense(values)

    def with_float32_features(self) -> FeatureMatrix:
        """The same matrix with cheaper `features`, good enough for a preconditioner or a start."""
        return self

    def leverages(self, weights: Array) -> Array:
        """Roughly proportional to zᵢᵀ (I + Zᵀ diag(w) Z)⁻¹ zᵢ, for each row w of `weights`."""
        return np.ones_like(weights)

    def to_basis(self, weights: Array) -> Array:
        """The coefficients on the basis that give the function `Z @ weights`."""
        return weights

    def _chunks(self, length: int, extra_cost: float) -> tuple[list[slice], float, bool]:
        """For `parallel_map`: pieces of `length` rows that stay in the cache."""
        step = max(int(hardware.TILE_VALUES / (self.row_values + 2 * extra_cost + 1)), 256)
        return slices(length, step), length * (self.row_cost + extra_cost), self.thread_safe

    def sum_chunks[Sum](
        self,
        function: Callable[[slice], Sum],
        add: Callable[..., Sum],
        length: int,
        extra_cost: float = 0,
    ) -> Sum:
        """`function` of each piece of `length` rows, added up in a fixed order."""
        parts, cost, thread_safe = self._chunks(length, extra_cost)
        runs = [parts[run] for run in slices(len(parts), len(parts) // 8 + 1)]
        sums = parallel_map(lambda run: reduce(add, map(function, run)), runs, cost, thread_safe)
        return add(*sums)

    def basis_sums(self, coef: Table, index: Array) -> Array:
        """`coef @ basis(index)`."""
        return self.sum_chunks(
            lambda p: as_dense((coef[p] if coef.ndim == 1 else coef[:, p]) @ self.basis(index[p])),
            _total,
            len(index),
        )

    def weights(self, coef: Table, index: Array) -> Array:
        """`coef @ Z[index]`."""
        if not len(index):
            return np.zeros((*coef.shape[:-1], self.rank))
        return self.whiten(self.basis_sums(coef, index))

    def evaluate(self, weights: Array) -> Array:
        """`weights @ Zᵀ`."""
        coef = self.to_basis(weights).T
        return np.concatenate(
            parallel_map(lambda p: self.basis(p) @ coef, *self._chunks(self.size, 0))
        ).T

    def matmul(self, coef: Array, index: Array) -> Array:
        return self.evaluate(self.weights(coef, index))

    def features(self, index: Array, out: Array | None = None) -> Array:
        """`Z[index]`, dense."""
        values = np.empty((len(index), self.rank)) if out is None else out

        def fill(part: slice) -> None:
            values[part] = self.whiten(self.basis(index[part]))

        parts = slices(len(index), max(2 * hardware.TILE_VALUES // (self.rank + 1), 256))
        parallel_map(fill, parts, len(index) * self.feature_cost, self.thread_safe)
        return values

    def factor(self) -> Array:
        return self.features(np.arange(self.size))

    def block(self, index: Array) -> Array:
        features = self.features(index)
        return features @ features.T

    def on_features(self) -> tuple[FeatureMatrix, Array]:
        return self, np.arange(self.size)


class LinearMatrix(FeatureMatrix, DirectMatrix):
    """For a dense or sparse Z that is held in memory. The columns `large` swamp the others."""

    def __init__(self, values: Table, large: Array = _NO_FEATURES) -> None:
        self.values, self.large = values, large
        self.size, self.rank = values.shape
        self.row_values = row_width(values)
        is_dense = isinstance(values, np.ndarray)
        self.row_cost = self.row_values * (hardware.STREAM if is_dense else hardware.SPARSE_ENTRY)
        self.feature_cost = self.rank * hardware.COPY / 2
        self.cost = feature_value_cost(self.row_cost)
        # Kept, because cutting sparse rows costs as much as multiplying by them.
        self._pieces = {(0, self.size, 1): values}

    def basis(self, index: Index) -> Table:
        if not isinstance(index, slice):
            return self.values[index]
        key = index.indices(self.size)
        if key not in self._pieces:
            self._pieces[key] = self.values[index]
        return self._pieces[key]

    def diagonal(self) -> Array:
        return row_norms(self.values, squared=True)

    def leverages(self, weights: Array) -> Array:
        def squares(part: slice) -> Table:
            return self.basis(part) ** 2

        # From the diagonal alone, which finds the rows with rare or extreme values.
        diagonal = 1 + self.sum_chunks(lambda p: weights[:, p] @ squares(p), _total, self.size)
        pieces = parallel_map(lambda p: squares(p) @ (1 / diagonal.T), *self._chunks(self.size, 0))
        return np.concatenate(pieces).T

    def block(self, index: Array) -> Array:
        values = self.values[index]
        return np.ascontiguousarray(safe_sparse_dot(values, values.T, dense_output=True))

    def kernel_rows(self, index: Array) -> Array:
        return safe_sparse_dot(self.values[index], self._transposed, dense_output=True)

    def product(self, budget: int) -> Product:
        def multiply(coef: Array) -> Array:
            def share(part: slice) -> Array:
                return (self.values @ (self.values.T @ coef[part].T)).T

            cost = len(coef) * self.size * self.row_cost
            return np.vstack(parallel_map(share, slices(len(coef), 16), cost))

        return multiply

    def product_cost(self, n_outputs: int) -> float:
        return n_outputs * self.row_cost / 4

    @cached_property
    def _transposed(self) -> Table:
        values = self.values
        return values.T if isinstance(values, np.ndarray) else values.T.tocsr()

    def view(self, index: Index) -> LinearMatrix:
        return LinearMatrix(self.values[index], self.large)

    def subset(self, index: Array) -> LinearMatrix:
        return self.view(index)

    def without_large_features(self) -> tuple[KernelMatrix, Array]:
        if not len(self.large):
            return super().without_large_features()
        is_kept = np.ones(self.rank)
        is_kept[self.large] = 0.0
        rest = self.values @ sparse.diags_array(is_kept)
        return LinearMatrix(rest), as_dense(self.values[:, self.large])


def feature_value_cost(row_cost: float) -> float:
    """A product costs one pass however many rows move. About 64 do."""
    return hardware.STREAM / 3 + row_cost / 64
