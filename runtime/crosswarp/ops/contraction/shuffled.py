"""Dense for a CPU driver that makes its vectors out of threads, as lavapipe does.

Such a driver loads for one thread after another, even where all want the same element, but it shuffles a whole vector
at once. So the threads of a warp, which need the same rows of `x`, each load one of those rows and pass it around.
"""

from crosswarp import te, tir
from crosswarp.ops.contraction.problem import Dense, is_transposed
from crosswarp.ops.fusion import Template
from crosswarp.ops.schedules.cost import planned
from crosswarp.ops.schedules.elementwise import bind_flat
from crosswarp.ops.schedules.machine import block_threads, has_wide_vectors, known
from crosswarp.ops.shapes import Position, define
from crosswarp.target.target import Target
from crosswarp.tir.construct import ceildiv
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import Expr, Var
from crosswarp.tir.ir_builder import BufferView
from crosswarp.tir.stmt import Shuffle
from crosswarp.tune.space import Config

_STEP = 4
"""The elements of a row that one load brings."""
_MOST_SHARED_ROWS = 16
_FEWEST_PRODUCTS = 1 << 25


def _can_shuffle(dense: Dense, target: Target) -> bool:
    limits = target.capabilities
    has_warps = limits.subgroup_shuffle and 1 < limits.thread_warp_size <= limits.max_threads_per_block
    return has_warps and dense.dtype.bits == 32


def suits(dense: Dense, target: Target) -> bool:
    """Its long kernel is slow to build, so the problem must be large, and `w` known to fill the tiles."""
    products = planned([*dense.batch, dense.rows, dense.columns, dense.depth])
    is_large = known(dense.columns, 0) >= 32 and known(dense.depth, 0) >= 64 and products >= _FEWEST_PRODUCTS
    return is_large and _can_shuffle(dense, target) and not has_wide_vectors(target)


def _passed_around(dtype: DType, rows: int, lane: Expr) -> te.TensorIntrin:
    """Copies a step of some rows to every thread of the warp."""
    source = te.placeholder((rows, _STEP), dtype, "source")

    def statements(ins: list[BufferView], outs: list[BufferView]) -> tir.Stmt:
        ib = tir.ir_builder.create()
        own = ib.let("own", ins[0].vload((lane % rows, 0), dtype.with_lanes(_STEP)))
        with ib.for_range(0, rows, "row", "unroll") as row:
            # Not a broadcast, which lavapipe runs as a loop over the threads.
            ib.emit(shuffle := Shuffle(Var("passed", own.dtype), own, row))
            ib.emit(outs[0].vstore((row, 0), shuffle.var))
        return ib.get()

    return te.decl_tensor_intrin(te.compute(source.shape, source, name="copy").op, statements, name="pass_around")


def _in_whole_tiles(dense: Dense, operand: te.Tensor, tile: int, name: str) -> te.Tensor:
    """Past its end it repeats its last row, and each row has zeros up to a whole step."""
    *batch, rows, depth = operand.shape

    def element(at: Position) -> Expr:
        value = dense.element(operand, list(at), te.min(at[-2], rows - 1), at[-1])
        return te.if_then_else(at[-1] < depth, value, 0) if known(depth, 1) % _STEP else value

    return define(name, (*batch, ceildiv(rows, tile) * tile, ceildiv(depth, _STEP) * _STEP), element)


def _unroll(stage: te.Stage, vector: te.IterVar | None = None) -> None:
    for axis in stage.op.axis:
        (stage.vectorize if axis is vector else stage.unroll)(axis)


def shuffled_rows(dense: Dense, target: Target, config: Config) -> te.Tensor:
    """A block is a warp. Where it cannot shuffle, each of its threads loads all the rows."""
    threads = block_threads(target, target.capabilities.thread_warp_size)
    height = config.knob("height", (16, 32), 32 if known(dense.rows, 0) >= 64 else 16)
    width = config.knob("width", (2, 4, 8), 8 if height == 16 and known(dense.columns, 0) >= 32 * threads else 4)
    shared = min(threads, _MOST_SHARED_ROWS)
    stored, w = _in_whole_tiles(dense, dense.x, height, "rows"), _in_whole_tiles(dense, dense.w, width * threads, "w")
    x = define("x", stored.shape, lambda at: stored(*at))
    k = te.reduce_axis((0, x.shape[-1]), name="k")

    def total(at: Position) -> Expr:
        return te.sum(x(*at[: x.ndim - 2], at[-2], k) * w(*at[: w.ndim - 2], at[-1], k), axis=k)

    sums = define("sums", (*dense.batch, x.shape[-2], w.shape[-2]), total)

    def apply(s: te.Schedule, out: te.Tensor) -> None:
        steps, element = s[stored].split(s[stored].fuse(*stored.op.axis), _STEP)
        s[stored].vectorize(element)
        bind_flat(s[stored], steps, block_threads(target, 64))

        stage, lane = s[out], te.thread_axis("threadIdx.x")
        *batch, row, column = stage.op.axis
        down, across, row, column = stage.tile(row, column, height, width * threads)
        thread, column = stage.split(column, width)
        stage.reorder(across, down, thread, row, column)
        stage.bind(stage.fuse(*batch, across, down), te.thread_axis("blockIdx.x"))
        stage.bind(thread, lane)
        stage.unroll(row)
        stage.vectorize(column)
        s[sums].compute_at(stage, thread)

        stage = s[sums]
        *batch, row, column = stage.op.axis
        step, element = stage.split(k, _STEP)
        group, row = stage.split(row, shared)
        stage.reorder(step, group, row, column, element)
        for axis in (group, row, column, element):
            stage.unroll(axis)
        s[w].compute_at(stage, step)
        if is_transposed(dense.w):
            s[w].reorder(w.op.axis[-1], w.op.axis[-2])
        _unroll(s[w], s[w].leaf_iter_vars[-1])
        s[x].compute_at(stage, group)
        if _can_shuffle(dense, target):
            s[x].tensorize(x.op.axis[-2], _passed_around(dense.dtype, shared, lane.var))
        else:
            _unroll(s[x], x.op.axis[-1])

    return dense.result(sums, Template([stored, x, w, sums], apply))
