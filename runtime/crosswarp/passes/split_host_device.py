"""Split a function into kernels and the host plan that launches them.

    for t in range(n):                          for t in range(n):
        for blockIdx.x in threads(4):    ->         launch kernel0(grid=(4, 1, 1), block=(1, 1, 1)): body
            body

A kernel starts at the outermost thread loop, or at the outermost statement that the host cannot run. Thread loops
vanish, since a thread's position holds for the whole kernel, and allocations move to the kernel's head. A kernel that
binds no block takes its outermost parallel loops as its blocks.
"""

import itertools
import math
from dataclasses import replace

from crosswarp.errors import ScheduleError
from crosswarp.passes.context import Context
from crosswarp.passes.sync.lifetimes import Fresh
from crosswarp.tir.accesses import buffers_used
from crosswarp.tir.buffer import GLOBAL, LOCAL, Buffer
from crosswarp.tir.construct import maximum
from crosswarp.tir.dtype import INT32
from crosswarp.tir.expr import BLOCK_IDX, ONE, THREAD_IDX, Builtin, Const, Expr, Var
from crosswarp.tir.limits import MOST_BLOCK_BYTES, MOST_THREAD_BYTES
from crosswarp.tir.simplify import simplify
from crosswarp.tir.stmt import (
    Allocate,
    Atomic,
    For,
    If,
    Kernel,
    Launch,
    LibraryCall,
    LoopKind,
    Pragma,
    PrimFunc,
    Require,
    Seq,
    Stmt,
    seq,
)
from crosswarp.tir.visit import (
    binding_groups,
    bound_by,
    free_variables,
    in_order,
    inner_stmts,
    map_inner_stmts,
    rewrite_stmts,
    substitute,
    walk_stmts,
)


def split_host_device(func: PrimFunc, context: Context) -> PrimFunc:
    names = (f"{func.name}_kernel{number}" for number in itertools.count())
    host_buffers = [*func.params, *(stmt.buffer for stmt in walk_stmts(func.body) if isinstance(stmt, Allocate))]
    order = {buffer: position for position, buffer in enumerate(host_buffers)}

    def plan(stmt: Stmt, counters: frozenset[Var]) -> Stmt:
        if isinstance(stmt, Seq):
            # A variable lives in one kernel, so its uses go there with it.
            groups = binding_groups(stmt.stmts)
            return seq(launch(seq(group), counters) if len(group) > 1 else plan(group[0], counters) for group in groups)
        if isinstance(stmt, Require | LibraryCall):
            return stmt
        if _runs_on_host(stmt):
            return map_inner_stmts(stmt, lambda inner: plan(inner, counters.union(bound_by(stmt))))
        return launch(stmt, counters)

    def launch(body: Stmt, counters: frozenset[Var]) -> Launch:
        for call in _library_calls(body):
            raise ScheduleError(f"`{call.name}` is called by the host, so it cannot be inside a kernel")
        kernel = _kernel(next(names), body, func.sizes | counters)
        if context.language.has_threads:  # Without them, a kernel can allocate from the heap.
            _check_allocations(kernel)
        for buffer in kernel.allocations:
            if any(not extent.variables <= {*func.params, *func.sizes, *counters} for extent in buffer.shape):
                raise ScheduleError(f"`{buffer!r}` is {buffer.scope}, so its size must be known before the launch")
        return Launch(replace(kernel, buffers=tuple(sorted(kernel.buffers, key=order.__getitem__))))

    return replace(func, body=plan(func.body, frozenset()))


def _check_allocations(kernel: Kernel) -> None:
    advice = "compute it at a loop that covers a tile of a fixed size"
    local: dict[Buffer, int] = {}
    for buffer in kernel.allocations:
        if buffer.constant_size is None:
            raise ScheduleError(f"`{buffer!r}` is {buffer.scope}, so its size must be a constant; {advice}")
        if buffer.scope == LOCAL:
            local[buffer] = buffer.constant_size * buffer.dtype.nbytes
    threads = math.prod(kernel.block)
    for owner, copies, limit in (
        ("each thread", 1, MOST_THREAD_BYTES),
        (f"a block of {threads} threads", threads, MOST_BLOCK_BYTES),
    ):
        if (nbytes := copies * sum(local.values())) > limit:
            raise ScheduleError(
                f"kernel `{kernel.name}` needs {nbytes} bytes of local memory for {owner}; the limit is {limit}. "
                f"The largest is `{max(local, key=local.__getitem__)!r}`: compute it at a loop further in"
            )


def _runs_on_host(stmt: Stmt) -> bool:
    match stmt:
        case Allocate(buffer):
            return buffer.scope == GLOBAL
        case For(_, expr, _, LoopKind.SERIAL | LoopKind.UNROLLED) | If(expr):
            return not expr.reads_memory and bool(_thread_loops(stmt) or _library_calls(stmt))
    return False


def _library_calls(stmt: Stmt) -> list[LibraryCall]:
    return [call for call in walk_stmts(stmt) if isinstance(call, LibraryCall)]


