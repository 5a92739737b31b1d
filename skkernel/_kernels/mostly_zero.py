"""Tiles of dense rows that are mostly zeros, as one-hot columns are.

A row's inner products are then the sum of a few columns of the other side, which takes
a fraction of the multiplications that BLAS would make.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from skkernel._kernels.cached import add_rows
from skkernel._kernels.expansion import PANEL_ROWS, TILE_SIZE
from skkernel._kernels.kernel import Kernel
from skkernel._kernels.matrix import ComputedMatrix
from skkernel._kernels.points import Array
from skkernel._runtime.jit import jit
from skkernel._runtime.memory import aligned_empty
from skkernel._runtime.threads import slices

# Nanoseconds that a non-zero adds to a float64 value, against 0.02 for a column in BLAS.
_NON_ZERO_COST = 0.075
_LEAST_GAIN = 1.3
# With fewer rows, a fit is over before the gain repays finding the zeros.
_MIN_ROWS = 2000
_SAMPLE = 200
# So many rows of a right side stay in the cache. Every chunk is a whole number of these.
_PANEL = TILE_SIZE // PANEL_ROWS


class _NonZeros(NamedTuple):
    values: Array
    columns: Array
    #: Where each row's entries start, and the last one's end.
    starts: Array


class _Panels:
    """Rows in panels, each of which is stored by column. Slices start at a panel."""

    def __init__(self, panels: Array, n_rows: int) -> None:
        self.panels, self.shape = panels, (n_rows,)

    @classmethod
    def of(cls, points: Array) -> _Panels:
        panels = aligned_empty((ceil(len(points) / _PANEL), points.shape[1], _PANEL), points.dtype)
        for panel, part in zip(panels, slices(len(points), _PANEL), strict=True):
            panel[:, : part.stop - part.start] = points[part].T
        return cls(panels, len(points))

    def __getitem__(self, rows: slice) -> _Panels:
        return _Panels(self.panels[rows.start // _PANEL :], rows.stop - rows.start)


class _MostlyZero(Kernel):
    """`base`, with its left sides reduced to their non-zeros."""

    def __init__(self, base: Kernel, cost: float) -> None:
        self.base, self.cost = base, cost
        self.float32_error, self.magnitude = base.float32_error, base.magnitude

    def left(self, points: Array, rows: Array) -> _NonZeros:
        dense = self.base.left(points, rows)
        places, width = np.flatnonzero(dense != 0), dense.shape[1]
        starts = places.searchsorted(width * np.arange(len(rows) + 1))
        return _NonZeros(dense.take(places), places % width, starts)

    def right(self, points: Array) -> _Panels:
        return _Panels.of(points)

    def tile(self, left: _NonZeros, right: _Panels | Array) -> Array:
        right = right if isinstance(right, _Panels) else _Panels.of(right)
        products = aligned_empty((len(left.starts) - 1, *right.shape), right.panels.dtype)
        _multiply(*left, right.panels, products)
        return self.base.shape_products(products, products)

    def diagonal(self, points: Array) -> Array:
        return self.base.diagonal(points)

    def n_features(self, points: Array) -> float:
        return self.base.n_features(points)

    def features(self, points: Array) -> Array:
        return self.base.features(points)


def skipping_zeros(matrix: ComputedMatrix) -> ComputedMatrix:
    """The same matrix, in a form that skips the zeros of its rows if that is faster."""
    kernel, points = matrix.kernel, matrix.points
    if matrix.size < _MIN_ROWS or not kernel.is_shaped_product(points):
        return matrix
    sample = points[:: matrix.size // _SAMPLE]
    cost = 0.7 + _NON_ZERO_COST * np.count_nonzero(sample) / len(sample)
    if _LEAST_GAIN * cost > kernel.cost:
        return matrix
    return ComputedMatrix(_MostlyZero(kernel, cost), points)


@jit
def _multiply(values: Array, columns: Array, starts: Array, panels: Array, out: Array) -> None:
    for first in range(0, out.shape[1], _PANEL):
        for row in range(len(out)):
            piece, entries = out[row, first : first + _PANEL], slice(starts[row], starts[row + 1])
            for column in range(len(piece)):
                piece[column] = 0.0
            add_rows(panels[first // _PANEL], columns[entries], values[entries], piece)
