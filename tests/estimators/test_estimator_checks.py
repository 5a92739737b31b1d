"""scikit-learn's own estimator checks, with no expected failures."""

import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

from skkernel import (
    CalibratedSVC,
    KernelAutoSearchCV,
    KernelGridSearchCV,
    KernelLogisticRegression,
    KernelSVC,
    KernelSVR,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")


def checks_by_status(estimator):
    results = {"passed": {}, "failed": {}, "skipped": {}}
    for result in check_estimator(estimator, on_fail=None):
        results[result["status"]][result["check_name"]] = result["exception"]
    return results


@pytest.mark.parametrize(
    "model",
    [
        KernelLogisticRegression(),
        *(
            svm(solver=solver)
            for svm in (KernelSVC, CalibratedSVC, KernelSVR)
            for solver in ("auto", "cvxopt")
        ),
    ],
    ids=repr,
)
def test_model_passes_every_check(model):
    results = checks_by_status(model)
    assert results["failed"] == {}
    assert "check_sample_weight_equivalence_on_dense_data" in results["passed"]
    assert "check_sample_weight_equivalence_on_sparse_data" in results["passed"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("model", [KernelSVC(), KernelSVR()], ids=repr)
def test_search_passes_the_checks_that_grid_search_passes(model):
    ours, theirs = (
        checks_by_status(search(model, {"C": [1, 10]}, cv=2, error_score="raise"))
        for search in (KernelGridSearchCV, GridSearchCV)
    )
    failed = ours["failed"]
    assert {name: failed[name] for name in failed.keys() - theirs["failed"]} == {}
    assert ours["passed"].keys() >= theirs["passed"].keys()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_automatic_search_passes_them_too():
    ours, theirs = (
        checks_by_status(search(KernelSVC(), {"gamma": [0.5]}, cv=2, error_score="raise"))["failed"]
        for search in (KernelAutoSearchCV, GridSearchCV)
    )
    assert {name: ours[name] for name in ours.keys() - theirs} == {}
