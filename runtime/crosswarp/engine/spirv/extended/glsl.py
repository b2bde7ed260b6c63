"""GLSL.std.450, by the numbers of its instructions. Those that interpolate belong to fragment shaders alone."""

from functools import reduce
from operator import or_

from crosswarp.engine import reals
from crosswarp.engine.ir import F16, F32, F64, I8, I16, I32, I64, INTEGERS, Rounding, Type
from crosswarp.engine.number import Number
from crosswarp.engine.spirv.extended import geometry
from crosswarp.engine.spirv.extended.call import (
    Call,
    Rule,
    Vector,
    in_doubles,
    lanewise,
    library,
    native,
    of_vectors,
    operand,
    with_two_results,
)


def _joined(parts: Vector, type: Type = I32) -> Number:
    return reduce(or_, (part.to(type).op("shl", n * part.type.bits) for n, part in enumerate(parts)))


def _parts(whole: Number, type: Type) -> Vector:
    bits = whole.as_type(INTEGERS[whole.type.bits])
    return [bits.op("lshr", start).to(type) for start in range(0, whole.type.bits, type.bits)]


def _pack(type: Type, signed: bool) -> Rule:
    def part(x: Number) -> Number:
        return (x.clamp(-signed, 1) * ((1 << type.bits - signed) - 1)).to(type, signed, Rounding.NEAREST_EVEN)

    return lambda call: [_joined([part(x) for x in operand(call, 0)])]


def _unpack(type: Type, signed: bool) -> Rule:
    def rule(call: Call) -> Vector:
        parts = _parts(operand(call, 0)[0], type)
        return [(part.to(F32, signed) / (2 ** (type.bits - signed) - 1)).op("maxnum", -1) for part in parts]

    return rule


def _highest_bit(x: Number) -> Number:
    return x.type.bits - 1 - x.op("ctlz")


def _normalize(v: Vector) -> Vector:
    size = geometry.length(v)
    return [x / size for x in v]


_NATIVE = {1: "rint", 2: "rint", 3: "trunc", 4: "fabs", 8: "floor", 9: "ceil", 31: "sqrt", 50: "fma"}
_NATIVE |= dict(enumerate(("minnum", "umin", "smin", "maxnum", "umax", "smax"), 37)) | {79: "minnum", 80: "maxnum"}
_LIBRARY = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh atan2 pow exp log exp2 log2"

RULES: dict[int, Rule] = {
    **{number: native(name) for number, name in _NATIVE.items()},
    **{number: library(name) for number, name in enumerate(_LIBRARY.split(), 13)},
    5: lanewise(abs),
    6: lanewise(reals.sign),
    7: lanewise(lambda x: x.clamp(-1, 1)),
    10: lanewise(lambda x: x - x.op("floor")),
    11: in_doubles(reals.radians),
    12: in_doubles(reals.degrees),
    32: in_doubles(reals.rsqrt),
    33: of_vectors(geometry.determinant),
    34: of_vectors(geometry.inverse),
    35: with_two_results(reals.modf),
    36: with_two_results(reals.modf, stores=False),
    **dict.fromkeys((43, 45, 81), lanewise(lambda x, low, high: x.clamp(low, high))),
    44: lanewise(lambda x, low, high: x.clamp(low, high, signed=False)),
    46: in_doubles(lambda x, y, a: x * (1 - a) + y * a),
    48: lanewise(reals.step),
    49: in_doubles(reals.smoothstep),
    51: with_two_results(reals.frexp),
    52: with_two_results(reals.frexp, stores=False),
    53: in_doubles(reals.ldexp),
    54: _pack(I8, signed=True),
    55: _pack(I8, signed=False),
    56: _pack(I16, signed=True),
    57: _pack(I16, signed=False),
    58: lambda call: [_joined([x.to(F16).as_type(I16) for x in operand(call, 0)])],
    59: lambda call: [_joined(operand(call, 0), I64).as_type(F64)],
    60: _unpack(I16, signed=True),
    61: _unpack(I16, signed=False),
    62: lambda call: [part.as_type(F16).to(F32) for part in _parts(operand(call, 0)[0], I16)],
    63: _unpack(I8, signed=True),
    64: _unpack(I8, signed=False),
    65: lambda call: _parts(operand(call, 0)[0], I32),
    66: of_vectors(lambda v: [geometry.length(v)]),
    67: of_vectors(lambda a, b: [geometry.length(geometry.difference(a, b))]),
    68: of_vectors(geometry.cross),
    69: of_vectors(_normalize),
    70: of_vectors(geometry.face_forward),
    71: of_vectors(geometry.reflect),
    72: of_vectors(geometry.refract),
    73: lanewise(lambda x: x.equals(0).choose(-1, x.op("cttz"))),
    74: lanewise(lambda x: _highest_bit((x < 0).choose(~x, x))),
    75: lanewise(_highest_bit),
}
