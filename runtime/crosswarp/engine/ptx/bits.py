"""Logic, shifts, and instructions on fields of bits."""

from functools import reduce

from crosswarp.engine.builder import Mismatch
from crosswarp.engine.ir import BOOL, I8, I32, I64, Constant
from crosswarp.engine.number import Number
from crosswarp.engine.ptx.context import Context, items
from crosswarp.engine.ptx.formulas import BITS, WHOLE, WORDS, formula, mode, overload, read
from crosswarp.engine.ptx.syntax import Opcode, Operand

_LONG, _LONG_BITS = "u32 s32 u64 s64", "b32 b64"
_PERMUTATIONS = {
    "f4e": 0x6543_5432_4321_3210,
    "b4e": 0x0123_7012_6701_5670,
    "rc8": 0x3333_2222_1111_0000,
    "ecl": 0x3333_3222_3211_3210,
    "ecr": 0x3210_2210_1110_0000,
    "rc16": 0x3232_1010_3232_1010,
}
"""The four selectors that each mode of `prmt` chooses from."""


@formula("and or xor", f"pred {BITS}")
def _logic(op: Opcode, a: Number, b: Number) -> Number:
    return a.op(op.name, b)


@formula("not", f"pred {BITS}")
def _not(op: Opcode, a: Number) -> Number:
    return ~a


@formula("cnot", BITS)
def _is_zero(op: Opcode, a: Number) -> Number:
    return a.equals(0).to(a.type)


def _by_table(table: int, inputs: list[Number]) -> Number:
    """The first input chooses the half of the table."""
    first, rest = inputs[0], inputs[1:]
    if not rest:
        return first.like(-(table & 1)) if table in (0, 3) else first if table == 2 else ~first
    low, high = table & (1 << (size := 1 << len(rest))) - 1, table >> size
    if low == high:
        return _by_table(low, rest)
    return first & _by_table(high, rest) | ~first & _by_table(low, rest)


@overload("lop3", "b32", "and or")
def _look_up(
    c: Context, op: Opcode, d: Operand, x: Operand, y: Operand, z: Operand, table: Operand, q: Operand | None = None
) -> None:
    results = [result := _by_table(c.constant(table) & 255, [read(c, each, I32) for each in (x, y, z)])]
    if q is not None:
        results.append((~result.equals(0)).op(mode(op, "and or"), read(c, q, BOOL)))
    if len(items(d)) != len(results):
        raise Mismatch("it has the wrong number of results")
    c.write_all(d, [each.value for each in results])


def shifted(name: str, a: Number, count: Number) -> Number:
    """A count past the width shifts everything out."""
    last = a.type.bits - 1
    if name == "ashr":
        return a.op(name, count.op("umin", last).to(a.type))
    return count.compare("ugt", last).choose(0, a.op(name, count.to(a.type)))


@formula("shr", f"{BITS} {WHOLE}", operands=(None, I32))
@formula("shl", BITS, operands=(None, I32))
def _shift(op: Opcode, a: Number, count: Number) -> Number:
    return shifted("shl" if op.name == "shl" else "ashr" if op.type.signed else "lshr", a, count)


def _count(op: Opcode, count: Number) -> Number:
    return count.op("umin", 32) if mode(op, "clamp wrap") == "clamp" else count & 31


def joined(low: Number, high: Number) -> Number:
    return low.to(I64) | high.to(I64) << 32


@formula("shf", "b32", "l r clamp wrap")
def _funnel(op: Opcode, a: Number, b: Number, count: Number) -> Number:
    count = _count(op, count).to(I64)
    return (joined(a, b) >> (32 - count if mode(op, "l r") == "l" else count)).to(I32)


@formula("popc clz", _LONG_BITS)
def _count_bits(op: Opcode, a: Number) -> Number:
    return a.op("ctpop" if op.name == "popc" else "ctlz").to(I32)


@formula("brev", _LONG_BITS)
def _reverse(op: Opcode, a: Number) -> Number:
    return a.op("bitreverse")


@formula("bfind", _LONG, "shiftamt")
def _find_highest(op: Opcode, a: Number) -> Number:
    last = a.type.bits - 1
    if op.type.signed:
        a ^= a.op("ashr", last)
    zeros = a.op("ctlz").to(I32)
    return a.equals(0).choose(-1, zeros) if op.has("shiftamt") else last - zeros


@formula("fns", "b32")
def _find_nth(op: Opcode, mask: Number, base: Number, offset: Number) -> Number:
    goes_down = offset < 0
    start = goes_down.choose(31 - base, base)
    ahead = shifted("lshr", goes_down.choose(mask.op("bitreverse"), mask), start)
    b = mask.builder
    left = b.variable(offset.equals(0).choose(ahead & 1, ahead).value)
    with b.loop(1, abs(offset).op("umin", 33).value):
        b.assign(left, b.op("and", left, b.op("sub", left, 1)))
    found = start + Number(b, left).op("cttz")
    return Number(b, left).equals(0).choose(-1, goes_down.choose(31 - found, found))


def _ones(like: Number, count: Number) -> Number:
    return ~shifted("shl", like.like(-1), count)


def _extended(a: Number, length: Number, signed: bool) -> Number:
    """From its lowest bits."""
    if not signed:
        return a & _ones(a, length)
    unused = a.type.bits - length.op("umin", a.type.bits)
    return shifted("ashr", shifted("shl", a, unused), unused)


@formula("bfe", _LONG, operands=(None, I32, I32))
def _extract(op: Opcode, a: Number, start: Number, length: Number) -> Number:
    return _extended(shifted("ashr" if op.type.signed else "lshr", a, start & 255), length & 255, op.type.signed)


@formula("bfi", _LONG_BITS, operands=(None, None, I32, I32))
def _insert(op: Opcode, a: Number, b: Number, start: Number, length: Number) -> Number:
    mask = shifted("shl", _ones(a, length & 255), start & 255)
    return shifted("shl", a, start & 255) & mask | b & ~mask


@formula("szext", WORDS, "clamp wrap")
def _extend(op: Opcode, a: Number, length: Number) -> Number:
    return _extended(a, _count(op, length), op.type.signed)


@formula("bmsk", "b32", "clamp wrap")
def _mask(op: Opcode, start: Number, length: Number) -> Number:
    return shifted("shl", _ones(start, _count(op, length)), _count(op, start))


def permuted(a: Number, b: Number, selector: Number) -> Number:
    def byte(position: int) -> Number:
        choice = selector >> 4 * position
        chosen = ((choice & 4).equals(0).choose(a, b) >> (choice & 3) * 8).to(I8)
        return chosen.op("ashr", ((choice >> 3 & 1) * 7).to(I8)).to(I32) << 8 * position

    return reduce(Number.__or__, map(byte, range(4)))


@formula("prmt", "b32", " ".join(_PERMUTATIONS))
def _permute(op: Opcode, a: Number, b: Number, selector: Number) -> Number:
    if table := op.choose(_PERMUTATIONS, 0):
        selector = (Number(a.builder, Constant(I64, table)) >> ((selector & 3) * 16).to(I64)).to(I32)
    return permuted(a, b, selector)
