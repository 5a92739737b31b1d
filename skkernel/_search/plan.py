"""Which candidates of a grid can share what."""

from collections.abc import Hashable
from numbers import Number, Real
from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from skkernel._models.calibrated import CalibratedSVC
from skkernel._models.logistic import KernelLogisticRegression
from skkernel._models.svc import KernelSVC
from skkernel._models.svr import KernelSVR

# Not their subclasses, whose own `fit` a shared path would bypass.
_MODELS = (CalibratedSVC, KernelLogisticRegression, KernelSVC, KernelSVR)

#: The parameters of candidates that differ only in strength, by candidate number.
Path = dict[int, dict[str, Any]]


class Family(NamedTuple):
    """Candidates with the same preprocessing, or one candidate that shares nothing."""

    paths: list[Path]
    shares: bool
    has_preprocessing: bool
    n_candidates: int


def configured(estimator: Any, params: dict) -> Any:
    return clone(estimator).set_params(**clone(params, safe=False))


def last_step(estimator: Any) -> Any:
    return estimator.steps[-1][1] if type(estimator) is Pipeline else estimator


def plan(estimator: Any, candidates: list[dict]) -> list[Family]:
    prefix = f"{estimator.steps[-1][0]}__" if type(estimator) is Pipeline else ""
    strengths = {prefix + "C", prefix + "reg_lambda"}
    paths: dict[Hashable, tuple[dict, Path]] = {}
    for number, params in enumerate(candidates):
        rest = {name: value for name, value in params.items() if name not in strengths}
        paths.setdefault(_key(rest), (rest, {}))[1][number] = params

    shared: dict[Hashable, list[Path]] = {}
    alone = []
    for rest, path in paths.values():
        example = configured(estimator, rest)
        model = last_step(example)
        if type(model) not in _MODELS or "steps" in rest:
            alone += [
                Family([{number: params}], False, False, 1) for number, params in path.items()
            ]
            continue
        before = {name: value for name, value in rest.items() if not f"{name}__".startswith(prefix)}
        # These two decide how the data and the metadata reach the last step.
        pairwise = get_tags(example).input_tags.pairwise
        routing = get_config()["enable_metadata_routing"] and str(model.get_metadata_routing())
        shared.setdefault((_key(before), pairwise, routing), []).append(path)
    return [
        Family(group, True, bool(prefix), sum(map(len, group))) for group in shared.values()
    ] + alone


def narrowness(path: Path) -> float:
    """The path's gamma, if the grid gives it as a number."""
    params = next(iter(path.values()))
    gammas = [value for name, value in params.items() if name.split("__")[-1] == "gamma"]
    return max((float(gamma) for gamma in gammas if isinstance(gamma, Real)), default=0.0)


def _key(params: dict) -> Hashable:
    """Plain values compare by value, and all others by identity."""
    return frozenset(
        (name, type(value), value if isinstance(value, str | Number) else id(value))
        for name, value in params.items()
    )
