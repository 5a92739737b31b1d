"""SMO's steps on a block of the kernel matrix.

Raising aᵢ and lowering aⱼ by t keeps Σa. With dᵢⱼ = ‖φ(xᵢ) − φ(xⱼ)‖², the objective falls by

    t·(rᵢ − rⱼ) − ½ t²·dᵢⱼ,    which is greatest at  t = (rᵢ − rⱼ) / dᵢⱼ.

A step takes the i with the highest residual that can rise, and the j with the largest
(rᵢ − rⱼ)² / dᵢⱼ. Fan, Chen and Lin, "Working set selection using second order information
for training support vector machines", JMLR 2005.
"""

from typing import NamedTuple

import numpy as np

from skkernel._runtime.jit import helper, jit
from skkernel._runtime.memory import aligned_empty
from skkernel._typing import Array

#: Stands for no row, in a block that has more places than rows.
VACANT = -1
# The low bits of a key hold a row's place in its block.
_PLACE = 2**13 - 1
# How many times longer than the others a row may be, for float32.
_LONG_ROW = 100
# Flat or concave pairs get a long step, which a bound then stops.
_FLAT = np.float32(1e-20)
# Overshooting each pair's minimum speeds up the long tail of a hard block.
_OVER_RELAXATION = 1.4


class Scratch(NamedTuple):
    """Room for the compiled functions, which allocate nothing."""

    singles: Array
    doubles: Array
    integers: Array
    flags: Array

    @classmethod
    def for_size(cls, size: int) -> Scratch:
        length = size + -size % 16 + 32
        singles, doubles = aligned_empty((4, length), np.float32), aligned_empty((4, length), float)
        return cls(singles, doubles, np.empty((4, length), np.intp), np.empty(length, np.bool_))


@helper
def distance(own: float, other: float, between: float, per_unit: float) -> float:
    """‖φ(x) − φ(y)‖², from k(x, x), k(y, y) and k(x, y)."""
    return (own + other - 2.0 * between) * per_unit


def distance_dtype(lengths: Array) -> type:
    """Steps need differences of distances. From a far longer row, those are lost in float32."""
    longest = lengths.max()
    return (
        np.float64
        if longest > _LONG_ROW * lengths.min() and longest > _LONG_ROW * np.median(lengths[0])
        else np.float32
    )


def as_distances(block: Array, dtype: type) -> tuple[Array, float]:
    """A block of kernel values, which it overwrites, as distances and their unit."""
    diagonal = block.diagonal().astype(np.float64)
    unit = np.abs(diagonal).max() or 1.0
    _to_distances(block, diagonal, 1 / unit)
    return block.astype(dtype, copy=False), unit


@jit
def _to_distances(block: Array, diagonal: Array, per_unit: float) -> None:
    for i in range(len(block)):
        for j in range(len(block)):
            block[i, j] = distance(diagonal[i], diagonal[j], block[i, j], per_unit)


@helper
def _bits(value: float) -> np.int32:
    """An integer that sorts as the float does, if that is positive."""
    return np.float32(value).view(np.int32)


@helper
def _key(value: float, place: int) -> np.int32:
    """An integer whose maximum gives the place of about the largest value."""
    bits = _bits(value)
    return np.int32((bits ^ ((bits >> 31) & (2**31 - 1))) & ~_PLACE | place)


@jit
def optimise_block(
    distances: Array,
    unit: float,
    index: Array,
    lower: Array,
    upper: Array,
    coef: Array,
    residual: Array,
    goal: float,
    reduction: float,
    singles: Array,
) -> int:
    """Second-order SMO on `coef[index]`, until their violation is well within `goal` or
    has fallen to the share `reduction`. Returns the number of steps taken.

    With Σa fixed, only differences of residuals matter, and of the kernel only the
    distances. So the steps follow a copy of the residuals around zero, in units of the
    violation, and float32 is enough.
    """
    size = len(index)
    max_steps = 1000 + 20 * size  # returns in time for shrinking, and for Ctrl-C
    # The masks are 0 where a row can move that way, and -inf where it cannot.
    rise_mask, fall_mask, local = singles[0], singles[1], singles[2]
    highest, lowest = -np.inf, np.inf
    for t, row in enumerate(index):
        rise_mask[t] = 0.0 if (row != VACANT) & (coef[row] < upper[row]) else -np.inf
        fall_mask[t] = 0.0 if (row != VACANT) & (coef[row] > lower[row]) else -np.inf
        highest = max(highest, residual[row] + rise_mask[t])
        lowest = min(lowest, residual[row] - fall_mask[t])
    violation, best = highest - lowest, np.int32(-(2**31))
    for t, row in enumerate(index):
        local[t] = min(max((residual[row] - lowest) / violation, -1e30), 1e30)
        best = max(best, _key(local[t] + rise_mask[t], t))
    least_slope = _bits(max(0.9 * goal / violation, reduction))

    for step in range(max_steps):
        i = best & _PLACE
        top, from_i = local[i] + rise_mask[i], distances[i]
        best = steepest = np.int32(0)
        for t in range(size):
            slope = top - local[t] + fall_mask[t]
            gain = slope * abs(slope) / max(np.float32(from_i[t]), _FLAT)
            best = max(best, np.int32(_bits(gain) & ~_PLACE | t))
            steepest = max(steepest, _bits(slope))
        if steepest <= least_slope or best <= _PLACE:
            return step

        j = best & _PLACE
        up, down, from_j = index[i], index[j], distances[j]
        move = np.float64(top - local[j]) / max(from_i[j], _FLAT) * violation / unit
        room_up, room_down = upper[up] - coef[up], coef[down] - lower[down]
        move = min(move * (_OVER_RELAXATION if 4 * step > size else 1.0), min(room_up, room_down))
        # Rounding must not leave a row just short of its bound.
        reach = move * (1 + 1e-14)
        coef[up] = upper[up] if reach >= room_up else coef[up] + move
        coef[down] = lower[down] if reach >= room_down else coef[down] - move
        rise_mask[i] = 0.0 if coef[up] < upper[up] else -np.inf
        fall_mask[j] = 0.0 if coef[down] > lower[down] else -np.inf
        fall_mask[i] = rise_mask[j] = 0.0

        rate, middle = np.float32(move * unit / violation / 2), np.float32((top + local[j]) / 2)
        best = np.int32(-(2**31))
        for t in range(size):
            local[t] += rate * np.float32(from_i[t] - from_j[t]) - middle
            best = max(best, _key(local[t] + rise_mask[t], t))
    return max_steps
