"""Features and kernel values of scales at which the plain dual loses its digits."""

import warnings
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import assert_optimal, dense, make_problem, outputs, problem_for
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from skkernel import KernelSVC, KernelSVR


@pytest.mark.parametrize("form", ["dense", "wide", "sparse", "two huge"])
@pytest.mark.parametrize("scale", [1e6, 1e10])
def test_a_huge_column_is_as_a_large_one(model, scale, form):
    X, y = problem_for(model, 240, n_features=150 if form == "wide" else 12)
    X[:, 1:] *= X[:, 1:] > (1 if form == "sparse" else -9)
    X[:, 0] += 9

    def fitted(factor):
        rows = X * np.where(np.arange(X.shape[1]) <= (form == "two huge"), factor, 1)
        rows = sparse.csr_array(rows) if form == "sparse" else rows
        cv = {"cv": [(np.arange(80, 240), np.arange(80))]} if hasattr(model, "cv") else {}
        return outputs(clone(model).set_params(kernel="linear", C=0.1, **cv).fit(rows, y), rows)

    # At 900 the column's penalty is already next to nothing, and no special route is taken.
    assert_allclose(
        fitted(scale),
        fitted(100 if form == "sparse" else 900),
        atol=0.03 if form == "sparse" else 2e-3,
    )


@pytest.mark.parametrize("degree", [6, 10])
def test_a_stalled_fit_is_no_worse_than_a_constant(degree, solver):
    X = np.arange(1.0, 21)[:, None]
    y = np.sqrt(X[:, 0])
    with pytest.warns(ConvergenceWarning, match="stalled"):
        model = KernelSVR(kernel="poly", degree=degree, gamma=1, solver=solver).fit(X, y)
    ours, constant = (
        np.maximum(abs(y - f) - 0.1, 0).sum() for f in (model.predict(X), np.median(y))
    )
    assert ours <= constant * 1.001


def test_heavy_tails_take_few_rounds():
    X, y = make_problem(1500, n_features=10)
    X = np.exp(1.6 * X)
    model = KernelSVC(kernel="poly", solver="smo", max_iter=3000).fit(X, y)
    diagonal = (model.gamma_ * np.square(X).sum(axis=1)) ** 3
    assert diagonal.max() > 1e8 * np.median(diagonal)
    assert_optimal(model, X, y)


def exact_gap(model, X, y):
    """Of a linear SVM's dual coefficients and intercept, in rational arithmetic."""
    rational = np.vectorize(Fraction, otypes=[object])
    coef, signs = rational(dense(model.dual_coef_)[0]), 2 * y - 1
    weights = coef @ rational(model.support_vectors_)
    margins = signs * (rational(X) @ rational(model.coef_[0]) + Fraction(model.intercept_[0]))
    primal = sum(rational(model.coef_[0]) ** 2) / 2 + Fraction(model.C_) * sum(
        np.maximum(1 - margins, 0)
    )
    return float((primal - sum(abs(coef)) + sum(weights**2) / 2) / primal)


@pytest.mark.parametrize("C", [1e10, 1e13, 1e15])
@pytest.mark.parametrize("seed", range(4))
def test_a_claimed_gap_is_true_whatever_the_rounding(seed, C):
    X = np.random.default_rng(seed).normal(size=(30, 4))
    y = 1 * (X[:, 0] > 0)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = KernelSVC(kernel="linear", C=C).fit(X, y)
    assert caught or exact_gap(model, X, y) <= 0.01
    assert model.score(X, y) == 1


@pytest.mark.parametrize("n_rows", [100, 400])
def test_sigmoid_on_features_beyond_float32(n_rows):
    X, y = make_problem(n_rows)
    ours, theirs = (model(kernel="sigmoid", gamma=1).fit(1e20 * X, y) for model in (KernelSVC, SVC))
    assert np.isfinite(ours.duality_gap_).all()
    assert ours.score(1e20 * X, y) == pytest.approx(theirs.score(1e20 * X, y), abs=0.05)
