"""Fill the next iteration's copy of a buffer while this iteration's is read, so that the two can overlap.

for k in range(n):                  shared tile[2, 64]
    shared tile[64]                 fetch(tile[0], 0)
    fetch(tile, k)          ->      for k in range(n):
    use(tile)                           if k + 1 < n: fetch(tile[(k + 1) % 2], k + 1)
                                        use(tile[k % 2])
"""

from dataclasses import replace
from typing import cast

from crosswarp.errors import ScheduleError
from crosswarp.passes.context import Context
from crosswarp.tir.accesses import buffers_used, buffers_written
from crosswarp.tir.atomics import atomics, orderings
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.construct import const
from crosswarp.tir.expr import Expr
from crosswarp.tir.stmt import DOUBLE_BUFFER, Allocate, For, LoopKind, Pragma, PrimFunc, Stmt, While, guard, seq
from crosswarp.tir.visit import (
    map_inner_stmts,
    refresh,
    rewrite_stmts,
    substitute,
    use_copy,
    walk_stmts,
)


def double_buffer(func: PrimFunc, context: Context) -> PrimFunc:
    def visit(stmt: Stmt) -> Stmt:
        if isinstance(stmt, For) and (fills := _fills(stmt.body)):
            if stmt.kind not in (LoopKind.SERIAL, LoopKind.UNROLLED):
                raise ScheduleError(
                    f"stage `{_buffers(fills[0])[0].name}` is double-buffered in `{stmt.var.name}`, whose "
                    "iterations do not follow one another; compute it at a serial loop"
                )
            return _pipelined(stmt, fills)
        for fill in _fills(stmt.body) if isinstance(stmt, While) else ():
            raise ScheduleError(
                f"stage `{_buffers(fill)[0].name}` is double-buffered in a while loop, which may have no next turn"
            )
        return stmt

    body = rewrite_stmts(func.body, visit)
    for fill in _fills(body):
        raise ScheduleError(f"stage `{_buffers(fill)[0].name}` is double-buffered, but is in no loop")
    return replace(func, body=body)


def _fills(stmt: Stmt) -> list[Pragma]:
    return [inner for inner in walk_stmts(stmt) if isinstance(inner, Pragma) and inner.key == DOUBLE_BUFFER]


def _buffers(fill: Pragma) -> tuple[Buffer, ...]:
    return cast("tuple[Buffer, ...]", fill.value)


def _pipelined(loop: For, fills: list[Pragma]) -> Stmt:
    k = loop.var
    written = buffers_written(loop.body)
    for fill in fills:
        name, own = _buffers(fill)[0].name, buffers_written(fill)
        for source in (buffer for buffer in buffers_used(fill) if buffer in written - own):
            raise ScheduleError(
                f"stage `{name}` is double-buffered, so it runs an iteration of `{k.name}` early, "
                f"but it reads `{source.name}`, which that iteration computes"
            )
        if atomics(fill) or orderings(loop.body):
            raise ScheduleError(
                f"stage `{name}` is double-buffered, so it runs an iteration of `{k.name}` early, "
                "but an atomic or a fence in that loop must keep its place"
            )
        for inner in _fills(fill.body):
            raise ScheduleError(
                f"stages `{name}` and `{_buffers(inner)[0].name}` are both double-buffered in `{k.name}`"
            )
    copies = {buffer: buffer.repeated(const(2)) for fill in fills for buffer in _buffers(fill)}

    def fetch(fill: Pragma, iteration: Expr) -> Stmt:
        body = use_copy(substitute(fill.body, {k: iteration}), copies, iteration % 2)
        return guard(iteration < loop.extent, refresh(body))

    def advance(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Pragma) and stmt.key == DOUBLE_BUFFER:
            return fetch(stmt, k + 1)
        if isinstance(stmt, Allocate) and stmt.buffer in copies:
            return advance(stmt.body)
        return map_inner_stmts(stmt, advance)

    steady = replace(loop, body=use_copy(advance(loop.body), copies, k % 2))
    result = seq([*(fetch(fill, const(0, k.dtype)) for fill in fills), steady])
    for buffer in reversed(copies.values()):
        result = Allocate(buffer, result)
    return result
