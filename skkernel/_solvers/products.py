"""The products `coef @ K` of kernel logistic regression, and the tiles kept for them."""

import numpy as np

from skkernel._kernels.errors import IndefiniteKernelError
from skkernel._kernels.features import LinearMatrix
from skkernel._kernels.matrix import ComputedMatrix
from skkernel._kernels.points import Array
from skkernel._kernels.symmetric import LARGEST_SIDE, SymmetricProduct

METHOD = "kernel logistic regression"
# Below this many rows, or with the linear kernel, a product is too cheap
# for an approximate one to pay.
_LARGE = 1000
# Beyond this size of a coefficient times a kernel value, float32 steps lead astray.
_MAX_ROUGH_SCALE = 1e4
# A few units of float32 rounding, because the partial sums are rounded too.
_ROUNDING = 3e-7


class Products:
    """Multiplies exactly, or in float32 while `is_rough`. Keeps `budget` bytes of tiles."""

    def __init__(
        self, matrix: ComputedMatrix | LinearMatrix, diagonal: Array, budget: int, n_solves: int
    ) -> None:
        self.matrix, self.budget, self.lengths = matrix, budget, np.sqrt(diagonal)
        self.is_large = isinstance(matrix, ComputedMatrix) and matrix.size > _LARGE
        # Many solves make many checks, which repay tiles in both precisions.
        both_fit = (8 + 4) * (matrix.size + 2 * LARGEST_SIDE) ** 2 / 2 < budget
        largest = max(diagonal.max(), 1.0)
        self.keeps_both = self.is_large and n_solves > 1 and both_fit and largest < _MAX_ROUGH_SCALE
        #: Of a float32 value, in units of rounding.
        self.error = largest if self.keeps_both else matrix.float32_error
        self.is_rough = False
        #: By whether they are rough.
        self._kept: dict[bool, SymmetricProduct] = {}

    def choose_precision(self, coef_size: float) -> None:
        """Set `is_rough` for a solve whose coefficients are up to about `coef_size`."""
        # Dear values are computed once, in float64, and not again for every check.
        pays = self.keeps_both or (self.is_large and self.matrix.cost < 4)
        suffices = coef_size > 1e-20 and self.error * max(coef_size, 1) < _MAX_ROUGH_SCALE
        self.is_rough = pays and suffices

    def rounding_error(self, coef: Array) -> float:
        """The typical error in an entry of a float32 product."""
        return float(_ROUNDING * self.lengths.mean() ** 2 * np.linalg.norm(coef))

    def quick(self, coef: Array) -> Array:
        """In the precision that `is_rough` names."""
        return self._multiply(coef, self.is_rough)

    def exact(self, coef: Array) -> Array:
        return self._multiply(coef, False)

    def _multiply(self, coef: Array, rough: bool) -> Array:
        if isinstance(self.matrix, LinearMatrix):
            return self.matrix.product(coef)
        smoothed = self._product(self.matrix, rough)(coef)
        # Beyond what rounding, even of a float32 Gram matrix, could explain.
        limits = -1e-6 * (self.error if rough else 1.0) * np.square(np.abs(coef) @ self.lengths)
        if (np.einsum("kn,kn->k", coef, smoothed) < limits).any():
            raise IndefiniteKernelError(METHOD)
        return smoothed

    def _product(self, matrix: ComputedMatrix, rough: bool) -> SymmetricProduct:
        if self.keeps_both and not self._kept:
            exact = matrix.symmetric_product(self.budget)
            self._kept = {True: exact.rounded(), False: exact}
        if rough not in self._kept:
            if rough != self.is_rough:  # a check must not evict the tiles of the rounds
                return matrix.symmetric_product(0)
            self._kept.clear()
            self._kept[rough] = (matrix.rough() if rough else matrix).symmetric_product(self.budget)
        return self._kept[rough]
