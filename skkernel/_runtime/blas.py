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
from threadpoolctl import OpenBLASController, ThreadpoolController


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
        # threadpoolctl obeys only the first thread to set OpenBLAS's limit, until that
        # lets go. Fits begin and end in any thread, so none of them may hold on.
        OpenBLASController.clear_controlling_thread(force=True)
        library.set_num_threads(limits[number] if limits else 1)
        OpenBLASController.clear_controlling_thread()


_cpu_count = cache(joblib.cpu_count)  # which knows affinities and a container's quota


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
    """Holds every limit at one until `restore`. `threads` is the least limit before that."""

    def __init__(self) -> None:
        shared, per_thread = _libraries()
        with _shared.lock:
            if not _shared.users:
                _shared.original = [library.num_threads for library in shared]
            self.own = [library.num_threads for library in per_thread]
            _shared.users += 1
        self.lend(False)
        limits = zip(shared + per_thread, _shared.original + self.own, strict=True)
        # cvxopt's BLAS is built with one thread, which is nobody's wish.
        wishes = [n for lib, n in limits if getattr(lib, "threading_layer", None) != "disabled"]
        self.threads = min([_cpu_count(), *wishes])

    def lend(self, lent: bool) -> None:
        """Give BLAS its threads back for a while, unless another fit is using the cores."""
        with _shared.lock:
            lent = lent and _shared.users == 1
            _apply(_libraries()[0], _shared.original if lent else None)
        _apply(_libraries()[1], self.own if lent else None)

    def restore(self) -> None:
        with _shared.lock:
            _shared.users -= 1
            if not _shared.users:
                # A limit other than one was set by somebody else meanwhile, and stays.
                shared = _libraries()[0]
                now = zip((lib.num_threads for lib in shared), _shared.original, strict=True)
                _apply(shared, [old if new == 1 else new for new, old in now])
        _apply(_libraries()[1], self.own)
