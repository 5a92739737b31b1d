"""The problems: where their rows come from, their scaling and their parameters."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler

from benchmarks import generate

Matrix = np.ndarray | sparse.csr_matrix

SCALERS = {
    "std": StandardScaler,
    "±1": partial(MinMaxScaler, (-1, 1)),
    "0-1": partial(MinMaxScaler, clip=True),
    "tf-idf": TfidfTransformer,
    "none": FunctionTransformer,
}


@dataclass(frozen=True)
class Recipe:
    """How to set a problem up. `shape` is that of its generated stand-in."""

    shape: tuple[int, int, int] | None  # Rows, features, classes (0 for regression).
    scaling: str = "std"
    params: dict[str, Any] = field(default_factory=lambda: {"C": 10})
    file: str | None = None
    n_train: int | None = None
    all_rows: bool = False  # Train and test on every row.
    test_rows: int | None = 5000


PROBLEMS = {
    "spam": Recipe((4600, 57, 2)),
    "satimage": Recipe((5000, 36, 6), "±1", {"C": 16, "gamma": 1.0}),
    "pendigits": Recipe((6000, 16, 10), "std", {"C": 10, "kernel": "poly", "coef0": 1}),
    "letter": Recipe((8000, 16, 26)),
    "letter_binary": Recipe((12000, 16, 2), file="letter"),
    "shuttle": Recipe((12000, 9, 7), "±1", {"C": 2048, "gamma": 8.0}),
    "a9a": Recipe((10000, 123, 2), "none", {"C": 5, "gamma": 1 / 123}),
    "w8a": Recipe((6000, 300, 2), "none", {"C": 8, "gamma": 0.05}),
    "ijcnn1": Recipe((16000, 22, 2), "none", {"C": 32, "gamma": 2.0}),
    "fashion_mnist": Recipe((3000, 784, 10)),
    "sms_spam": Recipe((5000, 8000, 2), "tf-idf"),
    "sector": Recipe((4000, 50000, 105), "tf-idf"),
    "svmguide1": Recipe((4200, 6, 2), "±1", {"C": 2, "gamma": 2.0}),
    "heart_scale": Recipe((270, 13, 2), "none", {"C": 1, "gamma": 1 / 13}),
    "german_credit": Recipe((1000, 61, 2)),
    "adult": Recipe((6000, 108, 2)),
    "sonar": Recipe((208, 60, 2)),
    "pima": Recipe((768, 8, 2)),
    "vehicle": Recipe((846, 18, 4)),
    "abalone": Recipe((4000, 10, 0), params={"C": 1}),
    "california": Recipe((8000, 8, 0), params={"C": 1}),
    "casp": Recipe((16000, 9, 0), params={"C": 1}),
    "iris": Recipe(None),
    "wine": Recipe(None),
    "breast_cancer": Recipe(None),
    "nonlinear": Recipe(None, "none", {"C": 1}, n_train=10**6, test_rows=None),
}

SUITE = (
    "spam",
    "satimage",
    "pendigits",
    "letter",
    "letter_binary",
    "shuttle",
    "a9a",
    "w8a",
    "ijcnn1",
    "fashion_mnist",
    "sms_spam",
)


@dataclass(frozen=True)
class Problem:
    """Scaled training and test rows, with the parameters every contestant gets."""

    name: str
    X: Matrix
    y: np.ndarray
    X_test: Matrix
    y_test: np.ndarray
    params: dict[str, Any]
    weights: np.ndarray | None = None

    @property
    def heading(self) -> dict[str, Any]:
        """The first columns of this problem's table row."""
        return {"problem": self.name, "rows": len(self.y)}

    @property
    def n_classes(self) -> int:
        return len(np.unique(self.y))

    @property
    def gamma(self) -> float:
        """The kernel width as a number, for peers that lack gamma="scale"."""
        if "gamma" in self.params:
            return self.params["gamma"]
        X = self.X
        variance = X.power(2).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
        return float(1 / (X.shape[1] * variance))

    def with_params(self, **params: Any) -> Problem:
        return replace(self, params=self.params | params)

    def sample(self, rows: int) -> Problem:
        """The same problem on at most `rows` training rows."""
        keep = np.random.default_rng(0).permutation(len(self.y))[:rows]
        return replace(self, X=self.X[keep], y=self.y[keep])

    def grown(self, rows: int) -> Problem:
        """The same problem, repeated with noise so that no two rows are equal."""
        keep = np.arange(rows) % len(self.y)
        noise = np.random.default_rng(0).normal(size=(rows, self.X.shape[1]))
        X = self.X[keep] + 0.05 * self.X.std(axis=0) * noise
        return replace(self, X=X, y=self.y[keep])


def load(name: str, folder: Path | None, **changes: Any) -> Problem:
    """Set up a problem, with `changes` to its recipe."""
    recipe = replace(PROBLEMS[name], **changes)
    n_train = None
    if name == "nonlinear":
        X, y = generate.nonlinear(1_050_000, seed=0)
    elif recipe.shape is None:
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    elif folder:
        X, y, n_train = read(folder / f"{recipe.file or name}.npz")
        if name == "letter_binary":
            y = (y < np.unique(y)[13]).astype(int)  # A to M against N to Z.
    else:
        X, y = generate.stand_in(*recipe.shape, text=recipe.scaling == "tf-idf")
        name = f"generated ({name})"
        if "gamma" in recipe.params:  # That C and gamma suit the real data only.
            recipe = replace(recipe, params={"C": 10}, n_train=None)

    train, test = split(len(y), recipe.n_train or n_train, recipe.all_rows)
    test = test[: recipe.test_rows]
    if recipe.shape and recipe.shape[2] == 0:  # So that one epsilon suits every y.
        y = (y - y[train].mean()) / y[train].std()
    scale = SCALERS[recipe.scaling]().fit(X[train]).transform
    X_train, X_test = scale(X[train]), scale(X[test])
    return Problem(name, X_train, y[train], X_test, y[test], recipe.params)


def read(path: Path) -> tuple[Matrix, np.ndarray, int | None]:
    with np.load(path) as file:
        if "X" in file:
            X = np.ascontiguousarray(file["X"], dtype=float)
        else:
            parts = file["data"], file["indices"], file["indptr"]
            X = sparse.csr_matrix(parts, shape=tuple(file["shape"]), dtype=float)
        return X, file["y"], int(file["n_train"]) if "n_train" in file else None


def split(n: int, n_train: int | None, all_rows: bool) -> list[np.ndarray]:
    if all_rows:
        return [np.arange(n), np.arange(n)]
    if n_train:
        return np.split(np.arange(n), [n_train])
    return np.split(np.random.default_rng(0).permutation(n), [3 * n // 4])
