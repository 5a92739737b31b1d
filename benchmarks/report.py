"""Figures and their Markdown tables.

NaN means "not measured" throughout. It passes through ratios and means, and a
column with nothing else in it is left out.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Row = dict[str, Any]


class Seconds(float):
    def __str__(self) -> str:
        return f"{digits(self)} s" if self >= 1 else f"{digits(1e3 * self)} ms"


class Ratio(float):
    def __str__(self) -> str:
        return f"{digits(self)}×"


class Megabytes(float):
    def __str__(self) -> str:
        return f"{digits(self)} MB"


class LowerBound(float):
    """Marks a figure that comes from a run stopped at its time limit."""

    def __str__(self) -> str:
        return f"over {super().__str__()}"


class OverSeconds(LowerBound, Seconds):
    pass


class OverRatio(LowerBound, Ratio):
    pass


def digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def ratio(top: float, bottom: float) -> Ratio:
    return (OverRatio if isinstance(top, LowerBound) else Ratio)(top / bottom)


def mean(rows: Sequence[Row], column: str) -> Ratio:
    """The geometric mean of a column of ratios."""
    values = [row[column] for row in rows] or [math.nan]
    bound = any(isinstance(value, LowerBound) for value in values)
    return (OverRatio if bound else Ratio)(np.exp(np.mean(np.log(values))))


def lowest(rows: Sequence[Row], column: str) -> float:
    values = (row[column] for row in rows if not missing(row[column]))
    return min(values, default=math.nan)


def highest(values: Sequence[float]) -> float:
    return max(values, default=math.nan)


def figure(what: str, value: float) -> Row:
    """A row of a summary, unless the value was not measured."""
    return {} if missing(value) else {"figure": what, "measured": value}


def missing(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)


def cell(value: Any) -> str:
    if missing(value):
        return "-"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, Seconds | Ratio | Megabytes) or not isinstance(value, float):
        return str(value)
    size = abs(value)  # Gaps, then scores, then objectives.
    return format(value, ".2g" if size < 0.005 else ".5g" if size < 10 else ",.7g")


def table(rows: Sequence[Row], title: str = "") -> str:
    """A Markdown table, or nothing if there are no rows."""
    rows = [row for row in rows if row]
    if not rows:
        return ""
    names = [name for name in rows[0] if not all(missing(row[name]) for row in rows)]
    lines = [names, ["---"] * len(names)]
    lines += [[cell(row[name]) for name in names] for row in rows]
    heading = f"### {title}\n\n" if title else ""
    return heading + "\n".join(f"| {' | '.join(line)} |" for line in lines)
