"""Progress bars and scikit-learn's callbacks. The default is silent."""

import multiprocessing
import re

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracles import make_problem
from sklearn.base import clone
from sklearn.callback import AutoPropagatedCallbackMixin, FitCallback, ProgressBar
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skkernel import (
    CalibratedSVC,
    KernelGridSearchCV,
    KernelLogisticRegression,
    KernelSVC,
    KernelSVR,
)

X, y = load_iris(return_X_y=True)
GRID = {"C": [1, 10]}


@pytest.fixture(
    params=[
        KernelSVC(),
        KernelSVC(solver="cvxopt"),
        CalibratedSVC(),
        KernelSVR(),
        KernelLogisticRegression(),
        KernelLogisticRegression(n_components=10),
        KernelGridSearchCV(KernelSVC(), GRID, cv=2),
    ],
    ids=lambda estimator: " ".join(repr(estimator).split()),
)
def estimator(request):
    return clone(request.param)


class Recorder(FitCallback):
    def __init__(self):
        self.events = []

    def __deepcopy__(self, memo):
        return self

    def setup(self, estimator, context):
        self.events.append("setup")

    def on_fit_task_begin(self, estimator, context):
        self.events.append("begin")

    def on_fit_task_end(self, estimator, context):
        self.events.append("end")

    def teardown(self, estimator, context):
        self.events.append("teardown")


@pytest.fixture
def recorder():
    return Recorder()


def test_the_default_is_silent(estimator, capfd, recwarn):
    estimator.fit(X, y).predict(X)
    assert capfd.readouterr() == ("", "")
    assert not recwarn.list


def test_verbose_draws_one_full_bar_and_changes_nothing(estimator, capsys):
    quiet = clone(estimator).fit(X, y)
    estimator.set_params(verbose=1).fit(X, y)
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert err.split("\r")[-1].startswith(f"{type(estimator).__name__}: 100%")
    assert_array_equal(estimator.predict(X), quiet.predict(X))


@pytest.mark.parametrize(
    "model",
    [KernelSVC(), KernelSVC(solver="cvxopt"), KernelSVR(), KernelLogisticRegression()],
    ids=repr,
)
def test_the_bar_of_a_fit_shows_the_error_and_its_goal(model, capsys):
    clone(model).set_params(verbose=1).fit(X, y)
    last = capsys.readouterr().err.split("\r")[-1]
    assert "error" in last
    assert "goal" in last


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_verbose_search_runs_on_a_backend_without_generators(capsys):
    search = KernelGridSearchCV(KernelSVC(), GRID, cv=2, n_jobs=2, verbose=1)
    with joblib.parallel_config("multiprocessing"):
        search.fit(X, y)
    assert "100%" in capsys.readouterr().err


def test_scikit_learns_progress_bar_completes(estimator, capsys):
    estimator.set_callbacks(ProgressBar()).fit(X, y)
    first_line = capsys.readouterr().out.splitlines()[0]
    assert type(estimator).__name__ in first_line
    assert "100%" in first_line


@pytest.mark.parametrize("wrap", [make_pipeline, lambda model: GridSearchCV(model, GRID, cv=2)])
def test_a_progress_bar_propagates_from_a_meta_estimator(wrap, capsys):
    bar = ProgressBar(max_propagation_depth=None)
    wrap(KernelSVC()).set_callbacks(bar).fit(X, y)
    assert "KernelSVC" in capsys.readouterr().out


def test_every_task_that_begins_ends(recorder, estimator):
    estimator.set_callbacks(recorder).fit(X, y)
    first, *tasks, last = recorder.events
    assert (first, last) == ("setup", "teardown")
    assert tasks.count("begin") == tasks.count("end") == len(tasks) / 2 > 1


def test_a_models_callbacks_are_torn_down_inside_a_search(recorder):
    KernelGridSearchCV(KernelSVC().set_callbacks(recorder), GRID, cv=2).fit(X, y)
    assert recorder.events.count("setup") == recorder.events.count("teardown") > 0


class Interrupter(Recorder):
    def __init__(self, action):
        super().__init__()
        self.action = action

    def on_fit_task_end(self, estimator, context):
        return self.action()


@pytest.mark.parametrize(
    "model",
    [KernelSVC(), KernelSVC(solver="cvxopt"), KernelSVR(), KernelLogisticRegression()],
    ids=repr,
)
def test_a_callback_can_stop_a_fit_or_fail_it(model):
    rows, labels = make_problem(600)
    model = clone(model).set_params(C=100, tol=1e-7)
    whole = clone(model).fit(rows, labels)
    stopped = model.set_callbacks(Interrupter(lambda: True)).fit(rows, labels)
    assert stopped.n_iter_ <= whole.n_iter_ / 2
    assert stopped.predict(rows).shape == labels.shape
    with pytest.raises(ZeroDivisionError):
        model.set_callbacks(Interrupter(lambda: 1 / 0)).fit(rows, labels)


def test_a_converged_bar_ends_within_its_goal(estimator, capsys):
    estimator = getattr(estimator, "estimator", estimator)
    clone(estimator).set_params(verbose=1).fit(X, y)
    error, goal = re.findall(r"error (\S+), goal (\S+)", capsys.readouterr().err)[-1]
    assert float(error) <= float(goal)


def test_a_searchs_callbacks_see_the_tasks_and_data_of_grid_search():
    class Watcher(AutoPropagatedCallbackMixin, Recorder):
        max_propagation_depth = None

        def on_fit_task_begin(self, estimator, context, *, X=None, y=None):
            name = context.estimator_name.removeprefix("Kernel")
            self.events.append((name, context.task_name, context.task_id, np.shape(X)))

    ours, theirs = Watcher(), Watcher()
    for search, watcher in (KernelGridSearchCV, ours), (GridSearchCV, theirs):
        search(KernelSVC(), GRID, cv=2).set_callbacks(watcher).fit(X, y)
    assert ours.events == theirs.events
    assert ("SVC", "fit", 0, (75, 4)) in ours.events
