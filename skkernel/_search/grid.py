"""The search estimator: `GridSearchCV` with another way of evaluating candidates."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs, wrap_non_picklable_objects
from joblib.parallel import get_active_backend
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, ParameterGrid, check_cv
from sklearn.utils import indexable
from sklearn.utils.parallel import Parallel, delayed

from skkernel._models.progress import Progress
from skkernel._models.storage import Stored
from skkernel._search.evaluation import Outcome, Split, Study, evaluate
from skkernel._search.plan import configured, narrowness, plan
from skkernel._sklearn import (
    check_method_params,
    insert_error_scores,
    report_fit_failures,
    with_callbacks,
)

Send = Callable[[Split], Split]

_MAX_VALUES_SENT = 2**23


class KernelGridSearchCV(Stored, GridSearchCV):
    """`GridSearchCV` that shares work across the grid.

    The parameters, methods and fitted attributes are `GridSearchCV`'s, and so are the
    scores, to solver tolerance. The estimator is one of this package's models, or a
    `Pipeline` that ends in one.

    Preprocessing is fitted once for each fold and preprocessing setting. Candidates
    that differ only in `C` or `reg_lambda` share their kernel values, and each starts
    from its neighbour's solution. Shared time is split evenly in `cv_results_`. Any
    other candidate is fitted the ordinary way. `verbose=1` shows a progress bar.
    """

    __module__ = "skkernel"

    @with_callbacks
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on every split, and refit the best if `refit` says so.

        Parameters
        ----------
        X, y : array-like
            The training data.
        **params : dict
            Metadata for the estimator, the scorer and the splitter, such as
            `sample_weight` and `groups`, routed as by `GridSearchCV.fit`.

        Returns
        -------
        self
            The fitted search.
        """
        self._validate_params()
        scorer, metric = self._get_scorers()
        X, y = indexable(X, y)
        routed = self._get_routed_params_for_fit(check_method_params(X, params))
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        splits = list(splitter.split(X, y, **routed.splitter.split))
        candidates = list(ParameterGrid(self.param_grid))
        if not splits or not candidates:
            raise ValueError("No fits were performed: there are no splits or no candidates.")

        study = Study(
            clone(self.estimator),
            X,
            y,
            routed.estimator.fit,
            routed.scorer.score,
            scorer,
            self.error_score,
            self.return_train_score,
        )
        outcomes = self._evaluate(study, candidates, splits)
        report_fit_failures(outcomes, self.error_score)
        if callable(self.scoring):
            insert_error_scores(outcomes, self.error_score)
        first_scores = outcomes[0]["test_scores"]
        if callable(self.scoring) and isinstance(first_scores, dict):
            self._check_refit_for_multimetric(first_scores)
            metric = self.refit

        results = self._format_results(candidates, len(splits), outcomes)
        fitted = {
            "cv_results_": results,
            "n_splits_": len(splits),
            "multimetric_": isinstance(first_scores, dict),
            "scorer_": getattr(scorer, "_scorers", scorer),
        }
        if self.refit or not fitted["multimetric_"]:
            fitted |= self._best(results, metric)
        if self.refit:
            fitted |= _refit(study, fitted["best_params_"])
        for stale in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, stale)
        self.__dict__.update(fitted)
        return self

    def _best(self, results: dict, metric: str) -> dict[str, Any]:
        index = self._select_best_index(self.refit, metric, results)
        best = {"best_index_": index, "best_params_": results["params"][index]}
        if callable(self.refit):
            return best
        return best | {"best_score_": results[f"mean_test_{metric}"][index]}

    def _evaluate(self, study: Study, candidates: list[dict], splits: list[tuple]) -> list[Outcome]:
        """The outcome of each candidate on each split, splits varying fastest."""
        jobs = [
            Split(study, family, number, *split)
            for family in plan(study.estimator, candidates)
            for number, split in enumerate(splits)
        ]
        send = _transport(study.X, sum(len(job.family.paths) for job in jobs))
        outcomes: dict[tuple[int, int], Outcome] = {}
        with (
            Progress(self, len(candidates) * len(splits)) as progress,
            Parallel(
                n_jobs=self.n_jobs,
                pre_dispatch=self.pre_dispatch,
                batch_size=1,  # a batch of jobs at the end leaves the other workers idle
                return_as="generator" if progress.is_shown and _streams() else "list",
            ) as parallel,
        ):
            if (n_workers := effective_n_jobs(self.n_jobs)) > 1:
                # Each job costs a copy of the data, but long ones at the end leave workers idle.
                last_wave = (len(jobs) - 1) // n_workers * n_workers
                jobs[last_wave:] = _one_path_each(jobs[last_wave:], parallel, send)
            for results in parallel(delayed(evaluate)(send(job)) for job in jobs):
                outcomes |= results
                progress.finish(len(results))
        return [outcomes[key] for key in sorted(outcomes)]


def _streams() -> bool:
    """Whether joblib's backend hands over each result as it comes."""
    return get_active_backend()[0].supports_return_generator


def _transport(X: Any, n_sendings: int) -> Send:
    """How jobs get to the workers: with small data inside, and not in joblib's memory maps.

    Clearing those away usually makes it sleep for 0.1 s. Its `max_nbytes` would avoid them
    too, but it replaces its workers whenever that changes, which takes seconds.
    """
    if n_sendings * getattr(X, "size", np.inf) < _MAX_VALUES_SENT:
        return partial(wrap_non_picklable_objects, keep_wrapper=False)
    return lambda job: job


def _one_path_each(jobs: list[Split], parallel: Parallel, send: Send) -> list[Split]:
    """Smaller jobs. Preprocessing is fitted first, so that it is still fitted once."""
    shared = [job for job in jobs if job.family.has_preprocessing and len(job.family.paths) > 1]
    if shared:
        results = list(parallel(delayed(Split.prepare)(send(job)) for job in shared))
        for job, prepared in zip(shared, results, strict=True):
            job.prepared = prepared
    smaller = [job.only(path) for job in jobs for path in job.family.paths]
    # Narrow kernels have the most support vectors, and the longest jobs should not be last.
    return sorted(smaller, key=lambda job: -narrowness(job.family.paths[0]))


def _refit(study: Study, params: dict) -> dict[str, Any]:
    started = time.perf_counter()
    best = configured(study.estimator, params)
    best.fit(*((study.X,) if study.y is None else (study.X, study.y)), **study.fit_params)
    fitted = {"best_estimator_": best, "refit_time_": time.perf_counter() - started}
    if hasattr(best, "feature_names_in_"):
        fitted["feature_names_in_"] = best.feature_names_in_
    return fitted
