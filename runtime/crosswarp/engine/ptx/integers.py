"""Arithmetic on integers."""

from crosswarp.engine import ir
from crosswarp.engine.builder import Mismatch
from crosswarp.engine.ir import BOOL, I8, I16, I32, I64, INTEGERS
from crosswarp.engine.number import Number
from crosswarp.engine.ptx.context import Context
from crosswarp.engine.ptx.formulas import SIGNED, WHOLE, WORDS, formula, mode, overload, read
from crosswarp.engine.ptx.syntax import Opcode, Operand

_PACKED, _CARRIED = "u16x2 s16x2", "u32 s32 u64 s64"


def _by_sign(op: Opcode, name: str) -> str:
    return "us"[op.type.signed] + name


@formula("add", _PACKED)
@formula("add sub", WHOLE)
def _add(op: Opcode, a: Number, b: Number) -> Number:
    return a.op(op.name, b)


@formula("add sub", "s32", "sat")
def _add_saturating(op: Opcode, a: Number, b: Number) -> Number:
    return a.op(f"s{op.name}.sat", b)


@formula("div rem", WHOLE)
def _divide(op: Opcode, a: Number, b: Number) -> Number:
    return a.op(_by_sign(op, op.name), b)


@formula("min max", "s32 s16x2", "relu")
@formula("min max", f"{WHOLE} {_PACKED}")
def _extreme(op: Opcode, a: Number, b: Number) -> Number:
    result = a.op(_by_sign(op, op.name), b)
    return result.op("smax", 0) if op.has("relu") else result


@formula("neg abs", SIGNED)
def _negate(op: Opcode, a: Number) -> Number:
    return -a if op.name == "neg" else abs(a)


@formula("sad", WHOLE)
def _add_distance(op: Opcode, a: Number, b: Number, c: Number) -> Number:
    return a.op(_by_sign(op, "max"), b) - a.op(_by_sign(op, "min"), b) + c


def high_product(a: Number, b: Number, signed: bool) -> Number:
    wide = INTEGERS[2 * a.type.bits]
    return (a.to(wide, signed) * b.to(wide, signed) >> a.type.bits).to(a.type)


def product_of_24(a: Number, b: Number, signed: bool) -> Number:
    """In 64 bits."""
    left, right = (each.field(0, 24, signed).to(I64, signed) for each in (a, b))
    return left * right


def _product(op: Opcode, a: Number, b: Number) -> Number:
    part, signed = mode(op, "lo hi wide"), op.type.signed
    if op.name.endswith("24"):
        return (product_of_24(a, b, signed) >> 16 * (part == "hi")).to(I32)
    if part == "wide":
        wide = INTEGERS[2 * a.type.bits]
        return a.to(wide, signed) * b.to(wide, signed)
    return a * b if part == "lo" else high_product(a, b, signed)


formula("mul", WHOLE, "lo hi")(_product)
formula("mul", "u16 s16 u32 s32", "wide")(_product)
formula("mul24", WORDS, "lo hi")(_product)


@formula("mad mad24", "s32", "hi sat")
@formula("mad24", WORDS, "lo hi")
@formula("mad", "u16 s16", "wide", (None, None, I32))
@formula("mad", WORDS, "wide", (None, None, I64))
@formula("mad", WHOLE, "lo hi")
def _multiply_add(op: Opcode, a: Number, b: Number, c: Number) -> Number:
    return _product(op, a, b).op("sadd.sat" if op.has("sat") else "add", c)


@overload("madc", _CARRIED, "lo hi cc")
@overload("mad", _CARRIED, "lo hi cc")
@overload("add sub addc subc", _CARRIED, "cc")
def _with_carry(c: Context, op: Opcode, d: Operand, a: Operand, b: Operand, addend: Operand | None = None) -> None:
    flag = c.kept.setdefault("carry", ir.Register(BOOL))
    assert isinstance(flag, ir.Register)
    if (addend is None) == op.name.startswith("mad"):
        raise Mismatch("it has the wrong number of operands")
    type = op.type.scalar
    left, right, wide = read(c, a, type), read(c, b, type), INTEGERS[2 * type.bits]
    if addend is not None:
        left, right = _product(op, left, right), read(c, addend, type)
    right = right.to(wide) + (Number(c.builder, flag).to(wide) if op.name.endswith("c") else 0)
    total = left.to(wide).op("sub" if op.name.startswith("sub") else "add", right)
    if op.has("cc"):
        c.builder.assign(flag, (total >> type.bits).to(BOOL).value)
    c.write(d, total.to(type).value)


@formula("dp2a", f"{WORDS}, {WORDS}", "lo hi")
@formula("dp4a", f"{WORDS}, {WORDS}")
def _dot(op: Opcode, a: Number, b: Number, c: Number) -> Number:
    left, skipped = (I8, 0) if op.name == "dp4a" else (I16, 16 * (mode(op, "lo hi") == "hi"))
    for position in range(32 // left.bits):
        x = (a >> position * left.bits).to(left).to(I32, op.types[0].signed)
        c += x * (b >> skipped + 8 * position).to(I8).to(I32, op.types[1].signed)
    return c
