"""Dense on matrix units: a block fetches tiles into shared memory, and multiplies them with one statement."""

import math
from collections.abc import Sequence

from crosswarp import te, tir
from crosswarp.ops.contraction.gpu import shared_tiles
from crosswarp.ops.contraction.problem import Dense, is_transposed
from crosswarp.ops.fusion import Template
from crosswarp.ops.schedules.cost import planned
from crosswarp.ops.schedules.machine import block_threads, known
from crosswarp.ops.shapes import Position, define
from crosswarp.target.matrix_units import TOTAL_TYPES, usable_units
from crosswarp.target.target import Target
from crosswarp.tir.construct import all_of, ceildiv, if_then_else
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import Expr
from crosswarp.tir.ir_builder import BufferView
from crosswarp.tune.space import Config

_SIDES = (16, 32, 64)
_STEP_BYTES = (16, 32, 64, 128)
_PADDING = 16
"""Bytes after each row of a tile. Rows stay aligned as Vulkan wants them, and start in different banks."""


def _takes(dense: Dense) -> bool:
    """Floats are added up in float32, even for a result of the operands' type."""
    if min(known(dense.rows, 2), known(dense.columns, 2)) < 2:  # Its tile would shrink to one row.
        return False
    total = TOTAL_TYPES.get(dense.x.dtype)
    return total is not None and (dense.dtype is total or (total.is_float and dense.dtype is dense.x.dtype))


def has_units(dense: Dense, target: Target) -> bool:
    return _takes(dense) and _least_tile(dense, target) is not None


