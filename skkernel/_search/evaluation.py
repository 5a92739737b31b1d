"""Fits and scores one family of candidates on one split."""

import copy
import time
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from joblib.logger import short_format_time
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from skkernel._estimators.calibrated import CalibratedSVC
from skkernel._search.plan import Family, Params, Path, configured, last_step
from skkernel._search.scoring import known_scores, sees_only_predictions
from skkernel._sklearn import (
    check_method_params,
    fit_and_score,
    routing_enabled,
    safe_indexing,
    safe_split,
    score,
)
from skkernel._typing import Array, UserData

#: One entry of the list that `GridSearchCV` turns into `cv_results_`.
type Outcome = dict[str, Any]


class Study(NamedTuple):
    """What all the jobs of a search have in common."""

    estimator: Any
    X: UserData
    y: UserData
    groups: UserData
    fit_params: Params
    score_params: Params
    scorer: Any
    error_score: Any
    return_train_score: bool
    verbose: int
    n_splits: int
    #: Further arguments of scikit-learn's own evaluation, if callbacks watch the search.
    callback_arguments: Params

    def metadata_for(self, estimator: Any) -> Params:
        """The parameters of its `fit`. Routing, where it is on, has seen to the groups."""
        prefix = ""
        while type(estimator) is Pipeline:
            name, estimator = estimator.steps[-1]
            prefix += f"{name}__"
        wants_groups = isinstance(estimator, CalibratedSVC) and self.groups is not None
        if not wants_groups or routing_enabled():
            return self.fit_params
        return {f"{prefix}groups": self.groups} | self.fit_params


class _Prepared(NamedTuple):
    """A split as the last step sees it, and the fitted steps before that one."""

    steps: list[tuple[str, Any]]
    X: UserData
    y: UserData
    metadata: Params
    #: The rows of each side that is scored.
    scored: dict[str, UserData]
    seconds: float


