"""Work out operations on constants, which give the sizes of arrays and decide branches."""

import operator
import struct
from collections.abc import Callable

import numpy as np

from crosswarp.engine.ir import BOOL, F16, F32, F64, Constant, Type, Value

_FLOATS = {F16: "e", F32: "f", F64: "d"}


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_UNSIGNED: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "udiv": operator.floordiv,
    "urem": operator.mod,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "lshr": operator.rshift,
    "umin": min,
    "umax": max,
}
_SIGNED: dict[str, Callable[[int, int], int]] = {
    "sdiv": _quotient,
    "srem": lambda a, b: a - b * _quotient(a, b),
    "ashr": operator.rshift,
    "smin": min,
    "smax": max,
}
_NEUTRAL = {"add": 0, "sub": 0, "or": 0, "xor": 0, "shl": 0, "lshr": 0, "ashr": 0, "mul": 1, "udiv": 1, "sdiv": 1}


def integer(type: Type, value: int) -> Constant:
    return Constant(type, value & (1 << type.bits) - 1)


def real(type: Type, value: float) -> Constant | None:
    if type not in _FLOATS:
        return None
    with np.errstate(over="ignore"):
        return Constant(type, int.from_bytes(np.array(value, f"<{_FLOATS[type]}").tobytes(), "little"))


def number_in(value: Constant) -> float | None:
    code = _FLOATS.get(value.type)
    return struct.unpack(f"<{code}", value.bits.to_bytes(value.type.size, "little"))[0] if code else None


def binary(op: str, a: Value, b: Value) -> Value | None:
    """Assumes that a divisor is not zero, and that a shift is by less than the width."""
    if isinstance(b, Constant):
        if _NEUTRAL.get(op) == b.bits:
            return a
        if isinstance(a, Constant) and op in _UNSIGNED:
            return integer(a.type, _UNSIGNED[op](a.bits, b.bits))
        if isinstance(a, Constant) and op in _SIGNED:
            return integer(a.type, _SIGNED[op](a.signed, b.signed))
    if a.type is BOOL and op in ("and", "or"):
        for known, other in ((a, b), (b, a)):
            if isinstance(known, Constant):
                return other if known.bits == (op == "and") else known
    return None


def comparison(predicate: str, a: Constant, b: Constant) -> Constant:
    sides = (a.signed, b.signed) if predicate[0] == "s" else (a.bits, b.bits)
    return Constant(BOOL, int(getattr(operator, predicate[-2:])(*sides)))
