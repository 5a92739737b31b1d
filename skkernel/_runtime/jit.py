"""The one compilation decorator. Only fitting imports the modules that use it."""

from collections.abc import Callable
from functools import partial

import numba

# What lets loops vectorise, without the flags that assume there are no infinities.
_FAST_MATH = {"contract", "reassoc", "nsz"}


def jit(function: Callable) -> Callable:
    """Compile on first call, release the GIL, and cache the code on disk.

    Numba renews the cache only when a function's own file changes, so a compiled
    function must call none from another file.
    """
    compile_with = partial(
        numba.njit, nogil=True, fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True
    )
    try:
        return compile_with(cache=True)(function)
    except RuntimeError:  # no folder is writable, so each process compiles anew
        return compile_with(cache=False)(function)
