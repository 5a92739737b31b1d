"""Calibrates an SVM on the scores of rows that were held out of its training.

A fold is the full problem with the held-out rows' bounds set to zero. It shares
the kernel values, starts from the full solution, and its residuals are the scores.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skkernel._calibration.folds import Fold
from skkernel._calibration.sigmoid import USUAL_SLOPE, Sigmoids, fit_sigmoids, platt_targets
from skkernel._calibration.temperature import fit_temperature
from skkernel._predict.predictor import stacked
from skkernel._predict.probabilities import Calibration
from skkernel._runtime import hardware
from skkernel._runtime.threads import slices
from skkernel._svm.dual import DualProblem, Point, Solutions
from skkernel._svm.formulations import Batch
from skkernel._svm.function import as_predictor
from skkernel._svm.path import Solve, Svm
from skkernel._typing import Array

# Over the range of the scores, the flattest sigmoid changes the log-odds by this much.
_LEAST_RISE = 0.05
# Scores carry no signal unless they span so many times their error, which may move the
# log-odds by at most the second number.
_RESOLVED, _MAX_LOGIT_ERROR = 30, 0.1
# A larger violation is the user's choice, by `tol` or `max_iter`, and is not held against them.
_MAX_SOLVER_ERROR = 1e-3
# Coupling costs the cube of the classes. One temperature is worth this much, or so many rows.
_TEMPERATURE_WORK, _TEMPERATURE_ROWS = 1e9, 200


class _FoldScores(NamedTuple):
    """For each task and fold."""

    scores: Array
    errors: Array


class Calibrator:
    """Collects the sigmoids of all tasks, for each of `Cs`."""

    def __init__(self, svm: Svm, folds: list[Fold], Cs: Sequence[float]) -> None:
        self.svm, rows, shape = svm, svm.data.rows, (len(Cs), len(svm.formulation.sizes))
        self.is_in_sample = not folds
        self.folds = folds or [Fold(np.ones(len(rows)), rows.weights)]
        self.trains, self.tests = map(np.array, zip(*self.folds, strict=True))
        self.n_observations = np.bincount(rows.owners + 1)[1:]
        self.sigmoids = Sigmoids(np.empty(shape), np.empty(shape))
        self.has_weight = svm.data.class_sizes > 0
        # The temperature needs every task's score of a held-out row, whatever its class.
        n_kept = len(self.folds) if self.has_weight.sum() > 2 else 0
        self.fold_models = [[svm.blank(C) for C in Cs] for _ in range(n_kept)]

    def for_batch(self, batch: Batch, group_size: int) -> _BatchCalibrator:
        return _BatchCalibrator(self, batch, group_size)

    def calibrations(self) -> list[Calibration]:
        """For each C, once all batches are solved."""
        plain = [
            Calibration(a, b, self.has_weight, 1.0) for a, b in zip(*self.sigmoids, strict=True)
        ]
        if not self.fold_models:
            return plain

        def coupled(scores: Array) -> Array:
            return np.stack([link(own).T for link, own in zip(plain, scores, strict=True)], axis=1)

        rows, parts, labels, weights = self.svm.data.rows, [], [], []
        row_cost = hardware.MULTIPLY_ADD * len(self.has_weight) ** 3
        stride = (
            int(np.count_nonzero(self.tests) / max(_TEMPERATURE_WORK / row_cost, _TEMPERATURE_ROWS))
            + 1
        )
        for models, test in zip(self.fold_models, self.tests, strict=True):
            index = test.nonzero()[0][::stride]
            predictor = stacked(
                [as_predictor(self.svm, model, keep_bounds=False) for model in models]
            )
            parts.append(predictor(rows.X[rows.firsts[index]], coupled))
            labels.append(rows.targets[index])
            weights.append(test[index])
            models.clear()
        by_C = np.ascontiguousarray(np.concatenate(parts).transpose(1, 2, 0))
        held_out = np.concatenate(labels), np.concatenate(weights)
        return [
            replace(calibration, temperature=fit_temperature(log_p, *held_out))
            for calibration, log_p in zip(plain, by_C, strict=True)
        ]


class _BatchCalibrator:
    """Fits the sigmoids of a batch of tasks, for one C after another.

    Its arrays have the axes (tasks, folds, variables).
    """

    def __init__(self, calibrator: Calibrator, batch: Batch, group_size: int) -> None:
        self.calibrator, self.batch, signs = calibrator, batch, batch.problem.target
        index = np.broadcast_to(batch.index, signs.shape)
        sides = np.stack([signs > 0, signs < 0])
        weights = calibrator.svm.data.rows.weights[index] * (signs != 0)
        shares, tests = (
            side[:, index].swapaxes(0, 1) for side in (calibrator.trains, calibrator.tests)
        )
        tests = tests * ((signs != 0) & sides.any(axis=2).all(axis=0)[:, None])[:, None]
        # A fold that lacks a side knows nothing of it. The full model scores its rows instead.
        is_blind = ~(sides[:, :, None] & (shares > 0)).any(axis=3).all(axis=0)
        self.shares = np.where(is_blind[..., None], 1.0, shares)
        trained = self.shares * weights[:, None]
        #: What averages over each fold's training rows.
        self.means = trained / np.maximum(trained.sum(axis=2, keepdims=True), 1e-300)

        flat = tests.reshape(len(tests), -1)
        width = max(np.count_nonzero(flat, axis=1).max(), 1)
        #: Where each task's test rows are among its folds' scores.
        self.places = np.argsort(flat == 0, axis=1, kind="stable")[:, :width]
        self.weights = np.take_along_axis(flat, self.places, axis=1)
        # Weights that sum to one must not count as a single row.
        counts = np.maximum(
            np.vecdot(sides, weights), np.vecdot(sides, calibrator.n_observations[index])
        )
        is_positive = np.take_along_axis(sides[0], self.places % signs.shape[1], axis=1)
        self.targets = platt_targets(is_positive, *counts)

        # In-sample scores flatter. With only those for a side, the slope is at most the one at
        # which the likelier class changes where the SVM's does.
        is_judged = (sides & ((tests > 0) & (self.shares < 1)).any(axis=1)).any(axis=2).all(axis=0)
        imbalance = np.abs(np.log((counts[0] + 1) / (counts[1] + 1)))
        self.steepest = np.where(
            is_judged | calibrator.is_in_sample, np.inf, np.maximum(imbalance, USUAL_SLOPE)
        )
        self.groups = slices(shares.shape[1], group_size)
        #: At the last C: each group's solutions, the full model's coefficients, the sigmoids.
        self.last: dict[int, Point] = {}
        self.coef = np.zeros(signs.shape)
        self.sigmoids = Sigmoids(np.full(len(signs), USUAL_SLOPE), np.zeros(len(signs)))

    def __call__(self, step: int, problem: DualProblem, full: Solutions, solve: Solve) -> None:
        parts = [self._score(step, folds, problem, full, solve) for folds in self.groups]
        scores, errors = map(np.hstack, zip(*parts, strict=True))
        scores = np.take_along_axis(scores.reshape(len(scores), -1), self.places, axis=1)
        scores = np.where(self.weights > 0, scores, scores[:, :1])
        error = np.maximum(errors.max(axis=1), _score_errors(full))
        error += 1e-15 * (1 + np.abs(scores).max(axis=1))

        least = _LEAST_RISE / np.maximum(np.ptp(problem.target - full.residual, axis=1), 1.0)
        most = np.clip(_MAX_LOGIT_ERROR / error, least, self.steepest)
        most = np.where(np.ptp(scores, axis=1) > _RESOLVED * error, most, least)
        self.sigmoids = fit_sigmoids(
            scores, self.targets, self.weights, (least, most), self.sigmoids
        )
        for collected, found in zip(self.calibrator.sigmoids, self.sigmoids, strict=True):
            collected[step, self.batch.numbers] = found
        self.coef = full.coef

    def _score(
        self, step: int, folds: slice, problem: DualProblem, full: Solutions, solve: Solve
    ) -> _FoldScores:
        """Solve some folds side by side."""
        shares, found = self.shares[:, folds], full
        n_tasks, n_folds, size = shares.shape
        if not self.calibrator.is_in_sample:
            start = full.point.repeated(n_folds)
            # Where C no longer moves a task much, each fold is nearer to its own last solution.
            is_settled = (
                np.abs(full.coef - self.coef).sum(axis=1) < np.abs(full.coef).sum(axis=1) / 2
            )
            if is_settled.any():
                start = self.last[folds.start].where(is_settled.repeat(n_folds), start)
            found = solve(problem.repeated(n_folds).scaled(shares.reshape(-1, size)), start)
            self.last[folds.start] = found.point
        residual = found.residual.reshape(shares.shape)
        # A fold's own intercept swamps its scores where C is small. Its mean on
        # its training rows is matched to the full model's instead.
        shifts = np.vecdot(self.means[:, folds], residual - full.residual[:, None])
        intercepts = full.intercept[:, None] + shifts
        for k, models in enumerate(self.calibrator.fold_models[folds]):
            own = slice(k, None, n_folds)
            models[step].record(
                self.batch, found.coef[own], intercepts[:, k], found.large_weights[own]
            )
        scores = problem.target[:, None] - residual + intercepts[..., None]
        return _FoldScores(scores, _score_errors(found).reshape(n_tasks, n_folds))


def _score_errors(solutions: Solutions) -> Array:
    return np.minimum(solutions.violation + solutions.noise, _MAX_SOLVER_ERROR)
