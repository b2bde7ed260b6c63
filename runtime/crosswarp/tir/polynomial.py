"""Index arithmetic in a normal form: a sum of products of atoms, over integers that never wrap.

An atom is whatever is not a sum, a difference or a product: a variable, a quotient, a minimum.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any

from crosswarp.tir.construct import cast, const
from crosswarp.tir.dtype import INT32, INT64, DType
from crosswarp.tir.expr import Binary, Cast, Choice, Const, Expr, Index, Scalar, Var
from crosswarp.tir.limits import MOST_FACTORS, MOST_TERMS, product_too_long

Monomial = tuple[Expr, ...]

_RING = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_HIGHEST_DEGREE = 6
"""A longer product of data stays an atom: squaring thirty times, as an integer power does, makes a billion factors."""


def is_index(expr: Expr) -> bool:
    """Whether this is arithmetic on positions and sizes alone, which lowering keeps from overflowing.

    Only there do the laws of the integers hold. Arithmetic on data wraps, as it does in NumPy.
    """
    known: bool | None = expr.__dict__.get("is_index")
    if known is None:
        known = expr.__dict__["is_index"] = (expr.dtype is INT32 or expr.dtype is INT64) and _made_of_indices(expr)
    return known


def _made_of_indices(expr: Expr) -> bool:
    match expr:
        case Const() | Index() | Scalar():
            return True
        case Binary(op, a, b):
            return op != "shl" and is_index(a) and is_index(b)
        case Cast(value, dtype):
            return dtype is INT64 and is_index(value)
        case Choice(condition, then, otherwise):
            return not condition.reads_memory and is_index(then) and is_index(otherwise)
    return False


def _rank(expr: Expr) -> tuple[Any, ...]:
    """A total order of expressions that is the same in every process."""
    rank: tuple[Any, ...] | None = expr.__dict__.get("rank")
    if rank is None:
        match expr:
            case Var():
                rank = ("a", expr.serial)
            case Const(value):
                rank = ("b", value)
            case _:
                label = getattr(expr, "op", "") or getattr(expr, "name", "")
                rank = (f"c{type(expr).__name__}{label}{expr.dtype}", tuple(map(_rank, expr.children)))
        expr.__dict__["rank"] = rank
    return rank


class Polynomial:
    __slots__ = ("terms",)

    def __init__(self, terms: dict[Monomial, int]) -> None:
        """Keeps `terms`, which nobody may change afterwards."""
        self.terms = {key: factor for key, factor in terms.items() if factor} if 0 in terms.values() else terms

    @staticmethod
    def of(expr: Expr | int) -> Polynomial:
        """Multiplies out; the atoms stay as they are."""
        if isinstance(expr, int | Const):
            return Polynomial({(): int(expr)})
        if isinstance(expr, Binary) and expr.op in _RING:
            known: Polynomial | None = expr.__dict__.get("polynomial")
            if known is None:
                a, b = Polynomial.of(expr.a), Polynomial.of(expr.b)
                stays = expr.op == "mul" and not _multiplies_out(a, b, is_index(expr))
                known = expr.__dict__["polynomial"] = Polynomial({(expr,): 1}) if stays else _RING[expr.op](a, b)
            return known
        if isinstance(expr, Cast) and is_index(expr):
            return Polynomial.of(expr.value)
        return Polynomial({(expr,): 1})

    def _plus(self, other: Polynomial | int, sign: int) -> Polynomial:
        terms = self.terms.copy()
        for monomial, factor in other.terms.items() if isinstance(other, Polynomial) else [((), other)]:
            terms[monomial] = terms.get(monomial, 0) + sign * factor
        return Polynomial(terms)

    def __add__(self, other: Polynomial | int) -> Polynomial:
        return self._plus(other, 1)

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self._plus(other, -1)

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        if isinstance(other, int):
            return Polynomial({monomial: factor * other for monomial, factor in self.terms.items()})
        terms: dict[Monomial, int] = {}
        for left, left_factor in self.terms.items():
            for right, right_factor in other.terms.items():
                monomial = tuple(sorted(left + right, key=_rank)) if left and right else left or right
                terms[monomial] = terms.get(monomial, 0) + left_factor * right_factor
        return Polynomial(terms)

    @property
    def _degree(self) -> int:
        return max(map(len, self.terms), default=0)

    @property
    def offset(self) -> int:
        return self.terms.get((), 0)

    @property
    def constant(self) -> int | None:
        """Its value, if it has no atom."""
        return None if any(self.terms) else self.offset

    @property
    def atoms(self) -> list[Expr]:
        return sorted({atom for monomial in self.terms for atom in monomial}, key=_rank)

    def partition(self, wanted: Callable[[Monomial, int], bool]) -> tuple[Polynomial, Polynomial]:
        """The terms that are wanted, and the others."""
        chosen = {monomial: factor for monomial, factor in self.terms.items() if wanted(monomial, factor)}
        return Polynomial(chosen), Polynomial({key: factor for key, factor in self.terms.items() if key not in chosen})

    def divide(self, divisor: int, atoms: Iterable[Expr] = ()) -> tuple[Polynomial, Polynomial]:
        """`quotient, rest` such that `self == quotient * divisor * product(atoms) + rest`."""
        atoms = tuple(atoms)
        quotient: dict[Monomial, int] = {}
        rest: dict[Monomial, int] = {}
        for monomial, factor in self.terms.items():
            others = _without(monomial, atoms)
            if others is not None and factor % divisor == 0:
                quotient[others] = factor // divisor
            elif not monomial and not atoms:
                quotient[()], rest[()] = divmod(factor, divisor)
            else:
                rest[monomial] = factor
        return Polynomial(quotient), Polynomial(rest)

    def to_expr(self, dtype: DType) -> Expr:
        if dtype is INT32 and any(abs(factor) >= 2**31 for factor in self.terms.values()):
            dtype = INT64
        total: Expr | None = None
        for monomial, factor in sorted(self.terms.items(), key=_reading_order):
            if total is None:
                total = _product(monomial, factor, dtype)
            else:
                total = Binary("add" if factor > 0 else "sub", total, _product(monomial, abs(factor), dtype))
        return const(0, dtype) if total is None else total


def _multiplies_out(a: Polynomial, b: Polynomial, of_indices: bool) -> bool:
    """A product of data can stay an atom. One of indices cannot, since they are known only by their normal form."""
    highest = MOST_FACTORS if of_indices else _HIGHEST_DEGREE
    fits = a._degree + b._degree <= highest and len(a.terms) * len(b.terms) <= MOST_TERMS
    if of_indices and not fits:
        raise product_too_long()
    return fits


def _without(monomial: Monomial, atoms: Monomial) -> Monomial | None:
    for atom in atoms:
        position = next((i for i, other in enumerate(monomial) if other is atom), None)
        if position is None:
            return None
        monomial = monomial[:position] + monomial[position + 1 :]
    return monomial


def _reading_order(term: tuple[Monomial, int]) -> tuple[Any, ...]:
    """Added before subtracted, long strides before short ones, and the constant last."""
    monomial, factor = term
    return factor < 0, -len(monomial), -abs(factor), tuple(map(_rank, monomial))


def _product(monomial: Monomial, factor: int, dtype: DType) -> Expr:
    parts = [cast(atom, dtype) for atom in monomial]
    if factor != 1 or not parts:
        parts.append(const(factor, dtype))
    product = parts[0]
    for part in parts[1:]:
        product = Binary("mul", product, part)
    return product
