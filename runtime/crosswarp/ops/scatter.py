"""Operators that write to positions that a tensor gives.

They sort the updates by position, and each element of the result then gathers its own. So no atomics are needed, every
type works on every device, and duplicates are combined in the same order at every call.

A negative index counts from the end. A kernel cannot raise an error, so an update beyond either end is dropped.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from crosswarp import te
from crosswarp.errors import ArgumentError
from crosswarp.ops.by_hand import Builder, in_row, rows_of, threads_for, up_to
from crosswarp.ops.fusion import enclosed
from crosswarp.ops.indexing import from_start
from crosswarp.ops.layout import reshape
from crosswarp.ops.reduction import PRODUCT
from crosswarp.ops.schedules.machine import known
from crosswarp.ops.shapes import (
    ANY,
    INTEGERS,
    NUMBERS,
    Position,
    axis_of,
    check_one_type,
    check_tensor,
    count,
    define,
    ravel,
    replaced,
    same_shape,
    same_size,
    size_of,
    unravel,
    widened,
)
from crosswarp.ops.sorting import stable_order
from crosswarp.target.target import Target
from crosswarp.te.reduction import CommReducer
from crosswarp.tir.construct import all_of, ceildiv, select
from crosswarp.tir.dtype import INT32
from crosswarp.tir.expr import Expr
from crosswarp.tir.stmt import Stmt

_REDUCERS = {"none": None, "add": te.sum, "mul": PRODUCT, "min": te.min, "max": te.max}
_RUN_BITS = 6
_RUN = 1 << _RUN_BITS
"""Runs of this many sorted updates are reduced beforehand, so that many duplicates do not all fall to one thread."""
_PLACES_A_BLOCK = 256

Element = Callable[[Position], Expr]
Span = Callable[[Position], tuple[Expr, Expr]]


@dataclass(frozen=True)
class _Starts:
    """For each place along an axis, and for its end, how many of the sorted updates go to earlier places."""

    axis: int

    def __call__(self, inputs: Sequence[tuple[Any, Any]], shape: tuple[int, ...]) -> tuple[Any, Any]:
        def before(end: Any) -> Any:
            rows, result = np.sort(np.moveaxis(end, self.axis, -1)), np.empty(shape, int)
            for row in np.ndindex(rows.shape[:-1]):
                np.moveaxis(result, self.axis, -1)[row] = np.searchsorted(rows[row], np.arange(shape[self.axis]))
            return result

        least, greatest = inputs[0]
        return before(greatest), before(least)

    def write(self, targets: te.Tensor, order: te.Tensor, out: te.Tensor, target: Target) -> Stmt:
        ib, axis = Builder(), self.axis
        places, updates = ib.length("scatter", out.shape[axis]), order.shape[axis].astype(INT32)
        threads = threads_for(target, min(known(places, _PLACES_A_BLOCK), _PLACES_A_BLOCK))
        with (
            ib.kernel(ceildiv(places, _PLACES_A_BLOCK), rows_of(out.shape, axis), threads) as (part, row),
            ib.each(up_to(places - part * _PLACES_A_BLOCK, _PLACES_A_BLOCK)) as i,
        ):
            place = part * _PLACES_A_BLOCK + i

            def is_before(j: Expr) -> Expr:
                return targets(*in_row(row, axis, order(*in_row(row, axis, j)))) < place

            bits = known(updates, INT32.limits[1]).bit_length()
            ib.buffer_ptr(out)[in_row(row, axis, place)] = ib.search(0, updates, bits, is_before)
        return ib.get()


def _target(indices: Position, extents: Position) -> Expr:
    """The flat place that they name, or -1."""
    named = [(from_start(index, extent), extent) for index, extent in zip(indices, extents, strict=True)]
    inside = all_of((index >= 0) & (index < extent) for index, extent in named)
    return select(inside, ravel([index.astype(INT32) for index, _ in named], extents).astype(INT32), -1)


def _totals(
    reducer: CommReducer, update: Element, sorted_shape: Position, axis: int, span: Span, shape: Position
) -> te.Tensor:
    """The reduction of the sorted updates in `span(at)`: of whole runs, and of what is left at both ends."""
    length = sorted_shape[axis]

    def over(extent: Expr, most: Expr | int, term: Callable[[Expr], Expr]) -> Expr:
        k = te.reduce_axis((0, up_to(extent, most)), name="k")
        return reducer(term(k.var), axis=k)

    def term(at: Position, j: Expr) -> Expr:
        return widened(update(replaced(at, axis, j)))

    if known(length, 4 * _RUN) < 4 * _RUN:
        return define(
            "totals", shape, lambda at: over(span(at)[1] - span(at)[0], length, lambda k: term(at, span(at)[0] + k))
        )

    def whole_runs(at: Position) -> tuple[Expr, Expr]:
        low, high = span(at)
        first = te.min(low + _RUN - 1 & -_RUN, high)
        return first, te.max(high & -_RUN, first)

    def ends(at: Position) -> Expr:
        (low, high), (first, stop) = span(at), whole_runs(at)
        extent = high - low - (stop - first)
        return over(extent, 2 * _RUN, lambda k: term(at, low + k + select(low + k < first, 0, stop - first)))

    def middle(at: Position) -> Expr:
        first, stop = (end >> _RUN_BITS for end in whole_runs(at))
        return over(stop - first, length // _RUN, lambda k: runs(*replaced(at, axis, first + k)))

    def run(at: Position) -> Expr:
        return over(te.const(_RUN), _RUN, lambda k: term(at, at[axis] * _RUN + k))

    runs = define("runs", replaced(sorted_shape, axis, length // _RUN), run)
    parts = define("ends", shape, ends), define("middle", shape, middle)
    return define("totals", shape, lambda at: reducer(parts[0](*at), parts[1](*at)))


def _scattered(
    targets: te.Tensor, updates: te.Tensor, axis: int, places: Expr, reducer: CommReducer | None
) -> Callable[[Position, Expr], Expr]:
    """From a position and the old value there, gives the new. `targets` has the first axes of `updates`."""
    order, search = stable_order("scatter", targets, axis), _Starts(axis)
    starts = enclosed(
        "starts",
        replaced(targets.shape, axis, size_of(places + 1)),
        INT32,
        [targets, order],
        search,
        lambda out, target: search.write(targets, order, out, target),
    )

    def span(at: Position) -> tuple[Expr, Expr]:
        own = at[: targets.ndim]
        return starts(*own), starts(*replaced(own, axis, at[axis] + 1))

    def source(at: Position) -> Expr:
        return order(*at[: targets.ndim])

    def is_hit(at: Position) -> Expr:
        low, high = span(at)
        return low < high

    if reducer is None:
        last = define(
            "last",
            replaced(targets.shape, axis, places),
            lambda at: te.if_then_else(is_hit(at), source(replaced(at, axis, span(at)[1] - 1)), -1),
        )

        def overwritten(at: Position, old: Expr) -> Expr:
            chosen = last(*at[: targets.ndim])
            return te.if_then_else(chosen >= 0, updates(*replaced(at, axis, chosen)), old)

        return overwritten
    shape = replaced(updates.shape, axis, places)
    totals = _totals(reducer, lambda at: updates(*replaced(at, axis, source(at))), updates.shape, axis, span, shape)
    # Adding a total of nothing would turn -0.0 into 0.0.
    return lambda at, old: select(is_hit(at), reducer(widened(old), totals(*at)).astype(old.dtype), old)


def _checked(who: str, x: te.Tensor, indices: te.Tensor, updates: te.Tensor, reduction: str) -> CommReducer | None:
    if not isinstance(reduction, str) or reduction not in _REDUCERS:
        raise ArgumentError(f"{who} has no reduction {reduction!r}; it has {', '.join(_REDUCERS)}")
    for operand in (x, updates):
        check_tensor(who, operand, NUMBERS if reduction in ("add", "mul") else ANY)
    check_tensor(who, indices, INTEGERS, 1)
    check_one_type(who, x, updates)
    return _REDUCERS[reduction]


def scatter_elements(
    x: te.Tensor, indices: te.Tensor, updates: te.Tensor, axis: int = 0, reduction: str = "none"
) -> te.Tensor:
    """A copy of `x` in which each update goes to its own position, but with its index in the place of `axis`.

    `reduction` is `add`, `mul`, `min` or `max` to combine the old value and all its updates. With `none` the last wins.
    """
    reducer = _checked("scatter_elements", x, indices, updates, reduction)
    along = axis_of("scatter_elements", axis, x.ndim)
    if indices.ndim != x.ndim or not same_shape(indices.shape, updates.shape):
        raise ArgumentError(
            f"scatter_elements takes indices and updates of one shape, with as many axes as `{x!r}`, "
            f"not `{indices!r}` and `{updates!r}`"
        )
    shorter = [i for i in range(x.ndim) if i != along and not same_size(indices.shape[i], x.shape[i])]
    if any(not 0 <= known(indices.shape[i], -1) <= known(x.shape[i], -1) for i in shorter):
        raise ArgumentError(f"scatter_elements needs `{indices!r}` to fit in `{x!r}` on every axis but {axis}")
    targets = define("targets", indices.shape, lambda at: _target([indices(*at)], [x.shape[along]]))
    new = _scattered(targets, updates, along, x.shape[along], reducer)

    def element(at: Position) -> Expr:
        return te.if_then_else(all_of(at[i] < indices.shape[i] for i in shorter), new(at, x(*at)), x(*at))

    return define("scatter_elements", x.shape, element)


def scatter_nd(x: te.Tensor, indices: te.Tensor, updates: te.Tensor, reduction: str = "none") -> te.Tensor:
    """A copy of `x` with whole slices updated. The last axis of `indices` holds positions in the first axes of `x`.

    `updates` has the shape of `gather_nd(x, indices)`, and `reduction` is as in `scatter_elements`.
    """
    reducer = _checked("scatter_nd", x, indices, updates, reduction)
    *listed, last = indices.shape
    if not 0 <= (depth := known(last, -1)) <= x.ndim:
        raise ArgumentError(f"`{indices!r}` does not hold positions in `{x!r}`, as scatter_nd needs")
    named, rest = x.shape[:depth], x.shape[depth:]
    if not same_shape(updates.shape, (*listed, *rest)):
        raise ArgumentError(f"scatter_nd takes updates of the shape {(*listed, *rest)}, not `{updates!r}`")
    number = count(listed)
    targets = define(
        "targets", [number], lambda at: _target([indices(*unravel(at[0], listed), i) for i in range(depth)], named)
    )
    new = _scattered(targets, reshape(updates, (number, *rest)), 0, count(named), reducer)
    return define("scatter_nd", x.shape, lambda at: new((ravel(at[:depth], named), *at[depth:]), x(*at)))
