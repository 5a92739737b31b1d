"""The block of a working set, kept from one round and one solve to the next.

Reading a row's entries out of the cache costs as much as several SMO steps, and most
rows of a working set were in the last one. So each row keeps its place in the block
until another needs it, and only those that enter are read.
"""

import numpy as np

from skkernel._runtime.jit import helper
from skkernel._svm.smo.steps import VACANT, Scratch, distance
from skkernel._typing import Array

#: The places in use are a multiple of this, so that no vector is left half full.
LANES = 16
# So many rows at a time stay in the cache while they are copied into columns.
_MIRRORED_ROWS = 64


@helper
def update_block(
    values: Array,
    slots: Array,
    chosen: Array,
    block_index: Array,
    width: int,
    unit: float,
    distances: Array,
    scratch: Scratch,
) -> tuple[int, float]:
    """Bring `chosen` into the first `width` places of `block_index` and of its `distances`.

    Returns the new `width` and `unit`. K[i, j] is `values[slots[i], j]`, with i and j taken
    modulo the length of a kernel row.
    """
    is_waiting, length, largest = scratch.flags, len(slots), 0.0
    for place in range(width):
        is_waiting[block_index[place]] = False
    for row in chosen:
        is_waiting[row] = True
        largest = max(largest, abs(values[slots[row % length], row % length]))
    n_valid = width
    if not 1e-6 * unit < largest < 1e6 * unit:
        unit, n_valid = largest or 1.0, 0
    width = (len(chosen) + LANES - 1) // LANES * LANES

    columns, entering, staying = scratch.integers[0], scratch.integers[1], scratch.integers[2]
    diagonal, between, is_kept = scratch.doubles[0], scratch.doubles[1], scratch.integers[3]
    for place in range(width):
        row = block_index[place] = block_index[place] if place < n_valid else VACANT
        is_kept[place] = row != VACANT and is_waiting[row]
        if is_kept[place]:
            is_waiting[row] = False
    n_entering = n_staying = waiting = 0
    for place in range(width):
        while waiting < len(chosen) and not is_waiting[chosen[waiting]]:
            waiting += 1
        is_new = place >= n_valid
        if waiting < len(chosen) and not is_kept[place]:
            block_index[place], waiting, is_new = chosen[waiting], waiting + 1, True
        entering[n_entering] = staying[n_staying] = place
        n_entering, n_staying = n_entering + is_new, n_staying + (not is_new)
        # A vacant place borrows a row, so that all distances are finite.
        column = (chosen[0] if block_index[place] == VACANT else block_index[place]) % length
        columns[place], diagonal[place] = column, values[slots[column], column]

    for k in range(n_entering):
        place = entering[k]
        kernel_row, out, own = values[slots[columns[place]]], distances[place], diagonal[place]
        for other in range(width):  # apart, so that the next loop vectorises
            between[other] = kernel_row[np.uint64(columns[other])]
        for other in range(width):
            out[other] = distance(own, diagonal[other], between[other], 1 / unit)
    for start in range(0, n_entering, _MIRRORED_ROWS):
        for k in range(n_staying):
            old = np.uint64(staying[k])
            for m in range(start, min(start + _MIRRORED_ROWS, n_entering)):
                new = np.uint64(entering[m])
                distances[old, new] = distances[new, old]
    return width, unit
