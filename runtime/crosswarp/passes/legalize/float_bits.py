"""Convert between float formats in 32-bit integers, so that no rounding mode and no flushing of denormals has a part.

A `word` is a uint32, or a vector of them, whose low bits hold a float.
"""

from crosswarp.tir.construct import cast, const, minimum, reinterpret, select
from crosswarp.tir.dtype import FLOAT32, INT32, DType
from crosswarp.tir.expr import Expr
from crosswarp.tir.float_formats import FloatFormat

WORD = DType("uint32")
HALF = FloatFormat(16, 10, 15)
SINGLE = FloatFormat(32, 23, 127)
_TOP_OF_DOUBLE = FloatFormat(32, 20, 1023)
_KEPT_DIGITS = 12
"""Of an integer that float32 cannot hold. To round only once, a format may have up to ten."""


def rounded(word: Expr, source: FloatFormat, wanted: FloatFormat) -> Expr:
    """The nearest number of a format with fewer digits and no more range. A tie goes to the even one."""
    magnitude, sign = word & source.sign - 1, word >> source.bits - wanted.bits & wanted.sign
    digits, shift = magnitude, const(source.fraction - wanted.fraction, word.dtype)
    if source.bias != wanted.bias:
        # Below the least normal exponent, the leading one becomes a digit, and each step drops one more.
        least = source.bias - wanted.bias + 1
        exponent = minimum(magnitude >> source.fraction, least)
        digits, shift = magnitude - (exponent - 1 << source.fraction), minimum(shift + least - exponent, 31)
    nearest = digits + ((1 << shift - 1) - 1) + (digits >> shift & 1) >> shift
    # What follows the largest number is infinity, or else NaN.
    nearest = minimum(nearest, wanted.largest + 1)
    if wanted.specials == "fnuz":
        return select(nearest.equal(0), nearest, nearest | sign)
    if wanted.has_infinity:
        nearest = select(magnitude > source.largest + 1, wanted.largest + 1 | 1 << wanted.fraction - 1, nearest)
    return nearest | sign


def as_single(word: Expr, source: FloatFormat) -> Expr:
    """The bits of the float32 that has the same value."""
    if source.bias == SINGLE.bias:
        return word << SINGLE.bits - source.bits
    magnitude, sign = word & source.sign - 1, (word & source.sign) << SINGLE.bits - source.bits
    aligned = magnitude << SINGLE.fraction - source.fraction
    normal = aligned + (SINGLE.bias - source.bias << SINGLE.fraction)
    bits = select(_is_denormal(word, source), reinterpret(_denormal(word, source, FLOAT32), WORD), normal)
    infinity = SINGLE.largest + 1
    nan = infinity | 1 << SINGLE.fraction - 1
    if source.specials == "fnuz":
        return select(word.equal(source.sign), nan, bits) | sign
    return select(magnitude > source.largest, aligned | infinity if source.has_infinity else nan, bits) | sign


def as_double(word: Expr, source: FloatFormat) -> Expr:
    wide = DType("float64")
    value = cast(reinterpret(as_single(word, source), FLOAT32), wide)
    if source.bias < SINGLE.bias:
        return value
    # These are denormal in float32 too, which a device may flush on the way.
    small = _denormal(word, source, wide)
    signed = select(word >= source.sign, -small, small)
    return select(_is_denormal(word, source) & is_nonzero(word, source), signed, value)


def is_nonzero(word: Expr, source: FloatFormat) -> Expr:
    return (word if source.specials == "fnuz" else word & source.sign - 1).not_equal(0)


def _is_denormal(word: Expr, source: FloatFormat) -> Expr:
    return word & source.sign - 1 < 1 << source.fraction


def _denormal(word: Expr, source: FloatFormat, dtype: DType) -> Expr:
    """Its magnitude, by a product that is exact and normal."""
    return cast(cast(word & (1 << source.fraction) - 1, INT32), dtype) * 2.0 ** (1 - source.bias - source.fraction)


def from_double(value: Expr, wanted: FloatFormat) -> Expr:
    """The lower word only tells a tie from what is just past one."""
    bits = reinterpret(value, "uint64")
    return rounded(cast(bits >> 32, WORD) | minimum(cast(bits, WORD), 1), _TOP_OF_DOUBLE, wanted)


def from_integer(value: Expr, wanted: FloatFormat) -> Expr:
    """By way of a float32 that is exact, in which the last digit stands for all that were dropped."""
    if value.dtype.bits < 32:
        return rounded(reinterpret(cast(value, FLOAT32), WORD), SINGLE, wanted)
    size = cast(value, f"uint{value.dtype.bits}")
    size = select(value < 0, -size, size) if value.dtype.kind == "int" else size
    dropped = const(0, size.dtype)
    for length in range(SINGLE.fraction + 1, size.dtype.bits, _KEPT_DIGITS):
        dropped = select(size >= 1 << length, (1 << length - _KEPT_DIGITS) - 1, dropped)
    word = reinterpret(cast((size | (size & dropped) + dropped) & ~dropped, FLOAT32), WORD)
    return rounded(select(value < 0, word | SINGLE.sign, word) if value.dtype.kind == "int" else word, SINGLE, wanted)
