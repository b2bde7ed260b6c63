"""Make a whole function one program, since a scratchpad keeps its contents from stage to stage.

for blockIdx.x in threads(4): body    ->    launch main_program: for core in parallel(4): body
"""

from dataclasses import replace

from crosswarp import ScheduleError, UnsupportedError, tir
from crosswarp.backends import (
    THREAD_IDX,
    Context,
    Index,
    Instruction,
    Kernel,
    Launch,
    buffers_used,
    free_variables,
    in_order,
    map_inner_stmts,
    substitute,
    walk_stmts,
)
from crosswarp_npu.machine import COMPUTE, COPY, HOST, SCRATCHPADS

_STRUCTURE = tir.Seq | tir.For | tir.If | tir.Allocate | tir.Pragma


def as_one_program(func: tir.PrimFunc, context: Context) -> tir.PrimFunc:
    _require_scratchpads(func)
    body, outermost = func.body, []
    while isinstance(body, tir.Allocate):
        outermost.append(body.buffer)
        body = body.body
    for buffer in reversed(outermost):
        body = body if buffer.scope == HOST else tir.Allocate(buffer, body)
    body = _on_cores(body, forked=False)
    temporaries = [buffer for buffer in outermost if buffer.scope == HOST]
    used = set(buffers_used(body))
    arrays = tuple(each for each in (*func.params, *temporaries) if isinstance(each, tir.Buffer) and each in used)
    shapes = (extent.variables for array in arrays for extent in array.shape)
    scalars = tuple(in_order(free_variables(body).union(*shapes)))
    grid, sizes = (tir.const(1),) * 3, func.sizes.intersection(scalars)
    plan: tir.Stmt = Launch(Kernel(f"{func.name}_program", arrays, scalars, grid, (1, 1, 1), (), body, sizes))
    for buffer in reversed(temporaries):
        plan = tir.Allocate(buffer, plan)
    return replace(func, body=plan)


def _require_scratchpads(func: tir.PrimFunc) -> None:
    """A function that was written for other devices is unsupported. One that was meant for this one can be wrong."""
    stmts = list(walk_stmts(func.body))
    if not any(map(_is_ours, stmts)) and not all(isinstance(stmt, _STRUCTURE) for stmt in stmts):
        raise UnsupportedError(
            "scalar_compute",
            f"`{func.name}` computes on host memory, and npu computes only on its scratchpads; "
            "stage its tensors with npu.load and npu.store, and tensorize it",
        )


def _is_ours(stmt: tir.Stmt) -> bool:
    match stmt:
        case tir.Allocate(buffer):
            return buffer.scope in SCRATCHPADS
        case tir.Pragma(key):
            return key in (COPY, COMPUTE)
    return isinstance(stmt, Instruction)


def _on_cores(stmt: tir.Stmt, forked: bool) -> tir.Stmt:
    """The outermost block or parallel loop is spread over the cores. Every other loop runs in turn."""
    match stmt:
        case tir.For(var, extent, body, tir.LoopKind.THREAD) if var in set(THREAD_IDX):
            if not (isinstance(extent, tir.Const) and extent.value == 1):
                raise UnsupportedError("max_threads_per_block", f"a core of npu has one thread, so none for {var}")
            return _on_cores(substitute(body, {var: tir.const(0)}), forked)
        case tir.For(var, extent, body, kind):
            forks = not forked and kind in (tir.LoopKind.THREAD, tir.LoopKind.PARALLEL)
            if kind is tir.LoopKind.THREAD:
                var, block = Index("block"), var
                body = substitute(body, {block: var})
            if forks:
                _require_own_memory(body, stmt.var.name)
            kind = tir.LoopKind.PARALLEL if forks else tir.LoopKind.SERIAL
            return tir.For(var, extent, _on_cores(body, forked or forks), kind)
        case tir.Allocate(buffer) if buffer.scope not in SCRATCHPADS:
            raise ScheduleError(
                f"`{buffer.name}` is {buffer.scope}; give it one of the scopes {', '.join(SCRATCHPADS)}"
            )
        case tir.Pragma(key, _, body) if key not in (COPY, COMPUTE):
            return _on_cores(body, forked)
    return map_inner_stmts(stmt, lambda inner: _on_cores(inner, forked))


def _require_own_memory(body: tir.Stmt, loop: str) -> None:
    own = {stmt.buffer for stmt in walk_stmts(body) if isinstance(stmt, tir.Allocate)}
    for buffer in buffers_used(body):
        if buffer.scope != HOST and buffer not in own:
            raise ScheduleError(
                f"`{loop}` is spread over cores, and each has its own {buffer.scope}, "
                f"so `{buffer.name}` must be computed inside that loop; use compute_at"
            )
