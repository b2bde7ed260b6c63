"""`ops.schedule` and `ops.dense` for the accelerator.

Each stage goes through the scratchpads tile by tile, if one instruction computes it: a copy, an operation of the
vector unit or a matrix product. Pragmas do the work of intrinsics here, since sizes may be ragged or symbolic.
"""

import math
from collections.abc import Sequence
from typing import Any

from crosswarp import Target, UnsupportedError, te, tir
from crosswarp_npu.machine import ACC, BUFFERS, COMPUTE, Machine
from crosswarp_npu.selection import factors, vector_operation
from crosswarp_npu.staging import load, mark, store

_ROW = 256


def dense(problem: Any, target: Target) -> te.Tensor:
    product: te.Tensor = problem.with_operands_apart().product()
    if problem.bias is None:
        return product
    biased: te.Tensor = te.compute(
        product.shape, lambda *at: product(*at) + problem.bias(at[-1]).astype(product.dtype), name="dense"
    )
    return biased


def schedule(s: te.Schedule, target: Target) -> None:
    machine = Machine.of(target.capabilities)
    for op in [stage.op for stage in s.stages if not isinstance(stage.op, te.PlaceholderOp)]:
        if not (isinstance(op, te.ComputeOp) and op.num_outputs == 1 and _scheduled(s, op, machine)):
            raise UnsupportedError(f"ops.{op.name}", f"npu has no implementation of `{op.name}`")


def _scheduled(s: te.Schedule, op: te.ComputeOp, machine: Machine) -> bool:
    (value,) = op.body
    if op.reduction is not None:
        rule = op.reduction.combiner.results[0]
        is_sum = isinstance(rule, tir.Binary) and rule.op == "add" and isinstance(op.reduction.condition, tir.Const)
        pair = factors(op.reduction.source[0])
        is_plain = len(op.reduce_axis) == 1 and not op.reduction.init
        if not (is_sum and is_plain and pair and op.axis and _read_in_tiles(op, pair)):
            return False
        _product(s, op, pair, machine)
    elif isinstance(value, tir.Load):
        if any(index.reads_memory for index in value.indices):
            return False
        mark(s[store(s, op.output(0), BUFFERS[0], at=_flat_tiles(s, op, machine))])
    else:
        _, sources = vector_operation(value) or ("", ())
        reads = list(dict.fromkeys(each for each in sources if isinstance(each, tir.Load)))
        if not sources or not _read_in_tiles(op, reads):
            return False
        tile = _flat_tiles(s, op, machine)
        result = store(s, op.output(0), BUFFERS[2], at=tile)
        mark(s[result], COMPUTE)
        _load_all(s, reads, result, (op.output(0), tile))
    return True


def _read_in_tiles(op: te.ComputeOp, reads: Sequence[tir.Load]) -> bool:
    """Whether a tile of the result needs no more than a tile of each tensor."""
    own = {axis.var for axis in (*op.axis, *op.reduce_axis)}
    for read in reads:
        moving = [index for index in read.indices if not isinstance(index, tir.Const)]
        if not own.issuperset(moving) or len(set(moving)) < len(moving):
            return False
    return len({read.buffer for read in reads}) == len(reads)


def _load_all(s: te.Schedule, reads: Sequence[tir.Load], reader: te.Tensor, at: tuple[te.Tensor, te.IterVar]) -> None:
    for read, scope in zip(reads, BUFFERS, strict=False):
        assert isinstance(read.buffer, te.Tensor)
        load(s, read.buffer, scope, reader, at)


def _room(op: te.ComputeOp, machine: Machine, *scopes: str) -> int:
    """How many of the operation's widest elements fit in each of these."""
    width = max(tensor.dtype.nbytes for tensor in (*op.input_tensors, *op.outputs))
    return max(min(map(machine.capacity, scopes)) // width, 1)


def _flat_tiles(s: te.Schedule, op: te.ComputeOp, machine: Machine) -> te.IterVar:
    room = _room(op, machine, *BUFFERS[:3])
    return _tiles(s[op], max(room // _ROW, 1), min(room, _ROW))


def _tiles(stage: te.Stage, rows: int, columns: int) -> te.IterVar:
    """Tiles the last two axes, deals the tiles of a row out to the cores, and gives that loop."""
    axes = stage.op.axis
    if len(axes) > 1:
        tile = stage.tile(axes[-2], axes[-1], rows, columns)[1]
    else:
        tile = stage.split(axes[0], columns)[0] if axes else stage.fuse()
    stage.parallel(tile)
    return tile


def _product(s: te.Schedule, op: te.ComputeOp, pair: Sequence[tir.Load], machine: Machine) -> None:
    operands = _room(op, machine, *BUFFERS[:2])
    side = math.isqrt(min(_room(op, machine, ACC, BUFFERS[2]), operands))
    total = store(s, op.output(0), ACC, BUFFERS[2], at=_tiles(s[op], side, side))
    axes, (k,) = s[total].op.axis, s[total].op.reduce_axis
    step, within = s[total].split(k, operands // side)
    s[total].reorder(step, *axes, within)
    s[total].pragma(axes[0], COMPUTE)
    _load_all(s, pair, total, (total, step))
