"""The tiled sum Σⱼ cⱼ·k(xⱼ, x), which fitting and prediction share."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from skkernel._kernels.kernel import TILE_HEIGHT, Kernel
from skkernel._runtime.threads import check_cancelled, slices
from skkernel._typing import Array, Points


class Expansion:
    """`coef @ k(points[index], ·)`, in tiles of `height` rows.

    With `bounds`, which holds the start of each group of adjacent rows and the end of the
    last, each group has its own sums.
    """

    #: The most new rows in a tile, and the most to embed at a time.
    tile_rows = chunk_rows = TILE_HEIGHT

    def __init__(
        self,
        kernel: Kernel,
        points: Points,
        index: Array,
        coef: Array,
        height: int,
        bounds: Sequence[int] | None = None,
    ) -> None:
        bounds = bounds or (0, len(index))
        self.kernel, self.n_groups, self.tiles = kernel, len(bounds) - 1, []
        for part in slices(len(index), height):
            groups = slice(bisect_right(bounds, part.start) - 1, bisect_left(bounds, part.stop))
            inner = [bound - part.start for bound in bounds[groups.start + 1 : groups.stop]]
            own: Array = np.ascontiguousarray(coef[:, part], kernel.dtype)
            left = kernel.left(points, index[part])
            self.tiles.append((groups, left, own, (0, *inner, part.stop - part.start)))

    @staticmethod
    def for_new_rows(kernel: Kernel, points: Points, coef: Array, bounds: list[int]) -> Expansion:
        height, width = kernel.new_rows_tile_shape(bounds[-1])
        expansion = Expansion(kernel, points, np.arange(bounds[-1]), coef, height, bounds)
        expansion.tile_rows, expansion.chunk_rows = width, max(width, 2 * TILE_HEIGHT)
        return expansion

    def at(self, points: Points) -> Array:
        """The sums at embedded rows."""
        if points.shape[0] <= self.tile_rows:
            return self(self.kernel.right(points))
        parts = slices(points.shape[0], self.tile_rows)
        return np.concatenate([self(self.kernel.right(points[part])) for part in parts], axis=-1)

    def __call__(self, right: Any) -> Array:
        """The sums at a right side, of shape (groups, outputs, columns)."""
        total = None
        for groups, left, coef, bounds in self.tiles:
            check_cancelled()
            sums = self.kernel.sums(left, right, coef, bounds)
            if total is None:
                if len(self.tiles) == 1 and len(sums) == self.n_groups:
                    return sums
                total = np.zeros((self.n_groups, *sums.shape[1:]), sums.dtype)
            total[groups] += sums
        assert total is not None, "an expansion has at least one row"
        return total
