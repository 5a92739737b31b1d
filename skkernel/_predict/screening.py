"""An SVM's labels from float32 kernel values, for the rows where those leave no doubt."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skkernel._kernels.kernel import TILE_HEIGHT, Kernel
from skkernel._operators.expansion import Expansion
from skkernel._predict.one_vs_one import class_pairs, pair_scores
from skkernel._runtime.rounding import score_error
from skkernel._typing import Array, Points, Table

IN_DOUBT = -1


class Screen(NamedTuple):
    expansion: Expansion
    intercept: Array
    #: A score errs by less than this times the scale of its row.
    error: float

    @classmethod
    def of(
        cls, kernel: Kernel, points: Points, coef: Array, intercept: Array, bounds: list[int]
    ) -> Screen | None:
        """None if float32's errors are unknown, or are as large as the SVM's margin."""
        if not kernel.has_float32:
            return None
        scales = kernel.error_scales(points)
        sizes = [abs(coef[:, a:b]) @ scales[a:b, None] for a, b in pairwise(bounds)]
        unit = score_error(int(kernel.width), min(len(scales), TILE_HEIGHT))
        error = float(pair_scores(np.array(sizes)).max()) * unit
        if not 1e-30 < error * scales.mean() < 1:
            return None
        expansion = Expansion.for_new_rows(kernel.in_float32(), points, coef, bounds)
        return cls(expansion, intercept.astype(np.float32)[:, None], error)

    def winners(self, chunk: Table, n_classes: int) -> Array:
        """The number of the class that wins each of its pairs by more than the error."""
        kernel = self.expansion.kernel
        points = kernel.embed(chunk)
        with np.errstate(over="ignore", invalid="ignore"):
            scores = pair_scores(self.expansion.at(points))
            scores = scores + self.intercept
            errors = (self.error * kernel.error_scales(points)).astype(np.float32)
            errors[~np.isfinite(scores.sum(axis=0))] = np.inf
        wins = scores < -errors, scores > errors
        sweeps = np.concatenate(wins) if n_classes == 2 else class_pairs(n_classes).sweeps(*wins)
        return np.where(sweeps.any(axis=0), sweeps.argmax(axis=0), IN_DOUBT)
