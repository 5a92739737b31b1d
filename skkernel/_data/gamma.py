"""The value that the `gamma` parameter stands for."""

from typing import Literal

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.metrics import pairwise_distances

from skkernel._data.training_set import TrainingSet
from skkernel._kernels.kernel import KernelFunction
from skkernel._kernels.sparse import UsedColumns
from skkernel._runtime.hardware import TILE_VALUES, piece_rows
from skkernel._runtime.threads import slices

type Gamma = float | Literal["scale", "auto", "median"]


def resolve_gamma(
    gamma: Gamma, kind: type[KernelFunction], rows: TrainingSet, median_rows: int = 2000
) -> float:
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "median":
        if kind.metric is None:
            raise ValueError("gamma='median' needs the rbf or laplacian kernel.")
        spread = _median_distance(rows, kind.metric, median_rows)
    elif not kind.uses_gamma:
        return 0.0
    else:
        spread = rows.X.shape[1] * (1.0 if gamma == "auto" else _variance(rows))
    if not spread < np.inf or 0 < spread < 1e-300:
        raise ValueError(
            f"The features' scale is beyond what float64 can square, so gamma={gamma!r} "
            "has no value. Scale them, for example with StandardScaler."
        )
    return float(1 / spread) if spread else 1.0


@np.errstate(over="ignore", invalid="ignore")
def _variance(rows: TrainingSet) -> float:
    """Of all entries together, as `X.var()` would be with weights as repeated rows."""
    X, width = rows.X, rows.X.shape[1]
    shares = rows.weights / (rows.weights.sum() * width)
    if not isinstance(X, np.ndarray):
        X = X[rows.firsts]
        stored, values = np.diff(X.indptr), X.data.astype(np.float64)
        mean = np.repeat(shares, stored) @ values
        deviations = np.repeat(shares, stored) @ np.square(values - mean)
        return deviations + shares @ (width - stored.astype(float)) * mean**2
    # One pass: each piece's deviations from its own mean, and then those of the means.
    pieces = []
    for part in slices(len(rows), TILE_VALUES // (4 * width) + 1):
        values, own = X.take(rows.firsts[part], axis=0).astype(np.float64, copy=False), shares[part]
        mean = (own @ values).sum() / (own.sum() * width or 1.0)
        values -= mean
        pieces.append((own.sum() * width, mean, own @ np.einsum("ij,ij->i", values, values)))
    masses, means, deviations = np.transpose(pieces)
    mean = masses @ means
    total = deviations.sum() + masses @ np.square(means - mean)
    # Rounding in the mean is all that is left of constant data.
    return 0.0 if total <= (1e-15 * mean) ** 2 * width < np.inf else total


def _median_distance(rows: TrainingSet, metric: str, most: int) -> float:
    index, X = rows.firsts[np.unique(rows.feature_ids, return_index=True)[1]], rows.X
    if len(index) < 2:
        return 0.0
    is_dense = isinstance(X, np.ndarray)
    most = min(max(8 * piece_rows(X.shape[1]), 100), most) if is_dense else most
    sample = X[index[np.linspace(0, len(index) - 1, min(len(index), most)).astype(int)]]
    if isinstance(sample, np.ndarray):
        return np.median(pdist(sample, metric))  # type: ignore[call-overload]
    sample = UsedColumns(sample.indices, X.shape[1]).compact(sample)
    is_squared = metric == "sqeuclidean"
    distances = pairwise_distances(sample, metric="euclidean" if is_squared else metric)
    return np.median(distances[np.triu_indices(len(distances), 1)] ** (1 + is_squared))
