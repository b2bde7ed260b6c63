"""For a kernel with reductions. It shares out rows, and its lanes or threads lie along a row or across several."""

from collections.abc import Sequence

from crosswarp import te
from crosswarp.ops.schedules.cost import extents, is_symbolic, planned
from crosswarp.ops.schedules.elementwise import bind_flat, lanes_along, spread, vectorize_inner
from crosswarp.ops.schedules.group import Group, Member, long_axes
from crosswarp.ops.schedules.machine import FEW_ROWS, block_threads, has_wide_vectors, power_of_two_above
from crosswarp.target.target import Target
from crosswarp.tir.expr import Expr, Index
from crosswarp.tir.ir_builder import as_tuple

_SHORT = 32
"""A row that one thread had better take alone."""
_LONG = 1 << 15
_MOST_THREADS = 256
_CHAINS = 4
"""Vectors of results that a CPU updates in turn, so that no step waits for the last."""


def _depends_on_position(sizes: Sequence[Expr]) -> bool:
    return any(size.reads_memory or any(isinstance(var, Index) for var in size.variables) for size in sizes)


def split_long_reduction(s: te.Schedule, op: te.ComputeOp, target: Target) -> None:
    """Makes two stages of a reduction that has too few rows to fill a device, or rows too long for a block."""
    sizes = extents(op.reduce_axis)
    if not sizes or _depends_on_position(sizes):
        return
    length, limit = planned(sizes), target.capabilities.max_loop_iterations
    starves = planned(extents(op.axis)) < FEW_ROWS and (is_symbolic(sizes) or length >= _LONG)
    if starves or (not is_symbolic(sizes) and length > limit // 8 * block_threads(target, _MOST_THREADS)):
        stage = s[op]
        flat = stage.fuse(*op.reduce_axis)
        parts = stage.split(flat, nparts=64)[0] if is_symbolic(sizes) else stage.split(flat, _LONG // 4)[0]
        s.rfactor(op.output(0), parts)


def schedule_rows(s: te.Schedule, group: Group, target: Target) -> None:
    kernel = _RowKernel(s, group, target)
    if has_wide_vectors(target):
        # The lanes of a vector take their steps together, so their rows must be known to be equally long.
        from_data = any(size.reads_memory for sizes in group.row_lengths for size in sizes)
        lanes = 1 if from_data else kernel.lanes_across_rows()
        kernel.vectors_across_rows(lanes) if lanes > 1 else kernel.vectors_along_rows()
    else:
        threads = kernel.threads_for_a_row()
        kernel.block_per_row(threads) if threads > 1 else kernel.thread_per_row()


class _RowKernel:
    def __init__(self, s: te.Schedule, group: Group, target: Target) -> None:
        self._s, self._group, self._target = s, group, target
        root = group.root
        self._root = s[root.op]
        self._columns = group.columns()
        self._rows = [axis for axis in root.op.axis if all(axis is not column for column in self._columns)]
        self._inner = {member: s[member.op] for member in group.members[1:]}
        if root.op.reduction is not None:
            self._inner[root] = s[as_tuple(s.cache_write(root.op.outputs, "local"))[0]]
        self._root.reorder(*self._rows, *self._columns)
        self._length = max(map(planned, group.row_lengths))

    def _attach(self, loop: te.IterVar) -> None:
        for stage in self._inner.values():
            stage.set_scope("local")
            stage.compute_at(self._root, loop)

    def _across(self, member: Member) -> int | None:
        """Which of its axes goes with the last axis of rows."""
        last = {axis.var for axis in long_axes(self._rows)[-1:]}
        return next((i for i, axis in enumerate(member.op.axis) if member.in_root.get(axis.var) in last), None)

    def lanes_across_rows(self) -> int:
        """More than one if neighbouring rows lie side by side in memory."""
        places = {member: self._across(member) for member in self._group.members}
        if self._group.ends_in_columns:
            return 1
        return min(
            1 if place is None else lanes_along(member, [member.op.axis[place]], self._target)
            for member, place in places.items()
        )

    def vectors_across_rows(self, lanes: int) -> None:
        root, last = self._root, long_axes(self._rows)[-1]
        size = [last.range.extent]
        if not is_symbolic(size) and planned(size) >= 4 * _CHAINS * lanes and self._length > _SHORT:
            lanes *= _CHAINS
        vectors, lane = root.split(last, lanes)
        outer = [vectors if axis is last else axis for axis in self._rows]
        root.reorder(*outer, *self._columns, lane)
        root.vectorize(lane)
        self._attach(spread(root, root.fuse(*outer), self._length * lanes))
        for member, stage in self._inner.items():
            across = stage.op.axis[self._across(member)]
            vectors, lane = stage.split(across, lanes)
            stage.reorder(*(vectors if axis is across else axis for axis in stage.op.axis), *stage.op.reduce_axis, lane)
            stage.vectorize(lane)

    def vectors_along_rows(self) -> None:
        row = spread(self._root, self._root.fuse(*self._rows), self._length)
        self._attach(row)
        self._vectorize_columns(self._group.root, self._columns)
        for member, stage in self._inner.items():
            if member.op.reduction is None:
                self._vectorize_columns(member, _own_columns(member))
                continue
            run = member.last_run(member.op.reduce_axis)
            lanes = lanes_along(member, run, self._target)
            if lanes > 1 and planned(extents(run)) >= _SHORT and not _depends_on_position(extents(run)):
                self._reduce_in_vectors(stage, stage.op.reduce_axis[-len(run) :], lanes, row)

    def _reduce_in_vectors(self, stage: te.Stage, run: Sequence[te.IterVar], lanes: int, row: te.IterVar) -> None:
        """Each lane has a result of its own. Those are then folded into ever shorter vectors."""
        known_long = not is_symbolic(extents(run)) and planned(extents(run)) >= 8 * _CHAINS * lanes
        widths = [lanes * _CHAINS, lanes, lanes // 4] if known_long else [lanes]
        for level, width in enumerate(width for width in widths if width > 1):
            _, lane = stage.split(stage.fuse(*run), width)
            by_lane = self._s[as_tuple(self._s.rfactor(stage.op.output(0), lane, factor_axis=-1))[0]]
            by_lane.compute_at(self._root, row)
            by_lane.reorder(*by_lane.op.reduce_axis, by_lane.op.axis[-1])
            by_lane.vectorize(by_lane.op.axis[-1])
            if level:
                by_lane.unroll(by_lane.op.reduce_axis[0])
            run = stage.op.reduce_axis
        if known_long:
            stage.unroll(run[0])  # The lanes stay in registers only if each is named by a constant.

    def _vectorize_columns(self, member: Member, columns: Sequence[te.IterVar]) -> None:
        if run := member.last_run(columns):
            stage = self._s[member.op]
            stage.reorder(*(axis for axis in stage.leaf_iter_vars if all(axis is not each for each in run)), *run)
            vectorize_inner(stage, stage.fuse(*run), lanes_along(member, run, self._target))

    def threads_for_a_row(self) -> int:
        limits, lengths = self._target.capabilities, self._group.row_lengths
        most = block_threads(self._target, _MOST_THREADS)
        symbolic = any(is_symbolic(sizes) and not _depends_on_position(sizes) for sizes in lengths)
        # Where a driver cuts a thread's loops short, a row must be shared whatever its layout.
        needed = most if symbolic and limits.max_loop_iterations < 2**31 else 1
        needed = max(needed, power_of_two_above(-(-4 * len(lengths) * self._length // limits.max_loop_iterations)))
        side_by_side = self.lanes_across_rows() > 1 and planned(extents(self._rows)) >= min(self._length, 1024)
        alone = self._length <= _SHORT or side_by_side or any(map(_depends_on_position, lengths))
        if alone and needed == 1 and self._group.cached_bytes <= 8 * _SHORT:
            return 1
        # A driver that runs on a CPU pays dearly for barriers, and one warp needs none.
        wanted = power_of_two_above(self._length // 4) if limits.device_class == "gpu" else 1
        return min(max(wanted, limits.thread_warp_size, needed, 2), most)

    def thread_per_row(self) -> None:
        threads = block_threads(self._target, min(power_of_two_above(planned(extents(self._rows))), 128))
        self._attach(bind_flat(self._root, self._root.fuse(*self._rows), threads))

    def block_per_row(self, threads: int) -> None:
        def share(stage: te.Stage, axes: Sequence[te.IterVar]) -> None:
            stage.bind(stage.split(stage.fuse(*axes), threads)[1], te.thread_axis("threadIdx.x"))

        row = self._root.fuse(*self._rows)
        self._root.bind(row, te.thread_axis("blockIdx.x"))
        self._attach(row)
        if self._columns:
            share(self._root, self._columns)
        for member, stage in self._inner.items():
            if stage.op.reduce_axis:
                share(stage, stage.op.reduce_axis[-1:] if _is_ragged(stage.op) else stage.op.reduce_axis)
            elif _own_columns(member):
                stage.set_scope("shared")
                share(stage, stage.op.axis)


def _is_ragged(op: te.ComputeOp) -> bool:
    return _depends_on_position(extents(op.reduce_axis))


def _own_columns(member: Member) -> list[te.IterVar]:
    """A member that has some is a cache of one row."""
    return [axis for axis in long_axes(member.op.axis) if axis.var not in member.in_root]
