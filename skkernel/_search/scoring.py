"""Scores a path of models from one pass over the kernel values they have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from skkernel._kernels.points import Array, Rows
from skkernel._models.base import KernelModel
from skkernel._models.predictor import Finish, Predictor, stacked
from skkernel._runtime.memory import cache_budget
from skkernel._runtime.threads import slices
from skkernel._sklearn import MetricScorer, PassthroughScorer


@dataclass
class _Primed(Predictor):
    """A predictor that already knows the scores of some inputs."""

    known: Sequence[tuple[Rows, Array]] = ()

    def __call__(self, X: Rows, finish: Finish) -> Array:
        for rows, scores in self.known:
            if _same(rows, X):
                return np.concatenate(
                    [finish(scores[:, part].copy()) for part in slices(X.shape[0], 1024)]
                )
        return super().__call__(X, finish)


def score_together(models: Sequence[KernelModel], X: Rows) -> None:
    """Compute the scores of `X` for all `models` now, for when a scorer asks for them."""
    predictors = [model._predictor for model in models]
    X = models[0]._checked(X)
    size = 8 * len(models) * predictors[0].intercept.size * X.shape[0]
    if (
        len(models) == 1
        or predictors[0].weights is not None
        or size > cache_budget(models[0].cache_size) / 2
    ):
        return
    scores = stacked(predictors)(X, lambda scores: scores.transpose(2, 0, 1)).transpose(1, 2, 0)
    for model, predictor, own in zip(models, predictors, scores, strict=True):
        fields = {name: getattr(predictor, name) for name in Predictor.__dataclass_fields__}
        model._predictor = _Primed(**fields, known=[*getattr(predictor, "known", ()), (X, own)])


def sees_only_predictions(scorer: Any, metadata: dict) -> bool:
    """Whether `scorer` finds the same in a pipeline as in its last step on transformed rows."""
    if type(scorer) is PassthroughScorer:
        return not metadata  # which the pipeline would route
    scorers = getattr(scorer, "_scorers", {"score": scorer})
    return all(type(one) is MetricScorer for one in scorers.values())


def _same(known: Rows, X: Rows) -> bool:
    if known.shape != X.shape or type(known) is not type(X):
        return False
    if X.dtype == object:
        return all(a is b for a, b in zip(known.flat, X.flat, strict=True))
    return not (known != X).sum()
