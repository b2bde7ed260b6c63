"""Settle where each stage is computed and in what memory, and refuse what cannot be."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from crosswarp.errors import ScheduleError
from crosswarp.target.registry import kinds
from crosswarp.te.axis import IterVar
from crosswarp.te.inlining import Inliner
from crosswarp.te.scan import cell_of
from crosswarp.te.schedule import Schedule
from crosswarp.te.stage import Stage
from crosswarp.te.tensor import ComputeOp, Operation, PlaceholderOp, ScanOp, Tensor
from crosswarp.tir.buffer import GLOBAL, LOCAL, SCOPES, SHARED
from crosswarp.tir.limits import MOST_NESTED_STAGES, MOST_STAGES


@dataclass(eq=False)
class Place:
    """A stage that is not inlined."""

    stage: Stage
    op: Operation
    """With the inlined stages written into it."""
    parent: Place | None = None
    depth: int = 0
    """Which of the parent's loops it is in; -1 is before them all."""
    scope: str = GLOBAL
    scan: Place | None = None
    """Set for the init and update stages of a scan, which write its outputs."""
    consumers: list[Place] = field(default_factory=list)
    attached: list[Place] = field(default_factory=list)
    """Producers first."""

    @property
    def leaves(self) -> list[IterVar]:
        return self.stage.leaf_iter_vars

    @property
    def kernel(self) -> Place:
        """The outermost stage of the same launch. A scan that opens no threads loops on the host."""
        if self.parent is None or (self.scope == GLOBAL and not self.parent.stage._threads):
            return self
        return self.parent.kernel

    @property
    def nesting(self) -> int:
        """How many stages it is computed inside."""
        return 0 if self.parent is None else self.parent.nesting + 1

    def enclosing(self) -> Iterator[tuple[Place, IterVar]]:
        """The loops around it, the outermost first."""
        if self.parent is not None:
            yield from self.parent.enclosing()
            yield from ((self.parent, leaf) for leaf in self.parent.leaves[: self.depth + 1])

    def is_within(self, other: Place, depth: int) -> bool:
        """Whether it runs inside that loop of `other`."""
        if self is other or self.parent is None:
            return self is other
        return self.depth >= depth if self.parent is other else self.parent.is_within(other, depth)


def place_stages(schedule: Schedule, arguments: Sequence[Tensor]) -> list[Place]:
    """Producers first."""
    kept = {*schedule.outputs, *(tensor.op for tensor in arguments)}
    stages = schedule.stages
    places = _inline(stages, kept)
    if len(places) > MOST_STAGES:
        raise ScheduleError(f"the schedule computes {len(places)} stages; the limit is {MOST_STAGES}, so split it")
    for place in places.values():
        for producer in dict.fromkeys(tensor.op for tensor in place.op.input_tensors):
            if producer in places:
                places[producer].consumers.append(place)
        _attach(place, places)
    for place in places.values():
        if isinstance(place.op, ScanOp):
            _gather_cell(place, place.op, places)
    for place in reversed(places.values()):
        _check_attachment(place, kept)
        place.scope = _scope(place, kept)
    for place in places.values():
        if place.parent is not None:
            place.parent.attached.append(place)
    return list(places.values())


def _inline(stages: list[Stage], kept: set[Operation]) -> dict[Operation, Place]:
    inlined = Inliner()
    places: dict[Operation, Place] = {}
    for stage in stages:
        op = stage.op
        if stage._inlined:
            if stage.origin_op in kept:
                raise stage._error("is an output, so it cannot be inlined")
            for value_index in range(op.num_outputs):
                inlined.add(op, value_index)
        elif not isinstance(op, PlaceholderOp):
            if isinstance(op, ComputeOp) and any(tensor in inlined for tensor in op.input_tensors):
                op = op.computed_as(inlined.written_out(op.body, stage.name))
            for tensor in (tensor for tensor in op.input_tensors if tensor in inlined):
                raise stage._error(f"needs `{tensor.name}` in memory, so that cannot be inlined")
            places[stage.origin_op] = Place(stage, op)
    return places


def _attach(place: Place, places: dict[Operation, Place]) -> None:
    if place.stage._attachment is None:
        return
    parent, leaf = place.stage._attachment
    if parent.origin_op not in places or places[parent.origin_op].stage is not parent:
        raise place.stage._error(f"is computed at `{parent.name}`, which is inlined or in another schedule")
    place.parent, place.depth = places[parent.origin_op], parent._depth(leaf, f"hold `{place.stage.name}` at")
    ancestor: Place | None = place.parent
    while ancestor is not None:
        if ancestor is place:
            raise place.stage._error(f"is computed at `{parent.name}`, which is computed inside it")
        ancestor = ancestor.parent


