"""Which tasks are solved together, and on what form of kernel matrix."""

from functools import partial

import numpy as np

from skkernel._kernels.cached import CachedMatrix, RowCache
from skkernel._kernels.formulas import prepare_kernel
from skkernel._kernels.kernel import KernelParameters
from skkernel._kernels.matrix import ComputedMatrix, KernelMatrix, repeated
from skkernel._kernels.mostly_zero import skipping_zeros
from skkernel._kernels.stack import CachedStack, MatrixStack, SingleMatrix
from skkernel._kernels.supplied import GramRows
from skkernel._models.design import Design, LinearFeatures
from skkernel._models.svm_tasks import Batch
from skkernel._runtime.memory import Workspace

_MAX_EXPLICIT_WIDTH = 1000
# Nanoseconds that the calls for a task's sparse or custom tiles take, whatever their size.
_TASK_COST = 3e6
# Rows up to this long are cheaper to compute on a guess than to try on a block first.
_SHORT_ROW = 6000
# The kernel values of a batch: enough to share its calls, and few enough to stay in the
# processor's cache. Within those limits, there are enough batches to share among threads.
_MIN_BATCH_VALUES, _MAX_BATCH_VALUES, _MIN_BATCHES = 2e6, 2e7, 3.8
# Values that serve many solves repay smaller batches. Threads need long calls all the same.
_REUSED_VALUES_PER_THREAD = 3e6
# A long row goes out to memory and comes back, which costs about this much for a value.
_CACHING_COST = 3.5


def whole_matrix(
    design: Design, linear: LinearFeatures | None, sizes: list[int], n_solves: int
) -> KernelMatrix:
    """The matrix of all distinct rows, for tasks of the given `sizes`."""
    if design.is_restricted:
        return design.restricted_matrix().subset(np.arange(len(design.data)))
    if linear and linear.matrix.rank < min(max(sizes) / 4, _MAX_EXPLICIT_WIDTH):
        return linear.matrix
    rows = linear.matrix.values if linear else design.rows
    matrix = skipping_zeros(design.exact_matrix(rows, passes=min(n_solves, 3)))
    # Many small tasks on sparse rows or a callable would pay more for calls than for values.
    has_cheap_calls = matrix.kernel.thread_safe and isinstance(matrix.points, np.ndarray | GramRows)
    n_values = matrix.size**2
    is_small = n_values * matrix.cost < len(sizes) * _TASK_COST and 16 * n_values < design.budget
    if has_cheap_calls or not is_small:
        return matrix
    everything = np.arange(matrix.size)
    stored = GramRows(matrix.rows(everything), everything)
    return ComputedMatrix(*prepare_kernel(KernelParameters("precomputed", 0.0, 0, 0.0), stored))


class TaskMatrices:
    """Gives each batch its matrices, within `budget` bytes for each one in progress."""

    def __init__(self, whole: KernelMatrix, n_solves: int, budget: int) -> None:
        self.whole, self.n_solves, self.budget = whole, n_solves, budget
        self.workspace = Workspace()

    def _stacks_up(self, size: int) -> bool:
        """Whether a task has short rows, and room for them all beside its block."""
        whole = self.whole
        return (
            isinstance(whole, ComputedMatrix)
            and (size <= _SHORT_ROW or whole.kernel.reads_whole_rows)
            and 0 < 12 * size**2 <= self.budget
        )

    def batches(self, sizes: list[int], n_threads: int) -> list[list[int]]:
        """The tasks' numbers, the largest first so that no thread ends on a long one."""
        share = sum(size**2 for size in sizes) / _MIN_BATCHES
        most = _MAX_BATCH_VALUES
        if self.n_solves > 1:
            most = min(most, n_threads * _REUSED_VALUES_PER_THREAD)
        most = min(most / max(self.whole.cost, 1.0), self.budget / 12)
        limit = min(max(share, _MIN_BATCH_VALUES), most)
        order, batches = sorted(range(len(sizes)), key=lambda number: -sizes[number]), []
        while order:
            size = sizes[order[0]]
            count = max(int(limit / size**2), 1) if self._stacks_up(size) else 1
            batches.append(order[:count])
            del order[:count]
        return batches

    def stacks(
        self, batch: Batch, strength: float, tol: float
    ) -> tuple[MatrixStack, MatrixStack | None]:
        """The batch's matrices for C up to `strength`, and their float32 form if it may serve."""
        whole, size = self.whole, batch.rows.shape[1]
        repeats = batch.problem.target.shape[1] // size if size else 1
        suits_float32 = whole.float32_suffices(strength * batch.problem.mean_width(), tol)
        if isinstance(whole, ComputedMatrix) and self._stacks_up(size):
            stack = partial(CachedStack, rows=batch.rows, repeats=repeats, workspace=self.workspace)
            # Rows that serve many solves are worth float64, which spares each its check.
            is_rough = suits_float32 and self.n_solves == 1
            return stack(whole), stack(whole.rough()) if is_rough else None
        exact = whole if size == whole.size else whole.subset(batch.rows[0])
        rough: KernelMatrix | None = None
        if isinstance(exact, ComputedMatrix):
            cached = self._cached(exact.rough() if suits_float32 else exact)
            if cached and not suits_float32:
                exact = cached
            elif exact.float32_error < np.inf:
                rough = cached or exact.rough()
        return (
            SingleMatrix(repeated(exact, repeats)),
            SingleMatrix(repeated(rough, repeats)) if rough else None,
        )

    def _cached(self, matrix: ComputedMatrix) -> CachedMatrix | None:
        """`matrix` with a cache for its long rows, if that saves more than it costs."""
        # Seldom do more than half of the rows ever move.
        coverage = min(2 * self.budget / (np.dtype(matrix.dtype).itemsize * matrix.size**2 + 1), 1)
        if coverage * matrix.kernel.cost * self.n_solves > _CACHING_COST:
            return CachedMatrix(RowCache(matrix, self.budget))
        return None
