"""Repeated products with a whole kernel matrix, from its upper triangle."""

import copy

import numpy as np

from skkernel._kernels.kernel import Kernel
from skkernel._kernels.linalg import unit_scaled
from skkernel._kernels.points import Array, Rows
from skkernel._runtime.memory import MEGABYTE, prefetch
from skkernel._runtime.threads import check_cancelled, parallel_map, slices, thread_team

LARGEST_SIDE = 512
# Added to float32 values, because arithmetic on subnormal ones is slow.
_SMALLEST = 1e-26
# Bytes of tiles: what leaves the processor's cache between two products, and what is fetched
# back in one call.
_COLD_STORAGE, _PREFETCHED = 8 * MEGABYTE, 2 * MEGABYTE


class SymmetricProduct:
    """`coef -> coef @ K`. Keeps the tiles that fit in `budget` and recomputes the rest."""

    def __init__(self, kernel: Kernel, points: Rows, dtype: type, budget: int) -> None:
        self.kernel, self.points, self.dtype, self.size = kernel, points, dtype, points.shape[0]
        side = 256 if kernel.cost < 4 else LARGEST_SIDE
        self.parts = slices(self.size, side)
        self.chunks = [self.points[part] for part in self.parts]
        n_parts = len(self.parts)
        n_tiles = n_parts * (n_parts + 1) // 2
        tile_size = min(side, self.size) ** 2
        capacity = min(n_tiles, budget // (tile_size * np.dtype(dtype).itemsize))
        # One allocation, which the system can back with huge pages.
        self.storage: Array = np.empty((capacity, tile_size), dtype)
        self.tiles: dict[int, Array] = {}

    def rounded(self) -> SymmetricProduct:
        """The same product on float32 copies of the tiles, which must all fit."""
        self(np.zeros((1, self.size)))  # computes them
        rough = copy.copy(self)
        rough.dtype, rough.tiles = np.float32, {}
        rough.storage = np.empty_like(self.storage, np.float32)
        for number, tile in self.tiles.items():
            rough._keep(number, tile)
            rough.tiles[number] += _SMALLEST
        return rough

    def _keep(self, number: int, tile: Array) -> None:
        self.tiles[number] = self.storage[number, : tile.size].reshape(tile.shape)
        self.tiles[number][:] = tile

    def _add_strip(self, j: int, coef: Array, total: Array) -> None:
        """Add the share of the tiles (i, j) with i ≤ j, and of their mirror images."""
        own, left = self.parts[j], None
        own_coef = coef[own]
        # Added up once a strip, because threads queue for the GIL at every small call.
        to_others = np.empty_like(coef[: own.stop])
        to_own: Array = np.empty((j, *own_coef.shape), self.dtype)
        for i, other in enumerate(self.parts[: j + 1]):
            number = j * (j + 1) // 2 + i
            tile = self.tiles.get(number)
            if tile is None:
                check_cancelled()
                if left is None:
                    left = self.kernel.left(self.points, np.arange(own.start, own.stop))
                tile = self.kernel.tile(left, self.chunks[i])
                if number < len(self.storage):
                    self._keep(number, tile)
            elif self.storage.nbytes > _COLD_STORAGE:
                ahead = _PREFETCHED // self.storage.strides[0]
                if i % ahead == 0:
                    prefetch(self.storage[number : number + min(ahead, j + 1 - i)])
            np.dot(tile.T, own_coef, out=to_others[other])
            if i < j:
                np.dot(tile, coef[other], out=to_own[i])
        total[: own.stop] += to_others
        total[own] += to_own.sum(axis=0, dtype=float)

    def __call__(self, coef: Array) -> Array:
        columns, scale = unit_scaled(coef.T, self.dtype)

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
