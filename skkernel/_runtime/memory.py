"""How much memory there is, and how much of it a fit may spend."""

import threading
from collections.abc import Hashable
from functools import cache
from math import prod
from pathlib import Path

import joblib
import numpy as np
import psutil
from numpy.typing import DTypeLike

MEGABYTE = 2**20
_MAX_AUTO_BUDGET = 1024 * MEGABYTE
_CACHE_LINE = 64
_CONTAINER_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


@cache
def total_memory() -> int:
    """Bytes that the machine has, or its container if that is less."""
    limits = [path.read_text().strip() for path in _CONTAINER_LIMITS if path.exists()]
    return min([psutil.virtual_memory().total, *map(int, filter(str.isdigit, limits))])


@cache
def _auto_budget() -> int:
    # With one worker a core, all caches together take a quarter of the memory.
    return min(total_memory() // (4 * joblib.cpu_count()), _MAX_AUTO_BUDGET)


def cache_budget(cache_size: float | str) -> int:
    """Bytes for kernel values, given the `cache_size` parameter."""
    if isinstance(cache_size, str):
        return _auto_budget()
    return int(min(cache_size * MEGABYTE, total_memory() // 2))


def fits_in_memory(size: float) -> bool:
    """Whether `size` bytes leave room for the data and for other programs."""
    return size <= 0.75 * total_memory()


def require_memory(size: float, purpose: str, way_out: str) -> None:
    """Refuse, before allocating, what cannot fit."""
    if not fits_in_memory(size):
        raise MemoryError(
            f"{purpose} needs {size / 2**30:,.1f} GB of memory, and this machine "
            f"has {total_memory() / 2**30:,.1f} GB. {way_out}"
        )


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An array that starts at a cache line, so that no vector load straddles two."""
    buffer = np.empty(prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % _CACHE_LINE)


def prefetch(values: np.ndarray) -> None:
    """Bring contiguous floats into the processor's cache, by reading them in order.

    BLAS reads the wide side of a thin product in strides, and would wait for each line.
    """
    np.bitwise_or.reduce(values.view(np.uint32), axis=None)


class Workspace(threading.local):
    """Memory that each thread uses again and again, so that the system clears it only once."""

    def __init__(self) -> None:
        self.buffers: dict[Hashable, np.ndarray] = {}

    def empty(self, purpose: Hashable, shape: tuple[int, ...], dtype: type) -> np.ndarray:
        """An array that takes the place of this thread's last one for the same `purpose`."""
        n_bytes = prod(shape) * np.dtype(dtype).itemsize
        if purpose not in self.buffers or len(self.buffers[purpose]) < n_bytes:
            # With room to spare, which costs nothing until it is touched.
            self.buffers[purpose] = aligned_empty((n_bytes + n_bytes // 4,), np.uint8)
        return np.ndarray(shape, dtype, self.buffers[purpose])
