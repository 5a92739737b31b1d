"""The displays draw what the models and searches hold."""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import make_problem
from scipy import sparse
from scipy.stats import loguniform
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skkernel import (
    CalibratedSVC,
    KernelGridSearchCV,
    KernelLogisticRegression,
    KernelSVC,
    KernelSVR,
)
from skkernel.plot import SearchHeatmapDisplay, SigmoidDisplay, SupportVectorDisplay

plt.switch_backend("Agg")

X, y = make_problem(90, 2, 2)
X3, y3 = make_problem(120, 3, 2)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(y))
GRID = {"C": [10, 0.1, 1], "gamma": [1, 0.01]}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def boundary(model, X=X, y=y, **options):
    return SupportVectorDisplay.from_estimator(model, X, y, **{"grid_resolution": 30} | options)


def grid_of(display):
    return np.column_stack([display.xx0.ravel(), display.xx1.ravel()])


def heatmap(grid, model=None, search=GridSearchCV, show=None, **options):
    search = search(KernelSVC() if model is None else model, grid, cv=2, **options)
    display = SearchHeatmapDisplay.from_search(search.fit(X, y), **show or {})
    return display, search


def texts(artists):
    return [artist.get_text() for artist in artists]


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("class_weight", [None, {0: 0.3, 1: 4}])
def test_free_vectors_are_on_the_margin_and_bounded_ones_beyond(weights, class_weight):
    model = KernelSVC(C=2, class_weight=class_weight, tol=1e-8).fit(X, y, weights)
    display = boundary(model, sample_weight=weights)
    margins = (2 * y - 1) * model.decision_function(X)
    for marks, rows in [
        (display.free_, np.abs(margins - 1) < 1e-6),
        (display.bounded_, margins < 1 - 1e-6),
    ]:
        assert rows.any()
        assert sorted(marks.get_offsets().tolist()) == sorted(X[rows].tolist())


@pytest.mark.parametrize("kind", [KernelSVC, CalibratedSVC])
def test_lines_are_the_raw_margins_and_shading_is_the_prediction(kind):
    model = kind().fit(X, y)
    display = boundary(model, grid_resolution=150)
    svc = getattr(model, "svc_", model)
    for level, path in zip([-1, 0, 1], display.contours_.get_paths(), strict=True):
        assert_allclose(svc.decision_function(path.vertices), level, atol=0.01)
    assert_array_equal(display.regions.ravel(), model.predict(grid_of(display)))


@pytest.mark.parametrize("pair", [(0, 1), (2, 0), (1, 2)])
def test_a_pair_among_three_classes_is_the_binary_model_of_that_pair(pair):
    model = KernelSVC(gamma=0.5, tol=1e-8)
    display = boundary(model.fit(X3, y3), X3, y3, classes=pair)
    assert model.decision_function_shape == "ovr"
    rows = np.flatnonzero(np.isin(y3, pair))
    binary = SVC(gamma=0.5, tol=1e-8).fit(X3[rows], y3[rows] == pair[1])
    expected = binary.decision_function(grid_of(display))
    assert_allclose(display.scores.ravel(), expected, atol=1e-4)
    at_bound = np.abs(binary.dual_coef_[0]) == 1
    assert set(display.bounded) == set(rows[binary.support_[at_bound]])
    assert set(display.free) == set(rows[binary.support_[~at_bound]])


