"""Calibrates an SVM on the scores of rows that were held out of its training.

A fold is the full problem with the held-out rows' bounds set to zero. It shares
the kernel values, starts from the full solution, and its residuals are the scores.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from skkernel._kernels.points import Array
from skkernel._models.base import Attributes
from skkernel._models.folds import Fold
from skkernel._models.svm_attributes import path_predictor
from skkernel._models.svm_tasks import Batch
from skkernel._models.svm_training import Sequel, Solve, Trainer
from skkernel._runtime.threads import slices
from skkernel._solvers.calibration import (
    USUAL_SIGMOID,
    calibrated_scores,
    fit_sigmoid,
    fit_temperature,
)
from skkernel._solvers.dual import DualProblem, DualSolution
from skkernel._solvers.start import Start


class Sigmoid(NamedTuple):
    slope: float
    intercept: float
    #: The SVMs that gave the scores, one for each fold.
    fold_coefs: Array
    fold_intercepts: Array


class _HeldOut(NamedTuple):
    """A pair's test rows: where they are among its folds' scores, their targets and weights."""

    places: Array
    targets: Array
    weights: Array

    @classmethod
    def of(cls, signs: Array, weights: Array, tests: Array) -> _HeldOut:
        positive, negative = signs > 0, signs < 0
        places = np.flatnonzero((tests > 0) & positive.any() & negative.any())
        # Platt's targets. Weights that sum to one must not count as a single row.
        n_positive, n_negative = (max(weights @ side, side.sum()) for side in (positive, negative))
        targets = np.where(positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
        return cls(places, targets[places % len(signs)], tests.take(places))

    def sigmoid(self, scores: Array, guess: tuple[float, float]) -> tuple[float, float]:
        if not len(self.places):
            return 0.0, 0.0
        return fit_sigmoid(scores.take(self.places), self.targets, self.weights, guess)


class _FoldGroup:
    """Folds that are solved side by side. Each pair of a batch has a problem for each."""

    def __init__(self, folds: list[Fold], batch: Batch, weights: Array) -> None:
        shares = np.stack([fold.train[batch.rows] for fold in folds], axis=1)
        trained = shares * weights[:, None]
        #: For each pair and fold, what averages over the training rows.
        self.means = trained / np.maximum(trained.sum(axis=2, keepdims=True), 1e-300)
        self.size, self.shares = len(folds), np.concatenate(shares)
        self.last: Start | None = None

    def solve(
        self, problem: DualProblem, full: Start, settled: Array, solve: Solve
    ) -> tuple[Array, Array, Array]:
        """Each pair's and fold's coefficients, residuals, and intercept less the full model's."""
        start = full.repeated(self.size)
        if self.last and settled.any():
            start = self.last.where(settled.repeat(self.size), start)
        self.last = Start.at(solve(problem.repeated(self.size).scaled(self.shares), start))
        coef, residual = (field.reshape(self.means.shape) for field in self.last[:2])
        # A fold's own intercept swamps its scores where C is small. Its mean on
        # its training rows is matched to the full model's instead.
        shifts = np.einsum("tfi,tfi->tf", self.means, residual - full.residual[:, None])
        return coef, residual, shifts


class _BatchCalibrator:
    """Fits the sigmoids of a batch of pairs, for one C after another."""

    def __init__(self, calibrator: Calibrator, batch: Batch, group_size: int) -> None:
        signs, folds = batch.problem.target, calibrator.folds
        weights = calibrator.weights[batch.rows] * (signs != 0)
        tests = calibrator.tests.take(batch.rows, axis=1) * (signs != 0)
        self.held_out = list(map(_HeldOut.of, signs, weights, tests.swapaxes(0, 1), strict=True))
        self.groups = [_FoldGroup(folds[p], batch, weights) for p in slices(len(folds), group_size)]
        #: The full model's coefficients and the sigmoids at the last C.
        self.coef, self.sigmoids = np.zeros(signs.shape), [USUAL_SIGMOID] * len(signs)

    def __call__(
        self, problem: DualProblem, solutions: list[DualSolution], solve: Solve
    ) -> list[Sigmoid]:
        full = Start.at(solutions)
        # Where C no longer moves a pair much, each fold is nearer to its own last solution.
        settled = np.abs(full.coef - self.coef).sum(axis=1) < np.abs(full.coef).sum(axis=1) / 2
        parts = [group.solve(problem, full, settled, solve) for group in self.groups]
        if not parts:  # in-sample: the full model is the one fold
            parts = [(full.coef[:, None], full.residual[:, None], np.zeros((len(solutions), 1)))]
        coef, residual, intercepts = map(np.hstack, zip(*parts, strict=True))
        intercepts += [[solution.certificate.intercept] for solution in solutions]
        scores = problem.target[:, None] - residual + intercepts[..., None]
        self.coef = full.coef
        self.sigmoids = list(
            map(_HeldOut.sigmoid, self.held_out, scores, self.sigmoids, strict=True)
        )
        return [
            Sigmoid(*self.sigmoids[pair], coef[pair], intercepts[pair]) for pair in range(len(coef))
        ]


class Calibrator:
    def __init__(self, trainer: Trainer, folds: list[Fold]) -> None:
        self.trainer, self.folds = trainer, folds
        self.weights = trainer.design.data.weights
        self.tests = np.array([fold.test for fold in folds] or [self.weights])

    def for_batch(self, batch: Batch, group_size: int) -> Sequel:
        return _BatchCalibrator(self, batch, group_size)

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
        intercepts = np.array([[sigmoid.fold_intercepts for sigmoid in pairs] for pairs in path])
        for fold, rows in enumerate(held_out):
            coefs = [
                np.array([sigmoid.fold_coefs[fold] for sigmoid in pair])
                for pair in zip(*path, strict=True)
            ]
            predictor = path_predictor(self.trainer, coefs, intercepts[..., fold])
            parts.append(predictor(data.X[data.firsts[rows]], coupled))
        labels = data.targets[np.concatenate(held_out)]
        weights = np.concatenate([test[test > 0] for test in self.tests])
        by_strength = np.ascontiguousarray(np.concatenate(parts).transpose(1, 2, 0))
        return [fit_temperature(log_p, labels, weights) for log_p in by_strength]
