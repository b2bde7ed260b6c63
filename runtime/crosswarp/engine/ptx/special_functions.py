"""The functions of CUDA's mathematical library that the C library lacks. They take and give doubles."""

from collections.abc import Callable
from fractions import Fraction
from math import inf, isqrt, nan, pi, prod, sqrt

from crosswarp.engine.ir import F64, I32
from crosswarp.engine.number import Number

_HALF_ROOT_PI, _ROOT_HALF = sqrt(pi) / 2, sqrt(0.5)
_ROOT_HALF_ERROR = float(Fraction(isqrt(2**255), 2**128) - Fraction(_ROOT_HALF))
_NEWTON_STEPS = 7


def _solved(start: Number, correction: Callable[[Number], Number]) -> Number:
    b = start.builder
    y = Number(b, variable := b.variable(start.value))
    with b.loop(b.constant(I32, 0), _NEWTON_STEPS):
        b.assign(variable, (y + correction(y)).value)
    return y


def erfcx(x: Number) -> Number:
    square = x * x
    near = square.library("exp") * x.library("erfc") * (x.op("fma", x, -square) + 1)
    series = x.like(0)  # Where erfc would underflow.
    for order in reversed(range(8)):
        series = series * (-0.5 / square) + prod(range(1, 2 * order, 2))
    return (x > 25).choose(series / sqrt(pi) / x, (x < -26.7).choose(inf, near))


def _inverse(size: Number, rest: Number) -> Number:
    """Of erf, at a size that is not negative. `rest` is 1 less that, and the smaller of the two is exact."""
    middle = _solved(size * _HALF_ROOT_PI, lambda y: (size - y.library("erf")) * _HALF_ROOT_PI * (y * y).library("exp"))
    goal = rest.library("log")

    def toward_tail(y: Number) -> Number:
        scaled = erfcx(y)
        return (scaled.library("log") - y.op("fma", y, goal)) * scaled * _HALF_ROOT_PI

    tail = rest.equals(0).choose(inf, _solved((-goal).op("sqrt"), toward_tail))
    return (size < 0.5).choose(middle, tail)


def erfinv(x: Number) -> Number:
    return _inverse(abs(x), 1 - abs(x)).with_sign_of(x)


def erfcinv(x: Number) -> Number:
    return _inverse(abs(1 - x), (x > 1).choose(2 - x, x)).with_sign_of(1 - x)


def normcdf(x: Number) -> Number:
    z = x * -_ROOT_HALF
    lost = x.op("fma", -_ROOT_HALF, -z) - x * _ROOT_HALF_ERROR  # The tail magnifies what rounding took from z.
    return z.library("erfc") * ((z > 1) & (z < 30)).choose(0.5 - z * lost, 0.5)


def normcdfinv(x: Number) -> Number:
    return 0 - erfcinv(x * 2) * sqrt(2)


def modified_bessel(order: int, x: Number) -> Number:
    """Of the first kind, by its power series. That has no cancellation, and is infinite from 714 on."""
    b, half = x.builder, x * 0.5
    term, total = (b.variable((half if order else x.like(1)).value) for _ in range(2))
    with b.loop(1, (abs(x).op("least", 720).to(I32) + 20).value) as counter:
        k = Number(b, counter).to(F64)
        b.assign(term, (Number(b, term) * (half / k) * (half / (k + order))).value)
        b.assign(total, b.op("fadd", total, term))
    return Number(b, total)


def bessel(name: str, order: Number, x: Number) -> Number:
    """`jn` or `yn`."""
    result = Number(x.builder, x.builder.emit("call", F64, (order.value, x.value), name))
    return (order < 0).choose(nan, result)
