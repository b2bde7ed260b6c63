"""For any tensor whose elements do not depend on one another."""

from collections.abc import Sequence

from crosswarp import te
from crosswarp.ops.schedules.cost import extents, is_symbolic, planned
from crosswarp.ops.schedules.group import Member, long_axes
from crosswarp.ops.schedules.machine import block_threads, has_wide_vectors, power_of_two_above, vector_lanes
from crosswarp.target.target import Target

ELEMENTS_A_BLOCK = 4096
"""On a CPU, enough to outweigh the start of a block."""
_TILE, _SECTOR = 32, 8
"""The side of a tile, and how many words a GPU moves at the least."""


def schedule_elementwise(s: te.Schedule, member: Member, target: Target) -> None:
    crossing, last = member.crossing_axis(), long_axes(member.op.axis)[-1:]
    if crossing is not None and min(planned(extents([axis])) for axis in (crossing, *last)) >= _TILE:
        _transpose_in_tiles(s[member.op], crossing, last[0], target)
    else:
        _stream(s[member.op], member, target)


def _stream(stage: te.Stage, member: Member, target: Target) -> None:
    run = member.last_run(member.op.axis)
    outer = member.op.axis[: len(member.op.axis) - len(run)]
    lanes, size = lanes_along(member, run, target), planned(extents(member.op.axis))
    if has_wide_vectors(target):
        has_edges = member.uses_position and planned(extents(run)) <= ELEMENTS_A_BLOCK
        if has_edges and lanes > 8 and planned(extents(run)) % lanes == 8:
            lanes = 8  # A vector that meets a condition's edge, or the end of the run, is taken lane by lane.
        inner = vectorize_inner(stage, stage.fuse(*run), lanes)
        uneven = lanes == 1 or is_symbolic(extents(run)) or has_edges
        if long_axes(outer) and uneven and planned(extents(outer)) >= 8:
            # Whole runs, since one loop over both would take a division at each step.
            spread(stage, stage.fuse(*outer), planned(extents(run)))
        else:
            spread(stage, stage.fuse(*outer, inner), lanes)
        return
    # These languages move a vector only from an address that is known to be aligned.
    aligned = not is_symbolic(extents(run)) and planned(extents(run)) % lanes == 0
    lanes = lanes if aligned and size >= ELEMENTS_A_BLOCK and target.capabilities.device_class == "gpu" else 1
    flat = stage.fuse(*outer, vectorize_inner(stage, stage.fuse(*run), lanes))
    bind_flat(stage, flat, block_threads(target, min(power_of_two_above(size), 256)))


def _transpose_in_tiles(stage: te.Stage, read: te.IterVar, written: te.IterVar, target: Target) -> None:
    """A block takes a square, so it uses the whole of each cache line that it reads or writes."""
    others = [axis for axis in stage.op.axis if axis is not read and axis is not written]
    stage.reorder(*others, read, written)
    rows, columns, row, column = stage.tile(read, written, _TILE, _TILE)
    tiles = stage.fuse(*others, rows, columns)
    if has_wide_vectors(target):
        spread(stage, tiles, _TILE**2)
        return
    sector, column = stage.split(column, _SECTOR)
    stage.reorder(sector, row)
    stage.unroll(sector)
    stage.bind(tiles, te.thread_axis("blockIdx.x"))
    _, thread = stage.split(stage.fuse(row, column), block_threads(target, _TILE * _SECTOR))
    stage.bind(thread, te.thread_axis("threadIdx.x"))


def lanes_along(member: Member, run: Sequence[te.IterVar], target: Target) -> int:
    """How many elements of these axes to take at once: one, where a vector would have to be gathered."""
    if not long_axes(run) or not member.streams_along(long_axes(run)[-1]):
        return 1
    dtypes = [*(tensor.dtype for tensor in member.op.outputs), *(load.dtype for load in member.reads)]
    if any(dtype.lanes > 1 for dtype in dtypes):
        return 1
    fitting = power_of_two_above(planned(extents(run)) + 1) // 2
    return max(min(fitting, *(vector_lanes(target, dtype) for dtype in dtypes)), 1)


def vectorize_inner(stage: te.Stage, axis: te.IterVar, lanes: int) -> te.IterVar:
    """Gives the loop over the vectors."""
    if lanes == 1:
        return axis
    vectors, lane = stage.split(axis, lanes)
    stage.vectorize(lane)
    return vectors


def spread(stage: te.Stage, axis: te.IterVar, work: int) -> te.IterVar:
    """Shares among a CPU's cores a loop whose steps each take `work` elements, and gives the loop of single steps."""
    block, step = stage.split(axis, max(ELEMENTS_A_BLOCK // max(work, 1), 1))
    stage.parallel(block)
    return step


def bind_flat(stage: te.Stage, axis: te.IterVar, threads: int) -> te.IterVar:
    """Gives each position of the axis a thread, and returns the loop that is bound to them."""
    block, thread = stage.split(axis, threads)
    stage.bind(block, te.thread_axis("blockIdx.x"))
    stage.bind(thread, te.thread_axis("threadIdx.x"))
    return thread
