"""The search that needs no grid."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring, log_loss, make_scorer
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from skkernel._estimators.supervised import SupervisedModel
from skkernel._runtime.warn import warn
from skkernel._search.base import Evaluator, KernelSearch
from skkernel._search.evaluation import Outcome
from skkernel._search.plan import Params, configured, last_step
from skkernel._search.scales import starting_values
from skkernel._search.walk import Point, Walk, mean_score, tie_margin
from skkernel._typing import Array

# With over twice as many training rows, the walk is first taken on this many.
_SAMPLE_ROWS = 3000


class KernelAutoSearchCV(KernelSearch):
    """Finds C, gamma and `KernelSVR`'s epsilon by cross-validation, without a grid.

    It starts from the scales of `X` and `y`, and walks in factors of four while the score
    improves. Of near ties it takes the more regularised. The methods and fitted attributes are
    `GridSearchCV`'s, and `cv_results_` lists the candidates that were scored on every split.

    Parameters
    ----------
    estimator : estimator
        One of this package's supervised models, or a `Pipeline` that ends in one.
    param_grid : dict or list of dicts, default=None
        Other settings to compare, such as kernels or scalers. Each gets its own walk. A
        parameter that is named here is left to the grid.
    scoring : str, callable, list, tuple or dict, default=None
        How to score a split. None is log-loss for a model with probabilities, and otherwise
        its `score`. Of several, the one that `refit` names leads the walk, or else the first.
    n_jobs : int, default=None
        How many joblib workers evaluate candidates. Each has its own `cache_size`.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate on all rows, or by which metric or rule to pick it.
    cv : int, splitter or list of splits, default=None
        The splits. None is five folds, stratified for a classifier.
    verbose : int, default=0
        1 shows a progress bar, and more prints `GridSearchCV`'s lines.
    error_score : "raise" or float, default=np.nan
        The score of a candidate whose fit fails.
    return_train_score : bool, default=False
        Also score each split's training rows.
    """

    _parameter_constraints: dict[str, Any] = {  # noqa: RUF012  # as its base declares it
        **KernelSearch._parameter_constraints,
        "param_grid": [dict, list, None],
    }

    def __init__(
        self,
        estimator: Any,
        param_grid: Params | list[Params] | None = None,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self.estimator, self.param_grid, self.scoring = estimator, param_grid, scoring
        self.n_jobs, self.refit, self.cv, self.verbose = n_jobs, refit, cv, verbose
        self.error_score, self.return_train_score = error_score, return_train_score

    def _uses_log_loss(self) -> bool:
        models = (configured(self.estimator, s) for s in ParameterGrid(self.param_grid or {}))
        return self.scoring is None and all(hasattr(model, "predict_proba") for model in models)

    def _get_scorers(self) -> tuple[Any, Any]:
        if self._uses_log_loss():
            return check_scoring(self.estimator, "neg_log_loss"), "score"
        return super()._get_scorers()

    def _search(self, evaluate: Evaluator) -> tuple[list[Params], list[list[Outcome]]]:
        study, settings = evaluate.study, list(ParameterGrid(self.param_grid or {}))
        if self._uses_log_loss() and np.ndim(study.y) == 1:
            # A rare class is missing from some test folds.
            options = {"response_method": "predict_proba", "labels": np.unique(study.y)}
            evaluate.study = study._replace(
                scorer=make_scorer(log_loss, greater_is_better=False, **options)
            )
        tried, starts = [], dict[str, Point]()
        for number, setting in enumerate(settings):
            tried += _SettingSearch(evaluate, setting, self.refit).run(starts)
            evaluate.progress.advance((number + 1) / len(settings) - evaluate.progress.done)
        return [params for params, _ in tried], [outcomes for _, outcomes in tried]

    @staticmethod
    def _select_best_index(refit: Any, metric: str, results: dict[str, Any]) -> int:
        if callable(refit):
            return KernelSearch._select_best_index(refit, metric, results)
        keys = [
            key for key in results if key.startswith("split") and key.endswith(f"_test_{metric}")
        ]
        scores = np.transpose([results[key] for key in keys])
        means = np.array([mean_score(own) for own in scores])
        ties = np.flatnonzero(means >= means.max() - tie_margin(scores[means.argmax()]))

        def flexibility(number: int) -> tuple[float, ...]:
            own = {
                key.rpartition("__")[2]: value for key, value in results["params"][number].items()
            }
            values = (own.get(name) for name in ("C", "gamma"))
            return *(value if isinstance(value, float | int) else 0.0 for value in values), -means[
                number
            ]

        return min(ties.tolist(), key=flexibility)


class _SettingSearch:
    """The walk for one setting of the grid."""

    def __init__(self, evaluate: Evaluator, setting: Params, refit: Any) -> None:
        self.evaluate, self.setting, self.refit = evaluate, setting, refit
        estimator = configured(evaluate.study.estimator, setting)
        self.model = last_step(estimator)
        if not isinstance(self.model, SupervisedModel):
            raise TypeError(
                "KernelAutoSearchCV needs one of skkernel's supervised models, or a Pipeline that "
                f"ends in one, not a {type(self.model).__name__}. Use KernelGridSearchCV."
            )
        self.prefix = f"{estimator.steps[-1][0]}__" if type(estimator) is Pipeline else ""
        self.origin: dict[str, float] = {}

    def run(self, starts: dict[str, Point]) -> list[tuple[Params, list[Outcome]]]:
        """The candidates that were scored on every split, with their outcomes.

        `starts` has the last best point for each kernel, which is often near this one's.
        """
        evaluate, start = self.evaluate, starts.get(str(self.model.kernel), Point())
        sampled = replace(evaluate, splits=[self._sample(*split) for split in evaluate.splits[:3]])
        named = {
            key.removeprefix(self.prefix) for key in self.setting if key.startswith(self.prefix)
        }
        named |= {"C"} if "reg_lambda" in named else set()
        try:
            values = starting_values(
                self.model, *sampled.training_rows(self.setting), "gamma" not in named
            )
        except Exception:
            # An ordinary fit reports the failure in the usual way.
            (failures,) = evaluate([self.setting], share=0)
            if not any(outcome["fit_error"] for outcome in failures):
                raise
            return [(self.setting, failures)]
        self.origin = {name: value for name, value in values.items() if name not in named}
        start = Point(**{name: getattr(start, name) for name in self.origin})
        if len(evaluate.splits[0][0]) > 2 * _SAMPLE_ROWS:
            start = self._walk(sampled, {}).run(start)
        outcomes: dict[Point, dict[int, Outcome]] = {}
        walk = self._walk(evaluate, outcomes)
        starts[str(self.model.kernel)] = best = walk.run(start)
        walk.refine(best)
        for axis in sorted(walk.at_limit):
            warn(
                f"The score was still rising where the search for {axis} had to end, far from the "
                "scale of the data. Check the features' scales, or put it in param_grid."
            )
        order = range(len(evaluate.splits))
        return [
            (self._params(point), [outcomes[point][k] for k in order])
            for point in sorted(walk.scores)
        ]

    def _sample(self, train: Array, test: Array) -> tuple[Array, Array]:
        """Some rows of a split, with a few of every class."""
        rng, y = np.random.default_rng(0), self.evaluate.study.y
        sides = []
        for index in train, test:
            index = rng.permutation(
                np.flatnonzero(index) if np.asarray(index).dtype == bool else index
            )
            is_kept = np.arange(len(index)) < _SAMPLE_ROWS
            if is_classifier(self.model) and np.ndim(y) == 1 and not is_kept.all():
                labels = np.asarray(y)[index]
                for label in np.unique(labels):
                    is_kept[np.flatnonzero(labels == label)[:10]] = True
            sides.append(np.sort(index[is_kept]))
        return sides[0], sides[1]

    def _params(self, point: Point) -> Params:
        found: Params = {
            name: start * 2.0 ** getattr(point, name) for name, start in self.origin.items()
        }
        if "C" in found and self.model.reg_lambda is not None:
            found["reg_lambda"] = None
        return self.setting | {self.prefix + name: value for name, value in found.items()}

    def _walk(self, evaluate: Evaluator, outcomes: dict[Point, dict[int, Outcome]]) -> Walk:
        """One that keeps its `outcomes`, by point and split."""

        def score(points: list[Point], splits: range) -> Array:
            missing = [
                k for k in splits if any(k not in outcomes.get(point, ()) for point in points)
            ]
            share = (1 - evaluate.progress.done) / 20  # the length of a walk is not known
            results = (
                evaluate([self._params(point) for point in points], missing, share)
                if missing
                else []
            )
            for point, own in zip(points, results, strict=bool(missing)):
                outcomes.setdefault(point, {}).update(zip(missing, own, strict=True))
            return np.array(
                [[self._leading_score(outcomes[point][k]) for k in splits] for point in points]
            )

        return Walk(score, len(evaluate.splits), self.origin)

    def _leading_score(self, outcome: Outcome) -> float:
        scores = np.nan if outcome["fit_error"] else outcome["test_scores"]
        if not isinstance(scores, dict):
            return scores
        return scores[self.refit if isinstance(self.refit, str) else next(iter(scores))]
