"""CalibratedSVC on the suite."""

from collections.abc import Iterator

from benchmarks import peers
from benchmarks.bench import Bench, duel
from benchmarks.data import SUITE
from benchmarks.quality import log_loss
from benchmarks.report import figure, mean, table
from benchmarks.timing import trial
from skkernel import CalibratedSVC


def run(bench: Bench) -> Iterator[str]:
    rows = []
    for problem in bench.problems(SUITE):
        ours = trial(CalibratedSVC(**problem.params), problem, log_loss)
        peer = bench.peer(peers.calibrated_svc(problem), problem, log_loss)
        rows.append(problem.heading | duel(ours, {"peer": peer}, log_loss))
    yield "The peer is `CalibratedClassifierCV(SVC(), ensemble=False, n_jobs=2)`."
    yield table(rows, "Fit")
    yield table([figure("fit vs peer, mean", mean(rows, "vs peer"))])
