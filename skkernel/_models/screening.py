"""An SVM's labels from float32 kernel values, for the rows where those leave no doubt."""

from itertools import pairwise
from math import sqrt
from typing import NamedTuple, cast

import numpy as np

from skkernel._kernels.expansion import PANEL_ROWS, Expansion
from skkernel._kernels.kernel import Kernel
from skkernel._kernels.points import Array, Rows, dense_part
from skkernel._models.one_vs_one import class_pairs, pair_scores

IN_DOUBT = -1
_ROUNDING = 2.0**-24


class Screen(NamedTuple):
    expansion: Expansion
    intercept: Array
    #: A score errs by less than this times the scale of its row.
    error: float

    @classmethod
    def of(
        cls, kernel: Kernel, points: Rows, coef: Array, intercept: Array, bounds: list[int]
    ) -> Screen | None:
        """None if float32's errors are unknown, or are as large as the SVM's margin."""
        if (scales := kernel.float32_scales(points)) is None:
            return None
        sizes = [abs(coef[:, a:b]) @ scales[a:b, None] for a, b in pairwise(bounds)]
        # As if the errors of all values lined up. Longer sums take more roundings.
        roundings = 16 + sqrt(dense_part(points).shape[1] + len(scales) / PANEL_ROWS)
        error = float(pair_scores(np.array(sizes)).max()) * roundings * _ROUNDING
        if not 1e-30 < error * scales.mean() < 1:
            return None
        rows, coef = np.arange(bounds[-1]), coef.astype(np.float32)
        expansion = Expansion(kernel, points.astype(np.float32), rows, coef, bounds, np.float32)
        return cls(expansion, intercept.astype(np.float32)[:, None], error)

    def winners(self, chunk: Rows, n_classes: int) -> Array:
        """The number of the class that wins each of its pairs by more than the error."""
        kernel = self.expansion.kernel
        points = kernel.embed(chunk)
        with np.errstate(over="ignore", invalid="ignore"):
            scores = pair_scores(self.expansion(points.astype(np.float32)))
            scores += self.intercept
            errors = (self.error * cast(Array, kernel.float32_scales(points))).astype(np.float32)
            errors[~np.isfinite(scores.sum(axis=0))] = np.inf
        wins = scores < -errors, scores > errors
        sweeps = np.concatenate(wins) if n_classes == 2 else class_pairs(n_classes).sweeps(*wins)
        return np.where(sweeps.any(axis=0), sweeps.argmax(axis=0), IN_DOUBT)
