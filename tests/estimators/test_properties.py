"""Properties over random shapes, kernels, scales, weights and C.

For a long run, set the number of examples: `SKKERNEL_EXAMPLES=2000 pytest`.
"""

import os
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import (
    CLASSIFIERS,
    MODELS,
    PSD_KERNELS,
    assert_optimal,
    assert_same_outputs,
    make_problem,
    outputs,
    svm_certificates,
)
from scipy import sparse
from sklearn.base import clone, is_classifier

from skkernel import KernelLogisticRegression, KernelSVC, KernelSVR

seeded = settings(
    max_examples=int(os.environ.get("SKKERNEL_EXAMPLES", "25")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)


class Case(NamedTuple):
    model: object
    X: object
    y: np.ndarray
    weights: np.ndarray

    def fit(self, **parameters):
        return clone(self.model).set_params(**parameters).fit(*self[1:])


def powers_of_ten(low, high):
    return st.integers(2 * low, 2 * high).map(lambda power: 10 ** (power / 2))


@st.composite
def cases(draw, kind):
    kernel, unit = draw(st.sampled_from(PSD_KERNELS)), draw(powers_of_ten(-3, 3))
    n_rows = draw(st.integers(4, 60) | st.integers(4, 250))
    n_classes = draw(st.integers(2, 4)) * is_classifier(kind())
    n_features, seed = draw(st.integers(1, 12)), draw(st.integers(0, 1000))
    X, y = make_problem(n_rows, n_classes, n_features, seed)
    if draw(st.booleans()):  # equal rows, some with different labels, and zeros
        X = X.round()
    X = unit * (np.abs(X) if kernel == "chi2" else X + draw(st.sampled_from([0, 3])))

    rng = np.random.default_rng(seed)
    choices = [np.ones(n_rows), rng.integers(0, 4, n_rows), rng.lognormal(0, 1, n_rows)]
    weights = 1.0 * choices[draw(st.integers(0, 2))]
    weights[np.unique(y, return_index=True)[1][:4]] = 1

    # C and gamma follow the unit, so that float64 can resolve every problem.
    power = {"rbf": 2, "poly": 2}.get(kernel, 1)
    gamma = draw(powers_of_ten(-2, 0 if kernel == "poly" else 2)) / unit**power
    model = kind(
        kernel=kernel,
        C=draw(powers_of_ten(-3, 3)) / (unit**2 if kernel == "linear" else 1),
        gamma=gamma / n_features,
        degree=draw(st.integers(1, 3)),
        coef0=draw(st.sampled_from([0.0, 1.0])),
    )
    if kernel != "chi2" and draw(st.booleans()):
        X = sparse.csr_array(X)
    return Case(model, X, y, weights)


@pytest.mark.parametrize("kind", MODELS)
@seeded
@given(data=st.data())
def test_optimum_is_reached_whatever_the_cache(kind, data):
    case = data.draw(cases(kind))
    cache_size = data.draw(st.sampled_from(["auto", 0.1, 0.001]))
    assert_optimal(case.fit(cache_size=cache_size), *case[1:])


@pytest.mark.parametrize("kind", [KernelSVC, KernelSVR])
@seeded
@given(data=st.data())
def test_solvers_agree(kind, data):
    case = data.draw(cases(kind))
    fits = [case.fit(solver=solver) for solver in ("auto", "cvxopt")]
    for fit in fits:
        assert_optimal(fit, *case[1:])
    certificates = [svm_certificates(fit, *case[1:]) for fit in fits]
    for one, other in zip(*certificates, strict=True):
        assert_allclose(one.dual, other.dual, rtol=0.01)


@pytest.mark.parametrize("kind", MODELS)
@seeded
@given(data=st.data())
def test_row_order_does_not_matter(kind, data):
    case = data.draw(cases(kind))
    order = np.random.default_rng(0).permutation(len(case.y))
    shuffled = Case(case.model, *(values[order] for values in case[1:]))
    assert_same_outputs(shuffled.fit(), case.fit(), case.X, atol=case.model.tol)


@pytest.mark.parametrize("kind", CLASSIFIERS)
@seeded
@given(data=st.data())
def test_label_names_do_not_matter(kind, data):
    case = data.draw(cases(kind))
    # In reverse order, which swaps the sides of every pair of classes.
    renamed = case._replace(y=np.array(list("dcba"))[case.y])
    tol = 1e-3 / 2 if kind is KernelLogisticRegression else 1e-5
    got, expected = (outputs(each.fit(tol=tol), case.X) for each in (renamed, case))
    if kind is not KernelSVC:
        got = got[:, ::-1]
    elif got.ndim == 1:
        got = -got
    else:
        first, second = np.triu_indices(case.y.max() + 1, 1)
        expected = -expected[:, np.lexsort((-first, -second))]
    assert_allclose(got, expected, atol=case.model.tol, rtol=case.model.tol)
