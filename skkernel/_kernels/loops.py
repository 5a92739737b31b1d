"""The compiled loop: sums of terms, their profile and its product, in one pass.

The right side of a tile comes in *panels* of shape (features, lanes), a vector wide. Four
left rows at a time meet a panel, and keep their sums in registers. A *block* of their values
stays in the L1 cache until it is written out or multiplied.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from skkernel._kernels.formulas import Constants, Formula
from skkernel._runtime.hardware import TILE_VALUES
from skkernel._runtime.jit import helper, jit
from skkernel._runtime.simd import compilable, load, store, total, zeros
from skkernel._typing import Array

#: The left rows in a block. A multiple of four.
BLOCK = 48
_RUN_BYTES = TILE_VALUES

_compilable = cache(compilable)


class Loops(NamedTuple):
    write: Callable[..., None]
    expand: Callable[..., None]


@cache
def loops(formula: type[Formula], skips_zeros: bool) -> Loops:
    """Each compiles on its first call.

    If they skip zeros, a row of `left` has its non-zeros first. The same row of `columns`
    says where those stood, and ends in their count.
    """
    term, profile = _compilable(formula.term), _compilable(formula.profile)
    variant = formula.__name__ + "SkippingZeros" * skips_zeros

    @partial(helper, variant=variant, reassociates=False)
    def fill(
        left: Array, columns: Array, start: int, stop: int, panel: Array, c: Constants, block: Array
    ) -> None:
        for i in range(start, stop, 4):
            # Past the end, the last row is taken again.
            j, k, m = min(i + 1, stop - 1), min(i + 2, stop - 1), min(i + 3, stop - 1)
            si = sj = sk = sm = zeros(panel)
            if skips_zeros:
                for f in range(max(columns[i, -1], columns[j, -1], columns[k, -1], columns[m, -1])):
                    si += term(left[i, f], load(panel, (columns[i, f], 0)))
                    sj += term(left[j, f], load(panel, (columns[j, f], 0)))
                    sk += term(left[k, f], load(panel, (columns[k, f], 0)))
                    sm += term(left[m, f], load(panel, (columns[m, f], 0)))
            else:
                for f in range(len(panel)):
                    v = load(panel, (f, 0))
                    si, sj = si + term(left[i, f], v), sj + term(left[j, f], v)
                    sk, sm = sk + term(left[k, f], v), sm + term(left[m, f], v)
            store(block, (i - start, 0), si)
            store(block, (i - start + 1, 0), sj)
            store(block, (i - start + 2, 0), sk)
            store(block, (i - start + 3, 0), sm)
        right_norm = load(panel, (max(len(panel) - 2, 0), 0))
        for i in range(stop - start):
            store(block, (i, 0), profile(load(block, (i, 0)), left[start + i, -1], right_norm, c))

    def write(
        left: Array,
        columns: Array,
        bounds: Array,
        panels: Array,
        c: Constants,
        block: Array,
        out: Array,
        first: int,
        last: int,
    ) -> None:
        """`out[:, first:last]` gets the values of each group of left rows at its own panels."""
        lanes = block.shape[1]
        for group in range(len(bounds) - 1):
            for start in range(bounds[group], bounds[group + 1], BLOCK):
                stop = min(start + BLOCK, bounds[group + 1])
                for p in range(panels.shape[1]):
                    column = first + p * lanes
                    fill(left, columns, start, stop, panels[group, p], c, block)
                    for i in range(start, stop):
                        if column + lanes <= last:
                            store(out, (i, column), load(block, (i - start, 0)))
                        else:
                            for lane in range(last - column):
                                out[i, column + lane] = block[i - start, lane]

    def expand(
        left: Array,
        columns: Array,
        bounds: Array,
        panels: Array,
        c: Constants,
        blocks: Array,
        coef: Array,
        sums: Array,
        right_coef: Array,
        mirrored: Array,
    ) -> None:
        """Add `coef @ tile` to each group's `sums`, and write `right_coef @ tile.T`.

        The second needs one of the `blocks` for each panel, and the first only one in all.
        """
        # A run of panels stays in the L2 cache while all the left rows pass it.
        run = len(panels) if len(right_coef) else _RUN_BYTES // panels.strides[0] + 1
        for first in range(0, len(panels), run):
            for group in range(len(bounds) - 1):
                for start in range(bounds[group], bounds[group + 1], BLOCK):
                    stop = min(start + BLOCK, bounds[group + 1])
                    for p in range(first, min(first + run, len(panels))):
                        block = blocks[p if len(right_coef) else 0]
                        fill(left, columns, start, stop, panels[p], c, block)
                        _add_combinations(coef, start, stop, block, sums[group], p * block.shape[1])
                    _write_mirrored(right_coef, start, stop, blocks, mirrored)

    return Loops(jit(write, variant), jit(expand, variant))


@helper
def _add_combinations(
    coef: Array, start: int, stop: int, block: Array, sums: Array, column: int
) -> None:
    """`sums[:, column:] += coef[:, start:stop] @ block`, four outputs at a time."""
    n_in_fours = len(coef) // 4 * 4
    for o in range(0, n_in_fours, 4):
        s0 = s1 = s2 = s3 = zeros(block)
        for i in range(start, stop):
            v = load(block, (i - start, 0))
            s0, s1 = s0 + coef[o, i] * v, s1 + coef[o + 1, i] * v
            s2, s3 = s2 + coef[o + 2, i] * v, s3 + coef[o + 3, i] * v
        store(sums, (o, column), load(sums, (o, column)) + s0)
        store(sums, (o + 1, column), load(sums, (o + 1, column)) + s1)
        store(sums, (o + 2, column), load(sums, (o + 2, column)) + s2)
        store(sums, (o + 3, column), load(sums, (o + 3, column)) + s3)
    for o in range(n_in_fours, len(coef)):
        s = zeros(block)
        for i in range(start, stop):
            s += coef[o, i] * load(block, (i - start, 0))
        store(sums, (o, column), load(sums, (o, column)) + s)


@helper
def _write_mirrored(coef: Array, start: int, stop: int, blocks: Array, sums: Array) -> None:
    """`sums[:, start:stop] = coef @ hstack(blocks).T`, four rows at a time."""
    for i in range(0, stop - start if len(coef) else 0, 4):
        for o in range(len(coef)):
            s0 = s1 = s2 = s3 = zeros(coef)
            for p in range(len(blocks)):
                v = load(coef, (o, p * blocks.shape[2]))
                s0, s1 = s0 + v * load(blocks, (p, i, 0)), s1 + v * load(blocks, (p, i + 1, 0))
                s2, s3 = s2 + v * load(blocks, (p, i + 2, 0)), s3 + v * load(blocks, (p, i + 3, 0))
            sums[o, start + i], sums[o, start + i + 1] = total(s0), total(s1)
            sums[o, start + i + 2], sums[o, start + i + 3] = total(s2), total(s3)
