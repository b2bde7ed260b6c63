"""`mma` and `wmma.mma`. Unless the factors are doubles, a sum is taken in doubles and then rounded once."""

from collections.abc import Sequence

from crosswarp.engine.builder import Mismatch
from crosswarp.engine.ir import F16, F32, F64, I32, I64, Constant, Rounding, Value
from crosswarp.engine.number import Number
from crosswarp.engine.ptx.context import Context
from crosswarp.engine.ptx.formulas import ROUNDINGS, mode, within
from crosswarp.engine.ptx.fragments import WMMA_SHAPES, Fragment, from_lane, lane_of, shape_of
from crosswarp.engine.ptx.syntax import TYPES, Opcode, Operand, Type
from crosswarp.engine.ptx.tables import instruction

_ELEMENTS = ("f16", "bf16", "tf32", "e4m3", "e5m2", "s8", "u8", "s4", "u4", "and", "xor")
"""core/matrices.h has the same order. The last two are bits."""
_MODIFIERS = f"sync aligned row col satfinite xor and popc {' '.join(ROUNDINGS)}"
_SHAPES = " ".join(f"m{m}n8k{k}" for m in (8, 16) for k in (4, 8, 16, 32, 64, 128, 256))


def _elements(c: Context, words: Sequence[Value], type: Type) -> list[Number]:
    return [Number(c.builder, each) for word in words for each in c.unpack(word, type.scalar)]


def _write(c: Context, operand: Operand, sums: Sequence[Number], type: Type) -> None:
    values = [each.to(type.scalar).value for each in sums]
    c.write_all(
        operand, [c.pack(values[at : at + 2]) for at in range(0, len(values), 2)] if type.bits == 16 else values
    )


def _types(op: Opcode) -> Sequence[Type]:
    types = op.types if len(op.types) != 2 else (op.types[0], TYPES["f16"], TYPES["f16"], op.types[1])
    names = " ".join(each.name for each in types)
    if len(types) != 4 or types[1].bits != types[2].bits or len({each.scalar.is_float for each in types}) != 1:
        raise Mismatch(f"it cannot have the types {names}")
    if {types[0].name, types[3].name} - ({"f64"} if types[1].bits == 64 else {"f16", "f32", "s32"}):
        raise Mismatch(f"it cannot have the types {names}")
    return types


@instruction("wmma.mma", f"{_MODIFIERS} {WMMA_SHAPES}")
@instruction("mma", f"{_MODIFIERS} {_SHAPES}")
def _multiply(c: Context, op: Opcode, d: Operand, a: Operand, b: Operand, addend: Operand) -> None:
    lane, (m, n, k), types, is_wmma = lane_of(c, op), shape_of(op), _types(op), op.name == "wmma"
    if k == 4 and types[1].scalar is F16:
        return _multiply_in_quads(c, op, lane, d, a, b, addend)
    if not is_wmma and _layouts(op) != ["row", "col"]:
        raise Mismatch("its layouts must be .row.col")
    left, right, total = Fragment(types[1], m, k), Fragment(types[2], n, k), Fragment(types[3], m, n, is_sum=True)
    Fragment(types[0], m, n, is_sum=True).fitting(d)
    c.builder.exchange([*left.read(c, a, is_wmma), *right.read(c, b, is_wmma)], whole=True)
    starts = _elements(c, total.read(c, addend), types[3])
    places = [(down // 8, left.registers + at // 8, second) for down, at in total.tiles for second in (0, 1)]
    add = _add_doubles if left.word is F64 else _add_products
    _write(
        c, d, [add(op, lane, start, left, right, *place) for start, place in zip(starts, places, strict=True)], types[0]
    )
    return None


def _layouts(op: Opcode) -> list[str]:
    return [each for each in op.modifiers if each in ("row", "col")]


def _add_products(
    op: Opcode, lane: Number, start: Number, left: Fragment, right: Fragment, row: int, column: int, second: int
) -> Number:
    names = [mode(op, "and xor") if each.type.bits == 1 else each.type.name for each in (left, right)]
    kinds, b = _ELEMENTS.index(names[0]) | _ELEMENTS.index(names[1]) << 4, lane.builder
    numbers = kinds, left.length // (4 * left.run), row, left.lines // 8, column, right.lines // 8, second
    total = Number(b, b.emit("lane", I64, tuple(Constant(I32, each) for each in numbers), "cw_dot")).as_type(F64)
    if start.type.is_float:
        return start.to(F64) + total
    whole = start.to(I64, signed=True) + total.to(I64, signed=True)
    return within(whole, 32, signed=True) if op.has("satfinite") else whole


def _add_doubles(
    op: Opcode, lane: Number, start: Number, left: Fragment, right: Fragment, row: int, column: int, second: int
) -> Number:
    b = lane.builder
    total = b.variable(start.value)
    with b.loop(lane.like(0).value, left.length) as counter:
        k = Number(b, counter)
        x = from_lane(lane & ~3 | k & 3, (k >> 2) * (left.lines // 8) + row, F64)
        y = from_lane(((lane & 3) * 2 + second) * 4 + (k & 3), (k >> 2) * (right.lines // 8) + column, F64)
        b.assign(total, b.rounded("fma", op.choose(ROUNDINGS, Rounding.NEAREST_EVEN), x, y, total))
    return Number(b, total)


def _multiply_in_quads(
    c: Context, op: Opcode, lane: Number, d: Operand, a: Operand, b: Operand, addend: Operand
) -> None:
    """Volta's: four products, of which each is in four lanes and the four that are 16 further on."""
    builder, result, source = c.builder, op.types[0], op.type
    given = [*c.read_all(a, I32), *c.read_all(b, I32)]
    halves, starts = _elements(c, given, TYPES["f16"]), _elements(c, c.read_all(addend, I32), source)
    if len(halves) != 8 or len(starts) != 8 or len(_layouts(op)) != 2 or (result.bits, source.bits) == (16, 32):
        raise Mismatch("its operands do not fit its shape")
    builder.exchange([each.value for each in (*halves, *starts)], whole=True)

    def holder(line: Number, member: Number) -> Number:
        return lane & 12 | (line & 4) << 2 | member & 3

    def factor(slot: int, is_along: bool, line: Number, k: Number) -> Number:
        member, position = (line, k) if is_along else (k, line & 3)
        return Number(builder, from_lane(holder(line, member), position + slot, F16)).to(F64)

    sums = []
    for i, start in enumerate(starts):
        row, column = lane & 3, lane.like(i)
        if result.scalar is F32:
            row, column = lane & 1 | i & 2, lane & 2 | i & 5
        row |= lane >> 2 & 4
        if result is not source:
            start = Number(builder, from_lane(holder(row, row), column + 8, F16))
        total = builder.variable(start.to(F64).value)
        with builder.loop(lane.like(0).value, 4) as counter:
            k, (first, second) = Number(builder, counter), _layouts(op)
            product = factor(0, first == "row", row, k) * factor(4, second == "col", column, k)
            builder.assign(total, builder.op("fadd", total, product.value))
        sums.append(Number(builder, total))
    _write(c, d, sums, result)
