"""From the solutions of an SVM's tasks to fitted attributes in `SVC`'s layout."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from scipy import sparse

from skkernel._kernels.features import FeatureMatrix
from skkernel._kernels.points import Array
from skkernel._models.base import Attributes, kernel_attributes
from skkernel._models.design import Design
from skkernel._models.one_vs_one import pair_weights
from skkernel._models.predictor import Predictor, stacked
from skkernel._models.svm import svm_predictor
from skkernel._models.svm_training import Trainer
from skkernel._solvers.dual import DualSolution
from skkernel._solvers.result import Status

# Sparse weights for more pairs than this are far larger than the support vectors.
_MAX_SPARSE_PAIRS = 45


def svm_attributes(
    trainer: Trainer, strength: float, solutions: Sequence[DualSolution]
) -> Attributes:
    design = trainer.design
    coefs = [solution.coef for solution in solutions]
    intercepts = [solution.certificate.intercept for solution in solutions]
    attributes = _function_attributes(trainer, coefs, intercepts, strength) | {
        "C_": strength,
        "n_iter_": np.array([solution.n_iter for solution in solutions], np.int32),
        "duality_gap_": np.array([solution.certificate.gap for solution in solutions]),
        "solver_": np.array([solution.solver for solution in solutions]),
        "fit_status_": int(any(s.status is not Status.CONVERGED for s in solutions)),
        "shape_fit_": design.data.X.shape,
        "_last_solution": (strength, coefs),
    }
    if len(design.classes):
        attributes |= {"classes_": design.classes, "class_weight_": design.class_factors}
    return attributes


def path_predictor(trainer: Trainer, coefs: Sequence[Array], intercepts: Array) -> Predictor:
    """One predictor for several classifiers: a row of `intercepts`, and of each task's `coefs`."""
    design = trainer.design
    if design.is_restricted or trainer.linear:
        models = zip(zip(*coefs, strict=True), intercepts, strict=True)
        return stacked([svm_predictor(_function_attributes(trainer, *model)) for model in models])
    support, slots = _on_user_rows(design, _in_slots(trainer, coefs), None)
    X = kernel_attributes(design.parameters, design.user_rows(support), support)["support_vectors_"]
    return Predictor(design.parameters, X, support, slots, intercepts, _n_support(design, support))


def _function_attributes(
    trainer: Trainer,
    coefs: Sequence[Array],
    intercepts: Sequence[float],
    strength: float | None = None,
) -> Attributes:
    """The attributes that prediction needs.

    With a `strength`, equal rows share their coefficient so that each keeps its own
    bound. Without one, the first of them carries it all.
    """
    design, data, linear = trainer.design, trainer.design.data, trainer.linear
    intercept, weights = np.add(intercepts, trainer.tasks[0].offset), None
    if design.is_restricted:
        support, dual_coef = data.firsts[design.landmarks[0]], _on_landmarks(trainer, coefs)
    else:
        slots = _in_slots(trainer, coefs)
        support, dual_coef = _on_user_rows(design, slots, strength)
        if linear and (
            len(coefs) <= _MAX_SPARSE_PAIRS or not sparse.issparse(linear.matrix.values)
        ):
            weights, intercept = linear.restore(
                pair_weights(slots, design.class_sizes, linear.matrix.values), intercept
            )
    rows = design.user_rows(support)
    dual_coef = (
        sparse.csr_matrix(dual_coef) if sparse.issparse(rows) else np.ascontiguousarray(dual_coef)
    )
    if design.is_restricted and design.parameters.kernel == "linear":
        weights = dual_coef @ rows
    return kernel_attributes(design.parameters, rows, support) | {
        "dual_coef_": dual_coef,
        "intercept_": intercept,
        "n_support_": _n_support(design, support),
        "_weights": weights,
    }


def _n_support(design: Design, support: Array) -> Array:
    classes = design.strata[design.data.owners[support]]
    return np.bincount(classes, minlength=len(design.class_sizes)).astype(np.int32)


def _in_slots(trainer: Trainer, coefs: Sequence[Array]) -> Array:
    """The coefficients on the distinct rows, in one-vs-one slots."""
    n_slots = max(len(trainer.design.classes) - 1, 1)
    slots = np.zeros((*coefs[0].shape[:-1], n_slots, len(trainer.design.data)))
    for task, coef in zip(trainer.tasks, coefs, strict=True):
        for slot, rows, variables in task.places:
            slots[..., slot, rows] += coef[..., variables]
    return slots


def _on_user_rows(design: Design, slots: Array, strength: float | None) -> tuple[Array, Array]:
    data, is_support = design.data, np.count_nonzero(slots, axis=tuple(range(slots.ndim - 1))) > 0
    if strength is None:
        return data.firsts[is_support], slots.compress(is_support, axis=-1)
    support = (is_support[data.owners] & (data.owners >= 0)).nonzero()[0]
    support = support[design.strata[data.owners[support]].argsort(kind="stable")]
    dual_coef = data.spread(slots, strength * design.row_factors, support)
    carries = dual_coef.any(axis=0)
    return support[carries], dual_coef[:, carries]


def _on_landmarks(trainer: Trainer, coefs: Sequence[Array]) -> Array:
    matrix, weights = cast(FeatureMatrix, trainer.matrix), []
    for task, coef in zip(trainer.tasks, coefs, strict=True):
        merged = coef.reshape(-1, len(task.rows) or 1).sum(axis=0)
        moved = merged.nonzero()[0]
        weights.append(matrix.weights(merged[moved], task.rows[moved]))
    return np.array(weights) @ trainer.design.landmarks[1].whitener
