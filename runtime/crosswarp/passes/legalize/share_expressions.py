"""Name what is used twice. An expression is a graph, and printed as a tree it can grow exponentially.

A name is bound where its value was first needed, and serves until a store, a barrier or a fence may change it. An arm
of `if_then_else` that needs names of its own becomes a branch; cheap arms that cannot fault become a `select`.

t[0] = A[i] * A[i]    ->    A_value = A[i]
t[1] = exp(A[i])            t[0] = A_value * A_value
                            t[1] = exp(A_value)
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from crosswarp.passes.context import Context
from crosswarp.passes.legalize.accesses import Memory, memory_of
from crosswarp.tir.accesses import writes
from crosswarp.tir.buffer import LOCAL, Buffer
from crosswarp.tir.construct import const, select
from crosswarp.tir.dtype import INT32
from crosswarp.tir.expr import ONE, ZERO, Binary, Call, Expr, IfThenElse, Index, Load, Ramp, Var
from crosswarp.tir.polynomial import is_index
from crosswarp.tir.stmt import (
    Atomic,
    Barrier,
    Fence,
    For,
    If,
    Instruction,
    Kernel,
    Let,
    Stmt,
    Store,
    While,
    seq,
    statements,
)
from crosswarp.tir.visit import inner_stmts, map_inner_stmts, map_own_exprs, own_exprs, refresh, walk_stmts

# In printed nodes.
_LONGEST_REPEATED_INDEX = 9
_LONGEST_REPEATED_VALUE = 2
_LONGEST_EXPRESSION = 48
_LONGEST_SELECTED_ARM = 8


def share_expressions(kernel: Kernel, context: Context) -> Kernel:
    return name_values(kernel, lambda _: False)


def name_values(kernel: Kernel, always: Callable[[Expr], bool]) -> Kernel:
    """Also names what `always` picks, however often it is used."""
    counter = _Counter()
    steps = counter.block(kernel.body)
    writer = _Writer(always)
    body = writer.block(steps)
    return replace(kernel, body=body, allocations=(*kernel.allocations, *writer.results))


@dataclass(eq=False)
class _Scope:
    """A block of statements, or an arm of an `if_then_else`."""

    values: list[_Value] = field(default_factory=list)
    output: list[Stmt] = field(default_factory=list)
    steps: list[_Step] = field(default_factory=list)


@dataclass(eq=False)
class _Value:
    """An expression, for as long as the memory that it reads stays the same."""

    expr: Expr
    operands: list[_Value]
    home: _Scope
    arms: tuple[_Scope, ...] = ()
    reads: frozenset[Memory] = frozenset()
    uses: int = 1
    written: Expr | None = None
    size: int = 1
    loads: bool = False
    """Whether printing it once more would read shared or global memory once more."""


@dataclass(eq=False)
class _Step:
    stmt: Stmt
    values: list[_Value]
    inner: list[_Scope]


@dataclass(eq=False)
class _Place:
    """The expressions of one statement or one arm."""

    scope: _Scope
    roots: tuple[Expr, ...]
    certain: set[Expr] | None = None


class _Counter:
    """Finds the values of a kernel, and counts their uses."""

    def __init__(self) -> None:
        self._live: dict[Expr, _Value] = {}
        self._readers: dict[Memory, list[_Value]] = defaultdict(list)
        self._open: list[_Place] = []  # The current statement, then the arms entered within it.
        self._in_both_arms: dict[Expr, set[Expr]] = {}

    def block(self, body: Stmt) -> _Scope:
        scope = _Scope()
        for stmt in statements(body):
            if isinstance(stmt, While):
                scope.steps.append(self._while(stmt))
                continue
            # A window's start only names a place, so it must stay as it is.
            values = self._evaluate(scope, () if isinstance(stmt, Instruction) else own_exprs(stmt))
            # What a loop changes is also changed before all but its first iteration.
            for effect in walk_stmts(stmt) if isinstance(stmt, For) else (stmt,):
                self._apply(effect)
            scope.steps.append(_Step(stmt, values, [self.block(inner) for inner in inner_stmts(stmt)]))
        self._forget(scope.values)
        return scope

    def _while(self, loop: While) -> _Step:
        """Its condition is a scope of its own, which also runs after each turn."""
        for effect in walk_stmts(loop):
            self._apply(effect)
        test = _Scope()
        values = self._evaluate(test, (loop.condition,))
        self._forget(test.values)
        return _Step(loop, values, [test, self.block(loop.body)])

    def _evaluate(self, scope: _Scope, roots: tuple[Expr, ...]) -> list[_Value]:
        self._open.append(_Place(scope, roots))
        values = [self._use(root) for root in roots]
        self._open.pop()
        return values

    def _apply(self, stmt: Stmt) -> None:
        for write in () if inner_stmts(stmt) else writes(stmt):
            self._forget(self._readers.pop(memory_of(write.buffer), ()))
        if isinstance(stmt, Barrier | Fence | Atomic):
            for memory in [memory for memory in self._readers if isinstance(memory, str) or memory.scope != LOCAL]:
                self._forget(self._readers.pop(memory))

    def _forget(self, values: Iterable[_Value]) -> None:
        for value in values:
            if self._live.get(value.expr) is value:
                del self._live[value.expr]

    def _use(self, expr: Expr) -> _Value:
        value = self._live.get(expr)
        if value is not None:
            value.uses += 1
            return value
        # What an outer scope is sure to evaluate belongs to it, even if an arm comes to it first.
        opened = self._open
        depth = next((n for n, outer in enumerate(opened[:-1], 1) if expr in self._certain(outer)), len(opened))
        self._open, home = opened[:depth], opened[depth - 1].scope
        if isinstance(expr, IfThenElse):
            operands, arms = [self._use(expr.condition)], (_Scope(), _Scope())
            for arm, root in zip(arms, (expr.then, expr.otherwise), strict=True):
                operands += self._evaluate(arm, (root,))
                self._forget(arm.values)
            value = _Value(expr, operands, home, arms)
        else:
            value = _Value(expr, [self._use(child) for child in expr.children], home)
        self._open = opened
        if expr.reads_memory:
            own = [memory_of(expr.buffer)] if isinstance(expr, Load) else []
            value.reads = frozenset(own).union(*(operand.reads for operand in value.operands))
            for memory in value.reads:
                self._readers[memory].append(value)
        home.values.append(value)
        self._live[expr] = value
        return value

    def _certain(self, place: _Place) -> set[Expr]:
        if place.certain is None:
            place.certain = self._always_evaluated(place.roots)
        return place.certain

    def _always_evaluated(self, roots: Iterable[Expr]) -> set[Expr]:
        found: set[Expr] = set()
        pending = list(roots)
        while pending:
            expr = pending.pop()
            if expr in found:
                continue
            found.add(expr)
            if isinstance(expr, IfThenElse):
                if expr not in self._in_both_arms:
                    then, otherwise = self._always_evaluated([expr.then]), self._always_evaluated([expr.otherwise])
                    self._in_both_arms[expr] = then & otherwise
                pending += [expr.condition, *self._in_both_arms[expr]]
            else:
                pending += expr.children
        return found


class _Writer:
    """Writes the statements again, with names for the values that are worth one."""

    def __init__(self, always: Callable[[Expr], bool]) -> None:
        self._always = always
        self.results: list[Buffer] = []
        """Where branches leave their values."""

    def block(self, scope: _Scope) -> Stmt:
        for step in scope.steps:
            self._step(step, scope)
        return seq(scope.output)

    def _step(self, step: _Step, scope: _Scope) -> None:
        if isinstance(step.stmt, Let) and step.values[0].written is None:
            self._write(step.values[0], step.stmt.var)
            return
        if isinstance(step.stmt, While):
            scope.output.append(self._while(self._write(step.values[0]), *step.inner))
            return
        exprs, blocks = iter([self._write(value) for value in step.values]), iter(step.inner)
        stmt = map_own_exprs(step.stmt, lambda _: next(exprs)) if step.values else step.stmt
        scope.output.append(map_inner_stmts(stmt, lambda _: self.block(next(blocks))))

    def _while(self, condition: Expr, test: _Scope, body: _Scope) -> Stmt:
        if not test.output:
            return While(condition, self.block(body))
        self.results.append(going := Buffer("going", INT32, (ONE,), LOCAL))
        decide = seq([*test.output, Store(going, (ZERO,), select(condition, ONE, ZERO))])
        return seq([decide, While(Load(going, (ZERO,)).not_equal(0), seq([self.block(body), refresh(decide)]))])

    def _write(self, value: _Value, name: Var | None = None) -> Expr:
        if value.written is not None:
            return value.written
        expr, operands = value.expr, [self._write(operand) for operand in value.operands]
        value.size = 1 + sum(operand.size for operand in value.operands)
        value.loads = (isinstance(expr, Load) and expr.buffer.scope != LOCAL) or any(x.loads for x in value.operands)
        if any(arm.output for arm in value.arms):
            written = self._branch(value, *operands)
        elif value.arms and all(_is_cheap_and_safe(arm) for arm in value.operands[1:]) and expr.dtype.lanes == 1:
            written = select(*operands)
        else:
            same = all(new is old for new, old in zip(operands, expr.children, strict=True))
            written = expr if same else expr.with_children(operands)
        if name is None and (self._always(expr) or _deserves_name(value)):
            name = Index("index", expr.dtype) if is_index(expr) else Var(_hint(expr), expr.dtype)
        if name is not None:
            value.home.output.append(Let(name, written))
            if operands:
                written, value.size, value.loads = name, 1, False
        value.written = written
        return written

    def _branch(self, value: _Value, condition: Expr, *outcomes: Expr) -> Expr:
        dtype = value.expr.dtype
        result = Buffer("chosen", INT32.with_lanes(dtype.lanes) if dtype.is_bool else dtype, (ONE,), LOCAL)
        self.results.append(result)
        if dtype.is_bool:
            outcomes = tuple(select(outcome, const(1), const(0)) for outcome in outcomes)
        arms = (seq([*arm.output, Store(result, (ZERO,), x)]) for arm, x in zip(value.arms, outcomes, strict=True))
        value.home.output.append(If(condition, *arms))
        value.size, value.loads = 2, False
        chosen = Load(result, (ZERO,))
        return chosen.not_equal(0) if dtype.is_bool else chosen


def _deserves_name(value: _Value) -> bool:
    expr = value.expr
    if isinstance(expr, Ramp):
        return False
    if value.size > _LONGEST_EXPRESSION:
        return True
    if value.uses == 1:
        return False
    if isinstance(expr, Call) and expr.name.startswith("native."):
        return True
    return value.loads or value.size > (_LONGEST_REPEATED_INDEX if is_index(expr) else _LONGEST_REPEATED_VALUE)


def _is_cheap_and_safe(value: _Value) -> bool:
    if value.size == 1:
        return True
    match value.expr:
        case Load() | Call() | Binary("truncdiv" | "truncmod" | "floordiv" | "floormod"):
            return False
    return value.size <= _LONGEST_SELECTED_ARM and all(map(_is_cheap_and_safe, value.operands))


def _hint(expr: Expr) -> str:
    match expr:
        case Load(buffer):
            return f"{buffer.name}_value"
        case Call(name):
            return f"{name.removeprefix('native.').strip('_')}_value"
    return "holds" if expr.dtype.is_bool else "value"
