"""What the host's C can express, and how accurately."""

from crosswarp.target.accuracy import limits_from
from crosswarp.target.language import Language, c_library, natives_for

# C promises nothing. These are the known errors of glibc on x86-64, for float32 and float64.
# `rsqrt` is a division by a root.
_STATED_ULPS = {
    "div": (0, 0), "sqrt": (0, 0), "rsqrt": (1, 1), "hypot": (1, 1), "pow": (1, 1), "exp": (1, 1),
    "exp2": (1, 1), "expm1": (1, 1), "log": (1, 1), "log2": (1, 2), "log10": (2, 2), "log1p": (1, 1),
    "erf": (1, 1), "sin": (1, 1), "cos": (1, 1), "tan": (1, 1), "asin": (1, 1), "acos": (1, 1),
    "atan": (1, 1), "atan2": (2, 1), "sinh": (2, 2), "cosh": (2, 2), "tanh": (2, 2), "asinh": (2, 2),
    "acosh": (2, 2), "atanh": (2, 2),
}  # fmt: skip

C = Language(
    "c",
    has_threads=False,
    vector_lanes=(2, 4, 8, 16),
    vector_arithmetic=True,
    atomic_extrema=False,
    natives={**c_library("f"), **natives_for("uint32", popcount="__builtin_popcount")},
    ulp_limits=limits_from(_STATED_ULPS, from_rounded=True),
)
