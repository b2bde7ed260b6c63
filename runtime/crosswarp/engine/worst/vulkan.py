"""Vulkan's allowances, from "Precision of Individual Operations" in its environment for SPIR-V.

A function whose precision is inherited is computed by the formula that it inherits from, in its own type. float64 is
promised only as many digits as float32. Here it gets as many ULP, or nothing computed in it could be tested.
"""

from collections.abc import Callable
from functools import partial
from math import inf, pi

from crosswarp.engine import reals
from crosswarp.engine.ir import F16, F64
from crosswarp.engine.number import Number
from crosswarp.engine.spirv.extended import geometry
from crosswarp.engine.spirv.extended.call import Rule, Vector, lanewise, operands
from crosswarp.engine.worst.builder import Manner, WorstBuilder
from crosswarp.engine.worst.erring import Allowance, astray, in_doubles

_Pair = tuple[Allowance, Allowance]
"""For float32, and for float16."""
_EXPONENTIAL = Allowance(3, growth=2), Allowance(1, growth=2)
_LOGARITHM = (
    Allowance(3, inside=(0.5, 2, Allowance(absolute=2**-21))),
    Allowance(3, inside=(0.5, 2, Allowance(absolute=2**-7))),
)
_CIRCULAR = Allowance(absolute=2**-11), Allowance(absolute=2**-7)
"""Beyond pi nothing is promised, and the same is used."""
_ARC = Allowance(4096), Allowance(5)


def _builder(x: Number) -> WorstBuilder:
    assert isinstance(x.builder, WorstBuilder)
    return x.builder


def _library(name: str, allowances: _Pair, *given: Number) -> Number:
    first, *others = wide = in_doubles(*given)
    return astray(first.library(name, *others), given[0].type, allowances[given[0].type is F16], *wide, name=name)


exp, exp2 = (partial(_library, name, _EXPONENTIAL) for name in ("exp", "exp2"))
log, log2 = (partial(_library, name, _LOGARITHM) for name in ("log", "log2"))
sin, cos = (partial(_library, name, _CIRCULAR) for name in ("sin", "cos"))
atan, atan2 = (partial(_library, name, _ARC) for name in ("atan", "atan2"))


def divide(x: Number, y: Number, upward: Number | None = None) -> Number:
    """Nothing is promised where the divisor or its reciprocal is denormal. It is then flushed, as in hardware."""
    with _builder(x).in_manner(Manner()):
        a, b = in_doubles(x, y)
        most = 2.0 ** (2 ** (x.type.exponent_bits - 1) - 2)
        b = (abs(b) > most).choose(inf, (abs(b) < 1 / most).choose(0, b)).with_sign_of(b)
        return astray(a / b, x.type, Allowance(2.5), a, b, name="div", upward=upward)


def rsqrt(x: Number, upward: Number | None = None) -> Number:
    return astray(reals.rsqrt(wide := x.to(F64)), x.type, Allowance(2), wide, name="rsqrt", upward=upward)


def sqrt(x: Number) -> Number:
    """The two errors add up."""
    upward = _builder(x).coin(x)
    return divide(x.like(1), rsqrt(x, ~upward), upward)


def _sinh(x: Number) -> Number:
    return (exp(x) - exp(-x)) * 0.5


def _cosh(x: Number) -> Number:
    return (exp(x) + exp(-x)) * 0.5


def _smoothstep(low: Number, high: Number, x: Number) -> Number:
    t = divide(x - low, high - low).clamp(0, 1)
    return t * t * (3 - t * 2)


def _length(v: Vector) -> Vector:
    return [sqrt(geometry.dot(v, v))]


def _normalize(v: Vector) -> Vector:
    scale = rsqrt(geometry.dot(v, v))
    return [x * scale for x in v]


def _of_vectors(formula: Callable[..., Vector]) -> Rule:
    return lambda call: formula(*operands(call))


_FORMULAS: dict[int, Callable[..., Number]] = {
    11: lambda x: x * (pi / 180),
    12: lambda x: x * (180 / pi),
    13: sin,
    14: cos,
    15: lambda x: divide(sin(x), cos(x)),
    16: lambda x: atan2(x, sqrt(1 - x * x)),
    17: lambda x: atan2(sqrt(1 - x * x), x),
    18: atan,
    19: _sinh,
    20: _cosh,
    21: lambda x: divide(_sinh(x), _cosh(x)),
    22: lambda x: log(x + sqrt(x * x + 1)),
    23: lambda x: log(x + sqrt(x * x - 1)),
    24: lambda x: log(divide(x + 1, 1 - x)) * 0.5,
    25: atan2,
    26: lambda x, y: exp2(y * log2(x)),
    27: exp,
    28: log,
    29: exp2,
    30: log2,
    31: sqrt,
    32: rsqrt,
    46: lambda x, y, a: x * (1 - a) + y * a,
    49: _smoothstep,
}
FMA = 50
EXTENDED: dict[int, Rule] = {
    **{number: lanewise(formula) for number, formula in _FORMULAS.items()},
    FMA: lanewise(lambda x, y, z: x * y + z),
    66: _of_vectors(_length),
    67: _of_vectors(lambda a, b: _length(geometry.difference(a, b))),
    68: _of_vectors(geometry.cross),
    69: _of_vectors(_normalize),
    70: _of_vectors(geometry.face_forward),
    71: _of_vectors(geometry.reflect),
    72: _of_vectors(partial(geometry.refract, sqrt=sqrt)),
}
CORE: dict[str, Rule] = {
    "FDiv": lanewise(divide),
    "FRem": lanewise(lambda x, y: x - y * divide(x, y).op("trunc")),
    "FMod": lanewise(lambda x, y: x - y * divide(x, y).op("floor")),
}
