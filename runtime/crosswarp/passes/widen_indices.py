"""Keep index arithmetic from wrapping.

Where constants show that it can pass 32 bits, it is done in 64. Where that depends on a call's sizes, the host plan
checks them, which keeps 64-bit arithmetic, and the need for int64, out of ordinary kernels.

    A[i * 100000 % 7]    ->    A[int64(i) * int64(100000) % int64(7)]
"""

from dataclasses import replace

from crosswarp.errors import ScheduleError
from crosswarp.passes.context import Context
from crosswarp.tir.bounds import Facts, walk_with_facts
from crosswarp.tir.construct import maximum, refold
from crosswarp.tir.dtype import INT32, INT64
from crosswarp.tir.expr import Binary, Cast, Compare, Const, Expr, Index, Load, Ramp
from crosswarp.tir.magnitude import Magnitudes
from crosswarp.tir.polynomial import is_index
from crosswarp.tir.stmt import Atomic, For, Kernel, Launch, Let, PrimFunc, Require, Stmt, Store, seq
from crosswarp.tir.visit import map_own_exprs, own_exprs, rebuild, rewrite_stmts, walk_exprs

_LEAST, _GREATEST = INT32.limits


def widen_indices(func: PrimFunc, context: Context) -> PrimFunc:
    return replace(func, body=rewrite_stmts(func.body, lambda s: _checked(s.kernel) if isinstance(s, Launch) else s))


def _checked(kernel: Kernel) -> Stmt:
    suspects = [
        expr
        for stmt, facts in walk_with_facts(kernel.body, Facts.of(kernel))
        for expr in walk_exprs(*own_exprs(stmt))
        if _may_overflow(expr, facts)
    ]
    if not suspects:
        return Launch(kernel)
    magnitudes = Magnitudes(kernel)
    sizes = {expr: magnitudes.of(expr) for expr in suspects}
    certain = {expr for expr, size in sizes.items() if isinstance(size, Const) and size.value > _GREATEST}
    if certain:
        kernel = replace(kernel, body=rewrite_stmts(kernel.body, _Widening(certain).stmt))
    symbolic = list(dict.fromkeys(size for size in sizes.values() if size.variables))
    if not symbolic:
        return Launch(kernel)
    message = f"an index in kernel `{kernel.name}` could pass 32 bits; give its sizes the dtype int64"
    return seq([Require(_largest(symbolic) <= _GREATEST, message), Launch(kernel)])


def _largest(sizes: list[Expr]) -> Expr:
    """As a balanced tree, since an unrolled kernel has hundreds."""
    half = len(sizes) // 2
    return maximum(_largest(sizes[:half]), _largest(sizes[half:])) if half else sizes[0]


def _may_overflow(expr: Expr, facts: Facts) -> bool:
    if not (isinstance(expr, Binary) and expr.op in ("add", "sub", "mul") and expr.dtype is INT32 and is_index(expr)):
        return False
    low, high = facts.bounds(expr)
    return low < _LEAST or high > _GREATEST


class _Widening:
    def __init__(self, overflowing: set[Expr]) -> None:
        self._overflowing = overflowing
        self._done: dict[Expr, Expr] = {}

    def stmt(self, stmt: Stmt) -> Stmt:
        match stmt:
            case Store(buffer, indices, value):
                return Store(buffer, tuple(map(self._exact, indices)), self._value(value))
            case Atomic(indices=indices, operands=operands):
                return replace(
                    stmt, indices=tuple(map(self._exact, indices)), operands=tuple(map(self._value, operands))
                )
            case For(var, expr) | Let(Index() as var, expr) if expr in self._overflowing:
                raise ScheduleError(f"`{var.name}` depends on `{expr}`, which can pass 32 bits; compute it in int64")
        return map_own_exprs(stmt, self._value)

    def _value(self, expr: Expr) -> Expr:
        """In its own type: an int32 that is stored, or mixed with data, wraps as it does in NumPy."""
        return self._exact(expr).astype(expr.dtype)

    def _exact(self, expr: Expr) -> Expr:
        if expr not in self._done:
            self._done[expr] = self._widen(expr)
        return self._done[expr]

    def _widen(self, expr: Expr) -> Expr:
        if expr in self._overflowing:
            return refold(expr, [self._exact(child).astype(INT64) for child in expr.children])
        if isinstance(expr, Ramp):
            base = self._exact(expr.base)
            return Ramp(base, self._value(expr.stride).astype(base.dtype), expr.lanes)
        keeps_width = is_index(expr) or isinstance(expr, Load | Compare | Cast)
        return rebuild(expr, self._exact if keeps_width else self._value)
