"""The products `coef @ K` of kernel logistic regression, in the precision that each needs."""

import numpy as np

from skkernel._operators.errors import IndefiniteKernelError
from skkernel._operators.matrix import DirectMatrix, Product
from skkernel._runtime import hardware
from skkernel._runtime.rounding import float32_serves_newton, typical_product_error
from skkernel._typing import Array

METHOD = "kernel logistic regression"
# Below this many rows, a product is too cheap for an approximate one to pay.
LARGE = 1000


class Products:
    """Multiplies exactly, or while `in_float32` in that. Keeps `budget` bytes of tiles."""

    def __init__(self, matrix: DirectMatrix, diagonal: Array, budget: int, n_solves: int) -> None:
        self.matrix, self.lengths = matrix, np.sqrt(diagonal)
        self.is_large = matrix.size > LARGE and matrix.on_features() is None
        # Many solves make many checks, which repay tiles in both precisions.
        self.keeps_both = n_solves > 1 and (8 + 4) * (matrix.size + LARGE) ** 2 / 2 < budget
        self.budget = budget
        # Dear values that all fit are computed once, in float64, and not again for every check.
        is_dear = matrix.cost > hardware.LOOK_UP and 8 * matrix.size**2 / 2 < budget
        self.float32 = matrix.in_float32() if self.is_large and not is_dear else None
        self.in_float32 = False
        self._kept: dict[DirectMatrix, Product] = {}

    def choose_precision(self, coef_size: float) -> None:
        """For a solve whose coefficients are up to about `coef_size`."""
        self.in_float32 = bool(self.float32) and float32_serves_newton(
            self.matrix.magnitude, coef_size
        )

    def rounding_error(self, coef: Array) -> float:
        return typical_product_error(self.lengths.mean() ** 2, float(np.linalg.norm(coef)))

    def quick(self, coef: Array) -> Array:
        """In the precision of the rounds."""
        return self._multiply(coef, self._for_rounds)

    def exact(self, coef: Array) -> Array:
        return self._multiply(coef, self.matrix)

    @property
    def _for_rounds(self) -> DirectMatrix:
        return self.float32 if self.float32 and self.in_float32 else self.matrix

    def _multiply(self, coef: Array, matrix: DirectMatrix) -> Array:
        K_coef = self._product(matrix)(coef)
        # Beyond what rounding, even of a user's float32 Gram matrix, could explain.
        error = 1e-6 * (1.0 if matrix is self.matrix else matrix.magnitude)
        if (
            np.einsum("kn,kn->k", coef, K_coef) < -error * (np.abs(coef) @ self.lengths) ** 2
        ).any():
            raise IndefiniteKernelError(METHOD)
        return K_coef

    def _product(self, matrix: DirectMatrix) -> Product:
        if matrix not in self._kept:
            if not self.keeps_both:
                if matrix is not self._for_rounds:  # a check must not evict the rounds' tiles
                    return matrix.product(0)
                self._kept.clear()
            self._kept[matrix] = matrix.product(self.budget)
        return self._kept[matrix]
