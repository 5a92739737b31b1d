"""Large data."""

from collections.abc import Iterator

import numpy as np
import psutil

from benchmarks import generate, peers
from benchmarks.bench import Bench, duel
from benchmarks.child import in_child
from benchmarks.data import Problem
from benchmarks.quality import accuracy, log_loss
from benchmarks.report import Megabytes, figure, ratio, table
from benchmarks.timing import Result, footprint, stopwatch, trial, untimed
from skkernel import KernelLogisticRegression, KernelSVC

M = 1000
LIMIT = 300
WORKER_MEMORY = 800e6
PARTITIONS, PARTITION_ROWS = 40, 100_000  # 896 MB in all.


def run(bench: Bench) -> Iterator[str]:
    for problem in bench.problems(["nonlinear"]):
        yield from million_rows(bench, problem)
        yield from svm(bench, problem.sample(200_000))
    yield from error_against_m(bench)
    for problem in bench.problems(["nonlinear"], n_train=10_000, test_rows=10_000):
        yield from on_dask(problem)


def million_rows(bench: Bench, problem: Problem) -> Iterator[str]:
    model = KernelLogisticRegression(n_components=M, **problem.params)
    tenth = problem.sample(len(problem.y) // 10)
    ours_tenth = trial(model, tenth, log_loss)
    solver, peer_tenth = bench.nystroem_peer(tenth, M, log_loss)
    ours, peer = in_child(footprint, model, problem, log_loss), Result()
    # Nystroem holds two arrays of n × m values at once.
    if psutil.virtual_memory().available > 2.1 * 8 * M * len(problem.y):
        pipeline = peers.nystroem_logistic(problem, M, solver)
        peer = bench.peer(pipeline, problem, log_loss, limit=LIMIT)
    elif not bench.skip_peers:
        yield "This machine has too little memory for Nystroem on a million rows."
    rows = [
        tenth.heading | duel(ours_tenth, {"Nystroem": peer_tenth}, log_loss),
        problem.heading | duel(ours, {"Nystroem": peer}, log_loss),
    ]
    yield table(rows, f"Logistic regression, m={M:,}")
    summary = [
        figure("vs Nystroem", ratio(peer.fit, ours.fit)),
        figure("log-loss less Nystroem's", ours[log_loss] - peer[log_loss]),
        figure("peak memory of the process", ours.peak),
        figure("time for 10× the rows", ratio(ours.fit, ours_tenth.fit)),
    ]
    yield table(summary)


def svm(bench: Bench, problem: Problem) -> Iterator[str]:
    ours = trial(KernelSVC(n_components=M, **problem.params), problem, accuracy)
    peer = bench.peer(peers.nystroem_svc(problem, M), problem, accuracy, limit=LIMIT)
    row = problem.heading | duel(ours, {"LinearSVC": peer}, accuracy)
    yield table([row], f"KernelSVC against Nystroem with LinearSVC, m={M:,}")
    summary = [
        figure("vs LinearSVC", row["vs LinearSVC"]),
        figure("accuracy less LinearSVC's", ours[accuracy] - peer[accuracy]),
    ]
    yield table(summary)


def error_against_m(bench: Bench) -> Iterator[str]:
    rows, summary = [], []
    for problem in bench.problems(["ijcnn1", "letter"], test_rows=None):
        for m in (100, 300, 1000, None):
            model = KernelLogisticRegression(n_components=m, **problem.params)
            ours, peer = untimed(model, problem, accuracy), Result()
            if m:
                pipeline = peers.nystroem_logistic(problem, m, "newton-cg")
                peer = bench.untimed_peer(pipeline, problem, accuracy)
            errors = {"ours": 1 - ours[accuracy], "Nystroem": 1 - peer[accuracy]}
            rows.append(problem.heading | {"m": m or "exact"} | errors)
            what = f"error less Nystroem's, {problem.name}, m={m}"
            summary.append(figure(what, errors["ours"] - errors["Nystroem"]))
    yield table(rows, "Test error of logistic regression against m")
    yield table(summary)


def on_dask(problem: Problem) -> Iterator[str]:
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster

    # Workers generate their own partitions, as they would read them from storage.
    draw = dask.delayed(generate.nonlinear, nout=2)
    parts = [draw(PARTITION_ROWS, seed) for seed in range(1, PARTITIONS + 1)]
    shape = PARTITION_ROWS, generate.NONLINEAR_FEATURES
    X = da.concatenate([da.from_delayed(rows, shape, float) for rows, _ in parts])
    y = da.concatenate([da.from_delayed(labels, shape[:1], int) for _, labels in parts])

    options = {"n_components": 100, "gamma": problem.gamma, "random_state": 0}
    spread = KernelLogisticRegression(**options)
    local = KernelLogisticRegression(**options)
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=int(WORKER_MEMORY),
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )
    with cluster, Client(cluster):
        spread_time = stopwatch(lambda: spread.fit(X, y))
    gathered = dask.compute(X, y)
    local_time = stopwatch(lambda: local.fit(*gathered))

    proba = [model.predict_proba(problem.X_test) for model in (spread, local)]
    same_rows = set(spread.support_) == set(local.support_)
    row = {
        "rows": len(X),
        "m": options["n_components"],
        "data": Megabytes(X.nbytes / 1e6),
        "worker limit": Megabytes(WORKER_MEMORY / 1e6),
        "Dask fit": spread_time,
        "in-memory fit": local_time,
        "same m rows": "yes" if same_rows else "**no**",
    }
    difference = np.abs(proba[0] - proba[1]).max()
    yield table([row], "Logistic regression on two Dask workers")
    yield table([figure("largest difference in probability", difference)])
