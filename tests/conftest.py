"""Fixtures that run a test once for each kind of model."""

import pytest

pytest.register_assert_rewrite("oracles")

from oracles import CLASSIFIERS, MODELS  # noqa: E402

from skkernel import (  # noqa: E402
    CalibratedSVC,
    KernelLogisticRegression,
    KernelSVC,
    KernelSVR,
)

SOLVERS = ["auto", "smo", "cvxopt"]


@pytest.fixture(params=MODELS)
def model(request):
    """Each of the four models, unfitted and with default parameters."""
    return request.param()


@pytest.fixture(params=CLASSIFIERS)
def classifier(request):
    return request.param()


@pytest.fixture(params=SOLVERS)
def solver(request):
    return request.param


@pytest.fixture(
    params=[(KernelLogisticRegression, {})]
    + [
        (svm, {"solver": name})
        for svm in (KernelSVC, CalibratedSVC, KernelSVR)
        for name in SOLVERS[1:]
    ],
    ids=lambda param: "-".join([param[0].__name__, *param[1].values()]),
)
def model_and_solver(request):
    """Each model, once for each of its solvers."""
    kind, parameters = request.param
    return kind(**parameters)
