"""Compute with bools as logic and with float16 as float32, which every language can do and NumPy does too.

int32(p), bool(x), p < q    ->    select(p, 1, 0), x != 0, not(p) & q
exp(h)                      ->    float16(exp(float32(h)))
"""

from collections.abc import Callable
from dataclasses import replace

from crosswarp.passes.context import Context
from crosswarp.tir.construct import cast, const, refold, reinterpret, select
from crosswarp.tir.dtype import FLOAT32, INT32, DType
from crosswarp.tir.expr import Binary, Call, Cast, Compare, Expr
from crosswarp.tir.stmt import Kernel
from crosswarp.tir.visit import rewrite_exprs

_FLOAT16 = DType("float16")

_LOGIC: dict[str, Callable[[Expr, Expr], Expr]] = {
    "==": lambda p, q: ~(p ^ q),
    "!=": lambda p, q: p ^ q,
    "<": lambda p, q: ~p & q,
    "<=": lambda p, q: ~p | q,
    "min": lambda p, q: p & q,
    "max": lambda p, q: p | q,
}

_FLOAT16_ARITHMETIC = frozenset({"add", "sub", "mul", "neg", "==", "!=", "<", "<="})


def expand_small_types(kernel: Kernel, context: Context) -> Kernel:
    kept = _FLOAT16_ARITHMETIC if context.language.float16_arithmetic else frozenset()

    def rule(expr: Expr) -> Expr:
        match expr:
            case Cast(value, dtype):
                return _convert(value, dtype)
            case Binary(name, first) | Compare(name, first) | Call(name, (first, *_)):
                if first.dtype.is_bool and name in _LOGIC:
                    return _LOGIC[name](*expr.children)
                if first.dtype.element is _FLOAT16 and name not in kept:
                    return cast(refold(expr, [cast(child, FLOAT32) for child in expr.children]), expr.dtype)
        return expr

    return replace(kernel, body=rewrite_exprs(kernel.body, rule))


def _convert(value: Expr, dtype: DType) -> Expr:
    source, wanted = value.dtype.element, dtype.element
    if source.is_bool:
        return select(value, const(1, dtype), const(0, dtype))
    if source is _FLOAT16 and wanted is not FLOAT32:
        return _convert(cast(value, FLOAT32), dtype)
    if wanted.is_bool:
        return value.not_equal(0)
    if wanted is _FLOAT16:
        return cast(_round_to_odd(value) if source == "float64" else cast(value, FLOAT32), dtype)
    if source.is_float and wanted.is_integer:
        # A small negative number wraps into an unsigned type in NumPy. A direct conversion is undefined for it.
        if wanted.bits < 32:
            return cast(cast(value, INT32), dtype)
        if wanted.kind == "uint":
            magnitude = cast(abs(value), dtype)
            return select(value < 0, -magnitude, magnitude)
    return cast(value, dtype)


def _round_to_odd(value: Expr) -> Expr:
    """A float32 that rounds to the same float16 as `value`. The nearest one could land on a tie."""
    even = reinterpret(cast(value, FLOAT32), "uint32") & 0xFFFFFFFE
    back = cast(reinterpret(even, FLOAT32), value.dtype)
    odd = select(abs(value) < abs(back), even - 1, even | 1)
    return reinterpret(select(back.equal(value), even, odd), FLOAT32)
