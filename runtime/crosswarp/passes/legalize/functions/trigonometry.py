"""The circular functions and their inverses."""

import math
from collections.abc import Callable
from decimal import Decimal

from crosswarp.passes.legalize.functions.floats import (
    constant,
    copysign,
    decompose,
    divide,
    has_sign,
    is_finite,
    is_nan,
    max_exponent,
    power_of_two,
    precision,
)
from crosswarp.passes.legalize.functions.series import approximate, pi, pieces, total
from crosswarp.tir.construct import binary, call, cast, const, if_then_else, maximum, select
from crosswarp.tir.dtype import FLOAT32, INT32
from crosswarp.tir.expr import Expr

# The bits of a digit in long multiplication: a sum of five products fits in an int32.
_DIGIT = 14


def _sin_tail(square: Decimal) -> Decimal:
    """(sin(r) - r) / r**3"""
    return -total(lambda k: (-square) ** k / math.factorial(2 * k + 3))


def _cos_tail(square: Decimal) -> Decimal:
    """(cos(r) - 1) / r**2"""
    return -total(lambda k: (-square) ** k / math.factorial(2 * k + 2))


def _reduce_small(a: Expr, quadrant_bits: int) -> tuple[Expr, Expr]:
    """`r, q` such that `a` is `r + q * pi / 2`, give or take whole turns, and `r` is within pi / 4 of zero."""
    quadrant = call("round", a * float(2 / pi()))
    for piece in pieces(pi() / 2, precision(a) - quadrant_bits, 4):
        a -= quadrant * piece
    return a, cast(quadrant, INT32)


