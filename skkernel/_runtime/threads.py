"""Python threads over single-threaded BLAS, as many as the BLAS limit allows."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (the controller sees only libraries already loaded)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Waking a thread and waiting for it takes about a quarter of this.
_MIN_PARALLEL_COST = 200_000


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """The process-wide limit: lowered by the first user, restored by the last."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.original: list[int] = []

    def acquire(self) -> int:
        """Lower the limit to one thread and return what it was."""
        with self.lock:
            if not self.users:
                self.original = [lib.num_threads for lib in _blas().lib_controllers]
                self.set_lowered(True)
            self.users += 1
            # The maximum, because cvxopt's own BLAS is built with one thread.
            return max(self.original, default=1)

    def release(self) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.set_lowered(False)

    def set_lowered(self, lowered: bool) -> None:
        for lib, threads in zip(_blas().lib_controllers, self.original, strict=True):
            lib.set_num_threads(1 if lowered else threads)

    def forget_users(self) -> None:
        """After a fork, the threads that held the lock or the limit are gone."""
        if self.users:
            self.set_lowered(False)
        self.lock, self.users = threading.Lock(), 0


class _Team:
    """The helper threads of one fit or prediction. They start on first use."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.busy = False
        self.cancelled = False
        self.pool = ThreadPoolExecutor(max(size - 1, 1), "skkernel", self.join)

    def join(self) -> None:
        _current.team = self

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list:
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
_limit = _BlasLimit()
if os.name == "posix":
    os.register_at_fork(after_in_child=_limit.forget_users)


@contextmanager
def thread_team() -> Iterator[_Team]:
    """Trade BLAS's threads for Python threads, and leave none behind. Re-entrant."""
    if _current.team is not None:
        yield _current.team
        return
    team = _current.team = _Team(_limit.acquire())
    try:
        yield team
    finally:
        _current.team = None
        team.cancelled = True
        try:
            team.pool.shutdown()
        finally:
            _limit.release()


@contextmanager
def threaded_blas() -> Iterator[None]:
    """Hand idle cores back to BLAS, for a factorisation too large to tile."""
    with thread_team() as team:
        lend = not team.busy and _limit.users == 1
        try:
            if lend:
                _limit.set_lowered(False)
            yield
        finally:
            if lend:
                _limit.set_lowered(True)


def check_cancelled() -> None:
    """Stop this thread if a teammate has failed or was interrupted."""
    if _current.team is not None and _current.team.cancelled:
        raise CancelledError


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], cost: float
) -> list[Result]:
    """Apply `function` to each item, on idle threads if the work is worth it.

    `cost` estimates the whole work in nanoseconds on one core. It is computed
    from sizes, here as everywhere in the package, and never read from a clock.
    """
    if cost < _MIN_PARALLEL_COST or len(items) == 1:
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


def slices(length: int, step: int) -> list[slice]:
    """Cut `range(length)` into consecutive pieces of at most `step`."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
