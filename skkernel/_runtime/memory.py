"""How much memory there is, and how much of it a fit may spend."""

from functools import cache
from pathlib import Path

import joblib
import psutil

MEGABYTE = 2**20
_MAX_AUTO_BUDGET = 1024 * MEGABYTE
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
