"""Chooses the rows for a round of decomposition.

The worst violators tend to be neighbours, and moving a few of them satisfies the
rest. So each row's violation is scaled by a random factor before the largest are
taken, which gives a block in which more rows move. Where rows are cached, the cost
is in the rows ever touched, so chance only breaks ties. That holds only while the block
has room for all free rows: beyond that, the same few would be chosen again and again.
"""

import numpy as np

from skkernel._runtime.jit import helper, jit
from skkernel._svm.dual import key_value, sort_key
from skkernel._typing import Array

#: How far a round lowers the violation before the other rows get a say again. Precision
#: that they will upset is wasted: aim for little where every free row then needs its
#: product computed anew, for more where that is cheap, and for most with all active rows in.
DEAR_REDUCTION, CHEAP_REDUCTION, ACTIVE_REDUCTION = 0.3, 0.08, 0.005
#: A problem of this size is solved outright in less time than a few rounds' Python.
TINY = 160
#: The share of a violation that chance may take off: to spread a set, or only to break ties.
SCATTER, TIE_BREAK = 0.5, 1e-3
# Multiples of this number have evenly scattered fractional parts.
_GOLDEN = 0.6180339887498949
_MAX_VIOLATORS = 600


@jit
def choose_rows(
    lower: Array,
    upper: Array,
    coef: Array,
    residual: Array,
    goal: float,
    seed: int,
    n_moved: int,
    scatter: float,
    growth: float,
    capacity: int,
    urgency: Array,
    is_chosen: Array,
    chosen: Array,
) -> tuple[float, int, int, int]:
    """Write at most `capacity` rows into `chosen`, unless the violation is within `goal`.

    Returns the violation, and how many rows are chosen, active and free. A row is
    active if it can still help, and then gets a non-zero `urgency`.
    """
    # The highest residual that can rise, and the lowest that can fall.
    high = low = sort_key(-np.inf)
    n_active = n_free = 0
    for i in range(len(coef)):
        rises, falls = coef[i] < upper[i], coef[i] > lower[i]
        high = max(high, sort_key(residual[i] if rises else -np.inf))
        low = max(low, sort_key(-residual[i] if falls else -np.inf))
        n_free += rises & falls
    highest, lowest = key_value(high), -key_value(low)
    violation = highest - lowest
    if not violation > goal:
        return violation, 0, 0, 0
    keep_free = n_free <= 0.6 * capacity
    scatter = scatter if keep_free else SCATTER
    for i in range(len(coef)):
        rises, falls = coef[i] < upper[i], coef[i] > lower[i]
        up = max(residual[i] - lowest, 0.0) if rises else 0.0
        down = max(highest - residual[i], 0.0) if falls else 0.0
        turns = (i + 7919 * seed) * _GOLDEN
        chance, worse = turns - np.floor(turns), max(up, down)
        # The worst rows come first whatever their luck, so that every round gains.
        rank = (
            2 - chance if worse >= violation else (1 - scatter * chance) * worse * (1 / violation)
        )
        urgency[i] = rank if up > down else -rank
        n_active += urgency[i] != 0

    # Free rows move in every round, so the more there are, the more rows must be new
    # for the round to be worth their product. It also grows while new rows move.
    wanted = 4 + growth * max(np.sqrt(len(coef)), max((n_moved - n_free) * 1.5, n_free / 3))
    n_violators = int(min(wanted, min(capacity / (8 if keep_free else 4), _MAX_VIOLATORS)))
    cut_up = cut_down = np.float32(0)
    if n_active > 2 * n_violators + keep_free * n_free:
        cut_up, cut_down = _cut(urgency, 1.0, n_violators), _cut(urgency, -1.0, n_violators)

    count = 0
    for i in range(len(coef)):
        is_free = (coef[i] < upper[i]) & (coef[i] > lower[i])
        is_chosen[i] = (urgency[i] > cut_up) | (-urgency[i] > cut_down) | (keep_free & is_free)
    for i in range(len(coef)):
        chosen[np.uint64(count)] = i
        count += is_chosen[i]
    return violation, count, n_active, n_free


@helper
def _cut(urgency: Array, sign: float, count: int) -> np.float32:
    """A value that about `count` of `sign * urgency` exceed, found by bisection."""
    low, high, side = np.float32(0), np.float32(2), np.float32(sign)
    for _ in range(24):
        cut, n_above = np.float32((low + high) / 2), np.int32(0)
        for i in range(len(urgency)):
            n_above = np.int32(n_above + (side * urgency[i] > cut))
        if abs(n_above - count) <= count // 8:
            return cut
        low, high = (cut, high) if n_above > count else (low, cut)
    return high
