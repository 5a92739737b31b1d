"""The kernel matrix as an object. Solvers see nothing else of the data."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from skkernel._kernels.kernel import RowWriter
from skkernel._runtime.rounding import value_error
from skkernel._typing import Array

if TYPE_CHECKING:
    from skkernel._operators.features import FeatureMatrix

#: `coef -> coef @ K`, for a few rows of coefficients at a time.
type Product = Callable[[Array], Array]


class KernelMatrix(ABC):
    """A symmetric matrix K of kernel values. A new form needs only the abstract methods."""

    size: int
    #: What `matmul` spends on one value.
    cost: float
    dtype: type = np.float64
    #: See `rounding.py`. Infinite if it is unknown.
    magnitude: float = np.inf
    #: The number of columns of `factor`, or infinity if there is none.
    rank: float = np.inf
    #: Whether the kernel rows that `matmul` has used cost little to use again.
    keeps_values = False
    thread_safe = True
    #: Kernel rows up to this long are cheaper to compute on a guess than to try on a block first.
    longest_kept_row = 0.0

    @abstractmethod
    def block(self, index: Array) -> Array:
        """`K[index][:, index]`, as a new C-ordered array."""

    @abstractmethod
    def matmul(self, coef: Array, index: Array) -> Array:
        """`coef @ K[index]` for a vector `coef`, in float64."""

    @abstractmethod
    def subset(self, index: Array) -> KernelMatrix:
        """`K[index][:, index]`, as a kernel matrix."""

    @abstractmethod
    def lengths(self) -> Array:
        """√|Kᵢᵢ| for each row, or a bound on it."""

    @property
    def value_error(self) -> float:
        return min(value_error(self.magnitude, self.dtype), 1e100)

    def apply(self, coef: Array, at: Array | None = None) -> Array:
        """`K @ coef`, or its entries `at`, skipping the zeros of the vector `coef`."""
        index = coef.nonzero()[0]
        product = self.matmul(coef[index], index) if len(index) else np.zeros(self.size)
        return product if at is None else product[at]

    def factor(self) -> Array:
        """A dense Z with K = Z Zᵀ, where `rank` is finite."""
        raise NotImplementedError

    def in_float32(self) -> KernelMatrix | None:
        """The same matrix in float32, if that is faster."""
        return None

    def cached(self, budget: int, n_uses: int) -> KernelMatrix:
        """With `budget` bytes to keep kernel rows for `n_uses` solves, if that saves time."""
        return self

    def on_features(self) -> tuple[FeatureMatrix, Array] | None:
        """If K is Z Zᵀ for explicit features: those, and each index's row of Z."""
        return None

    def without_large_features(self) -> tuple[KernelMatrix, Array]:
        """K′ and L with K = K′ + L Lᵀ, where L has the features that would swamp the others."""
        return self, np.empty((self.size, 0))

    def row_writer(self, columns: Array) -> RowWriter:
        """For tasks that keep their kernel rows, where `longest_kept_row` allows them to."""
        raise NotImplementedError


class DirectMatrix(KernelMatrix):
    """A form that computes any of its values, as factorisations and logistic regression need."""

    @abstractmethod
    def diagonal(self) -> Array: ...

    def lengths(self) -> Array:
        return np.sqrt(np.abs(self.diagonal()))

    @abstractmethod
    def kernel_rows(self, index: Array) -> Array:
        """`K[index]`."""

    @abstractmethod
    def product(self, budget: int) -> Product:
        """For many products with all of K. It may keep `budget` bytes of values."""

    @abstractmethod
    def product_cost(self, n_outputs: int) -> float:
        """For each row."""

    def in_float32(self) -> DirectMatrix | None:
        return None


class RepeatedMatrix(KernelMatrix):
    """`base[owners][:, owners]` where `owners` repeats rows; no value is computed twice."""

    def __init__(self, base: KernelMatrix, owners: Array) -> None:
        self.base, self.owners, self.size = base, owners, len(owners)
        self.cost = base.cost * base.size / self.size
        self.dtype, self.magnitude = base.dtype, base.magnitude
        self.rank, self.keeps_values = base.rank, base.keeps_values

    def block(self, index: Array) -> Array:
        distinct, places = np.unique(self.owners[index], return_inverse=True)
        if len(distinct) == len(index):
            return self.base.block(self.owners[index])
        return self.base.block(distinct).take(places, axis=0).take(places, axis=1)

    def matmul(self, coef: Array, index: Array) -> Array:
        distinct, places = np.unique(self.owners[index], return_inverse=True)
        return self.base.matmul(np.bincount(places, coef), distinct).take(self.owners)

    def apply(self, coef: Array, at: Array | None = None) -> Array:
        merged = np.bincount(self.owners, coef, self.base.size)
        if at is None:
            return self.base.apply(merged).take(self.owners)
        distinct, places = np.unique(self.owners[at], return_inverse=True)
        return self.base.apply(merged, distinct).take(places)

    def subset(self, index: Array) -> KernelMatrix:
        distinct, owners = np.unique(self.owners[index], return_inverse=True)
        return RepeatedMatrix(self.base.subset(distinct), owners)

    def lengths(self) -> Array:
        return self.base.lengths()[self.owners]

    def factor(self) -> Array:
        return self.base.factor()[self.owners]

    def on_features(self) -> tuple[FeatureMatrix, Array] | None:
        explicit = self.base.on_features()
        return explicit and (explicit[0], explicit[1][self.owners])

    def without_large_features(self) -> tuple[KernelMatrix, Array]:
        rest, large = self.base.without_large_features()
        return RepeatedMatrix(rest, self.owners), large[self.owners]


def repeated(matrix: KernelMatrix, times: int) -> KernelMatrix:
    """`matrix` for a problem that has its rows `times` over as variables."""
    return matrix if times == 1 else RepeatedMatrix(matrix, np.tile(np.arange(matrix.size), times))