def _reduce_large(a: Expr) -> tuple[Expr, Expr]:
    """The same for any `a` above 1: multiplies it by just those digits of 1 / (2 * pi) that reach the fraction."""
    significand, exponent = decompose(a)
    place = binary("truncdiv", maximum(exponent, 0), _DIGIT)
    rest = significand * cast(power_of_two(exponent - place * _DIGIT, FLOAT32), a.dtype)
    digits = []
    for _ in range(-(-precision(a) // _DIGIT) + 1):
        digits.append(cast(call("floor", rest), INT32))
        rest = (rest - call("floor", rest)) * 2**_DIGIT
    # No float is nearer to a multiple of pi / 2 than about 2**-(precision + 10); the last digit only carries.
    length = -(-(2 * precision(a) + 16) // _DIGIT) + 1
    window = _digits_of_inverse_turn(place, max_exponent(a) // _DIGIT, 2 - len(digits), length)

    carry, fraction = const(0), []
    for k in range(length, 0, -1):
        column = sum((digit * window[k - i] for i, digit in enumerate(digits)), carry)
        carry = column >> _DIGIT
        fraction.append(column & 2**_DIGIT - 1)
    leading, *others = reversed(fraction)
    quadrant = leading + 2 ** (_DIGIT - 3) >> _DIGIT - 2
    turns = cast(leading - (quadrant << _DIGIT - 2), a.dtype)
    terms = [cast(digit, a.dtype) * 2.0 ** (-_DIGIT * k) for k, digit in enumerate(others, 1)]
    # As many at a time as add up exactly, since each further sum may be rounded the same way.
    together = precision(a) // _DIGIT
    for first in range(0, len(terms), together):
        turns += sum(terms[first + 1 : first + together], terms[first])
    return turns * float(2 * pi() / 2**_DIGIT), quadrant


def _digits_of_inverse_turn(place: Expr, last_place: int, first: int, last: int) -> dict[int, Expr]:
    """Digit `place + k` of 1 / (2 * pi) for each k from `first` to `last`, by a shifter, as there are no tables."""
    number = last_place + last
    scaled = int(2 ** (_DIGIT * number) / (2 * pi(_DIGIT * (number + 2))))
    table = {k: const(scaled >> _DIGIT * (number - k) & 2**_DIGIT - 1) for k in range(first, number + 1)}
    for bit in reversed(range(last_place.bit_length())):
        shifted = (place & 1 << bit).not_equal(0)
        table = {k: select(shifted, table.get(k + (1 << bit), digit), digit) for k, digit in table.items()}
    return table


def _circular(x: Expr, pick: Callable[[Expr, Expr, Expr], Expr]) -> Expr:
    """A function of `abs(x)`, which `pick` makes of a quadrant and the sine and cosine within it."""

    def finish(r: Expr, quadrant: Expr) -> Expr:
        square = r * r
        sine = r + r * square * approximate(_sin_tail, 0, 0.62, square)
        return pick(quadrant, sine, 1 + square * approximate(_cos_tail, 0, 0.62, square))

    a, quadrant_bits = abs(x), precision(x) // 2 - 1
    large = select(is_finite(x), finish(*_reduce_large(a)), math.nan)
    choose = if_then_else if x.dtype.lanes == 1 else select
    return choose(a < 2.0**quadrant_bits, finish(*_reduce_small(a, quadrant_bits)), large)


def _negated_if(condition: Expr, value: Expr) -> Expr:
    return select(condition, -value, value)


def _sine(quadrant: Expr, sine: Expr, cosine: Expr) -> Expr:
    return _negated_if((quadrant & 2).not_equal(0), select((quadrant & 1).equal(0), sine, cosine))


def _tangent(quadrant: Expr, sine: Expr, cosine: Expr) -> Expr:
    even = (quadrant & 1).equal(0)
    return select(even, sine, -cosine) / select(even, cosine, sine)


def sin(x: Expr) -> Expr:
    return _circular(x, _sine) * copysign(constant(1.0, x), x)


def cos(x: Expr) -> Expr:
    return _circular(x, lambda quadrant, sine, cosine: _sine(quadrant + 1, sine, cosine))


def tan(x: Expr) -> Expr:
    return _circular(x, _tangent) * copysign(constant(1.0, x), x)


def _atan_tail(square: Decimal) -> Decimal:
    """(atan(t) - t) / t**3, by Euler's series, which converges at 1 too."""
    ratio = square / (1 + square)
    return (total(lambda k: (4 * ratio) ** k / ((2 * k + 1) * math.comb(2 * k, k))) / (1 + square) - 1) / square


def atan2(y: Expr, x: Expr) -> Expr:
    steep = abs(x) < abs(y)
    smaller, larger = select(steep, abs(x), abs(y)), select(steep, abs(y), abs(x))
    t = select(smaller.equal(larger), select(larger > 0, 1, constant(0.0, x)), divide(smaller, larger))
    angle = t + t * (t * t) * approximate(_atan_tail, 0, 1, t * t)
    right_angles = select(steep, 1, select(has_sign(x), 2, constant(0.0, x)))
    high, low = pieces(pi() / 2, precision(x), 2)
    angle = right_angles * high + (_negated_if(steep ^ has_sign(x), angle) + right_angles * low)
    return select(is_nan(x) | is_nan(y), math.nan, copysign(angle, y))


def atan(x: Expr) -> Expr:
    return atan2(x, constant(1.0, x))


def _other_side(x: Expr) -> Expr:
    return call("sqrt", (1 - x) * (1 + x))


def asin(x: Expr) -> Expr:
    return atan2(x, _other_side(x))


def acos(x: Expr) -> Expr:
    return atan2(_other_side(x), x)


def hypot(x: Expr, y: Expr) -> Expr:
    larger, edge = maximum(abs(x), abs(y)), 2.0 ** (max_exponent(x) * 3 // 8)

    def factor(if_large: float) -> Expr:
        return select(larger > edge, if_large, select(larger < 1 / edge, 1 / if_large, constant(1.0, x)))

    a, b = x * factor(edge**-2), y * factor(edge**-2)
    return select(call("isinf", x) | call("isinf", y), math.inf, call("sqrt", a * a + b * b) * factor(edge**2))