class _Recorder(BaseEstimator):
    """Stands in for a pipeline's last step, to learn what the pipeline gives it."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, X: UserData, y: UserData, **metadata: Any) -> _Recorder:
        self.received_ = X, y, metadata
        return self

    def get_metadata_routing(self) -> Any:
        return self.model.get_metadata_routing()


@dataclass
class Job:
    study: Study
    family: Family
    split: int
    train: Array
    test: Array
    #: The callback context of a candidate that is alone in its family.
    context: Any = None

    def in_parts(self) -> list[Job]:
        """Shorter jobs, with which workers end together. Preprocessing is fitted only once."""
        if self.family.has_preprocessing:
            return [self]
        return [
            replace(self, family=self.family._replace(paths=[path])) for path in self.family.paths
        ]

    def run(self) -> dict[tuple[int, int], Outcome]:
        """The outcomes by candidate number and split number."""
        outcomes: dict[tuple[int, int], Outcome] = {}
        prepared = None
        for path in self.family.paths:
            if not self.family.shares:
                results = self._alone(path)
            else:
                try:
                    prepared = prepared or self.prepare()
                    results = self._together(prepared, path)
                except Exception:
                    # Ordinary fits find whose failure it is, and report it the usual way.
                    results = self._alone(path)
                    if not any(map(self._has_failed, results)):
                        raise
            outcomes |= {
                (number, self.split): one for number, one in zip(path, results, strict=True)
            }
        return outcomes

    def _has_failed(self, outcome: Outcome) -> bool:
        scores = outcome["test_scores"]
        values = scores.values() if isinstance(scores, dict) else [scores]
        return bool(outcome["fit_error"]) or any(
            v != v or v == self.study.error_score for v in values
        )

    def _sides(self) -> dict[str, Array]:
        """The row numbers of each side that is scored."""
        return {"test": self.test} | (
            {"train": self.train} if self.study.return_train_score else {}
        )

    def _features(self, estimator: Any, index: Array) -> UserData:
        """A new copy each time, because preprocessing may overwrite its input."""
        return safe_split(estimator, self.study.X, None, index, self.train)[0]

    def prepare(self) -> _Prepared:
        """Fit the preprocessing on the training rows alone."""
        started, study, steps = time.perf_counter(), self.study, []
        estimator = configured(study.estimator, next(iter(self.family.paths[0].values())))
        X, y = safe_split(estimator, study.X, study.y, self.train)
        metadata = check_method_params(study.X, study.metadata_for(estimator), self.train)
        scored = {side: self._features(estimator, index) for side, index in self._sides().items()}
        if self.family.has_preprocessing:
            recorder = _Recorder(last_step(estimator))
            steps = (
                _ending_in(estimator, estimator.steps[:-1], recorder)
                .fit(X, y, **metadata)
                .steps[:-1]
            )
            X, y, metadata = recorder.received_
            for _, step in steps:
                if step is not None and step != "passthrough":
                    scored = {side: step.transform(rows) for side, rows in scored.items()}
        return _Prepared(steps, X, y, metadata, scored, time.perf_counter() - started)

    def _together(self, prepared: _Prepared, path: Path) -> list[Outcome]:
        study, in_pipeline, started = self.study, self.family.has_preprocessing, time.perf_counter()
        # Only the last step differs along a path, so only that is cloned for each candidate.
        example = configured(study.estimator, next(iter(path.values())))
        models = [
            clone(last_step(example)).set_params(**_own(params, example, study))
            for params in path.values()
        ]
        models[0]._fit_with(models[1:], prepared.X, prepared.y, **prepared.metadata)
        fitted = time.perf_counter()
        fit_time = prepared.seconds / self.family.n_candidates + (fitted - started) / len(path)
        outcomes: list[Outcome] = [{"fit_error": None, "fit_time": fit_time} for _ in path]
        is_plain = sees_only_predictions(study.scorer, study.score_params, in_pipeline)
        for side, index in self._sides().items():
            y, metadata = (
                safe_indexing(study.y, index),
                check_method_params(study.X, study.score_params, index),
            )
            inputs = known_scores(models, prepared.scored[side]) if is_plain else None
            for number, (model, outcome) in enumerate(zip(models, outcomes, strict=True)):
                X = inputs[number] if inputs else self._features(example, index)
                scored = (
                    _ending_in(example, prepared.steps, model)
                    if in_pipeline and not is_plain
                    else model
                )
                outcome[f"{side}_scores"] = score(
                    scored, X, y, study.scorer, metadata, study.error_score
                )
            for outcome in outcomes:
                outcome.setdefault("score_time", (time.perf_counter() - fitted) / len(path))
        if study.verbose > 1:
            for params, outcome in zip(path.values(), outcomes, strict=True):
                print(self._line(params, outcome))
        return outcomes

    def _alone(self, path: Path) -> list[Outcome]:
        study = self.study
        return [
            fit_and_score(
                clone(study.estimator),
                study.X,
                study.y,
                scorer=study.scorer,
                train=self.train,
                test=self.test,
                verbose=study.verbose,
                parameters=params,
                fit_params=study.metadata_for(configured(study.estimator, params)),
                score_params=study.score_params,
                return_train_score=study.return_train_score,
                return_times=True,
                split_progress=(self.split, study.n_splits),
                error_score=study.error_score,
                callback_ctx=self.context,
                **study.callback_arguments,
            )
            for params in path.values()
        ]

    def _line(self, params: Params, outcome: Outcome) -> str:
        """What `GridSearchCV` prints for a fit."""
        study, test, train = self.study, outcome["test_scores"], outcome.get("train_scores")
        start = f"[CV {self.split + 1}/{study.n_splits}] END " if study.verbose > 2 else "[CV] END "
        text = ", ".join(f"{name}={params[name]}" for name in sorted(params)) + ";" * bool(params)
        if study.verbose > 2 and isinstance(test, dict):
            for name in sorted(test):
                before = f"train={train[name]:.3f}, " if train else ""
                text += f" {name}: ({before}test={test[name]:.3f})"
        elif study.verbose > 2:
            text += ", score=" + (
                f"{test:.3f}" if train is None else f"(train={train:.3f}, test={test:.3f})"
            )
        text += f" total time={short_format_time(outcome['fit_time'] + outcome['score_time'])}"
        return start + text.rjust(80 - len(start), ".")


def _own(params: Params, example: Any, study: Study) -> Params:
    """A candidate's C and `reg_lambda`, by the last step's names for them."""
    prefix = f"{example.steps[-1][0]}__" if type(example) is Pipeline else ""
    base = params.get(prefix.removesuffix("__"), last_step(study.estimator))
    return {name: params.get(prefix + name, getattr(base, name)) for name in ("C", "reg_lambda")}


def _ending_in(pipeline: Pipeline, steps: list[tuple[str, Any]], last: Any) -> Pipeline:
    result = copy.copy(pipeline)
    result.steps = [*steps, (pipeline.steps[-1][0], last)]
    return result
