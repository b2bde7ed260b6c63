"""Operations among the lanes of a subgroup."""

from collections.abc import Callable
from functools import partial, reduce

from crosswarp.engine import ir
from crosswarp.engine.builder import Builder
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.ir import Constant, Origin, Scope, Special, Value
from crosswarp.engine.spirv import blocks, memory, semantics
from crosswarp.engine.spirv.builtins import all_lanes, lane, lanes_through, words
from crosswarp.engine.spirv.context import Context, Pointer, Scalars, effect, value
from crosswarp.engine.spirv.reductions import CLUSTERED, EXCLUSIVE, OPERATORS, REDUCE, identity
from crosswarp.engine.spirv.types import Type

_ANY = "GroupNonUniform"


def _mask(b: Builder, parts: Scalars) -> Value:
    shifted = (b.op("shl", b.convert(word, ir.I128), 32 * position) for position, word in enumerate(parts))
    return reduce(partial(b.op, "or"), shifted)


def _meet(b: Builder, scalars: Scalars, whole: bool = False) -> Value:
    """Gives the mask of the lanes that came."""
    b.exchange(scalars, whole)
    return _mask(b, tuple(b.special(Special.ACTIVE, word) for word in range(4)))


def _bit(b: Builder, mask: Value, position: Value) -> Value:
    return b.convert(b.op("lshr", mask, b.convert(position, ir.I128)), ir.BOOL)


def _first(b: Builder, mask: Value) -> Value:
    return b.convert(b.op("cttz", mask), ir.I32)


def _given_by(b: Builder, source: Value, scalars: Scalars) -> Scalars:
    return tuple(b.from_lane(source, position, each.type) for position, each in enumerate(scalars))


def _fold(
    b: Builder, lanes: Value, scalars: Scalars, initial: Scalars, step: Callable[[Value, Scalars, Scalars], Scalars]
) -> Scalars:
    """From the lowest lane of the mask up."""
    totals, left = tuple(map(b.variable, initial)), b.variable(lanes)
    with b.loop(0, b.convert(b.op("ctpop", lanes), ir.I32)):
        source = _first(b, left)
        for total, new in zip(totals, step(source, totals, _given_by(b, source, scalars)), strict=True):
            b.assign(total, new)
        b.assign(left, b.op("and", left, b.op("sub", left, 1)))
    return totals


def _combine(b: Builder, op: str, lanes: Value, scalars: Scalars) -> Scalars:
    initial = tuple(identity(b, op, each.type) for each in scalars)
    return _fold(b, lanes, scalars, initial, lambda _, totals, given: tuple(map(partial(b.op, op), totals, given)))


def _is_whole(c: Context) -> bool:
    return c.op.name.startswith("Group") and not c.op.name.startswith(_ANY)


def _operator(c: Context) -> str:
    return c.op.name.removeprefix(_ANY).removeprefix("Group").removeprefix("Subgroup").removesuffix("KHR")


def _chosen(b: Builder, how: int) -> Value:
    """The lanes that a reduction or a scan takes in."""
    return all_lanes(b) if how == REDUCE else b.op("lshr", lanes_through(b, lane(b)), int(how == EXCLUSIVE))


@value(*(kind + name for kind in (_ANY, "Group") for name in OPERATORS))
def _reduce(c: Context, type: Type, scope: int, how: int, operand: int, cluster: int = 0) -> Scalars:
    b, op, scalars = c.builder, OPERATORS[_operator(c)], c[operand]
    if how > CLUSTERED:
        raise NotCheckable("the checker cannot run a reduction over the partitions of a subgroup")
    if semantics.scope(c, scope) is not Scope.SUBGROUP:
        return tuple(blocks.combine(c, op, how, each) for each in scalars)
    active = _meet(b, scalars, _is_whole(c))
    if how != CLUSTERED:
        return _combine(b, op, b.op("and", active, _chosen(b, how)), scalars)
    size = c.number(cluster)
    lanes = b.op("shl", (1 << min(size, 128)) - 1, b.convert(b.op("and", lane(b), -size), ir.I128))
    is_too_wide = b.compare("ult", b.special(Special.WIDTH), size)
    totals = _combine(b, op, b.op("and", active, lanes), scalars)
    return tuple(b.unset_if(is_too_wide, each, Origin.LANE_PAST_WIDTH) for each in totals)


@value(*(f"{kind}{name}" for kind in (_ANY, "Group") for name in ("All", "Any")), "SubgroupAllKHR", "SubgroupAnyKHR")
def _vote(c: Context, type: Type, *operands: int) -> Scalars:
    op, scalars = "and" if _operator(c) == "All" else "or", c[operands[-1]]
    if operands[1:] and semantics.scope(c, operands[0]) is not Scope.SUBGROUP:
        return (blocks.combine(c, op, REDUCE, scalars[0]),)
    return _combine(c.builder, op, _meet(c.builder, scalars, _is_whole(c)), scalars)


@value(f"{_ANY}AllEqual", "SubgroupAllEqualKHR")
def _all_equal(c: Context, type: Type, *operands: int) -> Scalars:
    b, scalars = c.builder, c[operands[-1]]
    equal = partial(b.compare, "oeq" if scalars[0].type.is_float else "eq")

    def step(source: Value, totals: Scalars, given: Scalars) -> Scalars:
        return (reduce(partial(b.op, "and"), map(equal, scalars, given), totals[0]),)

    return _fold(b, _meet(b, scalars), scalars, (Constant(ir.BOOL, 1),), step)


@value(f"{_ANY}Elect")
def _elect(c: Context, type: Type, scope: int) -> Scalars:
    b = c.builder
    return (b.compare("eq", _first(b, _meet(b, ())), lane(b)),)


