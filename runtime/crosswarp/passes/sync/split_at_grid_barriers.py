"""Do without grid barriers on a device that has none, by ending the kernel at each.

Blocks that spin on a flag hang wherever they do not all run at once, but a launch sees all that earlier ones wrote:

    launch:                                 for t in range(n):
        w = weights[i]                ->        launch: {w = weights[i]; step(t, w)}
        for t in range(n):
            grid sync; step(t, w)

Shared and local memory ends with a launch. What was only fetched from unchanging memory is fetched again; the rest of
what outlives a barrier moves to global memory.

A grid of more blocks than can run at once is split too. Where sizes decide that, the plan holds both forms.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from crosswarp.passes.context import Context
from crosswarp.passes.flatten import flat_index
from crosswarp.passes.sync.choose_atomics import choose_atomics
from crosswarp.passes.sync.lifetimes import Fresh
from crosswarp.passes.sync.regions import confine_variables, holds_cut, map_regions, outliving
from crosswarp.passes.sync.threads import (
    block_axes,
    collectives,
    is_grid_barrier,
    linear,
    thread_count,
    thread_number,
)
from crosswarp.tir.accesses import buffers_read, buffers_used, buffers_written
from crosswarp.tir.bounds import Facts
from crosswarp.tir.buffer import GLOBAL, LOCAL, SHARED, Buffer
from crosswarp.tir.construct import const
from crosswarp.tir.expr import BLOCK_IDX, FALSE, ONE, THREAD_IDX, TRUE, Builtin, Expr
from crosswarp.tir.simplify import simplify
from crosswarp.tir.stmt import NOTHING, Allocate, Barrier, For, If, Kernel, Launch, PrimFunc, Stmt, seq, statements
from crosswarp.tir.visit import (
    free_variables,
    in_order,
    refresh,
    rewrite_accesses,
    rewrite_stmts,
    walk_stmts,
)


def split_at_grid_barriers(func: PrimFunc, context: Context) -> PrimFunc:
    def split(stmt: Stmt) -> Stmt:
        if not (isinstance(stmt, Launch) and holds_cut(stmt.kernel.body, is_grid_barrier)):
            return stmt
        blocks = math.prod((extent.astype("int64") for extent in stmt.kernel.grid), start=ONE)
        fits = simplify(blocks <= limits.max_resident_blocks, Facts(stmt.kernel.sizes)) & limits.grid_barrier
        if fits is TRUE:
            return stmt
        parts = _split(stmt.kernel, context)
        return parts if fits is FALSE else If(fits, stmt, parts)

    limits = context.capabilities
    return replace(func, body=rewrite_stmts(func.body, split))


def _split(kernel: Kernel, context: Context) -> Stmt:
    kernel = confine_variables(kernel, is_grid_barrier)
    state = outliving(kernel, is_grid_barrier)
    fetches = {buffer: fetch for buffer in state if (fetch := _fetch(buffer, kernel))}
    moved = {buffer: _in_global_memory(buffer, kernel) for buffer in state if buffer not in fetches}

    def move(buffer: Buffer, at: tuple[Expr, ...]) -> tuple[Buffer, tuple[Expr, ...]]:
        if buffer not in moved:
            return buffer, at
        owner = [thread_number(kernel)] if buffer.scope == LOCAL else []
        return moved[buffer], (linear(block_axes(kernel).items()), *owner, flat_index(buffer, at))

    names = (f"{kernel.name}_{number}" for number in itertools.count())
    counters = {stmt.var for stmt in walk_stmts(kernel.body) if isinstance(stmt, For)}
    by_hand = not context.options.insert_barriers

    def launch(region: Stmt) -> Stmt:
        if all(buffer.scope != GLOBAL and buffer not in moved for buffer in buffers_written(region)):
            return NOTHING
        needed = [buffer for buffer in buffers_used(region) if buffer in fetches]
        wait = [Barrier("shared")] if by_hand and any(buffer.scope == SHARED for buffer in needed) else []
        body = rewrite_accesses(seq([*(refresh(seq(fetches[buffer])) for buffer in needed), *wait, region]), move)
        if by_hand and any(buffer.scope == SHARED for buffer in moved):
            body = rewrite_stmts(body, lambda s: replace(s, fences_global=True) if isinstance(s, Barrier) else s)
        used = set(buffers_used(body))
        buffers = tuple(buffer for buffer in (*kernel.buffers, *moved.values()) if buffer in used)
        allocations = tuple(buffer for buffer in kernel.allocations if buffer in used)
        extents = (*kernel.grid, *(extent for buffer in (*buffers, *allocations) for extent in buffer.shape))
        variables = free_variables(body).union(*(extent.variables for extent in extents))
        scalars = tuple(var for var in in_order(variables) if not isinstance(var, Builtin))
        sizes = (kernel.sizes | counters).intersection(scalars)
        part = replace(kernel, buffers=buffers, scalars=scalars, allocations=allocations, body=body, sizes=sizes)
        # An atomic that has moved keeps the scope of its block, which not every device has for global memory.
        return Launch(choose_atomics(replace(part, name=next(names)), context))

    fetching = {stmt for fetch in fetches.values() for stmt in fetch}
    rest = [s for s in statements(kernel.body) if not (s.buffer in fetches if isinstance(s, Fresh) else s in fetching)]
    plan = map_regions(seq(rest), is_grid_barrier, launch)
    for buffer in moved.values():
        plan = Allocate(buffer, plan)
    return plan


def _fetch(buffer: Buffer, kernel: Kernel) -> Sequence[Stmt]:
    """The statements that fill the buffer before it is first read, if they would do the same at any later time."""
    written = buffers_written(kernel.body)
    known = {*kernel.scalars, *BLOCK_IDX, *THREAD_IDX}
    fetch: list[Stmt] = []
    read = False
    for stmt in statements(kernel.body):
        targets, sources = buffers_written(stmt), buffers_read(stmt)
        if buffer in targets:
            repeatable = targets == {buffer} and sources.isdisjoint(written) and free_variables(stmt) <= known
            if read or not repeatable or collectives(stmt):
                return []
            fetch.append(stmt)
        read = read or buffer in sources
    return [Fresh(buffer), *fetch] if fetch else []


class _Moved(Buffer):
    """What was shared or local, and so is still one block's own."""

    @property
    def joins_blocks(self) -> bool:
        return False


def _in_global_memory(buffer: Buffer, kernel: Kernel) -> Buffer:
    owners = [const(thread_count(kernel))] if buffer.scope == LOCAL else []
    return _Moved(buffer.name, buffer.dtype, (math.prod(kernel.grid, start=ONE), *owners, buffer.size))
