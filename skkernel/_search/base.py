"""What the searches share: `GridSearchCV`'s course of a fit, with shared evaluation."""

import itertools
import time
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
from sklearn.base import clone, is_classifier
from sklearn.callback import with_callbacks
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable
from sklearn.utils.parallel import Parallel, delayed

from skkernel._estimators.progress import Progress
from skkernel._estimators.storage import Stored
from skkernel._search.evaluation import Job, Outcome, Study
from skkernel._search.plan import Family, Params, configured, plan
from skkernel._sklearn import (
    BaseSearchCV,
    check_method_params,
    insert_error_scores,
    report_fit_failures,
)
from skkernel._typing import Array, UserData

# What only some fits leave behind.
_OPTIONAL_ATTRIBUTES = (
    "best_index_",
    "best_params_",
    "best_score_",
    "best_estimator_",
    "refit_time_",
    "feature_names_in_",
)
# GridSearchCV announces each fit's start from this verbosity on, which a path has not.
_ANNOUNCES_STARTS = 10


@dataclass
class Evaluator:
    """Evaluates candidates on a search's splits, as often as the search likes."""

    study: Study
    splits: list[tuple[Array, Array]]
    parallel: Parallel
    progress: Progress
    #: The callback context of the search, if callbacks watch it.
    context: Any
    task_ids: Iterator[int] = field(default_factory=itertools.count)

    def training_rows(self, params: Params) -> tuple[UserData, UserData]:
        """`X` and `y` of the first split, as a candidate's last step would get them."""
        has_preprocessing = type(self.study.estimator) is Pipeline
        family = Family([{0: params}], True, has_preprocessing, 1)
        prepared = Job(self.study, family, 0, *self.splits[0]).prepare()
        return prepared.X, prepared.y

    def __call__(
        self, candidates: list[Params], splits: Iterable[int] | None = None, share: float = 1.0
    ) -> list[list[Outcome]]:
        """Each candidate's outcome on each of `splits`. They are this `share` of the search."""
        study, numbers = self.study, list(range(len(self.splits)) if splits is None else splits)
        if study.verbose > 1:
            k, n = len(numbers), len(candidates)
            print(f"Fitting {k} folds for each of {n} candidates, totalling {k * n} fits")
        may_share = self.context is None and study.verbose < _ANNOUNCES_STARTS
        families = plan(study.estimator, dict(enumerate(candidates)), may_share)
        jobs = [Job(study, family, k, *self.splits[k]) for family in families for k in numbers]
        if self.context:
            jobs.sort(key=lambda job: min(job.family.paths[0]))
            for job in jobs:
                job.context = self.context.subcontext(
                    "candidate-split-evaluation", next(self.task_ids)
                )
        elif effective_n_jobs(self.parallel.n_jobs) > 1:
            jobs = [part for job in jobs for part in job.in_parts()]
        outcomes: dict[tuple[int, int], Outcome] = {}
        for results in self.parallel(delayed(Job.run)(job) for job in jobs):
            outcomes |= results
            self.progress.advance(share * len(results) / (len(candidates) * len(numbers)))
        return [[outcomes[candidate, k] for k in numbers] for candidate in range(len(candidates))]


