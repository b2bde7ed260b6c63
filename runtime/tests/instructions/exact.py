"""Floats of every format in exact arithmetic, and the values at which instructions go wrong."""

import random
from fractions import Fraction
from functools import cache
from math import copysign, inf, isfinite, isinf, isnan, isqrt, ldexp, nan
from typing import NamedTuple


class Format(NamedTuple):
    exponent_bits: int
    fraction_bits: int
    padding: int = 0
    """Unused bits below the fraction."""

    @property
    def bits(self):
        return 1 + self.exponent_bits + self.fraction_bits + self.padding

    @property
    def least_exponent(self):
        return 2 - 2 ** (self.exponent_bits - 1)

    @property
    def tiny(self):
        """The least normal number."""
        return 2.0**self.least_exponent

    @property
    def largest(self):
        return 448.0 if self.exponent_bits == 4 else ldexp(2 - 2.0**-self.fraction_bits, 1 - self.least_exponent)

    def decode(self, bits):
        bits = (bits & (1 << self.bits) - 1) >> self.padding
        sign, rest = divmod(bits, 1 << self.exponent_bits + self.fraction_bits)
        exponent, fraction = divmod(rest, 1 << self.fraction_bits)
        if exponent == 2**self.exponent_bits - 1 and (self.exponent_bits != 4 or fraction == 7):
            return nan if fraction else -inf if sign else inf
        significand = fraction + (bool(exponent) << self.fraction_bits)
        return copysign(ldexp(significand, max(exponent - 1, 0) + self.least_exponent - self.fraction_bits), -sign)

    def encode(self, x):
        """Of a number that it can hold."""
        sign = (copysign(1, x) < 0) << self.bits - 1
        if not isfinite(x):
            return sign | ((2**self.exponent_bits - 1) << self.fraction_bits) << self.padding
        quantum = self.quantum(Fraction(abs(x)))
        steps = quantum + self.fraction_bits - self.least_exponent
        return sign | (int(ldexp(abs(x), -quantum)) + (steps << self.fraction_bits)) << self.padding

    def quantum(self, size):
        """The exponent of its last place."""
        exponent = size.numerator.bit_length() - size.denominator.bit_length() if size else self.least_exponent
        exponent -= size.numerator << max(0, -exponent) < size.denominator << max(0, exponent)
        return max(exponent, self.least_exponent) - self.fraction_bits

    def round(self, x, mode="rn"):
        if isinstance(x, float) and not (isfinite(x) and x):
            return x
        size = abs(Fraction(x))
        quantum = self.quantum(size)
        divisor = size.denominator << max(0, quantum)
        kept, rest = divmod(size.numerator << max(0, -quantum), divisor)
        goes_away = mode == ("rm" if x < 0 else "rp")
        if mode in ("rn", "rna"):
            kept += 2 * rest > divisor or (2 * rest == divisor and (mode == "rna" or kept % 2))
        else:
            kept += goes_away and rest > 0
        result = inf if kept.bit_length() + quantum > 1024 else ldexp(kept, quantum)
        if result > self.largest:
            result = inf if goes_away or mode in ("rn", "rna") else self.largest
        return -result if x < 0 else result

    def flush(self, x):
        return copysign(0, x) if abs(x) < self.tiny else x


FORMATS = {
    "f16": Format(5, 10),
    "bf16": Format(8, 7),
    "tf32": Format(8, 10, 13),
    "f32": Format(8, 23),
    "f64": Format(11, 52),
    "e4m3": Format(4, 3),
    "e5m2": Format(5, 2),
}


def sign_of(x):
    return copysign(1, x)


def _class_of(x):
    """It stands for `x` where another operand is zero, infinite or NaN, and cannot overflow."""
    return sign_of(x) if isfinite(x) and x else x


def product(a, b):
    return Fraction(a) * Fraction(b) if isfinite(a) and isfinite(b) and a and b else _class_of(a) * _class_of(b)


