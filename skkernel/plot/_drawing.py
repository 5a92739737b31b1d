"""matplotlib on first use, and text that it shows as the user wrote it."""

from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def pyplot() -> ModuleType:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "skkernel.plot needs matplotlib, which the extra skkernel[plot] installs. "
            "Run: pip install matplotlib"
        ) from error
    return plt


def axes_or_new(ax: Axes | None) -> Axes:
    return pyplot().subplots(layout="constrained")[1] if ax is None else ax


def literal(value: object) -> str:
    """Text in which a pair of dollar signs is not a formula."""
    return str(value).replace("$", r"\$")


def add_legend(ax: Axes, entries: list[tuple[Any, object]], location: str) -> None:
    """A legend of (artist, label) entries."""
    artists, labels = zip(*entries, strict=True)
    options: dict[str, Any] = {"loc": location, "fontsize": "small"}
    ax.legend(artists, list(map(literal, labels)), **options)
