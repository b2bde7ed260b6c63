"""Bound inference: which part of its tensor each stage computes, and so how long its loops are.

Consumers come first. What they read of a producer, while the loops inside its place run, is its region. Threads count
by what they share, wherever their loops stand: a block's threads all run for a shared stage, and none for a local one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from crosswarp.te.axis import IterVar, Range
from crosswarp.te.intervals import Interval, interval, is_size, union
from crosswarp.te.placement import Place
from crosswarp.te.relations import derive_extents, derive_positions
from crosswarp.te.tensor import ComputeOp, ScanOp
from crosswarp.tir.bounds import Facts
from crosswarp.tir.buffer import GLOBAL, LOCAL
from crosswarp.tir.construct import all_of, conjuncts, const, if_then_else, minimum
from crosswarp.tir.dtype import INT32
from crosswarp.tir.expr import ONE, THREAD_IDX, TRUE, Builtin, Const, Expr, Var
from crosswarp.tir.simplify import prove, simplify
from crosswarp.tir.stmt import LoopKind
from crosswarp.tir.visit import in_order, loads, substitute


@dataclass(frozen=True, eq=False)
class Loop:
    axis: IterVar
    var: Var
    extent: Expr
    kind: LoopKind


@dataclass(eq=False)
class Nest:
    """A stage's loops, and its axes in their terms."""

    region: tuple[Range, ...] = ()
    loops: list[Loop] = field(default_factory=list)
    values: dict[Var, Expr] = field(default_factory=dict)
    spatial_guard: Expr = TRUE
    """Where the loops name an element of both the region and the tensor."""
    reduction_guard: Expr = TRUE
    facts: Facts = field(default_factory=Facts)
    """What holds inside all the loops, before any guard."""


@dataclass(frozen=True, eq=False)
class Binding:
    extent: Expr
    declared: bool
    """Whether the extent is the thread axis' own range, which shorter axes may share."""
    stage: str
    axis: str


