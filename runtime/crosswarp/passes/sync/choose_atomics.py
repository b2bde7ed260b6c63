"""Order memory with fences, where an atomic cannot do it.

    atomic store(flag, 1, release)    ->    fence(release); atomic exchange(flag, 1)
    x = atomic load(flag, acquire)    ->    x = atomic compare_exchange(flag, 0, 0); fence(acquire)

A device without `ordered_atomics` has only relaxed updates, of the widest scope. And where the language orders only the
atomic's own kind of memory, a kernel that also writes the other kind needs fences, which name both.
"""

from dataclasses import replace

from crosswarp.passes.context import Context
from crosswarp.tir.accesses import buffers_written
from crosswarp.tir.atomics import acquires, is_plain, releases
from crosswarp.tir.buffer import GLOBAL, LOCAL
from crosswarp.tir.construct import const
from crosswarp.tir.stmt import Atomic, Fence, Kernel, MemoryOrder, Stmt, seq
from crosswarp.tir.visit import rewrite_stmts


def choose_atomics(kernel: Kernel, context: Context) -> Kernel:
    def choose(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Atomic) or is_plain(stmt):
            return stmt
        if not context.capabilities.ordered_atomics:
            return between_fences(stmt, _as_update(stmt))
        kinds = {buffer.scope for buffer in buffers_written(kernel.body)} - {LOCAL, stmt.buffer.scope}
        return between_fences(stmt, stmt) if kinds and context.language.orders_one_kind_of_memory else stmt

    return replace(kernel, body=rewrite_stmts(kernel.body, choose))


def _as_update(atomic: Atomic) -> Atomic:
    atomic = replace(atomic, scope="device" if atomic.buffer.scope == GLOBAL else "block")
    if atomic.op == "load":  # It stores what it found, whether or not the comparison holds.
        return replace(atomic, op="compare_exchange", operands=(const(0, atomic.var.dtype),) * 2)
    return replace(atomic, op="exchange") if atomic.op == "store" else atomic


def between_fences(wanted: Atomic, atomic: Atomic) -> Stmt:
    def fences(order: MemoryOrder, is_needed: bool) -> list[Stmt]:
        if wanted.order == "seq_cst":
            return [Fence(wanted.scope, "seq_cst")]
        return [Fence(wanted.scope, order)] * is_needed

    relaxed = replace(atomic, order="relaxed")
    return seq([*fences("release", releases(wanted)), relaxed, *fences("acquire", acquires(wanted))])
