"""Lowers the native libraries' thread limits while this package runs its own threads.

Some limits are process-wide: the first user lowers them and the last restores them.
Those of MKL and OpenMP belong to a thread, so each thread lowers its own.
"""

import os
import threading
from functools import cache
from typing import Any

import joblib
import scipy.linalg  # noqa: F401  (the controller sees only libraries already loaded)
from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> tuple[list[Any], list[Any]]:
    """The controllers of process-wide limits, and of limits that belong to a thread."""
    shared: list[Any] = []
    per_thread: list[Any] = []
    for library in ThreadpoolController().lib_controllers:
        layer = getattr(library, "threading_layer", None)
        is_local = library.internal_api in ("mkl", "openmp") or layer == "openmp"
        (per_thread if is_local else shared).append(library)
    return shared, per_thread


def _apply(libraries: list[Any], limits: list[int] | None) -> None:
    for number, library in enumerate(libraries):
        library.set_num_threads(limits[number] if limits else 1)


class _SharedLimits:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.original: list[int] = []

    def forget_users(self) -> None:
        """After a fork, the threads that held the lock or the limits are gone."""
        if self.users:
            _apply(_libraries()[0], self.original)
        self.lock, self.users = threading.Lock(), 0


_shared = _SharedLimits()
if os.name == "posix":
    os.register_at_fork(after_in_child=_shared.forget_users)


def lower_own_limits() -> None:
    _apply(_libraries()[1], None)


class LoweredLimits:
    """Holds every limit at one until `restore`. `threads` is what BLAS was allowed."""

    def __init__(self) -> None:
        shared, per_thread = _libraries()
        with _shared.lock:
            if not _shared.users:
                _shared.original = [library.num_threads for library in shared]
            self.own = [library.num_threads for library in per_thread]
            _shared.users += 1
            self.lend(False)
        limits = zip(shared + per_thread, _shared.original + self.own, strict=True)
        # cvxopt's BLAS is built with one thread, and threadpoolctl cannot see Apple's.
        blas = [
            limit
            for library, limit in limits
            if library.user_api == "blas"
            and getattr(library, "threading_layer", None) != "disabled"
        ]
        self.threads = max(blas) if blas else min([joblib.cpu_count(), *self.own])

    def lend(self, lent: bool) -> None:
        """Give BLAS its threads back for a while, unless another fit is using the cores."""
        lent = lent and _shared.users == 1
        _apply(_libraries()[0], _shared.original if lent else None)
        _apply(_libraries()[1], self.own if lent else None)

    def restore(self) -> None:
        with _shared.lock:
            _shared.users -= 1
            if not _shared.users:
                _apply(_libraries()[0], _shared.original)
        _apply(_libraries()[1], self.own)
