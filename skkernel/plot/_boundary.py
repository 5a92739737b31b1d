"""An SVM's boundary, margins and support vectors over two features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from skkernel._estimators.calibrated import CalibratedSVC
from skkernel._estimators.svc import KernelSVC
from skkernel._runtime.arrays import as_dense
from skkernel.plot._drawing import add_legend, axes_or_new, literal, pyplot
from skkernel.plot._fitted import find_pair, pair_scores, read_rows, transform, unwrap

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection

# The picture extends this share of each feature's range beyond the data.
_PADDING = 0.1
# Up to this many rows, marks have their full size.
_ROOMY_ROWS = 300
# How far rounding may take a coefficient from its bound, relatively.
_ROUNDING = 1e-9


@dataclass(kw_only=True, eq=False, repr=False)
class SupportVectorDisplay:
    """An SVM's boundary and margins, with its free and bounded support vectors.

    A free support vector lies on a margin. A bounded one has the largest coefficient
    that C and its weights allow, and lies on or beyond its margin. Create the display
    with `from_estimator`. Its parameters are stored as attributes.

    Parameters
    ----------
    xx0, xx1 : ndarray of shape (grid_resolution, grid_resolution)
        The grid.
    regions : ndarray of shape (grid_resolution, grid_resolution)
        The predicted class at each grid point, as a position in `class_names`.
    scores : ndarray of shape (grid_resolution, grid_resolution) or None
        The raw margin of one pair of classes. None draws no lines.
    points : ndarray of shape (n_samples, 2)
        The training rows.
    targets : ndarray of shape (n_samples,)
        Their classes, as positions in `class_names`.
    class_names : ndarray of shape (n_classes,)
        The labels.
    free, bounded : ndarray of shape (n_free,) and (n_bounded,)
        The support vectors, as indices into `points`.
    feature_names : sequence of two str
        The axis labels.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where the display was last drawn.
    surface_ : matplotlib QuadMesh
        The shaded regions.
    contours_ : matplotlib QuadContourSet or None
        The lines at scores of −1, 0 and 1.
    scatters_ : list of matplotlib PathCollection
        The rows of each class.
    free_, bounded_ : matplotlib PathCollection
        The marks around the support vectors.
    """

    xx0: NDArray
    xx1: NDArray
    regions: NDArray
    scores: NDArray | None
    points: NDArray
    targets: NDArray
    class_names: NDArray
    free: NDArray
    bounded: NDArray
    feature_names: Sequence

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        classes: Sequence | None = None,
        grid_resolution: int = 300,
        ax: Axes | None = None,
    ) -> SupportVectorDisplay:
        """Draw a fitted SVM over the rows that it was fitted on.

        The shading is the estimator's prediction and the lines are the raw margin's.
        For `CalibratedSVC` the two differ by as much as calibration moved the boundary.

        Parameters
        ----------
        estimator : KernelSVC or CalibratedSVC
            Fitted, and on its own or at the end of a pipeline or a refitted search.
        X : array-like or sparse matrix of shape (n_samples, 2)
            The rows given to `fit`, in the same order.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights given to `fit`, which the bounds depend on.
        classes : pair of labels, default=None
            Whose margins and support vectors to draw. With None and more than two
            classes there are no lines, and a row is bounded if it is so in any pair.
        grid_resolution : int, default=300
            Grid points along each axis.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        SupportVectorDisplay
            The display, drawn.
        """
        steps, model = unwrap(estimator)
        svc = _exact_svc(model)
        points = _dense(check_array(X, accept_sparse="csr", dtype=np.float64))
        if points.shape[1] != 2:
            raise ValueError(f"A boundary needs 2 features, not {points.shape[1]}.")
        if grid_resolution < 2:
            raise ValueError(f"grid_resolution is {grid_resolution}, less than 2.")
        targets, weights = read_rows(svc.classes_, X, y, sample_weight)
        shares = _shares_of_bound(svc, transform(steps, X), targets, weights)

        xx0, xx1 = np.meshgrid(*(_span(x, grid_resolution) for x in points.T))
        grid = transform(steps, _like(X, np.column_stack([xx0.ravel(), xx1.ravel()])))
        regions = np.searchsorted(svc.classes_, model.predict(grid))
        scores = None
        if classes is not None or len(svc.classes_) == 2:
            pair = find_pair(svc.classes_, classes)
            scores = pair.sign * pair_scores(svc, grid)[:, pair.column]
            shares = shares[:, [pair.column]]
        largest = shares.max(axis=1)
        is_bounded = largest >= 1 - _ROUNDING
        return cls(
            xx0=xx0,
            xx1=xx1,
            regions=regions.reshape(xx0.shape),
            scores=None if scores is None else scores.reshape(xx0.shape),
            points=points.copy(),
            targets=targets,
            class_names=svc.classes_,
            free=svc.support_[(largest > 0) & ~is_bounded],
            bounded=svc.support_[is_bounded],
            feature_names=list(getattr(X, "columns", ["feature 0", "feature 1"])),
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> SupportVectorDisplay:
        """Draw on `ax`, or in a new figure, and return the display."""
        self.ax_ = ax = axes_or_new(ax)
        self.figure_ = ax.figure
        colors = _class_colors(len(self.class_names))
        tints = 0.85 + 0.15 * colors
        self.surface_ = ax.pcolormesh(
            self.xx0, self.xx1, tints[self.regions], rasterized=True, zorder=0
        )

        def mark(rows: NDArray, **style: Any) -> PathCollection:
            return ax.scatter(self.points[rows, 0], self.points[rows, 1], **style)

        # Marks shrink as the rows crowd, and the many bounded ones lie beneath the rows.
        scale = min((_ROOMY_ROWS / len(self.points)) ** 0.6, 1.0)
        self.scatters_ = [
            mark(self.targets == number, s=max(12 * scale, 4), color=color, linewidths=0, zorder=2)
            for number, color in enumerate(colors)
        ]
        ring = {"facecolors": "none", "linewidths": max(0.9 * scale, 0.4)}
        self.free_ = mark(self.free, s=max(55 * scale, 30), edgecolors="k", zorder=3, **ring)
        self.bounded_ = mark(
            self.bounded, s=max(55 * scale, 9), marker="s", edgecolors="0.5", zorder=1, **ring
        )
        entries: list[tuple[Any, object]] = [
            *zip(self.scatters_, self.class_names, strict=True),
            (self.free_, f"free ({len(self.free)})"),
            (self.bounded_, f"bounded ({len(self.bounded)})"),
        ]
        self.contours_ = None
        if self.scores is not None:
            self.contours_ = ax.contour(
                self.xx0,
                self.xx1,
                self.scores,
                levels=[-1, 0, 1],
                colors="k",
                linestyles=["--", "-", "--"],
                linewidths=[0.8, 1.4, 0.8],
                zorder=4,
            )
            margin, boundary, _ = self.contours_.legend_elements()[0]
            entries += [(boundary, "boundary"), (margin, "margins")]
        ax.set_xlabel(literal(self.feature_names[0]))
        ax.set_ylabel(literal(self.feature_names[1]))
        add_legend(ax, entries, "best")
        return self


def _exact_svc(model: Any) -> KernelSVC:
    svc = model.svc_ if isinstance(model, CalibratedSVC) else model
    if not isinstance(svc, KernelSVC):
        reason = f"this is a {type(model).__name__}, not a KernelSVC or a CalibratedSVC"
    elif svc.kernel == "precomputed":
        reason = "a precomputed kernel has no values between the training rows"
    elif svc.n_components is not None:
        reason = "the rows that n_components keeps are not support vectors"
    else:
        return svc
    raise ValueError(
        f"Cannot draw margins and support vectors: {reason}. For the boundary of any "
        "model on two features, see sklearn.inspection.DecisionBoundaryDisplay."
    )


def _shares_of_bound(svc: KernelSVC, X: Any, targets: NDArray, weights: NDArray) -> NDArray:
    """|coefficient| / bound, of shape (n_SV, n_pairs), once the data is confirmed."""
    support, n_classes = svc.support_, len(svc.classes_)
    owners = np.repeat(np.arange(n_classes), svc.n_support_)
    if (
        len(targets) != svc.shape_fit_[0]
        or (targets[support] != owners).any()
        # Loosely, as a transformer's fit_transform and transform may round differently.
        or not np.allclose(_dense(X)[support], _dense(svc.support_vectors_), atol=1e-4)
    ):
        raise ValueError("X and y must be the training rows, in the order of the fit.")

    slots = np.abs(_dense(svc.dual_coef_))
    coefs = np.column_stack(
        [
            slots[j - 1] * (owners == i) + slots[i] * (owners == j)
            for i, j in zip(*np.triu_indices(n_classes, 1), strict=True)
        ]
    )
    bounds = (svc.C_ * weights[support] * svc.class_weight_[owners])[:, None]
    # Bounds that are too low are exceeded. Ones too high free rows off the margin.
    is_free = (coefs > 0) & (coefs < bounds * (1 - _ROUNDING))
    offsets = np.abs(np.abs(pair_scores(svc, X)[support][is_free]) - 1)
    if (coefs > bounds * (1 + _ROUNDING)).any() or (
        svc.fit_status_ == 0 and (offsets > max(2 * svc.tol, 1e-2)).any()
    ):
        raise ValueError("sample_weight must be the weights that were given to fit.")
    return coefs / bounds


def _dense(values: Any) -> NDArray:
    return np.asarray(as_dense(values), float)


def _like(X: Any, rows: NDArray) -> Any:
    """`rows` in a pandas or polars frame with the columns of `X`, if `X` is one."""
    if not hasattr(X, "columns"):
        return rows
    return type(X)(dict(zip(X.columns, rows.T, strict=True)))


def _span(values: NDArray, size: int) -> NDArray:
    padding = _PADDING * np.ptp(values) or 1.0
    low, high = values.min(), values.max()
    # Some kernels and transformers, such as chi2, refuse negative values.
    start = max(low - padding, low / 2) if low >= 0 else low - padding
    return np.linspace(start, high + padding, size)


def _class_colors(n_classes: int) -> NDArray:
    colormaps = pyplot().colormaps
    if n_classes <= 10:
        return colormaps["tab10"](np.arange(n_classes))
    return colormaps["turbo"](np.linspace(0, 1, n_classes))
