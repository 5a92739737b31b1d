"""The two compiled loops of the decomposition solver: choose rows, then optimise them."""

import numpy as np

from skkernel._kernels.points import Array
from skkernel._runtime.jit import jit
from skkernel._solvers.dual import extremes

# The low bits of a key hold a row's position, so a block has at most this many rows.
MAX_BLOCK = 2048
_POSITION = MAX_BLOCK - 1
_MAGNITUDE = 2**63 - 1
_GOLDEN = 0.6180339887498949


@jit
def _key(value: float, position: int) -> int:
    """An integer that sorts as `value` does. Its maximum vectorises; argmax does not."""
    bits = np.float64(value).view(np.int64)
    return ((bits ^ ((bits >> 63) & _MAGNITUDE)) & ~_POSITION) | position


@jit
def optimise_block(
    block: Array,
    rows: Array,
    lower: Array,
    upper: Array,
    coef: Array,
    residual: Array,
    goal: float,
    max_steps: int,
) -> int:
    """Second-order SMO on `coef[rows]`, whose kernel matrix is `block`.

    Each step raises the row with the highest residual and lowers the partner that
    promises the greatest decrease. Returns the number of steps taken.
    """
    size = len(rows)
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


@jit
def _kth_largest(values: Array, count: int, k: int) -> float:
    """Quickselect on `values[:count]`, which it reorders. `k` counts from 0."""
    start, stop = 0, count - 1
    while start < stop:
        pivot, i, j = values[k], start, stop
        while i <= j:
            while values[i] > pivot:
                i += 1
            while values[j] < pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        start, stop = (i if j < k else start), (j if k < i else stop)
    return values[k]


@jit
def choose_rows(
    lower: Array,
    upper: Array,
    coef: Array,
    residual: Array,
    chosen: Array,
    n_violators: int,
    max_kept: int,
    active: Array,
) -> tuple[float, int]:
    """Update the working set `chosen`, and mark the rows that may still move.

    The new set is the old one's free rows, and the `n_violators` worst rows from
    each end. Returns the KKT violation and the number of active rows.
    """
    size = len(coef)
    highest, lowest = extremes(lower, upper, coef, residual)
    violation = highest - lowest
    n_active = n_kept = 0
    for i in range(size):
        rises, falls = coef[i] < upper[i], coef[i] > lower[i]
        active[i] = (rises & (residual[i] >= lowest)) | (
            falls & (residual[i] <= highest)
        )
        n_active += active[i]
        chosen[i] = chosen[i] & rises & falls & (n_kept < max_kept)
        n_kept += chosen[i]

    keys, candidates, scratch = np.empty(size), np.empty(size), np.empty(size)
    for sign in (1.0, -1.0):
        bound, threshold = (upper, lowest) if sign > 0 else (lower, highest)
        count = 0
        for i in range(size):
            excess = sign * (residual[i] - threshold)
            # Neighbouring rows are alike, so ties are broken by scattering them.
            keys[count] = scratch[count] = excess * (
                1 + 1e-6 * (i * _GOLDEN - int(i * _GOLDEN))
            )
            candidates[count] = i
            count += (coef[i] != bound[i]) & (excess > 0) & (not chosen[i])
        cut = (
            _kth_largest(scratch, count, n_violators - 1)
            if count > n_violators
            else 0.0
        )
        n_taken = 0
        for c in range(count):
            if keys[c] >= cut and n_taken < n_violators:
                chosen[int(candidates[c])] = True
                n_taken += 1
    return violation, n_active
