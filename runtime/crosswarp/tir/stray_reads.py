"""Refuse a read that is provably out of bounds. No device reports one, and it may well give the right value by luck.

The proof is a position: a value for each loop around the read, at which every guard holds and an index is outside its
axis. Positions are guessed and then proved, so a poor guess loses a refusal and never accuses a right program. Sizes
are taken to be at least 1. A read whose index, guard or loop depends on data is left to the checker.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from crosswarp.errors import ScheduleError
from crosswarp.tir.bounds import Facts, inner_facts
from crosswarp.tir.construct import all_of, conjuncts, const, lane
from crosswarp.tir.evaluate import evaluate
from crosswarp.tir.expr import Compare, Const, Expr, IfThenElse, Load, Scalar, Var
from crosswarp.tir.polynomial import Polynomial, is_index
from crosswarp.tir.simplify import prove, simplify
from crosswarp.tir.stmt import AllReduce, For, If, Let, Stmt, While
from crosswarp.tir.visit import loads, own_exprs, substitute, walk_exprs

_MOST_POSITIONS_LISTED = 1 << 16
_MOST_WAYS_TO_A_PART = 4
"""Nested choices can reach one shared part of an expression in exponentially many ways."""

Position = Mapping[Var, Expr]


@dataclass(frozen=True)
class _Place:
    loops: Mapping[Var, Expr] = field(default_factory=dict)
    """With their extents, the outermost first."""
    guards: tuple[Expr, ...] = ()
    aliases: Mapping[Var, Expr] = field(default_factory=dict)

    def resolve(self, expr: Expr) -> Expr:
        return substitute(expr, self.aliases) if self.aliases else expr

    def under(self, *guards: Expr) -> _Place:
        return replace(self, guards=(*self.guards, *map(self.resolve, guards)))


def refuse_stray_reads(body: Stmt, facts: Facts, owner: str) -> None:
    """`facts` hold before `body`, and `owner` names it in the error."""
    for load, index, extent, place in _unproved_reads(body, facts, _Place()):
        if (position := _position_outside(index, extent, place, facts)) is not None:
            reached = simplify(substitute(index, position), facts)
            where = ", ".join(f"{var} = {value}" for var, value in position.items() if var in index.variables)
            raise ScheduleError(
                f"{owner} reads `{load}` out of bounds: {f'at {where} ' if where else ''}an index is {reached}, and "
                f"the array is `{load.buffer!r}`. Mend the index, or guard the read with if_then_else"
            )


def _unproved_reads(stmt: Stmt, facts: Facts, place: _Place) -> Iterator[tuple[Load, Expr, Expr, _Place]]:
    """Each load with an index that the facts do not keep inside its extent, those two, and where it happens."""
    exprs = [expr for expr in own_exprs(stmt) if expr.reads_memory]
    doubts = {
        load: [(index, extent) for index, extent in _axes(load) if not _is_inside(index, extent, facts)]
        for load in loads(*exprs)
    }
    if any(doubts.values()):
        here = place.under(stmt.predicate) if isinstance(stmt, AllReduce) else place
        for load, guards in _guarded_loads(exprs):
            yield from ((load, place.resolve(i), extent, here.under(*guards)) for i, extent in doubts[load])
    for number, (inner, known) in enumerate(inner_facts(stmt, facts)):
        inside = place
        match stmt:
            case For(var, extent):
                inside = replace(place, loops={**place.loops, var: place.resolve(extent)})
            case If(condition) | While(condition):
                inside = place.under(~condition if number else condition)
        yield from _unproved_reads(inner, known, inside)
        if isinstance(inner, Let) and not inner.value.reads_memory:
            place = replace(place, aliases={**place.aliases, inner.var: place.resolve(inner.value)})


def _axes(load: Load) -> list[tuple[Expr, Expr]]:
    """Each index with its extent. A vector may run on into the next row, so only the whole array bounds its end."""
    shape = load.buffer.shape if len(load.indices) == len(load.buffer.shape) else (load.buffer.size,)
    lanes = max((index.dtype.lanes for index in load.indices), default=1)
    axes = [(lane(i, 0) if i.dtype.lanes > 1 else i, extent) for i, extent in zip(load.indices, shape, strict=True)]
    if lanes > 1:
        last: Expr = const(0)
        for index, extent in zip(load.indices, shape, strict=True):
            last = last * extent + (lane(index, lanes - 1) if index.dtype.lanes > 1 else index)
        axes.append((last, load.buffer.size))
    return axes


def _is_inside(index: Expr, extent: Expr, facts: Facts) -> bool:
    low, high = facts.bounds(index)
    if low >= 0 and high < facts.bounds(extent)[0]:
        return True
    return prove(index >= 0, facts) and prove(index < extent, facts)


def _guarded_loads(roots: Sequence[Expr]) -> Iterator[tuple[Load, tuple[Expr, ...]]]:
    """With the conditions of the choices that lead to each."""
    ways: dict[Expr, list[set[Expr]]] = {}
    pending: list[tuple[Expr, tuple[Expr, ...]]] = [(root, ()) for root in roots]
    while pending:
        expr, guards = pending.pop()
        known = ways.setdefault(expr, [])
        if not expr.reads_memory or len(known) == _MOST_WAYS_TO_A_PART or any(way <= set(guards) for way in known):
            continue
        known.append(set(guards))
        if isinstance(expr, Load):
            yield expr, guards
        if isinstance(expr, IfThenElse):
            pending += [(expr.then, (*guards, expr.condition)), (expr.otherwise, (*guards, ~expr.condition))]
            pending.append((expr.condition, guards))
        else:
            pending += [(child, guards) for child in expr.children]


def _position_outside(index: Expr, extent: Expr, place: _Place, facts: Facts) -> Position | None:
    parts = (index, extent, *place.guards, *place.loops.values())
    free = frozenset().union(*(part.variables for part in parts)).difference(place.loops)
    if any(part.reads_memory for part in parts) or not all(isinstance(var, Scalar) for var in free):
        return None
    for size in (var for var in free if var.dtype.is_integer and facts.bounds(var)[0] == 0):
        facts = facts.assuming(size >= 1)
    for length in (length for length in place.loops.values() if length.variables <= free):
        facts = facts.assuming(length >= 1)
    reached = [*(bound for var, length in place.loops.items() for bound in (var >= 0, var < length)), *place.guards]
    for position in _guesses(index, extent, place):
        proofs = (prove(substitute(each, position), facts) for each in (index < 0, index >= extent))
        if any(proofs) and all(prove(substitute(each, position), facts) for each in reached):
            return {var: simplify(value, facts) for var, value in position.items()}
    return None


def _guesses(index: Expr, extent: Expr, place: _Place) -> Iterator[Position]:
    """Where the index just leaves its axis, where a guard just holds, the corners, and what a listing finds."""
    if is_index(index):
        form = Polynomial.of(index)
        edges = [form - Polynomial.of(extent), form + 1]
        for part in (part for guard in place.guards for part in conjuncts(simplify(guard))):
            if isinstance(part, Compare) and is_index(part.a) and is_index(part.b):
                edges.append(Polynomial.of(part.a) - Polynomial.of(part.b) + (part.op == "<"))
        falling = {atoms[0] for atoms, factor in form.terms.items() if len(atoms) == 1 and factor < 0}
        rising = index.variables - falling
        for chosen in (*(_root(edge, place) for edge in edges), {}):
            for at_end in (rising, falling, place.loops.keys()):
                position: dict[Var, Expr] = {}
                for var, length in place.loops.items():
                    value = chosen.get(var, substitute(length, position) - 1 if var in at_end else const(0))
                    position[var] = value.astype(var.dtype)
                yield position
    yield from _listed(index, extent, place)


def _root(edge: Polynomial, place: _Place) -> dict[Var, Expr]:
    """Values that may make it zero, taking the loops in it for the digits of a number."""
    digits, rest = edge.partition(
        lambda atoms, _: len(atoms) == 1 and isinstance(atoms[0], Var) and atoms[0] in place.loops
    )
    sign = 1 if max(digits.terms.values(), default=1) > 0 else -1
    left = (rest * -sign).to_expr(const(0).dtype)
    if not left.variables.isdisjoint(place.loops):
        return {}
    values: dict[Var, Expr] = {}
    for (var,), unit in sorted((digits * sign).terms.items(), key=lambda term: -term[1]):
        if isinstance(var, Var) and unit > 0:
            values[var], left = left // unit, left % unit
    return values


def _listed(index: Expr, extent: Expr, place: _Place) -> Iterator[Position]:
    """Tries every position, where sizes are constants and positions are few."""
    outside = all_of([*place.guards, (index < 0) | (index >= extent)])
    lengths = {var: length for var, length in place.loops.items() if var in outside.variables}
    counts = [int(length) for length in lengths.values() if isinstance(length, Const) and int(length) > 0]
    scalar = all(part.dtype.lanes == 1 for part in walk_exprs(outside))
    if scalar and len(counts) == len(outside.variables) and math.prod(counts) <= _MOST_POSITIONS_LISTED:
        grid = dict(zip(lengths, np.indices(counts, sparse=True), strict=True))
        for found in np.argwhere(np.broadcast_to(evaluate(outside, grid), counts))[:1].tolist():
            values = dict(zip(lengths, found, strict=True))
            yield {var: const(values.get(var, 0), var.dtype) for var in place.loops}
