"""What every kernel offers: tiles of rows against rows, and what those cost."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from skkernel._kernels.points import (
    Array,
    Rows,
    take_rows,
)
from skkernel._runtime.threads import slices


@dataclass(frozen=True)
class KernelParameters:
    kernel: str | Callable
    gamma: float
    degree: int
    coef0: float


class Kernel(ABC):
    """A kernel, prepared for tiles whose left side is some of the `reference` rows."""

    #: Nanoseconds for one float64 value.
    cost: float
    #: The error of a float32 value in units of rounding; infinite if there are none.
    float32_error = np.inf
    #: The largest number that a tile of the reference rows involves; 0 if unknown.
    magnitude = 0.0
    #: Whether a piece of a row costs as much as all of it, being scattered in memory.
    reads_whole_rows = False
    thread_safe = True

    def __init__(self, parameters: KernelParameters, reference: Rows) -> None:
        self.parameters = parameters

    def embed(self, X: Rows) -> Rows:
        """Rows in the form that `tile` takes on its right."""
        return X

    def embed_reference(self, reference: Rows) -> Rows:
        """`embed` for the reference rows, whose sizes bound all rounding errors."""
        return self.embed(reference)

    def left(self, points: Rows, rows: Array) -> Rows:
        """Some embedded reference rows, in the form that `tile` takes on its left."""
        return take_rows(points, rows)

    def right(self, points: Rows) -> Rows:
        """Embedded rows that many tiles will have on their right, stored to suit those."""
        # BLAS multiplies narrow rows without repacking them, if they are stored by column.
        is_narrow = self.is_shaped_product(points) and self.cost < 1.5
        return np.asfortranarray(points) if is_narrow else points

    @abstractmethod
    def tile(self, left: Rows, right: Rows) -> Array:
        """A new array of kernel values, C-ordered if both sides are the same training rows."""

    def write_tile(self, left: Rows, right: Rows, out: Array) -> None:
        out[:] = self.tile(left, right)

    def is_shaped_product(self, points: Rows) -> bool:
        """Whether a tile of these rows is just `shape_products` of `left @ right.T`."""
        return False

    def shape_products(self, products: Array, out: Array) -> Array:
        """Kernel values from inner products, which it may overwrite, or which may be `out`."""
        raise NotImplementedError

    def float32_scales(self, points: Rows) -> Array | None:
        """s such that a float32 value errs by a few roundings of s(x)·s(y), if it is known."""
        return None

    def diagonal(self, points: Rows) -> Array:
        rows = np.arange(points.shape[0])
        parts = slices(len(rows), 32)
        tiles = (self.tile(self.left(points, rows[p]), points[p]) for p in parts)
        return np.concatenate([tile.diagonal().copy() for tile in tiles])

    def n_features(self, points: Rows) -> float:
        """The number of columns of `features`."""
        return np.inf

    def features(self, points: Rows) -> Array:
        """An explicit `Z` with `K = Z Zᵀ`, where `n_features` is finite."""
        raise NotImplementedError
