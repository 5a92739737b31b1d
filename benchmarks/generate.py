"""Generated data: stand-ins for the public data sets, and the large problem."""

import numpy as np
from scipy import sparse, special
from sklearn.datasets import make_classification, make_friedman1

NONLINEAR_FEATURES = 28


def stand_in(
    rows: int, features: int, classes: int, text: bool
) -> tuple[np.ndarray | sparse.csr_matrix, np.ndarray]:
    """Data of the given shape: term counts, regression (no classes) or clusters."""
    if text:
        return documents(rows, features, classes)
    if classes == 0:
        return make_friedman1(rows, features, noise=1.0, random_state=0)
    informative = min(features, 12)
    return make_classification(
        rows,
        features,
        n_informative=informative,
        n_redundant=(features - informative) // 2,
        n_classes=classes,
        class_sep=1.5,
        scale=None,  # Columns of very different sizes, as in a raw table.
        random_state=0,
    )


def documents(rows: int, terms: int, classes: int) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Counts of 30 words a row. A fifth come from the class's own vocabulary."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    owner = np.repeat(np.arange(rows), 30)
    word = rng.zipf(1.2, size=owner.size) % terms
    topical = rng.random(owner.size) < 0.2
    word = (word + topical * (1 + y[owner]) * (terms // (classes + 1))) % terms
    return sparse.csr_matrix((np.ones(owner.size), (owner, word)), (rows, terms)), y


def nonlinear(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Correlated features, with noisy labels around a curved boundary."""
    mixing = np.random.default_rng(0).normal(size=(8, NONLINEAR_FEATURES)) / 8**0.5
    rng = np.random.default_rng([1, seed])
    z = rng.normal(size=(rows, 8))
    X = z @ mixing + 0.1 * rng.normal(size=(rows, NONLINEAR_FEATURES))
    score = z[:, 0] * z[:, 1] + np.sin(2 * z[:, 2]) + 0.5 * (z[:, 3] ** 2 - 1)
    return X, (rng.random(rows) < special.expit(3 * score)).astype(int)


def small_classes(classes: int, features: int) -> tuple[np.ndarray, np.ndarray]:
    """Six rows around each class's centre."""
    rng, y = np.random.default_rng(0), np.arange(classes).repeat(6)
    return rng.normal(size=(classes, features))[y] + rng.normal(size=(len(y), features)), y
