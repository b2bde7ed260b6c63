"""Give integer division and shifts a value for every operand. Languages define them only for the easy ones.

i // 3, where i >= 0    ->    truncdiv(i, 3)
i % n, of a size n      ->    truncmod(i, max(n, 1))
x // 3                  ->    truncdiv(x ^ (x >> 31), 3) ^ (x >> 31)
x << n                  ->    select(uint32(n) < 32, x << (n & 31), 0)
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from crosswarp.passes.context import Context
from crosswarp.tir.bounds import Facts
from crosswarp.tir.construct import binary, const, if_then_else, maximum, minimum, refold, reinterpret, select
from crosswarp.tir.expr import Binary, Broadcast, Const, Expr, IfThenElse
from crosswarp.tir.polynomial import Polynomial, is_index
from crosswarp.tir.simplify import map_with_facts
from crosswarp.tir.stmt import Kernel
from crosswarp.tir.visit import rebuild, walk_exprs

_DIVISIONS = frozenset({"floordiv", "floormod", "truncdiv", "truncmod"})
_PARTIAL = _DIVISIONS | {"shl", "shr"}


def expand_integers(kernel: Kernel, context: Context) -> Kernel:
    affected: set[Expr] = set()
    for node in walk_exprs(kernel.body):
        if _is_partial(node) or not affected.isdisjoint(node.children):
            affected.add(node)
    if not affected:
        return kernel

    @cache
    def expand(expr: Expr, facts: Facts) -> Expr:
        if expr not in affected:
            return expr
        if isinstance(expr, IfThenElse):
            condition, then, otherwise = expr.children
            arms = expand(then, assuming(facts, condition, True)), expand(otherwise, assuming(facts, condition, False))
            return if_then_else(expand(condition, facts), *arms)
        if not isinstance(expr, Binary) or not _is_partial(expr):
            return rebuild(expr, lambda child: expand(child, facts))
        a, b = expand(expr.a, facts), expand(expr.b, facts)
        if expr.op not in _DIVISIONS:
            low, high = facts.bounds(expr.b)
            return refold(expr, (a, b)) if low >= 0 and high < a.dtype.bits else _shift(expr.op, a, b)
        nonnegative, positive = _at_least(expr.a, 0, facts), _at_least(expr.b, 1, facts)
        if not positive and (a.dtype.kind == "uint" or (nonnegative and _at_least(expr.b, 0, facts))):
            return _divide_by_count(expr.op, a, b)
        return _divide(expr.op, a, b, nonnegative, positive)

    assuming: Callable[[Facts, Expr, bool], Facts] = cache(Facts.assuming)
    return replace(kernel, body=map_with_facts(kernel.body, Facts.of(kernel), expand))


def _is_partial(expr: Expr) -> bool:
    return isinstance(expr, Binary) and expr.op in _PARTIAL and expr.dtype.is_integer


def _at_least(expr: Expr, least: int, facts: Facts) -> bool:
    return facts.bounds(expr)[0] >= least or (is_index(expr) and facts.is_nonnegative(Polynomial.of(expr) - least))


def unsigned(value: Expr) -> Expr:
    return reinterpret(value, f"uint{value.dtype.bits}")


def _shift(op: str, value: Expr, count: Expr) -> Expr:
    last = value.dtype.bits - 1
    if op == "shr" and value.dtype.kind == "int":
        return value >> reinterpret(minimum(unsigned(count), last), value.dtype)
    return select(unsigned(count) <= last, binary(op, value, count & last), 0)


def _divide_by_count(op: str, a: Expr, b: Expr) -> Expr:
    """Neither is negative, but `b` may be zero, as a symbolic size may."""
    if op.endswith("mod"):
        return binary("truncmod", a, maximum(b, 1))
    return select(b.equal(0), 0, binary("truncdiv", a, maximum(b, 1)))


def _divide(op: str, a: Expr, b: Expr, nonnegative: bool, positive: bool) -> Expr:
    wants_quotient, floors = op.endswith("div"), op.startswith("floor")
    plain = "truncdiv" if wants_quotient else "truncmod"
    if positive and (nonnegative or a.dtype.kind == "uint"):
        return binary(plain, a, b)
    if floors and positive:
        return _floor_by_positive(a, b, wants_quotient)

    # Magnitudes are unsigned, where even that of the smallest integer fits.
    dividend, divisor = _negated_if(a < 0, unsigned(a)), maximum(_negated_if(b < 0, unsigned(b)), 1)
    quotient, rest = binary("truncdiv", dividend, divisor), binary("truncmod", dividend, divisor)
    opposite = (a ^ b) < 0
    if floors:
        rounded = opposite & rest.not_equal(0)
        quotient, rest = select(rounded, quotient + 1, quotient), select(rounded, divisor - rest, rest)
    if wants_quotient:
        return select(b.equal(0), const(0, a.dtype), reinterpret(_negated_if(opposite, quotient), a.dtype))
    return reinterpret(_negated_if((b if floors else a) < 0, rest), a.dtype)


def _negated_if(condition: Expr, value: Expr) -> Expr:
    return select(condition, -value, value)


def _floor_by_positive(a: Expr, b: Expr, wants_quotient: bool) -> Expr:
    scalar = b.value if isinstance(b, Broadcast) else b
    if isinstance(scalar, Const) and int(scalar).bit_count() == 1:
        return a >> int(scalar).bit_length() - 1 if wants_quotient else a & int(scalar) - 1
    # For negative a, ~a is not negative, a // b is ~(~a // b), and a % b is b + ~(~a % b).
    sign = a >> a.dtype.bits - 1
    if wants_quotient:
        return binary("truncdiv", a ^ sign, b) ^ sign
    return (binary("truncmod", a ^ sign, b) ^ sign) + (b & sign)
