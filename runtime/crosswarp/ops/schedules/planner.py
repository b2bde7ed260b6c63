"""Decide, consumers first, what becomes of each tensor.

It is inlined where that repeats little work. Otherwise it joins the kernel of its readers, if each of them reads just
its own row of it: so softmax and layer norm are one kernel each. Otherwise it is the root of a new kernel.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from crosswarp import te
from crosswarp.ops.schedules.cost import arithmetic, divisions, extents, is_symbolic, planned, uses_position
from crosswarp.ops.schedules.group import Group, Member, long_axes
from crosswarp.ops.schedules.machine import FEW_ROWS, has_wide_vectors
from crosswarp.target.target import Target
from crosswarp.te.tensor import tensors_read
from crosswarp.tir.expr import ONE, ZERO, Expr, Load, Var
from crosswarp.tir.visit import loads, substitute

UNPACKS = "unpacks"
"""The attribute of a tensor that is many times larger than what it is made from, so that storing it saves nothing."""
ALIGNS_LANES = "aligns_lanes"
"""The attribute of a copy that a CPU stores, because its reader takes whole vectors from it and not from its source."""

_TRIP_THROUGH_MEMORY = 8
"""What storing an element and loading it again is taken to cost, in additions."""
_NEGLIGIBLE = 2
_MOST_COPIES = 16
"""Of an inlined body in one reader."""
_TILE_COPIES = 8
_ROW_CACHE_BYTES = 32 * 1024
_SHORT_ROW, _LONGEST_ROW = 4096, 1 << 16


class _Use(NamedTuple):
    reader: Member
    load: Load
    """In terms of the reader's axes."""
    carried: int
    """The cost of the inlined stages on the way, which is repeated as often."""


