"""Grid search."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV

from benchmarks import peers
from benchmarks.bench import Bench, duel
from benchmarks.data import Problem
from benchmarks.quality import best_score
from benchmarks.report import table
from benchmarks.timing import Result, fit, trial
from skkernel import CalibratedSVC, KernelGridSearchCV, KernelLogisticRegression, KernelSVC

C_PATH = np.logspace(-1, 3, 9)
# Gamma times the number of features. The peers are slow on six classes.
WIDTHS = {"spam": [1 / 9, 1 / 3, 1, 3], "satimage": [1, 3]}
MODELS = KernelSVC, CalibratedSVC, KernelLogisticRegression
# Seconds. A peer's one run evens out the machine's swings, and so must our short ones.
SPAN = 15


def run(bench: Bench) -> Iterator[str]:
    rows = []
    for name, widths in WIDTHS.items():
        for problem in bench.problems([name], scaling="std", params={"C": 10}):
            gammas = np.divide(widths, problem.X.shape[1])
            grid = f"{len(C_PATH)} × {len(gammas)}"
            for estimator in MODELS:
                ours, plain, peer = three_searches(bench, problem, estimator, gammas)
                row = duel(ours, {"GridSearchCV": plain, "peer": peer}, best_score)
                label = f"{problem.name}, {estimator.__name__}"
                rows.append({"search": label, "grid": grid} | row)
    yield (
        "*Ours* is `KernelGridSearchCV`, and *GridSearchCV* runs the same model. The "
        "peers, under `GridSearchCV`, are `SVC`, `CalibratedClassifierCV(SVC())` and "
        "`Nystroem(1000)` with `LogisticRegression`. All use 5 folds and `n_jobs=2`. "
        "The score is accuracy for `KernelSVC` and minus log-loss for the others."
    )
    yield table(rows)


def three_searches(
    bench: Bench, problem: Problem, estimator: type, gammas: np.ndarray
) -> tuple[Result, Result, Result]:
    """Our search, our model under GridSearchCV, and the peer under GridSearchCV."""
    scoring = "accuracy" if estimator is KernelSVC else "neg_log_loss"

    def search(kind: type, model: Any, C: str = "C", gamma: str = "gamma") -> Any:
        grid = {C: 1 / C_PATH if C.endswith("alpha") else C_PATH, gamma: gammas}
        return kind(model, grid, scoring=scoring, cv=5, n_jobs=peers.N_JOBS)

    # Start the workers, and let them load our code, before any clock runs.
    fit(GridSearchCV(estimator(), {"C": [1]}, n_jobs=peers.N_JOBS), problem)
    rival = search(GridSearchCV, *peer_of(estimator, bench, problem))
    return (
        trial(search(KernelGridSearchCV, estimator()), problem, best_score, span=SPAN),
        trial(search(GridSearchCV, estimator()), problem, best_score, span=SPAN),
        bench.peer(rival, problem, best_score),
    )


def peer_of(estimator: type, bench: Bench, problem: Problem) -> tuple[Any, str, str]:
    """The peer's model, and its names for C and gamma."""
    if estimator is KernelSVC:
        return peers.svc(problem), "C", "gamma"
    if estimator is CalibratedSVC:
        model = peers.calibrated_svc(problem, n_jobs=1)  # The search has the cores.
        return model, "estimator__C", "estimator__gamma"
    solver, _ = bench.nystroem_peer(problem, 1000)
    model = peers.nystroem_logistic(problem, 1000, solver)
    return model, "logisticregression__alpha", "nystroem__gamma"