def _least_tile(dense: Dense, target: Target) -> tuple[int, int] | None:
    """The side and the step that the device's first unit for these operands divides, if it has room for them."""
    dtype, room = dense.x.dtype, target.capabilities.max_shared_memory_per_block
    steps = [nbytes // dtype.nbytes for nbytes in _STEP_BYTES]
    units = [unit for unit in usable_units(target.capabilities) if unit.dtype == dtype]
    tiles = (
        (side, step)
        for unit in units * bool(target.kind.language.matrices)
        for side in _SIDES
        for step in steps
        if not (side % unit.rows or side % unit.columns or step % unit.depth)
    )
    return next((tile for tile in tiles if _shared_bytes(dtype, *tile) <= room), None)


def _shared_bytes(dtype: DType, side: int, step: int) -> int:
    return side * (side * TOTAL_TYPES[dtype].nbytes + 2 * step * dtype.nbytes + 3 * _PADDING)


def _tile(dense: Dense, target: Target, config: Config) -> tuple[int, int]:
    """By default the larger tile, if that leaves a block for each core. No GPU has been timed with these."""
    dtype, limits = dense.x.dtype, target.capabilities
    least_side, least_step = _least_tile(dense, target) or (_SIDES[0], _STEP_BYTES[0] // dtype.nbytes)
    blocks = planned([*dense.batch, ceildiv(dense.rows, 64), ceildiv(dense.columns, 64)])
    usual = max(least_side, 64 if blocks >= limits.max_resident_blocks else 32), max(least_step, 64 // dtype.nbytes)
    side, step = next(
        (
            tile
            for tile in (usual, (max(least_side, 32), usual[1]))
            if _shared_bytes(dtype, *tile) <= limits.max_shared_memory_per_block
        ),
        (least_side, least_step),
    )
    steps = [each for nbytes in _STEP_BYTES if (each := nbytes // dtype.nbytes) >= least_step]
    return config.knob("side", [each for each in _SIDES if each >= least_side], side), config.knob("step", steps, step)


def _padded(operand: te.Tensor, name: str, side: int, step: int) -> te.Tensor:
    """With zeros up to whole tiles, since a matrix unit takes no part of one."""
    *batch, rows, depth = operand.shape

    def element(at: Position) -> Expr:
        edges = zip(at[-2:], (rows, depth), (side, step), strict=True)
        inside = all_of(index < extent for index, extent, size in edges if known(extent, 1) % size)
        return if_then_else(inside, operand(*at), 0)

    return define(name, (*batch, ceildiv(rows, side) * side, ceildiv(depth, step) * step), element)


def _tile_product(dtype: DType, side: int, step: int, thread: Expr, threads: int) -> te.TensorIntrin:
    x, w = (te.placeholder((side, step), dtype, name) for name in "xw")
    k, total = te.reduce_axis((0, step), name="k"), TOTAL_TYPES[dtype]
    z = te.compute((side, side), lambda i, j: te.sum(x(i, k).astype(total) * w(j, k).astype(total), axis=k), name="z")

    def statements(ins: list[BufferView], outs: list[BufferView]) -> tuple[None, tir.Stmt, tir.Stmt]:
        ib, (sums,) = tir.ir_builder.create(), outs
        with ib.for_range(0, side * side // threads, "turn") as turn:
            ib.emit(sums.vstore(((turn * threads + thread) // side, (turn * threads + thread) % side), 0))
        a, b = (operand.window((side, step)) for operand in ins)
        return None, ib.get(), tir.multiply_accumulate(sums.window((side, side)), a, b, transpose_b=True)

    return te.decl_tensor_intrin(z.op, statements, name="multiply_accumulate", by_block=True)


def _pad_rows(stage: te.Stage, dtype: DType) -> None:
    padding = _PADDING // dtype.nbytes
    stage.set_scope("shared")
    stage.storage_align(stage.op.axis[-2], 2 * padding, padding)


def matrix_tiles(dense: Dense, target: Target, config: Config) -> te.Tensor:
    """What no unit multiplies gets the ordinary shared tiles."""
    if not _takes(dense):
        return shared_tiles(dense, target, config)
    (side, step), dtype, total = _tile(dense, target, config), dense.x.dtype, TOTAL_TYPES[dense.x.dtype]
    threads = block_threads(target, config.knob("threads", (64, 128, 256), 128))
    tiles = _padded(dense.x, "x.shared", side, step), _padded(dense.w, "w.shared", side, step)
    along = te.reduce_axis((0, tiles[0].shape[-1]), name="k")

    def sum_at(*at: Expr) -> Expr:
        x, w = (tile(*at[: tile.ndim - 2], row, along) for tile, row in zip(tiles, at[-2:], strict=True))
        return te.sum(x.astype(total) * w.astype(total), axis=along)

    product = te.compute((*dense.batch, *(tile.shape[-2] for tile in tiles)), sum_at, name="product")

    def apply(s: te.Schedule, out: te.Tensor) -> None:
        thread = te.thread_axis("threadIdx.x")

        def share_out(stage: te.Stage, axes: Sequence[te.IterVar]) -> None:
            stage.bind(stage.split(stage.fuse(*axes), threads)[1], thread)

        *batch, row, column = s[out].op.axis
        if batch:
            s[out].bind(s[out].fuse(*batch), te.thread_axis("blockIdx.z"))
        down, across, *inner = s[out].tile(row, column, side, side)
        s[out].bind(down, te.thread_axis("blockIdx.y"))
        s[out].bind(across, te.thread_axis("blockIdx.x"))
        share_out(s[out], inner)

        sums = s[product]
        sums.compute_at(s[out], across)
        _pad_rows(sums, total)
        turn, k = sums.split(along, step)
        sums.reorder(turn, *sums.op.axis, k)
        sums.tensorize(sums.op.axis[-2], _tile_product(dtype, side, step, thread.var, threads))

        for operand, stage in zip((dense.x, dense.w), (s[tile] for tile in tiles), strict=True):
            stage.compute_at(sums, turn)
            _pad_rows(stage, dtype)
            *batch, row, depth = stage.op.axis
            if is_transposed(operand):  # Neighbouring threads take neighbours in the operand's memory.
                stage.reorder(depth, row)
                share_out(stage, [*batch, depth, row])
            else:
                depth, word = stage.split(depth, math.gcd(4 // dtype.nbytes, known(dense.depth, 1)))
                stage.vectorize(word)
                share_out(stage, [*batch, row, depth])

    return dense.result(product, Template([*tiles, product], apply))
