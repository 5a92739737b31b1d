"""Start-up costs."""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

from benchmarks.bench import Bench
from benchmarks.child import in_child
from benchmarks.data import Problem
from benchmarks.report import Seconds, figure, table
from benchmarks.timing import fit, measure, stopwatch
from skkernel import CalibratedSVC, KernelLogisticRegression, KernelSVC

TIME_IMPORT = """
import time, {baseline}
start = time.perf_counter()
import skkernel
print(time.perf_counter() - start)
"""


def run(bench: Bench) -> Iterator[str]:
    rows = [
        figure(f"import skkernel after {baseline}", import_time(baseline))
        for baseline in ("sklearn", "sklearn.svm")
    ]
    for problem in bench.problems(["spam"]):
        for estimator in (KernelSVC, CalibratedSVC, KernelLogisticRegression):
            model = estimator(**problem.params)
            with tempfile.TemporaryDirectory() as cache:
                # The first child fills the compile cache for the second.
                for state in ("empty", "warm"):
                    env = {"NUMBA_CACHE_DIR": cache}
                    extra = in_child(first_fit_extra, model, problem, env=env)
                    what = f"first {estimator.__name__}.fit, extra, {state} cache"
                    rows.append(figure(what, extra))
    yield table(rows)


def import_time(baseline: str) -> Seconds:
    # Not in_child, which would have imported much of scikit-learn already.
    command = [sys.executable, "-c", TIME_IMPORT.format(baseline=baseline)]
    runs = [float(subprocess.check_output(command)) for _ in range(3)]
    return Seconds(statistics.median(runs))


def first_fit_extra(model: Any, problem: Problem) -> Seconds:
    first = stopwatch(lambda: fit(model, problem))
    return Seconds(first - measure(lambda: fit(model, problem)))
