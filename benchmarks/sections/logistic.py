"""KernelLogisticRegression."""

from collections.abc import Iterator
from dataclasses import replace

from scipy import sparse

from benchmarks import peers
from benchmarks.bench import Bench, duel
from benchmarks.child import in_child
from benchmarks.data import Problem
from benchmarks.quality import gap, log_loss
from benchmarks.quality import logistic_objective as objective
from benchmarks.report import figure, lowest, mean, ratio, table
from benchmarks.timing import Result, footprint, trial
from skkernel import KernelLogisticRegression

PLAIN = {"params": {"C": 10}}
EQUAL_OBJECTIVE = 1 + 1e-4


def run(bench: Bench) -> Iterator[str]:
    for part in (exact, approximate, linear, many_rows):
        yield from part(bench)


def exact(bench: Bench) -> Iterator[str]:
    rows = []
    for problem in [
        *bench.problems(["spam"], all_rows=True),
        *bench.problems(["svmguide1", "satimage"], scaling="std", **PLAIN),
    ]:
        ours = trial(KernelLogisticRegression(**problem.params), problem, objective)
        process = Result()  # One-vs-rest on more classes, which is another model.
        if problem.n_classes == 2:
            process = bench.peer(peers.gaussian_process(problem), problem, objective)
        _, nystroem = bench.nystroem_peer(problem, len(problem.y), objective)
        rivals = {"Gaussian process": process, "Nystroem(n)": nystroem}
        faster = process.fit if process.fit < nystroem.fit else nystroem.fit
        rows.append(
            problem.heading | duel(ours, rivals, objective) | {"vs faster": ratio(faster, ours.fit)}
        )
    yield table(rows, "Against exact peers")
    summary = [
        figure("vs the faster exact peer, mean", mean(rows, "vs faster")),
        figure("the same, worst", lowest(rows, "vs faster")),
    ]
    yield table(summary)


def approximate(bench: Bench) -> Iterator[str]:
    rows = []
    names = "spam", "satimage", "pendigits", "letter_binary", "letter", "ijcnn1"
    for whole in bench.problems(names, scaling="std", **PLAIN):
        problem = whole.sample(20000)
        model = KernelLogisticRegression(**problem.params)
        ours = trial(model, problem, objective, log_loss)
        _, peer = bench.nystroem_peer(problem, 1000, objective, log_loss)
        rows.append(
            problem.heading
            | {"classes": problem.n_classes}
            | duel(ours, {"Nystroem": peer}, objective, log_loss)
        )
    yield table(rows, "The exact model against Nystroem(1000)")
    yield table([figure("vs Nystroem, mean", mean(rows, "vs Nystroem"))])


def linear(bench: Bench) -> Iterator[str]:
    problems = [
        *bench.problems(["spam", "letter", "ijcnn1"], scaling="std", **PLAIN),
        *bench.problems(["sms_spam"]),
    ]
    for dense in bench.problems(["a9a"], **PLAIN):
        X = sparse.csr_matrix(dense.X)
        problems += [dense, replace(dense, name=f"{dense.name}, CSR", X=X)]
    rows, summary = [], []
    for problem in problems:
        model = KernelLogisticRegression(kernel="linear", **problem.params)
        ours = trial(model, problem, objective)
        solver, peer = fastest_linear(bench, problem, ours[objective])
        row = problem.heading | duel(ours, {"peer": peer}, objective)
        rows.append(row | {"peer's solver": solver})
        what = f"our time over the peer's, {problem.name}"
        summary.append(figure(what, ratio(ours.fit, peer.fit)))
    yield table(rows, "Linear kernel against LogisticRegression, at equal objective")
    yield table(summary)


def fastest_linear(bench: Bench, problem: Problem, goal: float) -> tuple[str, Result]:
    """Give each solver the loosest `tol` that reaches `goal`, and keep the fastest."""
    solvers = list(peers.LOGISTIC_SOLVERS)
    if problem.X.shape[1] <= 1000:  # Its Hessian is quadratic in the features.
        solvers.append("newton-cholesky")
    results = {}
    for solver in solvers:
        for tol in (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8):
            model = peers.logistic(problem, solver, tol)
            reached = bench.untimed_peer(model, problem, objective)[objective]
            if reached <= goal * EQUAL_OBJECTIVE:
                results[f"{solver}, tol={tol}"] = bench.peer(model, problem, objective)
                break
    return min(results.items(), key=lambda item: item[1].fit, default=("-", Result()))


def many_rows(bench: Bench) -> Iterator[str]:
    for whole in bench.problems(["ijcnn1"], scaling="std", **PLAIN):
        problem = whole.grown(50000)
        model = KernelLogisticRegression(**problem.params)
        ours = in_child(footprint, model, problem, gap)
        row = problem.heading | {"fit": ours.fit, "duality gap": ours[gap]}
        row |= figure("peak memory of the process", ours.peak)
        yield table([row], "The exact model on 50,000 rows")
