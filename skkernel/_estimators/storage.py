"""The stored form of an estimator: a public name, plain attributes and a format version."""

import copy
import sys
from abc import ABCMeta
from contextlib import suppress
from typing import Any, ClassVar

FORMAT_VERSION = 2


class _PubliclyNamed(ABCMeta):
    """Says that a public class lives in `skkernel`, which is the name that pickles must carry.

    `inspect` alone is told the private module, because it looks there for the source.
    """

    def __getattribute__(cls, name: str) -> Any:
        if name != "__module__" or sys._getframemodulename(1) == "inspect":
            return super().__getattribute__(name)
        is_public = vars(sys.modules["skkernel"]).get(cls.__name__) is cls
        return "skkernel" if is_public else super().__getattribute__(name)


class Stored(metaclass=_PubliclyNamed):
    """Pickles without the attributes in `_transient`, which are caches."""

    _transient: ClassVar[tuple[str, ...]] = ("_callback_fit_ctx", "_skl_callbacks_to_teardown")

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in self._transient}
        return state | {"_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {version}, and this "
                f"release of skkernel reads formats up to {FORMAT_VERSION}. Upgrade skkernel."
            )
        self.__dict__.update(_from_format_1(state) if version == 1 else state)


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """A callable kernel was the parameter's own object, and always got sparse matrices."""
    if kernel := state.get("_kernel"):
        state["_kernel"] = kernel | {
            "kernel": private_copy(kernel["kernel"]),
            "sparse_arrays": False,
        }
    return state


def private_copy[T](kernel: T) -> T:
    """A copy that later changes to a kernel object cannot reach, if it can be copied at all."""
    with suppress(TypeError):
        return copy.deepcopy(kernel)
    return kernel