def test_all_classes_at_once_mark_every_support_vector_and_draw_no_lines():
    model = KernelSVC().fit(X3, y3)
    display = boundary(model, X3, y3)
    at_bound = np.isclose(np.abs(model.dual_coef_), 1).any(axis=0)
    assert_array_equal(display.bounded, model.support_[at_bound])
    assert_array_equal(display.free, model.support_[~at_bound])
    assert display.contours_ is None


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.filterwarnings("error::UserWarning")
def test_a_searched_pipeline_is_drawn_in_the_units_of_its_frame(frame):
    table = frame({"tiny": X[:, 0] / 1000, "huge": X[:, 1] * 1000})
    pipeline = make_pipeline(StandardScaler(), "passthrough", make_pipeline(KernelSVC()))
    search = GridSearchCV(pipeline, {"pipeline__kernelsvc__C": [3]}).fit(table, y)
    display = boundary(search, table)
    grid = frame({"tiny": display.xx0.ravel(), "huge": display.xx1.ravel()})
    assert_allclose(display.scores.ravel(), search.decision_function(grid))
    assert (display.ax_.get_xlabel(), display.ax_.get_ylabel()) == ("tiny", "huge")
    assert np.ptp(display.xx0) < 1.5 * np.ptp(X[:, 0] / 1000)


@pytest.mark.parametrize(
    ("kernel", "rows"), [("rbf", sparse.csr_array(X)), ("chi2", X - X.min(axis=0))]
)
def test_sparse_rows_and_kernels_that_refuse_negative_values(kernel, rows):
    model = KernelSVC(kernel=kernel).fit(rows, y)
    display = boundary(model, rows)
    assert sorted([*display.free, *display.bounded]) == sorted(model.support_)


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (KernelLogisticRegression(), X, "DecisionBoundaryDisplay"),
        (KernelSVR(), X, "KernelSVR"),
        (KernelSVC(n_components=5), X, "n_components"),
        (KernelSVC(kernel="precomputed"), X @ X.T, "precomputed"),
        (KernelSVC(), np.hstack([X, X]), "2 features, not 4"),
    ],
)
def test_a_model_without_margins_in_a_plane_is_refused(model, rows, message):
    with pytest.raises(ValueError, match=message):
        boundary(model.fit(rows, y), rows)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": X[:50], "y": y[:50]}, "training rows"),
        ({"X": X + 1}, "training rows"),
        ({"y": 1 - y}, "training rows"),
        ({"y": y + 5}, "not one of the model's classes"),
        ({"sample_weight": np.full(len(y), 0.5)}, "sample_weight"),
        ({"sample_weight": np.full(len(y), 2.0)}, "sample_weight"),
        ({"classes": (1, 1)}, "two different labels"),
        ({"grid_resolution": 1}, "grid_resolution"),
    ],
)
def test_a_boundary_refuses_what_does_not_match_the_fit(options, message):
    with pytest.raises(ValueError, match=message):
        boundary(KernelSVC().fit(X, y), **options)


@pytest.mark.parametrize("pair", [(0, 1), (1, 0)])
def test_the_binary_sigmoid_is_predict_proba(pair):
    model = make_pipeline(StandardScaler(), CalibratedSVC()).fit(X, y)
    display = SigmoidDisplay.from_estimator(model, X, y, classes=pair)
    drawn = np.interp(display.scores, *display.line_.get_data())
    assert_allclose(drawn, model.predict_proba(X)[:, pair[1]], atol=1e-3)


@pytest.mark.parametrize("pair", [(0, 2), (2, 1)])
def test_the_sigmoid_of_a_pair_is_that_of_the_binary_model(pair):
    model = CalibratedSVC(gamma=0.5, tol=1e-8, cv="in_sample")
    display = SigmoidDisplay.from_estimator(model.fit(X3, y3), X3, y3, classes=pair)
    rows = np.isin(y3, pair)
    expected = model.fit(X3[rows], y3[rows] == pair[1]).predict_proba(X3[rows])[:, 1]
    drawn = np.interp(display.scores, *display.line_.get_data())
    assert_allclose(drawn, expected, atol=1e-3)
    assert_array_equal(display.rugs_[1].get_xdata(), display.scores[y3[rows] == pair[1]])


