"""What operators with kernels written in TIR share: loops that a block's threads divide, and a binary search."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from crosswarp.ops.schedules.machine import block_threads, has_wide_vectors
from crosswarp.ops.shapes import Shape, count, replaced, unravel
from crosswarp.passes.sync.hazards import ORDERED
from crosswarp.target.target import Target
from crosswarp.tir.construct import as_expr, ceildiv, if_then_else, maximum, minimum, select
from crosswarp.tir.dtype import INT32
from crosswarp.tir.expr import ZERO, Expr
from crosswarp.tir.ir_builder import BufferView, IRBuilder
from crosswarp.tir.operand import ExprLike
from crosswarp.tir.stmt import Require


def threads_for(target: Target, wanted: int) -> int:
    """One where a block is a CPU's thread, whose plain loops are quicker than any that a driver makes of threads."""
    return 1 if has_wide_vectors(target) else block_threads(target, wanted)


def up_to(value: Expr, most: ExprLike) -> Expr:
    """From 0 to `most`, so that the compiler knows how long a loop of this extent can be."""
    return minimum(maximum(value, 0), most)


class Builder(IRBuilder):
    """Its kernels have a grid of parts by rows. A row is a position along some axes of a tensor."""

    threads = 1
    rank: Expr = ZERO
    """Of a thread in its block."""

    @contextmanager
    def kernel(
        self, parts: ExprLike, rows: Sequence[Expr], threads: int, *, own_barriers: bool = False
    ) -> Iterator[tuple[Expr, Shape]]:
        """Gives the block's part and row. `own_barriers` is for accesses that the compiler cannot prove to be apart."""
        with self.new_scope():
            row, part = self.thread("blockIdx.y", count(rows)), self.thread("blockIdx.x", parts)
            self.threads, self.rank = threads, self.thread("threadIdx.x", threads) if threads > 1 else ZERO
            if own_barriers:
                self.pragma(ORDERED)
            yield part, unravel(row, rows)

    @contextmanager
    def each(self, extent: ExprLike, name: str = "i") -> Iterator[Expr]:
        """A loop whose steps are dealt out to the block's threads."""
        with self.for_range(0, ceildiv(extent, self.threads), name) as turn:
            step = turn * self.threads + self.rank
            with self.if_scope(step < extent):
                yield step

    def cell(self, name: str, value: ExprLike) -> BufferView:
        """A variable of the thread that can be assigned to, as element 0."""
        first = as_expr(value)
        cell = self.allocate(first.dtype, (1,), name)
        cell[0] = first
        return cell

    def search(self, low: ExprLike, high: ExprLike, bits: Expr | int, is_before: Callable[[Expr], Expr]) -> Expr:
        """The first position from `low` that `is_before` is false of, or `high`. They are less than 2**bits apart."""
        found = self.cell("found", low)
        with self.for_range(0, bits, "step") as step:
            jump = self.let("jump", 1 << bits - 1 - step)
            passes = if_then_else(jump <= high - found[0], is_before(found[0] + jump - 1), False)
            found[0] += select(passes, jump, 0)
        return self.let("place", found[0])

    def length(self, who: str, extent: Expr) -> Expr:
        """As an int32, which positions along it are."""
        if extent.dtype is not INT32:
            self.emit(Require(extent <= INT32.limits[1], f"{who} takes an axis of fewer than 2^31 elements"))
        return extent.astype(INT32)


def rows_of(shape: Shape, axis: int) -> Shape:
    return replaced(shape, axis)


def in_row(row: Shape, axis: int, index: Expr) -> Shape:
    return (*row[:axis], index, *row[axis:])
