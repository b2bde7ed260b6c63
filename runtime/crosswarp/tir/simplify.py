"""Rewrite expressions and statements into simpler ones with the same value.

Index arithmetic goes to the normal form of `polynomial`. Arithmetic on data is only folded: floats round and
integers wrap, so reordering would change results.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from crosswarp.tir.bounds import Facts, inner_facts
from crosswarp.tir.construct import binary, cast, compare, conjuncts, const, if_then_else
from crosswarp.tir.dtype import INT32, INT64, DType
from crosswarp.tir.expr import FALSE, TRUE, Binary, Call, Compare, Const, Expr, IfThenElse, Var
from crosswarp.tir.polynomial import Polynomial, is_index
from crosswarp.tir.stmt import NOTHING, Allocate, For, If, Let, LoopKind, Pragma, Require, Seq, Stmt, While, seq
from crosswarp.tir.visit import map_inner_stmts, map_own_exprs, rebuild, substitute


def simplify(expr: Expr, facts: Facts | None = None) -> Expr:
    """An expression of the same value wherever the facts hold, with its index arithmetic in normal form."""
    known = Facts() if facts is None else facts
    result = known.simplified.get(expr)
    if result is None:
        result = known.simplified[expr] = _simplify(expr, known)
    return result


def prove(condition: Expr, facts: Facts) -> bool:
    """True if the condition certainly holds. False says nothing."""
    return simplify(condition, facts) is TRUE


def _simplify(expr: Expr, facts: Facts) -> Expr:
    if isinstance(expr, Const):
        return expr
    if is_index(expr):
        return cast(_to_expr(normal_form(expr, facts), expr.dtype), expr.dtype)
    match expr:
        case Compare(op, a, b) if is_index(a) and is_index(b):
            return _compare(op, normal_form(b, facts) - normal_form(a, facts), a.dtype, facts)
        case Binary("and", a, b) if expr.dtype == "bool":
            return _conjunction(expr, facts)
        case Call("not", (Compare(op, a, b),)) if not a.dtype.is_float:
            opposite = {"<": "<=", "<=": "<", "==": "!=", "!=": "=="}[op]
            return simplify(compare(opposite, b, a), facts)
    return _simplify_children(expr, facts)


def _simplify_children(expr: Expr, facts: Facts) -> Expr:
    if not isinstance(expr, IfThenElse):
        return rebuild(expr, lambda child: simplify(child, facts))
    condition = simplify(expr.condition, facts)
    then = simplify(expr.then, facts.assuming(condition))
    return if_then_else(condition, then, simplify(expr.otherwise, facts.assuming(condition, holds=False)))


def _conjunction(condition: Expr, facts: Facts) -> Expr:
    """Drops each part that the earlier ones imply. No part is rewritten on their word, as all are evaluated."""
    result: Expr = TRUE
    earlier = facts
    for part in dict.fromkeys(simplify(part, facts) for part in conjuncts(condition)):
        if earlier is facts or not prove(part, earlier):
            result &= part
            earlier = earlier.assuming(part)
    return result


def _to_expr(polynomial: Polynomial, dtype: DType) -> Expr:
    """In `dtype`, unless a part needs 64 bits."""
    return polynomial.to_expr(INT64 if any(atom.dtype is INT64 for atom in polynomial.atoms) else dtype)


def normal_form(index: Expr, facts: Facts) -> Polynomial:
    """The simplest polynomial for an expression that `is_index`."""
    written = Polynomial.of(index)
    forms = {atom: _atom_form(atom, facts) for monomial in written.terms for atom in monomial}
    if all(form.terms == {(atom,): 1} for atom, form in forms.items()):
        return _rejoin(written, facts)
    total = Polynomial({})
    for monomial, factor in written.terms.items():
        total += math.prod(map(forms.__getitem__, monomial), start=Polynomial.of(factor))
    return _rejoin(total, facts)


def _atom_form(atom: Expr, facts: Facts) -> Polynomial:
    form = facts.atom_forms.get(atom)
    if form is None:
        form = facts.atom_forms[atom] = _derive_atom_form(atom, facts)
    return form


def _derive_atom_form(atom: Expr, facts: Facts) -> Polynomial:
    low, high = facts.bounds(atom)
    if low == high or isinstance(atom, Var):
        return Polynomial.of(low if low == high else atom)
    if not isinstance(atom, Binary):
        return Polynomial.of(_simplify_children(atom, facts))
    a, b = normal_form(atom.a, facts), normal_form(atom.b, facts)
    match atom.op:
        case "min" | "max":
            for smaller, larger in ((a, b), (b, a)):
                if facts.is_nonnegative(larger - smaller):
                    return smaller if atom.op == "min" else larger
        case "floordiv" | "floormod" if facts.is_nonnegative(b - 1):
            return _divide(a, b, atom.dtype, facts)[atom.op == "floormod"]
    return _opaque(atom.op, a, b, atom.dtype)


def _opaque(op: str, a: Polynomial, b: Polynomial, dtype: DType) -> Polynomial:
    return Polynomial.of(binary(op, _to_expr(a, dtype), _to_expr(b, dtype)))


def _divide(dividend: Polynomial, divisor: Polynomial, dtype: DType, facts: Facts) -> tuple[Polynomial, Polynomial]:
    """The quotient and the remainder for a positive divisor."""
    whole, rest = Polynomial({}), dividend
    if len(divisor.terms) == 1:
        ((atoms, factor),) = divisor.terms.items()
        whole, rest = dividend.divide(factor, atoms)
    if facts.is_nonnegative(rest) and facts.is_nonnegative(divisor - rest - 1):
        return whole, rest
    modulus = divisor.constant
    if modulus is None:
        return whole + _opaque("floordiv", rest, divisor, dtype), _opaque("floormod", rest, divisor, dtype)
    low, high = facts.polynomial_bounds(rest)
    if low // modulus == high // modulus:
        return whole + low // modulus, rest - low // modulus * modulus
    for unit, coarse, fine in _digits(rest, facts, modulus):
        quotient, remainder = _divide(coarse, Polynomial.of(modulus // unit), dtype, facts)
        return whole + quotient, remainder * unit + fine
    quotient = _opaque("floordiv", rest, divisor, dtype)
    remainder = _opaque("floormod", rest, divisor, dtype)
    match _to_expr(rest, dtype):
        case Binary("floordiv", inner, Const(first)) if first > 0:
            quotient = _divide(Polynomial.of(inner), divisor * int(first), dtype, facts)[0]
        case Binary("floormod", inner, Const(first)) if first > 0 and first % modulus == 0:
            remainder = _divide(Polynomial.of(inner), divisor, dtype, facts)[1]
    return whole + quotient, remainder


def _digits(polynomial: Polynomial, facts: Facts, modulus: int = 0) -> Iterator[tuple[int, Polynomial, Polynomial]]:
    """Each way to write it as `coarse * unit + fine` with `0 <= fine < unit`, where `unit` divides `modulus`."""
    unit = modulus
    for factor in sorted((abs(factor) for monomial, factor in polynomial.terms.items() if monomial), reverse=True):
        unit = math.gcd(unit, factor)
        if unit == 1:
            return
        coarse, fine = polynomial.divide(unit)
        low, high = facts.polynomial_bounds(fine)
        if unit != modulus and low // unit == high // unit:
            yield unit, coarse + low // unit, fine - low // unit * unit


def _rejoin(total: Polynomial, facts: Facts) -> Polynomial:
    """Turns `x // c * c + x % c` back into `x`, as fusing loops and then flattening an access leave it."""
    if _divisions(total) < 2:
        return total
    for atom in total.atoms:
        if isinstance(atom, Binary) and atom.op == "floormod" and facts.bounds(atom.b)[0] > 0:
            dividend, divisor = Polynomial.of(atom.a), Polynomial.of(atom.b)
            factor, rest = total.divide(1, [atom])
            quotient = _divide(dividend, divisor, atom.dtype, facts)[0]
            joined = rest + factor * (dividend - quotient * divisor)
            if _divisions(joined) < _divisions(total) - 1:
                return _rejoin(joined, facts)
    return total


def _divisions(polynomial: Polynomial) -> int:
    return sum(map(_divisions_in, set().union(*polynomial.terms)))


def _divisions_in(expr: Expr) -> int:
    if isinstance(expr, Var | Const):
        return 0
    own = isinstance(expr, Binary) and expr.op in ("floordiv", "floormod")
    return own + sum(map(_divisions_in, expr.children))


def _compare(op: str, gap: Polynomial, dtype: DType, facts: Facts) -> Expr:
    """`0 op gap`."""
    if op in ("==", "!="):
        if facts.is_nonnegative(gap - 1) or facts.is_nonnegative(gap * -1 - 1):
            return const(op == "!=")
        if facts.is_nonnegative(gap) and facts.is_nonnegative(gap * -1):
            return const(op == "==")
        variable, _ = gap.partition(lambda monomial, _: bool(monomial))
        return _sides(op, gap * -1 if min(variable.terms.values(), default=0) > 0 else gap, dtype)
    slack = gap - 1 if op == "<" else gap
    if facts.is_nonnegative(slack):
        return TRUE
    if facts.is_nonnegative(slack * -1 - 1):
        return FALSE
    slack = next((coarse for _, coarse, _ in _digits(slack, facts)), slack)
    bounded_above = any(factor < 0 for monomial, factor in slack.terms.items() if monomial)
    return _sides("<", slack + 1, dtype) if bounded_above else _sides("<=", slack, dtype)


def _sides(op: str, gap: Polynomial, dtype: DType) -> Expr:
    """`0 op gap`, with nothing negative on either side."""
    right, left = gap.partition(lambda _, factor: factor > 0)
    narrow = INT32 if all(atom.dtype is INT32 for atom in gap.atoms) and dtype is INT32 else INT64
    return compare(op, _to_expr(left * -1, narrow), _to_expr(right, narrow))


def map_with_facts(stmt: Stmt, facts: Facts, change: Callable[[Expr, Facts], Expr]) -> Stmt:
    """Applies `change` to each whole expression, with what holds there before any change."""
    inner = inner_facts(stmt, facts)
    changed = map_inner_stmts(stmt, lambda _: map_with_facts(*next(inner), change))
    return map_own_exprs(changed, lambda expr: change(expr, facts))


def simplify_stmt(stmt: Stmt, facts: Facts) -> Stmt:
    """Also drops what never runs or does nothing, and loops of one iteration."""
    if isinstance(stmt, Seq):
        return _simplify_seq(stmt, facts)
    stmt = map_own_exprs(stmt, lambda expr: simplify(expr, facts))
    match stmt:
        case If(Const(value), then, otherwise):
            return simplify_stmt(then if value else otherwise, facts)
        case For(_, extent) if facts.bounds(extent)[1] <= 0:
            return NOTHING
        case For(var, Const(1), body, kind) if kind is not LoopKind.THREAD:
            return simplify_stmt(substitute(body, {var: const(0, var.dtype)}), facts)
        case Require(Const(True)) | While(Const(False)):
            return NOTHING
    inner = inner_facts(stmt, facts)
    stmt = map_inner_stmts(stmt, lambda _: simplify_stmt(*next(inner)))
    match stmt:
        case For(body=body) | Allocate(body=body) | Pragma(body=body) if body is NOTHING:
            return NOTHING
        case If(_, then, otherwise) if then is NOTHING and otherwise is NOTHING:
            return NOTHING
    return stmt


def _simplify_seq(stmts: Seq, facts: Facts) -> Stmt:
    result: list[Stmt] = []
    aliases: dict[Var, Expr] = {}
    for original in stmts.stmts:
        stmt = simplify_stmt(substitute(original, aliases) if aliases else original, facts)
        if isinstance(original, Let) and isinstance(stmt, Let) and isinstance(stmt.value, Const):
            aliases[stmt.var] = stmt.value
        elif isinstance(stmt, If) and result and (joined := _join_guards(result[-1], stmt)) is not None:
            result[-1] = joined
        else:
            result.append(stmt)
            facts = facts.after(stmt)
    return seq(result)


def _join_guards(first: Stmt, second: If) -> Stmt | None:
    if not isinstance(first, If) or first.condition is not second.condition or first.condition.reads_memory:
        return None
    if first.otherwise is not NOTHING and second.then is not NOTHING:
        return None  # These two would change places, and one thread may read in the second what another wrote.
    return replace(first, then=seq([first.then, second.then]), otherwise=seq([first.otherwise, second.otherwise]))
