"""Peak memory against cache_size, by rows, classes, width and type."""

import pickle
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks import generate
from benchmarks.bench import Bench
from benchmarks.child import in_child
from benchmarks.data import Problem
from benchmarks.report import Megabytes, Ratio, Row, table
from benchmarks.timing import footprint
from skkernel import CalibratedSVC, KernelLogisticRegression, KernelSVC

MODELS = KernelSVC, CalibratedSVC, KernelLogisticRegression
CACHE = 50


def run(bench: Bench) -> Iterator[str]:
    yield (
        "*Multiple* is what a fit adds beyond `cache_size`, over the size of the data in float64 "
        "plus that of the pickled model."
    )
    axes = {"Rows": by_rows(bench), "Classes": by_classes(), "Width and type": by_width()}
    for title, cases in axes.items():
        yield table([measure(model, *case) for case in cases for model in MODELS], title)


def by_rows(bench: Bench) -> Iterator[tuple[Problem, int]]:
    for base in bench.problems(["spam"]):
        grown = base.grown(10 * len(base.y))
        yield from [(base, CACHE), (grown, CACHE), (grown, 400)]


def by_classes() -> Iterator[tuple[Problem, int]]:
    for n_classes in (100, 300, 1000):
        X, y = generate.small_classes(n_classes, 20)
        yield Problem(f"{n_classes:,} classes", X, y, X, y, {}), 200


def by_width() -> Iterator[tuple[Problem, int]]:
    for shape, dtypes in {
        (300, 100_000): "int8 float16 float32 float64",
        (10_000, 1000): "int8",
    }.items():
        X, y = (
            np.random.default_rng(0).integers(3, size=shape, dtype=np.int8),
            np.arange(shape[0]) % 2,
        )
        X[:, :100] += y[:, None].astype(np.int8)
        problem = Problem("", X, y, X[:1], y[:1], {})
        for dtype in dtypes.split():
            yield (
                replace(problem, name=f"{shape[1]:,} columns of {dtype}", X=X.astype(dtype)),
                CACHE,
            )


def model_size(model: Any, problem: Problem) -> float:
    return len(pickle.dumps(model)) / 1e6


def measure(estimator: type, problem: Problem, cache: int) -> Row:
    ours = in_child(footprint, estimator(cache_size=cache, **problem.params), problem, model_size)
    data, model = Megabytes(8 * problem.X.size / 1e6), Megabytes(ours[model_size])
    return problem.heading | {
        "model": estimator.__name__,
        "cache_size": cache,
        "data": data,
        "stored model": model,
        "fit": ours.fit,
        "peak added": ours.growth,
        "multiple": Ratio(max(ours.growth - cache * 2**20 / 1e6, 0) / (data + model)),
    }
