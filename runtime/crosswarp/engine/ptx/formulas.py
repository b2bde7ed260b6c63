"""Instructions that compute one result from their operands, written as formulas.

One name can stand for several instructions, as `add` does for integers, for floats and with a carry. The types and the
modifiers say which is meant.
"""

import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

from crosswarp.engine import ir
from crosswarp.engine.builder import Mismatch
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.ir import Constant, Rounding
from crosswarp.engine.number import Number
from crosswarp.engine.ptx.context import Context
from crosswarp.engine.ptx.syntax import Opcode, Operand, Symbol, Type
from crosswarp.engine.ptx.tables import instruction

_H = TypeVar("_H", bound=Callable[..., None])
_F = TypeVar("_F", bound=Callable[..., Number])

BITS, SIGNED, UNSIGNED = "b16 b32 b64", "s16 s32 s64", "u16 u32 u64"
WHOLE, WORDS, REALS, HALVES = f"{SIGNED} {UNSIGNED}", "u32 s32", "f32 f64", "f16 f16x2 bf16 bf16x2"
ROUNDINGS = {"rn": Rounding.NEAREST_EVEN, "rz": Rounding.TOWARD_ZERO, "rp": Rounding.UP, "rm": Rounding.DOWN}
_SELECTED = re.compile(r".+\.[bh]\d+")


class Overload(NamedTuple):
    run: Callable[..., None]
    types: tuple[frozenset[str], ...]
    modifiers: frozenset[str]
    counts: range
    """Of operands."""


OVERLOADS: dict[str, list[Overload]] = defaultdict(list)


def _counts(function: Callable[..., object], others: int) -> range:
    parameters = inspect.signature(function).parameters.values()
    return range(sum(each.default is each.empty for each in parameters) - others, len(parameters) - others + 1)


def overload(names: str, types: str, modifiers: str = "", counts: range | None = None) -> Callable[[_H], _H]:
    """As `instruction`. `types` has the choices for each type of the opcode, with commas between. The first overload
    that fits is taken."""

    def register(handler: _H) -> _H:
        choices = tuple(frozenset(each.split()) for each in types.split(","))
        for name in names.split():
            known = OVERLOADS[name]
            known.append(Overload(handler, choices, frozenset(modifiers.split()), counts or _counts(handler, 2)))
            instruction(name, " ".join(word for each in known for word in each.modifiers))(_dispatch)
        return handler

    return register


@cache
def overload_for(op: Opcode) -> Overload | None:
    for each in OVERLOADS.get(op.name, ()):
        fits = len(op.types) == len(each.types) and all(a.name in b for a, b in zip(op.types, each.types, strict=True))
        if fits and each.modifiers.issuperset(op.modifiers):
            return each
    return None


def _dispatch(c: Context, op: Opcode, *operands: Operand) -> None:
    if not (found := overload_for(op)):
        raise NotCheckable(f"the checker cannot run the PTX instruction `{op.text}`")
    for each in operands if op.name[0] == "v" else ():
        if isinstance(each, Symbol) and _SELECTED.fullmatch(str(each.target)):
            raise NotCheckable(f"the checker cannot select a part of a register, as `{each.target}` does")
    if len(operands) not in found.counts:
        raise Mismatch(f"it has {len(operands)} operands")
    found.run(c, op, *operands)


def formula(names: str, types: str, modifiers: str = "", operands: Sequence[ir.Type | None] = ()) -> Callable[[_F], _F]:
    """For `function(op, *numbers)`, which is applied to each lane of a packed type. `.ftz`, and of floats `.sat` and
    `.relu`, are seen to here. `operands` has the types that are not the opcode's."""

    def register(function: _F) -> _F:
        def handler(c: Context, op: Opcode, result: Operand, *sources: Operand) -> None:
            given = zip(sources, (*operands, *[None] * len(sources)), strict=False)
            columns = [[read(c, each, type)] if type else read_lanes(c, op, each, op.type) for each, type in given]
            write_lanes(c, result, [finished(op, c.compute(op, function, row)) for row in zip(*columns, strict=True)])

        overload(names, types, modifiers, _counts(function, 0))(handler)
        return function

    return register


def read(c: Context, operand: Operand, type: ir.Type) -> Number:
    return Number(c.builder, c.read(operand, type))


def read_lanes(c: Context, op: Opcode, operand: Operand, type: Type, flushes: bool = True) -> list[Number]:
    whole = c.read(operand, type.whole)
    lanes = [Number(c.builder, each) for each in (c.unpack(whole, type.scalar) if type.lanes > 1 else [whole])]
    return list(map(flushed, lanes)) if flushes and type.scalar.is_float and op.has("ftz") else lanes


def write_lanes(c: Context, operand: Operand, lanes: Sequence[Number]) -> None:
    c.write(operand, c.pack([each.value for each in lanes]) if len(lanes) > 1 else lanes[0].value)


def flushed(x: Number) -> Number:
    return Number(x.builder, x.builder.flushed(x.value))


def saturated(x: Number) -> Number:
    return (x > 0).choose((x < 1).choose(x, 1), 0)


def canonical_nan(like: Number) -> Number:
    return Number(like.builder, Constant(like.type, (1 << like.type.bits - 1) - 1))


def finished(op: Opcode, x: Number, flushes: bool = True) -> Number:
    if not x.type.is_float:
        return x
    if flushes and op.has("ftz"):
        x = flushed(x)
    if op.has("relu"):
        return x.is_nan.choose(canonical_nan(x), (x > 0).choose(x, 0))
    return saturated(x) if op.has("sat") else x


def mode(op: Opcode, choices: str) -> str:
    """The modifier that the instruction must have one of."""
    found = [each for each in choices.split() if op.has(each)]
    if len(found) != 1:
        raise Mismatch(f"it needs one of .{choices.replace(' ', ', .')}")
    return found[0]


def within(x: Number, bits: int, signed: bool) -> Number:
    """A signed integer, held to the range of a narrower one."""
    return x.clamp(-(1 << bits - 1), (1 << bits - 1) - 1) if signed else x.clamp(0, (1 << bits) - 1)
