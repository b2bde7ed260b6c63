"""Shuffles, votes and reductions among the lanes that a mask names."""

from collections.abc import Callable, Sequence

from crosswarp.engine.ir import BOOL, F32, I32, I64, Action, Constant, Scope, Site, Special, Trait, Value
from crosswarp.engine.number import Number
from crosswarp.engine.ptx import specials
from crosswarp.engine.ptx.atomics import combined
from crosswarp.engine.ptx.context import Context, items
from crosswarp.engine.ptx.formulas import canonical_nan, mode
from crosswarp.engine.ptx.syntax import Opcode, Operand, Register
from crosswarp.engine.ptx.tables import instruction

_REDUCTIONS = "add min max and or xor"


def kind_of(c: Context, name: str) -> int:
    """From sm_70 on, threads meet at different instructions of one kind."""
    kinds: dict[str, int] = c.kept.setdefault(kind_of, {})  # type: ignore[assignment]
    return kinds.setdefault(name, len(kinds) + 1)


def read_mask(c: Context, mask: Operand) -> Value:
    """A number of 32 bits names 32 lanes, whatever its sign."""
    return c.builder.convert(c.read_whole(mask), I64)


def _meet(c: Context, op: Opcode, mask: Operand, *values: Value) -> None:
    b, name = c.builder, "shuffle" if op.name == "shfl" else op.name
    site = Site(Action.EXCHANGE, b.place, len(values), traits=Trait.INDEPENDENT.value, meets=Scope.SUBGROUP, note=name)
    b.barrier(site._replace(kind=kind_of(c, op.text)), [*values, read_mask(c, mask)])


def _present(c: Context) -> Value:
    return c.pack([c.builder.special(Special.ACTIVE, word) for word in range(2)])


def _write_mask(c: Context, result: Operand, mask: Value) -> None:
    c.write(result, mask if isinstance(result, Register) and result.bits == 64 else c.builder.convert(mask, I32))


def _fold(c: Context, lanes: Value, own: Value, first: Value, step: Callable[[Value, Value, Value], Value]) -> Value:
    """`step` takes the total, a lane, and what that lane gave in place of `own`."""
    b = c.builder
    total, left = b.variable(first), b.variable(lanes)
    with b.loop(0, b.op("ctpop", lanes)):
        lane = b.op("cttz", left)
        b.assign(total, step(total, lane, b.from_lane(b.convert(lane, I32), 0, own.type)))
        b.assign(left, b.op("and", left, b.op("sub", left, 1)))
    return total


def _those(c: Context, own: Value, holds: Callable[[Value], Value]) -> Value:
    """The mask of the lanes for whose values it holds."""
    b = c.builder

    def step(total: Value, lane: Value, given: Value) -> Value:
        return b.op("or", total, b.op("shl", b.convert(holds(given), I64), lane))

    return _fold(c, _present(c), own, Constant(I64, 0), step)


def _write_with_predicate(c: Context, results: Sequence[Operand], holds: Value) -> None:
    for predicate in results[1:]:
        c.write(predicate, holds)


@instruction("shfl.sync", "up down bfly idx")
def _shuffle(
    c: Context, op: Opcode, result: Operand, source: Operand, by: Operand, bounds: Operand, mask: Operand
) -> None:
    b, how, lane, low = c.builder, mode(op, "up down bfly idx"), specials.lane(c), c.width - 1
    _meet(c, op, mask, c.read(source, I32))
    step, fields = b.op("and", c.read(by, I32), max(low, 31)), c.read(bounds, I32)
    segment = b.op("and", b.op("lshr", fields, 8), low)
    first, within = b.op("and", lane, segment), b.op("xor", segment, low)
    bound = b.op("or", first, b.op("and", fields, within))
    if how == "idx":
        other = b.op("or", first, b.op("and", step, within))
    else:
        other = b.op({"up": "sub", "down": "add", "bfly": "xor"}[how], lane, step)
    is_inside = b.compare("sge" if how == "up" else "sle", other, bound)
    c.write(items(result)[0], b.from_lane(b.select(is_inside, other, lane), 0, I32))
    _write_with_predicate(c, items(result), is_inside)


@instruction("vote.sync", "all any uni ballot")
def _vote(c: Context, op: Opcode, result: Operand, source: Operand, mask: Operand) -> None:
    b, how = c.builder, mode(op, "all any uni ballot")
    _meet(c, op, mask, vote := c.read(source, BOOL))
    ballot = _those(c, vote, lambda given: given)
    if how == "ballot":
        return _write_mask(c, result, ballot)
    every, some = b.compare("eq", ballot, _present(c)), b.compare("ne", ballot, 0)
    return c.write(result, {"all": every, "any": some, "uni": b.op("or", every, b.op("xor", some, 1))}[how])


@instruction("match.any.sync match.all.sync")
def _match(c: Context, op: Opcode, result: Operand, source: Operand, mask: Operand) -> None:
    b = c.builder
    _meet(c, op, mask, own := c.read(source, op.type.whole))
    same = _those(c, own, lambda given: b.compare("eq", given, own))
    is_common = b.compare("eq", same, _present(c))
    _write_mask(c, items(result)[0], b.select(is_common, same, 0) if op.has("all") else same)
    _write_with_predicate(c, items(result), is_common)


@instruction("redux.sync", f"{_REDUCTIONS} abs NaN")
def _reduce(c: Context, op: Opcode, result: Operand, source: Operand, mask: Operand) -> None:
    b, how, own = c.builder, mode(op, _REDUCTIONS), c.read(source, op.type.whole)
    _meet(c, op, mask, own := b.op("fabs", own) if op.has("abs") else own)

    def step(total: Value, lane: Value, given: Value) -> Value:
        new = combined(b, how, op.type, total, given)
        if own.type is not F32:
            return new
        is_nan = b.compare("uno", *((total, given) if op.has("NaN") else (new, new)))
        return b.select(is_nan, canonical_nan(Number(b, new)).value, new)

    c.write(result, _fold(c, _present(c), own, Constant(own.type, 0) if how in ("add", "xor") else own, step))


@instruction("elect.sync")
def _elect(c: Context, op: Opcode, results: Operand, mask: Operand) -> None:
    b = c.builder
    _meet(c, op, mask)
    leader = b.convert(b.op("cttz", _present(c)), I32)
    c.write_all(results, [leader, b.compare("eq", leader, specials.lane(c))])


@instruction("activemask")
def _active_mask(c: Context, op: Opcode, result: Operand) -> None:
    """All the lanes that can come here without this one's help."""
    c.builder.barrier(Site(Action.EXCHANGE, c.builder.place, traits=Trait.INDEPENDENT.value, meets=Scope.SUBGROUP))
    _write_mask(c, result, _present(c))
