"""`KernelAutoSearchCV` ends at a good setting with no hints, and reports true scores."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import make_problem, naive_kernel, problem_for
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skkernel import (
    CalibratedSVC,
    KernelAutoSearchCV,
    KernelGridSearchCV,
    KernelLogisticRegression,
    KernelSVC,
    KernelSVR,
)
from skkernel._search import auto


def scoring_of(model):
    return "neg_log_loss" if hasattr(model, "predict_proba") else None


def test_it_is_as_good_as_a_grid_and_reports_true_scores(model):
    X, y = problem_for(model, 200, n_classes=2)
    search = KernelAutoSearchCV(model.set_params(tol=1e-5), cv=3).fit(X, y)
    grid = {"C": np.logspace(-1, 3, 5), "gamma": np.logspace(-3, 0, 4)}
    dense = KernelGridSearchCV(model, grid, cv=3, scoring=scoring_of(model)).fit(X, y)
    assert search.best_score_ > dense.best_score_ - 0.02
    assert search.best_params_.keys() == {"C", "gamma"} | (
        set() if is_classifier(model) else {"epsilon"}
    )
    for number in 0, search.best_index_:
        candidate = clone(model).set_params(**search.cv_results_["params"][number])
        scores = cross_val_score(candidate, X, y, cv=3, scoring=scoring_of(model))
        assert_allclose(
            [search.cv_results_[f"split{k}_test_score"][number] for k in range(3)],
            scores,
            atol=1e-3,
        )
    assert_array_equal(clone(search).fit(X, y).predict(X), search.predict(X))


@pytest.mark.parametrize("kernel", ["rbf", "linear", "laplacian", "precomputed"])
def test_the_units_of_X_and_y_do_not_matter(kernel):
    X, y = make_problem(120, 0)
    X = naive_kernel(X, X, gamma=0.1) if kernel == "precomputed" else X
    plain, scaled = (
        KernelAutoSearchCV(KernelSVR(kernel=kernel, tol=1e-3 * unit), cv=3).fit(
            X * factor, y * unit
        )
        for factor, unit in [(1, 1), (2.0**-12, 2.0**17)]
    )
    assert plain.best_score_ > 0.5
    assert scaled.best_score_ == pytest.approx(plain.best_score_, abs=0.01)


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("kind", [KernelSVC, CalibratedSVC, KernelLogisticRegression])
def test_a_rare_class_among_forty_sparse_rows(kind):
    y = np.repeat([0, 1, 2], [18, 18, 4])
    X = sparse.csr_array(np.eye(3)[y] * 5 + np.random.default_rng(0).random((40, 3)))
    search = KernelAutoSearchCV(kind()).fit(X, y)
    assert np.isfinite(search.best_score_)
    assert_array_equal(search.predict(X), y)


def test_of_ties_it_takes_the_more_regularised():
    X, y = make_problem(60)
    search = KernelAutoSearchCV(KernelSVC(), cv=3).fit(X + 20 * y[:, None], y)
    perfect = search.cv_results_["mean_test_score"] == 1
    assert perfect.sum() > 1
    assert search.best_params_["C"] == search.cv_results_["param_C"][perfect].min()


def test_the_grid_keeps_what_it_names_and_groups_reach_the_splitter():
    X, y = make_problem()
    pipeline = Pipeline(
        [("scale", StandardScaler()), ("model", KernelLogisticRegression(reg_lambda=1))]
    )
    grid = [{"model__gamma": [0.3]}, {"model__reg_lambda": [0.1], "model__kernel": ["laplacian"]}]
    search = KernelAutoSearchCV(pipeline, grid, cv=GroupKFold(3)).fit(
        X, y, groups=np.arange(90) % 6
    )
    for params in search.cv_results_["params"]:
        assert ("model__C" in params) != ("model__kernel" in params)
        assert (params["model__gamma"] == 0.3) == ("model__C" in params)


def test_many_rows_are_narrowed_on_a_sample(monkeypatch):
    X, y = make_problem(900)
    whole = KernelAutoSearchCV(KernelLogisticRegression(), cv=3).fit(X, y)
    monkeypatch.setattr(auto, "_SAMPLE_ROWS", 250)
    sampled = KernelAutoSearchCV(KernelLogisticRegression(), cv=3).fit(X, y)
    assert len(sampled.cv_results_["params"]) < len(whole.cv_results_["params"])
    assert sampled.best_score_ > whole.best_score_ - 0.01


def test_a_score_that_never_stops_rising_is_reported():
    search = KernelAutoSearchCV(
        KernelSVC(), {"gamma": [1]}, scoring=lambda model, X, y: -np.log(model.C_), cv=2
    )
    with pytest.warns(UserWarning, match="still rising.* C "):
        search.fit(*make_problem())


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
def test_a_failing_setting_does_not_end_the_search():
    with pytest.warns(FitFailedWarning):
        search = KernelAutoSearchCV(KernelSVC(), {"kernel": ["chi2", "rbf"]}, cv=2).fit(
            *make_problem()
        )
    assert search.best_params_["kernel"] == "rbf"


def test_another_estimator_is_refused():
    with pytest.raises(TypeError, match="not a SVC"):
        KernelAutoSearchCV(SVC()).fit(*make_problem())
