"""A start for the dual problem on explicit features, by coordinate descent.

With K = Z Zᵀ, a round of decomposition costs a pass over all of Z however few rows
move, whereas moving one row while keeping w = Zᵀa costs one row of Z:

    aᵢ ← clip(aᵢ + (pᵢ − zᵢ·w − b − ρ·Σa) / (‖zᵢ‖² + ρ)),    and after each sweep  b ← b + ρ·Σa.

Hsieh, Chang, Lin, Keerthi and Sundararajan, "A dual coordinate descent method for large-scale
linear SVM", ICML 2008. The equality is only approached, through the augmented Lagrangian with
the penalty ρ, so this certifies nothing: it leaves the solvers little to do.
"""

import numpy as np

from skkernel._operators.features import FeatureMatrix
from skkernel._runtime.hardware import piece_rows
from skkernel._runtime.jit import jit
from skkernel._runtime.threads import check_cancelled, slices
from skkernel._svm.dual import DualProblem, Point
from skkernel._svm.stack import MatrixStack
from skkernel._svm.start import start_from
from skkernel._typing import Array

# With fewer feature values than this, a pass over them all costs next to nothing.
_MIN_VALUES = 200_000
_MAX_STAGES = 12
_MAX_EPOCHS = 30


def improve_start(
    stack: MatrixStack, problem: DualProblem, start: Point, tol: float, memory: int
) -> Point:
    """A better start for a task with explicit features and many rows, or else `start`."""
    explicit = stack.matrix(0).on_features() if stack.max_problems == 1 else None
    if explicit is None or problem.total.any():
        return start
    matrix, owners = explicit
    if matrix.size < max(4 * matrix.rank, _MIN_VALUES / matrix.rank):
        return start
    # Features beyond float32's range spoil the result, which is then left unused.
    with np.errstate(over="ignore", invalid="ignore"):
        coef = _descend(
            matrix, owners, problem.take(0), start.coef[0].copy(), start.residual[0], tol, memory
        )
    return start_from(stack, problem, np.nan_to_num(coef)[None], start)


class _HeldFeatures:
    """The rows of Z for one stage after another, in float32. Most serve several stages."""

    def __init__(self, matrix: FeatureMatrix, capacity: int) -> None:
        self.matrix, self.slots = matrix.with_float32_features(), np.full(matrix.size, -1)
        self.values, self.norms = np.empty((capacity, matrix.rank), np.float32), np.empty(capacity)

    def fetch(self, index: Array) -> Array:
        """Where those rows are in `values`. The others make room."""
        is_wanted, is_taken = np.zeros(len(self.slots), bool), np.zeros(len(self.values), bool)
        is_wanted[index] = True
        self.slots[~is_wanted] = -1
        is_taken[self.slots[self.slots >= 0]] = True
        missing = np.flatnonzero(is_wanted & (self.slots < 0))
        self.slots[missing] = np.flatnonzero(~is_taken)[: len(missing)]
        for part in slices(len(missing), 4 * piece_rows(self.matrix.rank)):
            new, slots = missing[part], self.slots[missing[part]]
            features = self.matrix.features(new, np.empty((len(new), self.matrix.rank), np.float32))
            self.values[slots], self.norms[slots] = features, np.vecdot(features, features)
        return self.slots[index]


def _descend(
    matrix: FeatureMatrix,
    owners: Array,
    problem: DualProblem,
    coef: Array,
    residual: Array,
    tol: float,
    memory: int,
) -> Array:
    """Each stage holds the features of the variables that are most likely to move."""
    size, capacity = len(owners), max(memory // (8 * matrix.rank), 2000)
    held = _HeldFeatures(matrix, min(capacity, matrix.size))
    rng, support = np.random.default_rng(0), coef.nonzero()[0]
    weights = matrix.weights(coef[support], owners[support])
    # The multiplier of Σa = 0, which is the intercept, and Σa itself.
    is_free = (coef > problem.lower) & (coef < problem.upper)
    balance = np.array([np.mean(residual[is_free]) if is_free.any() else 0.0, 0.0])
    goal = float(np.abs(problem.target).mean()) / 10
    for _ in range(_MAX_STAGES):
        # How far each variable is from moving: negative where it should.
        slack = residual - balance[0]
        distance = np.minimum(
            np.where(coef < problem.upper, -slack, np.inf),
            np.where(coef > problem.lower, slack, np.inf),
        )
        if goal <= 10 * tol and np.count_nonzero(distance < -3 * goal) < size / 500:
            break
        if coef.any():
            count = min(int(np.sum(distance <= 0)) * 3 // 2 + size // 25, capacity, size)
            index = np.argpartition(distance, count - 1)[:count]
        else:
            index = rng.permutation(size)[: min(max(size // 8, 4 * matrix.rank), capacity)]
        after, stage = coef[index], problem.restricted(index, 0.0)
        _solve_stage(held, held.fetch(owners[index]), stage, after, weights, balance, goal, rng)
        coef[index] = after
        residual = problem.target - matrix.evaluate(weights)[owners]
        goal = max(goal / 3.2, 3 * tol)
    return coef


def _solve_stage(
    held: _HeldFeatures,
    slots: Array,
    problem: DualProblem,
    coef: Array,
    weights: Array,
    balance: Array,
    goal: float,
    rng: np.random.Generator,
) -> None:
    """Sweep until no violation exceeds `goal`, setting aside variables stuck at a bound."""
    norms = held.norms[slots]
    # Weak beside the curvature, so that the constraint does not shorten the steps.
    penalty = 0.1 * norms.mean() + 1e-300
    everyone = np.arange(len(coef))
    active, visits, margin = everyone, 0, np.inf
    while visits < _MAX_EPOCHS * len(coef):
        check_cancelled()
        order = rng.permutation(active)
        violation, n_kept = _sweep(
            held.values, slots, norms, *problem[:3], coef, weights, balance, penalty, margin, order
        )
        visits += len(active) + 100
        if violation <= goal and len(active) == len(coef):
            break
        active, margin = (order[:n_kept], violation) if violation > goal else (everyone, goal)


@jit
def _sweep(
    features: Array,
    slots: Array,
    norms: Array,
    target: Array,
    lower: Array,
    upper: Array,
    coef: Array,
    weights: Array,
    balance: Array,
    penalty: float,
    margin: float,
    order: Array,
) -> tuple[float, int]:
    """Minimise over each variable of `order` in turn.

    Those not stuck at a bound by more than `margin` are moved to the front of `order`.
    Returns the largest violation met, and how many those are.
    """
    intercept, total = balance[0], balance[1]
    violation, n_kept = 0.0, 0
    for i in order:
        row, score = features[slots[i]], 0.0
        for j in range(len(weights)):
            score += row[j] * weights[j]
        slack = target[i] - score - intercept - penalty * total
        moved = min(max(coef[i] + slack / (norms[i] + penalty), lower[i]), upper[i])
        if moved != coef[i] or abs(slack) <= margin:
            order[n_kept] = i
            n_kept += 1
        if moved != coef[i]:
            step, coef[i] = moved - coef[i], moved
            violation, total = max(violation, abs(slack)), total + step
            for j in range(len(weights)):
                weights[j] += step * row[j]
    balance[0], balance[1] = intercept + penalty * total, total
    return violation, n_kept
