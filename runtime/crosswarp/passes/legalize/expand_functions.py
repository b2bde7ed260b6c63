"""Call the language's own function where it means what NumPy's does, and spell the operation out elsewhere.

exp(x)       ->    native.expf(x)
max(x, y)    ->    select(y < x | x != x, x, y)
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from crosswarp.passes.context import Context
from crosswarp.passes.legalize.functions import exponential, floats, logarithm, trigonometry
from crosswarp.passes.legalize.share_expressions import name_values
from crosswarp.tir.construct import call, cast, lane, reinterpret, select
from crosswarp.tir.dtype import INT32, DType
from crosswarp.tir.expr import Binary, Broadcast, Call, Const, Expr, Pack
from crosswarp.tir.stmt import Kernel
from crosswarp.tir.visit import map_exprs, rebuild, walk_exprs

_UINT32 = DType("uint32")


def _is_number(expr: Expr) -> bool:
    scalar = expr.value if isinstance(expr, Broadcast) else expr
    return isinstance(scalar, Const) and not math.isnan(scalar.value)


def _extreme(beats: Callable[[Expr, Expr], Expr], loses: Callable[[Expr, Expr], Expr], a: Expr, b: Expr) -> Expr:
    if _is_number(a):
        return select(beats(a, b), a, b)
    if _is_number(b):
        return select(loses(a, b), b, a)
    return select(beats(a, b) | floats.is_nan(a), a, b)


def _popcount(x: Expr) -> Expr:
    bits = reinterpret(x, f"uint{x.dtype.bits}")
    if x.dtype.element is not _UINT32:
        words = [
            call("popcount", cast(bits >> shift if shift else bits, _UINT32)) for shift in range(0, x.dtype.bits, 32)
        ]
        return cast(sum(words[1:], words[0]), x.dtype)
    for width in (1, 2, 4, 8, 16):
        mask = 0xFFFFFFFF // (2**width + 1)
        bits = (bits & mask) + (bits >> width & mask)
    return bits


def _dot4(a: Expr, b: Expr, total: Expr) -> Expr:
    products = [cast(lane(a, number), INT32) * cast(lane(b, number), INT32) for number in range(4)]
    return total + sum(products[1:], products[0])


_SERIES: dict[str, Callable[..., Expr]] = {
    "pow": logarithm.power,
    **{name: getattr(exponential, name) for name in ("exp", "exp2", "expm1", "sinh", "cosh", "tanh", "erf")},
    **{name: getattr(logarithm, name) for name in ("log", "log2", "log10", "log1p", "asinh", "acosh", "atanh")},
    **{name: getattr(trigonometry, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "atan2")},
}

# Each operation in terms of others, which are expanded in turn.
_EXPANSIONS: dict[str, Callable[..., Expr]] = {
    "min": partial(_extreme, lambda a, b: a < b, lambda a, b: a >= b),
    "max": partial(_extreme, lambda a, b: a > b, lambda a, b: a <= b),
    "abs": lambda x: x if x.dtype.kind == "uint" else select(x <= 0, 0 - x, x),  # Also right for -0.0.
    "isnan": lambda x: x.not_equal(x),
    "isinf": lambda x: abs(x).equal(math.inf),
    "copysign": floats.copysign,
    "popcount": _popcount,
    "dot4": _dot4,
    "fma": lambda a, b, c: a * b + c,
    "rsqrt": lambda x: 1 / call("sqrt", x),
    "sigmoid": exponential.sigmoid,
    "hypot": trigonometry.hypot,
    **_SERIES,
}

_FAST_EXPANSIONS: dict[str, Callable[..., Expr]] = {
    "pow": partial(logarithm.power, fast=True),
    "log10": lambda x: call("log2", x) * math.log10(2),
    "hypot": lambda x, y: call("sqrt", x * x + y * y),
}

Native = Callable[[Expr], Expr]


def _whole_sqrt(native: Native, x: Expr) -> Expr:
    return select((x > 0) & (x < math.inf), native(x), select(x < 0, math.nan, x))


def _whole_rsqrt(native: Native, x: Expr) -> Expr:
    edge = select(x.equal(0), call("copysign", math.inf, x), select(x > 0, 0, floats.constant(math.nan, x)))
    return select((x > 0) & (x < math.inf), native(x), edge)


# What makes a partial native function right for every operand.
_COMPLETIONS = {"sqrt": _whole_sqrt, "rsqrt": _whole_rsqrt}


def expand_functions(kernel: Kernel, context: Context) -> Kernel:
    language, fast = context.language, context.options.fast_math
    natives = {**language.natives, **(language.fast_natives if fast else {})}
    expansions = {**_EXPANSIONS, **(_FAST_EXPANSIONS if fast else {})}

    def native(name: str, dtype: DType, *args: Expr) -> Expr:
        if dtype.lanes == 1 or (language.vector_functions and name not in language.lane_by_lane):
            return Call(f"native.{name}", args, dtype)
        return Pack(tuple(native(name, dtype.element, *(lane(arg, n) for arg in args)) for n in range(dtype.lanes)))

    def rule(expr: Expr) -> Expr:
        match expr:
            case Binary("min" | "max" | "truncmod" as name) if expr.dtype.is_float:
                pass
            case Call("dot4") if context.capabilities.integer_dot_product:
                return expr
            case Call(name) if name not in ("neg", "not") and not name.startswith("native."):
                pass
            case _:
                return expr
        args = expr.children
        key = name, args[0].dtype.element
        if key in natives:
            return native(natives[key], expr.dtype, *args)
        if key in language.partial_natives:
            return expand(_COMPLETIONS[name](partial(native, language.partial_natives[key], expr.dtype), *args))
        return expand(expansions[name](*args))

    def is_series(expr: Expr) -> bool:
        return isinstance(expr, Call) and expr.name in _SERIES and (expr.name, expr.dtype.element) not in natives

    if any(map(is_series, walk_exprs(kernel.body))):
        # One series inside another, a few times over, would be deeper than Python's stack.
        kernel = name_values(kernel, is_series)

    done: dict[Expr, Expr] = {}

    def expand(expr: Expr) -> Expr:
        result = done.get(expr)
        if result is None:
            result = done[expr] = rule(rebuild(expr, expand))
            done[result] = result
        return result

    return replace(kernel, body=map_exprs(kernel.body, expand))
