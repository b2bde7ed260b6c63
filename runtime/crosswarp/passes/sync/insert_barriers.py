"""Put a barrier wherever two threads may touch one element and one of them writes it.

    for k in range(n):                  for k in range(n):
        tile[tx] = a[k, tx]       ->        sync; tile[tx] = a[k, tx]
        s[0] += tile[63 - tx]               sync; s[0] += tile[63 - tx]

A barrier is left out only on proof that the accesses never meet, or meet in one thread. Barriers that are already
there count, and each new one that the others make needless is taken out again. Where threads of a block exchange
through global memory, a barrier fences that too; where blocks do, it is a grid barrier.

A kernel that acquires or releases for the device orders its blocks itself, and gets no grid barrier. In one that does
so at any scope, every barrier fences global memory, so that one thread can publish or take in its whole block's data.
"""

from dataclasses import replace

from crosswarp.passes.context import Context
from crosswarp.passes.sync.allreduce import Scratch
from crosswarp.passes.sync.hazards import ORDERED, Hazards
from crosswarp.passes.sync.hoist_barriers import guard_all_but_collectives
from crosswarp.passes.sync.overlap import Reach
from crosswarp.passes.sync.threads import block_axes, thread_count
from crosswarp.tir.atomics import orderings
from crosswarp.tir.buffer import GLOBAL, LOCAL, Buffer
from crosswarp.tir.stmt import NOTHING, Barrier, Kernel, Pragma, Seq, Stmt, seq
from crosswarp.tir.visit import rewrite_stmts, walk_stmts


def insert_grid_barriers(kernel: Kernel, context: Context) -> Kernel:
    if not context.options.insert_barriers or not block_axes(kernel):
        return kernel
    if any(stmt.scope == "device" for stmt in orderings(kernel.body)):
        return kernel
    hazards = Hazards(kernel, Reach.GRID, 1, lambda buffer: buffer.scope == GLOBAL)
    kernel, added = _insert(kernel, hazards)
    body = kernel.body
    for barrier in added:
        # The earlier it stands, the less of what a block has fetched must outlive it.
        while (earlier := _one_step_earlier(body, barrier)) is not None and not hazards.resolve(earlier)[1]:
            body = earlier
    return replace(kernel, body=body)


def insert_barriers(kernel: Kernel, context: Context) -> Kernel:
    def watched(buffer: Buffer) -> bool:
        # The memory of an allreduce is ours, so the user who places all barriers cannot be asked to guard it.
        return buffer.scope != LOCAL if context.options.insert_barriers else isinstance(buffer, Scratch)

    body = kernel.body
    if thread_count(kernel) > 1:
        waits_for_warps = any(isinstance(stmt, Barrier) and stmt.scope == "warp" for stmt in walk_stmts(body))
        hazards = Hazards(kernel, Reach.BLOCK, context.capabilities.thread_warp_size if waits_for_warps else 1, watched)
        kernel = _insert(kernel, hazards)[0]
        body = _fence(kernel.body, hazards)
    return replace(
        kernel, body=rewrite_stmts(body, lambda s: s.body if isinstance(s, Pragma) and s.key == ORDERED else s)
    )


def _insert(kernel: Kernel, hazards: Hazards) -> tuple[Kernel, list[Barrier]]:
    body, added = hazards.resolve(kernel.body) if hazards.buffers else (kernel.body, [])
    if not added:
        return kernel, []
    kernel = guard_all_but_collectives(replace(kernel, body=body))
    hazards.follow(kernel)
    body, kept = kernel.body, []
    for barrier in added:
        without = _replaced(body, barrier, NOTHING)
        if hazards.resolve(without)[1]:
            kept.append(barrier)
        else:
            body = without
    return replace(kernel, body=body), kept


def _fence(body: Stmt, hazards: Hazards) -> Stmt:
    """Makes as few barriers as will do fence global memory."""
    plain = [s for s in walk_stmts(body) if isinstance(s, Barrier) and s.scope != "global" and not s.fences_global]
    is_ordered = bool(plain and orderings(body))
    if not plain or not (is_ordered or hazards.resolve(body, only_fenced=True)[1]):
        return body
    fenced: dict[Stmt, Stmt] = {barrier: replace(barrier, fences_global=True) for barrier in plain}
    body = rewrite_stmts(body, lambda stmt: fenced.get(stmt, stmt))
    for barrier, stronger in () if is_ordered else fenced.items():
        weaker = _replaced(body, stronger, barrier)
        if not hazards.resolve(weaker, only_fenced=True)[1]:
            body = weaker
    return body


def _replaced(body: Stmt, old: Stmt, new: Stmt) -> Stmt:
    return rewrite_stmts(body, lambda stmt: new if stmt is old else stmt)


def _one_step_earlier(body: Stmt, barrier: Barrier) -> Stmt | None:
    moved = False

    def swap(stmt: Stmt) -> Stmt:
        nonlocal moved
        if not isinstance(stmt, Seq) or barrier not in stmt.stmts[1:]:
            return stmt
        moved, stmts, at = True, stmt.stmts, stmt.stmts.index(barrier)
        return seq([*stmts[: at - 1], barrier, stmts[at - 1], *stmts[at + 1 :]])

    swapped = rewrite_stmts(body, swap)
    return swapped if moved else None
