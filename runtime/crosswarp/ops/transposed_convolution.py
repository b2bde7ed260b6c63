"""Transposed convolution: a matrix product that gives each input's patch, and a sum over the patches that overlap.

So no product is spent on the zeros that a stride would put between the inputs.
"""

from crosswarp import te
from crosswarp.errors import ArgumentError
from crosswarp.ops.contraction import dense
from crosswarp.ops.layout import reshape, swapaxes
from crosswarp.ops.shapes import (
    NUMBERS,
    Position,
    check_one_type,
    check_tensor,
    count,
    define,
    is_negative,
    ravel,
    same_shape,
    same_size,
    size_of,
    whole_numbers,
    working_type,
)
from crosswarp.ops.window import Padding, Steps, padding_of
from crosswarp.tir.construct import all_of
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import Expr

_WHO = "conv_transpose"


def _patches(x: te.Tensor, w: te.Tensor, groups: int, dtype: DType) -> te.Tensor:
    """`[batch, group, filter and offset, place]`."""
    depth, rows = size_of(w.shape[0] // groups), count(w.shape[1:])
    filters = swapaxes(reshape(w, (groups, depth, rows)), 1, 2)
    inputs = swapaxes(reshape(x, (x.shape[0], groups, depth, count(x.shape[2:]))), 2, 3)
    shared = define("filters", (x.shape[0], *filters.shape), lambda at: filters(*at[1:]))
    return dense(shared, inputs, out_dtype=dtype)


def conv_transpose(
    x: te.Tensor,
    w: te.Tensor,
    bias: te.Tensor | None = None,
    stride: Steps = 1,
    padding: Padding = 0,
    output_padding: Steps = 0,
    dilation: Steps = 1,
    groups: int = 1,
    out_dtype: object = None,
) -> te.Tensor:
    """The gradient of `conv` by its input, with the filters `w[channels, filters / groups, *window]`.

    Element `i` of `x` adds its product with element `k` of a window to position `i * stride + k * dilation`, summing in
    `out_dtype`. `output_padding` adds positions at the end of each axis, and `padding` takes some from either side.
    """
    for operand in (x, w):
        check_tensor(_WHO, operand, NUMBERS, 3)
    check_one_type(_WHO, x, w)
    rank, space, window = x.ndim - 2, x.shape[2:], w.shape[2:]
    (groups,) = whole_numbers(_WHO, "groups", groups, 1, 1)
    if w.ndim != x.ndim or not same_size(w.shape[0], x.shape[1]):
        raise ArgumentError(f"the filters `{w!r}` of {_WHO} must have the axes of `{x!r}`, and its channels first")
    if not same_size(w.shape[0] % groups, 0):
        raise ArgumentError(f"{_WHO} cannot share the channels of `{x!r}` among {groups} groups")
    share = w.shape[1]
    if bias is not None:
        check_tensor(_WHO, bias, NUMBERS)
        if not same_shape(bias.shape, (share * groups,)):
            raise ArgumentError(f"the bias of {_WHO} has {size_of(share * groups)} elements, unlike `{bias!r}`")
    steps, gaps = whole_numbers(_WHO, "stride", stride, rank, 1), whole_numbers(_WHO, "dilation", dilation, rank, 1)
    sides, extras = padding_of(_WHO, padding, rank), whole_numbers(_WHO, "output_padding", output_padding, rank, 0)
    extents = [
        (space[axis] - 1) * steps[axis] + (window[axis] - 1) * gaps[axis] + 1 + extras[axis] - sum(sides[axis])
        for axis in range(rank)
    ]
    if any(map(is_negative, extents)):
        raise ArgumentError(f"the padding {padding} of {_WHO} is more than its whole result for `{x!r}`")
    dtype = x.dtype if out_dtype is None else DType(out_dtype)
    patches = _patches(x, w, groups, working_type(dtype))
    offsets = [te.reduce_axis((0, extent), name=f"w{axis}") for axis, extent in enumerate(window)]

    def overlap(at: Position) -> Expr:
        spread = [at[2 + axis] + sides[axis][0] - offsets[axis].var * gaps[axis] for axis in range(rank)]
        place = [each // step for each, step in zip(spread, steps, strict=True)]
        meets = all_of(
            (each % step).equal(0) & (i >= 0) & (i < extent)
            for each, step, i, extent in zip(spread, steps, place, space, strict=True)
        )
        row = ravel([at[1] % share, *(axis.var for axis in offsets)], w.shape[1:])
        term = patches(at[0], at[1] // share, row, ravel(place, space))
        return te.sum(te.if_then_else(meets, term, te.const(0, patches.dtype)), axis=offsets)

    sums = define("sums", (x.shape[0], share * groups, *(te.max(extent, 0) for extent in extents)), overlap)

    def biased(at: Position) -> Expr:
        return (sums(*at) if bias is None else sums(*at) + bias(at[1]).astype(sums.dtype)).astype(dtype)

    return define(_WHO, sums.shape, biased)
