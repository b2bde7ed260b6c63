"""Turn vectorized loops into operations on vectors as wide as the language has.

    for i in vectorized(4):             if base + 3 < n: B[ramp(base, 1, 4)] = A[ramp(base, 1, 4)] * broadcast(2.0, 4)
        if base + i < n:        ->      else:
            B[base + i] = ...               for i in range(4): if base + i < n: B[base + i] = A[base + i] * 2.0

A loop whose iterations cannot run side by side, such as one that holds a barrier, an atomic, a while loop or a
scratch buffer, stays a loop.
"""

from dataclasses import replace

from crosswarp.passes.context import Context
from crosswarp.tir.accesses import buffers_written, writes
from crosswarp.tir.bounds import Facts, inner_facts
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.construct import all_of, broadcast, conjuncts, const, if_then_else, lane, select
from crosswarp.tir.expr import Compare, Const, Expr, IfThenElse, Load, Pack, Ramp, Var
from crosswarp.tir.polynomial import Polynomial, is_index
from crosswarp.tir.simplify import prove, simplify, simplify_stmt
from crosswarp.tir.stmt import (
    NOTHING,
    Atomic,
    Barrier,
    Fence,
    For,
    If,
    Kernel,
    Let,
    LoopKind,
    Shuffle,
    Stmt,
    Store,
    Subgroup,
    While,
    seq,
)
from crosswarp.tir.visit import (
    free_variables,
    loads,
    map_inner_stmts,
    rebuild,
    refresh,
    substitute,
    walk_stmts,
)

_MOST_VECTORS_WRITTEN_OUT = 16
_SCALAR_ONLY = (Barrier, Shuffle, Subgroup, While, Atomic, Fence)


class _StaysScalar(Exception):
    pass


def vectorize(kernel: Kernel, context: Context) -> Kernel:
    widths = sorted(context.language.vector_lanes, reverse=True)
    written = frozenset(buffers_written(kernel.body))

    def visit(stmt: Stmt, facts: Facts) -> Stmt:
        inner = inner_facts(stmt, facts)
        stmt = map_inner_stmts(stmt, lambda _: visit(*next(inner)))
        if not (isinstance(stmt, For) and stmt.kind is LoopKind.VECTORIZED):
            return stmt
        try:
            return _in_vectors(stmt, widths, written, facts)
        except _StaysScalar:
            return replace(stmt, kind=LoopKind.SERIAL)

    return replace(kernel, body=visit(kernel.body, Facts.of(kernel)))


def _in_vectors(loop: For, widths: list[int], written: frozenset[Buffer], facts: Facts) -> Stmt:
    if not isinstance(loop.extent, Const) or any(isinstance(s, _SCALAR_ONLY) for s in walk_stmts(loop.body)):
        raise _StaysScalar
    if any(write.indices is None or loop.var not in write.indices[0].variables for write in writes(loop.body)):
        raise _StaysScalar
    parts: list[Stmt] = []
    done = 0
    for width in [*widths, 1]:
        count = (int(loop.extent) - done) // width
        if count:
            outer, inner = loop.var.fresh(), loop.var.fresh()
            known = facts.in_loop(outer, count).in_loop(inner, width)
            body = simplify_stmt(refresh(substitute(loop.body, {loop.var: outer * width + inner + done})), known)
            if width > 1:
                body = _Widening(inner, width, written).stmt(body, known)
            kind = LoopKind.UNROLLED if count <= _MOST_VECTORS_WRITTEN_OUT else LoopKind.SERIAL
            parts.append(For(outer, const(count, outer.dtype), body, kind))
            done += count * width
    return seq(parts)


