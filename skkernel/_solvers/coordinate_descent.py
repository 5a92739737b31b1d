"""A start for the dual problem on explicit features, by coordinate descent.

With K = Z Zᵀ, a round of decomposition costs a pass over all of Z however few rows
move, whereas moving one row while keeping w = Zᵀa costs one row of Z. The constraint
Σa = 0 is only approached, through an augmented Lagrangian, so this certifies nothing:
it leaves the solvers little to do.
"""

import numpy as np

from skkernel._kernels.features import FeatureMatrix
from skkernel._kernels.points import Array
from skkernel._runtime.jit import jit
from skkernel._runtime.threads import check_cancelled
from skkernel._solvers.dual import DualProblem

import os
E = lambda k, d: float(os.environ.get(k, d))
_MAX_STAGES = 12


def coordinate_descent(matrix: FeatureMatrix, owners: Array, problem: DualProblem, tol: float, budget: int) -> Array:
    """Coefficients near the optimum. Variable i has the features of row `owners[i]`.

    Each stage holds the features of the variables most likely to move.
    """
    target, lower, upper = problem
    size, capacity = len(target), max(budget // (8 * matrix.rank), 2000)
    rng = np.random.default_rng(0)
    coef, weights = np.zeros(size), np.zeros(matrix.rank)
    # The multiplier of Σa = 0, which is the intercept, and Σa itself.
    balance = np.zeros(2)
    rows = rng.permutation(size)[: min(max(size // 8, 4 * matrix.rank), capacity)]
    goal = 0.1 * np.abs(target).mean()
    for _ in range(_MAX_STAGES):
        features = matrix.features(owners[rows], out=np.empty((len(rows), matrix.rank), np.float32))
        before = coef[rows]
        after = before.copy()
        _solve_stage(features, problem.subset(rows), after, weights, balance, goal, rng)
        coef[rows] = after
        del features

        slack = target - matrix.evaluate(weights)[owners] - balance[0]
        # How far each variable is from moving; negative where it violates its condition.
        distance = np.minimum(np.where(coef < upper, -slack, np.inf), np.where(coef > lower, slack, np.inf))
        n_violators = np.count_nonzero(distance < -goal)
        if os.environ.get("V"): import time; print(len(rows), goal, n_violators, -distance.min(), (distance<=0).sum(), time.process_time())
        if n_violators < size * E("NV", .002) and goal < E("GF", 30) * tol:
            break
        count = min(int(E("MU", 1.5) * np.count_nonzero(distance <= 0)) + size // 25, capacity, size)
        rows = np.argpartition(distance, count - 1)[:count]
        goal = max(goal / 3, 3 * tol)
    return coef


def _solve_stage(
    features: Array, problem: DualProblem, coef: Array, weights: Array, balance: Array, goal: float, rng: np.random.Generator
) -> None:
    norms = np.einsum("ij,ij->i", features, features).astype(np.float64)
    penalty = E("PN", .1) * norms.mean() + 1e-300
    everyone = np.arange(len(coef))
    active, visits, margin = everyone, 0, np.inf
    while visits < E("EP", 30) * len(coef):
        check_cancelled()
        order = rng.permutation(active)
        violation, n_kept = _sweep(features, norms, *problem, coef, weights, balance, penalty, margin, order)
        visits += len(active) + 100
        if violation <= goal and len(active) == len(coef):
            break
        active, margin = (order[:n_kept], violation) if violation > goal else (everyone, goal)
    if os.environ.get("V"): print("  epochs", visits / len(coef), violation)


@jit
def _sweep(
    features: Array, norms: Array, target: Array, lower: Array, upper: Array, coef: Array,
    weights: Array, balance: Array, penalty: float, margin: float, order: Array,
) -> tuple[float, int]:
    """Minimise over each variable of `order` in turn.

    Those not stuck at a bound by more than `margin` are moved to the front of `order`.
    Returns the largest violation met, and how many those are.
    """
    intercept, total = balance[0], balance[1]
    violation, n_kept = 0.0, 0
    for i in order:
        row, score = features[i], 0.0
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
