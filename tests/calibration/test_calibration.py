"""The second stage of `CalibratedSVC`."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import assert_same_outputs, make_problem, outputs
from scipy.optimize import minimize_scalar
from scipy.special import expit, softmax
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from skkernel import CalibratedSVC, KernelSVC
from skkernel._calibration.sigmoid import Sigmoids, fit_sigmoids
from skkernel._predict.probabilities import couple


def platt(scores, y, counts):
    """A and B, by logistic regression on Platt's smoothed targets."""
    targets = np.where(y, (counts[1] + 1) / (counts[1] + 2), 1 / (counts[0] + 2))
    fit = LogisticRegression(alpha=1e-12, solver="newton-cholesky", tol=1e-10).fit(
        np.tile(scores, 2)[:, None], np.repeat([1, 0], len(y)), np.append(targets, 1 - targets)
    )
    return fit.coef_.item(), fit.intercept_.item()


def sigmoids(model):
    return np.column_stack([model.calibration_slope_, model.calibration_intercept_])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_in_sample_is_a_two_parameter_fit(n_classes, solver):
    X, y = make_problem(n_classes=n_classes)
    model = CalibratedSVC(cv="in_sample", solver=solver, tol=1e-8).fit(X, y)
    margins = outputs(model.svc_, X).reshape(len(y), -1)
    for pair, (i, j) in enumerate(combinations(range(n_classes), 2)):
        rows = np.isin(y, [i, j])
        wins = y[rows] == (j if n_classes == 2 else i)
        expected = platt(margins[rows, pair], wins, np.bincount(wins))
        assert_allclose(sigmoids(model)[pair], expected, atol=1e-6)


@pytest.mark.parametrize(
    "cv",
    [KFold(3), GroupKFold(4), ShuffleSplit(4, random_state=0), TimeSeriesSplit(2)],
    ids=lambda cv: type(cv).__name__,
)
@pytest.mark.parametrize("as_list", [False, True])
def test_a_users_splits_give_the_scores(cv, as_list, solver):
    X, y = make_problem()
    groups = np.arange(len(y)) % 7 if isinstance(cv, GroupKFold) else None
    splits = list(cv.split(X, y, groups))
    parameters = {"C": 3, "gamma": 0.3, "tol": 1e-8}
    full = SVC(**parameters).fit(X, y).decision_function(X)
    scores, labels = [], []
    for train, test in splits:
        fold = SVC(**parameters).fit(X[train], y[train]).decision_function(X)
        scores += list(fold[test] + (full - fold)[train].mean())
        labels += list(y[test])
    model = CalibratedSVC(cv=splits if as_list else cv, solver=solver, **parameters)
    model.fit(X, y, groups=groups)
    assert_allclose(sigmoids(model)[0], platt(scores, labels, np.bincount(y)), atol=1e-4)


def test_two_classes_are_a_sigmoid_of_the_svm():
    X, y = make_problem()
    model = CalibratedSVC(C=4, svc_class_weight={0: 3}, tol=1e-8).fit(X, y)
    svm = KernelSVC(C=4, class_weight={0: 3}, tol=1e-8).fit(X, y)
    assert_same_outputs(model.svc_, svm, X)
    log_odds = np.polyval(sigmoids(model)[0], svm.decision_function(X))
    assert_allclose(model.decision_function(X), log_odds, atol=1e-6)
    assert_allclose(model.predict_proba(X)[:, 1], expit(log_odds), atol=1e-6)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, -1), (1e3, 0), (30, 500)])
@pytest.mark.parametrize("separation", [0.5, 20])
def test_sigmoid_of_scores_on_any_scale(scale, offset, separation):
    y = np.arange(200) < 30
    scores = np.random.default_rng(0).standard_normal(200) + separation * (y - 0.5)
    targets = np.where(y, 31 / 32, 1 / 172)
    rows = np.array([[scale * scores + offset], [targets], [np.ones(200)]])
    (slope,), (intercept,) = fit_sigmoids(*rows, ([0], [np.inf]), Sigmoids(*np.array([[3], [0]])))
    expected = platt(scores, y, [170, 30])
    assert_allclose([slope * scale, intercept + slope * offset], expected, atol=1e-6)


@pytest.mark.parametrize(("n_classes", "n_rows"), [(3, 1), (3, 20_000), (10, 3000), (30, 400)])
def test_coupling_recovers_the_probabilities_behind_the_pairs(n_classes, n_rows):
    log_p = np.random.default_rng(0).uniform(-12, 0, (n_classes, n_rows))
    first, second = np.triu_indices(n_classes, 1)
    p = couple(log_p[first] - log_p[second], n_classes)
    assert_allclose(p / p.sum(axis=0), softmax(log_p, axis=0), rtol=1e-7)


def test_more_classes_are_coupled_and_tempered():
    X, y = make_problem(120, 4)
    model = CalibratedSVC().fit(X, y)
    slopes, intercepts = sigmoids(model).T
    first, second = np.triu_indices(4, 1)
    expected = []
    for wins in expit(slopes * outputs(model.svc_, X) + intercepts):
        # Minimise Σ (rⱼᵢ pᵢ − rᵢⱼ pⱼ)² subject to Σp = 1.
        A = np.eye(4)[first] * (1 - wins[:, None]) - np.eye(4)[second] * wins[:, None]
        system = np.block([[A.T @ A, np.ones((4, 1))], [np.ones(4), 0]])
        coupled = np.linalg.solve(system, np.eye(5)[4])[:4]
        expected.append(softmax(np.log(coupled) / model.temperature_))
    assert_allclose(model.predict_proba(X), expected, atol=1e-6)
    assert_allclose(np.exp(model.decision_function(X)), expected, atol=1e-6)
    assert_array_equal(model.predict(X), np.argmax(expected, axis=1))


