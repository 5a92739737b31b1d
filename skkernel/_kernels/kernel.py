"""What a kernel function declares, and what it offers once it is prepared for some rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from skkernel._runtime.arrays import take_rows
from skkernel._runtime.hardware import TILE_VALUES, piece_rows
from skkernel._runtime.threads import slices
from skkernel._typing import Array, Points, Table

#: The most rows on the left of a tile.
TILE_HEIGHT = 512


class KernelFunction(ABC):
    """k(x, y) with its parameters, but without data."""

    uses_gamma: ClassVar[bool] = False
    #: SciPy's name for the distance that gamma multiplies, if it multiplies one.
    metric: ClassVar[str | None] = None
    #: Whether k is x·y, so that a model is a weight for each feature.
    is_linear: ClassVar[bool] = False
    #: Whether `X` holds kernel values, with a column for each training row.
    is_pairwise: ClassVar[bool] = False
    takes_sparse: ClassVar[bool] = True
    takes_negative: ClassVar[bool] = True
    takes_objects: ClassVar[bool] = False

    @property
    def is_semidefinite(self) -> bool | None:
        """None if only its values can tell."""
        return None

    @abstractmethod
    def prepare(self, X: Table, index: Array) -> tuple[Kernel, Points]:
        """The kernel for tiles whose left side is among `X[index]`, and those rows embedded."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Kernel[P: Points = Any](ABC):
    """Evaluates a kernel function on *tiles*: some prepared rows against any rows.

    Rows become points by `embed`, and points become a side of a tile by `left` or `right`.
    """

    #: Whether a tile takes little time beyond that of its values.
    has_cheap_calls: ClassVar[bool] = True
    thread_safe: ClassVar[bool] = True
    #: Whether a piece of a kernel row costs as much as all of it.
    reads_whole_rows: ClassVar[bool] = False
    #: Whether a fit gains from float32 values.
    gains_from_float32: ClassVar[bool] = False

    #: Of one float64 value.
    cost: float
    #: The values in a point.
    width: float
    #: See `rounding.py`. Infinite if it is unknown.
    magnitude: float = np.inf
    #: Whether the magnitude bounds the errors of float32 values too.
    has_float32: bool = True
    dtype: type[np.floating] = np.float64

    @property
    def repays_keeping(self) -> bool:
        """Whether reading a tile from memory is faster than computing it."""
        return True

    def in_float32(self) -> Self:
        return replace(self, dtype=np.float32)

    def for_bulk(self, points: P) -> Kernel[P]:
        """The fastest form for many values, which may take some time to load."""
        return self

    @abstractmethod
    def embed(self, X: Table) -> P: ...

    def embed_training(self, X: Table, index: Array) -> P:
        """`embed(X[index])`, where `X` is the training data."""
        return self.embed(take_rows(X, index))

    def left(self, points: P, index: Array) -> Any:
        return take_rows(points, index)

    def right(self, points: P) -> Any:
        return points

    @abstractmethod
    def tile(self, left: Any, right: Any) -> Array:
        """A new array of values, C-ordered if both sides are the same points."""

    def write(self, left: Any, right: Any, out: Array, columns: slice) -> None:
        """`out[:, columns] = tile`."""
        out[:, columns] = self.tile(left, right)

    def sums(self, left: Any, right: Any, coef: Array, bounds: Sequence[int]) -> Array:
        """`coef @ tile` over each group of rows on the left: (groups, outputs, columns).

        `bounds` holds the start of each group, and the end of the last.
        """
        tile = self.tile(left, right)
        # Not `@`, which holds the GIL for short results.
        return np.array([coef[:, a:b].dot(tile[a:b]) for a, b in pairwise(bounds)])

    def mirrored_sums(
        self, left: Any, right: Any, left_coef: Array, right_coef: Array
    ) -> tuple[Array, Array]:
        """`left_coef @ tile` and `right_coef @ tile.T`."""
        return both_ways(self.tile(left, right), left_coef, right_coef)

    def tile_shape(self, n_left: int) -> tuple[int, int]:
        """The most rows on each side of a tile. The second is a power of two."""
        height = max(min(n_left, TILE_HEIGHT, piece_rows(self.width)), 1)
        return height, 1 << (TILE_VALUES // max(height, 32) - 1).bit_length()

    def new_rows_tile_shape(self, n_left: int) -> tuple[int, int]:
        """The same, where each right side is embedded for one use, which takes many calls."""
        height, width = self.tile_shape(n_left)
        return height, min(2 * width, piece_rows(self.width))

    def row_writer(self, points: P, columns: Array) -> RowWriter:
        return RowWriter(self, points, columns)

    def diagonal(self, points: P) -> Array:
        index = np.arange(points.shape[0])
        parts = slices(len(index), 32)
        tiles = (self.tile(self.left(points, index[p]), self.right(points[p])) for p in parts)
        return np.concatenate([tile.diagonal().copy() for tile in tiles])

    def error_scales(self, points: P) -> Array:
        """See `rounding.py`. Only a kernel that `has_float32` needs them."""
        raise NotImplementedError

    def n_features(self, points: P) -> float:
        """The number of columns of `features`."""
        return np.inf

    def features(self, points: P) -> Array:
        """An explicit Z with K = Z Zᵀ, where `n_features` is finite."""
        raise NotImplementedError


def both_ways(tile: Array, left_coef: Array, right_coef: Array) -> tuple[Array, Array]:
    return left_coef.dot(tile), tile.dot(right_coef.T).T


class RowWriter:
    """Writes kernel rows for several tasks, each of which has its own row of `columns`."""

    def __init__(self, kernel: Kernel, points: Points, columns: Array) -> None:
        self.kernel, self.points, self.columns = kernel, points, columns
        self.sides: dict[int, Any] = {}

    def write(self, index: Array, tasks: Array, out: Array) -> None:
        """Into each row of `out`, that of `index` at the columns of its task. Tasks ascend."""
        kernel, starts = self.kernel, tasks.searchsorted(np.arange(len(self.columns) + 1)).tolist()
        height, columns = kernel.tile_shape(len(index))[0], slice(0, self.columns.shape[1])
        for task, (start, stop) in enumerate(pairwise(starts)):
            if start < stop and task not in self.sides:
                self.sides[task] = kernel.right(take_rows(self.points, self.columns[task]))
            for part in slices(stop - start, height):
                left = kernel.left(self.points, index[start:stop][part])
                kernel.write(left, self.sides[task], out[start:stop][part], columns)
