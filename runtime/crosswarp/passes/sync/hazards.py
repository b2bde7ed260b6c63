"""Find the pairs of accesses that two threads may make to one element with no barrier between them.

Each statement is summed up by the accesses that no barrier separates from its start, and from its end. A hazard is
found where the end of one statement meets the start of a later one, or the end of a loop's body meets its own start.
Where threads take a branch differently, its `else` arm is a later statement than its first arm.

Two accesses are a hazard unless they are proved not to be: an index that comes from data may be any. Only what no
barrier could order is left for the checker to report: a statement that races with itself, and global memory within
a loop that threads cannot run in step. Two atomics are never a hazard.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce

from crosswarp.passes.flatten import flat_index
from crosswarp.passes.sync.overlap import Overlaps, PlacedAccess, Reach
from crosswarp.passes.sync.uniformity import Uniformity, loops_out_of_step
from crosswarp.tir.accesses import buffers_written, own_accesses
from crosswarp.tir.bounds import Facts
from crosswarp.tir.buffer import GLOBAL, Buffer
from crosswarp.tir.construct import const
from crosswarp.tir.expr import Broadcast, Expr, Index, Ramp, Var
from crosswarp.tir.simplify import prove, simplify
from crosswarp.tir.stmt import Barrier, For, If, Kernel, Let, Pragma, Stmt, While, seq, statements
from crosswarp.tir.visit import substitute

ORDERED = "ordered"
"""The key of a pragma whose body has all the barriers that it needs within itself."""

Exposed = Mapping[PlacedAccess, Reach]
"""Accesses, each with the threads for which a barrier does stand in between."""


@dataclass(frozen=True)
class _Summary:
    head: Exposed = field(default_factory=dict)
    tail: Exposed = field(default_factory=dict)
    orders: Reach = Reach.THREAD
    """For whom every path through the statement holds a barrier."""


@dataclass(frozen=True)
class _Place:
    facts: Facts
    loops: tuple[tuple[Var, Expr], ...] = ()
    conditions: tuple[Expr, ...] = ()
    aliases: Mapping[Var, Expr] = field(default_factory=dict)
    same: frozenset[Var] = frozenset()
    """The variables that two threads agree on when both are here."""
    ordered: bool = False
    ragged: bool = False
    """Whether a loop around it runs longer in some threads than in others."""
    out_of_step: bool = False
    """Whether that loop also has no known bound, so that it cannot hold a barrier."""

    def resolve(self, expr: Expr) -> Expr:
        return substitute(expr, self.aliases) if self.aliases else expr


class Hazards:
    """Between the threads of a block or of the grid, as `scope` says, on the buffers that are `watched`."""

    def __init__(self, kernel: Kernel, scope: Reach, warp_size: int, watched: Callable[[Buffer], bool]) -> None:
        self.buffers = {each for each in buffers_written(kernel.body) if watched(each) and not each.is_partitioned}
        self._scope = scope
        self._start = _Place(Facts.of(kernel))
        self._overlaps = Overlaps(kernel, warp_size, across_blocks=scope is Reach.GRID)
        self.follow(kernel)
        self._helpers: dict[object, Index] = {}
        self._anywhere = Var("anywhere")
        self._only_fenced = False
        self._added: list[Barrier] = []

    def follow(self, kernel: Kernel) -> None:
        """Learns the loops and variables of the kernel as it is now. Hoisting barriers changes both."""
        self._uniformity = Uniformity(kernel, across_blocks=self._scope is Reach.GRID)
        self._out_of_step = loops_out_of_step(kernel, self._uniformity)

    def resolve(self, body: Stmt, *, only_fenced: bool = False) -> tuple[Stmt, list[Barrier]]:
        """The body with a barrier for each hazard, and those barriers.

        With `only_fenced`, only global memory is looked at, and only barriers that fence it count.
        """
        self._only_fenced, self._added = only_fenced, []
        return self._sequence(body, self._start)[0], self._added

    def _barrier(self) -> Barrier:
        self._added.append(Barrier("global" if self._scope is Reach.GRID else "shared", self._only_fenced))
        return self._added[-1]

    def _orders(self, barrier: Barrier) -> Reach:
        if barrier.scope == "global":
            return self._scope
        if self._scope is Reach.GRID or (self._only_fenced and not barrier.fences_global):
            return Reach.THREAD
        return Reach.WARP if barrier.scope == "warp" else Reach.BLOCK

    def _sequence(self, body: Stmt, place: _Place) -> tuple[Stmt, _Summary]:
        result: list[Stmt] = []
        total = _Summary()
        for original in statements(body):
            stmt, summary = self._statement(original, place)
            if self._clash(total.tail, summary.head, place):
                result.append(self._barrier())
                total = self._then(total, _Summary(orders=self._scope))
            result.append(stmt)
            total = self._then(total, summary)
            if isinstance(stmt, Let) and stmt.var.dtype.lanes == 1:
                if not stmt.value.reads_memory:
                    place = replace(place, aliases={**place.aliases, stmt.var: place.resolve(stmt.value)})
                elif not self._uniformity.varies(stmt.var):
                    place = replace(place, same=place.same | {stmt.var})
        return seq(result), total

    def _statement(self, stmt: Stmt, place: _Place) -> tuple[Stmt, _Summary]:
        own = dict.fromkeys(self._accesses(stmt, place), Reach.THREAD)
        match stmt:
            case Barrier():
                return stmt, _Summary(orders=self._orders(stmt))
            case Pragma(key, _, body):
                body, summary = self._sequence(body, replace(place, ordered=place.ordered or key == ORDERED))
                return replace(stmt, body=body), summary
            case If(condition, then, otherwise):
                then, taken = self._arm(then, condition, own, place, own)
                before = _either(own, taken.tail) if self._uniformity.varies(condition) else own
                otherwise, other = self._arm(otherwise, ~condition, own, place, before)
                head, tail = _either(taken.head, other.head), _either(taken.tail, other.tail)
                return If(condition, then, otherwise), _Summary(head, tail, min(taken.orders, other.orders))
            case For():
                return self._loop(stmt, own, place)
            case While():
                return self._while(stmt, own, place)
        return stmt, _Summary(own, own)

    def _arm(self, body: Stmt, condition: Expr, own: Exposed, place: _Place, before: Exposed) -> tuple[Stmt, _Summary]:
        """`own` are the accesses of the condition, and `before` all of the branch that must end before the arm."""
        condition = place.resolve(condition)
        inside = place if condition.reads_memory else replace(place, conditions=(*place.conditions, condition))
        body, summary = self._sequence(body, inside)
        if self._clash(before, summary.head, place):
            body, summary = self._after_barrier(body, summary)
        return body, self._then(_Summary(own, own), summary)

    def _loop(self, loop: For, own: Exposed, place: _Place) -> tuple[Stmt, _Summary]:
        var, extent = loop.var, place.resolve(loop.extent)
        inside = replace(
            place,
            loops=(*place.loops, (var, extent)),
            same=place.same | {var},
            ragged=place.ragged or self._uniformity.varies(extent),
            out_of_step=place.out_of_step or var in self._out_of_step,
        )
        body, summary = self._sequence(loop.body, inside)
        later = var + 1
        if summary.orders < self._scope:
            skipped = self._helper(var, "skipped", var)
            later += skipped
        head = {access.substitute({var: later}): ordered for access, ordered in summary.head.items()}
        if summary.orders < self._scope:
            head = {replace(a, loops=(*a.loops, (skipped, extent))): ordered for a, ordered in head.items()}
        carried = self._clash(summary.tail, head, replace(inside, same=place.same), shared_counter=var)
        if carried or self._clash(own, summary.head, place):
            body, summary = self._after_barrier(body, summary)
        if summary.orders >= self._scope and not extent.reads_memory and not inside.ragged:
            summary = _Summary(
                {a.substitute({var: const(0, var.dtype)}): ordered for a, ordered in summary.head.items()},
                {a.substitute({var: extent - 1}): ordered for a, ordered in summary.tail.items()},
                summary.orders,
            )
        if summary.orders and not prove(extent > 0, place.facts):
            summary = replace(summary, orders=Reach.THREAD)
        return replace(loop, body=body), self._then(_Summary(own, own), summary)

    def _while(self, loop: While, own: Exposed, place: _Place) -> tuple[Stmt, _Summary]:
        """The condition, whose accesses are `own`, runs before the first turn and after each."""
        varies = self._scope is Reach.GRID or self._uniformity.varies(loop.condition)
        inside = replace(place, ragged=place.ragged or varies, out_of_step=place.out_of_step or varies)
        body, summary = self._sequence(loop.body, inside)
        if self._clash(summary.tail, own, inside):
            body, summary = seq([body, self._barrier()]), self._then(summary, _Summary(orders=self._scope))
        if self._clash(_either(own, summary.tail), summary.head, inside):
            body, summary = self._after_barrier(body, summary)
        return replace(loop, body=body), _Summary(_either(own, summary.head), _either(own, summary.tail))

    def _after_barrier(self, body: Stmt, summary: _Summary) -> tuple[Stmt, _Summary]:
        return seq([self._barrier(), body]), self._then(_Summary(orders=self._scope), summary)

    def _then(self, first: _Summary, second: _Summary) -> _Summary:
        return _Summary(
            _either(first.head, self._behind(second.head, first.orders)),
            _either(self._behind(first.tail, second.orders), second.tail),
            max(first.orders, second.orders),
        )

    def _behind(self, accesses: Exposed, orders: Reach) -> Exposed:
        return {} if orders >= self._scope else {access: max(ordered, orders) for access, ordered in accesses.items()}

    def _clash(self, earlier: Exposed, later: Exposed, place: _Place, shared_counter: Var | None = None) -> bool:
        if place.ordered:
            return False
        same = place.same if shared_counter is None else place.same | {shared_counter}
        harmless = Reach.BLOCK if self._scope is Reach.GRID else Reach.THREAD
        return any(
            self._overlaps.reach(first, second, same) > max(harmless, before, after)
            for first, before in earlier.items()
            for second, after in later.items()
            if first.buffer is second.buffer and (first.writes or second.writes)
            if not (first.is_atomic and second.is_atomic)
            if not (place.out_of_step and first.buffer.joins_blocks)
        )

    def _accesses(self, stmt: Stmt, place: _Place) -> Iterator[PlacedAccess]:
        for buffer, known, writes, is_atomic in own_accesses(stmt):
            if buffer not in self.buffers or (self._only_fenced and buffer.scope != GLOBAL):
                continue
            indices = (self._anywhere,) if known is None else known
            lanes = max((index.dtype.lanes for index in indices), default=1)
            lane = self._helper("lane", "lane", const(0))
            scalars = tuple(self._scalar(place.resolve(index), lane) for index in indices)
            loops = (*place.loops, (lane, const(lanes))) if lanes > 1 else place.loops
            facts = reduce(lambda outer, loop: outer.in_loop(*loop), loops, place.facts)
            offset = simplify(flat_index(buffer, scalars), facts) if len(scalars) != 1 else scalars[0]
            yield PlacedAccess(buffer, writes, scalars, offset, loops, place.conditions, is_atomic)

    def _scalar(self, index: Expr, lane: Var) -> Expr:
        match index:
            case Ramp(base, stride):
                return base + stride * lane
            case Broadcast(value):
                return value
        return index if index.dtype.lanes == 1 else Var("gathered", index.dtype.element)

    def _helper(self, key: object, name: str, like: Expr) -> Index:
        """The same variable each time, so that answers can be remembered."""
        return self._helpers.setdefault(key, Index(name, like.dtype))


def _either(first: Exposed, second: Exposed) -> Exposed:
    return {**first, **{access: min(ordered, first.get(access, ordered)) for access, ordered in second.items()}}
