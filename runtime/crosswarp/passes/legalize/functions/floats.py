"""Take floats apart and put them together. A float64 goes by way of float32, as a device may lack int64."""

import math

import numpy as np

from crosswarp.target.accuracy import promised_divisors
from crosswarp.tir.construct import call, cast, const, maximum, minimum, reinterpret, select
from crosswarp.tir.dtype import FLOAT32, INT32, DType
from crosswarp.tir.expr import Expr

_ROOT_OF_HALF = int(np.float32(math.sqrt(0.5)).view(np.int32))


def precision(x: Expr) -> int:
    """The bits of its significand."""
    return int(np.finfo(x.dtype.numpy).nmant) + 1


def max_exponent(x: Expr) -> int:
    """Two to this power overflows."""
    return int(np.finfo(x.dtype.numpy).maxexp)


def constant(value: float, like: Expr) -> Expr:
    return const(value, like.dtype)


def is_nan(x: Expr) -> Expr:
    return call("isnan", x)


def is_finite(x: Expr) -> Expr:
    return abs(x) < math.inf


def clamp(x: Expr, low: float, high: float) -> Expr:
    return minimum(maximum(x, low), high)


def divide(a: Expr, b: Expr) -> Expr:
    """For any divisor. Vulkan promises a quotient only where the divisor and its reciprocal are normal numbers."""
    least, most = promised_divisors(b.dtype.element)
    factor = select(abs(b) > most, 0.25, select(abs(b) < least, 2.0 ** precision(b), constant(1.0, b)))
    return a * factor / (b * factor)


def _bits(x: Expr) -> Expr:
    return reinterpret(cast(x, FLOAT32), INT32)


def has_sign(x: Expr) -> Expr:
    """Also true of -0.0."""
    return _bits(x) < 0


def copysign(magnitude: Expr, sign: Expr) -> Expr:
    # Not with masks: on AVX-512, LLVM 15 miscompiles that within a select, and lavapipe 22 with it.
    return select(has_sign(sign), -abs(magnitude), abs(magnitude))


def high_half(x: Expr) -> Expr:
    """So few of its leading bits that a product of two such numbers is exact. It must be within float32's range."""
    if x.dtype.element is FLOAT32:
        return reinterpret(_bits(x) & -(1 << 12), FLOAT32)
    return cast(reinterpret(_bits(x) & -2, FLOAT32), x.dtype)


def power_of_two(exponent: Expr, dtype: DType) -> Expr:
    """For an int32 exponent of a normal number."""
    if dtype.element is FLOAT32:
        return reinterpret(exponent + 127 << 23, FLOAT32)
    power = cast(power_of_two(exponent >> 4, FLOAT32), dtype)
    for _ in range(3):
        power *= power
    return power * cast(power_of_two(exponent & 15, FLOAT32), dtype) * power


def scale(x: Expr, exponent: Expr) -> Expr:
    """`x * 2**exponent`, in two steps so that it can overflow and underflow."""
    half = exponent >> 1
    return x * power_of_two(half, x.dtype) * power_of_two(exponent - half, x.dtype)


def decompose(x: Expr) -> tuple[Expr, Expr]:
    """`m, e` such that a positive, finite `x` is `m * 2**e`, with `m` within a factor of sqrt(2) of 1."""
    exponent = const(0, INT32.with_lanes(x.dtype.lanes))
    if x.dtype.element is FLOAT32:
        denormal = x < 2.0**-126
        bits = _bits(select(denormal, x * 2.0**24, x))
        rest = bits - _ROOT_OF_HALF >> 23
        return reinterpret(bits - (rest << 23), FLOAT32), rest + select(denormal, -24, exponent)
    for step in (512, 256, 128, 64):
        large, small = x >= 2.0**step, x < 2.0**-step
        x *= select(large, 2.0**-step, select(small, 2.0**step, constant(1.0, x)))
        exponent += select(large, step, select(small, -step, 0))
    rest = _bits(x) - _ROOT_OF_HALF >> 23
    return x * cast(power_of_two(-rest, FLOAT32), x.dtype), exponent + rest
