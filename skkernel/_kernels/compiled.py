"""A formula on dense rows, evaluated by the compiled loop."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np

from skkernel._kernels.dense import DenseKernel
from skkernel._kernels.kernel import RowWriter
from skkernel._kernels.loops import BLOCK, Loops, loops
from skkernel._runtime import hardware
from skkernel._runtime.jit import IS_DISABLED
from skkernel._runtime.memory import Workspace, aligned_empty
from skkernel._runtime.simd import VECTOR_BYTES
from skkernel._runtime.threads import parallel_map, slices
from skkernel._typing import Array

_SAMPLE = 200
# Skipping zeros must promise this gain, because it has to find them first.
_LEAST_GAIN = 1.3
_workspace = Workspace()
_NO_COLUMNS = np.empty((0, 0), np.intp)


class _Left(NamedTuple):
    values: Array
    #: See `loops`.
    columns: Array = _NO_COLUMNS


class _Right(NamedTuple):
    panels: Array
    size: int


def compiled(kernel: DenseKernel, points: Array) -> DenseKernel:
    """`kernel` in the loop that suits its `points`."""
    formula, sample = kernel.formula, points[:: len(points) // _SAMPLE + 1]
    # Panels are padded to whole vectors, which very wide rows cannot afford.
    if IS_DISABLED or hardware.piece_rows(kernel.width) < VECTOR_BYTES // 4:
        return kernel
    dense = hardware.MULTIPLY_ADD * formula.term_cost * kernel.width
    skipping = hardware.LOAD_ADD * np.count_nonzero(sample) / len(sample)
    skips_zeros = formula.is_product and _LEAST_GAIN * skipping < dense and kernel.width > 32
    cost = hardware.COMPILED_PROFILE + (skipping if skips_zeros else dense)
    shared = {field.name: getattr(kernel, field.name) for field in fields(DenseKernel)}
    return replace(_CompiledKernel(**shared, skips_zeros=bool(skips_zeros)), cost=cost)


@dataclass(frozen=True, kw_only=True, eq=False)
class _CompiledKernel(DenseKernel):
    skips_zeros: bool

    @cached_property
    def loops(self) -> Loops:
        return loops(type(self.formula), self.skips_zeros)

    @cached_property
    def lanes(self) -> int:
        return VECTOR_BYTES // np.dtype(self.dtype).itemsize

    @property
    def repays_keeping(self) -> bool:
        return self.cost > 3 * hardware.STREAM

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def for_bulk(self, points: Array) -> DenseKernel:
        return self

    def left(self, points: Array, index: Array) -> _Left:
        left = super().left(points, index)
        if not self.skips_zeros:
            return _Left(left)
        owners, where = np.divmod(np.flatnonzero(left != 0), left.shape[1])
        counts = np.bincount(owners, minlength=len(left))
        places = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
        columns = np.zeros((len(left), counts.max(initial=0) + 1), np.intp)
        values = np.zeros(columns.shape, self.dtype)
        values[owners, places], values[:, -1] = left[owners, where], left[:, -1]
        columns[owners, places], columns[:, -1] = where, counts
        return _Left(values, columns)

    def right(self, points: Array) -> _Right:
        (size, width), lanes = points.shape, self.lanes
        n_full, rest = divmod(size, lanes)
        panels = aligned_empty((n_full + (rest > 0), width, lanes), self.dtype)
        panels[:n_full] = points[: size - rest].reshape(n_full, lanes, width).swapaxes(1, 2)
        if rest:
            panels[-1], panels[-1, :, :rest] = 0.0, points[size - rest :].T
        return _Right(panels, size)

    def tile(self, left: _Left, right: _Right) -> Array:
        out = aligned_empty((len(left.values), right.size), self.dtype)
        self.write(left, right, out, slice(0, None))
        return out

    def write(self, left: _Left, right: _Right, out: Array, columns: slice) -> None:
        bounds = np.array([0, len(out)])
        self.write_groups(left, bounds, right.panels[None], out, columns.start, right.size)

    def write_groups(
        self, left: _Left, bounds: Array, panels: Array, out: Array, first: int, size: int
    ) -> None:
        block = self._blocks(1)[0]
        self.loops.write(*left, bounds, panels, self.constants, block, out, first, first + size)

    def _blocks(self, count: int) -> Array:
        return _workspace.empty("blocks", (count, BLOCK, self.lanes), self.dtype)

    def sums(self, left: _Left, right: _Right, coef: Array, bounds: Sequence[int]) -> Array:
        return self._expand(left, right, coef, bounds, coef[:0, :1])[0]

    def mirrored_sums(
        self, left: _Left, right: _Right, left_coef: Array, right_coef: Array
    ) -> tuple[Array, Array]:
        sums, mirrored = self._expand(left, right, left_coef, (0, len(left.values)), right_coef)
        return sums[0], mirrored

    def _expand(
        self, left: _Left, right: _Right, coef: Array, bounds: Sequence[int], right_coef: Array
    ) -> tuple[Array, Array]:
        length, dtype = len(right.panels) * self.lanes, self.dtype
        sums = np.zeros((len(bounds) - 1, len(coef), length), dtype)
        padded = _workspace.empty("coef", (len(right_coef), length), dtype)
        padded[:, : right.size], padded[:, right.size :] = right_coef, 0.0
        # With room for a last group of four rows that is not full.
        mirrored = np.empty((len(right_coef), len(left.values) + 3), dtype)
        blocks = self._blocks(len(right.panels) if len(right_coef) else 1)
        sides, coef = (*left, np.array(bounds), right.panels), np.ascontiguousarray(coef)
        self.loops.expand(*sides, self.constants, blocks, coef, sums, padded, mirrored)
        return sums[..., : right.size], mirrored[:, :-3]

    def tile_shape(self, n_left: int) -> tuple[int, int]:
        # No tile is stored. The left side should stay in the L2 cache, and a call be long.
        height = max(min(n_left, max(int(hardware.TILE_VALUES / 8 / self.width), 256), 2048), 1)
        return height, 1 << min(8192, hardware.piece_rows(self.width)).bit_length() - 1

    def new_rows_tile_shape(self, n_left: int) -> tuple[int, int]:
        return self.tile_shape(n_left)[0], min(hardware.piece_rows(8 * self.width), 4096)

    def row_writer(self, points: Array, columns: Array) -> RowWriter:
        return _PanelWriter(self, points, columns)


class _PanelWriter(RowWriter):
    """Writes the rows of all tasks in one call."""

    kernel: _CompiledKernel
    points: Array

    @cached_property
    def panels(self) -> Array:
        """Of shape (tasks, panels, features, lanes). A task's last column fills up its last."""
        (n_tasks, size), lanes, width = self.columns.shape, self.kernel.lanes, self.points.shape[1]
        padded = self.columns.take(np.arange(size + -size % lanes), axis=1, mode="clip")
        by_panel = padded.reshape(-1, lanes)
        panels = aligned_empty((len(by_panel), width, lanes), self.kernel.dtype)
        for part in slices(len(panels), hardware.TILE_VALUES // (4 * lanes * width) + 1):
            panels[part] = self.points.take(by_panel[part], axis=0).swapaxes(1, 2)
        return panels.reshape(n_tasks, -1, width, lanes)

    def write(self, index: Array, tasks: Array, out: Array) -> None:
        kernel, panels, size = self.kernel, self.panels, self.columns.shape[1]
        numbers = np.arange(len(panels) + 1)

        def write_some(part: slice) -> None:
            left, bounds = kernel.left(self.points, index[part]), tasks[part].searchsorted(numbers)
            kernel.write_groups(left, bounds, panels, out[part], 0, size)

        cost = len(index) * size * kernel.cost
        n_parts = 2 * ceil(cost / (20 * hardware.PARALLEL_WORK))
        height = (
            max(ceil(len(index) / n_parts), 16) if cost > hardware.PARALLEL_WORK else len(index)
        )
        parallel_map(write_some, slices(len(index), height), cost)
