"""Round to whole numbers with only what lavapipe gets right: the magnitudes of `floor` and `ceil`.

lavapipe 22.3 rounds through integers where a subgroup's values fill no register of the processor, as eight float64 do
without AVX-512. Zeros lose their sign, ties go the wrong way, and a float64 above 2^24 keeps its fraction.

    trunc(x)    ->    copysign(floor(abs(x)), x)
"""

from collections.abc import Callable
from dataclasses import replace

from crosswarp.passes.context import Context
from crosswarp.passes.legalize.expand_functions import expand_functions
from crosswarp.tir.construct import call, select
from crosswarp.tir.expr import Call, Expr
from crosswarp.tir.stmt import Kernel
from crosswarp.tir.visit import rewrite_exprs, walk_exprs

_NATIVES = ("native.Floor", "native.Ceil", "native.Trunc", "native.RoundEven")


def _nearest_even(size: Expr) -> Expr:
    below = call("floor", size)
    rest, odd = size - below, call("floor", below * 0.5).not_equal(below * 0.5)
    return select((rest > 0.5) | (rest.equal(0.5) & odd), below + 1, below)


# Each is right but for its sign, which is always the operand's.
_MAGNITUDES: dict[str, Callable[[Expr], Expr]] = {
    "floor": lambda x: call("floor", x),
    "ceil": lambda x: call("ceil", x),
    "trunc": lambda x: call("floor", abs(x)),
    "round": lambda x: _nearest_even(abs(x)),
}


def _whole(name: str, x: Expr) -> Expr:
    return call("copysign", _MAGNITUDES[name](x), x)


def round_from_floor(kernel: Kernel, context: Context) -> Kernel:
    """Takes the place of `expand_functions`."""
    if context.capabilities["sound_rounding_functions"]:
        return expand_functions(kernel, context)

    def written(expr: Expr) -> Expr:
        return _whole(expr.name, *expr.args) if isinstance(expr, Call) and expr.name in _MAGNITUDES else expr

    def within_series(expr: Expr) -> Expr:
        return _whole("round", *expr.children) if _rounds_float64(expr) else expr

    kernel = expand_functions(replace(kernel, body=rewrite_exprs(kernel.body, written)), context)
    # Any near whole number serves a series, so float32 need not pay. But a float64 sine counts past 2^24 quadrants.
    if any(map(_rounds_float64, walk_exprs(kernel.body))):
        kernel = expand_functions(replace(kernel, body=rewrite_exprs(kernel.body, within_series)), context)
    return kernel


def _rounds_float64(expr: Expr) -> bool:
    return isinstance(expr, Call) and expr.name == "native.RoundEven" and expr.dtype.element == "float64"


def calls_rounding_functions(kernel: Kernel) -> bool:
    return any(isinstance(expr, Call) and expr.name in _NATIVES for expr in walk_exprs(kernel.body))
