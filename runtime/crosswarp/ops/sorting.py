"""Sorting and top-k, by a stable merge sort of integer keys.

A block sorts a tile in shared memory, and each further launch merges pairs of sorted runs. In both, a thread finds by a
binary search where its piece of a merged run starts in the two halves, and merges that piece alone. Top-k keeps only
the first k of every run.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from crosswarp import te
from crosswarp.errors import ArgumentError
from crosswarp.ops.by_hand import Builder, in_row, rows_of, threads_for, up_to
from crosswarp.ops.fusion import enclosed
from crosswarp.ops.layout import reshape
from crosswarp.ops.schedules.machine import has_wide_vectors, known, power_of_two_above
from crosswarp.ops.shapes import Shape, axis_of, check_tensor, define, replaced, size_of, widened
from crosswarp.target.target import Target
from crosswarp.tir.construct import ceildiv, if_then_else, maximum, minimum, reinterpret, select
from crosswarp.tir.dtype import INT32, DType
from crosswarp.tir.expr import Expr
from crosswarp.tir.ir_builder import BufferView, storage_sync
from crosswarp.tir.stmt import Require, Stmt

_TILE = 1024
_PIECE = 8
"""How much of a run one thread merges, where a block has many."""


def _key(value: Expr, descending: bool) -> Expr:
    """An integer that orders as NumPy orders the values. Floats would not do: a device may take denormals for zero."""
    if value.dtype.is_float:
        value = widened(value)
        signed = DType(f"int{value.dtype.bits}")
        bits, largest = reinterpret(value, signed), signed.limits[1]
        size = bits & largest
        infinity = int(np.array(np.inf, value.dtype.numpy).view(signed.numpy))
        value = select(size > infinity, largest, select(bits < 0, -size, size))
    elif value.dtype.bits < 32:
        value = value.astype(INT32)
    return ~value if descending else value


@dataclass(frozen=True)
class _Order:
    """The positions of the first `keep` elements along an axis, once it is sorted."""

    who: str
    axis: int
    descending: bool
    keep: int | None

    def __call__(self, inputs: Sequence[tuple[Any, Any]], shape: tuple[int, ...]) -> tuple[Any, Any]:
        """An element that may change places with another leaves both places open."""
        step = -1 if self.descending else 1
        low, high = (np.moveaxis(end, self.axis, -1)[..., ::step] for end in inputs[0])
        order = np.argsort(low, -1, kind="stable")
        low, high = np.take_along_axis(low, order, -1), np.take_along_axis(high, order, -1)
        reach = np.maximum.accumulate(np.where(low < high, high, low[..., :1]), -1)
        overlaps = np.logical_or.accumulate(low < high, -1)[..., :-1] & ~(reach[..., :-1] < low[..., 1:])
        is_open, last = np.zeros(order.shape, bool), order.shape[-1] - 1
        is_open[..., 1:] |= overlaps
        is_open[..., :-1] |= overlaps
        order = last - order if self.descending else order
        least, most = (np.where(is_open, end, order)[..., ::step][..., : self.keep] for end in (0, last))
        return np.moveaxis(least, -1, self.axis), np.moveaxis(most, -1, self.axis)

    def _kept(self, length: Expr) -> Expr:
        return length if self.keep is None else minimum(length, self.keep)

    def _merge(
        self,
        ib: Builder,
        key: Callable[[Expr], Expr],
        length: Expr,
        level: Expr,
        first: Expr,
        most: int,
        move: Callable[[Expr, Expr], None],
    ) -> None:
        """Calls `move(source, place)` for up to `most` places from `first`, where runs of 2**level are merged."""
        start = ib.let("start", first >> level + 1 << level + 1)
        middle = ib.let("middle", start + minimum(length - start, 1 << level))
        left = ib.let("left", self._kept(middle - start))
        right = ib.let("right", self._kept(minimum(length - middle, 1 << level)))
        done = ib.let("done", first - start)

        def goes_first(i: Expr, j: Expr) -> Expr:
            return key(start + i) <= key(middle + j)

        low, high = maximum(done - right, 0), minimum(done, left)
        taken = ib.cell("taken", ib.search(low, high, level + 1, lambda i: goes_first(i, done - 1 - i)))
        with ib.for_range(0, up_to(self._kept(left + right) - done, most), "next") as step:
            i, j = taken[0], done + step - taken[0]
            is_left = ib.let("is_left", if_then_else((i < left) & (j < right), goes_first(i, j), i < left))
            move(ib.let("source", select(is_left, start + i, middle + j)), first + step)
            taken[0] += is_left.astype(INT32)

    def write(self, x: te.Tensor, out: te.Tensor, target: Target) -> Stmt:
        ib, rows = Builder(), rows_of(x.shape, self.axis)
        length, order = ib.length(self.who, x.shape[self.axis]), ib.buffer_ptr(out)
        if self.keep is not None and length.variables:
            ib.emit(Require(length >= self.keep, f"{self.who} takes an axis of at least k = {self.keep} elements"))
        dtype = _key(te.const(0, x.dtype), self.descending).dtype
        room = target.capabilities.max_shared_memory_per_block // (2 * (dtype.nbytes + 4))
        tile = max(min(_TILE, power_of_two_above(room + 1) // 2, power_of_two_above(known(length, _TILE))), 2)
        threads = threads_for(target, max(tile // _PIECE, 1))
        tile = tile if has_wide_vectors(target) else min(tile, threads * _PIECE)
        piece, levels = tile // threads, tile.bit_length() - 1
        launches = max((max(known(length, 2**31), 1) - 1).bit_length() - levels, 0)

        def sides(shape: Shape, scope: str) -> list[BufferView]:
            """A merge reads one side and writes the other."""
            pairs = (("keys", dtype), ("positions", INT32))
            return [ib.allocate(each, (2, *shape), name, scope) for name, each in pairs]

        runs = sides((*rows, length), "global") if launches else []

        def store(is_last: Expr, side: Expr, row: Shape, place: Expr, key: Expr, position: Expr) -> None:
            with ib.if_scope(is_last if runs else True):
                order[in_row(row, self.axis, place)] = position
            if runs:
                with ib.else_scope():
                    runs[0][side, *row, place], runs[1][side, *row, place] = key, position

        with ib.kernel(ceildiv(length, tile), rows, threads, own_barriers=True) as (part, row):
            keys, positions = sides((te.const(tile),), "shared")
            start, size = part * tile, up_to(length - part * tile, tile)
            with ib.each(size) as i:
                keys[0, i], positions[0, i] = _key(x(*in_row(row, self.axis, start + i)), self.descending), start + i
            ib.emit(storage_sync("shared"))
            with ib.for_range(0, levels, "level") as level:
                side, shift = level % 2, minimum(level + 1, piece.bit_length() - 1)

                def move(source: Expr, place: Expr) -> None:
                    keys[1 - side, place], positions[1 - side, place] = keys[side, source], positions[side, source]

                with ib.each(up_to((size - 1 >> shift) + 1, tile), "piece") as number:
                    self._merge(ib, lambda i: keys[side, i], size, level, number << shift, piece, move)
                ib.emit(storage_sync("shared"))
            with ib.each(self._kept(size)) as i:
                store(length <= tile, te.const(0), row, start + i, keys[levels % 2, i], positions[levels % 2, i])
        if runs:
            with ib.for_range(0, launches, "launch") as launch:
                side, level = launch % 2, launch + levels
                with (
                    ib.if_scope(length - 1 >> level > 0),
                    ib.kernel(ceildiv(length, tile), rows, threads, own_barriers=True) as (part, row),
                ):

                    def move_on(source: Expr, place: Expr) -> None:
                        key, position = (each[side, *row, source] for each in runs)
                        store(length - 1 >> level <= 1, 1 - side, row, place, key, position)

                    first = part * tile + ib.rank * piece
                    self._merge(ib, lambda i: runs[0][side, *row, i], length, level, first, piece, move_on)
        return ib.get()


def stable_order(who: str, x: te.Tensor, axis: int, descending: bool = False, keep: int | None = None) -> te.Tensor:
    """As int32."""
    order = _Order(who, axis, bool(descending), keep)
    shape = x.shape if keep is None else replaced(x.shape, axis, size_of(keep))
    return enclosed("order", shape, INT32, [x], order, lambda out, target: order.write(x, out, target))


def _along(who: str, x: te.Tensor, axis: int | None) -> tuple[te.Tensor, int]:
    check_tensor(who, x)
    return (reshape(x, -1), 0) if axis is None else (x, axis_of(who, axis, x.ndim))


def _values(who: str, x: te.Tensor, order: te.Tensor, axis: int) -> te.Tensor:
    return define(who, order.shape, lambda at: x(*replaced(at, axis, order(*at))))


def _positions(who: str, order: te.Tensor, length: Expr, dtype: object) -> te.Tensor:
    if not DType(dtype).is_integer:
        raise ArgumentError(f"{who} gives positions, so its dtype is an integer type, not {dtype}")
    if (last := known(length, 0) - 1) > DType(dtype).limits[1]:
        raise ArgumentError(f"{who} gives positions up to {last}, which {dtype} cannot hold")
    return order if DType(dtype) is INT32 else define(who, order.shape, lambda at: order(*at).astype(dtype))


def sort(x: te.Tensor, axis: int | None = -1, descending: bool = False) -> te.Tensor:
    """Equal elements keep their order, also when descending. NaN is above every number, and -0.0 equals 0.0."""
    source, along = _along("sort", x, axis)
    return _values("sort", source, stable_order("sort", source, along, descending), along)


def argsort(x: te.Tensor, axis: int | None = -1, descending: bool = False, dtype: object = "int64") -> te.Tensor:
    """The position in `x` of each element that `sort` gives."""
    source, along = _along("argsort", x, axis)
    return _positions("argsort", stable_order("argsort", source, along, descending), source.shape[along], dtype)


def top_k(x: te.Tensor, k: int, axis: int = -1, largest: bool = True, dtype: object = "int64") -> list[te.Tensor]:
    """The `k` largest or smallest elements, the most extreme first, and their positions. The order is `sort`'s."""
    check_tensor("top_k", x)
    along = axis_of("top_k", axis, x.ndim)
    if not isinstance(k, Integral) or not 0 <= k <= known(x.shape[along], INT32.limits[1]):
        raise ArgumentError(f"the k of top_k is from 0 to the extent of axis {axis} of `{x!r}`, not {k!r}")
    order = stable_order("top_k", x, along, largest, int(k))
    return [_values("top_k", x, order, along), _positions("top_k", order, x.shape[along], dtype)]
