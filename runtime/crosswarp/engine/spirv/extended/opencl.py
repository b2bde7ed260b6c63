"""OpenCL.std, by the numbers of its instructions."""

from collections.abc import Callable
from functools import partial
from math import nan, pi

from crosswarp.engine import reals
from crosswarp.engine.builder import Mismatch
from crosswarp.engine.ir import F64, I64, INTEGERS, Rounding, Value
from crosswarp.engine.number import Number
from crosswarp.engine.spirv.extended import geometry
from crosswarp.engine.spirv.extended.call import (
    Call,
    Rule,
    Vector,
    in_doubles,
    lanes,
    lanewise,
    library,
    native,
    of_vectors,
    operand,
    operands,
    with_two_results,
)

# --- Floats ---


def _over_pi(name: str) -> Rule:
    return in_doubles(lambda first, *others: first.library(name, *others) / pi)


def _fract(call: Call) -> Vector:
    type = call.element(1)
    return with_two_results(partial(reals.fract, epsilon=2.0 ** (type.exponent_bits - type.bits)))(call)


_NATIVE = {12: "ceil", 13: "copysign", 23: "fabs", 25: "floor", 26: "fma", 27: "maxnum", 28: "minnum", 42: "fma"}
_NATIVE |= {53: "rint", 55: "round", 61: "sqrt", 66: "trunc", 97: "maxnum", 98: "minnum"}
_NATIVE |= {143: "sadd.sat", 144: "uadd.sat", 151: "ctlz", 152: "cttz", 162: "ssub.sat", 163: "usub.sat"}
_NATIVE |= {156: "smax", 157: "umax", 158: "smin", 159: "umin", 166: "ctpop", 169: "mul", 170: "mul"}
_LIBRARY = {0: "acos", 1: "acosh", 3: "asin", 4: "asinh", 6: "atan", 7: "atan2", 8: "atanh", 11: "cbrt", 14: "cos"}
_LIBRARY |= {15: "cosh", 17: "erfc", 18: "erf", 19: "exp", 20: "exp2", 22: "expm1", 24: "fdim", 29: "fmod"}
_LIBRARY |= {32: "hypot", 35: "lgamma", 37: "log", 38: "log2", 39: "log10", 40: "log1p", 41: "logb", 48: "pow"}
_LIBRARY |= {51: "remainder", 57: "sin", 59: "sinh", 62: "tan", 63: "tanh", 65: "tgamma"}

RULES: dict[int, Rule] = {
    **{number: native(name) for number, name in _NATIVE.items()},
    **{number: library(name) for number, name in _LIBRARY.items()},
    **{number: _over_pi(name) for number, name in {2: "acos", 5: "asin", 9: "atan", 10: "atan2"}.items()},
    16: in_doubles(reals.cospi),
    21: in_doubles(lambda x: x.like(10).library("pow", x)),
    30: _fract,
    31: with_two_results(reals.frexp),
    33: in_doubles(reals.ilogb),
    34: in_doubles(reals.ldexp),
    36: with_two_results(reals.lgamma_r),
    43: lanewise(partial(reals.by_magnitude, larger=True)),
    44: lanewise(partial(reals.by_magnitude, larger=False)),
    45: with_two_results(reals.modf),
    46: lambda call: [Number(call.builder, call.builder.constant(type, nan)) for type in call.result],
    47: lanewise(reals.nextafter),
    49: in_doubles(lambda x, n: x.library("pow", n.to(F64, signed=True))),
    50: in_doubles(reals.powr),
    52: with_two_results(reals.remquo),
    54: in_doubles(reals.rootn),
    56: in_doubles(reals.rsqrt),
    58: with_two_results(lambda x: (x.library("sin"), x.library("cos"))),
    60: in_doubles(reals.sinpi),
    64: in_doubles(lambda x: reals.sinpi(x) / reals.cospi(x)),
    68: native("fdiv"),
    76: lanewise(lambda x: 1 / x),
    95: lanewise(lambda x, low, high: x.clamp(low, high)),
    96: in_doubles(reals.degrees),
    99: in_doubles(lambda x, y, a: x + (y - x) * a),
    100: in_doubles(reals.radians),
    101: lanewise(reals.step),
    102: in_doubles(reals.smoothstep),
    103: lanewise(reals.sign),
    104: of_vectors(geometry.cross),
    **dict.fromkeys((105, 108), of_vectors(lambda a, b: [geometry.length(geometry.difference(a, b))])),
    **dict.fromkeys((106, 109), of_vectors(lambda v: [geometry.length(v)])),
    **dict.fromkeys((107, 110), of_vectors(geometry.normalize)),
}
_PRECISE = (14, 68, 19, 20, 21, 37, 38, 39, 50, 76, 56, 57, 61, 62)
"""What stands for each of the `half_` functions, and then of the `native_` ones."""
RULES |= {number: RULES[precise] for number, precise in enumerate(2 * _PRECISE, 67)}

