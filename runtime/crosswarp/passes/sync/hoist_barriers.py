"""Hoist barriers and allreduces out of guards that differ between threads.

Every thread must reach them, so a guard may cover loads and stores only:

    if i < n: {a; sync; b}          ->    if i < n: {a}; sync; if i < n: {b}
    if i < n: {s = allreduce(v)}    ->    s = allreduce(v, where=i < n)
    if c: {a} else: {sync; b}       ->    if c: {a}; sync; if not c: {b}
    for k in range(tx): {a; sync}   ->    for k in range(63): {if k < tx: {a}; sync}
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

from crosswarp.errors import ScheduleError
from crosswarp.passes.context import Context
from crosswarp.passes.sync.lifetimes import Fresh
from crosswarp.passes.sync.threads import collectives, is_grid_barrier
from crosswarp.passes.sync.uniformity import Uniformity, loop_facts
from crosswarp.tir.construct import const, if_then_else
from crosswarp.tir.expr import TRUE, Expr, Var
from crosswarp.tir.stmt import (
    AllReduce,
    Barrier,
    For,
    If,
    Kernel,
    Let,
    LoopKind,
    Pragma,
    Shuffle,
    Stmt,
    guard,
    seq,
    statements,
)
from crosswarp.tir.visit import free_variables


def hoist_barriers(kernel: Kernel, context: Context) -> Kernel:
    return replace(kernel, body=guard_all_but_collectives(kernel))


def guard_all_but_collectives(
    kernel: Kernel, active: Expr = TRUE, is_safe: Callable[[Expr], bool] = lambda expr: False
) -> Stmt:
    """The body, run where `active` holds. `is_safe` picks loads that the other threads may make too."""
    if active is TRUE and not collectives(kernel.body):
        return kernel.body
    return _Hoister(kernel, active, is_safe).scope(kernel.body, active)


class _Hoister:
    def __init__(self, kernel: Kernel, active: Expr, is_safe: Callable[[Expr], bool]) -> None:
        self._name = kernel.name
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
        escaping = [i for i, stmt in enumerate(run, 1) if isinstance(stmt, Let) and stmt.var in used_later]
        end = max(escaping, default=0)
        result: list[Stmt] = []
        for stmt in run[:end]:
            if isinstance(stmt, Let):
                result.append(self._let(stmt.var, stmt.value, active))
            else:
                result.append(stmt if isinstance(stmt, Fresh) else guard(active, stmt))
        return [*result, guard(active, seq(run[end:]))]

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
        assert isinstance(stmt, Barrier)
        return stmt

    def _longest(self, loop: For, uniformity: Uniformity) -> Expr:
        bound = uniformity.bound(loop.extent, self._loops[loop.var][1])
        if bound is None:
            raise ScheduleError(
                f"in kernel `{self._name}`, loop `{loop.var}` needs a barrier, but its extent `{loop.extent}` may "
                "differ between threads and has no known bound. Loop up to a bound that all threads share, and put "
                "a guard around the loads and stores."
            )
        return bound
