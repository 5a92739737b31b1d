"""The value that the `gamma` parameter stands for."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.metrics import pairwise_distances

from skkernel._kernels.points import Array, Rows, with_int32_indices
from skkernel._runtime.threads import slices

_USES_GAMMA = ("rbf", "poly", "sigmoid", "laplacian", "chi2")
_MEDIAN_ROWS = 2000


def resolve_gamma(
    gamma: float | str, kernel: str | Callable, X: Rows, weights: Array, points: Array
) -> float:
    """`X` holds the distinct rows, and `points` numbers their distinct features."""
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "median":
        if kernel not in ("rbf", "laplacian"):
            raise ValueError(f"gamma='median' needs the rbf or laplacian kernel, not {kernel!r}.")
        spread = _median_distance(X, points, kernel == "rbf")
    elif kernel not in _USES_GAMMA:
        return 0.0
    else:
        spread = X.shape[1] * (1.0 if gamma == "auto" else _variance(X, weights))
    if not spread < np.inf or 0 < spread < 1e-300:
        raise ValueError(
            f"The features' scale is beyond what float64 can square, so gamma={gamma!r} "
            "has no value. Scale them, for example with StandardScaler."
        )
    return float(1 / spread) if spread else 1.0


def _variance(X: Rows, weights: Array) -> float:
    """Of all entries together, as `X.var()` would be with weights as repeated rows."""
    shares = weights / (weights.sum() * X.shape[1])
    mean = (shares @ X).sum()
    if sparse.issparse(X):
        stored = np.diff(X.indptr)
        deviations = np.repeat(shares, stored) @ np.square(X.data - mean)
        return deviations + shares @ (X.shape[1] - stored) * mean**2
    total = 0.0
    for part in slices(len(X), 2**16 // X.shape[1] + 1):
        deviations = X[part] - mean
        total += shares[part] @ np.einsum("ij,ij->i", deviations, deviations)
    # Rounding in the mean is all that is left of constant data.
    return total if total > (4e-16 * mean) ** 2 * X.shape[1] else 0.0


def _median_distance(X: Rows, points: Array, squared: bool) -> float:
    rows = np.unique(points, return_index=True)[1]
    if len(rows) < 2:
        return 0.0
    if len(rows) > _MEDIAN_ROWS:
        rows = rows[np.linspace(0, len(rows) - 1, _MEDIAN_ROWS).astype(int)]
    if not sparse.issparse(X):
        return np.median(pdist(X[rows], "sqeuclidean" if squared else "cityblock"))
    sample = with_int32_indices(X[rows])
    distances = pairwise_distances(sample, metric="euclidean" if squared else "manhattan")
    return np.median(distances[np.triu_indices(len(rows), 1)] ** (1 + squared))
