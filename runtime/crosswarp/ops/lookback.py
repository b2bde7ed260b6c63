"""A running sum that reads its input once, in blocks that never depend on each other's progress.

A block sums a tile and publishes the total. To learn what comes before its tile, it looks back for the nearest running
total, which every few tiles publish too, and adds the totals of the tiles from there on. No API promises that another
block ever gets to run, so a total that does not appear after a few looks is computed again from the input.

Either way the totals are added from left to right, so the result does not depend on timing. A number is published in
halves, each in a word with a flag of its own, so relaxed atomics of 32 bits are all that a device needs.
"""

from numbers import Integral

from crosswarp import te
from crosswarp.errors import ArgumentError
from crosswarp.ops.by_hand import Builder, in_row, rows_of, threads_for, up_to
from crosswarp.ops.cumulative import RUNS, cumulative
from crosswarp.ops.fusion import with_kernels
from crosswarp.ops.shapes import Shape, axis_of, unravel, working_type
from crosswarp.target.target import Target
from crosswarp.tir.construct import ceildiv, if_then_else, reinterpret
from crosswarp.tir.dtype import INT32, DType
from crosswarp.tir.expr import Expr
from crosswarp.tir.stmt import Stmt

_RUN, _RUNS_A_TILE = RUNS
"""Those of the definition, so that its bound holds."""
_TILE = _RUN * _RUNS_A_TILE
_STRIDE = 4
"""The last of every so many tiles publishes its running total."""
_OWN, _RUNNING = 0, 1
_FLAG = 1 << 16


class _Board:
    """Where the tiles of each row publish."""

    def __init__(self, ib: Builder, rows: Shape, tiles: Expr, dtype: DType) -> None:
        self._ib, self._dtype, self._bits = ib, dtype, DType(f"uint{dtype.bits}")
        self._halves = dtype.bits // 16
        self.size = tiles * 2 * self._halves + 1
        self.words = ib.allocate("uint32", (*rows, self.size), "board", "global")

    def _at(self, row: Shape, tile: Expr, kind: int, half: int) -> Shape:
        return (*row, (tile * 2 + kind) * self._halves + half + 1)

    def ticket(self, row: Shape) -> Expr:
        """Tiles go to blocks in the order in which those start, so that few totals are missing."""
        return self._ib.atomic("add", self.words, (*row, 0), 1, name="ticket").astype(INT32)

    def publish(self, row: Shape, tile: Expr, kind: int, value: Expr) -> None:
        for half in range(self._halves):
            word = (reinterpret(value, self._bits) >> 16 * half).astype("uint32") & _FLAG - 1 | _FLAG
            self._ib.atomic("store", self.words, self._at(row, tile, kind, half), word)

    def look(self, row: Shape, tile: Expr, kind: int) -> tuple[Expr, Expr]:
        """Whether the number is there, and the number."""
        is_there, bits = te.const(True), te.const(0, self._bits)
        for half in range(self._halves):
            word = self._ib.atomic("load", self.words, self._at(row, tile, kind, half), name="word")
            is_there, bits = is_there & (word >= _FLAG), bits | (word & _FLAG - 1).astype(self._bits) << 16 * half
        return is_there, reinterpret(bits, self._dtype)


