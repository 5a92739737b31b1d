"""Write a small stored model of each estimator, with its expected predictions.

Run `python tests/stored/make.py` when the format version rises, and keep the folders
of earlier formats: the tests open them all.
"""

import json
import pickle
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import load_iris

from skkernel import (
    CalibratedSVC,
    KernelAutoSearchCV,
    KernelGridSearchCV,
    KernelLogisticRegression,
    KernelSVC,
    KernelSVR,
)

METHODS = ["predict", "decision_function", "predict_proba"]


def fitted_models(X, y):
    for model in (KernelSVC, CalibratedSVC, KernelLogisticRegression, KernelSVR):
        forms = {
            "rbf": model().fit(X, y),
            "binary": model(kernel="poly").fit(X, y == 1),
            "sparse": model().fit(sparse.csr_array(X), y),
            "linear": model(kernel="linear").fit(X, y),
            "restricted": model(n_components=6).fit(X, y),
        }
        yield from ((f"{model.__name__}-{form}", m) for form, m in forms.items())
    search = KernelGridSearchCV(KernelSVC(), {"C": [1, 10]}, cv=2, scoring="accuracy")
    yield "KernelGridSearchCV", search.fit(X, y)
    yield "KernelAutoSearchCV", KernelAutoSearchCV(KernelLogisticRegression(), cv=2).fit(X, y)


def main():
    X, y = load_iris(return_X_y=True)
    rows = X[1::40]
    version = KernelSVC().__getstate__()["_format_version"]
    folder = Path(__file__).parent / f"format-{version}"
    folder.mkdir(exist_ok=True)
    for name, model in fitted_models(X[::6], y[::6]):
        outputs = {m: getattr(model, m)(rows) for m in METHODS if hasattr(model, m)}
        text = json.dumps({"X": rows, **outputs}, default=np.ndarray.tolist)
        (folder / f"{name}.json").write_text(text + "\n")
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(model))


if __name__ == "__main__":
    main()
