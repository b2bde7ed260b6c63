"""Have all of a block run each loop that orders memory, for lavapipe.

lavapipe 22.3 runs a fence, and an atomic that has an order, as a barrier, and gives up the block when one subgroup
ends. So every subgroup must meet equally many. It runs both arms of a branch, so only a loop can upset the count:

    while c: {fence}    ->    while c: {sync; fence}

`hoist_barriers` then keeps all threads in the loop. An atomic that may later become a loop leaves its order outside.
"""

from collections.abc import Iterator
from dataclasses import replace

from crosswarp.passes.context import Context
from crosswarp.passes.sync.choose_atomics import between_fences
from crosswarp.passes.sync.threads import thread_count
from crosswarp.passes.sync.uniformity import Uniformity, loops_out_of_step
from crosswarp.tir.atomics import orderings
from crosswarp.tir.buffer import LOCAL, Buffer
from crosswarp.tir.construct import const
from crosswarp.tir.expr import ONE, ZERO, Load, Var
from crosswarp.tir.stmt import Atomic, Barrier, For, If, Kernel, Let, Stmt, Store, While, seq
from crosswarp.tir.visit import inner_stmts, map_inner_stmts, own_exprs, rewrite_stmts


def fences_in_step(kernel: Kernel, context: Context) -> Kernel:
    if not orderings(kernel.body) or thread_count(kernel) == 1 or context.capabilities["sound_fences"]:
        return kernel
    kernel = replace(kernel, body=rewrite_stmts(kernel.body, _order_outside))
    uniformity = Uniformity(kernel)
    ragged, unbounded = set(_ragged_loops(kernel.body, uniformity)), loops_out_of_step(kernel, uniformity)
    counters: list[Buffer] = []

    def in_step(stmt: Stmt) -> Stmt:
        result = map_inner_stmts(stmt, in_step)
        if stmt not in ragged:
            return result
        assert isinstance(result, For | While)
        body = seq([Barrier("shared"), result.body])
        if isinstance(result, While) or not (result.var in unbounded or result.extent.reads_memory):
            return replace(result, body=body)
        # With no known bound, only a while loop can be kept in step.
        counters.append(counter := Buffer(f"{result.var.name}_next", result.var.dtype, (ONE,), LOCAL))
        end, position = Let(Var("end", result.var.dtype), result.extent), Load(counter, (ZERO,))
        turn = seq([Let(result.var, position), Store(counter, (ZERO,), position + 1), body])
        return seq([end, Store(counter, (ZERO,), const(0, counter.dtype)), While(position < end.var, turn)])

    body = in_step(kernel.body)
    return replace(kernel, body=body, allocations=(*kernel.allocations, *counters))


def orders_in_ragged_loops(kernel: Kernel) -> bool:
    return bool(orderings(kernel.body)) and any(True for _ in _ragged_loops(kernel.body, Uniformity(kernel)))


def _order_outside(stmt: Stmt) -> Stmt:
    if isinstance(stmt, Atomic) and stmt.var.dtype.is_float and stmt.op in ("add", "min", "max"):
        return between_fences(stmt, stmt)
    return stmt


def _ragged_loops(stmt: Stmt, uniformity: Uniformity, divergent: bool = False) -> Iterator[Stmt]:
    """Those that order memory, and that some threads of a block may run for longer than others."""
    if isinstance(stmt, If | For | While):
        divergent = divergent or any(map(uniformity.varies, own_exprs(stmt)))
    if isinstance(stmt, For | While) and divergent and orderings(stmt):
        yield stmt
    for inner in inner_stmts(stmt):
        yield from _ragged_loops(inner, uniformity, divergent)
