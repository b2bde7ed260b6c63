"""Share each product of tiles out among the warps, in the pieces that their matrix units take, or among the threads.

    for k in range(n):                   sums = load(this warp's pieces of total)
        fetch a and b              ->    for k in range(n):
        total += a @ b                       fetch a and b; sums += load(pieces of a) @ load(pieces of b)
                                         store(sums)

The sums stay in registers through a loop in which nothing else uses the total. That assumes that barriers are inserted
later, and that the kernel has been split at its grid barriers. No `MultiplyAccumulate` is left.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from crosswarp.errors import ArgumentError, ScheduleError
from crosswarp.passes.context import Context
from crosswarp.passes.matrices.fragments import Fragments, Opaque, Registers, Scalars
from crosswarp.passes.sync.hazards import ORDERED
from crosswarp.passes.sync.threads import fits_in_whole_warps, thread_count, thread_number
from crosswarp.passes.sync.uniformity import Uniformity
from crosswarp.target.matrix_units import MMA_SINCE, usable_units
from crosswarp.tir.accesses import own_accesses
from crosswarp.tir.atomics import atomics
from crosswarp.tir.bounds import Facts, walk_with_facts
from crosswarp.tir.buffer import LOCAL, SHARED, Buffer
from crosswarp.tir.construct import const
from crosswarp.tir.expr import ONE, TRUE, Expr, Index, Load
from crosswarp.tir.simplify import simplify_stmt
from crosswarp.tir.stmt import (
    For,
    Kernel,
    LoopKind,
    MatrixUse,
    MultiplyAccumulate,
    Pragma,
    Seq,
    Stmt,
    Window,
    guard,
    seq,
)
from crosswarp.tir.tiles import constants, element_of
from crosswarp.tir.visit import bound_by, inner_stmts, map_inner_stmts, own_exprs, walk_stmts

_USES: tuple[MatrixUse, ...] = ("total", "a", "b")
_MMA_LANES = 32
_MOST_UNROLLED = 64


def lower_products(kernel: Kernel, context: Context) -> Kernel:
    if not _products(kernel.body):
        return kernel
    _refuse_divergent(kernel)
    shares = {
        stmt: _Share(stmt, _fragments_for(stmt, facts, kernel, context), kernel)
        for stmt, facts in walk_with_facts(kernel.body, Facts.of(kernel))
        if isinstance(stmt, MultiplyAccumulate)
    }

    def lower(stmt: Stmt, held: frozenset[Stmt]) -> Stmt:
        if isinstance(stmt, MultiplyAccumulate):
            fresh, body = [stmt], shares[stmt].multiply()
        else:
            fresh = _kept_through(stmt) if isinstance(stmt, For) and context.options.insert_barriers else []
            body = map_inner_stmts(stmt, lambda inner: lower(inner, held.union(fresh)))
        moved = [shares[each] for each in fresh if each not in held]
        return seq([*(each.load() for each in moved), body, *(each.store() for each in moved)]) if moved else body

    registers = [buffer for share in shares.values() for buffer in share.registers.values()]
    body = simplify_stmt(lower(kernel.body, frozenset()), Facts.of(kernel))
    return replace(kernel, body=body, allocations=(*kernel.allocations, *registers))


def _products(body: Stmt) -> list[MultiplyAccumulate]:
    return [stmt for stmt in walk_stmts(body) if isinstance(stmt, MultiplyAccumulate)]


def _refuse_divergent(kernel: Kernel) -> None:
    uniformity = Uniformity(kernel)
    for stmt in walk_stmts(kernel.body):
        for product in _products(stmt) if own_exprs(stmt) else ():
            for expr in own_exprs(stmt):
                parts = expr.children if stmt is product else (expr,)
                if any(map(uniformity.varies, parts)):
                    raise ScheduleError(
                        f"in kernel `{kernel.name}`, the multiply_accumulate into `{product.windows[0].buffer.name}` "
                        f"depends on `{expr}`, which may differ between threads, but all the threads of a block "
                        "must run it together, on the same tiles"
                    )


def _kept_through(loop: For) -> list[MultiplyAccumulate]:
    """Those that add to one tile in every turn, which nothing else in the loop touches."""

    def certain(stmt: Stmt) -> Iterator[MultiplyAccumulate]:
        if isinstance(stmt, MultiplyAccumulate):
            yield stmt
        for inner in inner_stmts(stmt) if isinstance(stmt, Seq | For | Pragma) else ():
            yield from certain(inner)

    def stays(product: MultiplyAccumulate) -> bool:
        start, others = product.windows[0].start, [each for each in walk_stmts(loop) if each is not product]
        return not (
            any(index.reads_memory for index in start.indices)
            or any(not start.variables.isdisjoint(bound_by(each)) for each in others)
            or any(access.buffer is start.buffer for each in others for access in own_accesses(each))
        )

    return list(filter(stays, certain(loop)))


def _fragments_for(product: MultiplyAccumulate, facts: Facts, kernel: Kernel, context: Context) -> Fragments:
    """Those of the first unit that can take all three tiles."""
    total, a, _ = (tile.buffer.dtype for tile in product.windows)
    form, capabilities = context.language.matrices, context.capabilities
    # Opaque fragments come from shared memory of their own type, and `expand_atomics` may hold floats as bits.
    updated = {atomic.buffer for atomic in atomics(kernel.body) if atomic.var.dtype.is_float}
    if form != "mma" and any(tile.buffer.scope != SHARED or tile.buffer in updated for tile in product.windows):
        return Scalars(total)
    for unit in usable_units(capabilities) if form else ():
        if form == "mma" and unit not in MMA_SINCE:
            raise ArgumentError(f"CUDA has no matrix unit {unit}; it has {', '.join(map(str, MMA_SINCE))}")
        lanes = capabilities.thread_warp_size
        has_warps = lanes <= thread_count(kernel) and fits_in_whole_warps(kernel, capabilities)
        if (unit.dtype, unit.total) == (a, total) and has_warps and (form != "mma" or lanes == _MMA_LANES):
            held = Registers(unit, total, lanes, thread_number(kernel)) if form == "mma" else Opaque(unit, total, lanes)
            if all(held.takes(use, tile, facts) for use, tile in zip(_USES, product.windows, strict=True)):
                return held
    return Scalars(total)


def _divisors(number: int) -> list[int]:
    return [each for each in range(1, number + 1) if number % each == 0]


class _Share:
    """The holders form a grid, which is laid over the total's pieces again and again."""

    def __init__(self, product: MultiplyAccumulate, fragments: Fragments, kernel: Kernel) -> None:
        self._tiles, self._fragments = dict(zip(_USES, product.windows, strict=True)), fragments
        (rows, depth), (_, columns) = (constants(tile.shape) for tile in product.windows[1:])
        unit, holders = fragments.unit, thread_count(kernel) // fragments.lanes
        rows, columns, self._steps = rows // unit.rows, columns // unit.columns, depth // unit.depth
        grids = (grid for grid in itertools.product(_divisors(rows), _divisors(columns)) if math.prod(grid) <= holders)
        # The most holders, and then the fewest elements for each to load.
        down, across = self._grid = min(
            grids, key=lambda grid: (-math.prod(grid), rows // grid[0] * unit.rows + columns // grid[1] * unit.columns)
        )
        self._counts = rows // down, columns // across
        holder = thread_number(kernel) // fragments.lanes
        self._place = holder // across, holder % across
        self._works = holder < down * across if down * across * fragments.lanes < thread_count(kernel) else TRUE
        sizes = zip(_USES, (math.prod(self._counts), *self._counts), strict=True)
        self.registers = {
            use: Buffer(f"{use}_part", fragments.dtype(use), (const(count * fragments.length(use)),), LOCAL)
            for use, count in sizes
        }

    def _slot(self, use: MatrixUse, number: Expr) -> Window:
        length = self._fragments.length(use)
        return Window(Load(self.registers[use], (number * length,)), (const(length),), (ONE,))

    def _piece(self, use: MatrixUse, row: Expr, column: Expr) -> Window:
        tile, (rows, columns) = self._tiles[use], self._fragments.unit.shape(use)
        return Window(element_of(tile, row * rows, column * columns), (const(rows), const(columns)), tile.strides)

    def _own(self, axis: int, number: Expr) -> Expr:
        return number * self._grid[axis] + self._place[axis]

    def _each(self, axis: int, body: Callable[[Expr], Stmt]) -> Stmt:
        var, kind = Index("ij"[axis]), LoopKind.UNROLLED if math.prod(self._counts) <= _MOST_UNROLLED else None
        return For(var, const(self._counts[axis]), body(var), kind or LoopKind.SERIAL)

    def _each_sum(self, body: Callable[[Window, Expr, Expr], Stmt]) -> Stmt:
        return self._each(
            0, lambda i: self._each(1, lambda j: body(self._slot("total", i * self._counts[1] + j), i, j))
        )

    def _moving(self, move: Callable[[Window, Window], Stmt]) -> Stmt:
        return self._phase(
            self._each_sum(lambda slot, i, j: move(slot, self._piece("total", self._own(0, i), self._own(1, j))))
        )

    def _phase(self, body: Stmt) -> Stmt:
        """Within one, no two holders meet at an element that either writes."""
        return Pragma(ORDERED, True, guard(self._works, body))

    def load(self) -> Stmt:
        return self._moving(lambda slot, piece: self._fragments.load("total", slot, piece))

    def store(self) -> Stmt:
        return self._moving(self._fragments.store)

    def multiply(self) -> Stmt:
        k, load, slot = Index("k"), self._fragments.load, self._slot
        step = [
            self._each(0, lambda i: load("a", slot("a", i), self._piece("a", self._own(0, i), k))),
            self._each(1, lambda j: load("b", slot("b", j), self._piece("b", k, self._own(1, j)))),
            self._each_sum(lambda total, i, j: self._fragments.multiply(total, slot("a", i), slot("b", j))),
        ]
        return self._phase(For(k, const(self._steps), seq(step)))