class KernelSearch(Stored, BaseSearchCV):
    estimator: Any
    cv_results_: dict[str, Any]
    best_estimator_: Any
    best_params_: Params
    best_score_: float
    best_index_: int
    n_splits_: int

    @abstractmethod
    def _search(self, evaluate: Evaluator) -> tuple[list[Params], list[list[Outcome]]]:
        """The candidates, and their outcomes on every split."""

    def _n_candidates(self) -> int | None:
        """If that is known beforehand."""
        return None

    def fit(self, X: UserData, y: UserData = None, **params: Any) -> Self:
        """Score the candidates on every split, and refit the best if `refit` says so.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Labels or targets.
        **params : dict
            Metadata for the estimator, the scorer and the splitter, such as `sample_weight`
            and `groups`, routed as by `GridSearchCV.fit`. `groups` also reach a `CalibratedSVC`.

        Returns
        -------
        self
            The fitted search.
        """
        self._validate_params()
        with_callbacks(type(self)._fit)(self, *indexable(X, y), params)
        return self

    def _fit(self, X: UserData, y: UserData, params: Params) -> None:
        scorer, metric = self._get_scorers()
        params = check_method_params(X, params)
        routed = self._get_routed_params_for_fit(params)
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(splitter.split(X, y, **routed.splitter.split))
        if not splits or self._n_candidates() == 0:
            raise ValueError("No fits were performed: there are no splits or no candidates.")
        root = self._init_callback_context(max_subtasks=1 + (self.refit is not False))
        begin, end = (
            {"estimator": self, "X": X, "y": y, "metadata": routed.callback[hook]}
            for hook in ("on_fit_task_begin", "on_fit_task_end")
        )
        root.call_on_fit_task_begin(**begin)
        is_watched = hasattr(self, "_skl_callbacks")
        study = Study(
            estimator=clone(self.estimator),
            X=X,
            y=y,
            groups=params.get("groups"),
            fit_params=routed.estimator.fit,
            score_params=routed.scorer.score,
            scorer=scorer,
            error_score=self.error_score,
            return_train_score=self.return_train_score,
            verbose=self.verbose,
            n_splits=len(splits),
            callback_arguments={"caller": self, "callback_params": routed.callback}
            if is_watched
            else {},
        )
        fitted = self._results(study, splits, root, metric)
        if self.refit:
            best, task = (
                configured(study.estimator, fitted["best_params_"]),
                root.subcontext("refit-with-best-params"),
            )
            with task.propagate_callback_context(best):
                task.call_on_fit_task_begin(**begin)
                started = time.perf_counter()
                best.fit(*((X,) if y is None else (X, y)), **study.metadata_for(best))
            fitted |= {"best_estimator_": best, "refit_time_": time.perf_counter() - started}
            if hasattr(best, "feature_names_in_"):
                fitted["feature_names_in_"] = best.feature_names_in_
            task.call_on_fit_task_end(**end)
        for name in _OPTIONAL_ATTRIBUTES:
            self.__dict__.pop(name, None)
        self.__dict__.update(fitted)
        root.call_on_fit_task_end(**end)

    def _results(
        self, study: Study, splits: list[tuple[Array, Array]], root: Any, metric: Any
    ) -> Params:
        """The fitted attributes, but for those of the refit."""
        count = self._n_candidates()
        task = root.subcontext(
            "search", max_subtasks=count and count * len(splits), sequential_subtasks=False
        )
        task.call_on_fit_task_begin(estimator=self)
        streams = self.verbose == 1 and get_active_backend()[0].supports_return_generator
        with (
            Progress(self, self.verbose == 1) as progress,
            Parallel(
                n_jobs=self.n_jobs,
                pre_dispatch=getattr(self, "pre_dispatch", "2*n_jobs"),
                batch_size=1,  # a batch of jobs at the end leaves the other workers idle
                return_as="generator" if streams else "list",
            ) as parallel,
        ):
            context = task if study.callback_arguments else None
            candidates, by_candidate = self._search(
                Evaluator(study, splits, parallel, progress, context)
            )
        outcomes = [outcome for own in by_candidate for outcome in own]
        report_fit_failures(outcomes, self.error_score)
        if callable(self.scoring):
            insert_error_scores(outcomes, self.error_score)
        task.call_on_fit_task_end(estimator=self)
        is_multimetric = isinstance(outcomes[0]["test_scores"], dict)
        if callable(self.scoring) and is_multimetric:
            self._check_refit_for_multimetric(outcomes[0]["test_scores"])
            metric = self.refit

        results = self._format_results(candidates, len(splits), outcomes)
        fitted = {
            "cv_results_": results,
            "n_splits_": len(splits),
            "multimetric_": is_multimetric,
            "scorer_": getattr(study.scorer, "_scorers", study.scorer),
        }
        if self.refit or not is_multimetric:
            index = self._select_best_index(self.refit, metric, results)
            fitted |= {"best_index_": index, "best_params_": results["params"][index]}
            if not callable(self.refit):
                fitted["best_score_"] = results[f"mean_test_{metric}"][index]
        return fitted
