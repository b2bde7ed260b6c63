"""What is known of integers at one place in a program."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from crosswarp.tir.expr import (
    BLOCK_IDX,
    LANE_IDX,
    THREAD_IDX,
    WARP_IDX,
    Binary,
    Broadcast,
    Call,
    Cast,
    Choice,
    Compare,
    Const,
    Expr,
    Lane,
    Pack,
    Ramp,
    Var,
)
from crosswarp.tir.limits import MOST_FACTORS, product_too_long
from crosswarp.tir.polynomial import Polynomial, is_index
from crosswarp.tir.stmt import For, If, Kernel, Launch, Let, PrimFunc, Seq, Stmt
from crosswarp.tir.visit import inner_stmts

Range = tuple[int, int]
"""The least and the greatest value."""

_PROOF_DEPTH = 8


class Facts:
    """Immutable: `in_loop`, `assuming` and `after` give the facts of a place further in."""

    def __init__(self, sizes: Iterable[Var] = ()) -> None:
        self._ranges: dict[Expr, Range] = {size: (0, size.dtype.limits[1]) for size in sizes}
        self._last_values: dict[Expr, Polynomial] = {}
        self._nonnegative: tuple[Polynomial, ...] = ()
        self._bounds: dict[Expr, Range] = {}
        self.simplified: dict[Expr, Expr] = {}
        self.atom_forms: dict[Expr, Polynomial] = {}
        """The simplifier's memory, which holds only under these facts."""

    @staticmethod
    def of(scope: PrimFunc | Kernel) -> Facts:
        """What holds at the start of its body."""
        facts = Facts(scope.sizes)
        if isinstance(scope, Kernel):
            x, y, z = scope.block
            extents: list[tuple[Var, Expr | int]] = [
                *zip(BLOCK_IDX, scope.grid, strict=True),
                *zip(THREAD_IDX, scope.block, strict=True),
            ]
            if scope.warp_size is not None:
                extents += [(LANE_IDX, scope.warp_size), (WARP_IDX, -(-x * y * z // scope.warp_size))]
            for var, extent in extents:
                facts = facts.in_loop(var, extent)
        return facts

    def _fork(self) -> Facts:
        fork = Facts()
        fork._ranges, fork._last_values, fork._nonnegative = self._ranges.copy(), self._last_values, self._nonnegative
        return fork

    def in_loop(self, var: Var, extent: Expr | int) -> Facts:
        """Where `0 <= var < extent`."""
        inner = self._fork()
        inner._ranges[var] = (0, max((extent if isinstance(extent, int) else self.bounds(extent)[1]) - 1, 0))
        if not isinstance(extent, int | Const) and is_index(extent):
            last = Polynomial.of(extent) - 1
            inner._last_values = {**self._last_values, var: last}
            inner._learn(last)
        return inner

    def after(self, stmt: Stmt) -> Facts:
        """For the statements that follow it in a `Seq`."""
        if not isinstance(stmt, Let) or not stmt.var.dtype.is_integer:
            return self
        later = self._fork()
        low, high = self.bounds(stmt.value)
        least, greatest = stmt.var.dtype.limits
        if (least <= low and high <= greatest) or (is_index(stmt.var) and is_index(stmt.value)):
            later._ranges[stmt.var] = (max(low, least), min(high, greatest))
        return later

    def assuming(self, condition: Expr, holds: bool = True) -> Facts:
        """Where the condition holds, or does not. What it says of memory is not kept, since memory changes."""
        learned = list(_nonnegative_where(condition, holds))
        if not learned:
            return self
        inner = self._fork()
        for polynomial in learned:
            inner._learn(polynomial)
        return inner

    def _learn(self, nonnegative: Polynomial) -> None:
        self._nonnegative += (nonnegative,)
        terms = [term for term in nonnegative.terms.items() if term[0]]
        if len(terms) == 1 and len(terms[0][0]) == 1:
            (((atom,), factor),), offset = terms, nonnegative.offset
            least, greatest = self.bounds(atom)
            if factor > 0:
                self._narrow(atom, -(offset // factor), greatest)
            else:
                self._narrow(atom, least, offset // -factor)
            return
        # A product that exceeds something of at least 0 has no factor of 0.
        rising = [atoms for atoms, factor in terms if factor > 0]
        if len(rising) == 1 and all(self.bounds(atom)[0] >= 0 for atom in rising[0]):
            rest, _ = nonnegative.partition(lambda atoms, _: atoms is not rising[0])
            if self.polynomial_bounds(rest)[1] < 0:
                for atom in rising[0]:
                    self._narrow(atom, 1, self.bounds(atom)[1])

    def _narrow(self, atom: Expr, low: int, high: int) -> None:
        least, greatest = self.bounds(atom)
        if max(low, least) <= min(high, greatest):  # Otherwise the place is never reached.
            self._ranges[atom] = (max(low, least), min(high, greatest))
            self._bounds = {}

    def bounds(self, expr: Expr) -> Range:
        """Of every lane of an integer expression. Those of index arithmetic may lie outside its type."""
        known = self._bounds.get(expr) or self._ranges.get(expr)
        if known is None:
            known = self._derive(expr)
            least, greatest = expr.dtype.limits
            if (known[0] < least or known[1] > greatest) and not is_index(expr) and not isinstance(expr, Ramp):
                known = least, greatest
            self._bounds[expr] = known
        return known

    def _derive(self, expr: Expr) -> Range:
        match expr:
            case Const(value):
                return int(value), int(value)
            case Binary(op, a, b):
                return _combine(op, self.bounds(a), self.bounds(b), expr.dtype.bits) or expr.dtype.limits
            case Cast(value) | Broadcast(value) | Lane(value) if not value.dtype.is_float and not expr.dtype.is_bool:
                return self.bounds(value)
            case Choice(_, then, otherwise):
                return _hull(*self.bounds(then), *self.bounds(otherwise))
            case Pack(elements):
                return _hull(*(end for element in elements for end in self.bounds(element)))
            case Ramp(base, stride, lanes):
                (low, high), (shortest, longest) = self.bounds(base), self.bounds(stride)
                return _hull(low, high, low + shortest * (lanes - 1), high + longest * (lanes - 1))
        return expr.dtype.limits

    def polynomial_bounds(self, polynomial: Polynomial) -> Range:
        low = high = 0
        for monomial, factor in polynomial.terms.items():
            least, greatest = self.bounds(monomial[0]) if monomial else (1, 1)
            for atom in monomial[1:]:
                least, greatest = _multiply((least, greatest), self.bounds(atom))
            low += factor * (least if factor > 0 else greatest)
            high += factor * (greatest if factor > 0 else least)
        return low, high

    def is_nonnegative(self, polynomial: Polynomial, depth: int = _PROOF_DEPTH) -> bool:
        """True if that is certain. False says nothing."""
        low, high = self.polynomial_bounds(polynomial)
        if low >= 0 or high < 0:
            return low >= 0
        for fact in self._nonnegative:
            related = any(monomial in polynomial.terms for monomial in fact.terms if monomial)
            if related and self.polynomial_bounds(polynomial - fact)[0] >= 0:
                return True
        if depth:
            # The last atoms are the compound ones and the inner loops, whose bounds speak of the earlier ones.
            for atom in reversed(polynomial.atoms):
                if isinstance(atom, Var) and atom not in self._last_values:
                    continue
                if alternatives := self._without_atom(polynomial, atom):
                    return any(all(self.is_nonnegative(p, depth - 1) for p in goals) for goals in alternatives)
        return False

    def _without_atom(self, polynomial: Polynomial, atom: Expr) -> list[list[Polynomial]]:
        """Ways to show `polynomial >= 0`, each a list of polynomials without the atom that must all be so."""
        factor, rest = polynomial.divide(1, [atom])
        low, high = self.polynomial_bounds(factor)
        if low < 0 < high or any(other is atom for other in factor.atoms):
            return []
        rising = low >= 0
        match atom:
            case Binary("min" | "max" as op, a, b):
                sides = [factor * Polynomial.of(side) + rest for side in (a, b)]
                return [sides] if (op == "min") == rising else [[side] for side in sides]
            case Binary("floordiv", a, b) if self.bounds(b)[0] > 0:
                # With q = a // b, b * q lies in (a - b, a]; and an integer p is at least 0 if b * p > -b.
                dividend, divisor = Polynomial.of(a), Polynomial.of(b)
                extreme = dividend - divisor + 1 if rising else dividend
                return [[factor * extreme + rest * divisor + divisor - 1]]
            case Binary("floormod", _, b) if self.bounds(b)[0] > 0 and not isinstance(b, Const):
                return [[rest if rising else factor * (Polynomial.of(b) - 1) + rest]]
            case Var():
                return [[factor * (Polynomial.of(self.bounds(atom)[0]) if rising else self._last_values[atom]) + rest]]
        return []


def _nonnegative_where(condition: Expr, holds: bool) -> Iterator[Polynomial]:
    match condition:
        case Call("not", (inner,)):
            yield from _nonnegative_where(inner, not holds)
        case Binary(op, a, b) if op == ("and" if holds else "or"):
            yield from _nonnegative_where(a, holds)
            yield from _nonnegative_where(b, holds)
        case Compare(op, a, b) if is_index(a) and is_index(b):
            gap = Polynomial.of(b) - Polynomial.of(a)
            if op in ("<", "<="):
                slack = gap - 1 if op == "<" else gap
                yield slack if holds else slack * -1 - 1
            elif (op == "==") == holds:
                yield from (gap, gap * -1)


def _hull(*values: int) -> Range:
    return min(values), max(values)


def _multiply(a: Range, b: Range) -> Range:
    return _hull(a[0] * b[0], a[0] * b[1], a[1] * b[0], a[1] * b[1])


def _combine(op: str, a: Range, b: Range, bits: int) -> Range | None:
    magnitude = max(abs(a[0]), abs(a[1]))
    match op:
        case "add":
            return a[0] + b[0], a[1] + b[1]
        case "sub":
            return a[0] - b[1], a[1] - b[0]
        case "mul":
            if magnitude.bit_length() > 64 * MOST_FACTORS:
                raise product_too_long()
            return _multiply(a, b)
        case "min":
            return min(a[0], b[0]), min(a[1], b[1])
        case "max":
            return max(a[0], b[0]), max(a[1], b[1])
        case "floordiv" | "truncdiv" if b[0] > 0 and (op == "floordiv" or a[0] >= 0):
            return _hull(*(x // y for x in a for y in b))
        case "floordiv" | "truncdiv":
            return (0, a[1]) if min(a[0], b[0]) >= 0 else (-magnitude, magnitude)
        case "floormod" | "truncmod" if b[0] >= 0 and (op == "floormod" or a[0] >= 0):
            return 0, max(min(b[1] - 1, a[1] if a[0] >= 0 else b[1]), 0)
        case "and" if max(a[0], b[0]) >= 0:
            return 0, min(high for low, high in (a, b) if low >= 0)
        case "or" | "xor" if min(a[0], b[0]) >= 0:
            return 0, (1 << max(a[1], b[1]).bit_length()) - 1
        case "shr" if b[0] >= 0 and b[1] < bits:
            return _hull(*(x >> y for x in a for y in b))
        case "shl" if b[0] >= 0 and b[1] < bits:
            return _hull(*(x << y for x in a for y in b))
    return None


def inner_facts(stmt: Stmt, facts: Facts) -> Iterator[tuple[Stmt, Facts]]:
    """Each statement directly inside `stmt`, with what holds just before it."""
    match stmt:
        case Seq(stmts):
            for inner in stmts:
                yield inner, facts
                facts = facts.after(inner)
        case For(var, extent, body):
            yield body, facts.in_loop(var, extent)
        case If(condition, then, otherwise):
            yield then, facts.assuming(condition)
            yield otherwise, facts.assuming(condition, holds=False)
        case Launch():
            return
        case _:
            yield from ((inner, facts) for inner in inner_stmts(stmt))


def walk_with_facts(stmt: Stmt, facts: Facts) -> Iterator[tuple[Stmt, Facts]]:
    """`walk_stmts`, with what holds just before each."""
    yield stmt, facts
    for inner, known in inner_facts(stmt, facts):
        yield from walk_with_facts(inner, known)
