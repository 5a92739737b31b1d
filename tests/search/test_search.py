"""`KernelGridSearchCV` gives what `GridSearchCV` gives, and repeats less work."""

import os
import pickle
import re
from collections import Counter

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning, NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from skkernel import (
    CalibratedSVC,
    KernelGridSearchCV,
    KernelLogisticRegression,
    KernelSVC,
    KernelSVR,
)

X, y = make_classification(
    90, 5, n_informative=3, n_classes=3, n_clusters_per_class=1, random_state=1
)
TARGET = X[:, 0] + np.sin(X[:, 1] + y)
RNG = np.random.default_rng(0)
WEIGHTS = RNG.integers(0, 4, len(y)) / 2
GROUPS = np.arange(len(y)) % 9
TEXTS = [" ".join(f"w{word}" for word in RNG.integers(0, 40, 8) + 15 * k) for k in y]
STRENGTHS = [3, 0.1, 20]
GRID = {"C": STRENGTHS}
STEP_GRID = {"model__C": STRENGTHS}


def fingerprint(estimator, X, y, sample_weight=None):
    """A score that moves with any change of the model, as accuracy does not."""
    output = getattr(estimator, "decision_function", estimator.predict)(X)
    columns = output.reshape(len(y), -1)
    return np.average(np.sin(1 + columns).sum(axis=1) * (1 + y), weights=sample_weight)


def shared_words(A, B):
    return np.array([[len({*a.split()} & {*b.split()}) for b in B] for a in A]) / 8


def after(step, model):
    return Pipeline([("step", step), ("model", model)])


def assert_same_search(estimator, grid, X=X, y=None, fit=None, **options):
    """Fit both searches, compare all that they report, and return ours."""
    y = target_for(estimator) if y is None else y
    options = {"cv": 3, "scoring": fingerprint, "error_score": "raise"} | options
    ours, theirs = (
        search(estimator, grid, **options).fit(X, y, **fit or {})
        for search in (KernelGridSearchCV, GridSearchCV)
    )
    assert fitted_names(ours) == fitted_names(theirs)
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for name, expected in theirs.cv_results_.items():
        values = ours.cv_results_[name]
        if name.startswith("param"):
            assert repr(values) == repr(expected)
        elif name.startswith("rank"):
            # Candidates that tie to rounding may swap places.
            means = theirs.cv_results_[name.replace("rank", "mean")]
            assert_allclose(means[values.argsort()], means[expected.argsort()], atol=1e-4)
        elif name.endswith("_time"):
            assert values.shape == expected.shape
            assert (values >= 0).all()
        else:
            assert_allclose(values, expected, atol=1e-4, err_msg=name)
    for name in ("best_index_", "best_params_", "n_splits_", "multimetric_"):
        assert getattr(ours, name, None) == getattr(theirs, name, None)
    if theirs.refit:
        assert_array_equal(ours.predict(X), theirs.predict(X))
    return ours


def fitted_names(search):
    names = [name for name in dir(search) if not name.startswith("_")]
    return [name for name in names if hasattr(search, name)]


def target_for(estimator):
    return y if is_classifier(estimator) else TARGET


@pytest.fixture(params=[KernelSVC, CalibratedSVC, KernelLogisticRegression, KernelSVR])
def model(request):
    return request.param(tol=1e-7)


@pytest.fixture
def svc():
    return KernelSVC(tol=1e-7)


@pytest.mark.parametrize(
    ("grid", "rows"),
    [
        pytest.param(GRID | {"gamma": [0.1, "scale"]}, X, id="gamma"),
        pytest.param([GRID, {"reg_lambda": [2, 0.5]}], X, id="list of grids"),
        pytest.param(GRID | {"kernel": ["linear", "laplacian"]}, X, id="kernels"),
        pytest.param(GRID | {"n_components": [10]}, X, id="n_components"),
        pytest.param(GRID | {"cache_size": [1e-3]}, X, id="no cache"),
        pytest.param(GRID | {"warm_start": [True]}, X, id="warm_start"),
        pytest.param(GRID | {"kernel": [Matern()]}, X, id="callable"),
        pytest.param(GRID | {"kernel": [shared_words]}, TEXTS, id="strings"),
        pytest.param(GRID | {"kernel": ["rbf", "linear"]}, sparse.csc_array(X), id="sparse"),
    ],
)
def test_every_split_scores_as_in_grid_search(model, grid, rows):
    assert_same_search(model, grid, rows, cv=2)


