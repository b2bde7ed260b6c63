"""Lower each allreduce to shared memory, barriers and shuffles, in the way that the device can take.

    total = allreduce(v)    ->    red_buf[tx] = v; sync
                                  if tx < 2: {red_buf[tx] += red_buf[tx + 2]}; sync
                                  if tx < 1: {red_buf[tx] += red_buf[tx + 1]}; sync
                                  total = red_buf[0]

That is `tree`. `warp_sync` takes the last steps within a warp, each as load, warp sync, store, warp sync, since lanes
do not move in lockstep. `shuffle` passes values between lanes, and through memory only between warps. All threads of a
group take their result from one place, so they agree to the bit.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from crosswarp.errors import UnsupportedError
from crosswarp.passes.context import Context
from crosswarp.passes.sync.hazards import ORDERED
from crosswarp.passes.sync.reduction import Reduction, by_shuffle, by_tree, by_warp_sync
from crosswarp.passes.sync.threads import fits_in_whole_warps, linear, thread_axes, thread_number
from crosswarp.tir.bounds import Facts, walk_with_facts
from crosswarp.tir.buffer import LOCAL, SHARED, Buffer
from crosswarp.tir.construct import const, if_then_else
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import Expr, Load
from crosswarp.tir.simplify import simplify_stmt
from crosswarp.tir.stmt import AllReduce, Kernel, Let, Pragma, Stmt, Store, seq
from crosswarp.tir.visit import own_exprs, rewrite_accesses, rewrite_stmts, walk_stmts

# The best first, each with the capability that it needs.
_STRATEGIES: dict[str, tuple[str | None, Callable[[Reduction], Sequence[Expr]]]] = {
    "shuffle": ("subgroup_shuffle", by_shuffle),
    "warp_sync": ("subgroup_barrier", by_warp_sync),
    "tree": (None, by_tree),
}


@dataclass(frozen=True, eq=False, repr=False)
class Scratch(Buffer):
    """Shared memory that the allreduces or the subgroup operations of a kernel use in turn."""


def lower_allreduce(kernel: Kernel, context: Context) -> Kernel:
    if not any(isinstance(stmt, AllReduce) for stmt in walk_stmts(kernel.body)):
        return kernel
    strategy = _choose(kernel, context)
    pools: dict[tuple[str, DType, int], list[Buffer]] = {}
    registers: list[Buffer] = []

    def lower(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, AllReduce):
            return stmt
        taken: Counter[tuple[str, DType]] = Counter()

        def allocate(name: str, dtype: DType, size: int, scope: str) -> Buffer:
            buffer = Buffer(name, dtype, (const(size),), scope)
            taken[name, dtype] += 1
            (pools.setdefault((name, dtype, taken[name, dtype]), []) if scope == SHARED else registers).append(buffer)
            return buffer

        reduction = _describe(stmt, kernel, context, allocate)
        if reduction.extent == 1:
            return seq(map(Let, stmt.results, reduction.values))
        # A pragma is a scope, so the results leave it through registers.
        results = [allocate(var.name, var.dtype, 1, LOCAL) for var in stmt.results]
        totals = strategy(reduction)
        kept = [Store(result, (const(0),), total) for result, total in zip(results, totals, strict=True)]
        ordered = Pragma(ORDERED, True, seq([*reduction.stmts, *kept]))
        return seq([ordered, *(Let(var, Load(r, (const(0),))) for var, r in zip(stmt.results, results, strict=True))])

    body = rewrite_stmts(kernel.body, lower)
    scratch: dict[Buffer, Buffer] = {}
    for (name, dtype, _), users in pools.items():
        size = max(user.constant_size or 0 for user in users)
        scratch |= dict.fromkeys(users, Scratch(name, dtype, (const(size),), SHARED))
    body = rewrite_accesses(body, lambda buffer, at: (scratch.get(buffer, buffer), at))
    allocations = (*kernel.allocations, *dict.fromkeys(scratch.values()), *registers)
    return replace(kernel, body=simplify_stmt(body, Facts.of(kernel)), allocations=allocations)


def _choose(kernel: Kernel, context: Context) -> Callable[[Reduction], Sequence[Expr]]:
    wanted = context.options.allreduce
    if wanted == "auto" and not fits_in_whole_warps(kernel, context.capabilities):
        wanted = "tree"
    for name, (capability, strategy) in _STRATEGIES.items():
        if capability is None or (context.capabilities[capability] and context.language.has_threads):
            if wanted in (name, "auto"):
                return strategy
        elif wanted == name:
            raise UnsupportedError(
                capability, f"kernel `{kernel.name}` is to allreduce by {name}, which needs {capability}; "
                "the target lacks it, so choose another strategy or auto",
            )  # fmt: skip
    raise AssertionError(wanted)


def _describe(
    stmt: AllReduce, kernel: Kernel, context: Context, allocate: Callable[[str, DType, int, str], Buffer]
) -> Reduction:
    axes, over = thread_axes(kernel), set(stmt.axes)
    reduced = {axis: extent for axis, extent in axes.items() if axis in over}
    others = {axis: extent for axis, extent in axes.items() if axis not in over}
    readers = [
        facts
        for reader, facts in walk_with_facts(kernel.body, Facts.of(kernel))
        if any(not expr.variables.isdisjoint(stmt.results) for expr in own_exprs(reader))
    ]
    return Reduction(
        reducer=stmt.reducer,
        values=[if_then_else(stmt.predicate, *pair) for pair in zip(stmt.values, stmt.reducer.identity, strict=True)],
        thread=thread_number(kernel),
        rank=linear(reduced.items()),
        extent=math.prod(reduced.values()),
        group=linear(others.items()),
        groups=math.prod(others.values()),
        consecutive=set(list(axes)[: len(reduced)]) == set(reduced),
        leader_only=all(facts.bounds(axis) == (0, 0) for facts in readers for axis in reduced),
        warp_size=context.capabilities.thread_warp_size,
        allocate=allocate,
    )
