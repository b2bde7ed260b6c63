"""The logarithm, and the functions that are built on it."""

import math
from decimal import Decimal

from crosswarp.passes.legalize.functions.exponential import exp_parts, infinite_past, ln2_pieces, widest_argument
from crosswarp.passes.legalize.functions.floats import (
    clamp,
    constant,
    copysign,
    decompose,
    high_half,
    is_finite,
    is_nan,
    precision,
    scale,
)
from crosswarp.passes.legalize.functions.series import LN2, LN10, approximate, pieces, total
from crosswarp.tir.construct import call, cast, select
from crosswarp.tir.expr import Expr

# Beyond this, 1 is lost beside a number's square.
_LARGE = 2.0**28
# Beyond this, 1 is lost beside the number itself. Vulkan promises no quotient for the largest divisors.
_HUGE = 2.0**64


def _atanh_tail(square: Decimal) -> Decimal:
    """(2 * atanh(s) - 2 * s) / s**3"""
    return total(lambda k: 2 * square**k / (2 * k + 3))


def _tail(s: Expr, spare_bits: int) -> Expr:
    """With s = (m - 1) / (m + 1), log(m) is `2 * s + s * tail`."""
    return s * s * approximate(_atanh_tail, 0, 0.03, s * s, spare_bits)


def _log_parts(x: Expr) -> tuple[Expr, Expr]:
    """`l, e` such that log(x) is `l + e * log(2)`."""
    m, e = decompose(x)
    f = m - 1
    s = f / (m + 1)
    return f - s * (f - _tail(s, spare_bits=4)), cast(e, x.dtype)


def _within_domain(x: Expr, logarithm: Expr) -> Expr:
    """A logarithm of `x` that is right for positive, finite numbers, made right for all."""
    return select((x > 0) & (x < math.inf), logarithm, select(x.equal(0), -math.inf, select(x < 0, math.nan, x)))


def log(x: Expr, correction: Expr | None = None) -> Expr:
    (small, e), (high, low) = _log_parts(x), ln2_pieces(x)
    return _within_domain(x, e * high + (small + (e * low if correction is None else e * low + correction)))


def log2(x: Expr) -> Expr:
    small, e = _log_parts(x)
    return _within_domain(x, e + small * float(1 / LN2))


def log10(x: Expr) -> Expr:
    (small, e), (high, low) = _log_parts(x), pieces(LN2 / LN10, precision(x) - 11, 2)
    return _within_domain(x, e * high + (small * float(1 / LN10) + e * low))


def log1p(x: Expr) -> Expr:
    rounded = 1 + x
    # Asked of `x`, since a device that rounds towards zero moves 1 for any negative term.
    negligible = abs(x) <= 2.0 ** -precision(x)
    return select(negligible, x, log(rounded, select(x < _HUGE, (x - (rounded - 1)) / rounded, 0)))


def _log1p_or_doubled(a: Expr, argument: Expr) -> Expr:
    """log1p(argument), which tends to log(2 * a), where computing `argument` would overflow."""
    logarithm = log1p(select(a > _LARGE, a, argument))
    return select(a > _LARGE, logarithm + (float(LN2) - select(a < _HUGE, 1 / a, 0)), logarithm)


def asinh(x: Expr) -> Expr:
    a = abs(x)
    return copysign(_log1p_or_doubled(a, a + a * a / (1 + call("sqrt", 1 + a * a))), x)


def acosh(x: Expr) -> Expr:
    t = x - 1
    return select(x < 1, math.nan, _log1p_or_doubled(x, t + call("sqrt", t * t + t * 2)))


def atanh(x: Expr) -> Expr:
    a = abs(x)
    edge = select(a.equal(1), math.inf, constant(math.nan, x))
    return copysign(select(a < 1, log1p(a * 2 / (1 - a)) * 0.5, edge), x)


def _long_log(x: Expr) -> tuple[Expr, Expr]:
    """log(x) as a `high_half` and the rest, since an error in it is multiplied by the exponent of a power."""
    m, exponent = decompose(x)
    e, (ln2_high, ln2_low) = cast(exponent, x.dtype), ln2_pieces(x)
    s_high, sum_high = high_half((m - 1) / (m + 1)), high_half(m + 1)
    s_low = (((m - 1) - s_high * sum_high) - s_high * (m - (sum_high - 1))) / (m + 1)
    s = s_high + s_low
    rest = s * _tail(s, spare_bits=0) + (s_low * 2 + e * ln2_low)
    high = high_half(e * ln2_high + s_high * 2 + rest)
    return high, ((e * ln2_high - high) + s_high * 2) + rest


def _positive_power(a: Expr, y: Expr) -> Expr:
    saturating = 2.0 ** (precision(y) + 11)
    y = clamp(y, -saturating, saturating)
    (log_high, log_low), y_high = _long_log(a), high_half(y)
    high, low = y_high * log_high, (y - y_high) * log_high + y * log_low
    widest = widest_argument(a)
    p, k = exp_parts(clamp(high, -widest, widest), select(abs(high) < widest, low, 0))
    return infinite_past(widest, high, scale(1 + p, k))


def power(x: Expr, y: Expr, fast: bool = False) -> Expr:
    a = abs(x)
    ordinary = call("exp2", y * call("log2", a)) if fast else _positive_power(a, y)
    extreme = select(a.equal(0) ^ (y > 0), math.inf, constant(0.0, x))
    magnitude = select((a > 0) & is_finite(x), ordinary, extreme)
    whole = call("floor", y).equal(y)
    odd = whole & call("floor", y * 0.5).not_equal(y * 0.5)
    undefined = is_nan(x) | is_nan(y) | ((x < 0) & is_finite(x) & ~whole)
    return select(
        y.equal(0) | x.equal(1), 1, select(undefined, math.nan, select(odd, copysign(magnitude, x), magnitude))
    )
