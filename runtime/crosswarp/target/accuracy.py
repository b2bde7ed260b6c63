"""How far from the exact result each float operation may be, without fast math.

A limit counts units in the last place (ULP) of the exact result, so a correctly rounded operation has 0.5. On a device
without `denormals`, an operand or a result that is denormal may count as zero besides.
"""

from collections.abc import Mapping

import numpy as np

from crosswarp.errors import ArgumentError
from crosswarp.target.kind import kinds
from crosswarp.tir.dtype import DType
from crosswarp.tir.operations import BINARY, FUNCTIONS

Limits = Mapping[str, tuple[float, float]]
"""For float32, and for float64."""

# fmt: off
_ROWS: dict[str, tuple[tuple[float, float], ...]] = {
    #          CUDA      OpenCL    glibc     SPIR-V
    "div":    ((0, 0),   (2.5, 0), (0, 0),   (2.5, 2.5)),
    "sqrt":   ((0, 0),   (3, 0),   (0, 0),   (6.5, 6.5)),
    "rsqrt":  ((2, 1),   (2, 2),   (1, 1),   (2, 2)),
    "hypot":  ((3, 2),   (4, 4),   (1, 1),   (9, 9)),
    "pow":    ((4, 2),   (16, 16), (1, 1),   (8, 40)),
    "exp":    ((2, 1),   (3, 3),   (1, 1),   (1.5, 1.5)),
    "exp2":   ((2, 1),   (3, 3),   (1, 1),   (1.5, 1.5)),
    "expm1":  ((1, 1),   (3, 3),   (1, 1),   (3, 3)),
    "log":    ((1, 1),   (3, 3),   (1, 1),   (3, 3)),
    "log2":   ((1, 1),   (3, 3),   (1, 2),   (3, 3)),
    "log10":  ((2, 1),   (3, 3),   (2, 2),   (3, 3)),
    "log1p":  ((1, 1),   (2, 2),   (1, 1),   (4, 4)),
    "erf":    ((2, 2),   (16, 16), (1, 1),   (3, 3)),
    "sin":    ((2, 2),   (4, 4),   (1, 1),   (4, 4)),
    "cos":    ((2, 2),   (4, 4),   (1, 1),   (4, 4)),
    "tan":    ((4, 2),   (5, 5),   (1, 1),   (8, 8)),
    "asin":   ((4, 2),   (4, 4),   (1, 1),   (18, 18)),
    "acos":   ((3, 2),   (4, 4),   (1, 1),   (18, 18)),
    "atan":   ((2, 2),   (5, 5),   (1, 1),   (6, 6)),
    "atan2":  ((3, 2),   (6, 6),   (2, 1),   (6, 6)),
    "sinh":   ((3, 2),   (4, 4),   (2, 2),   (4, 4)),
    "cosh":   ((2, 1),   (4, 4),   (2, 2),   (3, 3)),
    "tanh":   ((2, 1),   (5, 5),   (2, 2),   (5, 5)),
    "asinh":  ((3, 3),   (4, 4),   (2, 2),   (6, 6)),
    "acosh":  ((4, 3),   (4, 4),   (2, 2),   (15, 15)),
    "atanh":  ((3, 2),   (5, 5),   (2, 2),   (7, 7)),
}
# fmt: on


def _column(position: int, from_rounded: bool) -> Limits:
    """Some documents measure from the correctly rounded result, and all write 0 for that result itself."""

    def limit(stated: float) -> float:
        return stated + 0.5 if from_rounded or not stated else stated

    limits = {name: (limit(row[position][0]), limit(row[position][1])) for name, row in _ROWS.items()}
    # e / (1 + e), where e <= 1. An ULP is between one and two roundings' worth of relative error.
    float32, float64 = (2 * exp + 1 + div for exp, div in zip(limits["exp"], limits["div"], strict=True))
    return {**limits, "sigmoid": (float32, float64)}


LIMITS: Mapping[str, Limits] = {
    # The tables of mathematical functions in the CUDA Programming Guide.
    "cuda": _column(0, from_rounded=True),
    # "Relative Error as ULPs" in the OpenCL C specification, full profile.
    "opencl": _column(1, from_rounded=False),
    # C promises nothing. These are the known errors of glibc on x86-64; `rsqrt` is a division by a root.
    "c": _column(2, from_rounded=True),
    # `div`, `sqrt` and `rsqrt` are Vulkan's, for float32. It promises float64 only as many right digits, but a device
    # that gave so few would be of no use, so the same count of ULP is asked. The other functions are crosswarp's own,
    # and their limits hold for a division and a root that are as far off as they may be.
    "spirv": _column(3, from_rounded=False),
}

SPIRV_BUILT_INS = frozenset({"div", "sqrt", "rsqrt"})
"""Their limits are the driver's in any rounding mode. The rest of that column is for rounding to nearest."""

_ROUNDED_ONCE = frozenset({"add", "sub", "mul", "floormod", "fma"})


def promised_divisors(dtype: object) -> tuple[float, float]:
    """The least and the greatest magnitude for which Vulkan promises a quotient: those with a normal reciprocal.

    It states them for float16 and float32. float64 is given its own range, as it is given its own ULP.
    """
    least = float(np.finfo(DType(dtype).numpy).tiny)
    return least, 1 / least


def ulp_limit(language: str, operation: str, dtype: object) -> float:
    """For the `name` of a language, an operation of the IR and a float type. 0 where the result needs no rounding.

    `fma` may also round its product, and `floordiv` has the error of `div` once the quotient is too large for a
    fraction.
    """
    wanted = DType(dtype)
    limits = LIMITS.get(language)
    if limits is None:
        limits = next((kind.language.ulp_limits for kind in kinds() if kind.language.name == language), None)
    if limits is None:
        raise ArgumentError(f"no accuracy is known for {language!r}; the languages are {', '.join(LIMITS)}")
    known = BINARY.get(operation) or FUNCTIONS.get(operation)
    if known is None or "float" not in known.kinds or not wanted.is_float:
        raise ArgumentError(f"{operation!r} of {wanted} is not an operation on floats")
    if operation not in limits:
        return 0.5 if operation in _ROUNDED_ONCE else 0.0
    float32, float64 = limits[operation]
    # float16 is computed in float32, which has 13 more bits, and then rounded.
    return {16: 0.5 + float32 / 2**13, 32: float32, 64: float64}[wanted.bits]
