"""Rounds of decomposition on short cached rows, compiled from end to end.

On such rows a round takes less time than the Python around it would. Each problem of the
batch goes on until it needs rows that are not cached yet. Then Python computes all
their new rows at once. A task's problems take turns on its rows and its block, while the
processor still holds those.
"""

from math import ceil

import numpy as np

from skkernel._kernels.cached import add_rows
from skkernel._kernels.points import Array
from skkernel._kernels.stack import CachedStack
from skkernel._runtime.jit import inlined, jit
from skkernel._runtime.threads import check_cancelled
from skkernel._solvers.dual import DualProblem
from skkernel._solvers.effort import Effort, step_cost
from skkernel._solvers.resident_block import LANES, seat_rows
from skkernel._solvers.smo_loops import VACANT, optimise_block
from skkernel._solvers.working_set import (
    ACTIVE_REDUCTION,
    CHEAP_REDUCTION,
    TINY,
    choose_rows,
)

# Every row chosen is computed whole, so few are chosen at a time.
_GROWTH = 0.36
# Nanoseconds of work after which the rounds return, for progress and for Ctrl-C.
_MAX_STRETCH = 1e7
#: What a problem remembers between calls. `n_chosen` rows are waiting for their round.
_STATE = np.dtype(
    [(name, np.intp) for name in ("n_chosen", "n_active", "n_moved")]
    + [(name, np.float64) for name in ("goal", "violation")]
)
#: The seats in use in a task's block, and the unit of its distances.
_BLOCK = np.dtype([("width", np.intp), ("unit", np.float64)])


class CachedRounds:
    """Descends on any number of problems that share a stack."""

    def __init__(self, stack: CachedStack, max_block: int) -> None:
        self.stack, self.max_block = stack, max_block
        self.blocks = np.zeros(stack.n_tasks, _BLOCK)
        self.seats = np.empty((stack.n_tasks, 0), np.intp)
        self.distances = np.empty((stack.n_tasks, 0, 0), np.float32)

    def run(
        self, problem: DualProblem, coef: Array, residual: Array, goals: Array, effort: Effort
    ) -> None:
        """Move `coef` and `residual` in place until each violation is within its goal."""
        stack, states = self.stack, np.zeros(len(coef), _STATE)
        states["goal"], chosen = goals, np.empty((len(coef), self.max_block), np.intp)
        while True:
            used, largest_set = _advance_all(
                stack.values,
                stack.slots,
                stack.owners,
                stack.used,
                problem.lower,
                problem.upper,
                coef,
                residual,
                effort.rounds,
                effort.work,
                effort.max_rounds,
                effort.max_work,
                chosen,
                states,
                self.seats,
                self.distances,
                self.blocks,
                _GROWTH if stack.size > TINY else np.inf,
            )
            if not largest_set:
                return
            check_cancelled()
            effort.report(states["violation"].tolist())
            if used > stack.used:
                stack.fill(used)
            if largest_set > self.seats.shape[1]:
                self._make_room(min(max(2 * largest_set, 256), stack.size, self.max_block))

    def _make_room(self, n_rows: int) -> None:
        # An odd number of vectors, so that rows do not compete for the same cache sets.
        n_tasks, n_seats = self.stack.n_tasks, (ceil(n_rows / LANES) | 1) * LANES
        self.seats = np.empty((n_tasks, n_seats), np.intp)
        self.distances = self.stack.workspace.empty(
            ("distances", self.stack.whole.dtype), (n_tasks, n_seats, n_seats), np.float32
        )
        self.blocks["width"] = 0


@jit
def _advance_all(
    values: Array,
    slots: Array,
    owners: Array,
    used: int,
    lower: Array,
    upper: Array,
    coef: Array,
    residual: Array,
    rounds: Array,
    work: Array,
    max_rounds: Array,
    max_work: float,
    chosen: Array,
    states: Array,
    seats: Array,
    distances: Array,
    blocks: Array,
    growth: float,
) -> tuple[int, int]:
    """Take each problem as far as it can go. Returns the slots used and the largest waiting set."""
    urgency, length = np.empty(coef.shape[1], np.float32), slots.shape[1]
    largest_set, n_filled, stretch = 0, used, 0.0
    for p in range(len(states)):
        task, state, rows = p * len(slots) // len(states), states[p], chosen[p]
        box, is_ready = (lower[p], upper[p], coef[p], residual[p]), True
        while is_ready:
            if state["n_chosen"]:
                if state["n_chosen"] > seats.shape[1] or stretch > _MAX_STRETCH:
                    break
                cost = _take_round(
                    values,
                    slots[task],
                    box,
                    rows,
                    state,
                    seats[task],
                    distances[task],
                    blocks[task],
                )
                stretch, work[p], rounds[p] = stretch + cost, work[p] + cost, rounds[p] + 1
                if not state["n_moved"] or rounds[p] >= max_rounds[p] or work[p] >= max_work:
                    state["goal"] = np.inf
            state["violation"], state["n_chosen"], state["n_active"], _ = choose_rows(
                *box, state["goal"], rounds[p] + 1, state["n_moved"], True, growth, urgency, rows
            )
            if not state["n_chosen"]:
                state["goal"] = np.inf
                break
            for row in rows[: state["n_chosen"]]:
                if slots[task, row % length] < 0:
                    slots[task, row % length], owners[used] = used, task * length + row % length
                    used += 1
                is_ready &= slots[task, row % length] < n_filled
        largest_set = max(largest_set, state["n_chosen"])
    return used, largest_set


@inlined
def _take_round(
    values: Array,
    slots: Array,
    box: tuple[Array, Array, Array, Array],
    chosen: Array,
    state: np.void,
    seats: Array,
    distances: Array,
    block: np.void,
) -> float:
    """Optimise the chosen rows, and update every residual. Returns the work done."""
    lower, upper, coef, residual = box
    width, unit = block["width"], block["unit"] = seat_rows(
        values, slots, chosen[: state["n_chosen"]], seats, block["width"], block["unit"], distances
    )
    before = np.empty(width)
    for seat in range(width):
        before[seat] = coef[seats[seat]]
    reduction = ACTIVE_REDUCTION if state["n_chosen"] == state["n_active"] else CHEAP_REDUCTION
    steps = optimise_block(
        distances, unit, seats[:width], lower, upper, coef, residual, state["goal"], reduction
    )

    length, moved_slots, changes, n_moved = len(slots), np.empty(width, np.intp), np.empty(width), 0
    for seat in range(width):
        row = seats[seat]
        moved_slots[n_moved], changes[n_moved] = slots[row % length], coef[row] - before[seat]
        n_moved += (row != VACANT) & (coef[row] != before[seat])
    product = np.empty(length)
    for column in range(length):
        product[column] = 0.0
    add_rows(values, moved_slots[:n_moved], changes, product)
    for start in range(0, len(residual), length):
        repeat = residual[start:]
        for column in range(length):
            repeat[column] -= product[column]
    state["n_moved"] = n_moved
    return steps * step_cost(width) + length * (5 + n_moved / 4)
