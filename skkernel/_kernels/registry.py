"""From the `kernel` parameter to its function."""

from collections.abc import Callable
from typing import Any, Literal

from skkernel._kernels import formulas
from skkernel._kernels.kernel import KernelFunction
from skkernel._kernels.supplied import Precomputed, UserFunction

type KernelName = Literal[
    "linear", "poly", "rbf", "sigmoid", "laplacian", "cosine", "chi2", "precomputed"
]
type KernelParameter = KernelName | Callable[[Any, Any], Any]

FORMULAS: dict[str, type[formulas.Formula]] = {
    "linear": formulas.Linear,
    "poly": formulas.Polynomial,
    "rbf": formulas.Gaussian,
    "sigmoid": formulas.Sigmoid,
    "laplacian": formulas.Laplacian,
    "cosine": formulas.Cosine,
    "chi2": formulas.ChiSquared,
}
NAMES: dict[str, type[KernelFunction]] = {**FORMULAS, "precomputed": Precomputed}


def kernel_kind(kernel: object) -> type[KernelFunction]:
    """The class that declares what `kernel` is. Tags ask before the parameter is checked."""
    return NAMES.get(kernel, formulas.Gaussian) if isinstance(kernel, str) else UserFunction


def kernel_function(
    kernel: KernelParameter, gamma: float, degree: int, coef0: float, sparse_arrays: bool
) -> KernelFunction:
    if callable(kernel):
        return UserFunction(kernel, sparse_arrays)
    return FORMULAS[kernel](gamma, degree, coef0) if kernel in FORMULAS else Precomputed()
