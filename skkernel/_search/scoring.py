"""Scores a path of models from one pass over the kernel values they have in common."""

from collections.abc import Sequence
from typing import Any

from skkernel._estimators.base import KernelModel
from skkernel._predict.predictor import KnownScores, stacked
from skkernel._runtime.memory import cache_budget
from skkernel._sklearn import MetricScorer, PassthroughScorer
from skkernel._typing import UserData


def known_scores(models: Sequence[KernelModel], X: UserData) -> list[UserData]:
    """For each model, what stands for `X` in its predictions."""
    predictors, rows = [model._predictor for model in models], models[0]._checked(X)
    size = 8 * len(models) * predictors[0].intercept.size * rows.shape[0]
    if (
        len(models) == 1
        or predictors[0].weights is not None
        or size > cache_budget(models[0].cache_size) / 2
    ):
        return [X] * len(models)
    scores = stacked(predictors)(rows, lambda scores: scores.transpose(2, 0, 1))
    return [KnownScores(own) for own in scores.transpose(1, 2, 0)]


def sees_only_predictions(scorer: Any, metadata: dict[str, Any], in_pipeline: bool) -> bool:
    """Whether `scorer` does nothing with its rows but hand them to the model."""
    if type(scorer) is PassthroughScorer:
        return not (metadata and in_pipeline)  # which would route it
    scorers = getattr(scorer, "_scorers", {"score": scorer})
    return all(type(one) is MetricScorer for one in scorers.values())
