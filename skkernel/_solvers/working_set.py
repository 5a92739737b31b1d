"""The compiled loop that chooses the rows for a round of decomposition."""

import numpy as np

from skkernel._kernels.points import Array
from skkernel._runtime.jit import jit

_GOLDEN = 0.6180339887498949
# The cut between chosen and other violators is this rank within a sample of them.
_SAMPLE_RANK = 12


@jit
def survey(
    lower: Array, upper: Array, coef: Array, residual: Array, highest: float, lowest: float, excess: Array, active: Array
) -> tuple[int, int, int]:
    """Fill in how far each row is from its KKT condition, and whether it may yet move.

    `excess` is positive for a row that should rise, negative for one that should
    fall, and zero for one that cannot help. Returns how many rows are active, free
    and non-zero.
    """
    n_active = n_free = n_support = 0
    for i in range(len(coef)):
        rises, falls = coef[i] < upper[i], coef[i] > lower[i]
        up, down = residual[i] - lowest, highest - residual[i]
        up, down = (up if rises else -1.0), (down if falls else -1.0)
        # Neighbouring rows are alike, so ties are broken in a way that scatters them.
        scatter = 1 + 1e-6 * (i * _GOLDEN - np.floor(i * _GOLDEN))
        excess[i] = scatter * (max(up, 0.0) if up > down else -max(down, 0.0))
        active[i] = (up >= 0) | (down >= 0)
        n_active += (up >= 0) | (down >= 0)
        n_free += rises & falls
        n_support += coef[i] != 0
    return n_active, n_free, n_support


@jit
def _cut(excess: Array, sign: float, count: int, top: Array) -> float:
    """A value that about `count` of `sign * excess` exceed, judged from a sample."""
    stride = max(count // _SAMPLE_RANK, 1)
    rank = min(count // stride, len(top) - 1)
    for place in range(rank + 1):
        top[place] = 0.0
    for i in range(0, len(excess), stride):
        value, place = sign * excess[i], rank
        if value > top[rank]:
            while place > 0 and top[place - 1] < value:
                top[place] = top[place - 1]
                place -= 1
            top[place] = value
    return top[rank]


@jit
def choose_rows(
    lower: Array, upper: Array, coef: Array, excess: Array, violation: float,
    n_violators: int, keep_free: bool, rows: Array,
) -> int:
    """Write the working set into `rows`, and return its size.

    It has about `n_violators` of the worst rows from each end, never twice as many,
    always with the very worst; and all the free rows if `keep_free`.
    """
    top = np.empty(2 * _SAMPLE_RANK + 1)
    cut_up, cut_down = _cut(excess, 1.0, n_violators, top), _cut(excess, -1.0, n_violators, top)
    room_up = room_down = 2 * n_violators - 1
    worst_up = worst_down = violation
    count = 0
    for i in range(len(coef)):
        if keep_free & (coef[i] < upper[i]) & (coef[i] > lower[i]):
            pass
        elif excess[i] >= worst_up:
            worst_up = np.inf
        elif -excess[i] >= worst_down:
            worst_down = np.inf
        elif (excess[i] > cut_up) & (room_up > 0):
            room_up -= 1
        elif (-excess[i] > cut_down) & (room_down > 0):
            room_down -= 1
        else:
            continue
        rows[count] = i
        count += 1
    return count
