"""Dense with a tile of the result in vector registers.

A guard in the inner loop would cost more than the work that it saves. So the tiles are whole: they run past the end of
a ragged operand, read its last row again there, and the result leaves those sums out.
"""

import math
from collections.abc import Callable
from functools import partial

from crosswarp import te
from crosswarp.ops.contraction.problem import OVERLAPS, Dense, is_transposed
from crosswarp.ops.fusion import Template
from crosswarp.ops.schedules.elementwise import bind_flat, vectorize_inner
from crosswarp.ops.schedules.machine import block_threads, has_wide_vectors, known, power_of_two_above, vector_lanes
from crosswarp.target.target import Target
from crosswarp.tir.construct import ceildiv
from crosswarp.tir.dtype import FLOAT32, INT32
from crosswarp.tir.expr import Expr
from crosswarp.tune.space import Config

_LARGE = 1024
"""The size to plan for where one is symbolic."""
_ROWS_AT_ONCE, _MOST_STEPS = 8, 9
_EXACT_RUN = 256
"""So many products of two bytes add up to less than 2**24, so float32 holds every partial sum."""

Element = Callable[[list[Expr], Expr, Expr], Expr]
"""Of an operand, from the batch, the row and the position in the row."""


def _whole_tiles(extent: Expr, tile: int) -> Expr:
    return ceildiv(extent, tile) * tile


def _row(dense: Dense, operand: te.Tensor, batch: list[Expr], row: Expr, k: Expr) -> Expr:
    return dense.element(operand, batch, te.min(row, operand.shape[-2] - 1), k)


def _spread(stage: te.Stage, tiles: te.IterVar, target: Target) -> te.IterVar:
    """Shares out the tiles, and gives the loop that has one. Some drivers make their vectors out of threads."""
    if has_wide_vectors(target):
        stage.parallel(tiles)
        return tiles
    return bind_flat(stage, tiles, block_threads(target, target.capabilities.thread_warp_size))


def _in_registers(stage: te.Stage, *vector: te.IterVar) -> None:
    for axis in stage.leaf_iter_vars:
        if any(axis is lanes for lanes in vector):
            stage.vectorize(axis)
        elif not axis.reduces:
            stage.unroll(axis)


def _has_many_registers(target: Target) -> bool:
    """AVX-512 has 32, which hold 24 vectors of sums beside the operands. Narrower machines have 16, which hold 12."""
    return target.capabilities.vector_bytes >= 64


