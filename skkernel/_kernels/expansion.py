"""The tiled sum Σⱼ cⱼ·k(xⱼ, x), which fitting and prediction share."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod

import numpy as np

from skkernel._kernels.kernel import Kernel
from skkernel._kernels.points import Array, Rows, SplitRows
from skkernel._runtime.threads import check_cancelled, slices

# A tile of this many values about fills the L2 cache. Smaller ones take more calls, and at
# each of those a thread may have to wait for the GIL.
TILE_SIZE = 2**18
PANEL_ROWS = 512


def chunk_rows(kernel: Kernel, n_left: int) -> int:
    """How many rows to put on the right of a tile: a power of two."""
    if kernel.reads_whole_rows:
        return 2**15
    return TILE_SIZE >> (min(max(n_left, 32), PANEL_ROWS) - 1).bit_length()


class Expansion:
    """`coef @ k(points[rows], ·)`, summed separately over groups of adjacent rows.

    `coef` has one entry for each of `rows` on its last axis. `bounds` holds the
    start of each group and the end of the last. The sums have the given `dtype`.
    """

    def __init__(
        self,
        kernel: Kernel,
        points: Rows,
        rows: Array,
        coef: Array,
        bounds: Sequence[int],
        dtype: type = np.float64,
    ) -> None:
        self.kernel, self.dtype = kernel, dtype
        self.shape = (len(bounds) - 1, *coef.shape[:-1])
        if coef.ndim > 2:  # one product serves all outputs faster than a stack of them
            coef = coef.reshape(prod(coef.shape[:-1]), len(rows))
        self.flat_shape = (len(bounds) - 1, *coef.shape[:-1])
        # Each group in a panel costs a call, so small groups get short, wide tiles.
        height = PANEL_ROWS if kernel.cost > 2.5 or len(bounds) == 2 else PANEL_ROWS // 4
        # New rows come in wider chunks than a fit's: each takes many short calls to embed.
        self.chunk_rows = self.tile_rows = 2 * chunk_rows(kernel, min(len(rows), height))
        if isinstance(points, SplitRows):
            # Every panel looks a chunk's entries up anew, so tiles are tall and narrow.
            height = 4 * PANEL_ROWS
            self.tile_rows = 3 * TILE_SIZE // 2 // min(len(rows) + 1, height)
        self.panels = []
        for panel in slices(len(rows), height):
            terms = []
            for group, (start, stop) in enumerate(pairwise(bounds)):
                start, stop = max(start, panel.start), min(stop, panel.stop)
                if start < stop:
                    part = slice(start - panel.start, stop - panel.start)
                    terms.append((group, coef[..., start:stop], part))
            self.panels.append((kernel.left(points, rows[panel]), terms))

    def __call__(self, chunk: Rows) -> Array:
        """The sums at embedded rows, of shape (groups, *coef.shape[:-1], rows)."""
        if chunk.shape[0] > self.tile_rows:
            parts = slices(chunk.shape[0], self.tile_rows)
            return np.concatenate([self(chunk[part]) for part in parts], axis=-1)
        sums: Array = np.zeros((*self.flat_shape, chunk.shape[0]), self.dtype)
        for left, terms in self.panels:
            check_cancelled()
            tile = self.kernel.tile(left, chunk)
            for group, coef, part in terms:
                sums[group] += coef.dot(tile[part])  # `@` holds the GIL for short results
        return sums.reshape(*self.shape, chunk.shape[0])
