"""A `CalibratedSVC`'s sigmoid over the scores that it maps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from skkernel._estimators.calibrated import CalibratedSVC
from skkernel.plot._drawing import add_legend, axes_or_new, literal
from skkernel.plot._fitted import find_pair, pair_scores, read_rows, transform, unwrap

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(kw_only=True, eq=False, repr=False)
class SigmoidDisplay:
    """The sigmoid of one pair of classes, beside the frequencies seen in some rows.

    Create the display with `from_estimator`. Its parameters are stored as attributes.

    Parameters
    ----------
    slope, intercept : float
        A and B in σ(A·f + B), the probability of the second class of the pair.
    scores : ndarray of shape (n_rows,)
        The raw margin f of each row of the two classes, high for the second.
    is_positive : ndarray of shape (n_rows,)
        Whether each row is of the second class.
    weights : ndarray of shape (n_rows,)
        The rows' weights.
    class_names : sequence of two labels
        The pair.
    n_bins : int, default=10
        How many groups of equally many rows the frequencies are counted in.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where the display was last drawn.
    line_, observed_ : matplotlib Line2D
        The sigmoid, and each group's frequency at its mean score.
    rugs_ : list of two matplotlib Line2D
        The scores of each class.
    """

    slope: float
    intercept: float
    scores: NDArray
    is_positive: NDArray
    weights: NDArray
    class_names: Sequence
    n_bins: int = 10

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        classes: Sequence | None = None,
        n_bins: int = 10,
        ax: Axes | None = None,
    ) -> SigmoidDisplay:
        """Draw a fitted `CalibratedSVC`'s sigmoid over the scores of `X`.

        With two classes the curve is `predict_proba`. With more, it is one pair's
        probability before coupling and the temperature.

        Parameters
        ----------
        estimator : CalibratedSVC
            Fitted, and on its own or at the end of a pipeline or a refitted search.
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Held-out rows. Training rows look better separated than new ones will.
        y : array-like of shape (n_samples,)
            Their labels. Rows of classes outside the pair are left out.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the observed frequencies.
        classes : pair of labels, default=None
            The pair, needed with more than two classes. The curve is the probability
            of the second.
        n_bins : int, default=10
            How many groups of equally many rows to count frequencies in.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        SigmoidDisplay
            The display, drawn.
        """
        steps, model = unwrap(estimator)
        if not isinstance(model, CalibratedSVC):
            raise ValueError(
                f"Only a CalibratedSVC has a sigmoid, not a {type(model).__name__}. "
                "For other models, see sklearn.calibration.CalibrationDisplay."
            )
        if n_bins < 1:
            raise ValueError(f"n_bins is {n_bins}, less than 1.")
        pair = find_pair(model.classes_, classes)
        both = [pair.negative, pair.positive]
        targets, weights = read_rows(model.classes_, X, y, sample_weight)
        rows = np.isin(targets, both) & (weights > 0)
        names = model.classes_[both].tolist()
        if not rows.any():
            raise ValueError(f"No row of the classes {names} has a positive weight.")
        scores = pair_scores(model.svc_, transform(steps, X))
        return cls(
            slope=model.calibration_slope_[pair.column],
            intercept=pair.sign * model.calibration_intercept_[pair.column],
            scores=pair.sign * scores[rows, pair.column],
            is_positive=targets[rows] == pair.positive,
            weights=weights[rows],
            class_names=names,
            n_bins=n_bins,
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> SigmoidDisplay:
        """Draw on `ax`, or in a new figure, and return the display."""
        self.ax_ = ax = axes_or_new(ax)
        self.figure_ = ax.figure
        scores = np.linspace(self.scores.min(), self.scores.max(), 200)
        (self.line_,) = ax.plot(scores, expit(self.slope * scores + self.intercept), "k")
        (self.observed_,) = ax.plot(*self._frequencies(), "o", color="C2")
        self.rugs_ = []
        for side, height in enumerate([-0.05, 1.05]):
            marks = self.scores[self.is_positive == side]
            self.rugs_ += ax.plot(marks, np.full(len(marks), height), f"C{side}|", alpha=0.6)
        negative, positive = self.class_names
        ax.set_xlabel("SVM score f")
        ax.set_ylabel(literal(f"probability of {positive} against {negative}"))
        sign = "−" if self.intercept < 0 else "+"
        formula = f"σ({self.slope:.3g} f {sign} {abs(self.intercept):.3g})"
        entries: list[tuple[Any, object]] = [
            (self.line_, formula),
            (self.observed_, "observed"),
            *zip(self.rugs_, self.class_names, strict=True),
        ]
        add_legend(ax, entries, "best")
        return self

    def _frequencies(self) -> tuple[NDArray, NDArray]:
        # Bins by value and not by rank, so that equal scores stay together.
        edges = np.quantile(self.scores, np.arange(1, self.n_bins) / self.n_bins)
        _, bins = np.unique(np.searchsorted(edges, self.scores), return_inverse=True)
        totals = np.bincount(bins, self.weights)
        return (
            np.bincount(bins, self.weights * self.scores) / totals,
            np.bincount(bins, self.weights * self.is_positive) / totals,
        )
