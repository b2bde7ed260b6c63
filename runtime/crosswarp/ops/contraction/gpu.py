"""Dense with many threads: an allreduce for each output, or tiles in shared memory."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from crosswarp import te, tir
from crosswarp.ops.contraction.problem import Dense, is_transposed
from crosswarp.ops.fusion import Template
from crosswarp.ops.schedules.cost import is_symbolic, planned
from crosswarp.ops.schedules.elementwise import bind_flat
from crosswarp.ops.schedules.machine import block_threads, known
from crosswarp.ops.shapes import define
from crosswarp.target.target import Target
from crosswarp.tir.construct import ceildiv
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import Expr
from crosswarp.tir.ir_builder import BufferView
from crosswarp.tune.space import Config

_BANKS = 32


def thread_per_output(dense: Dense, target: Target, config: Config) -> te.Tensor:
    threads = block_threads(target, config.knob("threads", (32, 64, 128, 256), 64))
    product = dense.product()

    def apply(s: te.Schedule, out: te.Tensor) -> None:
        s[product].compute_at(s[out], bind_flat(s[out], s[out].fuse(*s[out].op.axis), threads))

    return dense.result(product, Template([product], apply))


def block_per_output(dense: Dense, target: Target, config: Config) -> te.Tensor:
    threads = block_threads(target, config.knob("threads", (16, 32, 64, 128, 256), 64))
    product = dense.product()

    def apply(s: te.Schedule, out: te.Tensor) -> None:
        *outer, column = s[out].op.axis
        s[out].bind(s[out].fuse(*outer), te.thread_axis("blockIdx.y"))
        s[out].bind(column, te.thread_axis("blockIdx.x"))
        partial = s.rfactor(product, s[product].split(s[product].op.reduce_axis[0], threads)[1])
        (across,) = s[product].op.reduce_axis
        thread = te.thread_axis("threadIdx.x")
        s[product].bind(across, thread)
        s[product].compute_at(s[out], column)
        s[partial].compute_at(s[product], across)
        s[out].set_store_predicate(thread.var.equal(0))

    return dense.result(product, Template([product], apply))


class _Defaults(NamedTuple):
    rows: tuple[int, int, int]
    columns: tuple[int, int, int]
    """Virtual threads, threads, and a thread's own elements."""
    step: int
    lanes: int
    double_buffer: bool


def _fastest(dense: Dense, target: Target) -> _Defaults:
    """Measured on an H100. Many sums for a thread are fastest, but only if that leaves a block for each core."""
    sizes = [*dense.batch, ceildiv(dense.rows, 64), ceildiv(dense.columns, 64)]
    if is_symbolic(sizes) or block_threads(target, 64) < 64:
        side = 1 << math.isqrt(block_threads(target, 256)).bit_length() - 1
        return _Defaults((2, side, 2), (2, side, 2), 8, 2, True)
    if planned(sizes) >= target.capabilities.max_resident_blocks:
        return _Defaults((2, 8, 4), (2, 8, 4), 16, 4, False)
    return _Defaults((1, 8, 2), (1, 8, 4), 32, 4, True)


