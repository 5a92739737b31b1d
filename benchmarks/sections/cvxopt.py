"""The interior-point solver."""

import math
from collections.abc import Iterator

from benchmarks import peers
from benchmarks.bench import Bench, duel
from benchmarks.quality import dual_objective, gap, hinge_objective
from benchmarks.report import figure, highest, lowest, table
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
    yield table([figure("vs qp, worst", lowest(rows, "vs qp"))])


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
    summary = [
        figure("fit, slowest", slowest),
        figure("vs SVC, worst", lowest(rows, "vs SVC")),
    ]
    yield table(summary)
