"""Other kernels, parameters and inputs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from threadpoolctl import threadpool_limits

from benchmarks import generate, peers
from benchmarks.bench import Bench, scores
from benchmarks.data import Problem
from benchmarks.quality import Metric, accuracy, log_loss
from benchmarks.report import Row, figure, lowest, ratio, table
from benchmarks.timing import Result, trial
from skkernel import CalibratedSVC, KernelSVC

NAMES = "spam", "satimage"
LIMIT = 120


def run(bench: Bench) -> Iterator[str]:
    rows = []
    for base in bench.problems(NAMES, scaling="std", params={"C": 10}):
        for label, problem in vary(base).items():
            rows.append(compare(bench, label, problem))
        with threadpool_limits(1):
            rows.append(compare(bench, "one thread", base))
    chi2 = {"C": 10, "kernel": "chi2"}  # It takes no negative features.
    for problem in bench.problems(NAMES, scaling="0-1", params=chi2):
        rows.append(compare(bench, "chi2", problem.with_params(gamma=1.0)))
    for problem in bench.problems(["sector"], test_rows=500):
        rows.append(compare(bench, "105 classes, CSR", problem))
    for n_classes, kernel in product((100, 300), ("rbf", "linear")):
        X, y = generate.small_classes(n_classes, 128)
        problem = Problem("small classes", X, y, X[::10], y[::10], {"C": 1, "kernel": kernel})
        rows.append(compare(bench, f"{n_classes} classes, {kernel}", problem))
    yield table(rows, "KernelSVC against SVC")

    probabilities = list(many_classes(bench))
    yield table(probabilities, "predict_proba against CalibratedClassifierCV")
    rows += probabilities
    summary = [
        figure(f"{step} vs peer, worst", lowest(rows, f"{step} vs peer"))
        for step in ("fit", "predict")
    ]
    yield table(summary, "Summary")


def vary(base: Problem) -> dict[str, Problem]:
    X, X_test, gamma = base.X, base.X_test, base.gamma
    kernels = "linear", "poly", "sigmoid", "laplacian", "cosine"
    weights = np.random.default_rng(0).uniform(0.2, 2, len(base.y))
    return {kernel: base.with_params(kernel=kernel) for kernel in kernels} | {
        "precomputed": replace(
            base.with_params(kernel="precomputed"),
            X=rbf_kernel(X, X, gamma),
            X_test=rbf_kernel(X_test, X, gamma),
        ),
        "gamma × 10": base.with_params(gamma=gamma * 10),
        "gamma / 10": base.with_params(gamma=gamma / 10),
        "C=0.01": base.with_params(C=0.01),
        "C=10,000": base.with_params(C=10_000),
        "float32": replace(base, X=np.float32(X), X_test=np.float32(X_test)),
        "weights": replace(base, weights=weights),
    }


def compare(bench: Bench, label: str, problem: Problem) -> Row:
    ours = trial(KernelSVC(**problem.params), problem, accuracy, predict="predict")
    may_crawl = problem.params["C"] > 1000 or problem.n_classes > 100
    limit = LIMIT if may_crawl else 0
    model = peers.svc(problem)
    svc = bench.peer(model, problem, accuracy, predict="predict", limit=limit)
    return columns(problem, label, ours, svc, accuracy)


def many_classes(bench: Bench) -> Iterator[Row]:
    # Prediction is the point here, so samples keep the peer's six fits short.
    for name, rows, test_rows in (("letter", 8000, 2000), ("sector", 1500, 500)):
        for whole in bench.problems([name], test_rows=test_rows):
            problem = whole.sample(rows)
            model, rival = (CalibratedSVC(**problem.params), peers.calibrated_svc(problem))
            ours = trial(model, problem, log_loss, predict="predict_proba")
            peer = bench.peer(rival, problem, log_loss, predict="predict_proba")
            label = f"{problem.n_classes} classes"
            yield columns(problem, label, ours, peer, log_loss)


def columns(problem: Problem, label: str, ours: Result, peer: Result, metric: Metric) -> Row:
    row = problem.heading | {"variation": label}
    for step in ("fit", "predict"):
        our_time, peer_time = getattr(ours, step), getattr(peer, step)
        row[f"{step}, ours"], row[f"{step}, peer"] = our_time, peer_time
        row[f"{step} vs peer"] = ratio(peer_time, our_time)
    return row | scores(metric, ours, {"peer": peer})
