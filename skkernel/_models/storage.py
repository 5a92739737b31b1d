"""The stored form of an estimator: plain attributes and a format version."""

from typing import Any

FORMAT_VERSION = 1


class Stored:
    """Pickles without the attributes in `_transient`, which are caches."""

    _transient: tuple[str, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in self._transient}
        return state | {"_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state["_format_version"]
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was stored in format {version}, and this "
                f"release of skkernel reads formats up to {FORMAT_VERSION}. Upgrade skkernel."
            )
        vars(self).update(state)
        del vars(self)["_format_version"]