def test_observed_frequencies_are_weighted_means_in_each_bin():
    model = CalibratedSVC().fit(X, y)
    display = SigmoidDisplay.from_estimator(model, X, y, sample_weight=WEIGHTS, n_bins=3)
    scores = model.svc_.decision_function(X)
    expected = [
        np.average([scores[rows], y[rows]], axis=1, weights=WEIGHTS[rows])
        for rows in np.split(scores.argsort(), 3)
    ]
    assert_allclose(display.observed_.get_xydata(), expected)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (KernelSVC, {}, "Only a CalibratedSVC"),
        (CalibratedSVC, {}, r"classes=\(a, b\)"),
        (CalibratedSVC, {"classes": (0, 7)}, "7 is not one of"),
        (CalibratedSVC, {"classes": (0, 1), "sample_weight": y3 == 2}, "No row"),
        (CalibratedSVC, {"n_bins": 0}, "n_bins"),
    ],
)
def test_a_sigmoid_needs_a_calibrated_pair_with_rows(kind, options, message):
    with pytest.raises(ValueError, match=message):
        SigmoidDisplay.from_estimator(kind().fit(X3, y3), X3, y3, **options)


@pytest.mark.parametrize("search", [GridSearchCV, KernelGridSearchCV])
@pytest.mark.parametrize("strength", ["C", "reg_lambda"])
def test_each_cell_is_its_candidates_score(search, strength):
    keys = [f"kernelsvc__{strength}", "kernelsvc__gamma"]
    grid = dict(zip(keys, GRID.values(), strict=True))
    display, search = heatmap(grid, make_pipeline(StandardScaler(), KernelSVC()), search)
    table = pd.DataFrame(search.cv_results_["params"])
    table["score"] = search.cv_results_["mean_test_score"]
    expected = table.pivot(index=keys[0], columns=keys[1], values="score")
    assert_array_equal(display.im_.get_array(), expected)
    assert texts(display.ax_.get_yticklabels()) == ["0.1", "1", "10"]
    assert texts(display.ax_.get_xticklabels()) == ["0.01", "1"]
    assert display.ax_.get_ylabel() == strength
    row, column = display.best
    best = display.strengths[row], display.gammas[column]
    assert best == tuple(search.best_params_[key] for key in keys)


def test_a_list_of_grids_shares_one_picture():
    display, search = heatmap(
        [
            {"C": [1, 10], "gamma": [0.5]},
            {"reg_lambda": [0.1], "gamma": ["scale"]},
            {"C": [1], "kernel": ["linear"]},
        ]
    )
    a, b, c, d = search.cv_results_["mean_test_score"]
    assert texts(display.ax_.get_xticklabels()) == ["0.5", "not set", "scale"]
    assert_array_equal(display.scores, [[a, d, np.nan], [b, np.nan, c]])
    assert not display.failed.any()


def test_other_parameters_are_maximised_over_or_fixed():
    display, search = heatmap(GRID | {"kernel": ["poly", "rbf"]}, SVC())
    poly, rbf = (heatmap(GRID, SVC(kernel=kernel))[0].scores for kernel in ("poly", "rbf"))
    assert_array_equal(display.scores, np.maximum(poly, rbf))
    fixed = SearchHeatmapDisplay.from_search(search, where={"kernel": "poly"})
    assert_array_equal(fixed.scores, poly)


def test_the_metric_is_the_refit_one_unless_named():
    metrics = ["accuracy", "roc_auc"]
    display, search = heatmap(GRID, scoring=metrics, refit="roc_auc")
    named = SearchHeatmapDisplay.from_search(search, metric="accuracy")
    for shown, metric in zip([named, display], metrics, strict=True):
        assert_array_equal(shown.scores, heatmap(GRID, scoring=metric)[0].scores)


def test_failed_fits_are_marked_and_never_best():
    with pytest.warns(FitFailedWarning), pytest.warns(UserWarning, match="non-finite"):
        display, _ = heatmap({"C": [-1, 1]})
    assert display.text_[0].get_text() == "failed"
    assert display.best == (1, 0)


