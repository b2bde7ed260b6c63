"""Read a tensor at positions that come from data, and may lie between its elements."""

import math
from collections.abc import Sequence

from crosswarp import te
from crosswarp.errors import ArgumentError
from crosswarp.ops.interpolation import Filter, check_choice
from crosswarp.ops.shapes import FLOATS, Position, check_tensor, define, same_size
from crosswarp.tir.construct import all_of, any_of, select
from crosswarp.tir.dtype import FLOAT32
from crosswarp.tir.expr import TRUE, Expr

_PADDINGS = ("zeros", "border", "reflection")
_FAR = 8
"""A coordinate that is beyond the reach of every filter on every axis, and whose position still fits an index."""


def _position(coordinate: Expr, extent: Expr, padding: str, align_corners: bool) -> Expr:
    if padding == "reflection":
        # No step of this rounds.
        turn = coordinate - 4 * te.round(coordinate * 0.25)
        coordinate = select(abs(turn) > 1, te.copysign(2, turn) - turn, turn)
    else:
        coordinate = te.min(te.max(coordinate, -_FAR), _FAR)
    last = (extent - 1).astype(coordinate.dtype)
    return (coordinate * (last if align_corners else extent.astype(coordinate.dtype)) + last) * 0.5


def _source(index: Expr, extent: Expr, padding: str, align_corners: bool) -> tuple[Expr, Expr]:
    """The element that stands for this one of the padded axis, and whether one does. Any index gives a safe one."""
    is_there = (index >= 0) & (index < extent) if padding == "zeros" else TRUE
    if padding == "reflection":
        # A filter reaches two elements past an end, and so past the other end too of a very short axis.
        before, after = (0, 2 * extent - 2) if align_corners else (-1, 2 * extent - 1)
        index = te.min(index, after - index)
        index = te.max(index, before - index)
        index = te.min(index, after - index)
    return te.max(te.min(index, extent - 1), 0), is_there


def _taps(position: Expr, shape: Filter) -> list[tuple[Expr, int, Expr | None]]:
    """For each: a whole position, its offset from that, and its weight."""
    if not shape.radius:
        return [(te.round(position), 0, None)]
    below = te.floor(position)
    part = position - below
    offsets = range(1 - shape.radius, 1 + shape.radius)
    return [(below, k, shape.weight(k - part if k > 0 else part - k, k in (0, 1))) for k in offsets]


def grid_sample(
    x: te.Tensor,
    grid: te.Tensor,
    method: str = "linear",
    padding: str = "zeros",
    align_corners: bool = False,
    cubic_coefficient: float = -0.75,
) -> te.Tensor:
    """Reads `x[batch, channels, *space]` at `grid[batch, *places, coordinates]`, for `[batch, channels, *places]`.

    The coordinates name the last axis of space first. -1 and 1 are the outer edges of an axis's end elements, or with
    `align_corners` their centres. Beyond them `padding` is zeros, border or reflection. The methods are nearest, whose
    ties go to the even element, linear and cubic. A coordinate that is NaN gives NaN.
    """
    check_tensor("grid_sample", x, FLOATS, 3)
    check_tensor("grid_sample", grid, FLOATS, 2)
    shape, space = Filter("grid_sample", method, cubic_coefficient), x.shape[2:]
    check_choice("grid_sample", "padding", padding, _PADDINGS)
    if not same_size(grid.shape[0], x.shape[0]) or not same_size(grid.shape[-1], len(space)):
        raise ArgumentError(f"`{grid!r}` must have the batch of `{x!r}` first, and {len(space)} coordinates last")
    dtype = max(FLOAT32, x.dtype, grid.dtype, key=lambda each: each.bits)

    def element(at: Position) -> Expr:
        coordinates = [grid(at[0], *at[2:], k).astype(dtype) for k in reversed(range(len(space)))]
        positions = [_position(*pair, padding, align_corners) for pair in zip(coordinates, space, strict=True)]

        def sample(chosen: Sequence[tuple[Expr, Expr]]) -> Expr:
            """Interpolates along the axes that have no element chosen yet."""
            if (axis := len(chosen)) == len(space):
                is_there = all_of([*(extent > 0 for extent in space), *(there for _, there in chosen)])
                return te.if_then_else(is_there, x(*at[:2], *(i for i, _ in chosen)).astype(dtype), te.const(0, dtype))
            terms = []
            for whole, offset, weight in _taps(positions[axis], shape):
                index = select(te.isnan(whole), 0, whole).astype(space[axis].dtype) + offset
                value = sample([*chosen, _source(index, space[axis], padding, align_corners)])
                terms.append(value if weight is None else weight * value)
            return sum(terms[1:], terms[0])

        value = sample([]) if shape.radius else select(any_of(map(te.isnan, positions)), math.nan, sample([]))
        return value.astype(x.dtype)

    return define("grid_sample", (*x.shape[:2], *grid.shape[1:-1]), element)
