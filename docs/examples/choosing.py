"""The tables and figures of docs/choosing.md. Needs the `plot` extra.

Usage: python docs/examples/choosing.py OUTPUT_FOLDER
"""

import argparse
import pickle
from pathlib import Path
from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
from sklearn.base import clone
from sklearn.calibration import calibration_curve
from sklearn.datasets import load_breast_cancer, load_digits, make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from skkernel import CalibratedSVC, KernelGridSearchCV, KernelLogisticRegression, KernelSVC

FOLDS = 3
REPEATS = 5
TEST_ROWS = 4000

RBF = {"C": [1, 10, 100, 1000], "gamma": [0.03, 0.2, 1, 5]}
MODELS = [
    (KernelLogisticRegression(), RBF),
    (CalibratedSVC(), RBF),
    (KernelSVC(), RBF),
    (SVC(), RBF),
    (LogisticRegression(max_iter=1000), {"alpha": [10, 1, 0.1, 0.01, 0.001]}),
    (
        HistGradientBoostingClassifier(random_state=0),
        {"max_iter": [30, 100], "max_leaf_nodes": [4, 31]},
    ),
    (KNeighborsClassifier(), {"n_neighbors": [1, 3, 7, 15, 31, 63]}),
    (GaussianNB(), {"var_smoothing": [1e-6, 1e-3, 1e-2, 0.1, 1, 10]}),
]
# The claims are about the loss, so both losses get the same kernel and the same grid.
LOSSES = {"SVM": KernelSVC, "logistic": KernelLogisticRegression}
GRIDS = {
    "linear": {"C": [0.001, 0.01, 0.1, 1, 10]},
    "rbf": {"C": [0.1, 1, 10, 100], "gamma": [0.03, 0.3]},
}


def print_table(title, header, rows):
    print(f"\n{title}\n")
    for cells in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, cells)) + " |")


def timed(call, *arguments):
    """The least of three times, in milliseconds."""
    times = []
    for _ in range(3):
        start = perf_counter()
        call(*arguments)
        times.append(perf_counter() - start)
    return 1000 * min(times)


def tune(model, grid, X, y, metrics=("accuracy",)):
    """For each metric, the fitted model that cross-validation chooses for it."""
    search = KernelGridSearchCV(model, grid, scoring=metrics, refit=False, cv=FOLDS)
    results = search.fit(X, y).cv_results_
    winners = [results["params"][results[f"rank_test_{m}"].argmin()] for m in metrics]
    return [clone(model).set_params(**params).fit(X, y) for params in winners]


def draw_reliability(ax, model, X, y):
    """Every class's predicted probability against how often that class is right."""
    observed, predicted = calibration_curve(
        (y[:, None] == model.classes_).ravel(),
        model.predict_proba(X).ravel().clip(0, 1),
        n_bins=7,
        strategy="uniform",
    )
    ax.plot(predicted, observed, "o-", ms=3, label=type(model[-1]).__name__)


def compare_models(folder):
    clusters = make_classification(
        5200, 10, n_informative=6, n_clusters_per_class=4, flip_y=0.05, random_state=0
    )
    problems = {
        "Breast cancer": (load_breast_cancer(return_X_y=True), 284),
        "Digits": (load_digits(return_X_y=True), 600),
        "Noisy clusters": (clusters, 1200),
    }
    figure, axes = plt.subplots(1, 3, figsize=(11, 4.2), sharey=True)
    for ax, (name, (data, n_rows)) in zip(axes, problems.items(), strict=True):
        X, X_test, y, y_test = train_test_split(
            *data, train_size=n_rows, stratify=data[1], random_state=0
        )
        rows = []
        for model, grid in MODELS:
            best, *probabilistic = tune(
                Pipeline([("scale", MinMaxScaler()), ("model", model)]),
                {f"model__{key}": values for key, values in grid.items()},
                X,
                y,
                ["accuracy"] + ["neg_log_loss"] * hasattr(model, "predict_proba"),
            )
            loss = "–"
            for tuned in probabilistic:
                loss = f"{log_loss(y_test, tuned.predict_proba(X_test)):.3f}"
                draw_reliability(ax, tuned, X_test, y_test)
            fit, predict = timed(best.fit, X, y), timed(best.predict, X_test)
            accuracy, size = best.score(X_test, y_test), len(pickle.dumps(best)) / 1000
            numbers = f"{accuracy:.3f} {loss} {size:.0f} {fit:.1f} {predict:.1f}"
            rows.append([f"`{type(model).__name__}`", *numbers.split()])
        print_table(
            f"{name}: {len(y)} rows to train on, {len(y_test)} to test on",
            ["model", "accuracy", "log-loss", "size, kB", "fit, ms", "predict, ms"],
            rows,
        )
        ax.plot([0, 1], [0, 1], "k:", lw=1)
        ax.set(title=name, xlabel="predicted probability")
    axes[0].set_ylabel("observed frequency")
    figure.legend(handles=ax.lines[:-1], loc="outside lower center", ncols=5)
    figure.savefig(folder / "reliability.png")


