"""Kernel values for a batch of tasks, where each task has columns of its own."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from math import ceil

import numpy as np

from skkernel._kernels.cached import gather
from skkernel._kernels.linalg import UNPACKED_PRODUCT
from skkernel._kernels.matrix import ComputedMatrix
from skkernel._kernels.points import Array
from skkernel._kernels.supplied import GramRows
from skkernel._runtime.threads import parallel_map, slices

# Rows meet a task's columns so many at a time, in products too small for BLAS to repack.
_PANEL = 64
# Nanoseconds: a tile is short enough to stay in the cache, and long enough for a thread.
_TILE_COST = 3e5


class Columns:
    """`whole[:, columns[task]]` for each task. A row of values has `length` entries."""

    def __init__(self, whole: ComputedMatrix, columns: Array) -> None:
        self.whole, self.columns = whole, columns
        self.in_panels = whole.kernel.is_shaped_product(whole.points)
        self.length = columns.shape[1] + (-columns.shape[1] % _PANEL if self.in_panels else 0)

    @cached_property
    def _subsets(self) -> list[ComputedMatrix]:
        return [self.whole.subset(columns) for columns in self.columns]

    @cached_property
    def _panels(self) -> Array:
        """Of shape (tasks, panels, features, _PANEL). The last column fills up the last one."""
        columns = self.columns.take(np.arange(self.length), axis=1, mode="clip")
        points = self.whole.points.take(columns.reshape(len(columns), -1, _PANEL), axis=0)
        return np.ascontiguousarray(points.swapaxes(2, 3))

    def write(self, rows: Array, tasks: list[int], out: Array) -> None:
        """The values of each of the `rows` for its task. `tasks` is sorted."""
        if self.in_panels:
            return self._write_panels(rows, tasks, out)
        points = self.whole.points
        for task, run in _runs(tasks, slice(0, len(rows)), len(rows)):
            if isinstance(points, GramRows):
                columns = points.rows[self.columns[task]]
                gather(points.values, points.rows[rows[run]], columns, out[run])
            else:
                self._subsets[task].against(points, rows[run], out[run])

    def _write_panels(self, rows: Array, tasks: list[int], out: Array) -> None:
        kernel, points = self.whole.kernel, self.whole.points
        left, panels = kernel.left(points, rows), self._panels
        by_panel = out.reshape(len(out), -1, _PANEL).swapaxes(0, 1)
        run_height = max(UNPACKED_PRODUCT // (_PANEL * left.shape[1]), 16)

        def write_tile(part: slice) -> None:
            for task, run in _runs(tasks, part, run_height):
                np.matmul(left[run], panels[task], out=by_panel[:, run])
            kernel.shape_products(out[part], out[part])

        max_height = max(int(_TILE_COST / (self.whole.cost * self.length)), 32)
        n_tiles = ceil(len(rows) / max_height)
        parts = slices(len(rows), ceil(len(rows) / n_tiles))
        parallel_map(write_tile, parts, self.whole.thread_cost(out.size))


def _runs(tasks: list[int], part: slice, max_length: int) -> Iterator[tuple[int, slice]]:
    """`part` cut into runs of one task."""
    start = part.start
    while start < part.stop:
        task = tasks[start]
        stop = min(bisect_right(tasks, task), part.stop, start + max_length)
        yield task, slice(start, stop)
        start = stop
