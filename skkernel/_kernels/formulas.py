"""Each kernel formula, once, on a tile of rows against rows."""

from dataclasses import dataclass
from math import comb, sqrt

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import factorial
from sklearn.metrics.pairwise import additive_chi2_kernel, manhattan_distances
from sklearn.preprocessing import PolynomialFeatures, normalize
from sklearn.utils.extmath import row_norms

from skkernel._kernels.kernel import Kernel, KernelParameters
from skkernel._kernels.points import (
    Array,
    Layout,
    Rows,
    as_dense,
    dense_part,
    inner_products,
    squared_norms,
    take_rows,
    with_int32_indices,
)
from skkernel._kernels.supplied import Precomputed, UserKernel
from skkernel._runtime.threads import slices, thread_team

# np.exp is ten times slower where it underflows, and so is arithmetic on what it
# then returns. These floors are far below anything that a sum can resolve.
_EXPONENT_FLOOR = {4: -60.0, 8: -600.0}
# Beyond this value of gamma·‖x‖², expanding ‖x − y‖² loses more than five digits.
_FAR = 1e5


@dataclass(frozen=True)
class Paired:
    """Two containers of the same rows, indexed together."""

    first: Rows
    second: Rows

    @property
    def shape(self) -> tuple[int, ...]:
        return self.first.shape

    def __getitem__(self, rows: Array | slice) -> Paired:
        return Paired(self.first[rows], self.second[rows])


