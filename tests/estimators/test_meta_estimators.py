"""The models inside scikit-learn's meta-estimators, beside the ones they replace."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, ensemble
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import RFE
from sklearn.inspection import DecisionBoundaryDisplay
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    HalvingGridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
    cross_val_predict,
    cross_validate,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC, SVR

from skkernel import CalibratedSVC, KernelLogisticRegression, KernelSVC, KernelSVR

X, y = make_classification(
    120, 5, n_informative=3, n_classes=3, n_clusters_per_class=1, random_state=0
)
TARGET = X[:, 0] + np.sin(X[:, 1] + y)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(y))
GROUPS = np.arange(len(y)) % 12
GRID = {"C": [0.01, 0.3, 3]}
MODELS = [KernelSVC, CalibratedSVC, KernelLogisticRegression, KernelSVR]

SEARCHES = {
    "grid": partial(GridSearchCV, param_grid=GRID, cv=3),
    "randomized": partial(
        RandomizedSearchCV, param_distributions=GRID, n_iter=2, cv=3, random_state=0
    ),
    "halving": partial(
        HalvingGridSearchCV, param_grid=GRID, cv=3, min_resources=40, random_state=0
    ),
}
FOR_ALL = SEARCHES | {"pipeline": lambda model: make_pipeline(StandardScaler(), model)}
FOR_CLASSIFIERS = FOR_ALL | {
    "one-vs-rest": OneVsRestClassifier,
    "bagging": partial(ensemble.BaggingClassifier, n_estimators=3, random_state=0),
    "boosting": partial(ensemble.AdaBoostClassifier, n_estimators=3, random_state=0),
    "stacking": lambda model: ensemble.StackingClassifier(
        [("model", model), ("bayes", GaussianNB())], cv=3
    ),
    "calibration": partial(CalibratedClassifierCV, cv=3),
    "threshold": partial(TunedThresholdClassifierCV, cv=3),
}
FOR_REGRESSORS = FOR_ALL | {
    "bagging": partial(ensemble.BaggingRegressor, n_estimators=3, random_state=0),
    "stacking": lambda model: ensemble.StackingRegressor(
        [("model", model), ("line", LinearRegression())], cv=3
    ),
}


class LogisticTwin(LogisticRegression):
    """Takes the searches' values of C as its `alpha`."""

    def set_params(self, C=None, **params):
        return super().set_params(**params, **{"alpha": 1 / C} if C else {})


# Each of ours, the estimator that it equals, and the meta-estimators that take both.
TWINS = {
    "svc": (
        KernelSVC(C=50, gamma=0.2, tol=1e-8),
        SVC(C=50, gamma=0.2, tol=1e-8, break_ties=True),
        FOR_CLASSIFIERS,
    ),
    "logistic": (
        KernelLogisticRegression(kernel="linear", C=50, tol=1e-7),
        LogisticTwin(alpha=1 / 50, tol=1e-10, solver="newton-cg"),
        FOR_CLASSIFIERS,
    ),
    "svr": (KernelSVR(C=5, gamma=0.2, tol=1e-8), SVR(C=5, gamma=0.2, tol=1e-8), FOR_REGRESSORS),
}


def target_for(model, meta=None):
    if not is_classifier(model):
        return TARGET
    return y == 1 if meta == "threshold" else y


def finest_output(estimator, X=X):
    methods = ("predict_proba", "decision_function", "predict")
    return next(getattr(estimator, m) for m in methods if hasattr(estimator, m))(X)


@pytest.mark.parametrize(
    ("twin", "meta"), [(twin, meta) for twin in TWINS for meta in TWINS[twin][2]]
)
def test_meta_estimator_gives_what_it_gives_with_scikit_learns_model(twin, meta):
    *models, metas = TWINS[twin]
    ours, theirs = (metas[meta](clone(model)).fit(X, target_for(model, meta)) for model in models)
    assert_allclose(finest_output(ours), finest_output(theirs), atol=1e-3)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-3)


@pytest.mark.parametrize("meta", FOR_CLASSIFIERS)
@pytest.mark.parametrize("model", [CalibratedSVC, KernelLogisticRegression])
def test_models_without_a_twin_classify_well_in_a_meta_estimator(model, meta):
    model = model(C=30)
    labels = target_for(model, meta)
    assert FOR_CLASSIFIERS[meta](model).fit(X, labels).score(X, labels) > 0.85


def test_boosted_regression():
    # SVR takes no seed from the booster, so it would be fitted on other resamples.
    booster = ensemble.AdaBoostRegressor(KernelSVR(C=5), n_estimators=3, random_state=0)
    assert booster.fit(X, TARGET).score(X, TARGET) > 0.9


@pytest.mark.parametrize("twin", TWINS)
def test_feature_elimination_ranks_as_with_scikit_learns_model(twin):
    rankings = []
    for model in map(clone, TWINS[twin][:2]):
        model.set_params(C=1, **{"kernel": "linear"} if twin != "logistic" else {})
        rankings.append(RFE(model, n_features_to_select=1).fit(X, target_for(model)))
    assert_array_equal(rankings[0].ranking_, rankings[1].ranking_)


