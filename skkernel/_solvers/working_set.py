"""Chooses the rows for a round of decomposition.

The worst violators tend to be neighbours, and moving a few of them satisfies the
rest. So each row's violation is scaled by a random factor before the largest are
taken, which gives a block in which more rows move. Where rows are cached, the cost
is in the rows ever touched, so the set is smaller and chance only breaks ties.
"""

import numpy as np

from skkernel._kernels.points import Array
from skkernel._runtime.jit import jit
from skkernel._solvers.dual import DualProblem

# Multiples of this number have evenly scattered fractional parts.
_GOLDEN = 0.6180339887498949
# The cut between chosen and other violators is this rank within a sample of them.
_SAMPLE_RANK = 12
_MAX_VIOLATORS = 600


class WorkingSet:
    """Watches the arrays `coef` and `residual`, which the solver changes in place."""

    def __init__(
        self, problem: DualProblem, coef: Array, residual: Array, max_block: int, cached: bool
    ) -> None:
        self.state = problem.lower, problem.upper, coef, residual
        self.max_block = max_block
        self.urgency = np.empty(len(coef))
        self.active = np.empty(len(coef), dtype=bool)
        self.rows = np.empty(len(coef), dtype=np.intp)
        self.seed = 0
        self.scatter, self.growth = (1e-6, 0.8) if cached else (1.0, 1.0)

    def survey(self, highest: float, lowest: float, n_moved: int) -> tuple[int, int]:
        """How many rows may still move, and about how many `chosen_rows` would take."""
        self.extremes, self.seed = (highest, lowest), self.seed + 7919
        n_active, n_free = _survey(
            *self.state, highest, lowest, self.seed, self.scatter, self.urgency, self.active
        )
        # Free rows move in every round, so the more there are, the more rows must be
        # new for the round to be worth their product. It also grows while new rows move.
        self.keep_free = n_free <= 0.6 * self.max_block
        wanted = 4 + self.growth * max(len(self.rows) ** 0.5, (n_moved - n_free) * 1.5, n_free / 3)
        room = self.max_block / (8 if self.keep_free else 4)
        self.n_violators = int(min(wanted, room, _MAX_VIOLATORS))
        self.few_free = n_free < 2 * self.n_violators
        return n_active, 2 * self.n_violators + self.keep_free * n_free

    def active_rows(self) -> Array:
        return self.active.nonzero()[0]

    def chosen_rows(self) -> Array:
        count = _choose(
            *self.state, *self.extremes, self.urgency, self.n_violators, self.keep_free, self.rows
        )
        return self.rows[:count]


@jit
def _survey(
    lower: Array,
    upper: Array,
    coef: Array,
    residual: Array,
    highest: float,
    lowest: float,
    seed: int,
    scatter: float,
    urgency: Array,
    active: Array,
) -> tuple[int, int]:
    """Fill in `urgency` and `active`, and count the active and the free rows.

    `urgency` is positive for a row that should rise, negative for one that should
    fall, and zero for one that cannot help.
    """
    n_active = n_free = 0
    for i in range(len(coef)):
        rises, falls = coef[i] < upper[i], coef[i] > lower[i]
        up, down = residual[i] - lowest, highest - residual[i]
        up, down = (up if rises else -1.0), (down if falls else -1.0)
        turns = (i + seed) * _GOLDEN
        urgency[i] = (1 - scatter * (turns - np.floor(turns))) * (
            max(up, 0.0) if up > down else -max(down, 0.0)
        )
        active[i] = (up >= 0) | (down >= 0)
        n_active += (up >= 0) | (down >= 0)
        n_free += rises & falls
    return n_active, n_free


@jit
def _cut(urgency: Array, sign: float, count: int, top: Array) -> float:
    """A value that about `count` of `sign * urgency` exceed, judged from a sample."""
    stride = max(count // _SAMPLE_RANK, 1)
    rank = count // stride
    for place in range(rank + 1):
        top[place] = 0.0
    for i in range(0, len(urgency), stride):
        value, place = sign * urgency[i], rank
        if value > top[rank]:
            while place > 0 and top[place - 1] < value:
                top[place] = top[place - 1]
                place -= 1
            top[place] = value
    return top[rank]


@jit
def _choose(
    lower: Array,
    upper: Array,
    coef: Array,
    residual: Array,
    highest: float,
    lowest: float,
    urgency: Array,
    n_violators: int,
    keep_free: bool,
    rows: Array,
) -> int:
    """Write the working set into `rows`, and return its size.

    It has the worst pair; about `n_violators` urgent rows from each end, and never
    twice as many; and all the free rows if `keep_free`.
    """
    top = np.empty(2 * _SAMPLE_RANK + 1)
    cut_up, cut_down = _cut(urgency, 1.0, n_violators, top), _cut(urgency, -1.0, n_violators, top)
    room_up = room_down = 2 * n_violators - 1
    count = 0
    for i in range(len(coef)):
        if keep_free & (coef[i] < upper[i]) & (coef[i] > lower[i]):
            pass
        elif (residual[i] >= highest) & (coef[i] < upper[i]):
            highest = np.inf
        elif (residual[i] <= lowest) & (coef[i] > lower[i]):
            lowest = -np.inf
        elif (urgency[i] > cut_up) & (room_up > 0):
            room_up -= 1
        elif (-urgency[i] > cut_down) & (room_down > 0):
            room_down -= 1
        else:
            continue
        rows[count] = i
        count += 1
    return count
