"""The one way that time and memory are measured."""

import math
import re
import signal
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from benchmarks.data import Problem
from benchmarks.quality import Metric
from benchmarks.report import Megabytes, Seconds

ONE_RUN_OVER = 10.0  # Seconds. Beside a run this long, warming up changes nothing.


@dataclass(frozen=True)
class Result:
    """One contestant on one problem. `result[metric]` gives its quality."""

    fit: float = math.nan
    predict: float = math.nan
    quality: dict[Metric, float] = field(default_factory=dict)
    peak: float = math.nan  # Resident memory of the whole process.
    growth: float = math.nan  # The part of the peak that the fit added.

    def __getitem__(self, metric: Metric) -> float:
        return self.quality.get(metric, math.nan)


def trial(
    model: Any,
    problem: Problem,
    *metrics: Metric,
    predict: str | None = None,
    limit: int = 0,
    span: float = 0,
) -> Result:
    """Time `fit` and the method named by `predict`, then score the model.

    A fit that lasts `limit` seconds ends the process, so give one only in a child.
    """
    fit_time = measure(lambda: fit(model, problem), limit, span)
    predict_time = math.nan
    if predict:
        predict_time = measure(lambda: getattr(model, predict)(problem.X_test))
    return Result(fit_time, predict_time, score(model, problem, *metrics))


def untimed(model: Any, problem: Problem, *metrics: Metric) -> Result:
    """Fit once, where only the answer matters."""
    return Result(quality=score(fit(model, problem), problem, *metrics))


def footprint(model: Any, problem: Problem, *metrics: Metric) -> Result:
    """The time and peak memory of one fit. Call it in a child, on Linux."""
    few = np.flatnonzero(np.isin(problem.y, np.unique(problem.y)[:3]))
    few = few[:: len(few) // 1500 + 1]
    clone(model).fit(problem.X[few, :50], problem.y[few])  # Loads what is imported on first use.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = peak_memory()
    seconds = stopwatch(lambda: fit(model, problem))
    peak = peak_memory()
    quality = score(model, problem, *metrics)
    return Result(seconds, quality=quality, peak=peak, growth=Megabytes(peak - before))


def fit(model: Any, problem: Problem) -> Any:
    if problem.weights is None:
        return model.fit(problem.X, problem.y)
    return model.fit(problem.X, problem.y, sample_weight=problem.weights)


def score(model: Any, problem: Problem, *metrics: Metric) -> dict[Metric, float]:
    return {metric: metric(model, problem) for metric in metrics}


def measure(call: Callable[[], object], limit: int = 0, span: float = 0) -> Seconds:
    """The median time of `call` after a warm-up. Slow calls repeat less, down to `span` seconds."""
    settle()
    first = stopwatch(call, limit)
    if first > ONE_RUN_OVER:
        return first
    times: list[float] = []
    while sum(times) < max(0.2 if len(times) >= 3 else 2.0, span):
        times.append(stopwatch(call))
    return Seconds(statistics.median(times))


def stopwatch(call: Callable[[], object], limit: int = 0) -> Seconds:
    signal.alarm(limit)  # Unlike a Python handler, the default one stops C code too.
    start = time.perf_counter()
    call()
    seconds = time.perf_counter() - start
    signal.alarm(0)
    return Seconds(seconds)


def settle() -> None:
    """Wait, for at most 2 s, until the last contestant's threads stop spinning."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.002:
            return


def peak_memory() -> Megabytes:
    # getrusage would report the parent's peak, which a child inherits.
    status = Path("/proc/self/status").read_text()
    return Megabytes(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6)
