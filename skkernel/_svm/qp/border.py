"""The features that the QP treats as unknowns of their own: the intercept's, and large ones.

In K = K′ + L Lᵀ a large feature drowns the others, and its weight Lᵀa is a small difference of
huge terms. So scores are K′a + B·v, where the *border* B is L scaled to unit size, with a
column of ones. The unknowns v, of which the last is the intercept, must satisfy

    Bᵀa − Π·v = (0, …, 0, total),    Π = diag(1 / scale², …, 0).

Nothing in that is large, whatever the scales are.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skkernel._runtime.linalg import cholesky_solve, ridged_cholesky
from skkernel._typing import Array

type Solve = Callable[[Array], Array]


class Border(NamedTuple):
    #: B, the diagonal of Π, and the scales of the large features.
    columns: Array
    penalties: Array
    scales: Array

    @classmethod
    def of(cls, large: Array) -> Border:
        scales = np.sqrt(np.mean(np.square(large), axis=0)).clip(1.0)
        columns = np.column_stack([large / scales, np.ones(len(large))])
        return cls(columns, np.append(scales**-2.0, 0.0), scales)

    def take(self, index: Array) -> Border:
        return self._replace(columns=self.columns[index])

    def excess(self, coef: Array, unknowns: Array, total: float) -> Array:
        """By how much the constraints are missed."""
        excess = coef @ self.columns - self.penalties * unknowns
        excess[-1] -= total
        return excess

    def solver(
        self, solve: Solve, penalties: Array
    ) -> Callable[[Array, Array], tuple[Array, Array]]:
        """For M·x + B·y = r and Bᵀx − penalties·y = s, given `solve` for M."""
        along = np.column_stack([solve(column) for column in self.columns.T])
        schur = ridged_cholesky(self.columns.T @ along + np.diag(penalties))

        def solve_both(r: Array, s: Array) -> tuple[Array, Array]:
            x = solve(r)
            y = cholesky_solve(schur, x @ self.columns - s)
            return x - along @ y, y

        return solve_both
