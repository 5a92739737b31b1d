"""The compilation decorators. Only large or SVM work imports the modules that use them."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

IS_DISABLED = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]

# What lets loops vectorise, without the flags that assume there are no infinities.
_FASTMATH = {"contract", "reassoc", "nsz"}
_compile: Any = partial(
    numba.njit,
    nogil=True,
    error_model="numpy",
    no_cfunc_wrapper=True,
    # Compiled code allocates nothing. Without reference counts, it compiles far sooner.
    _nrt=False,
)


class _DispensableCache(FunctionCache):
    """A damaged file or a full disk only means compiling again."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()

    def _index_key(self, signature: Any, codegen: Any) -> tuple:
        return signature, codegen.magic_tuple()  # the name tells the code, and any closure

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):
            super().save_overload(*arguments)


@cache
def _source_digest() -> int:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return zlib.crc32(b"".join(path.read_bytes() for path in sources))


def jit[F: Callable[..., Any]](function: F, variant: str = "") -> F:
    """Compile on first call, release the GIL, and cache the code on disk.

    Closures of one function each need their own `variant`.
    """
    # Numba renews its cache only when a function's own file changes, and would keep
    # stale copies of what it calls in other files. The cache is keyed by this name.
    function.__qualname__ += f"{variant}_{_source_digest():08x}"
    compiled = _compile(function, fastmath=_FASTMATH)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles anew
        compiled._cache = _DispensableCache(function)
    return compiled


def helper[F: Callable[..., Any]](function: F, variant: str = "", reassociates: bool = True) -> F:
    """Compile for other compiled functions to call. Python cannot."""
    # The linker goes by name, and would mix up closures that different processes cached.
    function.__qualname__ += variant
    return _compile(function, no_cpython_wrapper=True, fastmath=reassociates and _FASTMATH)
