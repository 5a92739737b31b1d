"""Many classes, narrow types and very many columns take no more memory than they need."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import assert_same_outputs, memory_peak_below, outputs, problem_for
from scipy import sparse
from sklearn.base import clone
from sklearn.svm import SVC

from skkernel import CalibratedSVC, KernelLogisticRegression, KernelSVC

MEGABYTE = 2**20


def small_classes(n_classes, n_each=5, n_features=16):
    rng, y = np.random.default_rng(0), np.arange(n_classes).repeat(n_each)
    return rng.normal(size=(n_classes, n_features))[y] + rng.normal(
        size=(len(y), n_features)
    ) / 2, y


def warmed(model, X, y):
    clone(model).fit(X[y < 3], y[y < 3])  # so that compiling is not counted
    return model


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_hundreds_of_small_classes_are_svcs_pairs(kernel):
    X, y = small_classes(200)
    parameters = {"kernel": kernel, "decision_function_shape": "ovo", "tol": 1e-7}
    model = warmed(KernelSVC(cache_size=10, **parameters), X, y)
    with memory_peak_below(25 * MEGABYTE):
        model.fit(X, y)
    reference = SVC(**parameters).fit(X, y)
    assert_allclose(
        model.decision_function(X[::50]), reference.decision_function(X[::50]), atol=1e-4
    )
    if kernel == "linear":
        assert_allclose(model.coef_, reference.coef_, atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [CalibratedSVC(), KernelLogisticRegression(), KernelLogisticRegression(n_components=250)],
    ids=repr,
)
def test_probabilities_of_many_classes_keep_to_the_budget(model):
    X, y = small_classes(120)
    model = warmed(model.set_params(cache_size=10), X, y)
    with memory_peak_below(60 * MEGABYTE):
        model.fit(X, y)
    assert model.score(X[::5], y[::5]) > 0.95


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_identifiers_as_labels_are_refused(classifier):
    with pytest.raises(ValueError, match=r"1,500 classes.*identifiers"):
        classifier.fit(np.arange(1500.0)[:, None], np.arange(1500))


def test_too_many_pairs_are_refused():
    with pytest.raises(ValueError, match="at most 2,000 classes"):
        KernelSVC().fit(*small_classes(2001, 3, 1))


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
def test_narrow_types_are_copied_once_in_a_fit_and_never_to_predict(model, dtype):
    X = np.random.default_rng(0).integers(3, size=(200, 40_000)).astype(dtype)
    y = np.arange(200) % 2
    reference = clone(model).fit(X.astype(float), y)
    with memory_peak_below(1.25 * 8 * X.size + 40 * MEGABYTE):
        model.fit(X, y)
    assert_same_outputs(model, reference, X[:5])
    many = np.broadcast_to(X[0, :50], (400_000, 50))
    model.fit(X[:20, :50], y[:20])
    with memory_peak_below(8 * many.size / 4):
        model.predict(many)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "laplacian"])
@pytest.mark.parametrize("width", [10**7, 2**33])
def test_empty_columns_cost_nothing(model, kernel, width):
    X, y = problem_for(model, n_features=30)
    narrow = sparse.csr_array(X * (X > 0.8))
    wide = sparse.csr_array(
        (narrow.data, narrow.indices.astype(int) * (width // 30), narrow.indptr), (len(y), width)
    )
    cv = {"cv": "in_sample"} if hasattr(model, "cv") else {}
    model.set_params(kernel=kernel, gamma="median" if kernel != "linear" else 1, tol=1e-7, **cv)
    expected = outputs(clone(model).fit(narrow[:80], y[:80]), narrow)
    with memory_peak_below(30 * MEGABYTE):
        assert_allclose(outputs(model.fit(wide[:80], y[:80]), wide), expected, atol=1e-4)
