"""The compiled searches for violators, and the SMO steps that use them."""

import numpy as np

from skkernel._kernels.points import Array
from skkernel._runtime.jit import jit

# The low bits of a key hold a row's position in its block.
_POSITION = 2**13 - 1
_MAGNITUDE = 2**63 - 1


@jit
def _ordered(bits: int) -> int:
    """A float's bits as an integer that sorts as the float does, and back again.

    A maximum of integers vectorises, and one of floats does not.
    """
    return bits ^ ((bits >> 63) & (2**63 - 1))


@jit
def extremes(lower: Array, upper: Array, coef: Array, residual: Array) -> tuple[float, float]:
    """The highest residual that can rise, and the lowest that can fall."""
    highest = lowest = _ordered(np.float64(-np.inf).view(np.int64))
    for i in range(len(coef)):
        rising = np.float64(residual[i] if coef[i] < upper[i] else -np.inf)
        falling = np.float64(-residual[i] if coef[i] > lower[i] else -np.inf)
        highest = max(highest, _ordered(rising.view(np.int64)))
        lowest = max(lowest, _ordered(falling.view(np.int64)))
    return np.int64(_ordered(highest)).view(np.float64), -np.int64(_ordered(lowest)).view(
        np.float64
    )


@jit
def _key(value: float, position: int) -> int:
    """An integer whose maximum gives the position of the largest value."""
    return (_ordered(np.float64(value).view(np.int64)) & ~_POSITION) | position


@jit
def optimise_block(
    block: Array, rows: Array, lower: Array, upper: Array, coef: Array, residual: Array, goal: float
) -> int:
    """Second-order SMO on `coef[rows]`, whose kernel matrix is `block`.

    Each step raises the row with the highest residual and lowers the partner that
    promises the greatest decrease. Returns the number of steps taken.
    """
    size = len(rows)
    max_steps = 1000 + 20 * size  # returns in time for shrinking, and for Ctrl-C
    # The masks are 0 where a row can move that way, and -inf where it cannot.
    local, diagonal = np.empty(size), np.empty(size)
    rise_mask, fall_mask = np.empty(size), np.empty(size)
    best = -_MAGNITUDE
    for t in range(size):
        row = rows[t]
        local[t], diagonal[t] = residual[row], block[t, t]
        rise_mask[t] = 0.0 if coef[row] < upper[row] else -np.inf
        fall_mask[t] = 0.0 if coef[row] > lower[row] else -np.inf
        best = max(best, _key(local[t] + rise_mask[t], t))

    for step in range(max_steps):
        i = best & _POSITION
        highest, row_i, diagonal_i = local[i] + rise_mask[i], block[i], diagonal[i]
        # Flat or concave pairs get a long step, which a bound then stops.
        flat = 1e-14 * abs(diagonal_i) + 1e-100
        best, n_violators = 0, 0
        for t in range(size):
            slope = highest - local[t] + fall_mask[t]
            curvature = max(diagonal_i + diagonal[t] - 2 * row_i[t], flat)
            best = max(best, _key(slope * abs(slope) / curvature, t))
            n_violators += slope > goal
        j = best & _POSITION
        if n_violators == 0 or best <= _POSITION:
            return step

        up, down, row_j = rows[i], rows[j], block[j]
        curvature = max(diagonal_i + diagonal[j] - 2 * row_i[j], flat)
        room_up, room_down = upper[up] - coef[up], coef[down] - lower[down]
        move = min((highest - local[j]) / curvature, min(room_up, room_down))
        # Rounding must not leave a row just short of its bound.
        reach = move * (1 + 1e-14)
        coef[up] = upper[up] if reach >= room_up else coef[up] + move
        coef[down] = lower[down] if reach >= room_down else coef[down] - move
        rise_mask[i] = 0.0 if coef[up] < upper[up] else -np.inf
        fall_mask[j] = 0.0 if coef[down] > lower[down] else -np.inf
        fall_mask[i] = rise_mask[j] = 0.0

        best = -_MAGNITUDE
        for t in range(size):
            local[t] -= move * (np.float64(row_i[t]) - row_j[t])
            best = max(best, _key(local[t] + rise_mask[t], t))
    return max_steps
