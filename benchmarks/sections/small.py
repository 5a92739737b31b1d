"""Small problems."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks import peers
from benchmarks.bench import Bench, duel, times
from benchmarks.quality import accuracy
from benchmarks.report import Seconds, figure, highest, lowest, mean, table
from benchmarks.timing import trial
from skkernel import KernelSVC

NAMES = "iris", "wine", "breast_cancer", "sonar", "pima", "vehicle"


def run(bench: Bench) -> Iterator[str]:
    fits, predictions = [], []
    for C in (1, 100):
        for problem in bench.problems(NAMES, params={"C": C}):
            model, peer = KernelSVC(C=C), peers.svc(problem)
            ours = trial(model, problem, accuracy)
            svc = bench.peer(peer, problem, accuracy)
            row = problem.heading | {"C": C}
            fits.append(row | duel(ours, {"SVC": svc}, accuracy))

            one_row = replace(problem, X_test=problem.X_test[:1])
            ours = trial(model, one_row, predict="predict")
            svc = bench.peer(peer, one_row, predict="predict")
            predictions.append(row | times(ours.predict, {"SVC": svc.predict}))
    yield table(fits, "Fit")
    yield table(predictions, "Predict one row")
    lag = highest([Seconds(row["ours"] - row["SVC"]) for row in fits])
    summary = [
        figure("fit vs SVC, mean", mean(fits, "vs SVC")),
        figure("fit, most time behind SVC", lag),
        figure("one row vs SVC, worst", lowest(predictions, "vs SVC")),
    ]
    yield table(summary, "Summary")
