"""Build floor division and modulo of floats on the exact remainder, and that on a loop where the language has none.

SPIR-V's remainder is only `a - b * trunc(a / b)`, which is wrong by all of `b` once the quotient rounds.

a % b    ->    select(r has the other sign than b, r + b, r), where r = truncmod(a, b)
"""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from crosswarp.passes.context import Context
from crosswarp.passes.legalize.functions.floats import (
    constant,
    decompose,
    divide,
    is_finite,
    max_exponent,
    precision,
    scale,
)
from crosswarp.passes.legalize.share_expressions import name_values
from crosswarp.tir.buffer import LOCAL, Buffer
from crosswarp.tir.construct import binary, call, const, maximum, minimum, select
from crosswarp.tir.expr import ONE, ZERO, Binary, Expr, Index, Load, Var
from crosswarp.tir.stmt import For, Kernel, Let, Stmt, Store, seq
from crosswarp.tir.visit import rewrite_exprs, rewrite_stmts, walk_exprs

_BITS_AN_ITERATION = 4


def expand_float_division(kernel: Kernel, context: Context) -> Kernel:
    if not any(_is_float(expr, "floordiv", "floormod", "truncmod") for expr in walk_exprs(kernel.body)):
        return kernel
    over = divide if context.language.limits_divisors else operator.truediv
    kernel = replace(kernel, body=rewrite_exprs(kernel.body, partial(_through_remainder, over)))

    def needs_loop(expr: Expr) -> bool:
        return _is_float(expr, "truncmod") and ("truncmod", expr.dtype.element) not in context.language.natives

    if not any(map(needs_loop, walk_exprs(kernel.body))):
        return kernel
    kernel = name_values(kernel, needs_loop)
    allocations = list(kernel.allocations)

    def loop(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Let) or not needs_loop(stmt.value):
            return stmt
        allocations.append(Buffer("division", stmt.var.dtype, (const(2),), LOCAL))
        return _long_division(stmt.var, allocations[-1], *stmt.value.children)

    body = rewrite_stmts(kernel.body, loop)
    return replace(kernel, body=body, allocations=tuple(allocations))


def _is_float(expr: Expr, *ops: str) -> bool:
    return isinstance(expr, Binary) and expr.op in ops and expr.dtype.is_float


def _through_remainder(over: Callable[[Expr, Expr], Expr], expr: Expr) -> Expr:
    if not _is_float(expr, "floordiv", "floormod"):
        return expr
    a, b = expr.children
    rest = binary("truncmod", a, b)
    wraps = rest.not_equal(0) & ((b < 0) ^ (rest < 0))
    if _is_float(expr, "floormod"):
        return select(rest.equal(0), call("copysign", 0, b), select(wraps, rest + b, rest))
    # This is a whole number but for rounding, which the nearest one undoes.
    near = over(a - rest, b) - select(wraps, 1, constant(0.0, a))
    whole = call("floor", near)
    quotient = select(near.equal(0), call("copysign", 0, over(a, b)), select(near - whole > 0.5, whole + 1, whole))
    return select(b.equal(0), over(a, b), quotient)


def _long_division(result: Var, state: Buffer, a: Expr, b: Expr) -> Stmt:
    """Takes away each power-of-two multiple of `b` that fits, the largest first. Every such step is exact."""
    ordinary = is_finite(a) & (abs(b) > 0)
    (_, top), (significand, bottom) = decompose(abs(a)), decompose(abs(b))
    # The largest multiple is at least half of `a`, and finite.
    top = minimum(top, select(significand < 1, max_exponent(a), max_exponent(a) - 1))
    bits = minimum(maximum(top - bottom, 0), 2 * max_exponent(a) + precision(a))
    divides = ordinary & (abs(b) <= abs(a))

    rest: Expr = Load(state, (ZERO,))
    multiple: Expr = Load(state, (ONE,))
    finished = select(ordinary, call("copysign", rest, a), math.nan)
    for _ in range(_BITS_AN_ITERATION):
        rest = select(multiple <= rest, rest - multiple, rest)
        multiple = maximum(multiple * 0.5, abs(b))
    iterations = select(divides, (bits >> _BITS_AN_ITERATION.bit_length() - 1) + 1, 0)
    step = seq([Store(state, (ZERO,), rest), Store(state, (ONE,), multiple)])
    return seq(
        [
            Store(state, (ZERO,), abs(a)),
            Store(state, (ONE,), maximum(scale(significand, top), abs(b))),
            For(Index("step"), iterations, step),
            Let(result, finished),
        ]
    )
