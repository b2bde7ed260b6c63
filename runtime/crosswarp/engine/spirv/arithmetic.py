"""Arithmetic, comparisons and conversions."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

from crosswarp.engine import ir
from crosswarp.engine.builder import Builder
from crosswarp.engine.ir import Value
from crosswarp.engine.spirv.composites import columns, reinterpret
from crosswarp.engine.spirv.context import Context, Scalars, value
from crosswarp.engine.spirv.module import Decoration
from crosswarp.engine.spirv.types import Type

_OPS = {
    "IAdd": "add",
    "ISub": "sub",
    "IMul": "mul",
    "UDiv": "udiv",
    "SDiv": "sdiv",
    "UMod": "urem",
    "SRem": "srem",
    "FAdd": "fadd",
    "FSub": "fsub",
    "FMul": "fmul",
    "FDiv": "fdiv",
    "FRem": "frem",
    "FNegate": "fneg",
    "BitwiseOr": "or",
    "BitwiseXor": "xor",
    "BitwiseAnd": "and",
    "BitReverse": "bitreverse",
    "LogicalOr": "or",
    "LogicalAnd": "and",
}
_ORDERS = {"GreaterThan": "gt", "GreaterThanEqual": "ge", "LessThan": "lt", "LessThanEqual": "le"}
_RELATIONS = {"Equal": "eq", "NotEqual": "ne", **_ORDERS}
_PREDICATES = {
    **{kind + name: _RELATIONS[name] for kind in ("I", "Logical", "Ptr") for name in ("Equal", "NotEqual")},
    **{sign + name: sign.lower() + order for sign in "US" for name, order in _ORDERS.items()},
    **{f"F{kind}{name}": kind[0].lower() + each for kind in ("Ord", "Unord") for name, each in _RELATIONS.items()},
    "LessOrGreater": "one",
    "Ordered": "ord",
    "Unordered": "uno",
}
_SHIFTS = {"ShiftRightLogical": "lshr", "ShiftRightArithmetic": "ashr", "ShiftLeftLogical": "shl"}


def _size(b: Builder, x: Value, predicate: str, limit: float) -> Value:
    return b.compare(predicate, b.op("fabs", x), limit)


def _is_normal(b: Builder, x: Value) -> Value:
    least = 2.0 ** (2 - 2 ** (x.type.exponent_bits - 1))
    return b.op("and", _size(b, x, "oge", least), _size(b, x, "olt", float("inf")))


def _modulo(b: Builder, x: Value, y: Value) -> Value:
    """With the sign of the divisor."""
    remainder, add, below, differs = ("frem", "fadd", "olt", "one") if x.type.is_float else ("srem", "add", "slt", "ne")
    rest = b.op(remainder, x, y)
    crosses = b.op("xor", b.compare(below, rest, 0), b.compare(below, y, 0))
    return b.select(b.op("and", crosses, b.compare(differs, rest, 0)), b.op(add, rest, y), rest)


def _quantize(b: Builder, x: Value) -> Value:
    rounded = b.convert(b.convert(x, ir.F16), x.type)
    return b.select(_size(b, rounded, "olt", 2.0**-14), b.op("copysign", 0.0, x), rounded)


def _low_bits(b: Builder, count: Value) -> Value:
    return b.select(b.compare("uge", count, count.type.bits), -1, b.op("sub", b.op("shl", 1, count), 1))


def _insert_bits(b: Builder, base: Value, new: Value, offset: Value, count: Value) -> Value:
    offset = b.convert(offset, base.type)
    mask = b.op("shl", _low_bits(b, b.convert(count, base.type)), offset)
    return b.op("xor", base, b.op("and", mask, b.op("xor", base, b.op("shl", new, offset))))


def _extract_bits(shift: str, b: Builder, base: Value, offset: Value, count: Value) -> Value:
    spare = b.op("sub", base.type.bits, b.convert(count, base.type))
    field = b.op(shift, b.op("shl", base, b.op("sub", spare, b.convert(offset, base.type))), spare)
    return b.select(b.compare("eq", count, 0), 0, field)


_FORMULAS: dict[str, Callable[..., Value]] = {
    **{name: partial(lambda op, b, *each: b.op(op, *each), op) for name, op in _OPS.items()},
    **{name: partial(lambda how, b, x, y: b.compare(how, x, y), how) for name, how in _PREDICATES.items()},
    **{name: partial(lambda op, b, x, y: b.op(op, x, b.convert(y, x.type)), op) for name, op in _SHIFTS.items()},
    **dict.fromkeys(("Not", "LogicalNot"), lambda b, x: b.op("xor", x, -1)),
    **dict.fromkeys(("VectorTimesScalar", "MatrixTimesScalar"), lambda b, x, y: times(b, x, y)),
    **dict.fromkeys(("SMod", "FMod"), _modulo),
    "SNegate": lambda b, x: b.op("sub", 0, x),
    "IsNan": lambda b, x: b.compare("uno", x, x),
    "IsInf": lambda b, x: _size(b, x, "oeq", float("inf")),
    "IsFinite": lambda b, x: _size(b, x, "olt", float("inf")),
    "IsNormal": _is_normal,
    "SignBitSet": lambda b, x: b.compare("slt", b.to_bits(x, ir.INTEGERS[x.type.bits]), 0),
    "QuantizeToF16": _quantize,
    "BitFieldInsert": _insert_bits,
    "BitFieldSExtract": partial(_extract_bits, "ashr"),
    "BitFieldUExtract": partial(_extract_bits, "lshr"),
}


@value(*_FORMULAS)
def _each_component(c: Context, type: Type, *operands: int) -> Scalars:
    formula, b, count = _FORMULAS[c.op.name], c.builder, type.count
    if count == 1:
        return (formula(b, *map(c.scalar, operands)),)
    spread = (each * count if len(each) == 1 else each for each in map(c.__getitem__, operands))
    return tuple(formula(b, *each) for each in zip(*spread, strict=True))


@value("BitCount")
def _count_bits(c: Context, type: Type, base: int) -> Scalars:
    return tuple(c.builder.convert(c.builder.op("ctpop", each), type.scalars[0]) for each in c[base])


@value("Any", "All")
def _any_or_all(c: Context, type: Type, vector: int) -> Scalars:
    return (reduce(partial(c.builder.op, "or" if c.op.name == "Any" else "and"), c[vector]),)


# --- Conversions ---

_SIGNS = {
    "ConvertFToU": "UU",
    "ConvertFToS": "SS",
    "ConvertSToF": "SS",
    "ConvertUToF": "UU",
    "FConvert": "SS",
    "UConvert": "UU",
    "SConvert": "SS",
    "SatConvertSToU": "SU",
    "SatConvertUToS": "US",
    "ConvertPtrToU": "UU",
    "ConvertUToPtr": "UU",
}
"""Of the operand and of the result."""


def saturate(b: Builder, x: Value, type: ir.Type, is_signed: bool, to_signed: bool) -> Value:
    least, most = (-1 << type.bits - 1, (1 << type.bits - 1) - 1) if to_signed else (0, (1 << type.bits) - 1)
    return b.convert(b.op("smin", b.op("smax", b.convert(x, ir.I128, is_signed), least), most), type)


@value(*_SIGNS)
def _convert(c: Context, type: Type, source: int) -> Scalars:
    b, wanted, decorations = c.builder, type.scalars[0], c.result_decorations
    is_signed, to_signed = (sign == "S" for sign in _SIGNS[c.op.name])
    saturates = c.op.name.startswith("Sat") or Decoration.SATURATED in decorations
    if saturates and not c[source][0].type.is_float:
        return tuple(saturate(b, each, wanted, is_signed, to_signed) for each in c[source])
    rounding = ir.Rounding(decorations[Decoration.ROUNDING][0]) if Decoration.ROUNDING in decorations else None
    return tuple(b.convert(each, wanted, is_signed, rounding) for each in c[source])


# --- Results of twice the width ---

_WIDENED = {"IAddCarry": "add", "ISubBorrow": "sub", "UMulExtended": "mul", "SMulExtended": "mul"}


@value(*_WIDENED)
def _extended(c: Context, type: Type, first: int, second: int) -> Scalars:
    b, op, narrow = c.builder, _WIDENED[c.op.name], type.scalars[0]
    widen = partial(b.convert, type=ir.INTEGERS[2 * narrow.bits], signed=c.op.name[0] == "S")
    whole = [b.op(op, widen(x), widen(y)) for x, y in zip(c[first], c[second], strict=True)]
    high = [b.op("and", b.op("lshr", each, narrow.bits), -1 if op == "mul" else 1) for each in whole]
    return tuple(b.convert(each, narrow) for each in whole + high)


# --- Products ---


def times(b: Builder, x: Value, y: Value) -> Value:
    return b.op("fmul" if x.type.is_float else "mul", x, y)


def plus(b: Builder, x: Value, y: Value) -> Value:
    return b.op("fadd" if x.type.is_float else "add", x, y)


def _dot(b: Builder, first: Iterable[Value], second: Iterable[Value]) -> Value:
    return reduce(partial(plus, b), [times(b, x, y) for x, y in zip(first, second, strict=True)])


@value("Dot", "VectorTimesMatrix", "MatrixTimesVector", "MatrixTimesMatrix")
def _product(c: Context, type: Type, left: int, right: int) -> Scalars:
    rows: list[Any] = list(zip(*columns(c, left), strict=True)) if c.op.name[0] == "M" else [c[left]]
    others = columns(c, right) if c.op.name.endswith("Matrix") else [c[right]]
    return tuple(_dot(c.builder, row, column) for column in others for row in rows)


@value("FDot2MixAcc32VALVE", "FDot2MixAcc16VALVE", "FDot4MixAcc32VALVE")
def _mixed_dot(c: Context, type: Type, first: int, second: int, addend: int) -> Scalars:
    b = c.builder
    left, right, [total] = ([b.convert(each, ir.F32) for each in c[id]] for id in (first, second, addend))
    return (b.convert(plus(b, _dot(b, left, right), total), type.scalars[0]),)


@value("OuterProduct")
def _outer_product(c: Context, type: Type, left: int, right: int) -> Scalars:
    return tuple(times(c.builder, x, y) for y in c[right] for x in c[left])


@value("SDot", "UDot", "SUDot", "SDotAccSat", "UDotAccSat", "SUDotAccSat")
def _integer_dot(c: Context, type: Type, first: int, second: int, *rest: int) -> Scalars:
    b, signs, [wanted] = c.builder, c.op.name.partition("Dot")[0], type.scalars

    def widened(id: int, sign: str) -> list[Value]:
        parts = reinterpret(b, c[id], [ir.I8] * 4) if len(c[id]) == 1 else c[id]
        return [b.convert(each, wanted, sign == "S") for each in parts]

    total = _dot(b, widened(first, signs[0]), widened(second, signs[-1]))
    if c.op.name.endswith("AccSat"):
        total = b.op(f"{signs[0].lower()}add.sat", total, c.scalar(rest[0]))
    return (total,)
