"""Convolution and pooling over `[batch, channels, *space]`, with any number of axes of space."""

from crosswarp import te
from crosswarp.errors import ArgumentError
from crosswarp.ops import reduction
from crosswarp.ops.contraction import dense
from crosswarp.ops.contraction.problem import OVERLAPS
from crosswarp.ops.layout import reshape, swapaxes
from crosswarp.ops.schedules.planner import ALIGNS_LANES, UNPACKS
from crosswarp.ops.shapes import (
    FLOATS,
    NUMBERS,
    Position,
    check_one_type,
    check_tensor,
    count,
    define,
    ravel,
    same_shape,
    same_size,
    size_of,
    unravel,
    whole_numbers,
    widened,
    working_type,
)
from crosswarp.ops.window import Padding, Steps, Window
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import ONE, ZERO, Expr


def conv(
    x: te.Tensor,
    w: te.Tensor,
    bias: te.Tensor | None = None,
    stride: Steps = 1,
    padding: Padding = 0,
    dilation: Steps = 1,
    groups: int = 1,
    out_dtype: object = None,
) -> te.Tensor:
    """Correlates `x` with the filters `w[filters, channels / groups, *window]`, summing in `out_dtype`."""
    for operand in (x, w):
        check_tensor("conv", operand, NUMBERS, 3)
    check_one_type("conv", x, w)
    (groups,) = whole_numbers("conv", "groups", groups, 1, 1)
    if w.ndim != x.ndim or not same_size(w.shape[1] * groups, x.shape[1]):
        raise ArgumentError(f"in {groups} groups, the filters `{w!r}` do not match the channels and axes of `{x!r}`")
    if not same_size(w.shape[0] % groups, 0):
        raise ArgumentError(f"conv cannot share the filters `{w!r}` among {groups} groups")
    if bias is not None:
        check_tensor("conv", bias, NUMBERS)
        if not same_shape(bias.shape, w.shape[:1]):
            raise ArgumentError(f"the bias of conv has an element for each filter of `{w!r}`, unlike `{bias!r}`")
    window = Window("conv", x, w.shape[2:], stride, padding, dilation)
    dtype = x.dtype if out_dtype is None else DType(out_dtype)
    sums = (_depthwise if w.shape[1] is ONE and groups > 1 else _as_dense)(x, w, window, groups, working_type(dtype))

    def biased(at: Position) -> Expr:
        return (sums(*at) if bias is None else sums(*at) + bias(at[1]).astype(sums.dtype)).astype(dtype)

    return define("conv", sums.shape, biased)


