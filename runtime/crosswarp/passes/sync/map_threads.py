"""Launch blocks in a shape in which consecutive threads really share a warp, and warps are full.

Only CUDA ties lanes to thread ids, and Intel's subgroups do not span rows. So elsewhere blocks are flat, and a kernel
that relies on warps numbers its threads by warp and lane. Threads added to fill the last warp join barriers and
subgroup operations, and do nothing else.

    block (5, 3):  a[ty, tx] = 0; warp sync    ->    block (16):  t = warpIdx * 8 + laneIdx
                                                                  if t < 15: {a[t // 5, t % 5] = 0}; warp sync
"""

from dataclasses import replace

from crosswarp.passes.context import Context
from crosswarp.passes.sync.hoist_barriers import guard_all_but_collectives
from crosswarp.passes.sync.threads import relies_on_warps, thread_axes, thread_count
from crosswarp.passes.sync.uniformity import Uniformity
from crosswarp.tir.buffer import LOCAL
from crosswarp.tir.expr import LANE_IDX, THREAD_IDX, WARP_IDX, ZERO, Expr, Var
from crosswarp.tir.stmt import Kernel, MatrixStep
from crosswarp.tir.visit import loads, substitute, walk_stmts

_DEEPEST_BLOCK = 64
"""CUDA's limit on threads along z."""


def map_threads(kernel: Kernel, context: Context) -> Kernel:
    if not context.language.has_threads:
        return kernel
    count = launched = thread_count(kernel)
    tied = context.language.ties_lanes_to_threads
    number: Expr = THREAD_IDX[0]
    warp_size = None
    if any(relies_on_warps(stmt) or isinstance(stmt, MatrixStep) for stmt in walk_stmts(kernel.body)):
        warp_size = context.capabilities.thread_warp_size
        launched += -count % warp_size
        number = number if tied else WARP_IDX * warp_size + LANE_IDX
    if tied and launched == count and kernel.block[2] <= _DEEPEST_BLOCK:
        return replace(kernel, warp_size=warp_size)

    if launched > count:
        uniformity, real = Uniformity(kernel), Var("real", (number < count).dtype)

        def is_safe(value: Expr) -> bool:
            return not uniformity.varies(value) and all(load.buffer.scope != LOCAL for load in loads(value))

        kernel = guard_all_but_collectives(kernel, real, is_safe)
    ids: dict[Var, Expr] = dict.fromkeys(THREAD_IDX, ZERO)
    stride = 1
    for axis, extent in thread_axes(kernel).items():
        ids[axis] = number // stride if stride * extent == count else number // stride % extent
        stride *= extent
    if launched > count:
        ids[real] = number < count
    return replace(kernel, body=substitute(kernel.body, ids), block=(launched, 1, 1), warp_size=warp_size)
