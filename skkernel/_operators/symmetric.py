"""Repeated products with a whole kernel matrix, from its upper triangle."""

import numpy as np

from skkernel._kernels.kernel import TILE_HEIGHT, Kernel, both_ways
from skkernel._runtime import hardware
from skkernel._runtime.linalg import unit_scaled
from skkernel._runtime.threads import check_cancelled, parallel_map, slices, thread_count
from skkernel._typing import Array, Points


class SymmetricProduct:
    """`coef -> coef @ K`. Dear tiles are kept, as far as `budget` goes."""

    def __init__(self, kernel: Kernel, points: Points, budget: int) -> None:
        self.kernel, self.points, self.size = kernel, points, points.shape[0]
        # A kept tile is read twice, and must not leave the cache in between.
        is_kept = budget and kernel.repays_keeping and kernel.has_cheap_calls
        side = min(TILE_HEIGHT // 2 if is_kept else TILE_HEIGHT, hardware.piece_rows(kernel.width))
        self.parts = slices(self.size, side)
        self.rights = [kernel.right(points[part]) for part in self.parts]
        n_tiles, tile_size = len(self.parts) * (len(self.parts) + 1) // 2, min(side, self.size) ** 2
        capacity = min(n_tiles, budget // (tile_size * np.dtype(kernel.dtype).itemsize))
        # One allocation, which the system can back with huge pages.
        self.storage: Array = np.empty((capacity * kernel.repays_keeping, tile_size), kernel.dtype)
        self.tiles: dict[int, Array] = {}

    def _add_strip(self, j: int, coef: list[Array], total: Array) -> None:
        """Add the share of the tiles (j, i) with i ≤ j, and of their mirror images."""
        kernel, own, left = self.kernel, self.parts[j], None
        # Added up once a strip, because threads queue for the GIL at every small call.
        to_others, to_own = [], []
        for i, right in enumerate(self.rights[: j + 1]):
            number = j * (j + 1) // 2 + i
            if number not in self.tiles:
                check_cancelled()
                if left is None:
                    left = kernel.left(self.points, np.arange(own.start, own.stop))
                if number < len(self.storage):
                    shape = coef[j].shape[1], coef[i].shape[1]
                    tile = self.storage[number, : shape[0] * shape[1]].reshape(shape)
                    kernel.write(left, right, tile, slice(0, None))
                    self.tiles[number] = tile
            if number in self.tiles:
                sums, mirrored = both_ways(self.tiles[number], coef[j], coef[i])
            else:
                sums, mirrored = kernel.mirrored_sums(left, right, coef[j], coef[i])
            to_others.append(sums)
            to_own.append(mirrored)
        total[:, : own.stop] += np.concatenate(to_others, axis=1)
        total[:, own] += np.sum(to_own[:j], axis=0, dtype=float)

    def __call__(self, coef: Array) -> Array:
        scaled, scale = unit_scaled(coef, self.kernel.dtype)
        pieces = [np.ascontiguousarray(scaled[:, part]) for part in self.parts]

        def share(strips: list[int]) -> Array:
            total = np.zeros(coef.shape)
            for strip in strips:
                self._add_strip(strip, pieces, total)
            return total

        # Each thread has a total of its own, and an equal share of long and short strips.
        cost = self.size**2 / 4 * self.kernel.cost
        shares: list[list[int]] = [[] for _ in range(min(thread_count(cost), len(self.parts)))]
        for strip in reversed(range(len(self.parts))):
            min(shares, key=lambda strips: sum(strips) + len(strips)).append(strip)
        first, *others = parallel_map(share, shares, cost, self.kernel.thread_safe)
        return np.multiply(sum(others, first), scale, out=first)
