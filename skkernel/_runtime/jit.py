"""The one compilation decorator. Only fitting imports the modules that use it."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import numba

Function = TypeVar("Function", bound=Callable)

# What lets loops vectorise, without the flags that assume there are no infinities.
_FAST_MATH = {"contract", "reassoc", "nsz"}


def jit(function: Function) -> Function:
    """Compile on first call, release the GIL, and cache the code on disk."""
    compiled = numba.njit(
        function,
        nogil=True,
        fastmath=_FAST_MATH,
        error_model="numpy",
        no_cfunc_wrapper=True,
    )
    # Numba raises where no folder is writable; each process then compiles anew.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled
