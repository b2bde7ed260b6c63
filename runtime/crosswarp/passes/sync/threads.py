"""A thread's number, and the statements that threads run together."""

import math
from collections.abc import Iterable, Sequence

from crosswarp.target.capabilities import Capabilities
from crosswarp.tir.expr import BLOCK_IDX, ONE, THREAD_IDX, ZERO, Expr, Var
from crosswarp.tir.stmt import AllReduce, Barrier, Kernel, Shuffle, Stmt, Subgroup
from crosswarp.tir.visit import walk_stmts


def thread_axes(kernel: Kernel) -> dict[Var, int]:
    """Those with more than one thread, and their extents, the fastest first."""
    return {axis: extent for axis, extent in zip(THREAD_IDX, kernel.block, strict=True) if extent > 1}


def block_axes(kernel: Kernel) -> dict[Var, Expr]:
    """Those that may have more than one block."""
    return {axis: extent for axis, extent in zip(BLOCK_IDX, kernel.grid, strict=True) if extent is not ONE}


def thread_count(kernel: Kernel) -> int:
    return math.prod(kernel.block)


def fits_in_whole_warps(kernel: Kernel, capabilities: Capabilities) -> bool:
    """Whether the device can launch the block once it is padded, as one that relies on warps must be."""
    count = thread_count(kernel)
    return count + -count % capabilities.thread_warp_size <= capabilities.max_threads_per_block


def linear(axes: Iterable[tuple[Var, Expr | int]]) -> Expr:
    """One number for a position on several axes, the fastest first."""
    number: Expr = ZERO
    for axis, extent in reversed(list(axes)):
        number = number * extent + axis
    return number


def thread_number(kernel: Kernel) -> Expr:
    """In its block. Consecutive numbers share a warp: `map_threads` sees to that where the language does not."""
    return linear(thread_axes(kernel).items())


def is_grid_barrier(stmt: Stmt) -> bool:
    return isinstance(stmt, Barrier) and stmt.scope == "global"


def relies_on_warps(stmt: Stmt) -> bool:
    return isinstance(stmt, Shuffle | Subgroup) or (isinstance(stmt, Barrier) and stmt.scope == "warp")


def collectives(stmt: Stmt) -> Sequence[Stmt]:
    """The statements in it that every thread must reach."""
    return [inner for inner in walk_stmts(stmt) if isinstance(inner, Barrier | AllReduce | Shuffle | Subgroup)]
