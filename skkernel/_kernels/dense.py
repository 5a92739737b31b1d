"""A formula on dense rows, in the operations of the array API."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist

from skkernel._kernels.formulas import Constants, Formula
from skkernel._kernels.kernel import Kernel
from skkernel._runtime.arrays import EXPONENT_FLOOR, as_dense, namespace, take_rows
from skkernel._runtime.hardware import COPY, TILE_VALUES, piece_rows
from skkernel._runtime.threads import parallel_map, slices
from skkernel._typing import Array, Points, Table


@dataclass(frozen=True, kw_only=True, eq=False)
class FormulaKernel[P: Points](Kernel[P]):
    """What the dense and the sparse forms of a formula share."""

    formula: Formula

    @cached_property
    def constants(self) -> Constants:
        formula, floor = self.formula, EXPONENT_FLOOR[np.dtype(self.dtype).itemsize]
        return Constants(formula.gamma, formula.degree, formula.coef0, self.magnitude > -floor)

    def values(self, sums: Array, left: Array, right: Array) -> Array:
        """The profile of `sums`, given the dense columns of the two sides."""
        if not self.formula.has_norms:
            return self.formula.profile(sums, sums, sums, self.constants)
        return self.formula.profile(sums, left[:, -1:], right[:, -2], self.constants)

    def mirror(self, points: Array) -> Array:
        """Points as the left of a tile has them. It overwrites NumPy's."""
        if not self.formula.has_norms:
            return points
        if not isinstance(points, np.ndarray):
            return namespace(points).concat(
                [points[:, :-2], points[:, -1:], points[:, -2:-1]], axis=1
            )
        points[:, -2:] = points[:, :-3:-1]
        return points

    def sizes(self, points: P) -> Array:
        """See `Formula.error_scales`."""
        raise NotImplementedError

    def error_scales(self, points: P) -> Array:
        return self.formula.error_scales(self.sizes(points))

    def diagonal(self, points: P) -> Array:
        formula = self.formula
        if formula.metric or not formula.is_product:
            return np.ones(points.shape[0])  # a function of distance
        sizes = self.sizes(points)
        return formula.profile(sizes.copy(), sizes, sizes, self.constants)

    def measured(self, points: P) -> Self:
        """With the magnitude of the rows that it is prepared for."""
        return replace(self, magnitude=float(self.error_scales(points).max() ** 2))


@dataclass(frozen=True, kw_only=True, eq=False)
class DenseKernel(FormulaKernel[Array]):
    gains_from_float32 = True

    origin: Array | None = None

    def for_bulk(self, points: Array) -> Kernel[Array]:
        from skkernel._kernels.compiled import compiled  # imports Numba

        return compiled(self, points)

    def embed(self, X: Table) -> Array:
        formula, rows = self.formula, as_dense(X)
        xp = namespace(rows)
        points = xp.astype(rows, xp.float64 if xp is np else rows.dtype)
        if self.origin is not None:
            points -= self.origin
        if formula.scale != 1:
            points *= formula.scale
        if formula.is_normalised:
            points /= lengths(xp.vecdot(points, points))[:, None]
        if not formula.has_norms:
            return points
        first, second = formula.norm_columns(xp.vecdot(points, points))
        return xp.concat([points, first[:, None], second[:, None]], axis=1)

    def embed_training(self, X: Table, index: Array) -> Array:
        points = np.empty((len(index), int(self.width)))

        @np.errstate(over="ignore", invalid="ignore")
        def fill(part: slice) -> None:
            points[part] = self.embed(take_rows(X, index[part]))

        # In pieces, so that the points are the only whole copy.
        parallel_map(fill, slices(len(index), piece_rows(8 * self.width)), points.size * COPY)
        return points

    def left(self, points: Array, index: Array) -> Any:
        return self.mirror(take_rows(points, index).astype(self.dtype, copy=False))

    def right(self, points: Array) -> Any:
        return points.astype(self.dtype, copy=False)

    def tile(self, left: Any, right: Any) -> Array:
        return self.values(self._sums(left, right), left, right)

    def _sums(self, left: Array, right: Array) -> Array:
        formula, xp = self.formula, namespace(left)
        if formula.is_product:
            return left @ right.T
        if formula.metric and xp is np:
            return cdist(left, right, formula.metric).astype(left.dtype, copy=False)  # type: ignore[call-overload]
        # In a graph for export, the number of rows on the right is not known yet.
        step = TILE_VALUES // (left.shape[1] * (right.shape[0] or 1)) + 1
        terms = (formula.term(left[p, None, :], right) for p in slices(left.shape[0], step))
        return xp.concat([xp.sum(some, axis=2) for some in terms], axis=0)

    def sizes(self, points: Array) -> Array:
        xp, own = namespace(points), points[:, : points.shape[1] - 2 * self.formula.has_norms]
        if self.formula.is_product:
            return xp.vecdot(own, own)
        parts = slices(own.shape[0], TILE_VALUES // own.shape[1] + 1)
        return xp.concat([xp.sum(abs(own[part, :]), axis=1) for part in parts])

    def n_features(self, points: Array) -> float:
        return self.formula.n_features(points.shape[1])

    def features(self, points: Array) -> Array:
        return self.formula.features(points)


def lengths(squared_norms: Array) -> Array:
    """The norms, with one in place of zero."""
    xp = namespace(squared_norms)
    return xp.sqrt(xp.where(squared_norms > 0, squared_norms, 1.0))
