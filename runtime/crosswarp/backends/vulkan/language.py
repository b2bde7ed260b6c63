"""What SPIR-V for Vulkan can express, and how accurately."""

from crosswarp.target.accuracy import limits_from
from crosswarp.target.language import Language, natives_for
from crosswarp.tir.subgroups import FOLDS

# For float32 and float64. `div`, `sqrt` and `rsqrt` are Vulkan's, for float32. It promises float64 only as many right
# digits, but a device that gave so few would be of no use, so the same count of ULP is asked. The other functions are
# crosswarp's own, and their limits hold for a division and a root that are as far off as they may be.
# `sqrt` inherits from 1 / rsqrt. The 2 ULP of `rsqrt` are up to 4 of the root. That can carry the quotient past a power
# of two, where its own 2.5 ULP are 5 of the root. `hypot` adds 1 for the roundings under its root.
_STATED_ULPS = {
    "div": (2.5, 2.5), "sqrt": (9, 9), "rsqrt": (2, 2), "hypot": (10, 10), "pow": (8, 40), "exp": (1.5, 1.5),
    "exp2": (1.5, 1.5), "expm1": (3, 3), "log": (3, 3), "log2": (3, 3), "log10": (3, 3), "log1p": (4, 4),
    "erf": (3, 3), "sin": (4, 4), "cos": (4, 4), "tan": (8, 8), "asin": (18, 18), "acos": (18, 18),
    "atan": (6, 6), "atan2": (6, 6), "sinh": (4, 4), "cosh": (3, 3), "tanh": (5, 5), "asinh": (6, 6),
    "acosh": (15, 15), "atanh": (7, 7),
}  # fmt: skip
_SUMS_AND_PRODUCTS = [op for op in FOLDS if op.endswith(("add", "mul"))]

# GLSL's transcendental functions are left to fast math. Its sine promises 11 bits, its logarithm none near 1 and its
# exponential loses up to 7, and none of them takes float64.
SPIRV = Language(
    "spirv",
    vector_lanes=(2, 4),
    float16_arithmetic=True,
    matrices="cooperative",
    signed_overflow_wraps=True,
    limits_divisors=True,
    # Other types are a device feature of their own. The `min` and `max` of floats would drop a NaN.
    subgroup_operations={
        **natives_for("bool", any="subgroup_vote", all="subgroup_vote", ballot="subgroup_ballot"),
        **natives_for("int32", "uint32", "float32", broadcast="subgroup_ballot"),
        **natives_for("int32", "uint32", **dict.fromkeys(FOLDS, "subgroup_arithmetic sound_subgroup_scans")),
        **natives_for("int32", "uint32", **{op: "subgroup_arithmetic" for op in FOLDS if op.startswith("reduce")}),
        **natives_for("int32", "uint32", "float32", **dict.fromkeys(_SUMS_AND_PRODUCTS, "subgroup_arithmetic")),
    },
    natives={
        **natives_for("float32", "float64", abs="FAbs", floor="Floor", ceil="Ceil", trunc="Trunc", round="RoundEven"),
        **natives_for("float32", "float64", fma="Fma", isnan="OpIsNan"),
        **natives_for("uint32", popcount="OpBitCount"),
    },
    partial_natives=natives_for("float32", "float64", sqrt="Sqrt", rsqrt="InverseSqrt"),
    fast_natives=natives_for(
        "float32",
        **{name: name.title() for name in ("exp", "exp2", "log", "log2", "sqrt", "sin", "cos", "tan")},
        **{name: name.title() for name in ("asin", "acos", "atan", "atan2")},
        rsqrt="InverseSqrt",
    ),
    ulp_limits=limits_from(_STATED_ULPS, from_rounded=False),
)
