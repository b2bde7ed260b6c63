"""The exponential, and the functions that are built on it."""

import math
from decimal import Decimal

from crosswarp.passes.legalize.functions.floats import (
    clamp,
    constant,
    copysign,
    max_exponent,
    power_of_two,
    precision,
    scale,
)
from crosswarp.passes.legalize.functions.series import LN2, approximate, pi, pieces, total
from crosswarp.tir.construct import call, cast, minimum, select
from crosswarp.tir.dtype import INT32
from crosswarp.tir.expr import Expr

# Beyond this, exp(-x) is lost beside 1 in any type.
_SATURATED = 40.0


def ln2_pieces(x: Expr) -> list[float]:
    """The first times any exponent is exact."""
    return pieces(LN2, precision(x) - max_exponent(x).bit_length(), 2)


def widest_argument(x: Expr) -> float:
    """Beyond it, on either side, the exponential is 0 or infinite."""
    return (max_exponent(x) + precision(x) + 4) * math.log(2)


def _exp_tail(r: Decimal) -> Decimal:
    """(exp(r) - 1 - r) / r**2"""
    return total(lambda k: r**k / math.factorial(k + 2))


def _small_expm1(r: Expr) -> Expr:
    return r + r * r * approximate(_exp_tail, -0.35, 0.35, r, spare_bits=1)


def exp_parts(x: Expr, correction: Expr | None = None) -> tuple[Expr, Expr]:
    """`p, k` such that `exp(x + correction)` is `(1 + p) * 2**k`."""
    high, low = ln2_pieces(x)
    k = call("round", (x if correction is None else x + correction) * float(1 / LN2))
    rest = k * -low if correction is None else correction - k * low
    return _small_expm1((x - k * high) + rest), cast(k, INT32)


def infinite_past(edge: float, x: Expr, value: Expr) -> Expr:
    """A device that rounds towards zero stops at the largest float, which is wrong for an infinite `x`."""
    return select(x > edge, math.inf, value)


def exp(x: Expr) -> Expr:
    widest = widest_argument(x)
    p, k = exp_parts(clamp(x, -widest, widest))
    return infinite_past(widest, x, scale(1 + p, k))


def exp2(x: Expr) -> Expr:
    widest = widest_argument(x) / math.log(2)
    held = clamp(x, -widest, widest)
    k = call("round", held)
    return infinite_past(widest, x, scale(1 + _small_expm1((held - k) * float(LN2)), cast(k, INT32)))


def expm1(x: Expr) -> Expr:
    widest = (max_exponent(x) + 0.4) * math.log(2)
    p, k = exp_parts(clamp(x, -_SATURATED, widest))
    half = power_of_two(k - 1, x.dtype)
    return select(k.equal(0), select(x.equal(0), x, p), infinite_past(widest, x, (half * p + (half - 0.5)) * 2))


def _half_exp(a: Expr) -> Expr:
    p, k = exp_parts(minimum(a, widest_argument(a)))
    return infinite_past(widest_argument(a), a, scale(1 + p, k - 1))


def sinh(x: Expr) -> Expr:
    a = abs(x)
    grown = expm1(a)
    return copysign(select(a < _SATURATED, (grown + grown / (grown + 1)) * 0.5, _half_exp(a)), x)


def cosh(x: Expr) -> Expr:
    half = _half_exp(abs(x))
    # The second term is lost long before, and Vulkan promises no quotient for the largest divisors.
    return half + 0.25 / minimum(half, 2.0**64)


def tanh(x: Expr) -> Expr:
    grown = expm1(minimum(abs(x) * 2, _SATURATED))
    return copysign(select(grown > 2, 1 - 2 / (grown + 2), grown / (grown + 2)), x)


def sigmoid(x: Expr) -> Expr:
    small = call("exp", -abs(x))
    return select(x < 0, small, constant(1.0, x)) / (1 + small)


def _erf_over_x(square: Decimal) -> Decimal:
    root_of_pi = (Decimal(pi().numerator) / pi().denominator).sqrt()
    return total(lambda k: (-square) ** k / (math.factorial(k) * (2 * k + 1))) * 2 / root_of_pi


def _scaled_erfc(t: Decimal) -> Decimal:
    """erfc(a) * exp(a**2), where t is 1 / (a + 2) - 1 / 4. In `t` it is nearly a straight line."""
    a = 1 / (t + Decimal("0.25")) - 2
    return (1 - a * _erf_over_x(a * a)) * (a * a).exp()


def erf(x: Expr) -> Expr:
    last = 4.0 if precision(x) < 53 else 6.0  # From here on it rounds to 1.
    a = minimum(abs(x), last)
    near = a * approximate(_erf_over_x, 0, 1, a * a)
    scaled = approximate(_scaled_erfc, 1 / (last + 2) - 0.25, 1 / 3 - 0.25, 1 / (a + 2) - 0.25)
    return copysign(select(a < 1, near, 1 - call("exp", -(a * a)) * scaled), x)
