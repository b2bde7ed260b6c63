"""Refuse a barrier that was written for some threads only.

No API lets a part of a block, or of a warp, wait for itself alone, so this has no portable meaning:

    if threadIdx.x < 16: {a; sync; b}    ->    ScheduleError

A tail guard is another matter: it only keeps the last block inside the data, and `hoist_barriers` moves it aside.
"""

from crosswarp.errors import ScheduleError
from crosswarp.passes.context import Context
from crosswarp.passes.sync.threads import block_axes, collectives, is_grid_barrier, thread_axes
from crosswarp.tir.accesses import buffers_written
from crosswarp.tir.bounds import Facts, walk_with_facts
from crosswarp.tir.buffer import LOCAL, Buffer
from crosswarp.tir.construct import conjuncts, const
from crosswarp.tir.expr import THREAD_IDX, Binary, Compare, Expr, Var
from crosswarp.tir.polynomial import Polynomial, is_index
from crosswarp.tir.simplify import simplify
from crosswarp.tir.stmt import AllReduce, Atomic, Barrier, For, If, Kernel, Let, Shuffle, Stmt, Subgroup, While
from crosswarp.tir.visit import inner_stmts, loads, own_exprs, walk_stmts

_LONGEST_PADDED_LOOP = 2**16
"""A bound beyond this comes from a type's limits, not from the program."""


class Uniformity:
    """Which values may differ between the threads of a block, or with `across_blocks` of the whole grid.

    Threads that load one element get one value, unless the kernel has a race. Across blocks no load counts as
    uniform, because the host may have to evaluate it.
    """

    def __init__(self, kernel: Kernel, *, across_blocks: bool = False) -> None:
        self._across_blocks = across_blocks
        self._threads = frozenset(thread_axes(kernel))
        self.varying: set[Var | Buffer] = {*self._threads, *(block_axes(kernel) if across_blocks else ())}
        known = 0
        while known < len(self.varying):
            known = len(self.varying)
            self._spread(kernel.body, divergent=False)

    def varies(self, expr: Expr) -> bool:
        if not self.varying.isdisjoint(expr.variables):
            return True
        return expr.reads_memory and (self._across_blocks or any(load.buffer in self.varying for load in loads(expr)))

    def bound(self, extent: Expr, facts: Facts) -> Expr | None:
        """A value that all threads share and that `extent` does not exceed, if one is known."""
        if not extent.reads_memory and not self.varies(extent):
            return extent
        if (greatest := facts.bounds(extent)[1]) <= _LONGEST_PADDED_LOOP:
            return const(greatest, extent.dtype)
        if isinstance(extent, Binary) and extent.op == "min":
            bounds = (self.bound(side, facts) for side in extent.children)
            return next((bound for bound in bounds if bound is not None), None)
        if not is_index(extent):
            return None
        if isinstance(extent, Binary) and extent.op == "floordiv" and facts.bounds(extent.b)[0] > 0:
            dividend = None if self.varies(extent.b) else self.bound(extent.a, facts)
            return None if dividend is None else dividend // extent.b
        varying, uniform = Polynomial.of(extent).partition(lambda atoms, _: any(map(self.varies, atoms)))
        greatest = facts.polynomial_bounds(varying)[1]
        return (uniform + greatest).to_expr(extent.dtype) if greatest <= _LONGEST_PADDED_LOOP else None

    def _spread(self, stmt: Stmt, divergent: bool) -> None:
        match stmt:
            case Let(var, value) if self.varies(value):
                self.varying.add(var)
            case Shuffle(var) | Subgroup(var) | Atomic(var):
                self.varying.add(var)
            case AllReduce(results, _, _, axes) if self._across_blocks or not self._threads <= set(axes):
                self.varying.update(results)
            case If(expr) | For(_, expr) | While(expr):
                divergent = divergent or self.varies(expr)
            case _ if not inner_stmts(stmt):
                private = {buffer for buffer in buffers_written(stmt) if buffer.scope == LOCAL}
                if private and (divergent or any(map(self.varies, own_exprs(stmt)))):
                    self.varying |= private
        for inner in inner_stmts(stmt):
            self._spread(inner, divergent)


def loop_facts(kernel: Kernel) -> dict[Var, tuple[For, Facts]]:
    """Each loop by its variable, with what holds just before it."""
    found = walk_with_facts(kernel.body, Facts.of(kernel))
    return {stmt.var: (stmt, facts) for stmt, facts in found if isinstance(stmt, For)}


def loops_out_of_step(kernel: Kernel, uniformity: Uniformity) -> set[Var]:
    """Those that no barrier can stand in: their length differs between threads, and has no bound that all share."""
    if not any(isinstance(stmt, For) and uniformity.varies(stmt.extent) for stmt in walk_stmts(kernel.body)):
        return set()
    loops = loop_facts(kernel).items()
    return {
        var
        for var, (loop, facts) in loops
        if uniformity.varies(loop.extent) and uniformity.bound(loop.extent, facts) is None
    }


def refuse_divergent_barriers(kernel: Kernel, context: Context) -> Kernel:
    if not any(isinstance(stmt, Barrier) for stmt in collectives(kernel.body)):
        return kernel
    in_block, in_grid = Uniformity(kernel), Uniformity(kernel, across_blocks=True)
    for stmt, facts in walk_with_facts(kernel.body, Facts.of(kernel)):
        if isinstance(stmt, While) and any(map(is_grid_barrier, collectives(stmt))):
            raise ScheduleError(
                f"kernel `{kernel.name}` has a global barrier in the loop `while {stmt.condition}`, but all blocks "
                "must agree on its turns before the launch. Use for_range up to a bound, with a guard inside it."
            )
        if not isinstance(stmt, If):
            continue
        for barrier in (inner for inner in collectives(stmt) if isinstance(inner, Barrier)):
            uniformity = in_grid if is_grid_barrier(barrier) else in_block
            for part in conjuncts(stmt.condition):
                if uniformity.varies(simplify(part, facts)) and not _is_tail_guard(part):
                    raise ScheduleError(
                        f"kernel `{kernel.name}` has a {barrier.scope} barrier under the condition `{part}`, which "
                        "may differ between threads, but every thread must reach a barrier. Put the condition "
                        "around the loads and stores, and the barrier outside it."
                    )
    return kernel


def _is_tail_guard(condition: Expr) -> bool:
    """Whether it bounds a position that is made of more than thread ids."""
    match condition:
        case Compare("<" | "<=", a, b):
            return is_index(a) and is_index(b) and not condition.variables <= set(THREAD_IDX)
    return False
