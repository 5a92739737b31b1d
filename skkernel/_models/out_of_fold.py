"""Calibrates an SVM on the scores of rows that were held out of its training.

A fold is the full problem with the held-out rows' bounds set to zero. It shares
the kernel values, starts from the full solution, and its residuals are the scores.
"""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, check_cv
from sklearn.utils import column_or_1d

from skkernel._kernels.points import Array
from skkernel._models.base import Attributes
from skkernel._models.design import Design
from skkernel._models.predictor import stacked
from skkernel._models.svm import svm_predictor
from skkernel._models.svm_attributes import function_attributes
from skkernel._models.svm_tasks import Batch
from skkernel._models.svm_training import Sequel, Solve, Trainer
from skkernel._solvers.calibration import calibrated_scores, fit_sigmoid, fit_temperature
from skkernel._solvers.dual import DualProblem, DualSolution
from skkernel._solvers.start import Start


class Fold(NamedTuple):
    #: The share of each distinct row's weight that trains, and its weight as a test.
    train: Array
    test: Array


class Sigmoid(NamedTuple):
    slope: float
    intercept: float
    #: The SVM that scored each fold: its coefficients and intercept.
    scorers: list[tuple[Array, float]]


def fold_weights(cv: Any, design: Design, y: Any, groups: Any) -> list[Fold]:
    """The folds that `cv` stands for. In-sample calibration has none."""
    data = design.data
    if isinstance(cv, str):
        return []
    cv = 5 if cv is None else cv
    if isinstance(cv, Integral) and groups is None:
        numbers = _deal(design, int(cv))
        folds = [Fold(1.0 * (numbers != k), data.weights * (numbers == k)) for k in range(cv)]
    else:
        if isinstance(cv, Integral):
            cv = StratifiedGroupKFold(min(int(cv), len(np.unique(groups))))
        y = column_or_1d(y)
        folds = [
            Fold(data.weights_within(train) / data.weights, data.weights_within(test))
            for train, test in check_cv(cv, y, classifier=True).split(data.X, y, groups)
        ]
    folds = [fold for fold in folds if fold.test.any()]
    if not folds:
        raise ValueError("The splits in cv hold out no row with a positive weight.")
    return folds


def _deal(design: Design, n_folds: int) -> Array:
    """A fold for each distinct row, from its features and never from a label's name."""
    labels, points = design.data.targets, np.unique(design.data.points, return_inverse=True)[1]
    firsts = np.searchsorted(labels, labels)
    # Each class is dealt in turn, from a fold that its first row picks.
    numbers = (np.arange(len(labels)) - firsts + points[firsts]) % n_folds
    # Equal features with different labels follow one of their rows, in no fixed way.
    lowest = np.full(points.max() + 1, n_folds)
    np.minimum.at(lowest, points, (numbers + points) % n_folds)
    return (lowest[points] - points) % n_folds


