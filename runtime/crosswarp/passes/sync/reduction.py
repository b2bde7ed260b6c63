"""The three ways to reduce over threads. Each emits its steps and gives the expressions that then hold the result."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from crosswarp.tir.buffer import LOCAL, SHARED, Buffer
from crosswarp.tir.construct import const, if_then_else, lane, reinterpret, select
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import TRUE, ZERO, Expr, Index, Load, Pack, Var
from crosswarp.tir.stmt import Barrier, For, Let, Reducer, Shuffle, Stmt, Store, guard, seq
from crosswarp.tir.visit import combine

Values = Sequence[Expr]
"""One for each member of the reducer's tuple."""


@dataclass
class Reduction:
    """A block's threads as `groups` groups of `extent`, and the statements emitted so far."""

    reducer: Reducer
    values: Values
    thread: Expr
    rank: Expr
    extent: int
    group: Expr
    groups: int
    consecutive: bool
    """Whether `thread` is `group * extent + rank`."""
    leader_only: bool
    """Whether only the thread of rank 0 uses the result, so that nobody need wait for it."""
    warp_size: int
    allocate: Callable[[str, DType, int, str], Buffer]
    stmts: list[Stmt] = field(default_factory=list)

    @property
    def aligned(self) -> bool:
        """Whether each group lies in one warp or starts at the start of one."""
        whole = self.extent % self.warp_size == 0 or self.warp_size % self.extent == 0
        return self.consecutive and (self.groups == 1 or whole)

    @property
    def within_a_warp(self) -> bool:
        return self.aligned and self.extent <= self.warp_size

    def memory(self, name: str, size: int, scope: str = SHARED) -> list[Buffer]:
        return [self.allocate(name, value.dtype, size, scope) for value in self.values]

    def bind(self, name: str, values: Values) -> Values:
        lets = [Let(Var(name, value.dtype), value) for value in values]
        self.stmts += lets
        return [let.var for let in lets]

    def only_where(self, condition: Expr, values: Values) -> Values:
        return [if_then_else(condition, *pair) for pair in zip(values, self.reducer.identity, strict=True)]

    def accumulate(self, buffers: Sequence[Buffer], at: Expr, others: Values) -> Stmt:
        totals = combine(self.reducer, _load(buffers, at), others)
        if len(totals) == 1:
            return _store(buffers, at, totals)
        lets = [Let(Var("combined", total.dtype), total) for total in totals]
        return seq([*lets, _store(buffers, at, [let.var for let in lets])])


def _load(buffers: Sequence[Buffer], at: Expr) -> Values:
    return [Load(buffer, (at,)) for buffer in buffers]


def _store(buffers: Sequence[Buffer], at: Expr, values: Values) -> Stmt:
    return seq(Store(buffer, (at,), value) for buffer, value in zip(buffers, values, strict=True))


def _halvings(count: int) -> list[int]:
    """The powers of two below `count`, the largest first."""
    return [1 << power for power in reversed(range((count - 1).bit_length()))]


def _fold(r: Reduction, down_to: int) -> list[Buffer]:
    """Leaves each group's result spread over its first `down_to` slots. A barrier must follow."""
    slots, own = r.memory("red_buf", r.groups * r.extent), r.group * r.extent + r.rank
    r.stmts.append(_store(slots, own, r.values))
    writers = r.extent
    for offset in _halvings(r.extent):
        if offset >= down_to:
            if writers > offset:  # Otherwise this step reads nothing that the last one wrote in another thread.
                r.stmts.append(Barrier("shared"))
            writers = min(offset, r.extent - offset)
            r.stmts.append(guard(r.rank < writers, r.accumulate(slots, own, _load(slots, own + offset))))
    return slots


def _publish(r: Reduction, slots: Sequence[Buffer], barrier: Barrier, *, leader_has_it: bool) -> Values:
    if not (r.leader_only and leader_has_it):
        r.stmts.append(barrier)
    return r.only_where(r.rank.equal(0) if r.leader_only else TRUE, _load(slots, r.group * r.extent))


def by_tree(r: Reduction) -> Values:
    return _publish(r, _fold(r, 1), Barrier("shared"), leader_has_it=True)