def test_feature_elimination_ranks_by_the_margin_of_a_calibrated_model():
    ours, theirs = (
        RFE(model(kernel="linear"), n_features_to_select=1, importance_getter=name)
        .fit(X, y)
        .ranking_
        for model, name in [(CalibratedSVC, "svc_.coef_"), (SVC, "coef_")]
    )
    assert_array_equal(ours, theirs)


def test_soft_voting_averages_the_probabilities():
    models = [CalibratedSVC(), KernelLogisticRegression()]
    vote = ensemble.VotingClassifier(list(zip("ab", models, strict=True)), voting="soft")
    vote.fit(X, y, sample_weight=WEIGHTS)
    alone = [model.fit(X, y, WEIGHTS).predict_proba(X) for model in models]
    assert_allclose(vote.predict_proba(X), np.mean(alone, axis=0))


@pytest.mark.parametrize("sparse_threshold", [0, 1], ids=["dense", "sparse"])
@pytest.mark.parametrize("model", MODELS)
def test_column_transformer_on_a_mixed_table(model, sparse_threshold):
    table = pd.DataFrame(
        {"a": X[:, 0], "b": 1e4 * X[:, 1], "kind": [f"k{group}" for group in GROUPS]}
    )
    columns = make_column_transformer(
        (StandardScaler(), ["a", "b"]),
        (OneHotEncoder(), ["kind"]),
        sparse_threshold=sparse_threshold,
    )
    # Fixed folds, because an integer `cv` draws them from the values of the rows.
    folds = list(GroupKFold(3).split(X, groups=GROUPS))
    model = model(tol=1e-7, **{"cv": folds} if model is CalibratedSVC else {})
    pipeline = make_pipeline(columns, clone(model)).fit(table, target_for(model))
    numbers = X[:, :2]
    encoded = np.hstack([(numbers - numbers.mean(0)) / numbers.std(0), np.eye(12)[GROUPS]])
    model.fit(encoded, target_for(model))
    assert_allclose(finest_output(pipeline, table), finest_output(model, encoded), atol=1e-4)


@pytest.mark.parametrize("model", MODELS)
def test_decision_boundary_display_draws_the_models_output(model):
    model, plane = model(), X[:, :2]
    model.fit(plane, target_for(model, "threshold"))
    display = DecisionBoundaryDisplay.from_estimator(
        model, plane, grid_resolution=8, ax=Figure().subplots()
    )
    grid = np.column_stack([display.xx0.ravel(), display.xx1.ravel()])
    drawn = getattr(model, "decision_function", model.predict)
    assert_allclose(display.response.ravel(), drawn(grid))


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


def asking_for_weights(model):
    groups = {"groups": False} if model is CalibratedSVC else {}
    model = model().set_fit_request(sample_weight=True, **groups)
    return model.set_score_request(sample_weight=True)


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("model", MODELS)
def test_weights_and_groups_are_routed_through_cross_validation(model):
    model, cv = asking_for_weights(model), GroupKFold(3)
    target, params = target_for(model), {"sample_weight": WEIGHTS, "groups": GROUPS}
    expected = np.empty(len(X))
    for train, test in cv.split(X, groups=GROUPS):
        fitted = clone(model).fit(X[train], target[train], WEIGHTS[train])
        expected[test] = fitted.predict(X[test])
    assert_allclose(cross_val_predict(model, X, target, cv=cv, params=params), expected)


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("model", MODELS)
def test_weights_and_groups_are_routed_through_a_search(model, search):
    model = asking_for_weights(model)
    search = SEARCHES[search](model, cv=GroupKFold(3))
    search.fit(X, target_for(model), sample_weight=WEIGHTS, groups=GROUPS)
    model.set_params(**search.best_params_).fit(X, target_for(model), WEIGHTS)
    assert_allclose(finest_output(search), finest_output(model))


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("meta", ["one-vs-rest", "bagging", "calibration", "threshold"])
def test_routed_weights_act_as_they_do_on_svc(meta):
    ours, theirs = (
        FOR_CLASSIFIERS[meta](clone(model).set_fit_request(sample_weight=True))
        for model in TWINS["svc"][:2]
    )
    for estimator in (ours, theirs):
        estimator.estimator.set_params(C=1)
        if meta == "threshold":
            estimator.scoring = get_scorer("f1").set_score_request(sample_weight=True)
        estimator.fit(X, target_for(estimator, meta), sample_weight=WEIGHTS)
    assert_allclose(finest_output(ours), finest_output(theirs), atol=1e-3)


@pytest.mark.usefixtures("routing")
def test_groups_are_routed_through_a_pipeline_to_the_calibration_folds():
    model = CalibratedSVC(cv=GroupKFold(3))
    model.set_fit_request(sample_weight=True, groups=True)
    train, test = np.arange(90), np.arange(90, 120)
    routed = cross_validate(
        make_pipeline("passthrough", model),
        X,
        y,
        cv=[(train, test)],
        params={"sample_weight": WEIGHTS, "groups": GROUPS},
        scoring=get_scorer("accuracy").set_score_request(sample_weight=False),
        return_estimator=True,
        error_score="raise",
    )["estimator"][0]
    folds = list(GroupKFold(3).split(train, groups=GROUPS[train]))
    direct = CalibratedSVC(cv=folds).fit(X[train], y[train], WEIGHTS[train])
    assert_allclose(routed.predict_proba(X), direct.predict_proba(X))
