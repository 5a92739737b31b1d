"""A walk over C, gamma and epsilon that goes on while the score improves.

Each value is its start times a power of two, and a *point* holds those powers. For every gamma
and epsilon that it visits, the walk follows a short path of C, whose points share their work.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from skkernel._typing import Array

# In powers of two: a step, and the furthest that the walk goes from the data's own scales.
_STEP, _REACH = 2, 24
# A tie may be a plateau, on which the model is still a constant. It is crossed for so far.
_PLATEAU = 8
# Scores are near a tie within this share of the standard error of their mean.
_TIE = 0.05
# A place is hopeless if it loses each of its first folds, by so many standard errors on average.
_FIRST_FOLDS, _HOPELESS = 2, 1.0


class Point(NamedTuple):
    C: int = 0
    gamma: int = 0
    epsilon: int = 0

    def moved(self, axis: str, steps: int) -> Point:
        return self._replace(**{axis: getattr(self, axis) + steps})


def mean_score(scores: Array) -> float:
    """Over the splits that have one."""
    known = scores[np.isfinite(scores)]
    return float(known.mean()) if len(known) else -np.inf


def tie_margin(scores: Array) -> float:
    known = scores[np.isfinite(scores)]
    return _TIE * float(known.std()) / len(known) ** 0.5 + 1e-12 if len(known) else 0.0


class Walk:
    """`score` gives the scores of some points on some splits. Only the `axes` may move."""

    def __init__(
        self, score: Callable[[list[Point], range], Array], n_splits: int, axes: Iterable[str]
    ) -> None:
        self.score, self.n_splits, self.axes = score, n_splits, set(axes)
        #: The points that were scored on every split.
        self.scores: dict[Point, Array] = {}
        #: The axes on which the score still rose at the end of the walk's reach.
        self.at_limit: set[str] = set()

    def run(self, start: Point, steps: Iterable[int] = (_STEP, 1)) -> Point:
        """The best point. It walks in each of the `steps`, and one means a last look around."""
        best = start
        for step in steps:
            best = self._along_C(best, step)
            for axis in "gamma", "epsilon":
                if axis in self.axes and (step > 1 or axis == "gamma"):
                    best = self._along(axis, best, step)
        return best

    def _beats(self, point: Point, other: Point) -> bool:
        mine, theirs = self.scores[point], self.scores[other]
        return mean_score(mine) > mean_score(theirs) + tie_margin(theirs)

    def _along(self, axis: str, start: Point, step: int) -> Point:
        best = start
        for direction in -step, step:
            last = best
            while abs(getattr(last, axis) + direction) <= _REACH:
                # A wider kernel has smaller values to tell rows apart, and needs a larger C.
                near = last.moved(axis, direction)
                near = near.moved("C", -direction // 2 * (axis == "gamma" and "C" in self.axes))
                if self._is_hopeless(self._window(near, _STEP), best):
                    break
                last = self._along_C(near, _STEP)
                if self._beats(last, best):
                    best = last
                elif (
                    not self._is_flat([last, best])
                    or abs(getattr(last, axis) - getattr(best, axis)) >= _PLATEAU / 2
                ):
                    break
                if step == 1:
                    break
            else:
                self.at_limit |= {axis} if last == best else set()
            if best != start:
                break
        return best

    def _window(self, centre: Point, step: int) -> list[Point]:
        return [
            centre.moved("C", steps) for steps in ((-step, 0, step) if "C" in self.axes else (0,))
        ]

    def _along_C(self, centre: Point, step: int) -> Point:
        """Follow C from `centre` until the score turns."""
        path = self._window(centre, step)
        while True:
            self._evaluate(path)
            best = max(path, key=lambda point: mean_score(self.scores[point]))
            if len(path) == 1 or step == 1:
                return best
            if self._beats(
                path[-1], max(path[:-1], key=lambda point: mean_score(self.scores[point]))
            ):
                further = path[-1].moved("C", step)
            elif self._beats(
                path[0], max(path[1:], key=lambda point: mean_score(self.scores[point]))
            ):
                further = path[0].moved("C", -step)
            elif self._is_flat(path) and path[-1].C - centre.C < _PLATEAU:
                further = path[-1].moved("C", 2 * step)
            else:
                return centre if self._is_flat(path) else best
            if abs(further.C) > _REACH:
                self.at_limit |= set() if self._is_flat(path) else {"C"}
                return best
            path = sorted([*path, further])

    def _is_flat(self, points: list[Point]) -> bool:
        return all(np.array_equal(self.scores[point], self.scores[points[0]]) for point in points)

    def _evaluate(self, points: list[Point]) -> None:
        if new := [point for point in points if point not in self.scores]:
            self.scores |= zip(new, self.score(new, range(self.n_splits)), strict=True)

    def _is_hopeless(self, points: list[Point], best: Point) -> bool:
        """By their first folds. One more value of C would not save a path that has not turned."""
        if self.n_splits <= _FIRST_FOLDS or any(point in self.scores for point in points):
            return False
        behind = self.scores[best][:_FIRST_FOLDS] - self.score(points, range(_FIRST_FOLDS))
        lags = behind.mean(axis=1)
        closest = int(lags.argmin())
        further_gain = np.abs(lags[closest] - lags[len(lags) // 2])
        margin = _HOPELESS * tie_margin(self.scores[best]) / _TIE
        return bool((behind[closest] > 0).all() and lags[closest] - further_gain > margin)
