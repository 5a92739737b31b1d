"""How much memory there is, and how much of it a fit may spend."""

import os
import threading
from collections.abc import Hashable
from functools import cache
from math import prod
from pathlib import Path

import joblib
import numpy as np
import psutil
from numpy.typing import DTypeLike

from skkernel._runtime.hardware import CACHE_LINE, MEGABYTE
from skkernel._typing import Array

_MAX_AUTO_BUDGET = 1024 * MEGABYTE


@cache
def total_memory() -> int:
    """Bytes that the machine has, or the least limit of the control groups around us."""
    return min([psutil.virtual_memory().total, *cgroup_limits(Path("/"))])


def cgroup_limits(root: Path) -> list[int]:
    """Those of this process's group and of its ancestors, in either version of cgroups."""
    membership, files = root / "proc/self/cgroup", []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers in ("", "memory"):
            mount, own = root / "sys/fs/cgroup" / controllers, Path(group.lstrip("/"))
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            files += [mount / level / name for level in (own, *own.parents)]
    texts = [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    return [int(text) for text in texts if text.isdigit()]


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


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An array that starts at a cache line, so that no vector load straddles two."""
    buffer = np.empty(prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % CACHE_LINE)


class Workspace(threading.local):
    """Memory that each thread uses again and again, so that the system clears it only once."""

    def __init__(self) -> None:
        self.buffers: dict[Hashable, Array] = {}

    def empty(self, purpose: Hashable, shape: tuple[int, ...], dtype: type) -> Array:
        """An array that takes the place of this thread's last one for the same `purpose`."""
        n_bytes = prod(shape) * np.dtype(dtype).itemsize
        if purpose not in self.buffers or len(self.buffers[purpose]) < n_bytes:
            # With room to spare, which costs nothing until it is touched.
            self.buffers[purpose] = aligned_empty((n_bytes + n_bytes // 4,), np.uint8)
        return np.ndarray(shape, dtype, self.buffers[purpose])
