"""What CUDA C++ can express, and how accurately."""

from crosswarp.target.accuracy import limits_from
from crosswarp.target.language import HARDWARE_FUNCTIONS, Language, c_library, natives_for
from crosswarp.tir.subgroups import VOTES

# For float32 and float64, from the tables of mathematical functions in the CUDA Programming Guide.
_STATED_ULPS = {
    "div": (0, 0), "sqrt": (0, 0), "rsqrt": (2, 1), "hypot": (3, 2), "pow": (4, 2), "exp": (2, 1),
    "exp2": (2, 1), "expm1": (1, 1), "log": (1, 1), "log2": (1, 1), "log10": (2, 1), "log1p": (1, 1),
    "erf": (2, 2), "sin": (2, 2), "cos": (2, 2), "tan": (4, 2), "asin": (4, 2), "acos": (3, 2),
    "atan": (2, 2), "atan2": (3, 2), "sinh": (3, 2), "cosh": (2, 1), "tanh": (2, 1), "asinh": (3, 3),
    "acosh": (4, 3), "atanh": (3, 2),
}  # fmt: skip

CUDA = Language(
    "cuda",
    ties_lanes_to_threads=True,
    vector_lanes=(2, 4),
    matrices="mma",
    subgroup_operations=natives_for("bool", **dict.fromkeys(VOTES, "subgroup_shuffle")),
    natives={**c_library("f", "rsqrt"), **natives_for("uint32", popcount="__popc")},
    fast_natives=natives_for("float32", **{name: f"__{name}f" for name in HARDWARE_FUNCTIONS}),
    ulp_limits=limits_from(_STATED_ULPS, from_rounded=True),
)