class Gaussian(Kernel):
    """exp(−γ‖x − y‖²), as one matrix product and one `exp`.

    With u = √(2γ)·(x − median), the exponent is u·v − ½‖u‖² − ½‖v‖². That is the
    inner product of (u, 1, −½‖u‖²) and (v, −½‖v‖², 1).
    """

    def __init__(self, parameters: KernelParameters, reference: Rows) -> None:
        super().__init__(parameters, reference)
        self.layout = Layout(reference)
        self.origin = self.layout.median(reference)
        self.cost = 0.6 + self.layout.cost

    def embed(self, X: Rows) -> Rows:
        scale = sqrt(2 * self.parameters.gamma)
        points = self.layout(X, scale, self.origin, spare_columns=2)
        dense = dense_part(points)
        dense[:, -2] = -0.5 * squared_norms(points)
        dense[:, -1] = 1.0
        return self._with_originals(points, X)

    def embed_reference(self, reference: Rows) -> Rows:
        points = self.embed(reference)
        self.magnitude = -dense_part(points)[:, -2].min()
        if isinstance(points, np.ndarray) and self.magnitude <= _FAR:
            self.float32_error = 1 + self.magnitude
        return self._with_originals(points, reference)

    def _with_originals(self, points: Rows, X: Rows) -> Rows:
        if self.magnitude <= _FAR:
            return points
        return Paired(points, sparse.csr_array(X) if self.layout.is_split else as_dense(X))

    def left(self, points: Rows, rows: Array) -> Rows:
        left = take_rows(points, rows)
        dense = dense_part(left.first if self.magnitude > _FAR else left)
        dense[:, -1] = dense[:, -2]
        dense[:, -2] = 1.0
        return left

    def is_shaped_product(self, points: Rows) -> bool:
        return isinstance(points, np.ndarray)

    def shape_products(self, products: Array, out: Array) -> Array:
        floor = _EXPONENT_FLOOR[products.itemsize]
        if 2 * self.magnitude > -floor:
            np.clip(products, floor, 0.0, out=products)
        return np.exp(products, out=out)

    def tile(self, left: Rows, right: Rows) -> Array:
        exponents = self._exponents(left, right)
        return self.shape_products(exponents, exponents)

    def write_tile(self, left: Rows, right: Rows, out: Array) -> None:
        self.shape_products(self._exponents(left, right), out)

    def _exponents(self, left: Rows, right: Rows) -> Array:
        if self.magnitude > _FAR:
            return self._exact_exponents(left, right)
        return inner_products(left, right)

    def _exact_exponents(self, left: Paired, right: Paired) -> Array:
        """Take direct differences where a row is far out and another may be near it."""
        exponents = inner_products(left.first, right.first)
        reach = -dense_part(left.first)[:, -1:]
        negligible = np.where(reach > _FAR, -50 - 1e-12 * reach, np.inf)
        rows, columns = np.nonzero(exponents > negligible)
        for part in slices(len(rows), 2**18 // left.shape[1] + 1):
            differences = left.second[rows[part]] - right.second[columns[part]]
            distances = row_norms(differences, squared=True)
            exponents[rows[part], columns[part]] = -self.parameters.gamma * distances
        return exponents

    def float32_scales(self, points: Rows) -> Array | None:
        # The exponent errs in proportion to ‖u‖·‖v‖, wherever the value is not negligible.
        return np.sqrt(1 - 2 * dense_part(points)[:, -2]) if self.magnitude <= _FAR else None

    def diagonal(self, points: Rows) -> Array:
        return np.ones(points.shape[0])


class Linear(Kernel):
    """x·y, and the base of the kernels that are a function of it."""

    def __init__(self, parameters: KernelParameters, reference: Rows) -> None:
        super().__init__(parameters, reference)
        self.layout = Layout(reference)
        self.cost = 0.4 + self.layout.cost

    def embed(self, X: Rows) -> Rows:
        return self.layout(X)

    def embed_reference(self, reference: Rows) -> Rows:
        points = self.embed(reference)
        self.magnitude = np.abs(self.diagonal(points)).max()
        if not self.layout.is_split:
            self.float32_error = max(self.magnitude, 1.0)
        return points

    def is_shaped_product(self, points: Rows) -> bool:
        return isinstance(points, np.ndarray)

    def shape_products(self, products: Array, out: Array) -> Array:
        out[:] = products
        return out

    def tile(self, left: Rows, right: Rows) -> Array:
        products = inner_products(left, right)
        return self.shape_products(products, products)

    def diagonal(self, points: Rows) -> Array:
        norms = squared_norms(points)
        return self.shape_products(norms, norms)


class Cosine(Linear):
    """x·y / (‖x‖·‖y‖), and zero for a zero row."""

    def embed(self, X: Rows) -> Rows:
        return self.layout(normalize(X.astype(np.float64), copy=False))

    def n_features(self, points: Rows) -> float:
        return np.inf if self.layout.is_split else points.shape[1]

    def features(self, points: Rows) -> Array:
        return points


class Sigmoid(Linear):
    """tanh(γ·x·y + coef0)."""

    def embed(self, X: Rows) -> Rows:
        return self.layout(X, sqrt(self.parameters.gamma))

    def shape_products(self, products: Array, out: Array) -> Array:
        products += self.parameters.coef0
        return np.tanh(products, out=out)


class Polynomial(Linear):
    """(γ·x·y + coef0) ** degree."""

    def embed(self, X: Rows) -> Rows:
        return self.layout(X, sqrt(self.parameters.gamma))

    def shape_products(self, products: Array, out: Array) -> Array:
        products += self.parameters.coef0
        if self.parameters.degree < 2:
            return np.power(products, self.parameters.degree, out=out)
        # Square and multiply, because np.power is many times slower.
        power, bits = products, f"{self.parameters.degree:b}"
        for bit in bits[1:-1]:
            power = np.square(power, out=None if power is products else power)
            if bit == "1":
                power *= products
        return np.multiply(power, power * products if bits[-1] == "1" else power, out=out)

    def float32_scales(self, points: Rows) -> Array:
        degree, coef0 = self.parameters.degree, self.parameters.coef0
        return 1 + sqrt(degree) * (squared_norms(points) + abs(coef0)) ** (degree / 2)

    def n_features(self, points: Rows) -> float:
        degree, coef0 = self.parameters.degree, self.parameters.coef0
        if self.layout.is_split or coef0 < 0:
            return np.inf
        return min(comb(points.shape[1] + (coef0 > 0) + degree - 1, degree), 2**62)

    def features(self, points: Rows) -> Array:
        degree, coef0 = self.parameters.degree, self.parameters.coef0
        if coef0 > 0:
            points = np.column_stack([points, np.full(len(points), sqrt(coef0))])
        monomials = PolynomialFeatures((degree, degree), include_bias=degree == 0)
        monomials.set_output(transform="default").fit(points)
        counts = factorial(degree) / factorial(monomials.powers_).prod(axis=1)
        return monomials.transform(points) * np.sqrt(counts)


class Laplacian(Kernel):
    """exp(−γ‖x − y‖₁)."""

    magnitude = 1.0

    def __init__(self, parameters: KernelParameters, reference: Rows) -> None:
        super().__init__(parameters, reference)
        self.is_sparse = sparse.issparse(reference)
        self.cost = 2 + (4 if self.is_sparse else 0.5) * reference.size / reference.shape[0]

    def embed(self, X: Rows) -> Rows:
        if not self.is_sparse:
            return np.ascontiguousarray(as_dense(X), dtype=np.float64)
        return with_int32_indices(X.astype(np.float64))

    def distances(self, left: Rows, right: Rows) -> Array:
        if self.is_sparse:
            # It uses OpenMP, which must stay on one thread to survive a fork.
            with thread_team():
                return manhattan_distances(left, right)
        return cdist(left, right, "cityblock")

    def tile(self, left: Rows, right: Rows) -> Array:
        exponents = self.distances(left, right)
        exponents *= -self.parameters.gamma
        np.clip(exponents, _EXPONENT_FLOOR[8], 0.0, out=exponents)
        return np.exp(exponents, out=exponents)

    def diagonal(self, points: Rows) -> Array:
        return np.ones(points.shape[0])


class ChiSquared(Laplacian):
    """exp(−γ·Σ (x − y)² / (x + y)), for dense, non-negative features."""

    def distances(self, left: Rows, right: Rows) -> Array:
        # Copies, because the compiled routine refuses read-only arrays.
        return -additive_chi2_kernel(left.copy(), right.copy())


KERNELS: dict[str, type[Kernel]] = {
    "linear": Linear,
    "poly": Polynomial,
    "rbf": Gaussian,
    "sigmoid": Sigmoid,
    "laplacian": Laplacian,
    "cosine": Cosine,
    "chi2": ChiSquared,
    "precomputed": Precomputed,
}


def prepare_kernel(parameters: KernelParameters, reference: Rows) -> tuple[Kernel, Rows]:
    """The kernel prepared for the `reference` rows, and those rows embedded."""
    name = parameters.kernel
    kernel = (KERNELS[name] if isinstance(name, str) else UserKernel)(parameters, reference)
    return kernel, kernel.embed_reference(reference)
