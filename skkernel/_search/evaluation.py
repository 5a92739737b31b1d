"""Fits and scores one family of candidates on one split."""

import copy
import time
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from skkernel._models.base import fit_together
from skkernel._search.plan import Family, Path, configured, last_step
from skkernel._search.scoring import score_together, sees_only_predictions
from skkernel._sklearn import check_method_params, fit_and_score, safe_indexing, safe_split, score

#: One entry of the list that `GridSearchCV` turns into `cv_results_`.
Outcome = dict[str, Any]


class Study(NamedTuple):
    """What all the jobs of a search have in common."""

    estimator: Any
    X: Any
    y: Any
    fit_params: dict
    score_params: dict
    scorer: Any
    error_score: Any
    return_train_score: bool


class Prepared(NamedTuple):
    """A split as the last step sees it, and the fitted steps before that one."""

    steps: list[tuple[str, Any]]
    X: Any
    y: Any
    metadata: dict
    #: The rows of each side that is scored.
    scored: dict[str, Any]
    seconds: float


class _Recorder(BaseEstimator):
    """Stands in for a pipeline's last step, to learn what the pipeline gives it."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def fit(self, X: Any, y: Any, **metadata: Any) -> _Recorder:
        self.received_ = X, y, metadata
        return self

    def get_metadata_routing(self) -> Any:
        return self.model.get_metadata_routing()


@dataclass
class Split:
    study: Study
    family: Family
    number: int
    train: Any
    test: Any
    prepared: Prepared | Exception | None = None

    def only(self, path: Path) -> Split:
        return replace(self, family=self.family._replace(paths=[path]))

    def example(self) -> Any:
        return configured(self.study.estimator, next(iter(self.family.paths[0].values())))

    def sides(self) -> dict[str, Any]:
        """The row numbers of each side that is scored."""
        return {"test": self.test} | (
            {"train": self.train} if self.study.return_train_score else {}
        )

    def features(self, estimator: Any, rows: Any) -> Any:
        """A new copy each time, because preprocessing may overwrite its input."""
        return safe_split(estimator, self.study.X, None, rows, self.train)[0]

    def score(self, estimator: Any, X: Any, rows: Any) -> Any:
        study = self.study
        y = safe_indexing(study.y, rows)
        metadata = check_method_params(study.X, study.score_params, rows)
        return score(estimator, X, y, study.scorer, metadata, study.error_score)

    def prepare(self) -> Prepared | Exception:
        """Fit the preprocessing on the training rows alone."""
        started, study, estimator = time.perf_counter(), self.study, self.example()
        try:
            X, y = safe_split(estimator, study.X, study.y, self.train)
            metadata = check_method_params(study.X, study.fit_params, self.train)
            scored = {side: self.features(estimator, rows) for side, rows in self.sides().items()}
            steps = []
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
        except Exception as error:
            return error
        return Prepared(steps, X, y, metadata, scored, time.perf_counter() - started)


def _ending_in(pipeline: Pipeline, steps: list[tuple[str, Any]], last: Any) -> Pipeline:
    result = copy.copy(pipeline)
    result.steps = [*steps, (pipeline.steps[-1][0], last)]
    return result


def evaluate(split: Split) -> dict[tuple[int, int], Outcome]:
    """The outcomes by candidate number and split number."""
    prepared = (split.prepared or split.prepare()) if split.family.shares else None
    outcomes: dict[tuple[int, int], Outcome] = {}
    for path in split.family.paths:
        results = (
            _evaluate_together(split, prepared, path) if isinstance(prepared, Prepared) else None
        )
        # After a failure, ordinary fits find whose it is and report it the usual way.
        results = results or [_evaluate_alone(split, params) for params in path.values()]
        outcomes |= {
            (number, split.number): result for number, result in zip(path, results, strict=True)
        }
    return outcomes


def _evaluate_together(split: Split, prepared: Prepared, path: Path) -> list[Outcome] | None:
    study, started = split.study, time.perf_counter()
    estimators = [configured(study.estimator, params) for params in path.values()]
    models = [last_step(estimator) for estimator in estimators]
    try:
        fit_together(models, prepared.X, prepared.y, **prepared.metadata)
        fitted = time.perf_counter()
        for rows in prepared.scored.values():
            score_together(models, rows)
    except Exception:
        return None
    fit_time = prepared.seconds / split.family.n_candidates + (fitted - started) / len(path)
    shared_score_time = (time.perf_counter() - fitted) / len(path)

    outcomes, skips_preprocessing = [], sees_only_predictions(study.scorer, study.score_params)
    for estimator, model in zip(estimators, models, strict=True):
        scored = model
        if split.family.has_preprocessing and not skips_preprocessing:
            scored = _ending_in(estimator, prepared.steps, model)
        outcome: Outcome = {"fit_error": None, "fit_time": fit_time}
        started = time.perf_counter()
        for side, rows in split.sides().items():
            X = prepared.scored[side] if skips_preprocessing else split.features(estimator, rows)
            outcome[f"{side}_scores"] = split.score(scored, X, rows)
            outcome.setdefault("score_time", shared_score_time + time.perf_counter() - started)
        outcomes.append(outcome)
    return outcomes


def _evaluate_alone(split: Split, params: dict) -> Outcome:
    study = split.study
    return fit_and_score(
        clone(study.estimator),
        study.X,
        study.y,
        scorer=study.scorer,
        train=split.train,
        test=split.test,
        verbose=0,
        parameters=params,
        fit_params=study.fit_params,
        score_params=study.score_params,
        return_train_score=study.return_train_score,
        return_times=True,
        error_score=study.error_score,
    )