def test_two_classes_with_train_scores(model):
    assert_same_search(model, GRID, y=(y == 1) * 1, return_train_score=True)


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_precomputed_kernel_is_sliced_on_both_axes(model, in_pipeline):
    model.set_params(kernel="precomputed")
    setup = (Pipeline([("model", model)]), STEP_GRID) if in_pipeline else (model, GRID)
    assert_same_search(*setup, rbf_kernel(X), return_train_score=True)


def test_weights_and_groups(model):
    if isinstance(model, CalibratedSVC):
        model.set_params(cv="in_sample")  # or only our search would give it the groups
    metadata = {"sample_weight": WEIGHTS, "groups": GROUPS}
    assert_same_search(model, GRID, fit=metadata, cv=GroupKFold(3))


def test_sparse_text_pipeline(model):
    grid = STEP_GRID | {"model__kernel": ["linear", "rbf"]}
    assert_same_search(after(TfidfVectorizer(), model), grid, TEXTS, cv=2)


def test_routed_metadata_reaches_every_consumer(model):
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        requests = {"groups": True} if isinstance(model, CalibratedSVC) else {}
        model.set_fit_request(sample_weight="costs", **requests)
        scorer = make_scorer(
            lambda y, predicted, sample_weight: sample_weight @ np.sin(y - predicted)
        ).set_score_request(sample_weight=True)
        metadata = {"sample_weight": WEIGHTS, "costs": WEIGHTS[::-1], "groups": GROUPS}
        assert_same_search(
            after(scaler, model), STEP_GRID, fit=metadata, cv=GroupKFold(3), scoring=scorer
        )


def test_weights_addressed_to_the_last_step(svc):
    metadata = {"model__sample_weight": WEIGHTS}
    assert_same_search(after(StandardScaler(), svc), STEP_GRID, fit=metadata)


@pytest.mark.parametrize(
    "options",
    [
        {"scoring": None},
        {"scoring": "neg_log_loss", "refit": False},
        {"scoring": ["roc_auc_ovr", "f1_macro"], "refit": "f1_macro"},
        {"scoring": {"a": "accuracy", "b": fingerprint}, "refit": False},
        {"scoring": lambda *data: {"a": fingerprint(*data), "b": 1}, "refit": "a"},
        {"refit": lambda results: results["mean_test_score"].argmin()},
        {"cv": ShuffleSplit(2, test_size=0.3, random_state=0)},
        {"cv": TimeSeriesSplit(2)},
        {"cv": [(np.arange(60) % 50, np.arange(50, 90))]},
    ],
)
def test_scorers_refit_and_splitters(options):
    assert_same_search(KernelLogisticRegression(tol=1e-7), GRID, **options)


@pytest.mark.parametrize(
    "grid",
    [
        {"step": [StandardScaler(), PCA(2), "passthrough"]},
        {"step": [SelectKBest()], "step__k": [2, 4], "model__gamma": [0.1, 1]},
        {"model": [SVC(tol=1e-7), KernelSVC(tol=1e-7, gamma=1), CalibratedSVC(tol=1e-7)]},
        {"model__solver": ["cvxopt"], "model__class_weight": [None, {0: 5}]},
    ],
    ids=["steps", "supervised", "models", "cvxopt"],
)
def test_pipeline_grids(svc, grid):
    assert_same_search(after(StandardScaler(), svc), STEP_GRID | grid)


def test_preprocessing_that_overwrites_its_input(svc):
    pipeline = after(StandardScaler(copy=False), svc)
    assert_same_search(pipeline, STEP_GRID, X + 5, refit=False)


def test_mixed_table_keeps_its_column_names(svc):
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": GROUPS.astype(str)})
    columns = make_column_transformer((StandardScaler(), ["a", "b"]), (OneHotEncoder(), ["kind"]))
    search = assert_same_search(after(columns, svc), STEP_GRID, table, pd.Series(y))
    assert list(search.feature_names_in_) == list(table)


