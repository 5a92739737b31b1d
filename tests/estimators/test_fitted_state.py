"""What a fitted model shows, and what may change it."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import dense, make_problem, outputs, problem_for
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import RBF
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline

from skkernel import CalibratedSVC, KernelLogisticRegression, KernelSVC


@pytest.mark.parametrize(("kernel", "C"), [("rbf", 30), ("laplacian", 30), ("linear", 1)])
def test_logistic_regressions_default_C(kernel, C):
    assert KernelLogisticRegression(kernel=kernel).fit(*make_problem()).C_ == C


@pytest.mark.parametrize(("n_features", "n_components"), [(4, None), (4, 10), (1100, None)])
def test_a_linear_logistic_model_keeps_no_row(n_features, n_components):
    X, y = make_problem(300, n_features=n_features)
    model = KernelLogisticRegression(kernel="linear", n_components=n_components).fit(X, y)
    assert len(pickle.dumps(model)) < 2000 + 8 * n_features
    assert_allclose(model.decision_function(X), X @ model.coef_[0] + model.intercept_)


def test_a_linear_calibrated_model_shows_its_own_line():
    X, y = make_problem()
    model = CalibratedSVC(kernel="linear").fit(X + 3, y)
    assert_allclose(model.decision_function(X), X @ model.coef_[0] + model.intercept_)
    for other in model.fit(*make_problem(n_classes=3)), CalibratedSVC().fit(X, y):
        assert not hasattr(other, "coef_")
        assert not hasattr(other, "intercept_")


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_fitted_arrays_cannot_be_edited_in_place(model, container):
    X, y = problem_for(model, n_classes=2)
    model.set_params(kernel="linear").fit(container(X), y)
    for fitted in model, pickle.loads(pickle.dumps(model)):
        for values in fitted.coef_, fitted.intercept_:
            with pytest.raises(ValueError, match="read-only"):
                values *= 2


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_an_assigned_intercept_takes_effect_at_once(kernel):
    X, y = make_problem(3000)
    model = KernelSVC(kernel=kernel).fit(X, y)
    before, _ = model.decision_function(X), model.predict(X)
    model.intercept_ = model.intercept_ + 1
    for same in model, pickle.loads(pickle.dumps(model)):
        assert_allclose(same.decision_function(X), before + 1, atol=1e-12)
        assert_array_equal(same.predict(X), before > -1)


def test_changing_a_kernel_object_leaves_the_fit_alone(model):
    X, y = problem_for(model)
    before = outputs(model.set_params(kernel=RBF(2.0)).fit(X, y), X)
    model.set_params(kernel__length_scale=0.1)
    assert_array_equal(outputs(model, X), before)
    assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), X), before)


@pytest.mark.parametrize("interface", ["spmatrix", "sparray"])
def test_sparse_attributes_follow_the_configuration(interface):
    X, y = make_problem()
    with config_context(sparse_interface=interface):
        model = KernelSVC(kernel="linear").fit(sparse.csr_array(X), y)
        for values in model.support_vectors_, model.dual_coef_, model.coef_:
            assert isinstance(values, getattr(sparse, interface))


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csr_matrix])
def test_a_callable_gets_the_users_kind_of_sparse_rows(model, container):
    (X, y), kinds = problem_for(model), set()

    def kernel(A, B):
        kinds.update([type(A), type(B)])
        return dense(A @ B.T)

    model.set_params(kernel=kernel).fit(container(X), y).predict(container(X))
    assert kinds == {container}


class Fingerprint:
    """NumPy would take it for a row of numbers."""

    def __init__(self, bits):
        self.bits = bits

    def __len__(self):
        return len(self.bits)

    def __getitem__(self, place):
        return self.bits[place]


def test_a_callable_gets_objects_that_look_like_rows(model):
    X, y = problem_for(model)
    model.set_params(kernel=lambda A, B: np.inner([a.bits for a in A], [b.bits for b in B]), C=1)
    assert model.fit(list(map(Fingerprint, X)), y).score(list(map(Fingerprint, X)), y) > 0.4


def test_weights_are_routed_without_a_request(model):
    X, y = problem_for(model)
    weights, split = np.linspace(0.1, 3, 90), (np.arange(60), np.arange(60, 90))
    with config_context(enable_metadata_routing=True):
        (score,) = cross_validate(model, X, y, cv=[split], params={"sample_weight": weights})[
            "test_score"
        ]
    assert score == model.fit(X[:60], y[:60], weights[:60]).score(X[60:], y[60:], weights[60:])


@pytest.mark.parametrize("wrap", [clone, make_pipeline])
def test_a_warning_points_at_the_callers_line(model, wrap):
    with pytest.warns(ConvergenceWarning) as caught:
        wrap(model.set_params(max_iter=1, tol=1e-9)).fit(*problem_for(model))
    assert caught[0].filename == __file__
