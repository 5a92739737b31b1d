"""Which candidates of a grid can share what."""

from collections.abc import Hashable
from numbers import Number
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from skkernel._estimators.calibrated import CalibratedSVC
from skkernel._estimators.logistic import KernelLogisticRegression
from skkernel._estimators.svc import KernelSVC
from skkernel._estimators.svr import KernelSVR
from skkernel._sklearn import routing_enabled

# Not their subclasses, whose own `fit` a shared path would bypass.
_MODELS = (CalibratedSVC, KernelLogisticRegression, KernelSVC, KernelSVR)

type Params = dict[str, Any]
#: The parameters of candidates that differ only in C, by candidate number.
type Path = dict[int, Params]


class Family(NamedTuple):
    """Candidates with the same preprocessing, or one candidate that shares nothing."""

    paths: list[Path]
    shares: bool
    has_preprocessing: bool
    n_candidates: int


def configured(estimator: Any, params: Params) -> Any:
    return clone(estimator).set_params(**clone(params, safe=False))


def last_step(estimator: Any) -> Any:
    return estimator.steps[-1][1] if type(estimator) is Pipeline else estimator


def plan(estimator: Any, candidates: dict[int, Params], may_share: bool) -> list[Family]:
    prefix = f"{estimator.steps[-1][0]}__" if type(estimator) is Pipeline else ""
    spellings = {prefix + "C", prefix + "reg_lambda"}
    paths: dict[Hashable, tuple[Params, Path]] = {}
    for number, params in candidates.items():
        rest = {name: value for name, value in params.items() if name not in spellings}
        paths.setdefault(_key(rest), (rest, {}))[1][number] = params

    shared: dict[Hashable, list[Path]] = {}
    alone = []
    for rest, path in paths.values():
        example = configured(estimator, rest)
        model = last_step(example)
        # Callbacks follow one fit from its beginning to its end, which a path has not.
        is_watched = hasattr(example, "_skl_callbacks") or hasattr(model, "_skl_callbacks")
        if not may_share or is_watched or type(model) not in _MODELS or "steps" in rest:
            alone += [
                Family([{number: params}], False, False, 1) for number, params in path.items()
            ]
            continue
        before = {name: value for name, value in rest.items() if not f"{name}__".startswith(prefix)}
        # These decide how the data and the metadata reach the last step.
        pairwise = get_tags(example).input_tags.pairwise
        routing = routing_enabled() and str(model.get_metadata_routing())
        shared.setdefault(
            (_key(before), type(model) is CalibratedSVC, pairwise, routing), []
        ).append(path)
    return [
        Family(group, True, bool(prefix), sum(map(len, group))) for group in shared.values()
    ] + alone


def _key(params: Params) -> Hashable:
    """Plain values compare by value, and all others by identity."""
    return frozenset(
        (name, type(value), value if isinstance(value, str | Number) else id(value))
        for name, value in params.items()
    )