@value(f"{_ANY}BroadcastFirst", "SubgroupFirstInvocationKHR")
def _from_first(c: Context, type: Type, *operands: int) -> Scalars:
    b, scalars = c.builder, c[operands[-1]]
    return _given_by(b, _first(b, _meet(b, scalars)), scalars)


# --- Ballots ---


@value(f"{_ANY}Ballot", "SubgroupBallotKHR")
def _ballot(c: Context, type: Type, *operands: int) -> Scalars:
    b, scalars = c.builder, c[operands[-1]]

    def step(source: Value, totals: Scalars, given: Scalars) -> Scalars:
        return (b.op("or", totals[0], b.op("shl", b.convert(given[0], ir.I128), b.convert(source, ir.I128))),)

    return words(b, *_fold(b, _meet(b, scalars), scalars, (Constant(ir.I128, 0),), step))


@value(f"{_ANY}InverseBallot", f"{_ANY}BallotBitExtract")
def _ballot_bit(c: Context, type: Type, scope: int, ballot: int, position: int = 0) -> Scalars:
    b = c.builder
    return (_bit(b, _mask(b, c[ballot]), c.scalar(position) if position else lane(b)),)


@value(f"{_ANY}BallotBitCount")
def _ballot_count(c: Context, type: Type, scope: int, how: int, ballot: int) -> Scalars:
    b = c.builder
    return (b.convert(b.op("ctpop", b.op("and", _mask(b, c[ballot]), _chosen(b, how))), type.scalars[0]),)


@value(f"{_ANY}BallotFindLSB", f"{_ANY}BallotFindMSB")
def _ballot_end(c: Context, type: Type, scope: int, ballot: int) -> Scalars:
    b = c.builder
    mask = b.op("and", _mask(b, c[ballot]), all_lanes(b))
    found = b.op("cttz", mask) if c.op.name.endswith("LSB") else b.op("sub", 127, b.op("ctlz", mask))
    return (b.convert(found, type.scalars[0]),)


# --- Shuffles ---


def _rotated(b: Builder, step: Value, cluster: Value | None = None) -> Value:
    low = b.op("sub", cluster or b.special(Special.WIDTH), 1)
    return b.op("or", b.op("and", b.op("add", lane(b), step), low), b.op("and", lane(b), b.op("xor", low, -1)))


_SOURCES: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(
        (f"{_ANY}Broadcast", f"{_ANY}Shuffle", "SubgroupReadInvocationKHR", "SubgroupShuffleINTEL"), lambda b, x: x
    ),
    **dict.fromkeys((f"{_ANY}ShuffleXor", "SubgroupShuffleXorINTEL"), lambda b, x: b.op("xor", lane(b), x)),
    f"{_ANY}ShuffleUp": lambda b, x: b.op("sub", lane(b), x),
    f"{_ANY}ShuffleDown": lambda b, x: b.op("add", lane(b), x),
    f"{_ANY}QuadBroadcast": lambda b, x: b.op("or", b.op("and", lane(b), -4), x),
    f"{_ANY}QuadSwap": lambda b, x: b.op("xor", lane(b), b.op("add", x, 1)),
    f"{_ANY}RotateKHR": _rotated,
}


@value(*_SOURCES)
def _shuffle(c: Context, type: Type, *operands: int) -> Scalars:
    b, source = c.builder, _SOURCES[c.op.name]
    scalars, *choices = map(c.__getitem__, operands[c.op.name.startswith(_ANY) :])
    b.exchange(scalars)
    return _given_by(b, source(b, *(b.convert(each, ir.I32) for [each] in choices)), scalars)


@value("GroupBroadcast")
def _broadcast(c: Context, type: Type, scope: int, operand: int, source: int) -> Scalars:
    b, scalars = c.builder, c[operand]
    if semantics.scope(c, scope) is not Scope.SUBGROUP:
        return tuple(blocks.broadcast(c, each, c[source]) for each in scalars)
    b.exchange(scalars, whole=True)
    return _given_by(b, b.convert(c.scalar(source), ir.I32), scalars)


@value("SubgroupShuffleDownINTEL", "SubgroupShuffleUpINTEL")
def _shuffle_two(c: Context, type: Type, low: int, high: int, step: int) -> Scalars:
    """The two values of all lanes make one row of twice the width."""
    b, count = c.builder, type.count
    b.exchange(c[low] + c[high])
    width, delta = b.special(Special.WIDTH), c.scalar(step)
    position = b.op("add", lane(b), delta if "Down" in c.op.name else b.op("sub", width, delta))
    is_high = b.compare("uge", position, width)
    source, first = (
        b.select(is_high, b.op("sub", position, width), position),
        b.op("mul", b.convert(is_high, ir.I32), count),
    )
    return tuple(b.from_lane(source, b.op("add", first, index), each) for index, each in enumerate(type.scalars))


def _block_element(c: Context, pointer: int, index: int) -> Pointer:
    b, start = c.builder, c.pointer(pointer)
    position = b.op("add", lane(b), b.op("mul", b.special(Special.WIDTH), index))
    return memory.moved(c, start, b.convert(position, ir.I64), start.pointee.size)


@value("SubgroupBlockReadINTEL")
def _block_read(c: Context, type: Type, pointer: int) -> Scalars:
    c.builder.exchange((), whole=True)
    return tuple(memory.load(c, _block_element(c, pointer, index))[0] for index in range(type.count))


@effect("SubgroupBlockWriteINTEL")
def _block_write(c: Context, pointer: int, data: int) -> None:
    c.builder.exchange((), whole=True)
    for index, each in enumerate(c[data]):
        memory.store(c, _block_element(c, pointer, index), (each,))
