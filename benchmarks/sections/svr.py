"""KernelSVR."""

from collections.abc import Iterator

from benchmarks import peers
from benchmarks.bench import Bench, best, duel
from benchmarks.quality import gap, r2
from benchmarks.report import figure, mean, ratio, table
from benchmarks.timing import trial
from skkernel import KernelSVR


def run(bench: Bench) -> Iterator[str]:
    rows = []
    for problem in bench.problems(["abalone", "california", "casp"]):
        ours = trial(KernelSVR(**problem.params), problem, r2, gap)
        svr = bench.peer(peers.svr(problem), problem, r2)
        intelex = bench.intelex_peer("SVR", problem, r2)
        rows.append(
            problem.heading
            | duel(ours, {"SVR": svr, "intelex": intelex}, r2)
            | {"duality gap": ours[gap]}
            | {"vs best peer": ratio(best(svr.fit, intelex.fit), ours.fit)}
        )
    yield "Features and summary are standardised, with C=1 and epsilon=0.1."
    yield table(rows, "Fit")
    summary = figure("fit vs best peer, mean", mean(rows, "vs best peer"))
    yield table([summary])
