"""From a schedule to TIR."""

from collections.abc import Sequence

from crosswarp.errors import ScheduleError
from crosswarp.te.axis import IterVar, Range
from crosswarp.te.bounds import Bounds
from crosswarp.te.loop_nest import LoopNest, wrap_loops
from crosswarp.te.placement import Place, place_stages
from crosswarp.te.schedule import Schedule
from crosswarp.te.storage import Storage
from crosswarp.te.tensor import ComputeOp, ExternOp, PlaceholderOp, ScanOp, Tensor
from crosswarp.tir.bounds import Facts
from crosswarp.tir.buffer import GLOBAL, Buffer
from crosswarp.tir.expr import ONE, THREAD_AXES, THREAD_IDX, TRUE, ZERO, Expr, Scalar, Var
from crosswarp.tir.simplify import simplify_stmt
from crosswarp.tir.stmt import DOUBLE_BUFFER, NOTHING, Allocate, For, Let, LoopKind, Pragma, PrimFunc, Stmt, guard, seq
from crosswarp.tir.stray_reads import refuse_stray_reads
from crosswarp.tir.visit import refresh, substitute


def schedule_to_tir(schedule: Schedule, args: Sequence[object], name: str) -> PrimFunc:
    params = _parameters(schedule, args, name)
    facts = Facts.of(PrimFunc(name, params, NOTHING))
    places = place_stages(schedule, [param for param in params if isinstance(param, Tensor)])
    # These are computed in full. The lowered loops are checked too, but there a cache hides a read past its source.
    for stage in (place.stage for place in places if place.parent is None):
        if isinstance(stage.origin_op, ComputeOp) and stage._store_predicate is TRUE:
            refuse_stray_reads(_as_defined(stage.origin_op), facts, f"`{stage.name}`")
    lowering = _Lowering(places, facts)
    body = seq(lowering.statement(place) for place in places if place.parent is None)
    for place in reversed(places):
        if place.parent is None or place.scope == GLOBAL:
            for buffer in lowering.storage.owned[place]:
                if not any(buffer is param for param in params):
                    body = Allocate(buffer, body)
    return PrimFunc(name, params, simplify_stmt(body, facts))


def _as_defined(op: ComputeOp) -> Stmt:
    """Loops that make the reads of its definition, whatever the schedule."""
    reduction = op.reduction

    def reading(values: Sequence[Expr]) -> Stmt:
        return seq(Let(Var(op.name, value.dtype), value) for value in values)

    def over(axes: Sequence[IterVar], body: Stmt) -> Stmt:
        for axis in reversed(axes):
            body = For(axis.var, axis.range.extent, substitute(body, {axis.var: axis.var + axis.range.min}))
        return body

    if reduction is None:
        return over(op.axis, reading(op.body))
    terms = over(op.reduce_axis, guard(reduction.condition, reading(reduction.source)))
    return over(op.axis, seq([reading(reduction.init), terms]))


def infer_bounds(schedule: Schedule) -> dict[IterVar, Range]:
    """The `.min` and `.extent` of each stage's axes and loops: what it computes each time that it runs."""
    bounds: dict[IterVar, Range] = {}
    for place, nest in Bounds(place_stages(schedule, []), Facts()).nests.items():
        bounds |= {loop.axis: Range(ZERO, loop.extent) for loop in nest.loops}
        if isinstance(place.op, ComputeOp):
            bounds |= dict(zip(place.op.axis, nest.region, strict=True))
            bounds |= {axis: axis.range for axis in place.op.reduce_axis}
    return bounds


def _parameters(schedule: Schedule, args: Sequence[object], name: str) -> tuple[Buffer | Var, ...]:
    params = tuple(arg for arg in args if isinstance(arg, Tensor | Scalar))
    for arg in args:
        if not isinstance(arg, Tensor | Scalar):
            raise ScheduleError(f"the arguments of `{name}` are tensors and te.var, not {arg!r}")
        if isinstance(arg, Tensor) and not isinstance(arg.op, PlaceholderOp):
            schedule[arg]
    given = set(params)
    for op in schedule.outputs:
        if given.isdisjoint(op.outputs):
            raise ScheduleError(f"the output `{op.name}` is not among the arguments of `{name}`")
    stages = schedule.stages
    given.update(state for stage in stages if isinstance(stage.op, ScanOp) for state in stage.op.state_placeholder)
    for stage in stages:
        if isinstance(stage.op, PlaceholderOp) and stage.op.output(0) not in given:
            raise ScheduleError(f"the input `{stage.name}` is not among the arguments of `{name}`")
    return params


class _Lowering:
    def __init__(self, places: Sequence[Place], facts: Facts) -> None:
        self._bounds = Bounds(places, facts)
        self.storage = Storage(places, self._bounds)

    def statement(self, place: Place) -> Stmt:
        op = place.op
        if isinstance(op, ComputeOp):
            body = LoopNest(place, op, self._bounds, self.storage, self._with_attached).statement()
        elif isinstance(op, ExternOp):
            if not hasattr(op, "body"):
                raise place.stage._error("gets its kernels from ops.schedule, so use that for its schedule")
            body = refresh(op.body)
        else:
            loops = self._bounds.nests[place].loops
            body = wrap_loops(place, loops, range(len(loops)), NOTHING, self._with_attached)
            body = self._with_attached(place, -1, body)
        if place.stage._double_buffered and self._has_next_iteration(place):
            body = Pragma(DOUBLE_BUFFER, tuple(self.storage.owned[place]), body)
        return self._as_kernel(place, body) if place.kernel is place else body

    def _has_next_iteration(self, place: Place) -> bool:
        """Whether the loop that a double buffer would look ahead in can run twice."""
        loops = [x for x in self._bounds.outer_loops(place) if x.kind not in (LoopKind.THREAD, LoopKind.VTHREAD)]
        if not loops or place.scope == GLOBAL:
            raise place.stage._error("is double-buffered, so it must be computed inside a loop; use compute_at")
        return self._bounds.nests[place].facts.bounds(loops[-1].extent)[1] > 1

    def _with_attached(self, place: Place, depth: int, body: Stmt) -> Stmt:
        here = [inner for inner in place.attached if inner.depth == depth]
        body = seq([*map(self.statement, here), body])
        for inner in reversed(here):
            if inner.scope != GLOBAL:
                for buffer in self.storage.owned[inner]:
                    body = Allocate(buffer, body)
        return body

    def _as_kernel(self, place: Place, body: Stmt) -> Stmt:
        extents: dict[Var, Expr] = {var: binding.extent for var, binding in self._bounds.threads[place].items()}
        if not extents and place.parent is not None:
            extents[THREAD_IDX[0]] = ONE  # Marks a step of a scan as a launch of its own.
        for var in reversed(THREAD_AXES.values()):
            if var in extents:
                body = For(var, extents[var], body, LoopKind.THREAD)
        return body