def total(a, b, mode):
    """The first may be a fraction."""
    if not all(isinstance(each, Fraction) or isfinite(each) for each in (a, b)):
        return (0.0 if isinstance(a, Fraction) else a) + b
    if exact := Fraction(a) + Fraction(b):
        return exact
    if not a and sign_of(a) == sign_of(b):
        return b
    return -0.0 if mode == "rm" else 0.0


def quotient(a, b):
    if isfinite(a) and isfinite(b) and a and b:
        return Fraction(a) / Fraction(b)
    if b == 0:
        return nan if a == 0 or isnan(a) else sign_of(a) * sign_of(b) * inf
    return _class_of(a) / _class_of(b)


def root(a):
    """Near enough to round as the true root does."""
    if a < 0 or a == 0 or isinf(a) or isnan(a):
        return nan if a < 0 else a
    scaled = int(Fraction(a) * 4**700)
    whole = isqrt(scaled)
    return Fraction(2 * whole + (whole * whole != scaled), 2**701)


def signed(bits, width):
    return (bits + (1 << width - 1)) % (1 << width) - (1 << width - 1)


def limits(type):
    width = int(type[1:])
    return (-(1 << width - 1), (1 << width - 1) - 1) if type[0] == "s" else (0, (1 << width) - 1)


def clamp(x, type):
    low, high = limits(type)
    return min(max(x, low), high)


@cache
def edges_of_integer(width):
    top = 1 << width - 1
    found = [0, 1, 2, 7, -1, -2, -7, top, top - 1, top + 1, 0x55AA_7F80_01FE_807F, 0x80FF_7F00_8000_7FFF]
    found += [each for power in (7, 8, 15, 16, 23, 24, 31, 32) if power < width - 1 for each in (2**power, ~(2**power))]
    return tuple(dict.fromkeys(each % (1 << width) for each in found))


@cache
def edges_of_float(name):
    format = FORMATS[name]
    unit, infinity = 2.0**-format.fraction_bits, format.encode(inf)
    sizes = [0.0, format.tiny * unit, format.tiny * (1 - unit), format.tiny, unit / 2, 0.5, 1 - unit / 2, 1.0]
    sizes += [1 + unit, 1.5, 3.0, format.largest / 2, format.largest]
    bits = [*(format.encode(format.round(each)) for each in sizes), infinity]
    nans = [(1 << format.bits - 1) - 1, infinity + 1 + (1 << format.bits - 1)]
    return (*bits, *(each | 1 << format.bits - 1 for each in bits), *nans)


@cache
def boundaries(name):
    """For conversions: the ends of other types, and ties between their numbers, with their neighbours."""
    sizes = [Fraction(2**power - less) for power in (7, 8, 15, 16, 31, 32, 63, 64) for less in (0, 1, Fraction(1, 2))]
    sizes += [Fraction(5, 2), Fraction(7, 2)]
    for other in FORMATS.values():
        half, tiny = Fraction(1, 2 << other.fraction_bits), Fraction(other.tiny)
        sizes += [scale * (1 + odd * half) for scale in (1, 2**30, 2**62) for odd in (1, 3)]
        sizes += [tiny * half, 3 * tiny * half, tiny * (1 - half), Fraction(other.largest)]
        sizes.append(sizes[-1] + Fraction(2) ** (other.quantum(sizes[-1]) - 1))
    if format := FORMATS.get(name):
        width, found = format.bits, [format.encode(format.round(each)) for each in sizes]
        found = [each + step | sign << width - 1 for each in found for step in (-1, 0, 1) for sign in (0, 1)]
    else:
        width = int(name[1:])
        found = [
            (int(each) + step) * sign for each in sizes if each < 2**width for step in (-1, 0, 1) for sign in (1, -1)
        ]
    return tuple(dict.fromkeys(each % (1 << width) for each in found))


def drawn(name, generator: random.Random):
    """Half of the floats are of a size with each other, so that their sums are rounded and may cancel."""
    if format := FORMATS.get(name):
        is_wild = generator.random() < 0.5
        return generator.getrandbits(format.bits) if is_wild else format.encode(format.round(generator.uniform(-4, 4)))
    width = int(name[1:])
    return generator.getrandbits(generator.choice((width, width, generator.randint(1, width))))