def by_warp_sync(r: Reduction) -> Values:
    width = min(1 << r.extent.bit_length() - 1, r.warp_size)
    slots = _fold(r, width)
    # Any thread can work on any slot, so where groups straddle warps, each is handed to lanes that share one.
    group, rank = (r.group, r.rank) if r.aligned else (r.thread // width, r.thread % width)
    working = (group < r.groups) & (rank < width)
    for step, offset in enumerate(_halvings(width)):
        r.stmts.append(Barrier("warp" if step or r.aligned else "shared"))
        own, partner = (_load(slots, group * r.extent + position) for position in (rank, rank ^ offset))
        totals = r.bind("partial", r.only_where(working, combine(r.reducer, own, partner)))
        r.stmts += [Barrier("warp"), guard(working, _store(slots, group * r.extent + rank, totals))]
    return _publish(r, slots, Barrier("warp" if r.within_a_warp else "shared"), leader_has_it=r.aligned)


def by_shuffle(r: Reduction) -> Values:
    width, group, rank = r.warp_size, r.group, r.rank
    if r.consecutive:
        values = r.bind("partial", r.values)
    else:  # Deal the values out again, so that those of a group lie in consecutive threads.
        slots = r.memory("red_buf", r.groups * r.extent)
        r.stmts += [_store(slots, group * r.extent + rank, r.values), Barrier("shared")]
        values, group, rank = r.bind("partial", _load(slots, r.thread)), r.thread // r.extent, r.thread % r.extent
    own_lane = r.thread % width
    values = _shuffle_down(r, values, rank, r.extent)
    if r.within_a_warp:
        return values if r.leader_only else [shuffle(r.stmts, value, own_lane - rank) for value in values]

    def first_warp(of: Expr) -> Expr:
        return of * r.extent // width

    most = max((g * r.extent % width + r.extent - 1) // width + 1 for g in range(r.groups))
    partials = r.memory("warp_buf", r.groups * most)
    mine = group * most + r.thread // width - first_warp(group)
    r.stmts += [guard(own_lane.equal(0) | rank.equal(0), _store(partials, mine, values)), Barrier("shared")]

    # Lanes that all belong to one group share the work. A last warp that is not full has too few of them.
    lanes = min(width, most) if r.aligned and (r.leader_only or r.extent % width == 0) else 1
    start, wanted = (own_lane if lanes > 1 else ZERO), (r.rank < lanes if r.leader_only else TRUE)
    count = (r.group * r.extent + r.extent - 1) // width - first_warp(r.group) + 1
    totals, step = r.memory("total", 1, LOCAL), Index("warp")
    position = (step + 1) * lanes + start
    more = guard(wanted & (position < count), r.accumulate(totals, ZERO, _load(partials, r.group * most + position)))
    r.stmts.append(
        _store(totals, ZERO, r.only_where(wanted & (start < count), _load(partials, r.group * most + start)))
    )
    r.stmts.append(For(step, const(-(-most // lanes) - 1), more))
    if lanes == 1:
        return _load(totals, ZERO)
    values = _shuffle_down(r, r.bind("partial", _load(totals, ZERO)), own_lane, lanes)
    return values if r.leader_only else [shuffle(r.stmts, value, ZERO) for value in values]


def _shuffle_down(r: Reduction, values: Values, rank: Expr, extent: int) -> Values:
    """Gives the first lane of each run of consecutive ranks in a warp the result of that run."""
    own_lane = r.thread % r.warp_size
    for offset in _halvings(min(extent, r.warp_size)):
        others = [shuffle(r.stmts, value, (own_lane + offset) % r.warp_size) for value in values]
        in_run = (own_lane + offset < r.warp_size) & (rank + offset < extent)
        combined = combine(r.reducer, values, others)
        values = r.bind("partial", [select(in_run, *pair) for pair in zip(combined, values, strict=True)])
    return values


def shuffle(stmts: list[Stmt], value: Expr, source: Expr) -> Expr:
    """In words of 32 bits, the only size that every device with shuffles can move."""
    dtype = value.dtype
    if dtype.lanes > 1:
        return Pack(tuple(shuffle(stmts, lane(value, i), source) for i in range(dtype.lanes)))
    if dtype.bits < 32:
        return shuffle(stmts, value.astype("float32" if dtype.is_float else "int32"), source).astype(dtype)
    if dtype.bits > 32:  # By shifts: at 16 lanes, lavapipe 26.2 crashes on a bitcast from a pair of words.
        bits = reinterpret(value, "uint64")
        low, high = (shuffle(stmts, word.astype("uint32"), source).astype("uint64") for word in (bits, bits >> 32))
        return reinterpret(high << 32 | low, dtype)
    other = Var("other", dtype)
    stmts.append(Shuffle(other, value, source))
    return other