def _thread_loops(stmt: Stmt) -> list[For]:
    return [loop for loop in walk_stmts(stmt) if isinstance(loop, For) and loop.kind is LoopKind.THREAD]


def _kernel(name: str, body: Stmt, sizes: frozenset[Var]) -> Kernel:
    if not any(loop.var in set(BLOCK_IDX) for loop in _thread_loops(body)):
        body = _parallel_loops_as_blocks(body)
    extents = _thread_extents(name, body)
    _refuse_repeated_atomics(name, body, [axis for axis, extent in extents.items() if extent is not ONE])
    allocations: dict[Buffer, None] = {}

    def hoist(stmt: Stmt) -> Stmt:
        match stmt:
            case Allocate(buffer, inner):
                if buffer.scope == GLOBAL:
                    raise ScheduleError(f"`{buffer.name}` is global, but a kernel can allocate only shared or local")
                allocations[buffer] = None
                return seq([Fresh(buffer), inner])
            case For(kind=LoopKind.THREAD):
                return stmt.body
            case For(kind=LoopKind.PARALLEL):
                return replace(stmt, kind=LoopKind.SERIAL)
        return stmt

    body = rewrite_stmts(body, hoist)
    grid = tuple(extents.get(axis, ONE) for axis in BLOCK_IDX)
    block = tuple(_thread_count(name, axis, extents.get(axis, ONE)) for axis in THREAD_IDX)
    buffers = tuple(buffer for buffer in buffers_used(body) if buffer not in allocations)
    shapes = [extent for buffer in (*buffers, *allocations) for extent in buffer.shape]
    used = free_variables(body).union(*(expr.variables for expr in (*grid, *shapes)))
    scalars = tuple(var for var in in_order(used) if not isinstance(var, Builtin))
    return Kernel(name, buffers, scalars, grid, block, tuple(allocations), body, sizes.intersection(scalars))


def _refuse_repeated_atomics(name: str, stmt: Stmt, unbound: list[Var]) -> None:
    """Every thread runs what stands outside a thread loop, and an atomic must happen as often as it is written."""
    if isinstance(stmt, Atomic) and stmt.op != "load" and unbound:
        raise ScheduleError(
            f"kernel `{name}` has an atomic {stmt.op} of `{stmt.buffer.name}` outside the scope of {unbound[0]}, so "
            f"it would happen once for each {unbound[0]}. Put it inside, under a condition such as `{unbound[0]} == 0`"
        )
    for inner in inner_stmts(stmt):
        _refuse_repeated_atomics(name, inner, [x for x in unbound if not (isinstance(stmt, For) and stmt.var is x)])


def _parallel_loops_as_blocks(stmt: Stmt) -> Stmt:
    if isinstance(stmt, Pragma | Allocate) or (isinstance(stmt, For) and stmt.kind is LoopKind.THREAD):
        # Blocks share no memory but global, so what an allocation holds must come from inside the loop.
        return map_inner_stmts(stmt, _parallel_loops_as_blocks)
    loops: list[For] = []
    while isinstance(stmt, For) and stmt.kind is LoopKind.PARALLEL and _known_to_host(stmt.extent, loops):
        loops.append(stmt)
        stmt = stmt.body
    extents = [maximum(loop.extent, 0) if len(loops) > 1 else loop.extent for loop in loops]
    position: Expr = BLOCK_IDX[0]
    values: dict[Var, Expr] = {}
    for loop, extent in reversed(list(zip(loops, extents, strict=True))):
        values[loop.var] = (position if loop is loops[0] else position % extent).astype(loop.var.dtype)
        position //= extent
    if not loops:
        return stmt
    return For(BLOCK_IDX[0], math.prod(extents, start=ONE).astype(INT32), substitute(stmt, values), LoopKind.THREAD)


def _known_to_host(extent: Expr, outer: list[For]) -> bool:
    positions = {var for var in extent.variables if isinstance(var, Builtin)} | {loop.var for loop in outer}
    return not extent.reads_memory and positions.isdisjoint(extent.variables)


def _thread_extents(name: str, body: Stmt) -> dict[Var, Expr]:
    inside = {var for stmt in walk_stmts(body) for var in bound_by(stmt)}
    extents: dict[Var, Expr] = {}
    for loop in _thread_loops(body):
        extent = simplify(loop.extent)
        if extent.reads_memory or not inside.isdisjoint(extent.variables):
            raise ScheduleError(f"kernel `{name}` gives {loop.var} the extent `{extent}`, unknown before its launch")
        if extents.setdefault(loop.var, extent) is not extent:
            raise ScheduleError(f"kernel `{name}` gives {loop.var} two extents, {extents[loop.var]} and {extent}")
    return extents


def _thread_count(name: str, axis: Var, extent: Expr) -> int:
    if not isinstance(extent, Const):
        raise ScheduleError(f"kernel `{name}` gives {axis} the extent `{extent}`, which must be a constant")
    return int(extent)