def gaussians(rng, n_rows, n_features=2, distance=2.5, positives=0.5):
    """Two unit Gaussians whose means are `distance` apart."""
    y = np.arange(n_rows) < round(positives * n_rows)
    shift = (y[:, None] - 0.5) * distance / np.sqrt(n_features)
    return rng.standard_normal((n_rows, n_features)) + shift, y


def outliers(rng, percent):
    X, y = gaussians(rng, 200)
    # Positive rows, moved 10 standard deviations from the boundary on the wrong side.
    X[: 2 * percent] -= 11.25 / np.sqrt(2)
    test = gaussians(rng, TEST_ROWS)
    for kernel, grid in GRIDS.items():
        for loss, kind in LOSSES.items():
            (model,) = tune(kind(kernel=kernel), grid, X, y)
            yield "accuracy", f"{loss}, {kernel}", model.score(*test)


def imbalance(rng, percent):
    options = {"n_features": 5, "positives": percent / 100}
    X, y = gaussians(rng, 600, **options)
    test = gaussians(rng, TEST_ROWS, **options)
    metrics = ["roc_auc", "balanced_accuracy"]
    for weight in (None, "balanced"):
        for loss, kind in LOSSES.items():
            models = tune(kind(class_weight=weight), GRIDS["rbf"], X, y, metrics)
            for metric, model in zip(metrics, models, strict=True):
                score = get_scorer(metric)(model, *test)
                yield metric, f"{loss}, {weight or 'unweighted'}", score


def many_features(rng, n_features):
    X, y = gaussians(rng, 60, n_features, distance=4)
    test = gaussians(rng, TEST_ROWS // 4, n_features, distance=4)
    for loss, kind in LOSSES.items():
        (model,) = tune(kind(kernel="linear"), GRIDS["linear"], X, y)
        yield "accuracy", loss, model.score(*test)


def sparsity(rng, distance):
    X, y = gaussians(rng, 400, distance=distance)
    models = {
        f"{loss}, tuned": tune(kind(), GRIDS["rbf"], X, y)[0] for loss, kind in LOSSES.items()
    }
    models["SVM, C=100"] = KernelSVC(C=100, gamma=0.03).fit(X, y)
    test = gaussians(rng, TEST_ROWS, distance=distance)
    for name, model in models.items():
        yield "share of rows kept", name, len(model.support_) / len(y)
        yield "accuracy", name, model.score(*test)


def run_experiment(experiment, name, levels, folder):
    """Draw and print means and standard errors over fresh data at each level."""
    results = {}
    for level in levels:
        for seed in range(REPEATS):
            for metric, model, value in experiment(np.random.default_rng(seed), level):
                results.setdefault(metric, {}).setdefault(model, []).append(value)
    size = (1 + 4.5 * len(results), 3.4)
    figure, axes = plt.subplots(1, len(results), figsize=size, squeeze=False)
    for ax, (metric, models) in zip(axes[0], results.items(), strict=True):
        rows = []
        for number, (model, values) in enumerate(models.items()):
            values = np.reshape(values, (len(levels), REPEATS))
            means, errors = values.mean(1), values.std(1, ddof=1) / np.sqrt(REPEATS)
            ax.errorbar(
                np.arange(len(levels)) + 0.02 * number,
                means,
                errors,
                fmt=f"C{number % 2}o" + ("-" if number < 2 else "--"),
                ms=4,
                label=model,
            )
            rows.append([model, *map("{:.3f} ± {:.3f}".format, means, errors, strict=True)])
        print_table(f"{experiment.__name__}: {metric}", [name, *levels], rows)
        ax.set_xticks(range(len(levels)), levels)
        ax.set(xlabel=name, ylabel=metric.replace("_", " "))
    ax.legend()
    figure.savefig(folder / f"{experiment.__name__}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the figures")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    plt.rcParams.update({"figure.constrained_layout.use": True, "savefig.dpi": 80})
    compare_models(folder)
    run_experiment(outliers, "% of rows that are outliers", [0, 2, 5, 10], folder)
    run_experiment(imbalance, "% of rows that are positive", [20, 5, 1], folder)
    run_experiment(many_features, "features", [10, 100, 1000], folder)
    run_experiment(sparsity, "distance between the classes", [1, 2, 4, 6], folder)