def _depthwise(x: te.Tensor, w: te.Tensor, window: Window, groups: int, dtype: DType) -> te.Tensor:
    axes, share = window.axes(), size_of(w.shape[0] // groups)
    offset = [axis.var for axis in axes]

    def total(at: Position) -> Expr:
        element = window.read((at[0], at[1] // share), at[2:], offset, te.const(0, x.dtype))
        return te.sum(element.astype(dtype) * w(at[1], 0, *offset).astype(dtype), axis=axes)

    return define("sums", (x.shape[0], w.shape[0], *window.places), total)


def _shifted(x: te.Tensor, window: Window) -> te.Tensor:
    """`[batch, channels, *offset, *place]`. With the places last, a row is a row of `x`, and is copied in vectors."""
    zero, shape = te.const(0, x.dtype), (*x.shape[:2], *window.size, *window.places)
    if not window.slides_by_rows:
        return define("shifted", shape, lambda at: window.read(at[:2], at[x.ndim :], at[2 : x.ndim], zero))
    # The offsets along the first axis share one copy, which is all that a CPU stores.
    padded = define(
        "padded",
        (*x.shape[:2], *window.size[1:], window.padded_rows, *window.places[1:]),
        lambda at: window.read(at[:2], at[x.ndim - 1 :], (ZERO, *at[2 : x.ndim - 1]), zero),
    )

    def element(at: Position) -> Expr:
        offset, place = at[2 : x.ndim], at[x.ndim :]
        return padded(*at[:2], *offset[1:], window.first_row(place[0], offset[0]), *place[1:])

    shifted = define("shifted", shape, element)
    padded.op.attrs[ALIGNS_LANES] = shifted.op.attrs[UNPACKS] = True
    return shifted


def _as_dense(x: te.Tensor, w: te.Tensor, window: Window, groups: int, dtype: DType) -> te.Tensor:
    """Filters times patches, where a patch is all that lies under one place of the window."""
    share, depth = size_of(w.shape[0] // groups), count(w.shape[1:])
    batch = (x.shape[0], groups) if groups > 1 else (x.shape[0],)

    def group_of(at: Position) -> Expr:
        return at[1] if groups > 1 else ZERO

    patches = swapaxes(reshape(_shifted(x, window), (*batch, depth, count(window.places))), -1, -2)
    if window.slides_by_rows:
        patches.op.attrs[OVERLAPS] = tuple(window.size)
    filters = define(
        "filters",
        (*(batch if groups > 1 else ()), share, depth),
        lambda at: w(group_of(at) * share + at[-2], *unravel(at[-1], w.shape[1:])),
    )
    product = dense(filters, patches, out_dtype=dtype)

    def total(at: Position) -> Expr:
        row = (at[1] // share, at[1] % share) if groups > 1 else (at[1],)
        return product(at[0], *row, ravel(at[2:], window.places))

    return define("sums", (x.shape[0], w.shape[0], *window.places), total)


def conv2d(
    x: te.Tensor,
    w: te.Tensor,
    bias: te.Tensor | None = None,
    stride: Steps = 1,
    padding: Padding = 0,
    dilation: Steps = 1,
    groups: int = 1,
    out_dtype: object = None,
) -> te.Tensor:
    """`conv` of `[batch, channels, height, width]`. With a group for each channel it is depthwise."""
    check_tensor("conv2d", x)
    if x.ndim != 4:
        raise ArgumentError(f"conv2d takes [batch, channels, height, width], not `{x!r}`; ops.conv takes any rank")
    return conv(x, w, bias, stride, padding, dilation, groups, out_dtype)


def _pool_window(
    who: str, x: te.Tensor, size: Steps, stride: Steps | None, padding: Padding, dilation: Steps, ceil_mode: bool
) -> Window:
    sizes = whole_numbers(who, "size", size, x.ndim - 2, 1)
    return Window(who, x, sizes, sizes if stride is None else stride, padding, dilation, ceil_mode)


def max_pool(
    x: te.Tensor,
    size: Steps,
    stride: Steps | None = None,
    padding: Padding = 0,
    dilation: Steps = 1,
    ceil_mode: bool = False,
) -> te.Tensor:
    """The largest element under each window. The stride is the size by default; `ceil_mode` keeps a last, cut one."""
    check_tensor("max_pool", x, least_rank=3)
    window = _pool_window("max_pool", x, size, stride, padding, dilation, ceil_mode)
    axes = window.axes()

    def largest(at: Position) -> Expr:
        return te.max(window.read(at[:2], at[2:], [axis.var for axis in axes], te.min_value(x.dtype)), axis=axes)

    return define("max_pool", (*x.shape[:2], *window.places), largest)


def avg_pool(
    x: te.Tensor,
    size: Steps,
    stride: Steps | None = None,
    padding: Padding = 0,
    dilation: Steps = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
) -> te.Tensor:
    """The mean under each window, placed as in `max_pool`. Padding counts, as zeros, only if asked."""
    check_tensor("avg_pool", x, FLOATS, 3)
    window = _pool_window("avg_pool", x, size, stride, padding, dilation, ceil_mode)
    axes = window.axes()

    def total(at: Position) -> Expr:
        return te.sum(
            widened(window.read(at[:2], at[2:], [axis.var for axis in axes], te.const(0, x.dtype))), axis=axes
        )

    sums = define("sums", (*x.shape[:2], *window.places), total)
    return define(
        "avg_pool", sums.shape, lambda at: (sums(*at) / window.covered(at[2:], count_include_pad)).astype(x.dtype)
    )


def global_max_pool(x: te.Tensor) -> te.Tensor:
    """The largest element of each channel. The axes of space stay, with extent 1."""
    check_tensor("global_max_pool", x, least_rank=3)
    return reduction.max(x, range(2, x.ndim), keepdims=True)


def global_avg_pool(x: te.Tensor) -> te.Tensor:
    """The mean of each channel. The axes of space stay, with extent 1."""
    check_tensor("global_avg_pool", x, FLOATS, 3)
    return reduction.mean(x, range(2, x.ndim), keepdims=True)
