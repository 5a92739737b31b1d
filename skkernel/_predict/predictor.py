"""The one form that every fitted model predicts from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil

import numpy as np

from skkernel._data.inputs import check_values
from skkernel._kernels.kernel import Kernel, KernelFunction
from skkernel._kernels.sparse import UsedColumns, as_sparse
from skkernel._operators.expansion import Expansion
from skkernel._predict.one_vs_one import Vote, pair_scores
from skkernel._predict.screening import IN_DOUBT, Screen
from skkernel._runtime import hardware
from skkernel._runtime.arrays import as_dense, row_width, stack_rows
from skkernel._runtime.threads import parallel_map, slices, thread_count
from skkernel._typing import Array, Points, Table

#: Turns scores of shape (outputs, rows) into results with one entry for each row.
type Finish = Callable[[Array], Array]

# Preparing float32 costs about what it saves on so many rows, and on so many more values.
_SCREEN_ROWS, _SCREEN_VALUES = 500, 5e5


@dataclass(frozen=True)
class KnownScores:
    """Stands for rows in a call of a model that has these scores for them."""

    scores: Array

    def __call__(self, finish: Finish) -> Array:
        parts = slices(self.scores.shape[1], hardware.TILE_VALUES // len(self.scores) + 1)
        return np.concatenate([finish(self.scores[:, part].copy()) for part in parts])


@dataclass
class Predictor:
    """scores(x) = coef @ k(rows, x) + intercept. Several models may share it on a leading axis."""

    function: KernelFunction
    #: The rows that carry a coefficient, and where they stood in the training data.
    rows: Table
    support: Array
    coef: Table
    intercept: Array
    #: If given, `coef` has one-vs-one slots, and each class has this many rows.
    class_sizes: Array | None = None
    #: If given, the kernel is linear and scores(x) = weights @ x + intercept.
    weights: Table | None = None
    _expansions: dict[bool, Expansion] = field(default_factory=dict, init=False)
    _screens: dict[bool, Screen | None] = field(default_factory=dict, init=False)

    def prepare(self, is_bulk: bool) -> tuple[Kernel, Points]:
        index = self.support if self.function.is_pairwise else np.arange(len(self.support))
        kernel, points = self.function.prepare(self.rows, index)
        return kernel.for_bulk(points) if is_bulk else kernel, points

    @property
    def bounds(self) -> list[int]:
        """Of the groups of rows that have their own sums."""
        sizes = [len(self.support)] if self.class_sizes is None else self.class_sizes
        return [0, *np.cumsum(sizes).tolist()]

    def _expansion(self, is_bulk: bool) -> Expansion:
        if is_bulk not in self._expansions:
            coef = as_dense(self.coef).reshape(-1, len(self.support))
            expansion = Expansion.for_new_rows(*self.prepare(is_bulk), coef, self.bounds)
            self._expansions[is_bulk] = expansion
        return self._expansions[is_bulk]

    def screen(self, is_bulk: bool) -> Screen | None:
        if is_bulk not in self._screens:
            (kernel, points), coef = self.prepare(is_bulk), as_dense(self.coef)
            self._screens[is_bulk] = Screen.of(kernel, points, coef, self.intercept, self.bounds)
        return self._screens[is_bulk]

    @cached_property
    def _times_weights(self) -> Callable[[Table], Array]:
        weights = self.weights
        assert weights is not None
        if isinstance(weights, np.ndarray):
            columns = np.ascontiguousarray(weights.T)
            return lambda chunk: chunk @ columns
        used = UsedColumns(weights.indices, weights.shape[1])
        compact = used.compact(weights).T
        factor = compact.toarray() if 16 * weights.nnz > np.prod(compact.shape) else compact.tocsr()
        return lambda chunk: as_dense(used.compact(as_sparse(chunk)) @ factor)

    def scores(self, chunk: Table, is_bulk: bool = False) -> Array:
        """Scores of shape (outputs, rows) for a chunk of checked rows."""
        shape = *self.intercept.shape, chunk.shape[0]
        if self.weights is not None:
            scores = np.ascontiguousarray(self._times_weights(chunk).T).reshape(shape)
        elif not len(self.support):
            scores = np.zeros(shape)
        else:
            expansion = self._expansion(is_bulk)
            sums = expansion.at(expansion.kernel.embed(chunk))
            scores = pair_scores(sums.reshape(len(sums), *self.coef.shape[:-1], shape[-1]))
        return scores + self.intercept[..., None]

    def blank(self, n_rows: int, finish: Finish) -> Array:
        """An unfilled array with the shape and type of the result for `n_rows` rows."""
        example = finish(np.zeros((*self.intercept.shape, 1)))
        return np.empty((n_rows, *example.shape[1:]), example.dtype)

    def __call__(self, X: Table, finish: Finish) -> Array:
        """`finish` of the scores, chunk by chunk, so that only the result is ever whole."""
        n_rows, kind = X.shape[0], type(self.function)
        n_support = len(self.support) if self.weights is None else 0
        is_bulk = n_rows >= hardware.COMPILED_ROWS and n_rows * n_support > hardware.COMPILED_VALUES
        vote = finish if isinstance(finish, Vote) else None
        repays = (n_rows - _SCREEN_ROWS) * n_support > _SCREEN_VALUES
        screen = self.screen(is_bulk) if vote and repays else None

        def of_chunk(chunk: Table) -> Array:
            check_values(kind, chunk)
            if not (vote and screen):
                return finish(self.scores(chunk, is_bulk))
            # Float64 scores only for the rows that need them.
            winners = screen.winners(chunk, len(vote.classes))
            labels, in_doubt = vote.classes[winners], np.flatnonzero(winners == IN_DOUBT)
            if len(in_doubt):
                labels[in_doubt] = vote(self.scores(chunk[in_doubt], is_bulk))
            return labels

        if n_rows == 1:
            return of_chunk(X)
        expansion = screen.expansion if screen else self._expansion(is_bulk) if n_support else None
        parts, cost = self._chunks(X, expansion)
        if len(parts) == 1:
            return np.ascontiguousarray(of_chunk(X))
        result, thread_safe = self.blank(n_rows, finish), not kind.takes_objects
        parallel_map(
            lambda part: np.copyto(result[part], of_chunk(X[part])), parts, cost, thread_safe
        )
        return result

    def _chunks(self, X: Table, expansion: Expansion | None) -> tuple[list[slice], float]:
        """How to cut up `X`, and the cost of it all."""
        n_rows, n_outputs = X.shape[0], self.intercept.size
        # Rows take the form of the model's rows, which may be the wider one.
        width = max(row_width(X), row_width(self.rows))
        step, cost = 2**14, (hardware.SCORE + hardware.STREAM * width) * n_outputs
        if expansion:
            step = expansion.chunk_rows
            cost = len(self.support) * expansion.kernel.cost + hardware.SCORE * n_outputs
        step = min(step, int(2 * hardware.PIECE_BYTES / 8 / (4 * n_outputs + width)) + 1)

        # As few chunks as give every thread the same work.
        n_threads = thread_count(n_rows * cost)
        n_chunks = n_threads * ceil(n_rows / (n_threads * step))
        return slices(n_rows, min(step, max(ceil(n_rows / n_chunks), 256))), n_rows * cost


def stacked(predictors: list[Predictor]) -> Predictor:
    """One predictor on the union of their rows, with a leading axis for the models."""
    first = predictors[0]
    intercept = np.array([p.intercept for p in predictors])
    if first.weights is not None:
        weights = stack_rows([p.weights for p in predictors])
        return replace(first, weights=weights, intercept=intercept)
    support = np.concatenate([p.support for p in predictors])
    groups = np.concatenate(
        [np.repeat(np.arange(len(p.bounds) - 1), np.diff(p.bounds)) for p in predictors]
    )
    _, origins, places = np.unique(
        groups * (support.max(initial=0) + 1) + support, return_index=True, return_inverse=True
    )
    coef = np.zeros((len(predictors), first.coef.shape[0], len(origins)))
    rows, start = [], 0
    for own, predictor in zip(coef, predictors, strict=True):
        stop = start + len(predictor.support)
        own[:, places[start:stop]] = as_dense(predictor.coef)
        if not first.function.is_pairwise:
            rows.append(
                predictor.rows[np.sort(origins[(start <= origins) & (origins < stop)]) - start]
            )
        start = stop
    sizes = None
    if first.class_sizes is not None:
        sizes = np.bincount(groups[origins], minlength=len(first.class_sizes))
    union = stack_rows(rows)[origins.argsort().argsort()] if rows else first.rows
    return Predictor(first.function, union, support[origins], coef, intercept, sizes)
