"""The options of a run, and the ways that sections get problems and run peers."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.child import in_child
from benchmarks.data import Problem, load
from benchmarks.quality import Metric
from benchmarks.report import OverSeconds, Row, ratio
from benchmarks.timing import Result, settle, trial, untimed


@dataclass(frozen=True)
class Bench:
    data: Path | None = None
    intelex: str | None = None
    only: Sequence[str] = ()
    out: Path | None = None
    skip_peers: bool = False

    def problems(self, names: Iterable[str], **changes: Any) -> Iterator[Problem]:
        """Load those of `names` that this run includes."""
        for name in names:
            if not self.only or name in self.only:
                yield load(name, self.data, **changes)

    def peer(
        self,
        model: Any,
        problem: Problem,
        *metrics: Metric,
        predict: str | None = None,
        limit: int = 0,
    ) -> Result:
        """Time a peer. With a `limit` in seconds, in a child that can be stopped."""
        if self.skip_peers:
            return Result()
        run = partial(trial, model, problem, *metrics, predict=predict, limit=limit)
        if not limit:
            return run()
        settle()
        try:
            return in_child(run)
        except TimeoutError:
            return Result(OverSeconds(limit))

    def untimed_peer(self, model: Any, problem: Problem, *metrics: Metric) -> Result:
        return Result() if self.skip_peers else untimed(model, problem, *metrics)

    def intelex_peer(self, estimator: str, problem: Problem, metric: Metric) -> Result:
        if self.skip_peers or not self.intelex:
            return Result()
        settle()
        call = peers.intelex_trial, estimator, problem, metric
        return in_child(*call, python=self.intelex)

    def nystroem_peer(self, problem: Problem, m: int, *metrics: Metric) -> tuple[str, Result]:
        """Nystroem and LogisticRegression: the faster solver, and its result."""
        results = {}
        for solver in peers.LOGISTIC_SOLVERS:
            model = peers.nystroem_logistic(problem, m, solver)
            results[solver] = self.peer(model, problem, *metrics)
        return min(results.items(), key=lambda item: item[1].fit)


def times(ours: float, rivals: dict[str, float]) -> Row:
    """Table columns: our time, then each peer's time and its ratio to ours."""
    row = {"ours": ours}
    for name, seconds in rivals.items():
        row |= {name: seconds, f"vs {name}": ratio(seconds, ours)}
    return row


def scores(metric: Metric, ours: Result, rivals: dict[str, Result]) -> Row:
    """Table columns: one metric for us and for each peer."""
    label = metric.__name__.replace("_", " ")
    everyone = {"ours": ours} | rivals
    return {f"{label}, {name}": result[metric] for name, result in everyone.items()}


def best(*seconds: float) -> float:
    """The fastest time, which is unknown if any contestant did not run."""
    return math.nan if any(map(math.isnan, seconds)) else min(seconds)


def duel(ours: Result, rivals: dict[str, Result], *metrics: Metric) -> Row:
    """Table columns: fit times, with quality beside them."""
    row = times(ours.fit, {name: result.fit for name, result in rivals.items()})
    for metric in metrics:
        row |= scores(metric, ours, rivals)
    return row
