"""Labels for many rows come from float32 where it leaves no doubt, and equal float64's."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracles import make_problem, outputs
from scipy import sparse

from skkernel import KernelSVC


def labels_from_margins(model, X):
    """By float64 margins: the highest score, or else LIBSVM's vote."""
    if len(model.classes_) == 2:
        return model.classes_[1 * (model.decision_function(X) > 0)]
    if model.break_ties:
        return model.classes_[model.decision_function(X).argmax(axis=1)]
    first, second = np.triu_indices(len(model.classes_), 1)
    winners = np.where(outputs(model, X) > 0, first, second)
    return model.classes_[[np.bincount(row).argmax() for row in winners]]


def on_the_boundary(model, X):
    """Pairs of rows on either side of a class boundary, and far too close for float32."""
    labels = labels_from_margins(model, X)
    crosses = labels[:-1] != labels[1:]
    inside, outside, own = X[:-1][crosses], X[1:][crosses], labels[:-1][crosses]
    for _ in range(28):
        middle = (inside + outside) / 2
        is_inside = (labels_from_margins(model, middle) == own)[:, None]
        inside, outside = np.where(is_inside, middle, inside), np.where(is_inside, outside, middle)
    return np.concatenate([inside, outside])


@pytest.mark.parametrize(
    ("n_classes", "parameters"),
    [
        (2, {}),
        (2, {"C": 100, "gamma": 0.003}),
        (2, {"C": 1e-3, "class_weight": "balanced"}),
        (2, {"gamma": 3.0}),
        (2, {"kernel": "poly", "coef0": 1.0}),
        (5, {}),
        (5, {"break_ties": False}),
        (5, {"kernel": "poly", "degree": 2}),
        (5, {"n_components": 300}),
    ],
    ids=str,
)
def test_rows_on_a_boundary_get_the_label_of_their_margins(n_classes, parameters):
    X, y = make_problem(2000, n_classes, n_features=8)
    model = KernelSVC(**parameters).fit(X[:1000], np.array(list("edcba"))[y[:1000]])
    new = np.concatenate([on_the_boundary(model, X[:600]), X, -X])
    assert model._predictor.screen(is_bulk=True)
    assert_array_equal(model.predict(new), labels_from_margins(model, new))


def test_sparse_rows_on_a_boundary():
    X, y = make_problem(1500, n_features=60)
    X[:, 1:] *= X[:, 1:] > 1.8
    model = KernelSVC().fit(sparse.csr_array(X), y)
    new = sparse.csr_array(np.concatenate([on_the_boundary(model, X[:600]), X, X]))
    assert model._predictor.screen(is_bulk=True)
    assert_array_equal(model.predict(new), labels_from_margins(model, new))


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_rows_beyond_the_range_of_float32(n_classes, kernel):
    X, y = make_problem(3000, n_classes, n_features=8)
    model = KernelSVC(kernel=kernel).fit(X[:1000], y[:1000])
    new = X * np.logspace(-50, 50, len(X))[:, None]
    assert_array_equal(model.predict(new), labels_from_margins(model, new))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_missing_value_among_many_rows_is_refused(value):
    X, y = make_problem(4000, n_features=8)
    model = KernelSVC().fit(X[:1000], y[:1000])
    X[-1, 0] = value
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        model.predict(X)
