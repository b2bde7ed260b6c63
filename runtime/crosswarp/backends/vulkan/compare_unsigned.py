"""Order int64 values as unsigned ones for lavapipe, where a kernel widens an int32.

lavapipe 22.3 gets `int64(x) < 12` wrong for an int32 `x`, with no error. It sees through names and folds constants
first, so each comparison of such a kernel is rewritten. Flipping the sign bit keeps the order:

    a < b    ->    (uint64(a) ^ 2^63) < (uint64(b) ^ 2^63)
"""

from dataclasses import replace
from functools import cache

from crosswarp.passes.context import Context
from crosswarp.passes.legalize.expand_integers import unsigned
from crosswarp.tir.construct import compare
from crosswarp.tir.dtype import INT32, INT64
from crosswarp.tir.expr import Cast, Compare, Expr
from crosswarp.tir.stmt import Kernel
from crosswarp.tir.visit import map_exprs, rebuild, walk_exprs


def compare_unsigned(kernel: Kernel, context: Context) -> Kernel:
    if not orders_widened_integers(kernel) or context.capabilities["sound_widened_comparisons"]:
        return kernel

    @cache
    def rewrite(expr: Expr) -> Expr:
        if isinstance(expr, Compare) and _orders(expr):
            return compare(expr.op, *(unsigned(rewrite(side)) ^ 2**63 for side in expr.children))
        return rebuild(expr, rewrite)

    return replace(kernel, body=map_exprs(kernel.body, rewrite))


def orders_widened_integers(kernel: Kernel) -> bool:
    exprs = list(walk_exprs(kernel.body))
    return any(map(_widens, exprs)) and any(isinstance(expr, Compare) and _orders(expr) for expr in exprs)


def _orders(comparison: Compare) -> bool:
    return comparison.op in ("<", "<=") and comparison.a.dtype.element is INT64


def _widens(expr: Expr) -> bool:
    return isinstance(expr, Cast) and expr.dtype.element is INT64 and expr.value.dtype.element is INT32