def test_an_estimator_with_nothing_to_share():
    assert_same_search(SVC(), GRID, return_train_score=True)


@pytest.mark.parametrize("verbose", [0, 1])
@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_jobs_in_parallel(svc, backend, verbose):
    grid = STEP_GRID | {"model__gamma": [0.1, 1]}
    with joblib.parallel_config(backend):
        pipeline = after(StandardScaler(), svc)
        assert_same_search(pipeline, grid, n_jobs=2, verbose=verbose)


def test_searches_of_both_kinds_keep_the_same_workers(svc):
    workers = set()
    for search in (GridSearchCV, KernelGridSearchCV):
        fitted = search(svc, GRID, scoring=lambda *_: os.getpid(), n_jobs=2, refit=False).fit(X, y)
        workers.update(*(fitted.cv_results_[f"split{k}_test_score"] for k in range(5)))
    assert len(workers) <= 2


def test_jobs_in_another_order_fill_the_same_table(svc):
    grid = GRID | {"gamma": [0.1, "scale", np.float32(2), 1]}
    with joblib.parallel_config("threading"):
        assert_same_search(svc, grid, n_jobs=2)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_preprocessing_is_fitted_once_a_fold_and_setting_on_training_rows(svc, n_jobs):
    fits = []

    class Spy(StandardScaler):
        def fit(self, X, y=None):
            fits.append((self.with_std, X.tobytes()))
            return super().fit(X)

    grid = STEP_GRID | {"model__gamma": [0.1, 1], "step__with_std": [True, False]}
    with joblib.parallel_config("threading"):
        KernelGridSearchCV(after(Spy(), svc), grid, cv=KFold(3), refit=False, n_jobs=n_jobs).fit(
            X, y
        )
    assert Counter(fits) == {
        (with_std, X[train].tobytes()): 1
        for with_std in (True, False)
        for train, _ in KFold(3).split(X)
    }


@pytest.mark.parametrize("scoring", [None, "f1_macro", ["accuracy", "f1_macro"]])
def test_rows_are_transformed_once_for_standard_scorers(svc, scoring):
    sizes = []

    class Spy(StandardScaler):
        def transform(self, X):
            sizes.append(len(X))
            return super().transform(X)

    pipeline, grid = after(Spy(), svc), STEP_GRID | {"model__gamma": [0.1, 1]}
    options = {"scoring": scoring, "cv": 3, "refit": False}
    KernelGridSearchCV(pipeline, grid, **options).fit(X + 5, y)
    assert Counter(sizes) == {60: 3, 30: 3}
    assert_same_search(pipeline, grid, X + 5, return_train_score=True, **options)


def test_a_scorer_of_ones_own_sees_the_whole_pipeline(svc):
    def mean_shift(pipeline, X, y):
        return (X - pipeline["step"].mean_).mean()

    scoring = {"shift": mean_shift, "accuracy": "accuracy"}
    assert_same_search(after(StandardScaler(), svc), STEP_GRID, X + 5, scoring=scoring, refit=False)


def test_kernel_values_are_shared_along_the_path(model):
    def values_computed(search):
        sizes = []

        def kernel(A, B):
            sizes.append(len(A) * len(B))
            return rbf_kernel(A, B)

        grid = {"C": [0.5, 1, 2, 4, 8, 16], "kernel": [kernel]}
        search(model, grid, cv=2, refit=False).fit(X, target_for(model))
        return sum(sizes)

    assert values_computed(KernelGridSearchCV) < values_computed(GridSearchCV) / 3


@pytest.mark.filterwarnings("ignore:One or more of the .* scores are non-finite")
@pytest.mark.parametrize("error_score", [np.nan, -7])
@pytest.mark.parametrize(
    "grid",
    [
        {"model__C": [1, -1, 10]},
        STEP_GRID | {"model__kernel": ["rbf", "chi2"]},
        STEP_GRID | {"step__n_components": [2, 99]},
        STEP_GRID | {"model__reg_lambda": [None, 1]},
    ],
    ids=["strength", "kernel", "preprocessing", "both spellings"],
)
def test_only_the_failing_candidates_get_the_error_score(svc, grid, error_score):
    pipeline = after(PCA(), svc)
    with pytest.warns(FitFailedWarning) as caught:
        assert_same_search(pipeline, grid, error_score=error_score, return_train_score=True)
    ours, theirs = (w.message for w in caught if w.category is FitFailedWarning)
    assert str(ours).splitlines()[:2] == str(theirs).splitlines()[:2]