def test_a_halving_search_shows_each_candidates_last_round():
    display, search = heatmap(GRID, search=HalvingGridSearchCV, random_state=0)
    assert search.n_iterations_ > 1
    assert display.scores[display.best] == search.best_score_
    assert display.strengths[display.best[0]] == search.best_params_["C"]


def test_values_drawn_from_distributions_are_rounded_to_a_grid():
    space = dict.fromkeys(GRID, loguniform(0.01, 100))
    display, search = heatmap(space, None, RandomizedSearchCV, n_iter=15, random_state=0)
    assert max(display.scores.shape) <= 7
    assert np.nanmax(display.scores) == search.best_score_
    assert 0.4 < display.strengths[display.best[0]] / search.best_params_["C"] < 2.5


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"degree": [2]}, {}, "varies none"),
        (GRID, {"show": {"where": {"C": 5}}}, "No candidate"),
        (GRID, {"show": {"metric": "f1"}}, "metric="),
        (GRID, {"scoring": ["f1", "recall"], "refit": False}, "'f1', 'recall'"),
    ],
)
def test_a_heatmap_says_what_it_lacks(grid, options, message):
    with pytest.raises(ValueError, match=message):
        heatmap(grid, **options)


def test_unfitted_estimators_are_refused():
    with pytest.raises(NotFittedError):
        SearchHeatmapDisplay.from_search(GridSearchCV(SVC(), GRID))
    with pytest.raises(NotFittedError):
        boundary(KernelSVC())


@pytest.mark.parametrize("kind", [SupportVectorDisplay, SigmoidDisplay])
def test_labels_and_feature_names_are_literal_text(kind):
    table = pd.DataFrame(X, columns=[r"$\nonsense$", "_b"])
    labels = np.array(["_hidden", r"$5 \to^ $"])[y]
    display = kind.from_estimator(CalibratedSVC().fit(table, labels), table, labels)
    display.figure_.canvas.draw()  # A malformed formula would raise here.
    assert {"_hidden", r"\$5 \to^ \$"} < set(texts(display.ax_.get_legend().texts))


@pytest.fixture(params=["boundary", "sigmoid", "heatmap"])
def display(request):
    if request.param == "heatmap":
        return heatmap(GRID)[0]
    kind = SupportVectorDisplay if request.param == "boundary" else SigmoidDisplay
    return kind.from_estimator(CalibratedSVC().fit(X, y), X, y)


def test_a_display_draws_again_on_given_axes(display):
    n_artists = len(display.ax_.get_children())
    figure, ax = plt.subplots()
    assert display.plot(ax) is display
    assert (display.ax_, display.figure_) == (ax, figure)
    assert len(ax.get_children()) == n_artists


def test_a_missing_matplotlib_names_the_extra(display, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib.pyplot", None)
        with pytest.raises(ImportError, match=r"skkernel\[plot\]"):
            display.plot()


def test_a_search_over_C_alone_is_a_curve_with_error_bars():
    X, y = make_problem()
    search = KernelGridSearchCV(KernelSVC(), {"C": [0.1, 1, 10]}).fit(X, y)
    display = SearchHeatmapDisplay.from_search(search, vmin=0.2)
    line, _, (bars,) = display.errorbar_.lines
    assert_allclose(
        line.get_xydata().astype(float), np.c_[[0.1, 1, 10], search.cv_results_["mean_test_score"]]
    )
    assert_allclose(
        np.ptp(bars.get_segments(), axis=1)[:, 1], 2 * search.cv_results_["std_test_score"]
    )
    assert (display.ax_.get_xscale(), display.ax_.get_ylim()[0]) == ("log", 0.2)


def test_crowded_marks_shrink_and_lie_beneath_the_rows():
    X, y = make_problem(5000, n_features=2)
    display = SupportVectorDisplay.from_estimator(KernelSVC().fit(X, y), X, y, grid_resolution=10)
    assert display.bounded_.get_sizes()[0] < 12
    assert display.bounded_.get_zorder() < display.scatters_[0].get_zorder()
