"""The one chart: speed-up on each problem of the suite."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.report import Row, missing


def draw(panels: dict[str, Sequence[Row]], path: Path) -> None:
    """One panel a table, with a bar for each of its "vs" columns."""
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    axes = figure.subplots(1, len(panels), sharex=True, sharey=True)
    for ax, (title, rows) in zip(axes, panels.items(), strict=True):
        position = np.arange(len(rows))
        for offset, column in ((-0.2, "vs SVC"), (0.2, "vs best peer")):
            ratios = [row[column] for row in rows]
            if not any(map(missing, ratios)):
                # Bars start at parity, so that a loss points left.
                widths = np.subtract(ratios, 1)
                bars = ax.barh(position + offset, widths, 0.4, left=1, label=column)
                ax.bar_label(bars, map(str, ratios), padding=2, fontsize=8)
        ax.axvline(1, color="black", linewidth=0.8)
        ax.set(title=title, xscale="log", xlabel="times faster")
        ax.set_yticks(position, [row["problem"] for row in rows])
        ax.xaxis.set_major_formatter("{x:g}×")
        ax.tick_params(which="minor", labelbottom=False)
        ax.use_sticky_edges = False
        ax.margins(x=0.15)
    axes[0].invert_yaxis()
    handles, labels = axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=2)
    figure.savefig(path, dpi=120)