class _Scan:
    def __init__(self, x: te.Tensor, axis: int | None, exclusive: bool, reverse: bool, patience: int) -> None:
        self._x, self._is_flat, self._axis = x, axis is None, axis or 0
        self._exclusive, self._reverse, self._patience = exclusive, reverse, patience

    def write(self, out: te.Tensor, target: Target) -> Stmt:
        ib, rows = Builder(), rows_of(out.shape, self._axis)
        length, threads = ib.length("single_pass_cumsum", out.shape[self._axis]), threads_for(target, _RUNS_A_TILE)
        dtype = INT32 if out.dtype.is_integer and out.dtype.bits < 32 else working_type(out.dtype)
        tiles, zero = ceildiv(length, _TILE), te.const(0, dtype)
        board = _Board(ib, rows, tiles, dtype)

        def place(row: Shape, i: Expr) -> Shape:
            return in_row(row, self._axis, length - 1 - i if self._reverse else i)

        def term(row: Shape, i: Expr) -> Expr:
            at = unravel(place(row, i)[0], self._x.shape) if self._is_flat else place(row, i)
            return self._x(*at).astype(out.dtype).astype(dtype)

        def total_of(row: Shape, tile: Expr) -> Expr:
            """Of an earlier tile, which is whole."""
            total, looks, is_known = ib.allocate(dtype, 1, "total"), ib.cell("looks", 0), ib.cell("is_known", False)
            with ib.while_loop(~is_known[0] & (looks[0] < self._patience)):
                is_known[0], total[0] = board.look(row, tile, _OWN)
                looks[0] += 1
            with ib.if_scope(~is_known[0]):
                total[0] = zero
                with ib.for_range(0, _RUNS_A_TILE, "run") as run:
                    partial = ib.cell("partial", zero)
                    with ib.for_range(0, _RUN, "k", "unroll") as k:
                        partial[0] += term(row, tile * _TILE + run * _RUN + k)
                    total[0] += partial[0]
            return total[0]

        def sum_before(row: Shape, tile: Expr) -> Expr:
            before, start = ib.cell("before", zero), ib.cell("start", tile // _STRIDE * _STRIDE * bool(self._patience))
            is_found = ib.cell("is_found", False)
            with ib.while_loop(~is_found[0] & (start[0] > 0)):
                is_found[0], value = board.look(row, start[0] - 1, _RUNNING)
                before[0] = te.if_then_else(is_found[0], value, zero)
                start[0] -= te.if_then_else(is_found[0], 0, _STRIDE)
            with ib.while_loop(start[0] < tile):
                before[0] += total_of(row, start[0])
                start[0] += 1
            return before[0]

        with (
            ib.kernel(ceildiv(board.size, _TILE), rows, threads) as (part, row),
            ib.each(up_to(board.size - part * _TILE, _TILE)) as i,
        ):
            board.words[*row, part * _TILE + i] = 0
        with ib.kernel(tiles, rows, threads) as (_, row):
            # One more than a run, so that threads side by side use different banks.
            within = ib.allocate(dtype, (_RUNS_A_TILE, _RUN + 1), "within", "shared")
            offsets = ib.allocate(dtype, _RUNS_A_TILE, "offsets", "shared")
            carry, number = ib.allocate(dtype, 1, "carry", "shared"), ib.allocate(INT32, 1, "number", "shared")
            with ib.each(1):
                number[0] = board.ticket(row)
            tile = ib.let("tile", number[0])
            rest = length - tile * _TILE
            with ib.each(_TILE) as i:
                within[i // _RUN, i % _RUN + 1] = if_then_else(i < rest, term(row, tile * _TILE + i), zero)
            with ib.each(_RUNS_A_TILE, "run") as run:
                within[run, 0] = zero
                with ib.for_range(0, _RUN, "k", "unroll") as k:
                    within[run, k + 1] += within[run, k]
            with ib.each(1):
                own = ib.cell("own", zero)
                with ib.for_range(0, _RUNS_A_TILE, "run") as run:
                    offsets[run] = own[0]
                    own[0] += within[run, _RUN]
                board.publish(row, tile, _OWN, own[0])
                carry[0] = sum_before(row, tile)
                with ib.if_scope((tile % _STRIDE).equal(_STRIDE - 1)):
                    board.publish(row, tile, _RUNNING, carry[0] + own[0])
            with ib.each(_TILE) as i, ib.if_scope(i < rest):
                total = carry[0] + offsets[i // _RUN] + within[i // _RUN, i % _RUN + (not self._exclusive)]
                ib.buffer_ptr(out)[place(row, tile * _TILE + i)] = total.astype(out.dtype)
        return ib.get()


def single_pass_cumsum(
    x: te.Tensor,
    axis: int | None = None,
    exclusive: bool = False,
    reverse: bool = False,
    dtype: object = None,
    patience: int = 32,
) -> te.Tensor:
    """`cumsum` in one pass over the data, for long rows.

    A block looks for the total of an earlier tile `patience` times before it computes that total itself. This changes
    only the speed. With 0 it takes nothing from other blocks, as if none of them ever ran, which is for tests.
    """
    result = cumulative("single_pass_cumsum", te.sum, x, axis, exclusive, reverse, dtype)
    if not isinstance(patience, Integral) or not 0 <= patience <= INT32.limits[1]:
        raise ArgumentError(f"the patience of single_pass_cumsum is a whole number from 0 up, not {patience!r}")
    along = None if axis is None else axis_of("single_pass_cumsum", axis, x.ndim)
    return with_kernels(result, [x], _Scan(x, along, bool(exclusive), bool(reverse), int(patience)).write)