class Bounds:
    def __init__(self, places: Sequence[Place], facts: Facts) -> None:
        self._facts = facts
        self.nests: dict[Place, Nest] = {}
        self.threads: dict[Place, dict[Var, Binding]] = {place.kernel: {} for place in places}
        """For each kernel, its block and thread axes."""
        for place in reversed(places):
            self.nests[place] = self._nest(place)

    def outer_loops(self, place: Place) -> list[Loop]:
        if place.parent is None:
            return []
        return [*self.outer_loops(place.parent), *self.nests[place.parent].loops[: place.depth + 1]]

    def _facts_at(self, place: Place) -> Facts:
        facts = self._facts
        for var, binding in self.threads[place.kernel].items():
            facts = facts.in_loop(var, binding.extent)
        for loop in self.outer_loops(place):
            if loop.kind is not LoopKind.THREAD:
                facts = facts.in_loop(loop.var, loop.extent)
        return facts

    def _nest(self, place: Place) -> Nest:
        nest = Nest(facts=self._facts_at(place))
        op = place.op
        if isinstance(op, ScanOp):
            extents = {leaf: leaf.range.extent for leaf in place.leaves}
            nest.loops = [self._loop(place, leaf, extents[leaf], nest) for leaf in place.leaves]
        elif isinstance(op, ComputeOp):
            self._check_cooperation(place)
            nest.region = self._region(place, op, nest.facts)
            loops: dict[IterVar, Loop] = {}
            nest.spatial_guard = self._cover(place, dict(zip(op.axis, nest.region, strict=True)), nest, loops, False)
            ranges = {axis: self._reduction_range(axis, nest) for axis in op.reduce_axis}
            nest.reduction_guard = self._cover(place, ranges, nest, loops, True)
            nest.loops = [loops[leaf] for leaf in place.leaves]
            _check_order(place, nest.loops)
        return nest

    def _check_cooperation(self, place: Place) -> None:
        """Threads that work on a stage together must all get there."""
        for loop in self.outer_loops(place):
            for var in in_order(loop.extent.variables):
                if isinstance(var, Builtin) and _cooperates(place, var):
                    raise place.stage._error(
                        f"needs all the threads along {var}, but is computed inside `{loop.axis.name}`, "
                        f"whose extent `{loop.extent}` differs between them"
                    )

    @staticmethod
    def _reduction_range(axis: IterVar, nest: Nest) -> Range:
        start, extent = substitute(axis.range.min, nest.values), substitute(axis.range.extent, nest.values)
        return Range(start, if_then_else(nest.spatial_guard, extent, 0) if extent.reads_memory else extent)

    def _cover(
        self, place: Place, ranges: dict[IterVar, Range], nest: Nest, loops: dict[IterVar, Loop], reducing: bool
    ) -> Expr:
        """Makes the loops for the spatial axes or for the reduction axes, and gives their guard."""
        relations = place.stage._relations
        leaves = [leaf for leaf in place.leaves if leaf.reduces == reducing]
        roots = {axis: each.extent.astype(axis.var.dtype) for axis, each in ranges.items()}
        if not reducing:
            roots |= dict.fromkeys(place.stage._added_loops, ONE)
        extents = derive_extents(relations, roots, self._facts)
        loops |= {leaf: self._loop(place, leaf, extents[leaf], nest) for leaf in leaves}
        own = {leaf: loops[leaf].var.astype(leaf.var.dtype) for leaf in leaves}
        positions, conditions = derive_positions(relations, own, extents)
        conditions += [own[leaf] < extents[leaf] for leaf in leaves]
        for axis, each in ranges.items():
            value = nest.values[axis.var] = simplify((each.min + positions[axis]).astype(axis.var.dtype), nest.facts)
            if not reducing and place.parent is not None:
                conditions += [value >= 0, value < axis.range.extent]
        if not reducing and place.scan is None and any(isinstance(outer.op, ScanOp) for outer, _ in place.enclosing()):
            conditions += self._wanted_where(place)
        return simplify(all_of(conditions), nest.facts)

    def _wanted_where(self, place: Place) -> list[Expr]:
        """The guards that all its consumers have. Past a step's ragged end lie states that are not yet written."""
        guards = [
            [each for each in conjuncts(self.nests[consumer].spatial_guard) if each.variables.isdisjoint(running)]
            for consumer in place.consumers
            for running in [self._running(place, consumer)]
        ]
        return [each for own in guards[:1] for each in own if all(each in set(other) for other in guards)]

    def _loop(self, place: Place, leaf: IterVar, extent: Expr, nest: Nest) -> Loop:
        kind = place.stage._kinds.get(leaf, LoopKind.SERIAL)
        var = leaf.var.fresh()
        if kind is LoopKind.THREAD:
            thread = place.stage._threads[leaf]
            var, extent = thread.var, self._bind(place, leaf, thread, simplify(extent.astype(INT32), self._facts))
        elif kind in (LoopKind.VTHREAD, LoopKind.VECTORIZED, LoopKind.UNROLLED) and not isinstance(extent, Const):
            raise place.stage._error(
                f"makes `{leaf.name}` {kind.value}, but its extent `{extent}` is not a constant; split it first"
            )
        nest.facts = nest.facts.in_loop(var, extent)
        return Loop(leaf, var, extent, kind)

    def _bind(self, place: Place, leaf: IterVar, thread: IterVar, extent: Expr) -> Expr:
        """The extent of the thread axis in this kernel."""
        stage = place.stage
        what = f"binds `{leaf.name}` (extent {extent}) to {thread.thread_tag}"
        declared = thread.dom is not None
        wanted = thread.range.extent.astype(INT32) if declared else extent
        if not (
            isinstance(wanted, Const) if thread.var in set(THREAD_IDX) else is_size(wanted) or not wanted.reads_memory
        ):
            raise stage._error(f"{what}, but that takes an extent known before the launch; split the axis first")
        first = self.threads[place.kernel].setdefault(thread.var, Binding(wanted, declared, stage.name, leaf.name))
        if wanted is not first.extent and (declared or not first.declared):
            raise stage._error(
                f"{what}, but stage `{first.stage}` in the same kernel binds it with extent {first.extent}. "
                "Split both by the same factor."
            )
        if extent is not first.extent and not prove(extent <= first.extent, self._facts):
            raise stage._error(f"{what}, whose range is only {first.extent}")
        return first.extent

    def _region(self, place: Place, op: ComputeOp, facts: Facts) -> tuple[Range, ...]:
        whole = [axis.range for axis in op.axis]
        if place.scan is not None:
            return self._scan_step(place, place.scan, whole[0]), *whole[1:]
        if place.parent is None:
            return tuple(whole)
        reads: list[list[Interval | None]] = [[] for _ in op.axis]
        for consumer in place.consumers:
            assert isinstance(consumer.op, ComputeOp)
            nest, running = self.nests[consumer], self._running(place, consumer)
            values = dict(nest.values)
            # The loops of a split may cover more than the region. Along time, that is steps which are yet to come.
            for axis, steps in zip(consumer.op.axis, nest.region, strict=True):
                if self._is_in_time(consumer, axis, steps):
                    step = axis.var.fresh()
                    values[axis.var], running[step] = steps.min.astype(step.dtype) + step, steps.extent
            for load in (load for load in loads(*consumer.op.exprs) if load.buffer in op.outputs):
                for found, index in zip(reads, load.indices, strict=True):
                    found.append(interval(substitute(index, values), running, nest.facts))
        # Loops that must have the extent of the consumer's tile keep it, even where the tensor is smaller.
        rigid = bool(place.stage._threads or place.stage._intrinsic)
        return tuple(_fit(union(found, facts), axis, rigid, facts) for found, axis in zip(reads, whole, strict=True))

    def _is_in_time(self, place: Place, axis: IterVar, part: Range) -> bool:
        """Whether this part of its region moves with the step of a scan around it."""
        scans = (outer for outer, _ in place.enclosing() if isinstance(outer.op, ScanOp))
        times = [self.nests[scan].loops[-1] for scan in scans]
        # Where a scan has a single step, its time has been folded to a constant.
        fixed = isinstance(part.min, Const) and part.extent is not axis.range.extent
        return any(time.var in part.min.variables or (fixed and time.extent is ONE) for time in times)

    def _scan_step(self, place: Place, scan: Place, steps: Range) -> Range:
        assert isinstance(scan.op, ScanOp)
        if place.depth < len(scan.leaves) - 1:
            length = scan.op.output(0).shape[0]
            return Range(steps.min, simplify(minimum(steps.extent, length), self._facts))
        return Range(scan.op.scan_axis.range.min + self.nests[scan].loops[-1].var, ONE)

    def _running(self, place: Place, consumer: Place) -> dict[Var, Expr]:
        """The consumer's loops and threads that one copy of the producer serves, with their extents."""
        standing = {
            loop.var for loop in self.outer_loops(place) if place.scope == LOCAL or loop.kind is not LoopKind.VTHREAD
        }
        loops = [*self.outer_loops(consumer), *self.nests[consumer].loops]
        running = {
            loop.var: loop.extent for loop in loops if loop.var not in standing and not isinstance(loop.var, Builtin)
        }
        for var, binding in self.threads[consumer.kernel].items():
            if _cooperates(place, var):
                running[var] = binding.extent
        return running


