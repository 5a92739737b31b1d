"""At default settings, a classifier is about as good on new rows as scikit-learn's is."""

import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.svm import SVC

from skkernel import CalibratedSVC, KernelLogisticRegression, KernelSVC

KINDS = ["continuous", "categorical", "mixed", "rounded", "repeated", "imbalanced", "many classes"]
N_TEST = 1500


def draw(kind, seed):
    """Training and test rows of one kind, with labels from noise up to a clear signal."""
    rng = np.random.default_rng(seed)
    n_train, n_classes = int(rng.choice([80, 250, 700])), int(rng.choice([2, 2, 3, 5]))
    size, width = n_train + N_TEST, rng.integers(1, 9)
    if kind == "many classes":
        n_classes, n_each = rng.integers(15, 40), rng.integers(5, 9)
        n_train, y = n_classes * n_each, np.arange(n_classes * n_each + N_TEST) % n_classes
        X = rng.normal(size=(n_classes, 4 * width))[y] * rng.uniform(0.5, 2)
        X += rng.normal(size=X.shape)
        return X[:n_train] / X.std(), y[:n_train], X[n_train:] / X.std(), y[n_train:]
    levels = [
        np.eye(k)[rng.integers(k, size=size)] for k in rng.integers(2, 25, size=width // 3 + 1)
    ]
    numbers = rng.normal(size=(size, width))
    columns = {"categorical": levels, "mixed": [numbers, *levels], "rounded": [numbers.round()]}
    X = np.hstack(columns.get(kind, [numbers]))
    scores = (X + 0.3 * X**2) @ rng.normal(size=(X.shape[1], n_classes))
    scores = (scores - scores.mean(axis=0)) / scores.std() * rng.choice([0, 1, 2, 4])
    if kind == "imbalanced":
        scores[:, 0] += 3
    y = (softmax(scores, axis=1).cumsum(axis=1) < rng.random((size, 1))).sum(axis=1)
    y[: 5 * n_classes] = np.where(
        np.bincount(y[:n_train], minlength=n_classes).min() < 5,
        np.arange(5 * n_classes) % n_classes,
        y[: 5 * n_classes],
    )
    train = np.arange(n_train).repeat(3 if kind == "repeated" else 1)
    return X[train], y[train], X[n_train:], y[n_train:]


def losses(X, y, X_test, y_test, *models):
    """The held-out log-loss of a constant, and of each model."""
    labels, constant = np.unique(y), np.tile(np.bincount(y) / len(y), (len(y_test), 1))
    probabilities = [constant, *(model.fit(X, y).predict_proba(X_test) for model in models)]
    return [log_loss(y_test, p, labels=labels) for p in probabilities]


def on_every_kind(test):
    n_examples = int(os.environ.get("SKKERNEL_EXAMPLES", 6))
    seeded = settings(max_examples=n_examples, derandomize=True, deadline=None, database=None)
    return pytest.mark.parametrize("kind", KINDS)(seeded(given(seed=st.integers(0, 10**6))(test)))


@on_every_kind
def test_svc_is_as_accurate_as_scikit_learns(kind, seed):
    X, y, *test = draw(kind, seed)
    assert KernelSVC().fit(X, y).score(*test) > SVC(break_ties=True).fit(X, y).score(*test) - 0.03


@on_every_kind
def test_calibrated_svc_is_as_good_as_scikit_learns_and_a_constant(kind, seed):
    peer = CalibratedClassifierCV(SVC(), ensemble=False)
    constant, ours, theirs = losses(*draw(kind, seed), CalibratedSVC(), peer)
    assert ours < 1.15 * constant + 0.03
    assert ours < 1.15 * theirs + 0.05


@on_every_kind
def test_logistic_regression_is_not_far_from_the_linear_model_or_a_constant(kind, seed):
    X, y, *test = draw(kind, seed)
    constant, ours, theirs = losses(
        X, y, *test, KernelLogisticRegression(), LogisticRegression(max_iter=500)
    )
    # No fixed C suits everything. The default leans to signal, and overfits a little noise.
    slack = 2.2 if kind == "repeated" or len(y) < 100 else 1.7
    assert ours < slack * min(constant, theirs) + 0.1
