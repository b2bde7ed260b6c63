"""The functions of doubles that CUDA promises to within one unit in the last place, and glibc does not."""

from decimal import Decimal
from fractions import Fraction
from functools import reduce

from crosswarp.engine.number import Number

_PER_DECADE = 1 / Fraction(Decimal(10).ln())
_SERIES_BELOW, _TERMS = 0.75, 28
_SHIFT = 0.75


def _tanh_coefficients() -> list[float]:
    """Of x^3, x^5 and so on. They follow from tanh' = 1 - tanh^2."""
    found = [Fraction(1)]
    for order in range(1, _TERMS):
        found.append(-sum((a * b for a, b in zip(found, reversed(found), strict=True)), Fraction()) / (2 * order + 1))
    return list(map(float, found[1:]))


def log10(x: Number) -> Number:
    """The C library's is kept where it is whole or not finite, so that powers of ten stay exact."""
    rough, natural, high = x.library("log10"), x.library("log"), float(_PER_DECADE)
    close = natural.op("fma", x.like(high), natural * float(_PER_DECADE - Fraction(high)))
    return (abs(rough - rough.op("rint")) > 0).choose(close, rough)


def tanh(x: Number) -> Number:
    size, square = abs(x), x * x
    series = reduce(lambda total, each: total * square + each, reversed(_tanh_coefficients()), x.like(0))
    near, far = size.op("fma", square * series, size), 1 - 2 / ((size + size).library("exp") + 1)
    return (size < _SERIES_BELOW).choose(near, far).op("copysign", x)


def cosh(x: Number) -> Number:
    """Where `exp` would overflow, the C library squares a root."""
    smaller = (abs(x) - _SHIFT).library("exp")
    far = smaller.op("fma", x.like(float(Decimal(_SHIFT).exp() / 2 - 1)), smaller)
    return (abs(x) > 700).choose(far, x.library("cosh"))


FUNCTIONS = {"cosh": cosh, "log10": log10, "tanh": tanh}
