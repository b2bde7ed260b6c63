"""Comparing, and choosing."""

from crosswarp.engine.builder import Mismatch
from crosswarp.engine.ir import BOOL, INTEGERS
from crosswarp.engine.number import Number
from crosswarp.engine.ptx.context import Context, items
from crosswarp.engine.ptx.formulas import BITS, HALVES, REALS, WHOLE, mode, overload, read, read_lanes, write_lanes
from crosswarp.engine.ptx.syntax import Opcode, Operand

_ORDERS = ("lt", "le", "gt", "ge")
_OF_SIGNED = {"eq": "eq", "ne": "ne"} | {each: f"s{each}" for each in _ORDERS}
_OF_UNSIGNED = {"eq": "eq", "ne": "ne", "lo": "ult", "ls": "ule", "hi": "ugt", "hs": "uge"}
_OF_UNSIGNED |= {each: f"u{each}" for each in _ORDERS}
_OF_FLOATS = {"num": "ord", "nan": "uno"}
for _each in ("eq", "ne", *_ORDERS):
    _OF_FLOATS |= {_each: f"o{_each}", f"{_each}u": f"u{_each}"}
_JOINS = "and or xor"
_MODIFIERS = " ".join([*_OF_UNSIGNED, *_OF_FLOATS, _JOINS, "ftz"])
_SCALARS = f"{BITS} {WHOLE} {REALS}"


def _compared(c: Context, op: Opcode, a: Operand, b: Operand) -> list[Number]:
    type = op.type
    table = _OF_FLOATS if type.scalar.is_float else _OF_SIGNED if type.signed else _OF_UNSIGNED
    if not (predicate := op.choose(table, "")):
        raise Mismatch(f"it names no comparison of {type.name}")
    pairs = zip(read_lanes(c, op, a, type), read_lanes(c, op, b, type), strict=True)
    return [x.compare(predicate, y) for x, y in pairs]


def _joined(c: Context, op: Opcode, truths: list[Number], other: Operand | None) -> list[Number]:
    if other is None:
        return truths
    kept = Number(c.builder, c.builder.variable(c.read(other, BOOL)))  # It may be the first result too.
    return [each.op(mode(op, _JOINS), kept) for each in truths]


@overload("setp", f"{_SCALARS} {HALVES}", _MODIFIERS)
def _set_predicate(c: Context, op: Opcode, d: Operand, a: Operand, b: Operand, other: Operand | None = None) -> None:
    truths = _compared(c, op, a, b)
    if len(items(d)) > len(truths):
        truths.append(~truths[0])
    if len(items(d)) != len(truths):
        raise Mismatch("it has the wrong number of results")
    c.write_all(d, [each.value for each in _joined(c, op, truths, other)])


@overload("set", "f16x2 bf16x2 u32 s32, f16x2 bf16x2", _MODIFIERS)
@overload("set", f"u16 s16 u32 s32 f16 bf16 f32, {_SCALARS} f16 bf16", _MODIFIERS)
def _set(c: Context, op: Opcode, d: Operand, a: Operand, b: Operand, other: Operand | None = None) -> None:
    truths, type = _joined(c, op, _compared(c, op, a, b), other), op.types[0]
    if type.scalar.is_float:
        one = Number(c.builder, c.builder.constant(type.scalar, 1))
        write_lanes(c, d, [each.choose(one, 0) for each in truths])
    else:
        write_lanes(c, d, [each.to(INTEGERS[type.bits // len(truths)], signed=True) for each in truths])


@overload("selp", _SCALARS)
def _select(c: Context, op: Opcode, d: Operand, a: Operand, b: Operand, condition: Operand) -> None:
    type = op.type.scalar
    c.write(d, c.builder.select(c.read(condition, BOOL), c.read(a, type), c.read(b, type)))


@overload("slct", f"{_SCALARS}, s32 f32", "ftz")
def _select_by_sign(c: Context, op: Opcode, d: Operand, a: Operand, b: Operand, sign: Operand) -> None:
    [number], type = read_lanes(c, op, sign, op.type), op.types[0].scalar
    chosen = number.compare("oge" if number.type.is_float else "sge", 0).choose(read(c, a, type), read(c, b, type))
    c.write(d, chosen.value)
