"""What a target's source language can express. Passes read it, so that emitters have nothing to decide."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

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
    matrices: Literal["", "mma", "cooperative"] = field(default="", kw_only=True)
    """How it reaches matrix units: with registers in PTX's layout, or with SPIR-V's opaque types."""
    signed_overflow_wraps: bool = False
    atomic_extrema: bool = field(default=True, kw_only=True)
    """Whether it has an atomic `min` and `max` of integers."""
    orders_one_kind_of_memory: bool = field(default=False, kw_only=True)
    """Whether an atomic on global memory leaves shared memory unordered, and the other way round."""
    subgroup_operations: Natives = field(default_factory=dict, repr=False, kw_only=True)
    """Those that it has, each with the capabilities that it needs, parted by spaces, in the place of a function."""
    natives: Natives = field(default_factory=dict, repr=False)
    """The functions that mean what the operation does, for every operand.

    What is not here is expanded, in the end into `floor`, `ceil`, `trunc`, `round` and `sqrt`, which have no expansion.
    """
    partial_natives: Natives = field(default_factory=dict, repr=False)
    """Those that are as accurate, but undefined outside the operation's domain."""
    fast_natives: Natives = field(default_factory=dict, repr=False)
    """Those that `fast_math` prefers."""
    ulp_limits: Mapping[str, tuple[float, float]] = field(default_factory=dict, repr=False)
    """Each inexact operation's worst error in float32 and float64."""
    limits_divisors: bool = False
    """Whether a quotient is promised only for a divisor whose reciprocal is a normal number."""


def natives_for(*dtypes: str, **names: str) -> Natives:
    return {(operation, dtype): name for operation, name in names.items() for dtype in dtypes}


def c_library(float32_suffix: str, *extras: str) -> Natives:
    alike = (
        "floor", "ceil", "trunc", "copysign", "fma", "pow", "atan2", "hypot", "erf", "sqrt",
        "exp", "exp2", "expm1", "log", "log2", "log10", "log1p",
        "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh", *extras,
    )  # fmt: skip
    names = {"abs": "fabs", "round": "rint", "truncmod": "fmod", **{name: name for name in alike}}
    return {
        **natives_for("float64", **names),
        **natives_for("float32", **{op: name + float32_suffix for op, name in names.items()}),
    }


HARDWARE_FUNCTIONS = ("exp", "log", "log2", "log10", "sin", "cos", "tan")
