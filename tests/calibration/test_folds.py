"""Calibration on rows that repeat, on rare classes, and on scores without signal."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import make_problem
from scipy import sparse
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from skkernel import CalibratedSVC, KernelGridSearchCV


def held_out_loss(model, X, y):
    cut = len(y) // 2
    return log_loss(y[cut:], model.fit(X[:cut], y[:cut]).predict_proba(X[cut:]))


@pytest.mark.parametrize("encoding", ["one-hot", "sparse", "embedded", "ordinal"])
def test_categories_are_dealt_over_the_folds(encoding):
    rng = np.random.default_rng(0)
    level = rng.integers(40, size=2400)
    y = rng.random(2400) < np.where(level // 4 % 2, 0.9, 0.1)
    X = {"embedded": rng.normal(size=(40, 20)), "ordinal": np.arange(40.0)[:, None]}.get(
        encoding, np.eye(40)
    )[level]
    X, gamma = (
        sparse.csr_matrix(X) if encoding == "sparse" else X,
        1.0 if encoding == "ordinal" else "scale",
    )
    theirs = held_out_loss(CalibratedClassifierCV(SVC(gamma=gamma), ensemble=False), X, y)
    assert held_out_loss(CalibratedSVC(gamma=gamma), X, y) < min(1.02 * theirs, 0.36)


def test_categories_without_signal_are_not_mirrored_in_every_fold():
    rng = np.random.default_rng(0)
    X, y = np.eye(100)[rng.integers(100, size=2000)], rng.random(2000) < 0.5
    assert held_out_loss(CalibratedSVC(), X, y) < 0.705


def test_dealt_rows_ignore_their_order():
    X, y = make_problem(300)
    X, order = X.round(), np.random.default_rng(0).permutation(300)
    first, second = (CalibratedSVC().fit(X[rows], y[rows]) for rows in (order, np.sort(order)))
    assert_allclose(first.predict_proba(X), second.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("tol", [1e-3, 1e-7])
@pytest.mark.parametrize("seed", range(3))
def test_scores_that_differ_only_by_solver_error_give_the_base_rate(seed, tol):
    rng = np.random.default_rng(seed)
    level = rng.integers(12, size=3000)
    # No level has a majority, so the SVM is a constant.
    model = CalibratedSVC(tol=tol).fit(np.eye(12)[level], rng.random(3000) < 0.1 + 0.02 * level)
    assert 0 < model.calibration_slope_[0] < 1
    assert_allclose(model.predict_proba(np.eye(12))[:, 1], 0.21, atol=0.03)


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize("n_common", [1, 2])
def test_a_class_of_one_far_row_is_predicted(n_common, copies):
    X, y = make_problem(200, n_common, n_features=2)
    X, y = np.vstack([X, [[9, 9]] * copies]), np.append(y, [n_common] * copies)
    predicted = CalibratedSVC(C=10).fit(X, y).predict(X)
    assert_array_equal(predicted == n_common, y == n_common)


@pytest.mark.parametrize(
    "cv", [KFold(4), [(np.arange(20, 160), np.arange(20))]], ids=["never trained", "never tested"]
)
def test_splits_that_miss_a_class(cv):
    y = np.repeat([0, 1], [130, 30])
    X = np.random.default_rng(0).normal(size=(160, 2)) + 6 * y[:, None]
    assert CalibratedSVC(cv=cv).fit(X, y).score(X, y) == 1


def test_splits_that_calibrate_nothing_are_refused():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match=r"cannot calibrate anything.*sorted by class"):
        CalibratedSVC(cv=KFold(3)).fit(X, y)
    with pytest.raises(ValueError, match="at least 2 groups"):
        CalibratedSVC().fit(X, y, groups=0 * y)


@pytest.mark.parametrize("seed", range(8))
def test_a_few_rows_of_noise_keep_the_svms_ranking(seed):
    X = np.random.default_rng(seed).normal(size=(130, 50))
    model = CalibratedSVC(kernel="linear").fit(X[:30], np.arange(30) % 2)
    assert_array_equal(
        model.decision_function(X[30:]).argsort(), model.svc_.decision_function(X[30:]).argsort()
    )


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_groups_reach_the_calibration_through_a_search(in_pipeline, routing):
    subjects, labels = make_problem(40, n_features=20)
    groups = np.arange(40).repeat(3)
    X, y = subjects[groups] + 0.1 * make_problem(120, n_features=20)[0], labels[groups]
    model, cv = CalibratedSVC(C=10), GroupKFold(3)
    with config_context(enable_metadata_routing=True):
        expected = cross_validate(
            model, X, y, cv=cv, params={"groups": groups}, scoring="neg_log_loss"
        )
    with config_context(enable_metadata_routing=routing):
        estimator = make_pipeline(model) if in_pipeline else model
        search = KernelGridSearchCV(estimator, {}, cv=cv, scoring="neg_log_loss").fit(
            X, y, groups=groups
        )
    assert_allclose(search.best_score_, expected["test_score"].mean())
    assert_allclose(search.predict_proba(X), model.fit(X, y, groups=groups).predict_proba(X))
    assert not np.allclose(search.predict_proba(X), model.fit(X, y).predict_proba(X), atol=0.005)
