"""What a target's source language can express. Passes read it, so that emitters have nothing to decide."""

from collections.abc import Mapping
from dataclasses import dataclass, field

Natives = Mapping[tuple[str, str], str]
"""From an operation of the IR and the type of one lane of its operands, to a function of the language."""


@dataclass(frozen=True, eq=False)
class Language:
    """What a target's source language can express."""

    name: str
    has_threads: bool = True
    """Without them, the threads of a block become loops."""
    ties_lanes_to_threads: bool = False
    """Whether consecutive thread ids are promised to share a warp. Elsewhere blocks are launched flat."""
    vector_lanes: tuple[int, ...] = ()
    """The widths of its vector types."""
    vector_arithmetic: bool = False
    """Whether vectors are computed with, and moved at any address. Otherwise they only move aligned memory."""
    vector_functions: bool = False
    """Whether its native functions take vectors."""
    lane_by_lane: tuple[str, ...] = ()
    """The native functions that are given scalars all the same."""
    float16_arithmetic: bool = False
    signed_overflow_wraps: bool = False
    natives: Natives = field(default_factory=dict, repr=False)
    """The functions that mean what the operation does, for every operand.

    What is not here is expanded, in the end into `floor`, `ceil`, `trunc`, `round` and `sqrt`, which have no expansion.
    """
    partial_natives: Natives = field(default_factory=dict, repr=False)
    """Those that are as accurate, but undefined outside the operation's domain."""
    fast_natives: Natives = field(default_factory=dict, repr=False)
    """Those that `fast_math` prefers."""
    ulp_limits: Mapping[str, tuple[float, float]] = field(default_factory=dict, repr=False)
    """For a language that accuracy.py does not list: each inexact operation's worst error in float32 and float64."""


def _for(*dtypes: str, **names: str) -> Natives:
    return {(operation, dtype): name for operation, name in names.items() for dtype in dtypes}


def _c_library(float32_suffix: str, *extras: str) -> Natives:
    alike = (
        "floor", "ceil", "trunc", "copysign", "fma", "pow", "atan2", "hypot", "erf", "sqrt",
        "exp", "exp2", "expm1", "log", "log2", "log10", "log1p",
        "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh", *extras,
    )  # fmt: skip
    names = {"abs": "fabs", "round": "rint", "truncmod": "fmod", **{name: name for name in alike}}
    return {**_for("float64", **names), **_for("float32", **{op: name + float32_suffix for op, name in names.items()})}


_HARDWARE_FUNCTIONS = ("exp", "log", "log2", "log10", "sin", "cos", "tan")

CUDA = Language(
    "cuda",
    ties_lanes_to_threads=True,
    vector_lanes=(2, 4),
    natives={**_c_library("f", "rsqrt"), **_for("uint32", popcount="__popc")},
    fast_natives=_for("float32", **{name: f"__{name}f" for name in _HARDWARE_FUNCTIONS}),
)

OPENCL = Language(
    "opencl",
    vector_lanes=(2, 4, 8, 16),
    vector_arithmetic=True,
    vector_functions=True,
    # In PoCL 3.1 one huge lane spoils the small ones: sin((float4)(1e-3f, 1, 1, 3e38f)).x is 0.008.
    # Its vector fmod gives NaN where the quotient overflows, and its vector pow is wrong at the ends of float64.
    lane_by_lane=("sin", "cos", "tan", "fmod", "pow"),
    float16_arithmetic=True,
    natives={**_c_library("", "rsqrt"), **_for("uint32", popcount="popcount")},
    fast_natives=_for(
        "float32", **{name: f"native_{name}" for name in (*_HARDWARE_FUNCTIONS, "exp2", "sqrt", "rsqrt")}
    ),
)

# GLSL's transcendental functions are left to fast math. Its sine promises 11 bits, its logarithm none near 1 and its
# exponential loses up to 7, and none of them takes float64.
SPIRV = Language(
    "spirv",
    vector_lanes=(2, 4),
    float16_arithmetic=True,
    signed_overflow_wraps=True,
    natives={
        **_for("float32", "float64", abs="FAbs", floor="Floor", ceil="Ceil", trunc="Trunc", round="RoundEven"),
        **_for("float32", "float64", fma="Fma", isnan="OpIsNan"),
        **_for("uint32", popcount="OpBitCount"),
    },
    partial_natives=_for("float32", "float64", sqrt="Sqrt", rsqrt="InverseSqrt"),
    fast_natives=_for(
        "float32",
        **{name: name.title() for name in ("exp", "exp2", "log", "log2", "sqrt", "sin", "cos", "tan")},
        **{name: name.title() for name in ("asin", "acos", "atan", "atan2")},
        rsqrt="InverseSqrt",
    ),
)

C = Language(
    "c",
    has_threads=False,
    vector_lanes=(2, 4, 8, 16),
    vector_arithmetic=True,
    natives={**_c_library("f"), **_for("uint32", popcount="__builtin_popcount")},
)
