"""Give each barrier a scope that the device has, where a block barrier can stand in for it.

warp sync    ->    block sync                       without `subgroup_barrier`, or room for whole warps
grid sync    ->    block sync that fences global    in a grid of one block
"""

from dataclasses import replace

from crosswarp.passes.context import Context
from crosswarp.passes.sync.threads import block_axes, fits_in_whole_warps, thread_count
from crosswarp.tir.stmt import Barrier, Kernel, Stmt
from crosswarp.tir.visit import rewrite_stmts


def choose_scopes(kernel: Kernel, context: Context) -> Kernel:
    def has_warps() -> bool:
        is_offered = context.capabilities.subgroup_barrier and context.language.has_threads
        return is_offered and thread_count(kernel) > 1 and fits_in_whole_warps(kernel, context.capabilities)

    def choose(stmt: Stmt) -> Stmt:
        # Each becomes an object of its own, since later passes tell barriers apart by identity.
        match stmt:
            case Barrier("warp") if not has_warps():
                return replace(stmt, scope="shared")
            case Barrier("global") if not block_axes(kernel):
                return Barrier("shared", fences_global=True)
            case Barrier():
                return replace(stmt)
        return stmt

    return replace(kernel, body=rewrite_stmts(kernel.body, choose))