def _even_part(size: int, most: int) -> int:
    """The size of the fewest equal parts of at most `most`, so that the last is not nearly empty."""
    return -(-size // -(-size // most)) if size > 0 else 1


def _dividing_part(size: int, most: int) -> int:
    """A height that divides the size, if one is near `most`: rows that are not clamped share one address register."""
    dividing = (height for height in range(most, 3, -1) if size % height == 0 and 3 * height >= 2 * most)
    return next(dividing, _even_part(size, most))


def _tile(rows: Expr, target: Target, pack_x: bool, has_cheap_clamps: bool) -> tuple[int, int]:
    """The most vectors across a tile, and its height."""
    tall_size = known(rows, _LARGE)
    if not has_wide_vectors(target):
        return 4, _even_part(tall_size, 8)
    has_many, is_c = _has_many_registers(target), not target.kind.language.has_threads
    vectors, tallest = 4 if has_many else 2, 6 if has_many or is_c else 5  # PoCL spills one of 12 sums.
    if tall_size <= 2:
        vectors *= 2
    # Shorter tiles cost more than clamps do in the host's C, and where the result is transposed a vector at a time.
    if is_c or has_cheap_clamps or (has_many and pack_x):
        return vectors, _even_part(tall_size, tallest)
    height = _dividing_part(tall_size, tallest)
    is_clamped = known(rows, -1) < 0 or tall_size % (height * _tiles_a_block(tall_size // height))
    # PoCL works out the addresses of four clamped rows or more as a vector, in each step, which few sums cannot hide.
    return (4, 2) if is_clamped and not has_many else (vectors, height)


def _steps_at_once(wide: te.Tensor, target: Target) -> int:
    """A window's steps, unrolled, need no division for their addresses. A tile of many registers hides those."""
    if not has_wide_vectors(target) or _has_many_registers(target):
        return 1
    *rest, last = (known(size, 1) for size in wide.op.attrs.get(OVERLAPS, [1]))
    return next(steps for steps in (math.prod(rest) * last, last, 1) if 0 < steps <= _MOST_STEPS)


def _tiles_a_block(tiles: int) -> int:
    """Eight, unless the last block would then add much work that is thrown away."""
    return next((count for count in (8, 7, 9, 6, 10, 5, 11, 4, 3, 2) if -tiles % count * 50 <= tiles), 1)


def _operand_to_pack(dense: Dense, lanes: int) -> str:
    """Packing costs a transposition unless the operand is a transposed view, and packing `x` one of the result too."""
    rows, columns = known(dense.rows, _LARGE), known(dense.columns, _LARGE)
    if columns < lanes < rows:
        return "x"
    return "x" if 2 * lanes <= rows < columns and not is_transposed(dense.w) else "w"


def _fill_panels(stage: te.Stage, from_vectors: bool, lanes: int, target: Target) -> None:
    *outer, depth, lane = stage.op.axis
    chunk, depth = stage.split(depth, 256 if has_wide_vectors(target) else 4)
    if has_wide_vectors(target) and not from_vectors:
        # Rows a power of two apart share one set of the cache, so only a few are read side by side.
        group, lane = stage.split(lane, min(lanes, _ROWS_AT_ONCE))
        stage.reorder(group, depth)
    stage.vectorize(lane)
    _spread(stage, stage.fuse(*outer, chunk), target)


def _sums_in_floats(dense: Dense, target: Target) -> bool:
    """A CPU multiplies and adds floats in one instruction, and 32-bit integers in two slower ones."""
    widens_bytes = dense.x.dtype.is_integer and dense.x.dtype.bits == 8 and dense.dtype.is_integer
    return widens_bytes and dense.dtype.bits == 32 and known(dense.depth, 0) > 0 and has_wide_vectors(target)


def _in_exact_runs(
    dense: Dense, shape: tuple[Expr, ...], tall: Element, wide: Element
) -> tuple[te.Tensor, te.Tensor, te.Tensor]:
    """The tall operand as runs of floats, the sums of products over each run, and their totals as integers."""
    depth = known(dense.depth, 0)
    length = _even_part(depth, _EXACT_RUN)
    count = -(-depth // length)

    def converted(*position: Expr) -> Expr:
        *batch, i, number, step = position
        k = number * length + step
        return te.if_then_else(k < depth, tall(batch, i, k).astype(FLOAT32), 0)

    runs = te.compute((*shape[:-1], count, length), converted, name="runs")
    step, run = te.reduce_axis((0, length), name="k"), te.reduce_axis((0, count), name="run")

    def part(*position: Expr) -> Expr:
        *batch, number, i, j = position
        k = number * length + step
        term: Expr = runs(*batch, i, number, step) * wide(batch, j, te.min(k, depth - 1))
        return te.sum(term, axis=step)

    parts = te.compute((*shape[:-2], count, *shape[-2:]), part, name="parts")

    def total(*at: Expr) -> Expr:
        whole: Expr = parts(*at[:-2], run, *at[-2:]).astype(INT32)
        return te.sum(whole.astype(dense.dtype), axis=run)

    return runs, parts, te.compute(shape, total, name="sums")


def packed(dense: Dense, target: Target, config: Config) -> te.Tensor:
    """Copies one operand into panels whose rows are vectors, and multiplies those by single elements of the other."""
    lanes = vector_lanes(target, dense.dtype)
    rows, columns = known(dense.rows, _LARGE), known(dense.columns, _LARGE)
    pack_x = config.knob("pack", ("x", "w"), _operand_to_pack(dense, lanes)) == "x"
    wide, tall = (dense.x, dense.w) if pack_x else (dense.w, dense.x)
    wide_size, tall_size = (rows, columns) if pack_x else (columns, rows)
    on_cpu = has_wide_vectors(target)
    in_floats, steps = _sums_in_floats(dense, target), _steps_at_once(wide, target)
    most_vectors, fallback = _tile(tall.shape[-2], target, pack_x, in_floats or steps > 1)
    vectors = config.knob("vectors", (1, 2, 3, 4, 6, 8), max(min(most_vectors, -(-wide_size // lanes)), 1))
    height = config.knob("height", (1, 2, 3, 4, 5, 6, 7, 8, 12, 16), fallback)
    tiles = _tiles_a_block(max(-(-tall_size // height), 1)) if on_cpu else 1
    stack = height * config.knob("tiles_a_block", (1, 2, 4, 8, 16), tiles)
    width = vectors * lanes
    # An operand that already lies as its panels would is read in place, unless many tiles go through it.
    fits = is_transposed(wide) and known(wide.shape[-2], 1) % width == 0
    is_small = tall_size <= 32 * height and wide_size <= 4 * width
    in_place = fits and config.knob("in_place", (False, True), is_small or OVERLAPS in wide.op.attrs)

    def panel(*position: Expr) -> Expr:
        *batch, number, k, lane = position
        return _row(dense, wide, batch, number * width + lane, k).astype(FLOAT32 if in_floats else dense.dtype)

    panels: te.Tensor = te.compute(
        (*wide.shape[:-2], ceildiv(wide.shape[-2], width), dense.depth, width), panel, name="panels"
    )
    k = te.reduce_axis((0, dense.depth), name="k")

    def from_panel(batch: list[Expr], j: Expr, k: Expr) -> Expr:
        return panels(*batch[: wide.ndim - 2], j // width, k, j % width)

    def total(*position: Expr) -> Expr:
        *batch, i, j = position
        return te.sum(_row(dense, tall, batch, i, k.var) * from_panel(batch, j, k.var), axis=k)

    shape = (*dense.batch, _whole_tiles(tall.shape[-2], stack), _whole_tiles(wide.shape[-2], width))
    *in_runs, sums = (
        _in_exact_runs(dense, shape, partial(_row, dense, tall), from_panel)
        if in_floats
        else [te.compute(shape, total, name="sums")]
    )

    def apply(s: te.Schedule, out: te.Tensor) -> None:
        if in_place:
            s[panels].compute_inline()
        else:
            _fill_panels(s[panels], is_transposed(wide), lanes, target)

        stage = s[out]
        *batch, row, column = stage.op.axis
        rows, columns, _, column = stage.tile(row, column, *((width, stack) if pack_x else (stack, width)))
        # Blocks that run one after another share a panel, which stays in the cache.
        order = (rows, columns) if pack_x else (columns, rows)
        stage.reorder(*order)
        stage.vectorize(stage.split(column, min(lanes, power_of_two_above(stack)) if pack_x else lanes)[1])
        registers = in_runs[-1] if in_floats else s.cache_write(sums, "local")
        s[sums].compute_at(stage, _spread(stage, stage.fuse(*batch, *order), target))

        # The tiles leave their registers through this stage, so the ragged edge above never indexes a register.
        stage = s[sums]
        *_, row, column = stage.op.axis
        tile, row = stage.split(row, height)
        # GCC keeps a vector that is wider than a register in memory. PoCL streams a lone row faster in its widest.
        at_once = width if height == 1 and target.kind.language.has_threads else lanes
        vector, lane = stage.split(column, at_once)
        stage.unroll(row)
        stage.unroll(vector)
        stage.vectorize(lane)
        stage.reorder(tile, *stage.op.reduce_axis, row, vector, lane)
        if in_floats:
            (runs, _), (run,) = in_runs, stage.op.reduce_axis
            s[runs].compute_at(stage, run)
            s[registers].compute_at(stage, run)
            vectorize_inner(s[runs], runs.op.axis[-1], lanes)
        else:
            s[registers].compute_at(stage, tile)
        stage = s[registers]
        stage.reorder(*stage.op.reduce_axis, *stage.op.axis)
        if in_place and steps > 1:
            stage.unroll(stage.split(stage.op.reduce_axis[0], steps)[1])
        _in_registers(stage, stage.split(stage.op.axis[-1], at_once)[1])

    return dense.result(
        lambda *at: sums(*at[:-2], at[-1], at[-2]) if pack_x else sums(*at), Template([panels, *in_runs, sums], apply)
    )


def unpacked(dense: Dense, target: Target, config: Config) -> te.Tensor:
    """Multiplies rows of both operands a vector at a time, and adds up each vector's lanes at the end."""
    lanes = vector_lanes(target, dense.dtype)
    height = config.knob(
        "height", (1, 2, 3, 4), max(min(4 if _has_many_registers(target) else 2, known(dense.rows, 4)), 1)
    )
    width = config.knob("width", (1, 2, 4, 5, 6, 8), max(min(4, known(dense.columns, _LARGE)), 1))
    stack = width * config.knob("tiles_a_block", (1, 2, 4, 8, 16), 4 if has_wide_vectors(target) else 1)
    shape = (*dense.batch, _whole_tiles(dense.rows, height), _whole_tiles(dense.columns, stack))
    whole = dense.depth // lanes

    def term(position: tuple[Expr, ...], k: Expr) -> Expr:
        *batch, i, j = position
        return _row(dense, dense.x, batch, i, k) * _row(dense, dense.w, batch, j, k)

    step = te.reduce_axis((0, whole), name="step")
    by_lane = te.compute(
        (*shape, lanes), lambda *at: te.sum(term(at[:-1], step * lanes + at[-1]), axis=step), "by_lane"
    )
    lane = te.reduce_axis((0, lanes), name="lane")
    parts: list[te.Tensor] = [te.compute(shape, lambda *at: te.sum(by_lane(*at, lane), axis=lane), name="sums")]
    if known(dense.depth, 1) % lanes or lanes == 1:
        k = te.reduce_axis((whole * lanes, dense.depth), name="k")
        parts.append(te.compute(shape, lambda *at: te.sum(term(at, k.var), axis=k), name="tail"))

    def apply(s: te.Schedule, out: te.Tensor) -> None:
        stage = s[out]
        *batch, row, column = stage.op.axis
        rows, columns, _, _ = stage.tile(row, column, height, stack)
        stage.reorder(columns, rows)
        block = _spread(stage, stage.fuse(*batch, columns, rows), target)
        for part in parts:
            s[part].compute_at(stage, block)
        stage = s[parts[0]]
        *_, row, column = stage.op.axis
        tile, column = stage.split(column, width)
        stage.reorder(tile, row)
        for axis in (row, column, *stage.op.reduce_axis):
            stage.unroll(axis)
        s[by_lane].compute_at(stage, tile)
        stage = s[by_lane]
        stage.reorder(*stage.op.reduce_axis, *stage.op.axis)
        _in_registers(stage, stage.op.axis[-1])

    def total(*at: Expr) -> Expr:
        return parts[0](*at) + parts[1](*at) if len(parts) > 1 else parts[0](*at)

    return dense.result(total, Template([by_lane, *parts], apply))