def test_temperature_minimises_the_log_loss():
    X, y = make_problem(120, 4)
    scores = CalibratedSVC(cv="in_sample").fit(X, y).decision_function(X)
    losses = [log_loss(y, softmax(scores * f, axis=1)) for f in (0.99, 1, 1.01)]
    assert np.argmin(losses) == 1


@pytest.mark.parametrize(
    ("kernel", "options"),
    [("rbf", {}), ("rbf", {"cache_size": 0.01}), ("rbf", {"solver": "cvxopt"}), ("linear", {})],
    ids=str,
)
def test_many_folds_of_many_pairs_match_separate_fits(kernel, options):
    X, y = make_problem(150, 4)
    splits, parameters = list(KFold(13).split(X)), {"C": 3, "kernel": kernel, "tol": 1e-9}
    model = CalibratedSVC(cv=splits, gamma=0.3, **parameters, **options).fit(X, y)

    svc = SVC(gamma=0.3, decision_function_shape="ovo", **parameters)
    full, scores = svc.fit(X, y).decision_function(X), np.empty((len(y), 6))
    pairs = list(combinations(range(4), 2))
    in_pair = np.transpose([np.isin(y, pair) for pair in pairs])
    for train, test in splits:
        fold = svc.fit(X[train], y[train]).decision_function(X)
        scores[test] = fold[test] + (full - fold)[train].mean(axis=0, where=in_pair[train])
    for sigmoid, (first, _), rows, own in zip(
        sigmoids(model), pairs, in_pair.T, scores.T, strict=True
    ):
        wins = y[rows] == first
        assert_allclose(sigmoid, platt(own[rows], wins, np.bincount(wins)), atol=1e-3)

    log_p = np.log(couple((model.calibration_slope_ * scores + model.calibration_intercept_).T, 4))
    best = minimize_scalar(lambda t: log_loss(y, softmax(log_p.T / t, axis=1)), bounds=(0.4, 3))
    assert_allclose(model.temperature_, best.x, atol=1e-4)


def test_class_weights_leave_the_frequencies_true():
    X, y = make_problem(400, 10)
    model = CalibratedSVC(C=0.3, svc_class_weight="balanced").fit(X, y > 8)
    assert model.svc_.predict(X).mean() > 0.15
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.1, abs=0.015)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_folds_ignore_row_order(n_classes):
    X, y = make_problem(n_classes=n_classes)
    order = y.argsort()
    by_class = CalibratedSVC().fit(X[order], y[order])
    assert_same_outputs(by_class, CalibratedSVC().fit(X, y), X)


@pytest.mark.parametrize("jitter", [0.0, 1e-3], ids=["equal rows", "groups"])
def test_copies_do_not_leak_across_folds(jitter):
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((100, 5)), np.arange(100) % 2
    copies = np.repeat(np.arange(100), 3)
    model = CalibratedSVC(C=100, gamma=1.0).fit(
        X[copies] + jitter * rng.standard_normal((300, 5)),
        y[copies],
        groups=copies if jitter else None,
    )
    assert model.svc_.score(X, y) == 1
    assert_allclose(model.predict_proba(X), 0.5, atol=0.2)


@pytest.mark.parametrize("seed", range(6))
def test_noise_gets_the_base_rate_and_the_svms_ranking(seed):
    X, _ = make_problem(400, seed=seed)
    y = np.arange(300) % 10 < 3
    model = CalibratedSVC().fit(X[:300], y)
    p = model.predict_proba(X[300:])[:, 1]
    assert np.abs(p - 0.3).mean() < 0.06
    assert (np.diff(p[model.svc_.decision_function(X[300:]).argsort()]) >= 0).all()


@pytest.mark.parametrize(
    ("C", "weight", "copies"),
    [(1e-3, 1, 1), (1, 1 / 200, 1), (1, 1, 3)],
    ids=["small C", "weights sum to one", "repeated rows"],
)
def test_calibration_is_as_good_as_the_ranking_allows(C, weight, copies):
    X, y = load_breast_cancer(return_X_y=True)
    X, rng = scale(X), np.random.default_rng(0)
    rows = np.array([rng.permutation(np.flatnonzero(y == k))[:200] for k in (0, 1)])
    train, test = rows[:, :100].repeat(copies), rows[:, 100:].ravel()
    model = CalibratedSVC(C=C).fit(X[train], y[train], np.full(len(train), weight))
    margins = model.svc_.decision_function(X[test])
    hindsight = expit(np.polyval(platt(margins, y[test], [100, 100]), margins))
    loss = log_loss(y[test], model.predict_proba(X[test]))
    assert loss < log_loss(y[test], hindsight) + 0.03


@pytest.mark.parametrize("n_rare", [1, 2])
@pytest.mark.parametrize(("n_rows", "n_common"), [(1000, 1), (100, 1), (100, 2)])
def test_a_class_with_fewer_rows_than_folds(n_rows, n_common, n_rare):
    X, y = make_problem(n_rows, n_common)
    y[:n_rare] = n_common
    p = CalibratedSVC().fit(X, y).predict_proba(make_problem(200, seed=1)[0])
    assert_allclose(p.sum(axis=1), 1)
    assert 0.1 < p[:, -1].mean() / (n_rare / n_rows) < 5
    assert p[:, -1].max() < 0.5
