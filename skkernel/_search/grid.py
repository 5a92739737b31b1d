"""The search over a grid."""

from sklearn.model_selection import GridSearchCV, ParameterGrid

from skkernel._search.base import Evaluator, KernelSearch
from skkernel._search.evaluation import Outcome
from skkernel._search.plan import Params


class KernelGridSearchCV(KernelSearch, GridSearchCV):
    """`GridSearchCV` that shares work across the grid.

    The methods and fitted attributes are `GridSearchCV`'s, and so are the scores, to solver
    tolerance. Preprocessing is fitted once for each fold and preprocessing setting. Candidates
    that differ only in `C` or `reg_lambda` share their kernel values, and each starts from its
    neighbour's solution. Shared time is split evenly in `cv_results_`.

    Parameters
    ----------
    estimator : estimator
        One of this package's models, or a `Pipeline` that ends in one. Any other is fitted
        the ordinary way.
    param_grid : dict or list of dicts
        The values to try for each parameter.
    scoring : str, callable, list, tuple or dict, default=None
        How to score a split. None is the estimator's `score`.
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
    pre_dispatch : int or str, default="2*n_jobs"
        How many jobs joblib prepares ahead.
    """

    def _n_candidates(self) -> int:
        return len(ParameterGrid(self.param_grid))

    def _search(self, evaluate: Evaluator) -> tuple[list[Params], list[list[Outcome]]]:
        candidates = list(ParameterGrid(self.param_grid))
        return candidates, evaluate(candidates)
