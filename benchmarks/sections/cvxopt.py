"""The interior-point solver."""

import math
from collections.abc import Iterator

from benchmarks import peers
from benchmarks.bench import Bench, duel
from benchmarks.quality import dual_objective, gap, hinge_objective
from benchmarks.report import Ratio, Seconds, at_least, at_most, highest, lowest, table
from benchmarks.timing import trial
from skkernel import KernelSVC

UNSCALED = {"pima": 100, "breast_cancer": 100, "german_credit": 1}  # The values of C.


def run(bench: Bench) -> Iterator[str]:
    yield from textbook(bench)
    yield from unscaled(bench)


def textbook(bench: Bench) -> Iterator[str]:
    rows = []
    for whole in bench.problems(["spam"]):
        for kernel in ("rbf", "linear"):
            problem = whole.sample(2000).with_params(kernel=kernel)
            model = KernelSVC(solver="cvxopt", **problem.params)
            ours = trial(model, problem, dual_objective)
            qp = bench.peer(peers.TextbookQP(problem), problem, dual_objective)
            row = problem.heading | {"kernel": kernel}
            rows.append(row | duel(ours, {"qp": qp}, dual_objective))
    yield table(rows, 'solver="cvxopt" against the textbook qp call')
    yield table([at_least("vs qp, worst", lowest(rows, "vs qp"), Ratio(10))])


def unscaled(bench: Bench) -> Iterator[str]:
    rows = []
    for name, C in UNSCALED.items():
        recipe = {"scaling": "none", "params": {"kernel": "linear", "C": C}}
        for problem in bench.problems([name], all_rows=True, **recipe):
            ours = trial(KernelSVC(**problem.params), problem, hinge_objective, gap)
            limit = min(max(10, math.ceil(110 * ours.fit)), 110)  # Enough to show 100×.
            svc = bench.peer(peers.svc(problem), problem, hinge_objective, limit=limit)
            row = problem.heading | {"C": C} | duel(ours, {"SVC": svc}, hinge_objective)
            rows.append(row | {"duality gap": ours[gap]})
    yield table(rows, "The default solver with a linear kernel on unscaled data")
    slowest = highest([row["ours"] for row in rows])
    targets = [
        at_most("fit, slowest", slowest, Seconds(1)),
        at_least("vs SVC, worst", lowest(rows, "vs SVC"), Ratio(100)),
    ]
    yield table(targets)
