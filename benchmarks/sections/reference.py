"""Reference results and log-loss."""

from collections.abc import Iterator

from benchmarks import peers
from benchmarks.bench import Bench, scores
from benchmarks.quality import accuracy, dual_objective, log_loss, support_vectors
from benchmarks.report import Row, figure, table
from benchmarks.timing import untimed
from skkernel import CalibratedSVC, KernelSVC

LETTER = {"n_train": 15000, "scaling": "±1", "params": {"C": 16, "gamma": 4.0}}

# Problem, changes to its recipe, and what LIBSVM gives on the real data.
REFERENCES = (
    (
        "heart_scale",
        {"all_rows": True},
        {dual_objective: 100.877, support_vectors: 132, accuracy: 234 / 270},
    ),
    ("svmguide1", {}, {accuracy: 0.96875}),
    ("satimage", {}, {accuracy: 0.9130, support_vectors: 1610}),
    ("shuttle", {}, {accuracy: 0.99924}),
    ("letter", LETTER, {accuracy: 0.9772}),
)


def run(bench: Bench) -> Iterator[str]:
    yield table(list(reproduce(bench)), "LIBSVM's results")
    rows = list(log_losses(bench))
    yield table(rows, "Test log-loss of CalibratedSVC")
    yield "The peers are `CalibratedClassifierCV(SVC(), ensemble=False)` with each `method`."


def reproduce(bench: Bench) -> Iterator[Row]:
    for name, changes, expected in REFERENCES:
        for problem in bench.problems([name], test_rows=None, **changes):
            model = KernelSVC(break_ties=False, **problem.params)
            ours = untimed(model, problem, *expected)
            if not bench.data:  # Generated data has no known result, so ask LIBSVM.
                expected = untimed(peers.svc(problem), problem, *expected).quality
            for metric, value in expected.items():
                error = abs(ours[metric] / value - 1)
                yield {
                    "problem": problem.name,
                    "quantity": metric.__name__.replace("_", " "),
                    "ours": ours[metric],
                    "LIBSVM": value,
                } | figure("relative difference", error)


def log_losses(bench: Bench) -> Iterator[Row]:
    names = "vehicle", "satimage", "pendigits", "letter"
    for problem in bench.problems(names, scaling="std", params={"C": 10}):
        ours = untimed(CalibratedSVC(**problem.params), problem, log_loss)
        rivals = {
            method: bench.untimed_peer(
                peers.calibrated_svc(problem, method=method), problem, log_loss
            )
            for method in ("sigmoid", "temperature")
        }
        yield problem.heading | scores(log_loss, ours, rivals)
