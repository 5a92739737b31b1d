"""Tune classifiers without a grid and with GridSearchCV, and print accuracy, log-loss and time.

Usage: python docs/examples/compare.py
"""

from time import perf_counter

from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

from skkernel import CalibratedSVC, KernelAutoSearchCV, KernelLogisticRegression, KernelSVC

C = {"model__C": [1, 10, 100]}
LAMBDA = {"model__reg_lambda": [0.1, 0.01, 0.001]}  # C = 1 / reg_lambda
GAMMA = {"model__gamma": [0.03, 0.1, 0.3]}
MODELS = [
    (KernelLogisticRegression(), None),  # no grid: KernelAutoSearchCV finds C and gamma
    (KernelLogisticRegression(), LAMBDA | GAMMA),
    (KernelSVC(), C | GAMMA),
    (CalibratedSVC(), C | GAMMA),
    (LogisticRegression(solver="newton-cg"), {"model__alpha": [1, 0.1, 0.01]}),
    (SVC(), C | GAMMA),
]
ROW = "{:33}{:>9}{:>10}{:>10}   {}"


def compare(name, X, y):
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=1 / 3, stratify=y, random_state=0
    )
    print(f"\n{name}: {len(y_train)} rows to train on, {len(y_test)} to test on")
    print(ROW.format("model", "accuracy", "log-loss", "search s", "chosen"))
    for model, grid in MODELS:
        has_probabilities = hasattr(model, "predict_proba")
        search = (GridSearchCV if grid else KernelAutoSearchCV)(
            Pipeline([("scale", MinMaxScaler()), ("model", model)]),
            grid,
            scoring="neg_log_loss" if has_probabilities else "accuracy",
            cv=3,
        )
        start = perf_counter()
        search.fit(X_train, y_train)
        seconds = perf_counter() - start

        accuracy = (search.predict(X_test) == y_test).mean()
        loss = "-"
        if has_probabilities:
            loss = f"{log_loss(y_test, search.predict_proba(X_test)):.3f}"
        chosen = ", ".join(
            f"{parameter.removeprefix('model__')}={value:g}"
            for parameter, value in search.best_params_.items()
        )
        label = type(model).__name__ + ("" if grid else " (auto)")
        print(ROW.format(label, f"{accuracy:.3f}", loss, f"{seconds:.2f}", chosen))


if __name__ == "__main__":
    # The first fit in a process loads or compiles the solver. Keep it off the clock.
    X, y = load_breast_cancer(return_X_y=True)
    for svm in (KernelSVC(), CalibratedSVC()):
        svm.fit(MinMaxScaler().fit_transform(X), y)
    compare("Breast cancer", *load_breast_cancer(return_X_y=True))
    compare("Digits", *load_digits(return_X_y=True))
