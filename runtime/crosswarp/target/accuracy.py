"""How far from the exact result each float operation may be, without fast math.

A limit counts units in the last place (ULP) of the exact result, so a correctly rounded operation has 0.5. On a device
without `denormals`, an operand or a result that is denormal may count as zero besides.
"""

from collections.abc import Mapping

import numpy as np

from crosswarp.errors import ArgumentError
from crosswarp.target.registry import kinds
from crosswarp.tir.dtype import DType
from crosswarp.tir.float_formats import NARROW_FLOATS
from crosswarp.tir.operations import BINARY, FUNCTIONS

Limits = Mapping[str, tuple[float, float]]
"""For float32, and for float64."""


def limits_from(document: Limits, from_rounded: bool) -> Limits:
    """Some documents measure from the correctly rounded result, and all write 0 for that result itself."""

    def limit(stated: float) -> float:
        return stated + 0.5 if from_rounded or not stated else stated

    limits = {name: (limit(float32), limit(float64)) for name, (float32, float64) in document.items()}
    # e / (1 + e), where e <= 1. An ULP is between one and two roundings' worth of relative error.
    float32, float64 = (2 * exp + 1 + div for exp, div in zip(limits["exp"], limits["div"], strict=True))
    return {**limits, "sigmoid": (float32, float64)}


SPIRV_BUILT_INS = frozenset({"div", "sqrt", "rsqrt"})
"""Their limits are the driver's in any rounding mode. SPIR-V's other limits are for rounding to nearest."""

_ROUNDED_ONCE = frozenset({"add", "sub", "mul", "floormod", "fma"})


def promised_divisors(dtype: object) -> tuple[float, float]:
    """The least and the greatest magnitude for which Vulkan promises a quotient: those with a normal reciprocal.

    It states them for float16 and float32. float64 is given its own range, as it is given its own ULP.
    """
    wanted = DType(dtype)
    least = float(np.finfo(np.float32 if wanted.is_narrow_float else wanted.numpy).tiny)
    return least, 1 / least


def ulp_limit(language: str, operation: str, dtype: object) -> float:
    """For the `name` of a language, an operation of the IR and a float type. 0 where the result needs no rounding.

    `fma` may also round its product, and `floordiv` has the error of `div` once the quotient is too large for a
    fraction.
    """
    wanted = DType(dtype)
    languages = {kind.language.name: kind.language.ulp_limits for kind in kinds()}
    if (limits := languages.get(language)) is None:
        raise ArgumentError(f"no accuracy is known for {language!r}; the languages are {', '.join(languages)}")
    known = BINARY.get(operation) or FUNCTIONS.get(operation)
    if known is None or "float" not in known.kinds or not wanted.is_float:
        raise ArgumentError(f"{operation!r} of {wanted} is not an operation on floats")
    if operation not in limits:
        return 0.5 if operation in _ROUNDED_ONCE else 0.0
    float32, float64 = limits[operation]
    # The narrower floats are computed in float32, and then rounded. It has 13 more bits than float16.
    if wanted.is_narrow_float:
        return 0.5 + float32 / 2.0 ** (23 - NARROW_FLOATS[wanted.element].fraction)
    return {16: 0.5 + float32 / 2**13, 32: float32, 64: float64}[wanted.bits]
