"""Let stages that follow one another keep their tiles in the same shared memory, which is scarce.

    shared a[256], b[64]                    shared a_b[256]
    fill a; use a; fill b; use b      ->    fill a_b; use a_b; fill a_b; use a_b

It assumes that barriers are inserted later, which makes the second stage wait until the first is done. So tiles stay
apart where threads do not wait for each other: in the arms of a branch that they take differently, and in a loop that
they cannot run in step. Nor does a barrier part two atomics, so their tiles stay apart too.
"""

from dataclasses import replace

from crosswarp.passes.context import Context
from crosswarp.passes.flatten import flat_index
from crosswarp.passes.sync.lifetimes import Fresh
from crosswarp.passes.sync.uniformity import Uniformity, loops_out_of_step
from crosswarp.tir.accesses import own_accesses
from crosswarp.tir.atomics import atomics, orderings
from crosswarp.tir.buffer import SHARED, Buffer
from crosswarp.tir.construct import const
from crosswarp.tir.expr import Expr
from crosswarp.tir.stmt import NOTHING, For, If, Kernel, Stmt, While
from crosswarp.tir.visit import inner_stmts, rewrite_accesses, walk_stmts


def reuse_shared(kernel: Kernel, context: Context) -> Kernel:
    tiles = [buffer for buffer in kernel.allocations if buffer.scope == SHARED and buffer.constant_size]
    if len(tiles) < 2 or not context.options.insert_barriers:  # Barriers placed by hand allow for no reuse.
        return kernel
    if orderings(kernel.body):  # The barrier between two stages could make a thread wait while it holds a lock.
        return kernel
    tiles = [tile for tile in tiles if tile not in {atomic.buffer for atomic in atomics(kernel.body)}]
    spans = _live_spans(kernel)
    slots: list[list[Buffer]] = []
    for tile in sorted((tile for tile in tiles if tile in spans), key=lambda tile: -(tile.constant_size or 0)):
        first, last = spans[tile]
        for slot in slots:
            if all(other.dtype is tile.dtype and (spans[other][1] < first or last < spans[other][0]) for other in slot):
                slot.append(tile)
                break
        else:
            slots.append([tile])
    homes: dict[Buffer, Buffer] = {}
    for slot in (slot for slot in slots if len(slot) > 1):
        name = "_".join(tile.name for tile in sorted(slot, key=spans.__getitem__))
        homes |= dict.fromkeys(slot, Buffer(name, slot[0].dtype, (const(slot[0].constant_size),), SHARED))

    def move(buffer: Buffer, at: tuple[Expr, ...]) -> tuple[Buffer, tuple[Expr, ...]]:
        return (homes[buffer], (flat_index(buffer, at),)) if buffer in homes else (buffer, at)

    allocations = tuple(dict.fromkeys(homes.get(buffer, buffer) for buffer in kernel.allocations))
    return replace(kernel, body=rewrite_accesses(kernel.body, move), allocations=allocations) if homes else kernel


def _live_spans(kernel: Kernel) -> dict[Buffer, tuple[int, int]]:
    """The first and the last statement, counted in program order, at which each buffer may hold something."""
    uniformity = Uniformity(kernel)
    out_of_step = loops_out_of_step(kernel, uniformity)
    spans: dict[Buffer, tuple[int, int]] = {}
    depth_of_start: dict[Buffer, int] = {}
    position = 0

    def side_by_side(stmt: Stmt) -> bool:
        """Whether threads may be in different parts of it at one time."""
        if isinstance(stmt, If):
            return stmt.otherwise is not NOTHING and uniformity.varies(stmt.condition)
        if isinstance(stmt, While):
            return uniformity.varies(stmt.condition)
        return isinstance(stmt, For) and stmt.var in out_of_step

    def visit(stmt: Stmt, loops: tuple[tuple[int, int], ...], together: tuple[tuple[int, int], ...]) -> None:
        nonlocal position
        position += 1
        if isinstance(stmt, Fresh):
            depth_of_start[stmt.buffer] = len(loops)
        for buffer in (access.buffer for access in own_accesses(stmt)):
            # It lives through the whole of each loop that was entered since it was allocated.
            lives = [*loops[depth_of_start.get(buffer, 0) :], *together, spans.get(buffer, (position, position))]
            spans[buffer] = min(first for first, _ in lives), max(position, *(last for _, last in lives))
        if isinstance(stmt, For | While) or side_by_side(stmt):
            whole = (position, position + sum(1 for _ in walk_stmts(stmt)) - 1)
            loops += (whole,) if isinstance(stmt, For | While) else ()
            together += (whole,) if side_by_side(stmt) else ()
        for inner in inner_stmts(stmt):
            visit(inner, loops, together)

    visit(kernel.body, (), ())
    return spans