# --- Integers ---


def _doubled(signed: bool, *numbers: Number) -> list[Number]:
    if (bits := 2 * numbers[0].type.bits) not in INTEGERS:
        raise Mismatch(f"it cannot take {numbers[0].type.name}")
    return [each.to(INTEGERS[bits], signed) for each in numbers]


def _halved_sum(signed: bool, x: Number, y: Number, carry: int = 0) -> Number:
    a, b = _doubled(signed, x, y)
    return (a + b + carry).op("lshr", 1)


def _mad_hi(signed: bool, x: Number, y: Number, z: Number | int = 0) -> Number:
    a, b = _doubled(signed, x, y)
    return (a * b).op("lshr", x.type.bits).to(x.type) + z


def _mad_sat(signed: bool, x: Number, y: Number, z: Number) -> Number:
    (a, b, c), top = _doubled(signed, x, y, z), 1 << x.type.bits - signed
    return (a * b + c).clamp(-top * signed, top - 1, signed)


_SIGNED_AND_NOT: dict[tuple[int, int], Callable[..., Number]] = {
    (141, 201): lambda signed, x: abs(x) if signed else x,
    (142, 202): lambda signed, x, y: x.op(f"{'us'[signed]}max", y) - x.op(f"{'us'[signed]}min", y),
    (145, 146): _halved_sum,
    (147, 148): partial(_halved_sum, carry=1),
    (149, 150): lambda signed, x, low, high: x.clamp(low, high, signed),
    (153, 204): _mad_hi,
    (155, 154): _mad_sat,
    (160, 203): _mad_hi,
    (165, 164): lambda _, high, low: _doubled(False, high)[0].op("shl", low.type.bits) | _doubled(False, low)[0],
    (167, 168): lambda _, x, y, z: x * y + z,
}
RULES |= {
    number: lanewise(partial(formula, number == numbers[0]))
    for numbers, formula in _SIGNED_AND_NOT.items()
    for number in numbers
}

# --- Choosing bits and lanes ---


def _bitselect(*numbers: Number) -> Number:
    a, b, c = (each.as_type(INTEGERS[each.type.bits]) for each in numbers)
    return ((a & ~c) | (b & c)).as_type(numbers[0].type)


def _select(call: Call) -> Vector:
    each = lanes(operands(call))
    return [(c < 0 if each[1:] else ~c.equals(0)).choose(b, a) for a, b, c in each]


def _shuffle(call: Call) -> Vector:
    *vectors, mask = operands(call)
    given = [each for vector in vectors for each in vector]

    def lane(index: Number) -> Number:
        chosen, index = given[0], index & len(given) - 1
        for position, each in enumerate(given[1:], 1):
            chosen = index.equals(position).choose(each, chosen)
        return chosen

    return [lane(index) for index in mask]


# --- Memory ---


def _reach(call: Call, position: int, count: int, is_aligned: bool) -> tuple[Value, int]:
    """The offset and the alignment. An aligned vector of 3 takes the room of 4."""
    stride = count + (is_aligned and count == 3)
    return (operand(call, position)[0].to(I64) * stride).value, stride if is_aligned else 1


def _load(call: Call, is_aligned: bool = False) -> Vector:
    offset, aligned = _reach(call, 0, len(call.result), is_aligned)
    loaded = call.load(1, offset, len(call.result), aligned)
    return [Number(call.builder, each).to(type) for each, type in zip(loaded, call.result, strict=True)]


def _store(call: Call, is_aligned: bool = False) -> Vector:
    data, rounding = operand(call, 0), Rounding(call.literal(3) & 3) if call.count > 3 else None
    offset, aligned = _reach(call, 1, len(data), is_aligned)
    call.store(2, offset, tuple(each.to(call.element(2), rounding=rounding).value for each in data), aligned)
    return []


RULES |= {
    161: lanewise(lambda x, n: x.op("shl", n) | x.op("lshr", -n)),
    **dict.fromkeys((171, 173, 174), _load),
    **dict.fromkeys((172, 175, 176, 177, 178), _store),
    179: partial(_load, is_aligned=True),
    **dict.fromkeys((180, 181), partial(_store, is_aligned=True)),
    **dict.fromkeys((182, 183), _shuffle),
    # printf and prefetch do nothing, and succeed.
    **dict.fromkeys((184, 185), lambda call: [Number(call.builder, call.builder.constant(t, 0)) for t in call.result]),
    186: lanewise(_bitselect),
    187: _select,
}