def _gather_cell(scan: Place, op: ScanOp, places: dict[Operation, Place]) -> None:
    time = len(scan.leaves) - 1
    for tensors, depth in ((op.init, time - 1), (op.update, time)):
        for place in (places[tensor.op] for tensor in tensors):
            if place.stage._attachment is not None or place.stage.scope not in ("", GLOBAL):
                raise place.stage._error(f"writes a state of scan `{op.name}`, so it takes no compute_at or scope")
            if place.scan not in (None, scan):
                raise place.stage._error(f"writes states of two scans; give `{op.name}` a te.compute of its own")
            place.parent, place.depth, place.scan = scan, depth, scan
    for other in (each.op for each in places.values() if each is not scan and isinstance(each.op, ScanOp)):
        for state in (state for state in op.state_placeholder if state in other.state_placeholder):
            raise scan.stage._error(f"shares `{state.name}` with scan `{other.name}`; give each a state of its own")
    inputs = list(places)[: list(places).index(scan.stage.origin_op)]
    members = cell_of(op, inputs, {origin: place.op for origin, place in places.items()})
    cell = [places[origin] for origin in inputs if origin in members]
    for place in cell:
        if place.parent is None:
            place.parent, place.depth = scan, time
    for place in cell:
        if not place.is_within(scan, time):
            raise place.stage._error(f"depends on a state of scan `{op.name}`, so it must be computed inside its steps")


def _check_attachment(place: Place, kept: set[Operation]) -> None:
    stage, parent = place.stage, place.parent
    if parent is None:
        return
    where = f"`{parent.stage.name}`" + (f", in `{parent.leaves[place.depth].name}`" if place.depth >= 0 else "")
    if stage.origin_op in kept:
        raise stage._error(f"is an output, so it cannot be computed at {where}")
    if place.nesting > MOST_NESTED_STAGES:
        raise stage._error(f"is computed inside more than {MOST_NESTED_STAGES} others; inline some of them")
    for consumer in place.consumers:
        if not consumer.is_within(parent, place.depth) or (
            place.scan is None and not isinstance(consumer.op, ComputeOp)
        ):
            raise stage._error(f"is computed at {where}, but `{consumer.stage.name}` reads it outside that loop")


def _scope(place: Place, kept: set[Operation]) -> str:
    stage, parent = place.stage, place.parent
    bound = {leaf: thread.thread_tag for leaf, thread in stage._threads.items() if not leaf.reduces}
    if stage.scope not in ("", *SCOPES):
        return _back_end_scope(place, kept)
    if parent is None:
        if stage.scope in (SHARED, LOCAL):
            raise stage._error(f"is {stage.scope}, so it must be computed inside a stage that reads it; use compute_at")
        return stage.scope or GLOBAL
    scope = stage.scope
    if scope in ("", GLOBAL):
        # In a persistent scan, a stage that binds no block is computed by each thread or block that reads it.
        spans_blocks = any(tag.startswith("blockIdx") for tag in bound.values())
        private = parent.stage._threads and place.scan is None and not (scope or spans_blocks)
        if isinstance(parent.op, ScanOp) and not private:
            return GLOBAL
        # A kernel cannot allocate global memory, so take the narrowest scope that serves.
        around = [
            owner.stage._threads[leaf].thread_tag for owner, leaf in place.enclosing() if leaf in owner.stage._threads
        ]
        cooperates = any(tag.startswith("threadIdx") for tag in bound.values())
        scope = (
            SHARED if cooperates or (around and around[-1].startswith("blockIdx") and _has_threads(parent)) else LOCAL
        )
    if isinstance(parent.op, ScanOp) and not parent.stage._threads:
        raise stage._error(f"is {scope}, but the steps of scan `{parent.stage.name}` are launches; give it env_threads")
    for leaf, tag in bound.items():
        if tag.startswith("blockIdx") or (scope == LOCAL and tag.startswith("threadIdx")):
            owner = "thread" if scope == LOCAL else "block"
            raise stage._error(
                f"is {scope}, so each {owner} needs all of its own copy; it cannot bind `{leaf.name}` to {tag}"
            )
    return scope


def _back_end_scope(place: Place, kept: set[Operation]) -> str:
    """Which target it suits, and whether it fits there, is for that target's passes to say."""
    stage = place.stage
    known = dict.fromkeys([*SCOPES, *(scope for kind in kinds() for scope in kind.scopes)])
    if stage.scope not in known:
        raise stage._error(f"has the scope {stage.scope!r}; the scopes are {', '.join(known)}")
    if stage.origin_op in kept:
        raise stage._error(f"is an output, so it cannot live in {stage.scope}; use cache_write")
    if not all(isinstance(each.op, ComputeOp) or place.scan for each in (place, *place.consumers)):
        raise stage._error(f"can live in {stage.scope} only if it and its readers are from te.compute")
    return stage.scope


def _has_threads(place: Place) -> bool:
    return any(thread.thread_tag.startswith("threadIdx") for thread in place.stage._threads.values())
