"""Running sums and products, in parallel.

An axis is cut into runs. Each element combines the start of its own run with the totals of all earlier runs, and those
are the same problem, only shorter. So the work grows with the length, not with its square.
"""

from collections.abc import Sequence

from crosswarp import te
from crosswarp.ops.layout import flip, reshape
from crosswarp.ops.reduction import PRODUCT, total_type
from crosswarp.ops.shapes import Position, axis_of, check_tensor, define, replaced, widened
from crosswarp.te.reduction import CommReducer
from crosswarp.tir.construct import ceildiv
from crosswarp.tir.expr import ZERO, Const, Expr

RUNS = (16, 64)
"""Their lengths at each level. What is left after both is a thousandth of the axis."""


def _running(x: te.Tensor, axis: int, reducer: CommReducer, exclusive: bool, runs: Sequence[int]) -> te.Tensor:
    length = x.shape[axis]

    def span(at: Position, start: Expr, extent: Expr) -> Expr:
        k = te.reduce_axis((0, extent), name="k")
        return reducer(x(*replaced(at, axis, start + k)), axis=k)

    own = 0 if exclusive else 1
    if not runs or (isinstance(length, Const) and length.value <= 2 * runs[0]):
        return define("running", x.shape, lambda at: span(at, ZERO, at[axis] + own))
    run = runs[0]
    shorter = replaced(x.shape, axis, ceildiv(length, run))
    totals = define("totals", shorter, lambda at: span(at, at[axis] * run, te.min(length - at[axis] * run, run)))
    before = _running(totals, axis, reducer, True, runs[1:])
    within = define("within", x.shape, lambda at: span(at, at[axis] // run * run, at[axis] % run + own))
    return define("running", x.shape, lambda at: reducer(before(*replaced(at, axis, at[axis] // run)), within(*at)))


def cumulative(
    who: str, reducer: CommReducer, x: te.Tensor, axis: int | None, exclusive: bool, reverse: bool, dtype: object
) -> te.Tensor:
    check_tensor(who, x)
    source, along = (reshape(x, -1), 0) if axis is None else (x, axis_of(who, axis, x.ndim))
    result = total_type(x, dtype)
    terms = define("terms", source.shape, lambda at: widened(source(*at).astype(result)))
    running = _running(flip(terms, along) if reverse else terms, along, reducer, exclusive, RUNS)
    totals = define(who, source.shape, lambda at: running(*at).astype(result))
    return flip(totals, along) if reverse else totals


def cumsum(
    x: te.Tensor, axis: int | None = None, exclusive: bool = False, reverse: bool = False, dtype: object = None
) -> te.Tensor:
    """The running sum. `exclusive` leaves each element out of its own, and `reverse` starts from the end."""
    return cumulative("cumsum", te.sum, x, axis, exclusive, reverse, dtype)


def cumprod(
    x: te.Tensor, axis: int | None = None, exclusive: bool = False, reverse: bool = False, dtype: object = None
) -> te.Tensor:
    """The running product, with the options of `cumsum`."""
    return cumulative("cumprod", PRODUCT, x, axis, exclusive, reverse, dtype)
