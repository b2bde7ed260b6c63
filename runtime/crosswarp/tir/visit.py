"""Walks and rewrites."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from crosswarp.errors import ScheduleError
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.construct import offset_by, refold
from crosswarp.tir.expr import Expr, Load, Var
from crosswarp.tir.limits import MOST_LEVELS
from crosswarp.tir.stmt import (
    Allocate,
    AllReduce,
    Atomic,
    For,
    If,
    Instruction,
    Kernel,
    Launch,
    Let,
    Pragma,
    PrimFunc,
    Reducer,
    Require,
    Seq,
    Shuffle,
    Stmt,
    Store,
    Subgroup,
    While,
    Window,
    seq,
)

Node = TypeVar("Node", Expr, Stmt)


def own_exprs(stmt: Stmt) -> tuple[Expr, ...]:
    """The expressions that the statement itself evaluates, without those of the statements inside it."""
    match stmt:
        case Store(_, indices, value):
            return *indices, value
        case Let(_, expr) | For(_, expr) | If(expr) | While(expr) | Require(expr):
            return (expr,)
        case Atomic(indices=indices, operands=operands):
            return *indices, *operands
        case Shuffle(_, value, source):
            return value, source
        case Subgroup(operands=operands):
            return operands
        case AllReduce(_, reducer, values, _, predicate):
            return *values, predicate, *reducer.identity, *reducer.results
        case Instruction(_, outputs, inputs):
            parts = ((x.start, *x.shape, *x.strides) if isinstance(x, Window) else (x,) for x in (*outputs, *inputs))
            return tuple(expr for part in parts for expr in part)
    return ()


def map_own_exprs(stmt: Stmt, change: Callable[[Expr], Expr]) -> Stmt:
    match stmt:
        case Store(buffer, indices, value):
            return Store(buffer, tuple(map(change, indices)), change(value))
        case Let(var, value):
            return Let(var, change(value))
        case For(var, extent, body, kind):
            return For(var, change(extent), body, kind)
        case If(condition, then, otherwise):
            return If(change(condition), then, otherwise)
        case While(condition, body):
            return While(change(condition), body)
        case Atomic():
            return replace(stmt, indices=tuple(map(change, stmt.indices)), operands=tuple(map(change, stmt.operands)))
        case Subgroup():
            return replace(stmt, operands=tuple(map(change, stmt.operands)))
        case Require(condition, message):
            return Require(change(condition), message)
        case Shuffle(var, value, source):
            return Shuffle(var, change(value), change(source))
        case AllReduce(results, reducer, values, axes, predicate):
            reducer = replace(
                reducer, results=tuple(map(change, reducer.results)), identity=tuple(map(change, reducer.identity))
            )
            return AllReduce(results, reducer, tuple(map(change, values)), axes, change(predicate))
        case Instruction(_, outputs, inputs):
            operands = tuple(_map_window(x, change) if isinstance(x, Window) else change(x) for x in inputs)
            return replace(stmt, outputs=tuple(_map_window(x, change) for x in outputs), inputs=operands)
    return stmt


def _map_window(window: Window, change: Callable[[Expr], Expr]) -> Window:
    start = change(window.start)
    assert isinstance(start, Load), f"a window cannot start at `{start}`"
    return Window(start, tuple(map(change, window.shape)), tuple(map(change, window.strides)))


def inner_stmts(stmt: Stmt) -> tuple[Stmt, ...]:
    """The statements directly inside. A `Launch` has none: its kernel is a world of its own."""
    match stmt:
        case Seq(stmts):
            return stmts
        case If(_, then, otherwise):
            return then, otherwise
        case For() | While() | Allocate() | Pragma():
            return (stmt.body,)
    return ()


def map_inner_stmts(stmt: Stmt, change: Callable[[Stmt], Stmt]) -> Stmt:
    """The statement with `change` applied to each that is directly inside it."""
    match stmt:
        case Seq(stmts):
            return seq(map(change, stmts))
        case If(condition, then, otherwise):
            return If(condition, change(then), change(otherwise))
        case For(var, extent, body, kind):
            return For(var, extent, change(body), kind)
        case While() | Allocate() | Pragma():
            return replace(stmt, body=change(stmt.body))
    return stmt


def bound_by(stmt: Stmt) -> tuple[Var, ...]:
    """The variables that the statement itself introduces."""
    match stmt:
        case Let(var) | Shuffle(var) | Subgroup(var) | For(var):
            return (var,)
        case Atomic(var, op) if op != "store":
            return (var,)
        case AllReduce(results):
            return results
    return ()


def walk_stmts(stmt: Stmt) -> Iterator[Stmt]:
    """Every statement, in program order, each before those inside it."""
    pending = [stmt]
    while pending:
        current = pending.pop()
        yield current
        pending.extend(reversed(inner_stmts(current)))


def walk_exprs(*nodes: Expr | Stmt) -> Iterator[Expr]:
    """Every distinct expression once, each after its children."""
    seen: set[Expr] = set()
    pending = [(root, False) for node in reversed(nodes) for root in reversed(_roots(node))]
    while pending:
        expr, expanded = pending.pop()
        if expanded:
            yield expr
        elif expr not in seen:
            seen.add(expr)
            pending.append((expr, True))
            pending.extend((child, False) for child in reversed(expr.children))


def _roots(node: Expr | Stmt) -> list[Expr]:
    return [node] if isinstance(node, Expr) else [expr for stmt in walk_stmts(node) for expr in own_exprs(stmt)]


def loads(*nodes: Expr | Stmt) -> list[Load]:
    """Every distinct load in them."""
    return [expr for expr in walk_exprs(*nodes) if isinstance(expr, Load)]


def check_depth(exprs: Iterable[Expr], owner: str) -> None:
    level = set(exprs)
    for _ in range(MOST_LEVELS):
        level = {child for expr in level for child in expr.children}
        if not level:
            return
    raise ScheduleError(f"{owner} nests more than {MOST_LEVELS} operations; use a reduction, or compute it in parts")


def free_variables(stmt: Stmt) -> frozenset[Var]:
    """Those that it uses and does not bind."""
    used: set[Var] = set()
    bound: set[Var] = set()
    for inner in walk_stmts(stmt):
        used.update(*(expr.variables for expr in own_exprs(inner)))
        bound.update(bound_by(inner))
        if isinstance(inner, AllReduce):
            used.update(inner.axes)
            bound.update(inner.reducer.left, inner.reducer.right)
    return frozenset(used - bound)


def binding_groups(
    stmts: Sequence[Stmt], binds: Callable[[Stmt], bool] = lambda stmt: True
) -> Iterator[Sequence[Stmt]]:
    """Cuts a sequence wherever no variable that a chosen statement binds is used later."""
    start = 0
    while start < len(stmts):
        first, end = stmts[start], start + 1
        bound = set(bound_by(first) if not isinstance(first, For) and binds(first) else ())
        for position in range(end, len(stmts)) if bound else ():
            if bound & free_variables(stmts[position]):
                end = position + 1
                bound.update(*map(bound_by, stmts[start:end]))
        yield stmts[start:end]
        start = end


def in_order(variables: Iterable[Var]) -> list[Var]:
    """A set of variables in an order that is the same in every process."""
    return sorted(variables, key=lambda var: var.serial)


def rebuild(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """`expr` with each child changed, and folded if any did change."""
    children = expr.children
    changed = list(map(change, children))
    return expr if all(map(operator.is_, changed, children)) else refold(expr, changed)


def rewriter(rule: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    """A function that applies `rule` once to each distinct subexpression, children first."""
    done: dict[Expr, Expr] = {}

    def visit(expr: Expr) -> Expr:
        result = done.get(expr)
        if result is None:
            result = done[expr] = rule(rebuild(expr, visit))
        return result

    return visit


def rewrite_stmts(stmt: Stmt, rule: Callable[[Stmt], Stmt]) -> Stmt:
    """Applies `rule` to each statement, inner ones first."""
    return rule(map_inner_stmts(stmt, lambda inner: rewrite_stmts(inner, rule)))


def map_exprs(node: Node, change: Callable[[Expr], Expr]) -> Node:
    """Applies `change` to each whole expression."""
    if isinstance(node, Expr):
        return change(node)  # type: ignore[return-value]
    return rewrite_stmts(node, lambda stmt: map_own_exprs(stmt, change))


def rewrite_exprs(node: Node, rule: Callable[[Expr], Expr]) -> Node:
    return map_exprs(node, rewriter(rule))


def substitute(node: Node, values: Mapping[Var, Expr]) -> Node:
    """Replaces all the variables at once."""
    done: dict[Expr, Expr] = dict(values.items())
    replaced = frozenset(values)

    def visit(expr: Expr) -> Expr:
        if replaced.isdisjoint(expr.variables):
            return expr
        result = done.get(expr)
        if result is None:
            result = done[expr] = rebuild(expr, visit)
        return result

    return map_exprs(node, visit)


def rewrite_accesses(node: Node, move: Callable[[Buffer, tuple[Expr, ...]], tuple[Buffer, tuple[Expr, ...]]]) -> Node:
    """Redirects each load, store and atomic to the buffer and indices that `move` gives for it."""
    redirect = rewriter(lambda expr: Load(*move(expr.buffer, expr.indices)) if isinstance(expr, Load) else expr)
    if isinstance(node, Expr):
        return redirect(node)  # type: ignore[return-value]
    moved = map_exprs(node, redirect)

    def retarget(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Store | Atomic):
            return stmt
        buffer, indices = move(stmt.buffer, stmt.indices)
        return replace(stmt, buffer=buffer, indices=indices)

    return rewrite_stmts(moved, retarget)


def use_copy(stmt: Stmt, copies: Mapping[Buffer, Buffer], which: Expr) -> Stmt:
    """Redirects the accesses of each buffer to one copy in its `Buffer.repeated` form."""

    def move(buffer: Buffer, indices: tuple[Expr, ...]) -> tuple[Buffer, tuple[Expr, ...]]:
        if buffer not in copies:
            return buffer, indices
        if len(indices) == len(buffer.shape):
            return copies[buffer], (which, *indices)
        return copies[buffer], (offset_by(indices[0], which * buffer.size),)

    return rewrite_accesses(stmt, move)


def refresh(stmt: Stmt) -> Stmt:
    """A copy that binds variables of its own. A variable is bound once, so a pass that repeats code needs this."""
    fresh = {var: var.fresh() for inner in walk_stmts(stmt) for var in bound_by(inner)}

    def rebind(inner: Stmt) -> Stmt:
        match inner:
            case Let(var) | Shuffle(var) | Subgroup(var) | For(var) | Atomic(var) if var in fresh:
                return replace(inner, var=fresh[var])
            case AllReduce(results):
                return replace(inner, results=tuple(fresh[var] for var in results))
        return inner

    return rewrite_stmts(substitute(stmt, fresh), rebind) if fresh else stmt


def combine(reducer: Reducer, left: Sequence[Expr], right: Sequence[Expr]) -> tuple[Expr, ...]:
    operands = dict(zip((*reducer.left, *reducer.right), (*left, *right), strict=True))
    return tuple(substitute(result, operands) for result in reducer.results)


def kernels_of(func: PrimFunc) -> list[Kernel]:
    return list(dict.fromkeys(stmt.kernel for stmt in walk_stmts(func.body) if isinstance(stmt, Launch)))


def map_kernels(func: PrimFunc, change: Callable[[Kernel], Kernel]) -> PrimFunc:
    changed = {kernel: change(kernel) for kernel in kernels_of(func)}
    body = rewrite_stmts(func.body, lambda stmt: Launch(changed[stmt.kernel]) if isinstance(stmt, Launch) else stmt)
    return replace(func, body=body)
