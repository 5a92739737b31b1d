"""The one form that every fitted model predicts from. It needs no Numba or cvxopt."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import cast

import numpy as np
from scipy import sparse

from skkernel._kernels.expansion import Expansion
from skkernel._kernels.formulas import prepare_kernel
from skkernel._kernels.kernel import Kernel, KernelParameters
from skkernel._kernels.points import Array, Rows, as_dense
from skkernel._kernels.supplied import GramRows
from skkernel._models.inputs import check_finite
from skkernel._models.one_vs_one import Vote, pair_scores
from skkernel._models.screening import IN_DOUBT, Screen
from skkernel._runtime.threads import parallel_map, slices, thread_count

# Turns scores of shape (outputs, rows) into results with one entry for each row.
Finish = Callable[[Array], Array]

_MAX_CHUNK_VALUES = 2**21
# Preparing float32 costs about what it saves on so many rows, and on so many more values.
_SCREEN_ROWS, _SCREEN_VALUES = 500, 5e5


@dataclass
class Predictor:
    """scores(x) = coef @ k(rows, x) + intercept."""

    parameters: KernelParameters
    #: The rows that carry a coefficient, and where they stood in the training data.
    rows: Rows
    support: Array
    coef: Rows
    intercept: Array
    #: If given, `coef` has one-vs-one slots, and each class has this many rows.
    class_sizes: Array | None = None
    #: If given, the kernel is linear and scores(x) = weights @ x + intercept.
    weights: Rows | None = None

    def _prepare(self) -> tuple[Kernel, Rows]:
        is_gram = self.parameters.kernel == "precomputed"
        rows = GramRows(self.rows, self.support) if is_gram else self.rows
        return prepare_kernel(self.parameters, rows)

    @property
    def _bounds(self) -> list[int]:
        sizes = [len(self.support)] if self.class_sizes is None else self.class_sizes
        return [0, *np.cumsum(sizes).tolist()]

    @cached_property
    def _expansion(self) -> Expansion:
        rows = np.arange(len(self.support))
        return Expansion(*self._prepare(), rows, as_dense(self.coef), self._bounds)

    @cached_property
    def _screen(self) -> Screen | None:
        if self.weights is not None:
            return None
        return Screen.of(*self._prepare(), as_dense(self.coef), self.intercept, self._bounds)

    @cached_property
    def _weight_columns(self) -> Rows:
        columns = cast(Rows, self.weights).T
        return columns.tocsr() if sparse.issparse(columns) else np.ascontiguousarray(columns)

    def scores(self, chunk: Rows) -> Array:
        """Scores of shape (outputs, rows) for a chunk of checked rows."""
        check_finite(chunk)
        if self.weights is not None:
            scores = np.ascontiguousarray(as_dense(chunk @ self._weight_columns).T)
            scores = scores.reshape(*self.intercept.shape, -1)
        elif not len(self.support):
            scores = np.zeros((*self.intercept.shape, chunk.shape[0]))
        else:
            scores = pair_scores(self._expansion(self._expansion.kernel.embed(chunk)))
        scores += self.intercept[..., None]
        return scores

    def _labels(self, chunk: Rows, vote: Vote, screen: Screen) -> Array:
        """`vote(scores(chunk))`, with float64 scores only for the rows that need them."""
        check_finite(chunk)
        winners = screen.winners(chunk, len(vote.classes))
        labels, in_doubt = vote.classes[winners], np.flatnonzero(winners == IN_DOUBT)
        if len(in_doubt):
            labels[in_doubt] = vote(self.scores(chunk[in_doubt]))
        return labels

    def blank(self, n_rows: int, finish: Finish) -> Array:
        """An unfilled array with the shape and type of the result for `n_rows` rows."""
        example = finish(np.zeros((*self.intercept.shape, 1)))
        return np.empty((n_rows, *example.shape[1:]), example.dtype)

    def __call__(self, X: Rows, finish: Finish) -> Array:
        """`finish` of the scores, chunk by chunk, so that only the result is ever whole."""
        n_rows = X.shape[0]
        if n_rows <= 16:
            return finish(self.scores(X))
        repays = (n_rows - _SCREEN_ROWS) * len(self.support) > _SCREEN_VALUES
        screen = self._screen if repays and isinstance(finish, Vote) else None

        def of_rows(part: slice) -> Array:
            if screen:
                return self._labels(X[part], cast(Vote, finish), screen)
            return finish(self.scores(X[part]))

        parts, cost = self._chunks(X)
        if len(parts) == 1:
            return np.ascontiguousarray(of_rows(parts[0]))
        result = self.blank(n_rows, finish)
        parallel_map(lambda part: np.copyto(result[part], of_rows(part)), parts, cost)
        return result

    def _chunks(self, X: Rows) -> tuple[list[slice], float]:
        """How to cut up `X`, and the cost of it all."""
        n_rows, n_outputs = X.shape[0], self.intercept.size
        # Rows take the form of the model's rows, which may be the wider one.
        row_values = max(X.size // n_rows, self.rows.size // max(self.rows.shape[0], 1))
        step, cost = 2**14, (10 + 0.3 * row_values) * n_outputs
        if self.weights is None and len(self.support):
            kernel = self._expansion.kernel
            step = self._expansion.chunk_rows
            cost = (len(self.support) * kernel.cost + 10 * n_outputs) * kernel.thread_safe
        step = max(min(step, _MAX_CHUNK_VALUES // (4 * n_outputs + row_values)), 16)

        # As few chunks as give every thread the same work.
        n_threads = thread_count(n_rows * cost)
        n_chunks = n_threads * ceil(n_rows / (n_threads * step))
        return slices(n_rows, min(step, max(ceil(n_rows / n_chunks), 256))), n_rows * cost


def stacked(predictors: list[Predictor]) -> Predictor:
    """One predictor on the union of their rows, with a leading axis for the models."""
    first = predictors[0]
    intercept = np.array([p.intercept for p in predictors])
    if first.weights is not None:
        parts: list[Rows] = [p.weights for p in predictors]
        weights = sparse.vstack(parts) if sparse.issparse(first.weights) else np.vstack(parts)
        return replace(first, weights=weights, intercept=intercept)
    support = np.concatenate([p.support for p in predictors])
    sizes = [[len(p.support)] if p.class_sizes is None else p.class_sizes for p in predictors]
    groups = np.concatenate([np.repeat(np.arange(len(counts)), counts) for counts in sizes])
    _, origins, places = np.unique(
        groups * (support.max(initial=0) + 1) + support, return_index=True, return_inverse=True
    )
    coef = np.zeros((len(predictors), first.coef.shape[0], len(origins)))
    ends = np.cumsum([len(p.support) for p in predictors])
    for own, predictor, columns in zip(coef, predictors, np.split(places, ends[:-1]), strict=True):
        own[:, columns] = as_dense(predictor.coef)
    rows = first.rows
    if all(p.rows is rows for p in predictors):
        rows = rows[origins] if rows.shape[0] else rows
    elif first.parameters.kernel != "precomputed":
        parts = [p.rows for p in predictors]
        rows = (
            sparse.vstack(parts, format="csr") if sparse.issparse(rows) else np.concatenate(parts)
        )[origins]
    return Predictor(
        first.parameters,
        rows,
        support[origins],
        coef,
        intercept,
        None
        if first.class_sizes is None
        else np.bincount(groups[origins], minlength=len(sizes[0])),
    )
