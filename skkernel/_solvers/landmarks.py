"""The rows that span a restricted model."""

import numpy as np
from scipy.linalg import lapack

from skkernel._kernels.matrix import ComputedMatrix
from skkernel._kernels.pivoting import PivotedCholesky
from skkernel._kernels.points import Array
from skkernel._runtime.memory import require_memory
from skkernel._solvers.result import IndefiniteKernelError


def sample_quota(n_landmarks: int, n_classes: int) -> int:
    """How many rows of each class the landmarks are chosen from."""
    return max(max(10 * n_landmarks, 10_000) // max(n_classes, 1), n_landmarks)


def choose_landmarks(
    matrix: ComputedMatrix,
    targets: Array,
    weights: Array,
    count: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """`count` rows, and a map W with W K Wᵀ = I on them."""
    require_memory(
        8 * count * (2 * matrix.size + 6 * count),
        f"n_components={count}",
        "Lower n_components.",
    )
    low_rank = PivotedCholesky(matrix, rng)
    low_rank.extend(count, weights)
    if low_rank.is_indefinite:
        raise IndefiniteKernelError("n_components")
    # Once the kernel's rank is spent, further rows add nothing and get no coefficient.
    spare = np.setdiff1d(np.arange(matrix.size), low_rank.pivots)[
        : count - low_rank.rank
    ]
    whitener = np.zeros((max(low_rank.rank, 1), count))
    if low_rank.rank:
        lower = np.tril(low_rank.factor[:, low_rank.pivots].T)
        whitener[:, : low_rank.rank] = lapack.dtrtri(lower, lower=True)[0]
    return np.concatenate([low_rank.pivots, spare]), whitener
