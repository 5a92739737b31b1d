"""Repeated products with a whole kernel matrix, from its upper triangle."""

import numpy as np

from skkernel._kernels.formulas import Kernel
from skkernel._kernels.points import Array, Rows
from skkernel._runtime.threads import check_cancelled, parallel_map, slices, thread_team


class SymmetricProduct:
    """`coef -> coef @ K`. Keeps the tiles that fit in `budget` and recomputes the rest."""

    def __init__(self, kernel: Kernel, points: Rows, dtype: type, budget: int) -> None:
        self.kernel, self.points, self.dtype, self.size = kernel, points, dtype, points.shape[0]
        side = 256 if kernel.cost < 4 else 512
        self.parts = slices(self.size, side)
        self.chunks = [self.points[part] for part in self.parts]
        n_parts = len(self.parts)
        n_tiles = n_parts * (n_parts + 1) // 2
        tile_size = min(side, self.size) ** 2
        capacity = min(n_tiles, budget // (tile_size * np.dtype(dtype).itemsize))
        # One allocation, which the system can back with huge pages.
        self.storage: Array = np.empty((capacity, tile_size), dtype)
        self.tiles: dict[int, Array] = {}

    def _add_strip(self, j: int, coef: Array, total: Array) -> None:
        """Add the share of the tiles (i, j) with i ≤ j, and of their mirror images."""
        own, left = self.parts[j], None
        for i, other in enumerate(self.parts[: j + 1]):
            number = j * (j + 1) // 2 + i
            tile = self.tiles.get(number)
            if tile is None:
                check_cancelled()
                if left is None:
                    left = self.kernel.left(self.points, np.arange(own.start, own.stop))
                tile = self.kernel.tile(left, self.chunks[i])
                if number < len(self.storage):
                    self.tiles[number] = self.storage[number, : tile.size].reshape(tile.shape)
                    self.tiles[number][:] = tile
            total[other] += tile.T @ coef[own]
            if i < j:
                total[own] += tile @ coef[other]

    def __call__(self, coef: Array) -> Array:
        # Scaled to one, so that float32 neither overflows nor underflows.
        scale = np.abs(coef).max() or 1.0
        columns = coef.T / scale
        columns[np.abs(columns) < 1e-18] = 0.0
        columns = np.ascontiguousarray(columns, dtype=self.dtype)

        def share(strips: list[int]) -> Array:
            total = np.zeros(columns.shape)
            for strip in strips:
                self._add_strip(strip, columns, total)
            return total

        # Each thread has a total of its own, and an equal share of long and short strips.
        with thread_team() as team:
            shares: list[list[int]] = [[] for _ in range(min(team.size, len(self.parts)))]
            for strip in reversed(range(len(self.parts))):
                min(shares, key=lambda strips: sum(strips) + len(strips)).append(strip)
            cost = self.size**2 / 4 * self.kernel.cost * self.kernel.thread_safe
            return np.multiply(
                np.sum(parallel_map(share, shares, cost), axis=0).T, scale, order="C"
            )
