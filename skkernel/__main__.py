"""`python -m skkernel` compiles ahead of time, and prints what this installation will use."""

import platform
import warnings
from importlib.metadata import version
from itertools import product

import numpy as np

import skkernel
from skkernel._kernels.registry import FORMULAS, kernel_function
from skkernel._operators.cached import add_columns
from skkernel._runtime.hardware import MEGABYTE
from skkernel._runtime.memory import cache_budget, total_memory
from skkernel._runtime.simd import VECTOR_BYTES
from skkernel._runtime.threads import thread_team
from skkernel._svm.smo.working_set import TINY

_LIBRARIES = "scikit-learn", "numpy", "scipy", "numba", "cvxopt"


def compile_kernels() -> None:
    """Each formula's loops: in both precisions, and for rows with and without many zeros."""
    index = np.arange(64)
    for name, X in product(FORMULAS, (np.ones((64, 2)), np.eye(64))):
        formula = kernel_function(name, 1.0, 3, 0.0, False)  # type: ignore[arg-type]
        prepared = [formula.prepare(scale * X * index[:, None], index) for scale in (0.01, 1e4)]
        for kernel, points in prepared:
            bulk = kernel.for_bulk(points)
            for form in [bulk, bulk.in_float32()] if bulk.has_float32 else [bulk]:
                sides = form.left(points, index), form.right(points)
                form.tile(*sides)
                form.sums(*sides, np.ones((1, 64), form.dtype), (0, 64))


def compile_solvers() -> None:
    """By small fits that take each route: short and long rows, both precisions, and features."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5000, 50))
    y, rows = X[:, 0] + X[:, 1] > 0, slice(3 * TINY)
    skkernel.KernelSVC(kernel="linear").fit(X, y)
    # Heavy tails make SMO hold its distances in float64.
    kernels = {"rbf": X[rows], "poly": np.exp(2 * X[rows, :3])}
    for kernel, tol, cache_size in product(kernels, (1e-3, 1e-9), (100, 1)):
        parameters = {"kernel": kernel, "tol": tol, "cache_size": cache_size, "max_iter": 20}
        with warnings.catch_warnings(action="ignore"):
            for model in skkernel.KernelSVC(), skkernel.CalibratedSVC():
                model.set_params(**parameters).fit(kernels[kernel], y[rows])
    for dtype in np.float32, np.float64:
        values, slots = np.ones((1, 1), dtype), np.zeros(1, np.intp)
        add_columns(values, slots, np.ones(1), slots, np.zeros(1))


def main() -> None:
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    print(f"skkernel {skkernel.__version__}, Python {platform.python_version()}, {libraries}")
    with thread_team() as team:
        print(f"threads: {team.size}; vectors of {VECTOR_BYTES} bytes")
    total, budget = (size // MEGABYTE for size in (total_memory(), cache_budget("auto")))
    print(f"memory: {total:,} MB, of which cache_size='auto' is {budget:,} MB")
    print("compiling ...", end=" ", flush=True)
    compile_kernels()
    compile_solvers()
    print("done")


if __name__ == "__main__":
    main()
