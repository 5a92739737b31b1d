"""The compilation decorators. Only fitting imports the modules that use them."""

import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numba

_compile = partial(
    numba.njit,
    nogil=True,
    # What lets loops vectorise, without the flags that assume there are no infinities.
    fastmath={"contract", "reassoc", "nsz"},
    error_model="numpy",
    no_cfunc_wrapper=True,
)


@cache
def _source_digest() -> int:
    """A number that changes with any file of the layers that have compiled code."""
    package = Path(__file__).parents[1]
    sources = sorted([*package.glob("_kernels/*.py"), *package.glob("_solvers/*.py")])
    return zlib.crc32(b"".join(path.read_bytes() for path in sources))


def jit(function: Callable) -> Callable:
    """Compile on first call, release the GIL, and cache the code on disk."""
    # Numba renews its cache only when a function's own file changes, and would keep
    # stale copies of what it calls in other files. The cache is keyed by this name.
    function.__qualname__ += f"_{_source_digest():08x}"
    try:
        return _compile(cache=True)(function)
    except RuntimeError:  # no folder is writable, so each process compiles anew
        return _compile(cache=False)(function)


def inlined(function: Callable) -> Callable:
    """Compile as part of the one function that calls it. Every level costs compile time."""
    return _compile(inline="always")(function)