class Planner:
    def __init__(self, s: te.Schedule, target: Target, templates: Iterable[Sequence[te.Operation]]) -> None:
        """Each template lists the operations that it schedules itself."""
        self._limits = target.capabilities
        self._has_wide_vectors = has_wide_vectors(target)
        self._stages = s.stages
        self._uses: dict[te.Operation, dict[tuple[Member, int], _Use]] = defaultdict(dict)
        self._templates = {op: group for ops in templates for group in [Group(is_template=True)] for op in ops}
        self._stored = {*s.outputs, *(tensor.op for stage in self._stages for tensor in _needs_in_memory(stage.op))}
        self._after_reduction: set[te.Operation] = set()
        for stage in self._stages:
            if isinstance(op := stage.op, te.ComputeOp) and stage.origin_op not in self._templates:
                alike = [tensor.op for tensor in op.input_tensors if planned(tensor.shape) >= planned(extents(op.axis))]
                if op.reduction is not None or not self._after_reduction.isdisjoint(alike):
                    self._after_reduction.add(stage.origin_op)
        self.inlined: list[te.Operation] = []
        self.groups: list[Group] = []
        for stage in reversed(self._stages):
            self._place(stage.origin_op, stage.op)

    def _place(self, origin: te.Operation, op: te.Operation) -> None:
        uses = list(self._uses.pop(origin, {}).values())
        if isinstance(op, te.ComputeOp) and origin not in self._stored and origin not in self._templates:
            fits = all(self._has_buffers_for(use.reader.group, op) for use in uses)
            inlinable = fits and op.reduction is None and not self._would_scatter(op, uses)
            if (fits and UNPACKS in op.attrs) or (inlinable and self._is_cheap_to_repeat(op, uses)):
                return self._inline(origin, op, uses)
            if fits and self._join(origin, op, uses):
                return None
            if inlinable and self._must_be_repeated(op, uses):
                return self._inline(origin, op, uses)
        for use in uses:
            use.reader.reads.append(use.load)
        if isinstance(op, te.ComputeOp):
            group = self._templates.get(origin)
            if group is None:
                group = Group(rows=None if op.reduction is None else _variables(op.axis))
                self.groups.append(group)
            if not group.members:
                group.buffers.update(op.outputs)
            self._add(Member(op, group, {axis.var: axis.var for axis in op.axis}))
        return None

    def _add(self, member: Member) -> None:
        member.group.members.append(member)
        member.group.buffers.update(member.op.input_tensors)
        member.uses_position = uses_position(member.op.body)
        for load in loads(*member.op.exprs):
            self._note(_Use(member, load, 0))

    def _note(self, use: _Use) -> None:
        assert isinstance(use.load.buffer, te.Tensor)
        self._uses[use.load.buffer.op][use.reader, id(use.load)] = use

    def _has_buffers_for(self, group: Group, op: te.ComputeOp) -> bool:
        after = (group.buffers - set(op.outputs)) | set(op.input_tensors)
        return len(after) <= max(self._limits.max_buffers, len(group.buffers))

    def _would_scatter(self, op: te.ComputeOp, uses: Sequence[_Use]) -> bool:
        """Whether a template, which would read it in vectors, would have to work out an address for each lane."""
        if self._has_wide_vectors and ALIGNS_LANES in op.attrs:
            return True
        even = [use.load for use in uses if use.reader.group.is_template] if self._has_wide_vectors else []
        return any(not divisions(load) and any(map(divisions, _reads_for(op, load))) for load in even)

    def _is_cheap_to_repeat(self, op: te.ComputeOp, uses: Sequence[_Use]) -> bool:
        if max(Counter(use.reader for use in uses).values(), default=0) > _MOST_COPIES:
            return False
        own = arithmetic(op.body)
        cost = own + max((use.carried for use in uses), default=0)
        if own == 0 or (cost <= _NEGLIGIBLE and all(use.reader.op.reduction is None for use in uses)):
            return True
        return (_repeats(op, uses) - 1) * cost <= _TRIP_THROUGH_MEMORY

    def _must_be_repeated(self, op: te.ComputeOp, uses: Sequence[_Use]) -> bool:
        """Twice in one kernel is better than two kernels, and what no buffer holds has no other way."""
        if len({use.reader.group for use in uses}) == 1 and _repeats(op, uses) <= 2:
            return True
        return any(
            (tensor.constant_size or 0) * tensor.dtype.nbytes > self._limits.max_buffer_bytes for tensor in op.outputs
        )

    def _inline(self, origin: te.Operation, op: te.ComputeOp, uses: Sequence[_Use]) -> None:
        self.inlined.append(origin)
        cost, positional = arithmetic(op.body) if _repeats(op, uses) > 1 else 0, uses_position(op.body)
        for reader, load, carried in uses:
            reader.group.buffers.difference_update(op.outputs)
            reader.group.buffers.update(op.input_tensors)
            reader.uses_position |= positional
            for moved in _reads_for(op, load):
                self._note(_Use(reader, moved, carried + cost))

    def _join(self, origin: te.Operation, op: te.ComputeOp, uses: Sequence[_Use]) -> bool:
        group = uses[0].reader.group
        if group.is_template or any(use.reader.group is not group for use in uses):
            return False
        in_root = _shared_axes(op, uses)
        if in_root is None:
            return False
        rows = frozenset(in_root.values()) if group.rows is None else group.rows
        in_root = {own: axis for own, axis in in_root.items() if axis in rows}
        if len(in_root) != len(rows) or len(set(in_root.values())) != len(rows):
            return False
        if group.rows is None and not (origin in self._after_reduction and _keeps_busy(group, rows)):
            return False
        if along := extents(axis for axis in long_axes(op.axis) if axis.var not in in_root):
            size = planned(along) * sum(tensor.dtype.nbytes for tensor in op.outputs)
            room = min(self._limits.max_shared_memory_per_block // 2, _ROW_CACHE_BYTES) - group.cached_bytes
            if group.rows is None or op.reduction is not None or not group.ends_in_columns:
                return False
            if is_symbolic(along) or not 0 < size <= room:
                return False
            group.cached_bytes += size
        group.rows = rows
        group.buffers.difference_update(op.outputs)
        self._add(Member(op, group, in_root))
        return True


def _needs_in_memory(op: te.Operation) -> Collection[te.Tensor]:
    return tensors_read(*op.exprs[len(op.body) :]) if isinstance(op, te.ComputeOp) else op.input_tensors


def _reads_for(op: te.ComputeOp, load: Load) -> list[Load]:
    """What it takes to compute that element in place."""
    position = {axis.var: i.astype(axis.var.dtype) for axis, i in zip(op.axis, load.indices, strict=True)}
    return [Load(each.buffer, tuple(substitute(i, position) for i in each.indices)) for each in loads(*op.body)]


def _variables(axes: Sequence[te.IterVar]) -> frozenset[Var]:
    return frozenset(axis.var for axis in long_axes(axes))


def _repeats(op: te.ComputeOp, uses: Sequence[_Use]) -> float:
    """How often each element would be computed, if it were inlined."""
    total = 0.0
    for reader, load, _ in uses:
        axes = (*reader.op.axis, *reader.op.reduce_axis)
        idle = planned(extents(axis for axis in axes if axis.var not in load.variables))
        share = planned(extents(axes)) / max(planned(extents(op.axis)), 1)
        total += (max(share, idle) if idle > 1 else share) * (_TILE_COPIES if reader.is_tile else 1)
    return total


def _shared_axes(op: te.ComputeOp, uses: Sequence[_Use]) -> dict[Var, Var] | None:
    """The axes that all uses index by one axis of the root. None unless every index is a whole axis of its reader."""
    found: dict[Var, set[Var | None]] = defaultdict(set)
    for reader, load, _ in uses:
        whole: dict[Expr, Expr] = {ZERO: ONE}
        whole |= {a.var: a.range.extent for a in (*reader.op.axis, *reader.op.reduce_axis) if a.range.min is ZERO}
        for axis, index in zip(op.axis, load.indices, strict=True):
            if whole.get(index) is not axis.range.extent:
                return None
            if isinstance(index, Var) and axis.range.extent is not ONE:
                found[axis.var].add(reader.in_root.get(index))
    return {own: axis for own, axes in found.items() if len(axes) == 1 for axis in axes if axis is not None}


def _keeps_busy(group: Group, rows: frozenset[Var]) -> bool:
    """Whether a kernel that shares out whole rows has enough of them for their length."""
    columns = extents(group.columns(rows))
    if planned(extents(axis for axis in group.root.op.axis if axis.var in rows)) < FEW_ROWS:
        return not is_symbolic(columns) and planned(columns) <= _SHORT_ROW
    return planned(size for size in columns if not is_symbolic([size])) <= _LONGEST_ROW
