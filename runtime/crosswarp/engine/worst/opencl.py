"""OpenCL's allowances, from "ULP Values for Math Instructions - Full Profile" in its environment for SPIR-V.

It has none for `lgamma` and the `native_` functions, which keep their nearest results.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import cast

from crosswarp.engine.builder import Builder
from crosswarp.engine.ir import F16, F32, F64, Type
from crosswarp.engine.number import Number
from crosswarp.engine.spirv.extended import geometry, opencl
from crosswarp.engine.spirv.extended.call import Call, Rule, Scalars, Vector, lanewise, operand, operands
from crosswarp.engine.worst.builder import Manner, WorstBuilder
from crosswarp.engine.worst.erring import Allowance, astray, in_doubles, unless_prescribed

_TYPES = (F64, F32, F16)
_ULPS: dict[int, tuple[str, float, float, float]] = {
    0: ("acos", 4, 4, 2), 1: ("acosh", 4, 4, 2), 2: ("acospi", 5, 5, 2), 3: ("asin", 4, 4, 2), 4: ("asinh", 4, 4, 2),
    5: ("asinpi", 5, 5, 2), 6: ("atan", 5, 5, 2), 7: ("atan2", 6, 6, 2), 8: ("atanh", 5, 5, 2), 9: ("atanpi", 5, 5, 2),
    10: ("atan2pi", 6, 6, 2), 11: ("cbrt", 2, 2, 2), 14: ("cos", 4, 4, 2), 15: ("cosh", 4, 4, 2),
    16: ("cospi", 4, 4, 2), 17: ("erfc", 16, 16, 4), 18: ("erf", 16, 16, 4), 19: ("exp", 3, 3, 2),
    20: ("exp2", 3, 3, 2), 21: ("exp10", 3, 3, 2), 22: ("expm1", 3, 3, 2), 32: ("hypot", 4, 4, 2),
    37: ("log", 3, 3, 2), 38: ("log2", 3, 3, 2), 39: ("log10", 3, 3, 2), 40: ("log1p", 2, 2, 2),
    48: ("pow", 16, 16, 4), 49: ("pow", 16, 16, 4), 50: ("pow", 16, 16, 4), 54: ("rootn", 16, 16, 4),
    56: ("rsqrt", 2, 2, 1), 57: ("sin", 4, 4, 2), 59: ("sinh", 4, 4, 2), 60: ("sinpi", 4, 4, 2),
    61: ("sqrt", 0, 3, 1.5), 62: ("tan", 5, 5, 2.5), 63: ("tanh", 5, 5, 2), 64: ("tanpi", 6, 6, 2),
    65: ("tgamma", 16, 16, 4), 96: ("degrees", 2, 2, 2), 100: ("radians", 2, 2, 2),
}  # fmt: skip
"""By the instruction's number: its function, and the ULP of each of the three types. 0 is correctly rounded."""
_HALF_NAMES, _HALF_ULPS = "cos div exp exp2 exp10 log log2 log10 pow recip rsqrt sin sqrt tan", (0, 8192, 0)
_HALF_FUNCTIONS = dict(enumerate(_HALF_NAMES.split(), 67))
_DIVIDE, _COS, _SIN = 68, 14, 57
_OF_LANES: dict[int, Callable[[int], tuple[float, float]]] = {
    105: lambda n: (2.5 + 2 * n, 2 * n),
    106: lambda n: (2.75 + n / 2, 0.25 + n / 2),
    107: lambda n: (2 + n, 1 + n),
    108: lambda n: (8191.5 + 2 * n, 0),
    109: lambda n: (8191.5 + n, 0),
    110: lambda n: (8192 + n, 0),
}
"""`distance`, `length` and `normalize`, then their fast forms: the ULP of float32 and float16, for so many lanes."""


@dataclass
class _InDoubles:
    """As much of a `Call` as a rule on plain values reads."""

    builder: Builder
    result: tuple[Type, ...]
    vectors: Sequence[Vector]

    @property
    def count(self) -> int:
        return len(self.vectors)

    def value(self, position: int) -> Scalars:
        return tuple((each.to(F64) if each.type.is_float else each).value for each in self.vectors[position])


def _exact(number: int, vectors: Sequence[Vector], count: int) -> Vector:
    return opencl.RULES[number](cast(Call, _InDoubles(vectors[0][0].builder, (F64,) * count, vectors)))


def _erring(number: int, name: str, ulps: Sequence[float], *given: Number) -> Number:
    def formula(*wide: Number) -> Number:
        return _exact(number, [[each] for each in wide], 1)[0]

    type = given[0].type
    if not (allowed := ulps[_TYPES.index(type)]):
        return formula(*given)
    return unless_prescribed(formula, type, Allowance(allowed), *given, name=name)


def _function(number: int) -> Callable[..., Number]:
    name, *ulps = _ULPS[number]
    return partial(_erring, number, name, ulps)


def _sincos(call: Call) -> Vector:
    call.store(1, None, tuple(_function(_COS)(x).value for x in operand(call, 0)))
    return list(map(_function(_SIN), operand(call, 0)))


def _of_vectors(call: Call) -> Vector:
    given, type = operands(call), call.result[0]
    ulps = _OF_LANES[call.number](len(given[0]))[type is F16]
    return [astray(each, type, Allowance(ulps)) for each in _exact(call.number, given, len(call.result))]


def _within(absolute: float, call: Call) -> Vector:
    """Only float32 has an allowance."""
    if call.result[0] is not F32:
        return opencl.RULES[call.number](call)
    exact = _exact(call.number, operands(call), len(call.result))
    return [astray(each, F32, Allowance(absolute=absolute)) for each in exact]


def _of_products(formula: Callable[..., Vector], roundings: int, first: Vector, second: Vector) -> Vector:
    a, b, type = in_doubles(*first), in_doubles(*second), first[0].type
    largest = reduce(lambda x, y: x.op("maxnum", y), map(abs, a + b))
    allowance = Allowance(absolute=largest * largest * (roundings * 2.0 ** (type.exponent_bits + 1 - type.bits)))
    return [astray(each, type, allowance) for each in formula(a, b)]


def _dot(call: Call) -> Vector:
    a, b = operands(call)
    return _of_products(lambda *both: [geometry.dot(*both)], 2 * len(a) - 1, a, b)


def _cross(call: Call) -> Vector:
    """A fourth lane is always zero."""
    a, b = operands(call)
    return [*_of_products(geometry.cross, 3, a[:3], b[:3]), a[0].like(0)][: len(a)]


def _mad(x: Number, y: Number, z: Number) -> Number:
    """Clang makes one of each `x * y + z` that FP_CONTRACT lets it fuse."""
    assert isinstance(x.builder, WorstBuilder)
    with x.builder.in_manner(Manner(may_fuse=True)):
        return x * y + z


EXTENDED: dict[int, Rule] = {
    **{number: lanewise(_function(number)) for number in _ULPS},
    **{number: lanewise(partial(_erring, number, name, _HALF_ULPS)) for number, name in _HALF_FUNCTIONS.items()},
    **dict.fromkeys(_OF_LANES, _of_vectors),
    42: lanewise(_mad),
    58: _sincos,
    99: partial(_within, 1e-3),
    102: partial(_within, 1e-5),
    104: _cross,
}
CORE: dict[str, Rule] = {
    "FDiv": lanewise(partial(_erring, _DIVIDE, "div", (0, 2.5, 1))),
    "Dot": _dot,
}
