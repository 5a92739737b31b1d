"""Each built-in kernel, once:  k(x, y) = profile(Σⱼ term(uⱼ, vⱼ)),  u and v being x and y embedded.

`term` and `profile` are plain arithmetic. The same lines run on NumPy's arrays, on those of
any array API library, and compiled, on vectors in registers.
"""

from abc import abstractmethod
from dataclasses import dataclass
from math import comb, sqrt
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import factorial
from sklearn.preprocessing import PolynomialFeatures

from skkernel._kernels.kernel import Kernel, KernelFunction
from skkernel._runtime.arrays import exp, namespace, tanh
from skkernel._typing import Array, Points, Table

# Added to a denominator that is zero only where its numerator is. Float32 can hold it.
_TINY = 1e-37


class Constants(NamedTuple):
    gamma: float
    degree: int
    coef0: float
    may_underflow: bool


@dataclass(frozen=True)
class Formula(KernelFunction):
    gamma: float
    degree: int
    coef0: float

    #: Whether `term` is the product, so that a matrix product does the sum.
    is_product: ClassVar[bool] = True
    #: Arithmetic operations in a term.
    term_cost: ClassVar[float] = 1
    #: How rows are embedded: less a central row, times `scale`, and to unit length.
    is_centred: ClassVar[bool] = False
    is_normalised: ClassVar[bool] = False
    #: Whether points end in the two `norm_columns`, which change places on the left of a tile.
    has_norms: ClassVar[bool] = False

    @property
    def is_semidefinite(self) -> bool:
        return True

    @property
    def scale(self) -> float:
        return 1.0

    def norm_columns(self, squared_norms: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    @staticmethod
    def term(u: Array, v: Array) -> Array:
        return u * v

    @staticmethod
    @abstractmethod
    def profile(sums: Array, left_norm: Array, right_norm: Array, c: Constants) -> Array:
        """It may overwrite `sums`. With `has_norms`, it gets each side's first norm column."""

    @abstractmethod
    def error_scales(self, sizes: Array) -> Array:
        """See `rounding.py`. A point's size is ‖u‖² if `is_product`, and otherwise ‖u‖₁."""

    def far_form(self) -> Formula:
        """The same kernel, for rows so far apart that this embedding would lose their digits."""
        return self

    def n_features(self, width: int) -> float:
        """The number of columns of `features`."""
        return np.inf

    def features(self, points: Array) -> Array:
        """An explicit Z with K = Z Zᵀ."""
        return points

    def prepare(self, X: Table, index: Array) -> tuple[Kernel, Points]:
        from skkernel._kernels.forms import prepare_formula  # the forms import this file

        return prepare_formula(self, X, index)


class Linear(Formula):
    """x·y."""

    is_linear = True

    @staticmethod
    def profile(sums: Array, left_norm: Array, right_norm: Array, c: Constants) -> Array:
        return sums

    def error_scales(self, sizes: Array) -> Array:
        return (1 + sizes) ** 0.5

    def n_features(self, width: int) -> float:
        return width


class Cosine(Linear):
    """x·y / (‖x‖·‖y‖), and zero for a zero row."""

    is_linear, is_normalised = False, True


class Polynomial(Formula):
    """(γ·x·y + coef0) ** degree."""

    uses_gamma = True

    @property
    def is_semidefinite(self) -> bool:
        return self.coef0 >= 0

    @property
    def scale(self) -> float:
        return sqrt(self.gamma)

    @staticmethod
    def profile(sums: Array, left_norm: Array, right_norm: Array, c: Constants) -> Array:
        sums += c.coef0
        if c.degree == 0:
            return sums * 0.0 + 1.0
        # Square and multiply, because a general power is many times slower.
        power, bit = sums, 1
        while 2 * bit <= c.degree:
            bit *= 2
        while bit > 1:
            power, bit = power * power, bit // 2
            if c.degree & bit:
                power *= sums
        return power

    def error_scales(self, sizes: Array) -> Array:
        return (1 + self.degree * (sizes + abs(self.coef0)) ** max(self.degree, 1)) ** 0.5

    def n_features(self, width: int) -> float:
        if self.coef0 < 0:
            return np.inf
        return min(comb(width + (self.coef0 > 0) + self.degree - 1, self.degree), 2**62)

    def features(self, points: Array) -> Array:
        if self.coef0 > 0:
            points = np.column_stack([points, np.full(len(points), sqrt(self.coef0))])
        monomials = PolynomialFeatures((self.degree, self.degree), include_bias=self.degree == 0)
        monomials.set_output(transform="default").fit(points)
        counts = factorial(self.degree) / factorial(monomials.powers_).prod(axis=1)
        return monomials.transform(points) * np.sqrt(counts)


class Sigmoid(Formula):
    """tanh(γ·x·y + coef0)."""

    uses_gamma = True

    @property
    def is_semidefinite(self) -> bool:
        return False

    @property
    def scale(self) -> float:
        return sqrt(self.gamma)

    @staticmethod
    def profile(sums: Array, left_norm: Array, right_norm: Array, c: Constants) -> Array:
        sums += c.coef0
        return tanh(sums)

    def error_scales(self, sizes: Array) -> Array:
        return (1 + sizes) ** 0.5


class Gaussian(Formula):
    """exp(−γ‖x − y‖²), as an inner product and one `exp`.

    With u = √(2γ)·(x − median), the exponent is u·v − ½‖u‖² − ½‖v‖². That is the
    inner product of (u, 1, −½‖u‖²) and (v, −½‖v‖², 1).
    """

    uses_gamma, metric = True, "sqeuclidean"
    is_centred = has_norms = True

    @property
    def scale(self) -> float:
        return sqrt(2 * self.gamma)

    def norm_columns(self, squared_norms: Array) -> tuple[Array, Array]:
        return -0.5 * squared_norms, namespace(squared_norms).ones_like(squared_norms)

    @staticmethod
    def profile(sums: Array, left_norm: Array, right_norm: Array, c: Constants) -> Array:
        return exp(sums, c.may_underflow)

    def error_scales(self, sizes: Array) -> Array:
        # The exponent errs in proportion to ‖u‖·‖v‖, wherever the value is not negligible.
        return (1 + sizes) ** 0.5

    def far_form(self) -> Formula:
        return _GaussianByDifferences(self.gamma, self.degree, self.coef0)


class Laplacian(Formula):
    """exp(−γ‖x − y‖₁)."""

    uses_gamma = True
    metric: ClassVar[str | None] = "cityblock"
    is_product, term_cost = False, 2

    @staticmethod
    def term(u: Array, v: Array) -> Array:
        return abs(u - v)

    @staticmethod
    def profile(sums: Array, left_norm: Array, right_norm: Array, c: Constants) -> Array:
        sums *= -c.gamma
        return exp(sums, True)

    def error_scales(self, sizes: Array) -> Array:
        # Rounding the rows moves the exponent by γ‖u‖₁ + γ‖v‖₁, and where the value is not
        # negligible those are alike. The rows are not scaled, so float32 must also hold them.
        return (1 + 2 * self.gamma * sizes + 1e-30 * (sizes + self.gamma)) ** 0.5


class _GaussianByDifferences(Laplacian):
    metric = "sqeuclidean"

    @staticmethod
    def term(u: Array, v: Array) -> Array:
        return (u - v) * (u - v)

    def error_scales(self, sizes: Array) -> Array:
        return 1 + 0 * sizes  # in float64, which is this form's only precision


class ChiSquared(Laplacian):
    """exp(−γ·Σ (x − y)² / (x + y)), for dense, non-negative features."""

    metric, term_cost = None, 8
    takes_sparse = takes_negative = False

    @property
    def scale(self) -> float:
        return self.gamma

    @staticmethod
    def term(u: Array, v: Array) -> Array:
        return (u - v) * (u - v) / (u + v + _TINY)

    @staticmethod
    def profile(sums: Array, left_norm: Array, right_norm: Array, c: Constants) -> Array:
        sums *= -1.0
        return exp(sums, True)

    def error_scales(self, sizes: Array) -> Array:
        # Rounding moves a term by 3·|u − v| units, and ‖u − v‖₁² ≤ χ²·(‖u‖₁ + ‖v‖₁).
        return (1 + sizes**0.5) ** 0.5
