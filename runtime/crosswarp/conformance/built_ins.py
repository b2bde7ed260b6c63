"""What GLSL's built-in functions may give, in a shader of the user's own. Generated code does not call them.

Vulkan gives a few of them a limit, and lets the rest be as far off as a formula of those.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from crosswarp.conformance.interval import Interval, hull, wider
from crosswarp.conformance.rounding import Float, Rounding, ulp

Apply = Callable[..., Interval]
"""Takes the name of an operation, then its operands, which may be numbers."""

_FORMULAS: dict[str, Apply] = {
    "sqrt": lambda f, x: f("div", 1, f("rsqrt", x)),
    "pow": lambda f, x, y: f("exp2", f("mul", y, f("log2", x))),
    "tan": lambda f, x: f("div", f("sin", x), f("cos", x)),
    "asin": lambda f, x: f("atan2", x, f("sqrt", f("sub", 1, f("mul", x, x)))),
    "acos": lambda f, x: f("atan2", f("sqrt", f("sub", 1, f("mul", x, x))), x),
    "sinh": lambda f, x: f("mul", f("sub", f("exp", x), f("exp", f("neg", x))), 0.5),
    "cosh": lambda f, x: f("mul", f("add", f("exp", x), f("exp", f("neg", x))), 0.5),
    "tanh": lambda f, x: f("div", f("sinh", x), f("cosh", x)),
    "asinh": lambda f, x: f("log", f("add", x, f("sqrt", f("add", f("mul", x, x), 1)))),
    "acosh": lambda f, x: f("log", f("add", x, f("sqrt", f("sub", f("mul", x, x), 1)))),
    "atanh": lambda f, x: f("mul", f("log", f("div", f("add", 1, x), f("sub", 1, x))), 0.5),
    "floormod": lambda f, x, y: f("sub", x, f("mul", y, f("floor", f("div", x, y)))),
    "truncmod": lambda f, x, y: f("sub", x, f("mul", y, f("trunc", f("div", x, y)))),
    # GLSL has no such function, and this is its definition.
    "sigmoid": lambda f, x: f("div", 1, f("add", 1, f("exp", f("neg", x)))),
}


def built_in(
    name: str,
    args: Sequence[Interval],
    exact: Interval,
    dtype: Float,
    rounding: Rounding,
    on_floats: Callable[[str, Sequence[Interval], Float, Rounding], Interval],
) -> Interval | None:
    """None for an operation that Vulkan allows no more than crosswarp's own code."""
    if dtype not in (np.float16, np.float32):
        return None

    def apply(operation: str, *operands: Interval | float) -> Interval:
        given = [x if isinstance(x, Interval) else Interval.point(wider(dtype).type(x)) for x in operands]
        return on_floats(operation, given, dtype, rounding)

    if name in _FORMULAS:
        found = _FORMULAS[name](apply, *args)
        # The formula's larger error is allowed on both sides.
        error = np.nan_to_num(np.maximum(exact.low - found.low, found.high - exact.high), posinf=np.inf, neginf=0)
        return hull(*found.ends, *exact.widened(np.maximum(error, 0)).ends)
    x, is_half, unit = args[0], dtype == np.float16, ulp(exact.magnitude, dtype)
    match name:
        case "div" | "rsqrt":
            return rounding.within(exact, 2.5 if name == "div" else 2, dtype)
        case "atan" | "atan2":
            return rounding.within(exact, 5 if is_half else 4096, dtype)
        case "exp" | "exp2":
            ulps = (1 if is_half else 3) + 2 * np.nan_to_num(x.magnitude, posinf=0)
            return rounding.overflowing(exact.widened(ulps * unit).map(lambda end: np.maximum(end, 0)), dtype)
        case "log" | "log2":
            is_near_one = (x.high >= 0.5) & (x.low <= 2)
            return exact.widened(np.maximum(3 * unit, is_near_one * 2.0 ** (-7 if is_half else -21)))
        case "sin" | "cos":
            return exact.widened(2.0 ** (-7 if is_half else -11)).or_anything(x.magnitude > math.pi)
    return None
