"""matplotlib on first use, and text that it shows as the user wrote it."""

from __future__ import annotations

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
    # Before 3.10, matplotlib drops an entry whose label starts with an underscore.
    artists = [artist for artist, _ in entries]
    options: dict[str, Any] = {"loc": location, "fontsize": "small"}
    legend = ax.legend(artists, [" "] * len(artists), **options)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(literal(label))