def _cooperates(place: Place, thread: Var) -> bool:
    """Whether threads along this axis work on the same elements: they share the memory, or join in an allreduce."""
    reducing = {axis.var for leaf, axis in place.stage._threads.items() if leaf.reduces}
    return thread in reducing or shares(place.scope, thread)


def shares(scope: str, thread: Var) -> bool:
    """Whether threads that differ along this axis see the same memory of that scope."""
    return scope == GLOBAL or (scope != LOCAL and thread in set(THREAD_IDX))


def _fit(needed: Interval | None, axis: Range, rigid: bool, facts: Facts) -> Range:
    if needed is None:
        return axis
    extent = simplify(needed.span + 1, facts)
    if isinstance(extent, Const):
        smaller = rigid or not prove(axis.extent <= extent, facts)
    else:
        smaller = not isinstance(axis.extent, Const) and prove(extent < axis.extent, facts)
    return Range(needed.low, const(max(int(extent), 0)) if isinstance(extent, Const) else extent) if smaller else axis


def _check_order(place: Place, loops: list[Loop]) -> None:
    for depth, loop in enumerate(loops):
        for inner in loops[depth:]:
            if inner.var in loop.extent.variables and (
                inner.kind is not LoopKind.THREAD or loop.kind is LoopKind.THREAD
            ):
                raise place.stage._error(
                    f"must have `{loop.axis.name}` inside `{inner.axis.name}`, which its extent depends on"
                )
