"""Hoist barriers, allreduces and subgroup operations out of guards that differ between threads.

Every thread must reach them, so a guard may cover loads and stores only:

    if i < n: {a; sync; b}          ->    if i < n: {a}; sync; if i < n: {b}
    if i < n: {s = allreduce(v)}    ->    s = allreduce(v, where=i < n)
    if c: {a} else: {sync; b}       ->    if c: {a}; sync; if not c: {b}
    for k in range(tx): {a; sync}   ->    for k in range(63): {if k < tx: {a}; sync}
    while c: {a; sync}                ->    while c in any thread: {if c: {a}; sync}
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

from crosswarp.errors import ScheduleError
from crosswarp.passes.context import Context
from crosswarp.passes.sync.lifetimes import Fresh
from crosswarp.passes.sync.threads import collectives, is_grid_barrier, thread_number
from crosswarp.passes.sync.uniformity import Uniformity, loop_facts
from crosswarp.tir.buffer import LOCAL, SHARED, Buffer
from crosswarp.tir.construct import const, if_then_else, select
from crosswarp.tir.dtype import BOOL, INT32, DType
from crosswarp.tir.expr import ONE, TRUE, ZERO, Expr, Load, Var
from crosswarp.tir.stmt import (
    AllReduce,
    Atomic,
    Barrier,
    For,
    If,
    Kernel,
    Let,
    LoopKind,
    Pragma,
    Shuffle,
    Stmt,
    Store,
    Subgroup,
    While,
    guard,
    seq,
    statements,
)
from crosswarp.tir.subgroups import neutral
from crosswarp.tir.visit import free_variables


def hoist_barriers(kernel: Kernel, context: Context) -> Kernel:
    return guard_all_but_collectives(kernel)


def guard_all_but_collectives(
    kernel: Kernel, active: Expr = TRUE, is_safe: Callable[[Expr], bool] = lambda expr: False
) -> Kernel:
    """With its body run where `active` holds. `is_safe` picks loads that the other threads may make too."""
    if active is TRUE and not collectives(kernel.body):
        return kernel
    hoister = _Hoister(kernel, active, is_safe)
    body = hoister.scope(kernel.body, active)
    return replace(kernel, body=body, allocations=(*kernel.allocations, *hoister.cells))


class _Hoister:
    def __init__(self, kernel: Kernel, active: Expr, is_safe: Callable[[Expr], bool]) -> None:
        self.cells: list[Buffer] = []
        self._name, self._thread = kernel.name, thread_number(kernel)
        self._is_safe = is_safe
        self._loops = loop_facts(kernel)
        self._in_block = Uniformity(kernel)
        self._in_grid = Uniformity(kernel, across_blocks=True)
        for uniformity in (self._in_block, self._in_grid):
            uniformity.varying |= active.variables

    def scope(self, body: Stmt, active: Expr) -> Stmt:
        stmts = statements(body)
        result: list[Stmt] = []
        done = 0
        for together, group in groupby(stmts, key=lambda stmt: bool(collectives(stmt))):
            run = list(group)
            done += len(run)
            if together:
                result += [self._collective(stmt, active) for stmt in run]
            else:
                result += run if active is TRUE else self._guarded(run, active, free_variables(seq(stmts[done:])))
        return seq(result)

    def _guarded(self, run: Sequence[Stmt], active: Expr, used_later: frozenset[Var]) -> list[Stmt]:
        """What is bound for later statements stays outside the guard, which would end its scope."""
        escaping = [i for i, stmt in enumerate(run, 1) if isinstance(stmt, Let | Atomic) and stmt.var in used_later]
        end = max(escaping, default=0)
        result: list[Stmt] = []
        for stmt in run[:end]:
            if isinstance(stmt, Let):
                result.append(self._let(stmt.var, stmt.value, active))
            elif isinstance(stmt, Atomic) and stmt.op != "store":
                cell, old = self._cell(stmt.var.name, stmt.var.dtype, LOCAL), stmt.var.fresh()
                atomic = seq([replace(stmt, var=old), _assign(cell, old)])
                result += [_assign(cell, const(0, old.dtype)), guard(active, atomic), Let(stmt.var, cell)]
            else:
                result.append(stmt if isinstance(stmt, Fresh) else guard(active, stmt))
        return [*result, guard(active, seq(run[end:]))]

    def _cell(self, name: str, dtype: DType, scope: str) -> Load:
        self.cells.append(Buffer(name, dtype, (ONE,), scope))
        for uniformity in (self._in_block, self._in_grid) if scope == LOCAL else ():
            uniformity.varying.add(self.cells[-1])
        return Load(self.cells[-1], (ZERO,))

    def _only_where(self, active: Expr, value: Expr) -> Expr:
        if not value.reads_memory or self._is_safe(value):
            return value
        return if_then_else(active, value, const(0, value.dtype))

    def _let(self, var: Var, value: Expr, active: Expr) -> Let:
        value = self._only_where(active, value)
        for uniformity in (self._in_block, self._in_grid):
            if uniformity.varies(value):
                uniformity.varying.add(var)
        return Let(var, value)

    def _once(self, name: str, value: Expr, active: Expr) -> tuple[list[Stmt], Expr]:
        """The value as it is now, for guards that are evaluated after memory has changed."""
        if not value.reads_memory:
            return [], value
        var = Var(name, value.dtype)
        return [self._let(var, value, active)], var

    def _collective(self, stmt: Stmt, active: Expr) -> Stmt:
        uniformity = self._in_grid if any(map(is_grid_barrier, collectives(stmt))) else self._in_block
        match stmt:
            case AllReduce():
                return replace(stmt, predicate=active & self._only_where(active, stmt.predicate))
            case Shuffle(var, value, source):
                return Shuffle(var, self._only_where(active, value), if_then_else(active, source, 0))
            case Subgroup(operands=(value, *lanes)):
                offered = if_then_else(active, value, neutral(stmt))
                return replace(stmt, operands=(offered, *(self._only_where(active, lane) for lane in lanes)))
            case Pragma():
                return replace(stmt, body=self.scope(stmt.body, active))
            case If(condition, then, otherwise) if not uniformity.varies(self._only_where(active, condition)):
                return If(condition, self.scope(then, active), self.scope(otherwise, active))
            case If(condition, then, otherwise):
                lets, taken = self._once("taken", condition, active)
                arms = self.scope(then, active & taken), self.scope(otherwise, active & ~taken)
                return seq([*lets, *arms])
            case For(var, extent, body, kind):
                lets = []
                if uniformity.varies(self._only_where(active, extent)):
                    lets, own = self._once(f"{var.name}_extent", extent, active)
                    extent, active = self._longest(stmt, uniformity), active & (var < own)
                body = self.scope(body, active)
                return seq([*lets, For(var, extent, body, LoopKind.SERIAL if kind is LoopKind.VECTORIZED else kind)])
            case While(condition, body) if not uniformity.varies(self._only_where(active, condition)):
                return While(condition, self.scope(body, active))
            case While():
                return self._in_step(stmt, active)
        assert isinstance(stmt, Barrier)
        return stmt

    def _in_step(self, loop: While, active: Expr) -> Stmt:
        """All threads take as many turns as the slowest. One whose condition has failed does not test it again."""
        going, anyone = self._cell("going", INT32, LOCAL), self._cell("any_going", INT32, SHARED)

        def vote(voters: Expr) -> list[Stmt]:
            return [
                _assign(going, if_then_else(voters, select(loop.condition, ONE, ZERO), ZERO)),
                Barrier("shared"),
                guard(self._thread.equal(0), _assign(anyone, ZERO)),
                Barrier("shared"),
                guard(going.not_equal(0), Atomic(Var("voted"), "or", anyone.buffer, anyone.indices, (ONE,), "block")),
                Barrier("shared"),
            ]

        mine = Var("going", BOOL)
        turn = [self._let(mine, going.not_equal(0), TRUE), self.scope(loop.body, mine), *vote(mine)]
        return seq([*vote(active), While(anyone.not_equal(0), seq(turn))])

    def _longest(self, loop: For, uniformity: Uniformity) -> Expr:
        bound = uniformity.bound(loop.extent, self._loops[loop.var][1])
        if bound is None:
            raise ScheduleError(
                f"in kernel `{self._name}`, loop `{loop.var}` needs a barrier, but its extent `{loop.extent}` may "
                "differ between threads and has no known bound. Loop up to a bound that all threads share, and put "
                "a guard around the loads and stores."
            )
        return bound


def _assign(cell: Load, value: Expr) -> Store:
    return Store(cell.buffer, cell.indices, value)