class _Widening:
    """Rewrites code for one value of `var` into code for all its `lanes` values."""

    def __init__(self, var: Var, lanes: int, written: frozenset[Buffer]) -> None:
        self._var, self._lanes, self._written = var, lanes, written
        self._vectors: dict[Var, Expr] = {var: Ramp(const(0, var.dtype), const(1, var.dtype), lanes)}

    def _varies(self, expr: Expr) -> bool:
        return not self._vectors.keys().isdisjoint(expr.variables)

    def stmt(self, stmt: Stmt, facts: Facts) -> Stmt:
        match stmt:
            case Store(buffer, (index,), value):
                if value.dtype.lanes > 1 or not self._varies(index):
                    raise _StaysScalar
                done: dict[Expr, Expr] = {}
                return Store(buffer, (self._expr(index, facts, done),), self._vector(value, facts, done))
            case Let(var, value) if self._varies(value):
                vector = self._vector(value, facts, {})
                self._vectors[var] = wide = Var(var.name, vector.dtype)
                return Let(wide, vector)
            case If(condition, then) if self._varies(condition):
                everywhere = self._in_every_lane(condition, facts)
                if everywhere is None:
                    return self._lane_by_lane(stmt)
                return If(everywhere, self.stmt(then, facts), self._lane_by_lane(stmt))
            case For(_, extent) if self._varies(extent):
                return self._lane_by_lane(stmt)
        inner = inner_facts(stmt, facts)
        return map_inner_stmts(stmt, lambda _: self.stmt(*next(inner))) if stmt is not NOTHING else stmt

    def _lane_by_lane(self, stmt: Stmt) -> Stmt:
        if (free_variables(stmt) & self._vectors.keys()) - {self._var}:
            raise _StaysScalar
        return refresh(For(self._var, const(self._lanes, self._var.dtype), stmt))

    def _in_lane(self, expr: Expr, position: int) -> Expr:
        return substitute(expr, {var: lane(vector, position) for var, vector in self._vectors.items()})

    def _stride(self, index: Expr) -> tuple[Expr, Expr] | None:
        """The base and the stride, if the index moves evenly from lane to lane."""
        stride, base = Polynomial.of(index).divide(1, [self._var])
        if any(map(self._varies, (*stride.atoms, *base.atoms))):
            return None
        return base.to_expr(index.dtype).astype(index.dtype), stride.to_expr(index.dtype).astype(index.dtype)

    def _in_every_lane(self, condition: Expr, facts: Facts) -> Expr | None:
        """Bounds on indices that move evenly hold in every lane if they hold in the first and the last."""
        for part in filter(self._varies, conjuncts(condition)):
            bound = isinstance(part, Compare) and part.op in ("<", "<=") and all(map(is_index, part.children))
            if not bound or not all(self._stride(side) for side in part.children):
                return None
        return simplify(all_of(self._in_lane(condition, end) for end in (self._lanes - 1, 0)), facts)

    def _vector(self, expr: Expr, facts: Facts, done: dict[Expr, Expr]) -> Expr:
        return broadcast(self._expr(expr, facts, done), self._lanes)

    def _expr(self, expr: Expr, facts: Facts, done: dict[Expr, Expr]) -> Expr:
        if not self._varies(expr):
            return expr
        if expr not in done:
            done[expr] = self._widen(expr, facts, done)
        return done[expr]

    def _widen(self, expr: Expr, facts: Facts, done: dict[Expr, Expr]) -> Expr:
        if any(part.dtype.lanes > 1 for part in (expr, *expr.children)):
            raise _StaysScalar
        if isinstance(expr, Var):
            return self._vectors[expr]
        if expr.dtype.is_integer and (steps := self._stride(expr)) is not None:
            return Ramp(*steps, self._lanes)
        if is_index(expr):
            return self._packed(expr)  # Lane by lane it stays index arithmetic, which is simplified and never wraps.
        if isinstance(expr, IfThenElse) and self._varies(expr.condition):
            if all(self._is_harmless(load, facts) for load in loads(expr.then, expr.otherwise)):
                return select(*(self._expr(child, facts, done) for child in expr.children))
            everywhere = self._in_every_lane(expr.condition, facts)
            if everywhere is None:
                return self._packed(expr)
            return if_then_else(everywhere, self._vector(expr.then, facts, done), self._packed(expr))
        return rebuild(expr, lambda child: self._expr(child, facts, done))

    def _packed(self, expr: Expr) -> Expr:
        return Pack(tuple(self._in_lane(expr, position) for position in range(self._lanes)))

    def _is_harmless(self, load: Load, facts: Facts) -> bool:
        """Whether it may happen in a lane that did not ask for it."""
        (index,) = load.indices
        return load.buffer not in self._written and prove((index >= 0) & (index < load.buffer.size), facts)
