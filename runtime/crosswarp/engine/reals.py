"""Functions of floats that the C library lacks, or lacks on some systems. Their special values are OpenCL's.

They take doubles, unless they say otherwise.
"""

from math import nan, pi

from crosswarp.engine.ir import F64, I32, INTEGERS
from crosswarp.engine.number import Number


def sign(x: Number) -> Number:
    return x.is_nan.choose(0, x.equals(0).choose(x, x.like(1).with_sign_of(x)))


def step(edge: Number, x: Number) -> Number:
    return (x < edge).choose(0, x.like(1))


def smoothstep(low: Number, high: Number, x: Number) -> Number:
    t = ((x - low) / (high - low)).clamp(0, 1)
    return t * t * (3 - t * 2)


def degrees(x: Number) -> Number:
    return x * (180 / pi)


def radians(x: Number) -> Number:
    return x * (pi / 180)


def rsqrt(x: Number) -> Number:
    return 1 / x.op("sqrt")


def sinpi(x: Number) -> Number:
    turn = x.library("remainder", 2)
    sine = (abs(turn).op("minnum", 1 - abs(turn)) * pi).library("sin")
    return sine.with_sign_of(sine.equals(0).choose(x, turn))


def cospi(x: Number) -> Number:
    return ((0.5 - abs(x.library("remainder", 2))) * pi).library("sin")


def powr(x: Number, y: Number) -> Number:
    has_no_limit = (y.equals(0) & ~x.is_ordinary) | (x.equals(1) & y.is_infinite)
    return ((x < 0) | y.is_nan | has_no_limit).choose(nan, abs(x).library("pow", y))


def rootn(x: Number, n: Number) -> Number:
    degree, is_odd = n.to(F64, signed=True), (n & 1).equals(1)
    rough = abs(x).library("pow", 1 / degree)
    # 1 / n is rounded, which the power magnifies. A step of Newton's undoes that.
    ratio = (abs(x) / rough.library("pow", degree - sign(degree))) / rough.library("pow", sign(degree))
    root = ratio.is_ordinary.choose(rough + rough * ((ratio - 1) / degree), rough)
    return (n.equals(0) | ((x < 0) & ~is_odd)).choose(nan, is_odd.choose(root.with_sign_of(x), root))


def ldexp(x: Number, n: Number) -> Number:
    exponent = n.to(INTEGERS[64], signed=True).clamp(-4096, 4096).to(I32)
    return Number(x.builder, x.builder.emit("call", F64, (x.to(F64).value, exponent.value), "ldexp"))


def ilogb(x: Number) -> Number:
    return x.is_nan.choose(2**31 - 1, x.library("logb").to(I32, signed=True))


def frexp(x: Number) -> tuple[Number, Number]:
    exponent = x.is_ordinary.choose(ilogb(x) + 1, 0)
    return ldexp(x, -exponent), exponent


def modf(x: Number) -> tuple[Number, Number]:
    whole = x.op("trunc")
    return x.is_infinite.choose(0, x - whole).with_sign_of(x), whole


def fract(x: Number, epsilon: float) -> tuple[Number, Number]:
    """It stays below 1 when it is rounded to a type in which 1 - epsilon is the next number."""
    whole = x.op("floor")
    return x.is_ordinary.choose((x - whole).op("minnum", 1 - epsilon), modf(x)[0]), whole


def remainder(x: Number, y: Number) -> Number:
    """The C library's can lose the sign of a zero."""
    rest = x.library("remainder", y)
    return rest.equals(0).choose(rest.with_sign_of(x), rest)


def remquo(x: Number, y: Number) -> tuple[Number, Number]:
    """With the 7 lowest bits of the quotient."""
    part = abs(x).library("fmod", abs(y) * 128)
    quotient = (part / abs(y) - part.library("remainder", y) / abs(y)).op("rint").to(I32) & 127
    return remainder(x, y), (x < 0).op("xor", y < 0).choose(-quotient, quotient)


def lgamma_r(x: Number) -> tuple[Number, Number]:
    is_pole = x.equals(x.op("floor")) & (x < 1)
    return x.library("lgamma"), is_pole.choose(0, (x < 0).choose(sign(sinpi(x)), 1))


def by_magnitude(x: Number, y: Number, larger: bool) -> Number:
    """Of any float."""
    big, small = (x, y) if larger else (y, x)
    tied = x.op("maxnum" if larger else "minnum", y)
    return (abs(x) > abs(y)).choose(big, (abs(x) < abs(y)).choose(small, tied))


def nextafter(x: Number, y: Number) -> Number:
    """Of any float."""
    bits = x.as_type(INTEGERS[x.type.bits])
    moved = (x < y).op("xor", x < 0).choose(bits + 1, bits - 1).as_type(x.type)
    least = bits.like(1).as_type(x.type).with_sign_of(y)
    return (x.is_nan | y.is_nan).choose(nan, x.equals(y).choose(y, x.equals(0).choose(least, moved)))
