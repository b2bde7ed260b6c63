"""What OpenCL C can express, and how accurately."""

from itertools import product

from crosswarp.target.accuracy import limits_from
from crosswarp.target.language import HARDWARE_FUNCTIONS, Language, c_library, natives_for
from crosswarp.tir.subgroups import SPANS

# For float32 and float64, from "Relative Error as ULPs" in the OpenCL C specification, full profile.
_STATED_ULPS = {
    "div": (2.5, 0), "sqrt": (3, 0), "rsqrt": (2, 2), "hypot": (4, 4), "pow": (16, 16), "exp": (3, 3),
    "exp2": (3, 3), "expm1": (3, 3), "log": (3, 3), "log2": (3, 3), "log10": (3, 3), "log1p": (2, 2),
    "erf": (16, 16), "sin": (4, 4), "cos": (4, 4), "tan": (5, 5), "asin": (4, 4), "acos": (4, 4),
    "atan": (5, 5), "atan2": (6, 6), "sinh": (4, 4), "cosh": (4, 4), "tanh": (5, 5), "asinh": (4, 4),
    "acosh": (4, 4), "atanh": (5, 5),
}  # fmt: skip

# They come with Intel's shuffles. The `min` and `max` of floats would drop a NaN.
_SUBGROUP_OPERATIONS = [
    *product(("any", "all"), ("bool",)),
    *product(("broadcast", *(f"{span}_add" for span in SPANS)), ("int32", "uint32", "float32")),
    *product((f"{span}_{combiner}" for span in SPANS for combiner in ("min", "max")), ("int32", "uint32")),
]

OPENCL = Language(
    "opencl",
    vector_lanes=(2, 4, 8, 16),
    vector_arithmetic=True,
    vector_functions=True,
    float16_arithmetic=True,
    orders_one_kind_of_memory=True,
    subgroup_operations=dict.fromkeys(_SUBGROUP_OPERATIONS, "subgroup_shuffle"),
    natives={**c_library("", "rsqrt"), **natives_for("uint32", popcount="popcount")},
    fast_natives=natives_for(
        "float32", **{name: f"native_{name}" for name in (*HARDWARE_FUNCTIONS, "exp2", "sqrt", "rsqrt")}
    ),
    ulp_limits=limits_from(_STATED_ULPS, from_rounded=False),
)
