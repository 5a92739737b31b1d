"""Which tasks are solved together, and on what form of kernel matrix."""

from functools import partial
from math import ceil

import numpy as np

from skkernel._data.linear import LinearFeatures
from skkernel._data.prepared import PreparedData
from skkernel._kernels.supplied import Precomputed
from skkernel._operators.computed import ComputedMatrix
from skkernel._operators.matrix import KernelMatrix, repeated
from skkernel._runtime import hardware
from skkernel._runtime.memory import Workspace
from skkernel._runtime.rounding import float32_serves_smo
from skkernel._svm.formulations import Batch, Formulation
from skkernel._svm.smo.working_set import TINY
from skkernel._svm.stack import CachedStack, MatrixStack, SingleMatrix
from skkernel._typing import Array

_MAX_EXPLICIT_WIDTH = 1000
# The kernel values of a batch: enough to share its calls, and few enough to stay in the
# processor's cache. Within those limits, there are enough batches to share among threads.
_MIN_BATCH_VALUES, _MAX_BATCH_VALUES, _MIN_BATCHES = 2e6, 2e7, 3.8
# Values that serve many solves repay smaller batches. Threads need long calls all the same.
_REUSED_VALUES_PER_THREAD = 3e6
# The solvers' arrays hold about so many values for each variable.
_VALUES_FOR_A_VARIABLE = 30


def whole_matrix(
    data: PreparedData, linear: LinearFeatures | None, sizes: Array, n_solves: int
) -> KernelMatrix:
    """The matrix of all distinct rows, for tasks of the given `sizes`."""
    if data.is_nystrom:
        return data.nystrom_matrix().stored()
    if linear and (
        len(linear.matrix.large) or linear.matrix.rank < min(sizes.max() / 4, _MAX_EXPLICIT_WIDTH)
    ):
        return linear.matrix
    n_larger = int(np.count_nonzero(sizes > TINY))
    is_bulk = n_larger > 0 or len(data.rows) ** 2 > hardware.COMPILED_VALUES
    matrix = data.exact_matrix(min(n_solves, 3), is_bulk, linear)
    # Many tasks on sparse rows or a callable would pay more for calls than for values, and
    # very wide rows more for copies.
    is_small = matrix.size**2 * matrix.cost < n_larger * hardware.TASK_TILES
    is_wide = matrix.kernel.width > 8 * matrix.size
    repays_storing = is_wide or (is_small and not matrix.kernel.has_cheap_calls)
    if not repays_storing or 16 * matrix.size**2 > data.options.budget:
        return matrix
    everything = np.arange(matrix.size)
    return ComputedMatrix(*Precomputed().prepare(matrix.kernel_rows(everything), everything))


class TaskMatrices:
    """Gives each batch its matrices, within `memory` bytes for each one in progress."""

    def __init__(self, whole: KernelMatrix, n_solves: int, memory: int) -> None:
        self.whole, self.n_solves, self.memory = whole, n_solves, memory
        self.workspace = Workspace()

    def _keeps_rows(self, size: int) -> bool:
        """Whether a task has short kernel rows, and room for them all beside its block."""
        return size <= self.whole.longest_kept_row and 12 * size**2 <= self.memory

    def batches(self, formulation: Formulation, n_threads: int) -> list[Array]:
        """The tasks' numbers, the largest first so that no thread ends on a long one."""
        sizes = formulation.sizes
        larger = np.flatnonzero(sizes > TINY)
        larger = larger[np.argsort(-sizes[larger], kind="stable")]
        most = _MAX_BATCH_VALUES
        if self.n_solves > 1:
            most = min(most, n_threads * _REUSED_VALUES_PER_THREAD)
        most = min(most / max(self.whole.cost, 1.0), self.memory / 12)
        limit = min(max(np.square(sizes[larger]).sum() / _MIN_BATCHES, _MIN_BATCH_VALUES), most)
        batches, start = [], 0
        while start < len(larger):
            size = sizes[larger[start]]
            count = max(int(limit / size**2), 1) if self._keeps_rows(size) else 1
            batches.append(larger[start : start + count])
            start += count
        if len(larger) < len(sizes):
            order = formulation.neighbourly_order() if len(sizes) > 3 else np.arange(len(sizes))
            tiny = order[sizes[order] <= TINY]
            size = max(sizes[tiny].max(), 1)
            each = size * (size + _VALUES_FOR_A_VARIABLE * min(self.n_solves, 6))
            count = max(int(min(_MIN_BATCH_VALUES, self.memory / 32) / each), 1)
            batches += np.array_split(tiny, ceil(len(tiny) / count))
        return batches

    def stacks(self, batch: Batch, C: float, tol: float) -> tuple[MatrixStack, MatrixStack | None]:
        """The batch's matrices for values up to `C`, and their float32 form if it may serve."""
        whole, size = self.whole, batch.index.shape[1]
        repeats = batch.problem.target.shape[1] // size
        stack = partial(CachedStack, index=batch.index, repeats=repeats, workspace=self.workspace)
        if size <= TINY:
            return stack(whole).fetch_all(), None
        suits_float32 = float32_serves_smo(whole.magnitude, C * batch.problem.mean_width(), tol)
        if self._keeps_rows(size):
            # Rows that serve many solves are worth float64, which spares each its check.
            float32 = whole.in_float32() if suits_float32 and self.n_solves == 1 else None
            return stack(whole), stack(float32) if float32 else None
        exact = whole if size == whole.size else whole.subset(batch.index[0])
        float32 = exact.in_float32()
        if float32 and suits_float32:
            float32 = float32.cached(self.memory, self.n_solves)
        elif (exact := exact.cached(self.memory, self.n_solves)).keeps_values:
            float32 = None
        in_float32 = SingleMatrix(repeated(float32, repeats)) if float32 else None
        return SingleMatrix(repeated(exact, repeats)), in_float32
