"""A search's cross-validated scores over the strength and gamma."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from skkernel.plot._drawing import axes_or_new, literal, pyplot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Text

# Values drawn from a distribution never repeat, so they are rounded to this many.
_SAMPLED_LEVELS = 7
# Beyond this many cells along an axis, their numbers would overlap.
_MAX_ANNOTATED = 10
# About as many as fit side by side under axes of the default size.
_MAX_TICK_CHARACTERS = 40


@dataclass(kw_only=True, eq=False, repr=False)
class SearchHeatmapDisplay:
    """The mean test score for each C (or `reg_lambda`) and gamma of a search.

    Where only one of the two varies, it is a curve with error bars.
    Create the display with `from_search`. Its parameters are stored as attributes.

    Parameters
    ----------
    scores : ndarray of shape (n_strengths, n_gammas)
        The best score in each cell; NaN if it was not tried or every fit failed.
    failed : ndarray of shape (n_strengths, n_gammas)
        The cells that were tried and have no score.
    errors : ndarray of shape (n_strengths, n_gammas), default=None
        The standard deviation of each score over the splits.
    strengths, gammas : list
        The values of the rows and the columns. None stands for candidates that leave
        the parameter as the estimator has it.
    best : tuple of (row, column)
        The cell to outline.
    strength_name, gamma_name, score_name : str
        The labels of the axes and of the colour bar.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where the display was last drawn.
    im_ : matplotlib AxesImage or None
        The cells.
    colorbar_ : matplotlib Colorbar or None
        Their scale.
    errorbar_ : matplotlib ErrorbarContainer or None
        The curve.
    text_ : list of matplotlib Text
        What is written in the cells.
    """

    scores: NDArray
    failed: NDArray
    strengths: list
    gammas: list
    best: tuple[int, int]
    strength_name: str
    gamma_name: str
    score_name: str
    errors: NDArray | None = None

    @classmethod
    def from_search(
        cls,
        search: Any,
        *,
        metric: str | None = None,
        where: Mapping[str, Any] | None = None,
        ax: Axes | None = None,
        **kwargs: Any,
    ) -> SearchHeatmapDisplay:
        """Draw the results of a fitted search.

        Parameters are found by the end of their names, so pipelines work. A search over
        both `C` and `reg_lambda` is shown in C. Where several candidates share a cell,
        it shows the best, and in a halving search the best of its last round.

        Parameters
        ----------
        search : estimator with `cv_results_`
            `KernelGridSearchCV`, or one of scikit-learn's searches.
        metric : str, default=None
            Which of several scorers to show. None is the one named by `refit`.
        where : dict, default=None
            Show only candidates with these parameters, such as `{"kernel": "rbf"}`.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to `plot`.

        Returns
        -------
        SearchHeatmapDisplay
            The display, drawn.
        """
        if not hasattr(search, "cv_results_"):
            check_is_fitted(search)
            raise ValueError(f"A {type(search).__name__} is not a parameter search.")
        results, where = search.cv_results_, where or {}
        metric = _metric(search, metric)
        kept = [
            number
            for number, params in enumerate(results["params"])
            if all(name in params and params[name] == where[name] for name in where)
        ]
        if not kept:
            raise ValueError(f"No candidate of the search has the parameters {where}.")
        candidates = [results["params"][number] for number in kept]
        rows = _axis(search, candidates, ("C", "reg_lambda"), where)
        columns = _axis(search, candidates, ("gamma",), where)
        if rows.levels == columns.levels == [None]:
            raise ValueError("The search varies none of C, reg_lambda and gamma.")

        means = np.asarray(results[f"mean_test_{metric}"], dtype=float)[kept]
        rounds = np.asarray(results.get("iter", [0] * len(results["params"])))[kept]
        scores = np.full((len(rows.levels), len(columns.levels)), np.nan)
        deviations, errors = np.asarray(results[f"std_test_{metric}"])[kept], scores.copy()
        tried = np.zeros(scores.shape, dtype=bool)
        # From worst to best, so that the best is written last. Ties go to the first.
        order = np.lexsort((-np.array(kept), means, rounds, np.isfinite(means)))
        for number in order:
            cell = rows.positions[number], columns.positions[number]
            scores[cell], errors[cell], tried[cell] = means[number], deviations[number], True
        return cls(
            scores=scores,
            errors=errors,
            failed=tried & ~np.isfinite(scores),
            strengths=rows.levels,
            gammas=columns.levels,
            best=cell,
            strength_name=rows.name,
            gamma_name=columns.name,
            score_name=f"mean test {metric}",
        ).plot(ax, **kwargs)

    def plot(self, ax: Axes | None = None, **kwargs: Any) -> SearchHeatmapDisplay:
        """Draw on `ax`, or in a new figure, and return the display.

        Keywords such as `cmap` and `vmin` go to matplotlib's `imshow`. A curve takes only
        `vmin` and `vmax`, as the limits of its scores.
        """
        self.ax_ = ax = axes_or_new(ax)
        self.figure_ = ax.figure
        self.text_: list[Text] = []
        self.im_: Any = None
        self.colorbar_: Any = None
        self.errorbar_: Any = None
        if 1 in self.scores.shape:
            self._plot_curve(ax, kwargs.get("vmin"), kwargs.get("vmax"))
        else:
            self._plot_cells(ax, kwargs)
        return self

    def _plot_curve(self, ax: Axes, lowest: float | None, highest: float | None) -> None:
        by_gamma = len(self.gammas) > 1
        levels, name = (
            (self.gammas, self.gamma_name) if by_gamma else (self.strengths, self.strength_name)
        )
        scores, errors = self.scores.ravel(), None if self.errors is None else self.errors.ravel()
        is_numeric = all(isinstance(level, float) and level > 0 for level in levels)
        places = np.array(levels) if is_numeric else np.arange(len(levels))
        self.errorbar_ = ax.errorbar(places, scores, errors, marker="o", capsize=3)
        if is_numeric:
            ax.set_xscale("log")
        else:
            ax.set_xticks(places, map(_tick, levels))
        for place in places[self.failed.ravel()]:
            style: dict[str, Any] = {
                "transform": ax.get_xaxis_transform(),
                "ha": "center",
                "size": 8,
            }
            self.text_.append(ax.text(place, 0.03, "failed", **style))
        ax.update_datalim(np.column_stack([places, places]), updatey=False)
        best = max(self.best)
        ax.plot(places[best], scores[best], "o", markersize=13, markerfacecolor="none", color="r")
        ax.set(xlabel=literal(name), ylabel=literal(self.score_name), ylim=(lowest, highest))

    def _plot_cells(self, ax: Axes, kwargs: dict[str, Any]) -> None:
        options: dict[str, Any] = {"origin": "lower", "aspect": "auto"} | kwargs
        self.im_ = ax.imshow(self.scores, **options)
        self.colorbar_ = ax.figure.colorbar(self.im_, ax=ax, label=literal(self.score_name))
        is_small = max(self.scores.shape) <= _MAX_ANNOTATED
        ticks = [_tick(gamma) for gamma in self.gammas]
        is_crowded = len(ticks) * max(map(len, ticks)) > _MAX_TICK_CHARACTERS
        ax.set_xticks(range(len(ticks)), ticks, rotation=90 * is_crowded)
        ax.set_yticks(range(len(self.strengths)), map(_tick, self.strengths))
        ax.set(xlabel=literal(self.gamma_name), ylabel=literal(self.strength_name))

        for (row, column), score in np.ndenumerate(self.scores):
            if self.failed[row, column]:
                text, color = "failed" if is_small else "×", "k"
            elif is_small and np.isfinite(score):
                is_dark = np.mean(self.im_.cmap(self.im_.norm(score))[:3]) < 0.45
                text, color = f"{score:#.3g}", "w" if is_dark else "k"
            else:
                continue
            self.text_.append(ax.text(column, row, text, c=color, ha="center", va="center", size=8))
        if not self.failed[self.best]:
            corner = self.best[1] - 0.5, self.best[0] - 0.5
            style = {"fill": False, "ec": "r", "lw": 2, "clip_on": False, "zorder": 3}
            ax.add_patch(pyplot().Rectangle(corner, 1, 1, **style))


class _Axis(NamedTuple):
    name: str
    levels: list
    #: Each candidate's place in `levels`.
    positions: list[int]


def _metric(search: Any, metric: str | None) -> str:
    metrics = [
        key.removeprefix("mean_test_") for key in search.cv_results_ if key.startswith("mean_test_")
    ]
    if metric is None:
        metric = metrics[0] if len(metrics) == 1 else search.refit
    if metric not in metrics:
        raise ValueError(f"Pass metric= as one of {metrics}.")
    return str(metric)


def _axis(search: Any, candidates: list[dict], spellings: tuple[str, ...], fixed: Mapping) -> _Axis:
    """The values of a parameter. A second spelling is the reciprocal of the first."""
    settings = [_setting(params, spellings, fixed) for params in candidates]
    keys = {key for key, _ in settings if key}
    used = {_last_part(key) for key in keys}
    name = next(iter(used)) if len(used) == 1 else spellings[0]
    values = [1 / value if key and _last_part(key) != name else value for key, value in settings]
    # Rounded, so that 1 / reg_lambda meets the C that it stands for.
    values = [float(f"{v:.12g}") if isinstance(v, Real) else v for v in values]
    positive = {value for value in values if isinstance(value, float) and value > 0}
    if len(positive) > _SAMPLED_LEVELS and _is_sampled(search, keys):
        centres = np.geomspace(min(positive), max(positive), _SAMPLED_LEVELS)
        nearest = {v: centres[np.abs(np.log(centres / v)).argmin()] for v in positive}
        values = [nearest.get(value, value) for value in values]
        name += " (rounded)"
    levels = sorted(set(values), key=lambda v: (0, v) if isinstance(v, float) else (1, str(v)))
    return _Axis(name, levels, [levels.index(value) for value in values])


def _setting(params: dict, spellings: tuple[str, ...], fixed: Mapping) -> tuple[str, Any]:
    """The key and value by which a candidate sets a parameter, or ("", None)."""
    keys = [k for k in params if _last_part(k) in spellings and params[k] is not None]
    if len(keys) > 1:
        keys = [key for key in keys if key not in fixed] or keys[:1]
    if len(keys) > 1:
        raise ValueError(f"{keys} compete for one axis. Fix all but one with where=.")
    return (keys[0], params[keys[0]]) if keys else ("", None)


def _last_part(key: str) -> str:
    return key.rpartition("__")[2]


def _is_sampled(search: Any, keys: set[str]) -> bool:
    spaces = getattr(search, "param_distributions", [])
    spaces = [spaces] if isinstance(spaces, Mapping) else spaces
    return any(hasattr(space.get(key), "rvs") for space in spaces for key in keys)


def _tick(value: Any) -> str:
    if isinstance(value, float):
        return f"{float(f'{value:.3g}'):g}"
    return "not set" if value is None else literal(value)
