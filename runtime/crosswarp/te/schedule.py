"""A schedule: a stage for each operation, and the rewrites that add stages."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from crosswarp.argument_types import checked
from crosswarp.errors import ScheduleError
from crosswarp.members import extensible
from crosswarp.te.axis import IterVar, new_axis
from crosswarp.te.define import outputs_of
from crosswarp.te.reduction import Reduce
from crosswarp.te.relations import Split, derive_extents, derive_positions
from crosswarp.te.stage import Stage
from crosswarp.te.tensor import ComputeOp, Operation, Tensor, as_tensors, producers_first
from crosswarp.tir.bounds import Facts
from crosswarp.tir.construct import all_of, if_then_else
from crosswarp.tir.expr import TRUE, Expr, Load, Scalar, Var
from crosswarp.tir.ir_builder import as_tuple
from crosswarp.tir.recursion import deep_recursion
from crosswarp.tir.simplify import simplify
from crosswarp.tir.visit import rewrite_accesses, substitute

Key = Tensor | Operation | Stage


@extensible()
class Schedule:
    """Make one with `te.create_schedule`. `schedule[tensor]` is the tensor's stage."""

    def __init__(self, outputs: Sequence[Operation]) -> None:
        self.outputs = tuple(outputs)
        self._stages = {op: Stage(op) for op in producers_first(outputs)}

    @property
    def stages(self) -> list[Stage]:
        """Each after those that it reads."""
        current = {op: stage.op for op, stage in self._stages.items()}
        return [self._stages[op] for op in producers_first(self.outputs, current)]

    def __getitem__(self, key: Key) -> Stage:
        op = key.origin_op if isinstance(key, Stage) else key.op if isinstance(key, Tensor) else key
        if not isinstance(op, Operation):
            raise ScheduleError(f"a schedule is indexed by a tensor or an operation, not by {key!r}")
        stage = self._stages.get(op.output(0).op)
        if stage is None:
            outputs = ", ".join(f"`{output.name}`" for output in self.outputs)
            raise ScheduleError(f"`{op.name}` has no stage in this schedule, since {outputs} does not depend on it")
        return stage

    def _add(self, op: ComputeOp, scope: str = "") -> Any:
        self._stages[op] = Stage(op)
        self._stages[op].scope = scope
        return outputs_of(op)

    @deep_recursion()
    @checked
    def cache_read(self, tensor: Tensor, scope: str, readers: Key | Sequence[Key]) -> Tensor:
        """A copy of `tensor` in `scope`, which the readers read in its place."""
        stages = [self[reader] for reader in as_tuple(readers)]
        if not isinstance(tensor, Tensor) or not stages:
            raise ScheduleError(f"cache_read takes one tensor and its readers, not {tensor!r} and {readers!r}")
        for stage in stages:
            if not isinstance(stage.op, ComputeOp) or tensor not in stage.op.input_tensors:
                read = ", ".join(f"`{each.name}`" for each in stage.op.input_tensors) or "nothing"
                raise stage._error(
                    f"cannot read a cache of `{tensor.name}`, since it is no te.compute of it: it reads {read}"
                )
        axes = [new_axis(f"ax{i}", extent) for i, extent in enumerate(tensor.shape)]
        cache: Tensor = self._add(ComputeOp(f"{tensor.name}.{scope}", axes, [tensor(*axes)]), scope)
        for stage in stages:
            body = [rewrite_accesses(v, lambda b, at: (cache if b is tensor else b, at)) for v in stage.op.body]
            stage.op = stage.op.computed_as(body)
        return cache

    @deep_recursion()
    @checked
    def cache_write(self, tensor: Tensor | Sequence[Tensor], scope: str) -> Any:
        """A tensor in `scope` that takes over the computation, leaving `tensor` a copy of it."""
        stages = {self[each] for each in as_tensors(tensor, "what cache_write caches")}
        if len(stages) != 1:
            raise ScheduleError(f"cache_write takes the outputs of one operation, not {tensor!r}")
        (stage,) = stages
        stage._require_compute("write through a cache")
        op: ComputeOp = stage.op
        if any(axis.reduces and (axis.dom is None or stage._is_marked(axis)) for axis in stage.leaf_iter_vars):
            raise stage._error("hands its reduction axes to the cache; call cache_write before you schedule them")
        axes = [new_axis(f"{axis.name}.c", axis.range.extent) for axis in op.axis]
        moved: dict[Var, Expr] = {old.var: new.var for old, new in zip(op.axis, axes, strict=True)}
        cache = ComputeOp(f"{op.name}.{scope}", axes, _with_axes_moved(op, moved))
        self._recompute(stage, [Load(each, tuple(axis.var for axis in op.axis)) for each in cache.outputs])
        return self._add(cache, scope)

    @deep_recursion()
    @checked
    def rfactor(self, tensor: Tensor, axis: IterVar, factor_axis: int = 0) -> Any:
        """A tensor of partial results, one for each position of `axis`, which `tensor` then reduces."""
        stage = self[tensor]
        stage._depth(axis, "rfactor")
        if not axis.reduces:
            raise stage._error(f"cannot rfactor `{axis.name}`, which is not a reduction axis")
        op: ComputeOp = stage.op
        leaves = [leaf for leaf in stage.leaf_iter_vars if leaf.reduces]
        for leaf in filter(stage._is_marked, leaves):
            raise stage._error(f"loses `{leaf.name}` to rfactor; bind or mark the loops that rfactor leaves instead")
        if not -len(op.axis) - 1 <= factor_axis <= len(op.axis):
            raise stage._error(f"has {len(op.axis)} axes, so factor_axis cannot be {factor_axis}")
        place = factor_axis % (len(op.axis) + 1)
        partial = _partial_results(stage, leaves, axis, place)
        remaining = new_axis(f"{axis.name}.v", partial.axis[place].range.extent, reduces=True)
        position = [each.var for each in (*op.axis[:place], remaining, *op.axis[place:])]
        source = tuple(Load(each, tuple(position)) for each in partial.outputs)
        self._recompute(stage, replace(stage.op.reduction, source=source, axis=(remaining,), condition=TRUE).members)
        return self._add(partial)

    @staticmethod
    def _recompute(stage: Stage, body: Sequence[Expr]) -> None:
        """Gives the stage another body and its reduction axes. What was done to its other axes stays."""
        stage.op = stage.op.computed_as(body)
        stage.leaf_iter_vars = [axis for axis in stage.leaf_iter_vars if not axis.reduces] + list(stage.op.reduce_axis)
        stage._relations = [r for r in stage._relations if not (r.parent if isinstance(r, Split) else r.fused).reduces]