def test_a_failing_scorer_gets_the_error_score(svc):
    def scoring(model, X, y):
        return fingerprint(model, X, y) + 1 / int(model.C_)

    with pytest.warns(UserWarning, match="Scoring failed"):
        search = assert_same_search(svc, GRID, scoring=scoring, error_score=-7)
    assert search.cv_results_["mean_test_score"][1] == -7


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"C": [1, -1]}, {"error_score": "raise"}, "'C' parameter"),
        ({"C": [-1]}, {}, "All the 5 fits failed"),
        ({"sigma": [1]}, {}, "Invalid parameter 'sigma'"),
        (GRID, {"cv": []}, "No fits were performed"),
        (GRID, {"scoring": ["accuracy", "f1_macro"]}, "refit must be set"),
        (GRID, {"cv": GroupKFold(2)}, "'groups' parameter"),
    ],
)
def test_errors_name_their_cause_and_leave_it_unfitted(svc, grid, options, message):
    search = KernelGridSearchCV(svc, grid, **options)
    with pytest.raises(ValueError, match=message):
        search.fit(X, y)
    with pytest.raises(NotFittedError):
        search.predict(X)


def test_convergence_warnings_are_not_swallowed(model):
    search = KernelGridSearchCV(model.set_params(max_iter=1, tol=1e-9), GRID, cv=2, refit=False)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        search.fit(X, target_for(model))


def test_search_pickles_and_leaves_its_arguments_unfitted(model):
    search = KernelGridSearchCV(after(PCA(), model), STEP_GRID | {"model": [model]}, cv=2)
    search.fit(X, target_for(model))
    loaded = pickle.loads(pickle.dumps(search))
    assert_array_equal(loaded.predict(X), search.predict(X))
    assert loaded.score(X, target_for(model)) == search.score(X, target_for(model))
    assert vars(model) == vars(clone(model))


def test_nested_cross_validation(svc):
    ours, theirs = (
        cross_val_score(search(svc, GRID, cv=2), X, y, cv=3, scoring=fingerprint)
        for search in (KernelGridSearchCV, GridSearchCV)
    )
    assert_allclose(ours, theirs)


@pytest.mark.parametrize("verbose", [2, 3])
@pytest.mark.parametrize(
    "options", [{}, {"scoring": ["accuracy", "f1_macro"], "return_train_score": True}], ids=str
)
def test_verbose_prints_the_lines_of_grid_search(svc, verbose, options, capsys):
    printed = []
    for search in KernelGridSearchCV, GridSearchCV:
        search(svc, GRID, cv=2, verbose=verbose, refit=False, **options).fit(X, y)
        printed.append(sorted(re.sub(r"\d\.\ds", "", capsys.readouterr().out).splitlines()))
    assert printed[0] == printed[1]


def test_an_error_in_the_shared_path_is_not_swallowed(svc, monkeypatch):
    monkeypatch.setattr("skkernel._search.evaluation.known_scores", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        KernelGridSearchCV(svc, GRID).fit(X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "parameters",
    [
        {"max_iter": 2},
        {"kernel": "sigmoid", "gamma": 2},
        {"kernel": lambda A, B: np.tanh(2 * A @ B.T)},
    ],
    ids=["max_iter", "sigmoid", "indefinite callable"],
)
def test_scores_that_depend_on_the_start_are_grid_searchs(parameters):
    assert_same_search(KernelSVC(**parameters), GRID)


def test_the_users_own_attributes_stay(svc):
    search = KernelGridSearchCV(svc, GRID)
    search.note_ = "mine"
    search.fit(X, y).set_params(refit=False).fit(X, y)
    assert search.note_ == "mine"
    assert not hasattr(search, "best_estimator_")