class _HeldOut(NamedTuple):
    """A pair's test rows: where they are among its folds' scores, their targets and weights."""

    places: Array
    targets: Array
    weights: Array

    @classmethod
    def of(cls, signs: Array, weights: Array, tests: Array) -> "_HeldOut":
        positive, negative = signs > 0, signs < 0
        places = np.flatnonzero((tests > 0) & positive.any() & negative.any())
        # Platt's targets. Weights that sum to one must not count as a single row.
        n_positive, n_negative = (max(weights @ side, side.sum()) for side in (positive, negative))
        targets = np.where(positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
        return cls(places, targets[places % len(signs)], tests.take(places))

    def sigmoid(self, scores: Array) -> tuple[float, float]:
        if not len(self.places):
            return 0.0, 0.0
        return fit_sigmoid(scores.take(self.places), self.targets, self.weights)


class _BatchCalibrator:
    """Fits the sigmoids of a batch of pairs, for one C after another."""

    def __init__(self, calibrator: "Calibrator", batch: Batch) -> None:
        signs = batch.problem.target
        weights = calibrator.weights[batch.rows] * (signs != 0)
        tests = calibrator.tests.take(batch.rows, axis=1) * (signs != 0)
        self.held_out = list(map(_HeldOut.of, signs, weights, tests.swapaxes(0, 1)))
        self.shares = [fold.train[batch.rows] for fold in calibrator.folds]
        trained = [weights * shares for shares in self.shares]
        #: For each fold, what averages over a pair's training rows.
        self.means = [w / np.maximum(w.sum(axis=1, keepdims=True), 1e-300) for w in trained]
        #: The solutions at the last C: the full model's, and each fold's.
        self.last: tuple[Start, list[Start]] | None = None

    def _solve_folds(self, problem: DualProblem, full: Start, solve: Solve) -> list[Start]:
        starts = [full] * len(self.shares)
        if self.last:
            # Where C no longer moves a pair much, each fold is nearer to its own last solution.
            moved = np.abs(full.coef - self.last[0].coef).sum(axis=1)
            settled = moved < np.abs(full.coef).sum(axis=1) / 2
            starts = [fold.where(settled, full) for fold in self.last[1]]
        folds = [
            Start.at(solve(problem.scaled(shares), start))
            for shares, start in zip(self.shares, starts, strict=True)
        ]
        self.last = full, folds
        return folds

    def __call__(
        self, problem: DualProblem, solutions: list[DualSolution], solve: Solve
    ) -> list[Sigmoid]:
        full = Start.at(solutions)
        intercepts = np.array([solution.certificate.intercept for solution in solutions])
        folds = []
        for fold, mean in zip(self._solve_folds(problem, full, solve), self.means, strict=True):
            # A fold's own intercept swamps its scores where C is small. Its mean on
            # its training rows is matched to the full model's instead.
            shifts = intercepts + np.einsum("ti,ti->t", mean, fold.residual - full.residual)
            folds.append((fold, shifts))
        folds = folds or [(full, intercepts)]
        scores = np.stack([shifts[:, None] - fold.residual for fold, shifts in folds], axis=1)
        scores += problem.target[:, None]
        return [
            Sigmoid(
                *held_out.sigmoid(scores[pair]),
                [(fold.coef[pair], shifts[pair]) for fold, shifts in folds],
            )
            for pair, held_out in enumerate(self.held_out)
        ]


class Calibrator:
    def __init__(self, trainer: Trainer, folds: list[Fold]) -> None:
        self.trainer, self.folds = trainer, folds
        self.weights = trainer.design.data.weights
        self.tests = np.array([fold.test for fold in folds] or [self.weights])

    def for_batch(self, batch: Batch) -> Sequel:
        return _BatchCalibrator(self, batch)

    def attributes(self, path: list[list[Sigmoid]]) -> list[Attributes]:
        """The calibration for each C, given its sigmoid for each pair."""
        has_weight = self.trainer.design.class_sizes > 0
        slopes = np.array([[sigmoid.slope for sigmoid in pairs] for pairs in path])
        intercepts = np.array([[sigmoid.intercept for sigmoid in pairs] for pairs in path])
        temperatures = [1.0] * len(path)
        if has_weight.sum() > 2:
            links = [
                partial(calibrated_scores, *ab, has_weight, 1.0)
                for ab in zip(slopes, intercepts, strict=True)
            ]
            temperatures = self._temperatures(path, links)
        return [
            {
                "calibration_slope_": a,
                "calibration_intercept_": b,
                "temperature_": temperature,
                "_has_weight": has_weight,
            }
            for a, b, temperature in zip(slopes, intercepts, temperatures, strict=True)
        ]

    def _temperatures(self, path: list[list[Sigmoid]], links: Sequence[Callable]) -> list[float]:
        """Coupling needs every pair's score of a held-out row, whatever its class."""
        data = self.trainer.design.data

        def coupled(scores: Array) -> Array:
            return np.stack([link(own).T for link, own in zip(links, scores, strict=True)], axis=1)

        held_out, parts = [test.nonzero()[0] for test in self.tests], []
        for number, rows in enumerate(held_out):
            scorers = (
                zip(*(sigmoid.scorers[number] for sigmoid in pairs), strict=True) for pairs in path
            )
            predictors = [
                svm_predictor(function_attributes(self.trainer, coefs, shifts))
                for coefs, shifts in scorers
            ]
            parts.append(stacked(predictors)(data.X[data.firsts[rows]], coupled))
        labels = data.targets[np.concatenate(held_out)]
        weights = np.concatenate([test[test > 0] for test in self.tests])
        by_strength = np.ascontiguousarray(np.concatenate(parts).transpose(1, 2, 0))
        return [fit_temperature(log_p, labels, weights) for log_p in by_strength]
