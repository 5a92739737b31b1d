"""KernelAutoSearchCV."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler
from sklearn.svm import SVC

from benchmarks.bench import Bench
from benchmarks.data import Problem
from benchmarks.quality import log_loss, r2
from benchmarks.report import Row, Seconds, figure, mean, ratio, table
from benchmarks.timing import fit, stopwatch
from skkernel import (
    CalibratedSVC,
    KernelAutoSearchCV,
    KernelGridSearchCV,
    KernelLogisticRegression,
    KernelSVC,
    KernelSVR,
)

NAMES = (
    "spam",
    "satimage",
    "vehicle",
    "pima",
    "german_credit",
    "adult",
    "ijcnn1",
    "sonar",
    "svmguide1",
    "pendigits",
)
LIBSVM_GRID = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}


def run(bench: Bench) -> Iterator[str]:
    yield "Every search runs once, on five folds, with `n_jobs=2`."
    for problem in bench.problems(["spam"]):  # Starts the workers, and loads their code.
        for estimator in KernelSVC, KernelLogisticRegression, CalibratedSVC:
            fit(
                KernelGridSearchCV(estimator(), {"C": [1, 10], "tol": [1e-3, 1e-6]}, n_jobs=2),
                problem.sample(1500),
            )
    yield from against_boosting(bench)
    for estimator in KernelSVC, KernelLogisticRegression, CalibratedSVC:
        yield from against_the_grid(bench, estimator)
    yield from regression(bench)


def small_tables(bench: Bench) -> Iterator[Problem]:
    """Raw rows, shuffled: 70% or 1,500 to train on, and up to 3,000 to test on."""
    for whole in bench.problems(NAMES, scaling="none", all_rows=True, test_rows=1, params={}):
        order = np.random.default_rng(0).permutation(len(whole.y))
        train, test = np.split(order, [min(int(0.7 * len(order)), 1500)])
        test = test[:3000]
        yield replace(
            whole, X=whole.X[train], y=whole.y[train], X_test=whole.X[test], y_test=whole.y[test]
        )


def timed(search: Any, problem: Problem) -> tuple[Any, Seconds]:
    return search, stopwatch(lambda: fit(search, problem))


def summary(rows: list[Row], *columns: str) -> str:
    return table(
        [
            figure(f"{column}, mean", mean(rows, column))
            for column in columns
            if rows and column in rows[0]
        ]
    )


def against_the_grid(bench: Bench, estimator: type) -> Iterator[str]:
    rows, best = [], 1 if estimator is KernelSVC else 0
    for raw in small_tables(bench):
        problem = replace(raw, X=StandardScaler().fit_transform(raw.X))
        fit(estimator(), problem)  # Loads the compiled code, for the refit.
        ours, seconds = timed(KernelAutoSearchCV(estimator(), n_jobs=2), problem)
        scoring = None if estimator is KernelSVC else "neg_log_loss"
        grid, grid_seconds = timed(
            KernelGridSearchCV(estimator(), LIBSVM_GRID, scoring=scoring, n_jobs=2), problem
        )
        row = problem.heading | {"candidates": len(ours.cv_results_["params"]), "ours": seconds}
        row["loss over the grid's"] = ratio(best - ours.best_score_, best - grid.best_score_)
        row["vs grid"] = ratio(grid_seconds, seconds)
        if estimator is KernelSVC and not bench.skip_peers:
            row["vs SVC's grid"] = ratio(
                timed(GridSearchCV(SVC(), LIBSVM_GRID, n_jobs=2), problem)[1], seconds
            )
        rows.append(row)
    yield table(rows, f"{estimator.__name__} against LIBSVM's 110-point grid")
    yield summary(rows, "loss over the grid's", "vs grid", "vs SVC's grid")


def against_boosting(bench: Bench) -> Iterator[str]:
    rows = []
    for problem in small_tables(bench):
        pipeline = Pipeline([("scale", StandardScaler()), ("model", KernelLogisticRegression())])
        scalers = [StandardScaler(), QuantileTransformer(n_quantiles=100, random_state=0)]
        grid = {"scale": scalers, "model__kernel": ["rbf", "laplacian"]}
        ours, seconds = timed(KernelAutoSearchCV(pipeline, grid, n_jobs=2), problem)
        row = problem.heading | {"ours": seconds, "log-loss": (loss := log_loss(ours, problem))}
        if not bench.skip_peers:
            from catboost import CatBoostClassifier

            boosted, boosted_seconds = timed(
                CatBoostClassifier(verbose=0, allow_writing_files=False), problem
            )
            row["over CatBoost's"] = ratio(loss, log_loss(boosted, problem))
            row["over SVC's"] = ratio(loss, log_loss(tuned_svc(problem), problem))
            row["time over CatBoost's"] = ratio(seconds, boosted_seconds)
        rows.append(row)
    yield table(rows, "Logistic regression over two kernels and two scalers")
    yield summary(rows, "over CatBoost's", "over SVC's", "time over CatBoost's")


def tuned_svc(problem: Problem) -> Pipeline:
    scaler = StandardScaler().fit(problem.X)
    X = scaler.transform(problem.X)
    grid = {"C": np.logspace(-1, 3, 5), "gamma": np.logspace(-2, 1, 4) / X.shape[1]}
    best = GridSearchCV(SVC(), grid, n_jobs=2).fit(X, problem.y).best_estimator_
    return Pipeline(
        [
            ("scale", scaler),
            ("model", CalibratedClassifierCV(best, ensemble=False).fit(X, problem.y)),
        ]
    )


def regression(bench: Bench) -> Iterator[str]:
    for whole in bench.problems(["california"]):
        # In dollars again, as users have it.
        problem = replace(
            whole, y=115_000 * whole.y + 207_000, y_test=115_000 * whole.y_test + 207_000
        ).sample(3000)
        grid = {
            "C": 2.0 ** np.arange(15, 24, 2),
            "gamma": 2.0 ** np.arange(-6, 1),
            "epsilon": [4e3, 16e3, 64e3],
        }
        searches = {
            "ours": KernelAutoSearchCV(KernelSVR(), n_jobs=2),
            "grid": KernelGridSearchCV(KernelSVR(tol=100), grid, n_jobs=2),
        }
        rows = [
            problem.heading
            | {"search": name, "fit": timed(search, problem)[1], "R²": r2(search, problem)}
            for name, search in searches.items()
        ]
        yield table(rows, "KernelSVR against a dense grid")
