"""Python threads over single-threaded BLAS, as many as the BLAS limit allows."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from skkernel._runtime.blas import LoweredLimits, lower_own_limits
from skkernel._runtime.hardware import PARALLEL_WORK


class _Team:
    """The helper threads of one fit or prediction. They start on first use."""

    def __init__(self) -> None:
        self.limits = LoweredLimits()
        self.size = self.limits.threads
        self.busy = False
        self.cancelled = False

    @cached_property
    def pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.size - 1, "skkernel", self.join)

    def join(self) -> None:
        _current.team = self
        lower_own_limits()

    def disband(self) -> None:
        self.cancelled = True
        try:
            if "pool" in vars(self):
                self.pool.shutdown()
        finally:
            self.limits.restore()

    def map[Item, Result](self, function: Callable[[Item], Result], items: Sequence[Item]) -> list:
        results: list[Any] = [None] * len(items)
        errors: list[BaseException] = []
        queue = iter(range(len(items)))

        def work() -> None:
            try:
                for index in queue:
                    check_cancelled()
                    results[index] = function(items[index])
            except BaseException as error:
                errors.append(error)
                self.cancelled = True

        self.busy = True
        helpers = [self.pool.submit(work) for _ in range(1, min(self.size, len(items)))]
        work()
        wait(helpers)
        self.busy = self.cancelled = False
        if errors:
            raise errors[0]
        return results


class _Current(threading.local):
    team: _Team | None = None


_current = _Current()


@contextmanager
def thread_team() -> Iterator[_Team]:
    """Trade BLAS's threads for Python threads, and leave none behind. Re-entrant."""
    if _current.team is not None:
        yield _current.team
        return
    team = _current.team = _Team()
    try:
        yield team
    finally:
        _current.team = None
        team.disband()


@contextmanager
def threaded_blas() -> Iterator[None]:
    """Hand idle cores back to BLAS, for a factorisation too large to tile."""
    with thread_team() as team:
        if team.busy:
            yield
            return
        team.limits.lend(True)
        try:
            yield
        finally:
            team.limits.lend(False)


def check_cancelled() -> None:
    """Stop this thread if a teammate has failed or was interrupted."""
    if _current.team is not None and _current.team.cancelled:
        raise CancelledError


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], cost: float, thread_safe: bool = True
) -> list[Result]:
    """Apply `function` to each item, on idle threads if the work is worth it.

    `cost` estimates the whole work, as in `hardware.py`.
    """
    if cost < PARALLEL_WORK or len(items) <= 1 or not thread_safe:
        check_cancelled()
        return [function(item) for item in items]
    with thread_team() as team:
        if team.size > 1 and not team.busy:
            return team.map(function, items)
        results = []
        for item in items:
            check_cancelled()
            results.append(function(item))
        return results


def thread_count(cost: float) -> int:
    """How many threads `parallel_map` has for work of this `cost`."""
    if cost < PARALLEL_WORK:
        return 1
    with thread_team() as team:
        return 1 if team.busy else team.size


def slices(length: int, step: int) -> list[slice]:
    """Cut `range(length)` into consecutive pieces of at most `step`."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
