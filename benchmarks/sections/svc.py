"""KernelSVC on the suite."""

from collections.abc import Iterator

from benchmarks import peers
from benchmarks.bench import Bench, best, scores, times
from benchmarks.data import SUITE
from benchmarks.quality import accuracy, gap
from benchmarks.report import Row, figure, lowest, mean, ratio, table
from benchmarks.timing import trial
from skkernel import KernelSVC

BEST = "vs best peer"


def run(bench: Bench) -> Iterator[str]:
    fits, predictions = [], []
    for problem in bench.problems(SUITE):
        model = KernelSVC(**problem.params)
        ours = trial(model, problem, accuracy, gap, predict="predict")
        svc = bench.peer(peers.svc(problem), problem, accuracy, predict="predict")
        intelex = bench.intelex_peer("SVC", problem, accuracy)
        fits.append(
            problem.heading
            | race(ours.fit, svc.fit, intelex.fit)
            | scores(accuracy, ours, {"SVC": svc, "intelex": intelex})
            | {"duality gap": ours[gap]}
        )
        predictions.append(
            {"problem": problem.name, "test rows": len(problem.y_test)}
            | race(ours.predict, svc.predict, intelex.predict)
        )
    yield table(fits, "Fit")
    yield table(predictions, "Predict")
    summary = [
        figure("fit vs SVC, mean", mean(fits, "vs SVC")),
        figure("fit vs best peer, mean", mean(fits, BEST)),
        figure("fit vs best peer, worst", lowest(fits, BEST)),
        figure("predict vs SVC, mean", mean(predictions, "vs SVC")),
        figure("predict vs best peer, mean", mean(predictions, BEST)),
        figure("predict vs best peer, worst", lowest(predictions, BEST)),
    ]
    yield table(summary, "Summary")
    if bench.out and fits and not bench.skip_peers:
        from benchmarks import chart  # Only the chart needs matplotlib.

        panels = {"KernelSVC.fit": fits, "KernelSVC.predict": predictions}
        chart.draw(panels, bench.out / "speedup.png")


def race(ours: float, svc: float, intelex: float) -> Row:
    return times(ours, {"SVC": svc}) | {"intelex": intelex, BEST: ratio(best(svc, intelex), ours)}
