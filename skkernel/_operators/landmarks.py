"""Chooses the rows that span a Nyström model.

Randomly pivoted Cholesky draws rows that the earlier ones leave unexplained, which
alone would spend them on outliers. So the draw also favours rows that a least-squares
fit on the earlier ones gets wrong, and only the draws that help that fit most are kept.
"""

import numpy as np
from scipy.linalg import lapack

from skkernel._operators.matrix import DirectMatrix
from skkernel._operators.pivoting import PivotedCholesky
from skkernel._runtime.linalg import cholesky_solve, product, ridged_cholesky
from skkernel._runtime.memory import require_memory
from skkernel._typing import Array

_DRAWS_PER_LANDMARK = 3
_MAX_BLOCK = 64
_RIDGE = 0.01


def sample_quota(n_landmarks: int, n_classes: int) -> int:
    """How many rows of each class the landmarks are chosen from."""
    return max(max(10 * n_landmarks, 10_000) // max(n_classes, 1), n_landmarks)


def choose_landmarks(
    matrix: DirectMatrix, targets: Array, weights: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """`count` rows, and a map W with W K Wᵀ = I on them.

    `targets` has a row of booleans for each class, or one row of values to regress on.
    """
    require_memory(
        8 * count * (2 * matrix.size + 6 * count), f"n_components={count}", "Lower n_components."
    )
    low_rank = PivotedCholesky(matrix, rng, "n_components")
    low_rank.reserve(count)
    weights = weights / weights.mean()
    centred = targets - (targets @ weights / len(weights))[:, None]
    gram, means, errors = np.zeros((count, count)), np.zeros(count), centred
    while low_rank.rank < count and low_rank.remainder.any():
        old = low_rank.rank
        n_new = min(count - old, max(old // 4, 2), _MAX_BLOCK)
        misfit = np.square(errors).sum(axis=0)
        drawn = low_rank.draw(_DRAWS_PER_LANDMARK * n_new, weights * (misfit + misfit.mean() / 10))
        rows = low_rank.unexplained(drawn)
        best = _most_helpful(rows, errors, weights, n_new)
        low_rank.eliminate(drawn[best], rows[best])

        # Refit the targets on all the features so far, and a constant.
        features, rank = low_rank.factor, low_rank.rank
        means[old:rank] = features[old:] @ weights / len(weights)
        gram[old:rank, :rank] = product(
            (features[old:] - means[old:rank, None]) * weights, features.T
        )
        gram[:rank, old:rank] = gram[old:rank, :rank].T
        factor = ridged_cholesky(gram[:rank, :rank] + _RIDGE * np.eye(rank))
        coef = (
            cholesky_solve(factor, product(centred * weights, features.T).T).T
            if rank
            else np.zeros((len(targets), 0))
        )
        errors = centred - product(coef, features) + (coef @ means[:rank])[:, None]
        if targets.dtype == bool:
            errors *= (errors > 0) == targets  # beyond a label is not an error

    # Once the kernel's rank is spent, further rows add nothing and get no coefficient.
    spare = np.setdiff1d(np.arange(matrix.size), low_rank.pivots)[: count - low_rank.rank]
    whitener = np.zeros((max(low_rank.rank, 1), count))
    if low_rank.rank:
        lower = np.tril(low_rank.factor[:, low_rank.pivots].T)
        whitener[:, : low_rank.rank] = lapack.dtrtri(lower, lower=True)[0]
    return np.concatenate([low_rank.pivots, spare]), whitener


def _most_helpful(rows: Array, errors: Array, weights: Array, count: int) -> list[int]:
    """Forward selection of at most `count` of `rows` as regressors for `errors`."""
    rows = rows / (np.abs(rows).max(axis=1, keepdims=True) + 1e-300)
    weighted = rows * weights
    gram, pull = product(weighted, rows.T), errors @ weighted.T
    dependent = 1e-9 * gram.diagonal()
    chosen: list[int] = []
    while len(chosen) < count and (usable := gram.diagonal() > dependent).any():
        gains = np.square(pull[:, usable]).sum(axis=0) / gram.diagonal()[usable]
        best = int(usable.nonzero()[0][gains.argmax()])
        chosen.append(best)
        shares = gram[best] / gram[best, best]
        pull -= pull[:, best, None] * shares
        gram -= np.outer(gram[best], shares)
    return chosen or [0]