def _defaults(dense: Dense, target: Target) -> _Defaults:
    """The fastest, with as long a step as shared memory has room for."""
    tile = _fastest(dense, target)
    while tile.step > 2 and _shared_bytes(dense, tile) > target.capabilities.max_shared_memory_per_block:
        tile = tile._replace(step=tile.step // 2, lanes=min(tile.lanes, tile.step // 2))
    return tile


def _shared_bytes(dense: Dense, tile: _Defaults) -> int:
    total = 0
    for operand, sizes in ((dense.x, tile.rows), (dense.w, tile.columns)):
        factor, offset = _alignment(operand.dtype, tile.step)
        length = math.prod(sizes)
        total += (length + (offset - length) % factor) * tile.step * operand.dtype.nbytes
    return 2 * total if tile.double_buffer else total


class _Tiling:
    """Splits rows and columns four ways each: over blocks, virtual threads, threads, and a thread's own elements."""

    def __init__(self, dense: Dense, target: Target, config: Config) -> None:
        self.defaults = defaults = _defaults(dense, target)
        factors = (1, 2, 4), (4, 8, 16, 32), (1, 2, 4)
        self._sizes = [
            config.split(name, factors, usual, lambda sizes: math.prod(sizes) <= 128, known(extent, 1 << 20))
            for name, extent, usual in (
                ("rows", dense.rows, defaults.rows),
                ("columns", dense.columns, defaults.columns),
            )
        ]
        self._threads = te.thread_axis("threadIdx.y"), te.thread_axis("threadIdx.x")

    def place(self, s: te.Schedule, out: te.Tensor, product: te.Tensor) -> None:
        stage = s[out]
        *batch, row, column = stage.op.axis
        if batch:
            stage.bind(stage.fuse(*batch), te.thread_axis("blockIdx.z"))
        parts = [_split(stage, axis, sizes) for axis, sizes in zip((row, column), self._sizes, strict=True)]
        stage.reorder(*(part for level in zip(*parts, strict=True) for part in level))
        for (block, virtual, thread, _), thread_axis, tag in zip(parts, self._threads, "yx", strict=True):
            stage.bind(block, te.thread_axis(f"blockIdx.{tag}"))
            stage.bind(virtual, te.thread_axis("vthread"))
            stage.bind(thread, thread_axis)
        stage.unroll(parts[0][3])
        # A thread's own columns are neighbours, so only as a vector do they make a coalesced store.
        (stage.unroll if known(out.shape[-1], 1) % self._sizes[1][2] else stage.vectorize)(parts[1][3])
        s[product].compute_at(stage, parts[1][2])

    def fetch_together(self, stage: te.Stage, order: Sequence[te.IterVar], lanes: int) -> None:
        """Threads take the elements in this order, which is the operand's."""
        *outer, last = order
        stage.reorder(*order)
        last, vector = stage.split(last, lanes)
        if lanes > 1:
            stage.vectorize(vector)
        _, *threads = _split(stage, stage.fuse(*outer, last), [sizes[1] for sizes in self._sizes])
        for axis, thread in zip(threads, self._threads, strict=True):
            stage.bind(axis, thread)
        stage.set_scope("shared")


def _split(stage: te.Stage, axis: te.IterVar, inner_extents: Sequence[int]) -> list[te.IterVar]:
    inner: list[te.IterVar] = []
    for extent in reversed(inner_extents):
        axis, part = stage.split(axis, extent)
        inner.insert(0, part)
    return [axis, *inner]


def _by_depth(dense: Dense, operand: te.Tensor, name: str, group: int = 1) -> te.Tensor:
    """`[..., k, row]`, or `[..., k / group, row, k % group]`: threads that differ in their row read other banks."""
    *batch, rows, _ = operand.shape
    if group == 1:
        return define(name, (*batch, dense.depth, rows), lambda at: operand(*at[:-2], at[-1], at[-2]))
    shape = (*batch, dense.depth // group, rows, te.const(group))
    return define(name, shape, lambda at: operand(*at[:-3], at[-2], at[-3] * group + at[-1]))


def _alignment(dtype: DType, steps: int) -> tuple[int, int]:
    """Spreads over the banks what a warp stores: `steps` places along the depth, for each of a few rows."""
    word = max(4 // dtype.nbytes, 1)
    return _BANKS * word, max(_BANKS // steps, 1) * word


def shared_tiles(dense: Dense, target: Target, config: Config) -> te.Tensor:
    tiling = _Tiling(dense, target, config)
    step = config.knob("step", (4, 8, 16, 32), tiling.defaults.step)
    lanes = config.knob("lanes", (1, 2, 4), tiling.defaults.lanes)
    overlap = config.knob("double_buffer", (False, True), tiling.defaults.double_buffer)
    tiles = _by_depth(dense, dense.x, "x.shared"), _by_depth(dense, dense.w, "w.shared")
    along = te.reduce_axis((0, dense.depth), name="k")

    def total(*at: Expr) -> Expr:
        x, w = (tile(*at[: tile.ndim - 2], along, row) for tile, row in zip(tiles, at[-2:], strict=True))
        return te.sum(x.astype(dense.dtype) * w.astype(dense.dtype), axis=along)

    product = te.compute((*dense.batch, dense.rows, dense.columns), total, name="product")

    def apply(s: te.Schedule, out: te.Tensor) -> None:
        tiling.place(s, out, product)
        stage = s[product]
        tile, k = stage.split(stage.op.reduce_axis[0], step)
        stage.reorder(tile, k, *stage.op.axis)
        for axis in (k, *stage.op.axis):
            stage.unroll(axis)
        for operand, shared in zip((dense.x, dense.w), tiles, strict=True):
            local = s.cache_read(shared, "local", [product])
            s[shared].compute_at(stage, tile)
            if overlap:
                s[shared].double_buffer()
            *batch, depth, row = s[shared].op.axis
            order, last = ((depth, row), -2) if is_transposed(operand) else ((row, depth), -1)
            tiling.fetch_together(s[shared], [*batch, *order], math.gcd(lanes, known(operand.shape[last], 1)))
            s[shared].storage_align(depth, *_alignment(operand.dtype, step))
            s[local].compute_at(stage, k)
            s[local].unroll(s[local].op.axis[-1])

    return dense.result(product, Template([*tiles, product], apply))


def _dot_product() -> te.TensorIntrin:
    x, y = (te.placeholder((4,), "int8", name) for name in "xy")
    k = te.reduce_axis((0, 4), name="k")
    z = te.compute((1,), lambda _: te.sum(x(k).astype("int32") * y(k).astype("int32"), axis=k), name="z")

    def instructions(ins: list[BufferView], outs: list[BufferView]) -> tuple[tir.Stmt, tir.Stmt, tir.Stmt]:
        (total,), (a, b) = outs, (operand.vload(0, "int8x4") for operand in ins)
        body, update = (total.vstore(0, tir.call("dot4", a, b, start)) for start in (0, total[0]))
        return body, total.vstore(0, 0), update

    return te.decl_tensor_intrin(z.op, instructions, name="dot4")


def takes_dot_products(dense: Dense) -> bool:
    return (dense.x.dtype, dense.dtype) == ("int8", "int32") and known(dense.depth, 1) % 4 == 0


def dot_products(dense: Dense, target: Target, config: Config) -> te.Tensor:
    tiling = _Tiling(dense, target, config)
    quads = config.knob("quads", (2, 4, 8, 16), 8)
    unrolled = config.knob("auto_unroll_max_step", (0, 64, 512), 64)
    tiles = _by_depth(dense, dense.x, "x.shared", 4), _by_depth(dense, dense.w, "w.shared", 4)
    along, k = te.reduce_axis((0, dense.depth // 4), name="quad"), te.reduce_axis((0, 4), name="k")

    def total(*at: Expr) -> Expr:
        x, w = (tile(*at[: tile.ndim - 3], along, row, k) for tile, row in zip(tiles, at[-2:], strict=True))
        return te.sum(x.astype(dense.dtype) * w.astype(dense.dtype), axis=[along, k])

    product = te.compute((*dense.batch, dense.rows, dense.columns), total, name="product")

    def apply(s: te.Schedule, out: te.Tensor) -> None:
        tiling.place(s, out, product)
        stage = s[product]
        tile, quad = stage.split(along, quads)
        stage.reorder(tile, quad, *stage.op.axis, k)
        stage.tensorize(k, _dot_product())
        s[out].pragma(s[out].leaf_iter_vars[0], "auto_unroll_max_step", unrolled)
        for shared in tiles:
            s[shared].compute_at(stage, tile)
            *batch, depth, row, lane = s[shared].op.axis
            tiling.fetch_together(s[shared], [*batch, row, depth, lane], 4)
            s[shared].storage_align(depth, *_alignment(shared.dtype, quads))

    return dense.result(product, Template([*tiles, product], apply))