def _with_axes_moved(op: ComputeOp, moved: dict[Var, Expr]) -> Sequence[Expr]:
    if op.reduction is None:
        return [substitute(value, moved) for value in op.body]
    axes = []
    for axis in op.reduce_axis:
        start, extent = substitute(axis.range.min, moved), substitute(axis.range.extent, moved)
        same = start is axis.range.min and extent is axis.range.extent
        axes.append(axis if same else new_axis(axis.name, extent, start=start, reduces=True))
        moved = {**moved, axis.var: axes[-1].var}
    children = [substitute(child, moved) for child in op.reduction.children]
    return replace(op.reduction.with_children(children), axis=tuple(axes)).members


def _partial_results(stage: Stage, leaves: list[IterVar], factored: IterVar, place: int) -> ComputeOp:
    op: ComputeOp = stage.op
    assert op.reduction is not None
    spatial = [new_axis(axis.name, axis.range.extent) for axis in op.axis]
    moved: dict[Var, Expr] = {old.var: new.var for old, new in zip(op.axis, spatial, strict=True)}
    facts = Facts()
    extents = derive_extents(stage._relations, {k: substitute(k.range.extent, moved) for k in op.reduce_axis}, facts)
    if extents[factored].reads_memory or not all(isinstance(v, Scalar) for v in extents[factored].variables):
        raise stage._error(f"cannot rfactor `{factored.name}`, whose extent `{extents[factored]}` is not a size")
    loops = {leaf: new_axis(leaf.name, extents[leaf], reduces=leaf is not factored) for leaf in leaves}
    for loop in loops.values():
        facts = facts.in_loop(loop.var, loop.range.extent)
    positions, in_range = derive_positions(stage._relations, {leaf: new.var for leaf, new in loops.items()}, extents)
    moved |= {k.var: substitute(k.range.min, moved) + positions[k] for k in op.reduce_axis}
    *source, condition = (substitute(child, moved) for child in (*op.reduction.source, op.reduction.condition))
    inside = simplify(all_of(in_range), facts)
    condition = if_then_else(inside, condition, False) if condition.reads_memory else inside & condition
    remaining = tuple(loop for loop in loops.values() if loop.reduces)
    body = Reduce(op.reduction.combiner, tuple(source), remaining, condition, 0).members
    return ComputeOp(f"{op.name}.rf", [*spatial[:place], loops[factored], *spatial[place:]], body)


def create_schedule(ops: Operation | Tensor | Sequence[Operation | Tensor]) -> Schedule:
    """The plainest schedule for these outputs: each operation in turn, in one thread."""
    outputs = [op.op if isinstance(op, Tensor) else op for op in as_tuple(ops)]
    if not outputs or not all(isinstance(op, Operation) for op in outputs):
        raise ScheduleError(f"a schedule is made from operations, such as `B.op`, not from {ops!r}")
    return Schedule(list(dict.fromkeys(outputs)))
