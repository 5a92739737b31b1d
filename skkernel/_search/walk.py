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
# A gain below this share of the first score is none.
_NEGLIGIBLE = 1e-4
# A place is hopeless if it loses each of so many folds.
_FIRST_FOLDS = 2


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

    def run(self, start: Point) -> Point:
        """The best point."""
        best = self._along_C(start)
        for axis in "gamma", "epsilon":
            if axis in self.axes:
                best = self._along(axis, best)
        return best

    def refine(self, best: Point) -> None:
        """Try half a step from `best`, towards its better neighbour in C and in gamma."""
        halfway = []
        for axis in sorted(self.axes - {"epsilon"}):
            near = [p for p in self.scores if abs(getattr(p, axis) - getattr(best, axis)) == _STEP]
            near = [
                p
                for p in near
                if p.epsilon == best.epsilon and (axis == "gamma" or p.gamma == best.gamma)
            ]
            if near and not self._is_flat([best, *near]):
                neighbour = max(near, key=self._mean)
                halfway.append(Point(*((a + b) // 2 for a, b in zip(best, neighbour, strict=True))))
        self._evaluate(halfway)

    def _mean(self, point: Point) -> float:
        return mean_score(self.scores[point])

    def _beats(self, point: Point, other: Point) -> bool:
        mine, theirs = self.scores[point], self.scores[other]
        # On separable data the loss falls for ever, and so does its standard error.
        first = next(iter(self.scores.values()))
        least_gain = tie_margin(first) / 2 + _NEGLIGIBLE * np.abs(first[np.isfinite(first)]).max(
            initial=0
        )
        return mean_score(mine) > mean_score(theirs) + max(tie_margin(theirs), least_gain)

    def _along(self, axis: str, start: Point) -> Point:
        best = start
        for direction in -_STEP, _STEP:
            last = best
            while abs(getattr(last, axis) + direction) <= _REACH:
                near = last.moved(axis, direction)
                if axis == "gamma" and "C" in self.axes:
                    # A wide kernel is nearly linear in gamma, so C must make up for it.
                    near = near.moved("C", _STEP if direction < 0 else 0)
                if self._is_hopeless(self._window(near), best):
                    break
                last = self._along_C(near)
                distance = abs(getattr(last, axis) - getattr(best, axis))
                if self._beats(last, best):
                    best = last
                elif not self._is_flat([last, best]) or distance >= _PLATEAU / 2:
                    break
            else:
                self.at_limit |= {axis} if last == best else set()
            if best != start:
                break
        return best

    def _window(self, centre: Point) -> list[Point]:
        return [
            centre.moved("C", steps) for steps in ((-_STEP, 0, _STEP) if "C" in self.axes else (0,))
        ]

    def _along_C(self, centre: Point) -> Point:
        """Follow C from `centre` until the score turns."""
        path = self._window(centre)
        self._evaluate(path)
        while len(path) > 1:
            if self._beats(path[-1], max(path[:-1], key=self._mean)):
                further = path[-1].moved("C", _STEP)
            elif self._beats(path[0], max(path[1:], key=self._mean)):
                further = path[0].moved("C", -_STEP)
            elif not self._is_flat(path):
                break
            elif path[-1].C - centre.C < _PLATEAU:
                further = path[-1].moved("C", 2 * _STEP)
            else:
                return centre
            if abs(further.C) > _REACH:
                self.at_limit |= set() if self._is_flat(path) else {"C"}
                break
            self._evaluate([further])
            path = sorted([*path, further])
        return max(path, key=self._mean)

    def _is_flat(self, points: list[Point]) -> bool:
        return all(np.array_equal(self.scores[point], self.scores[points[0]]) for point in points)

    def _evaluate(self, points: list[Point]) -> None:
        if new := [point for point in points if point not in self.scores]:
            self.scores |= zip(new, self.score(new, range(self.n_splits)), strict=True)

    def _is_hopeless(self, points: list[Point], best: Point) -> bool:
        """Whether they lose their first folds, by more than one more value of C could make up."""
        if self.n_splits <= _FIRST_FOLDS or any(point in self.scores for point in points):
            return False
        behind = self.scores[best][:_FIRST_FOLDS] - self.score(points, range(_FIRST_FOLDS))
        lags = behind.mean(axis=1)
        closest = int(lags.argmin())
        further_gain = np.abs(lags[closest] - lags[len(lags) // 2])
        return bool((behind[closest] > 0).all() and lags[closest] > further_gain / 2)
