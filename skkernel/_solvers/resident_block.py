"""The block of a working set, kept from one round and one solve to the next.

Reading a row's entries out of the cache costs as much as several SMO steps, and most
rows of a working set were in the last one. So each row keeps its seat in the block
until another needs it, and only those that enter are read.
"""

import numpy as np

from skkernel._kernels.points import Array
from skkernel._runtime.jit import jit
from skkernel._solvers.smo_loops import VACANT, distance

#: The seats in use are a multiple of this, so that no vector is left half full.
LANES = 16
# So many rows at a time stay in the cache while they are copied into columns.
_MIRRORED_ROWS = 64
_UNSEATED, _SEATED = 1, 2


@jit
def seat_rows(
    values: Array,
    slots: Array,
    rows: Array,
    seats: Array,
    width: int,
    unit: float,
    distances: Array,
) -> tuple[int, float]:
    """Bring `rows` into the first `width` seats. Returns the new `width` and `unit`.

    K[i, j] is `values[slots[i], j]`, with i and j taken modulo the length of a row.
    """
    largest, state = 0.0, np.zeros(2 * len(slots), np.int8)
    for row in rows:
        largest = max(largest, abs(values[slots[row % len(slots)], row % len(slots)]))
        state[row] = _UNSEATED
    n_valid = width
    if not 1e-6 * unit < largest < 1e6 * unit:
        unit, n_valid = largest or 1.0, 0
    width = (len(rows) + LANES - 1) // LANES * LANES

    for seat in range(width):
        if seat >= n_valid:
            seats[seat] = VACANT
        elif seats[seat] != VACANT and state[seats[seat]]:
            state[seats[seat]] = _SEATED
    # A vacant seat borrows a row, so that all distances are finite.
    seated_columns, diagonal = np.empty(width, np.uint32), np.empty(width)
    entering, staying = np.empty(width, np.uint32), np.empty(width, np.uint32)
    n_entering = n_staying = waiting = 0
    for seat in range(width):
        while waiting < len(rows) and state[rows[waiting]] == _SEATED:
            waiting += 1
        is_new = seat >= n_valid
        if waiting < len(rows) and (seats[seat] == VACANT or not state[seats[seat]]):
            seats[seat], waiting, is_new = rows[waiting], waiting + 1, True
        if is_new:
            entering[n_entering], n_entering = seat, n_entering + 1
        else:
            staying[n_staying], n_staying = seat, n_staying + 1
        column = (rows[0] if seats[seat] == VACANT else seats[seat]) % len(slots)
        seated_columns[seat], diagonal[seat] = column, values[slots[column], column]

    between = np.empty(width)
    for seat in entering[:n_entering]:
        row, out, own = values[slots[seated_columns[seat]]], distances[seat], diagonal[seat]
        for other in range(width):  # apart, so that the next loop vectorises
            between[other] = row[seated_columns[other]]
        for other in range(width):
            out[other] = distance(own, diagonal[other], between[other], 1 / unit)
    for start in range(0, n_entering, _MIRRORED_ROWS):
        for seat in staying[:n_staying]:
            for other in entering[start : min(start + _MIRRORED_ROWS, n_entering)]:
                distances[seat, other] = distances[other, seat]
    return width, unit
