"""The compiled loop is right to rounding, and float32 stays within the bounds that rely on it."""

import numpy as np
import pytest
from oracles import naive_kernel

from skkernel._kernels.registry import FORMULAS, kernel_function
from skkernel._operators.expansion import Expansion
from skkernel._runtime.rounding import FLOAT32, FLOAT64, score_error, value_error

SHAPES = {
    "narrow": lambda rng: (rng.random((600, 3)), 2.0),
    "wide": lambda rng: (rng.random((600, 400)), 0.01),
    "offset": lambda rng: (30 + rng.random((600, 12)), 0.002),
    "clusters far apart": lambda rng: (
        rng.random((600, 8)) + 20 * rng.integers(2, size=(600, 1)),
        0.5,
    ),
    "tiny": lambda rng: (1e-12 * rng.random((600, 8)), 1e11),
}


def prepared(name, X, gamma):
    kernel, points = kernel_function(name, gamma, 3, 0.5, False).prepare(X, np.arange(len(X)))
    return kernel.for_bulk(points), points


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", FORMULAS)
def test_errors_are_within_their_bounds(name, shape):
    rng = np.random.default_rng(0)
    X, gamma = SHAPES[shape](rng)
    kernel, points = prepared(name, X, gamma)
    K, scales = naive_kernel(X[:60], X, name, gamma, 3, 0.5), kernel.error_scales(points)
    unit = score_error(X.shape[1], 0) * np.outer(scales[:60], scales)
    for form, ratio in [(kernel, 2 * FLOAT64 / FLOAT32), (kernel.in_float32(), 1)]:
        tile = form.tile(form.left(points, np.arange(60)), form.right(points))
        assert (np.abs(tile - K) <= ratio * unit).all()

    # Coefficients of one sign are the worst case for a score, and mixed ones are SMO's case.
    single, coef = kernel.in_float32(), np.array([rng.random(len(X)), rng.standard_normal(len(X))])
    sums = Expansion.for_new_rows(single, points, coef, [0, len(X)]).at(points[:60])[0]
    errors = np.abs(sums - coef @ K.T)
    assert (
        errors <= score_error(X.shape[1], 512) * np.outer(abs(coef) @ scales, scales[:60])
    ).all()
    assert errors[1].max() <= value_error(kernel.magnitude, np.float32) * np.abs(coef[1]).sum() / 4


@pytest.mark.parametrize(
    ("dtype", "unit", "reach"), [(np.float64, FLOAT64, 590), (np.float32, FLOAT32, 59)]
)
def test_exp_over_its_whole_range(dtype, unit, reach):
    distances = np.linspace(0, reach, 20_001).astype(dtype).astype(float)
    kernel, points = prepared("laplacian", distances[:, None], 1.0)
    kernel = kernel.in_float32() if dtype is np.float32 else kernel
    values = kernel.tile(kernel.left(points, np.array([0])), kernel.right(points))[0]
    assert values[0] == 1
    assert (np.abs(values / np.exp(-distances) - 1) <= unit * (8 + 2 * distances)).all()
