"""Run the threads of a block one after another, where the language has none.

A barrier ends the loop over the threads, and what a thread keeps across it gets a slot for each thread:

    x = a[tx]; sync; b[tx] = x    ->    for tx in range(64): {x[tx] = a[tx]}
                                        for tx in range(64): {b[tx] = x[tx]}

A while loop with an atomic in it may wait for another thread, so the threads take its turns in step.
"""

from dataclasses import replace

from crosswarp.passes.context import Context
from crosswarp.passes.flatten import flat_index
from crosswarp.passes.sync.hoist_barriers import guard_all_but_collectives
from crosswarp.passes.sync.regions import confine_variables, map_regions, outliving
from crosswarp.passes.sync.threads import thread_axes, thread_count, thread_number
from crosswarp.passes.sync.uniformity import Uniformity, loops_out_of_step
from crosswarp.tir.atomics import atomics
from crosswarp.tir.buffer import LOCAL, Buffer
from crosswarp.tir.construct import const
from crosswarp.tir.expr import THREAD_IDX, ZERO, Expr, Index, Var
from crosswarp.tir.stmt import NOTHING, Barrier, For, Kernel, Stmt, While, seq
from crosswarp.tir.visit import map_inner_stmts, rewrite_accesses, rewrite_stmts, substitute


def _is_barrier(stmt: Stmt) -> bool:
    return isinstance(stmt, Barrier)


def threads_to_loops(kernel: Kernel, context: Context) -> Kernel:
    if context.language.has_threads:
        return kernel
    if thread_count(kernel) == 1:
        body = rewrite_stmts(kernel.body, lambda stmt: NOTHING if _is_barrier(stmt) else stmt)
    else:
        kernel = _with_slots(confine_variables(_waiting_in_step(kernel), _is_barrier))
        body = map_regions(kernel.body, _is_barrier, lambda region: _in_loops(region, kernel))
    # What is left of the thread ids is in loops and branches around barriers, on which all threads agree.
    return replace(kernel, body=substitute(body, dict.fromkeys(THREAD_IDX, ZERO)), block=(1, 1, 1))


def _waiting_in_step(kernel: Kernel) -> Kernel:
    if not atomics(kernel.body):
        return kernel
    out_of_step = loops_out_of_step(kernel, Uniformity(kernel))

    def visit(stmt: Stmt) -> Stmt:
        if isinstance(stmt, For) and stmt.var in out_of_step:
            return stmt
        stmt = map_inner_stmts(stmt, visit)
        if isinstance(stmt, While) and atomics(stmt):
            return While(stmt.condition, seq([Barrier("shared"), stmt.body]))
        return stmt

    return guard_all_but_collectives(replace(kernel, body=visit(kernel.body)))


def _with_slots(kernel: Kernel) -> Kernel:
    slots = {
        buffer: replace(buffer, shape=(const(thread_count(kernel)), buffer.size))
        for buffer in outliving(kernel, _is_barrier)
        if buffer.scope == LOCAL
    }

    def move(buffer: Buffer, at: tuple[Expr, ...]) -> tuple[Buffer, tuple[Expr, ...]]:
        return (slots[buffer], (thread_number(kernel), flat_index(buffer, at))) if buffer in slots else (buffer, at)

    allocations = tuple(slots.get(buffer, buffer) for buffer in kernel.allocations)
    return replace(kernel, body=rewrite_accesses(kernel.body, move), allocations=allocations)


def _in_loops(region: Stmt, kernel: Kernel) -> Stmt:
    counters: dict[Var, Var] = {axis: Index(f"t{axis.name[-1]}") for axis in thread_axes(kernel)}
    region = substitute(region, counters)
    for axis, extent in thread_axes(kernel).items():
        region = For(counters[axis], const(extent), region)
    return region
