"""Peak memory against cache_size."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.child import in_child
from benchmarks.quality import accuracy
from benchmarks.report import Megabytes, at_most, table
from benchmarks.timing import footprint
from skkernel import CalibratedSVC, KernelLogisticRegression, KernelSVC

CASES = (
    ("spam", KernelSVC, "rbf"),
    ("satimage", KernelSVC, "rbf"),
    ("spam", CalibratedSVC, "rbf"),
    ("spam", KernelLogisticRegression, "rbf"),
    ("spam", KernelLogisticRegression, "linear"),
)
SIZES = (1, 50), (10, 50), (10, 400)  # Multiple of the rows, and cache_size.
DATA_COPIES = 10  # What counts as a small multiple of the data.


def run(bench: Bench) -> Iterator[str]:
    rows = []
    for name, estimator, kernel in CASES:
        for base in bench.problems([name]):
            for multiple, cache in SIZES:
                problem = base.grown(multiple * len(base.y))
                model = estimator(kernel=kernel, cache_size=cache, **problem.params)
                ours = in_child(footprint, model, problem, accuracy)
                data = Megabytes(problem.X.nbytes / 1e6)
                allowed = Megabytes(cache * 2**20 / 1e6 + DATA_COPIES * data)
                rows.append(
                    problem.heading
                    | {"model": f"{estimator.__name__}, {kernel}"}
                    | {"data": data, "cache_size": cache}
                    | {"fit": ours.fit, "accuracy": ours[accuracy]}
                    | at_most("peak added by fit", ours.growth, allowed)
                )
    yield f"The target is `cache_size` plus {DATA_COPIES} times the data."
    yield table(rows)
