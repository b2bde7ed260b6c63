"""Softmax and the normalization layers. They work in float32 at least, and round once."""

from crosswarp import te
from crosswarp.errors import ArgumentError
from crosswarp.ops.layout import reshape
from crosswarp.ops.reduction import Element, Rows
from crosswarp.ops.shapes import (
    FLOATS,
    Axes,
    Position,
    axis_of,
    broadcast_read,
    check_broadcasts_to,
    check_tensor,
    define,
    same_shape,
    same_size,
    size_of,
    whole_numbers,
    widened,
)
from crosswarp.tir.construct import select
from crosswarp.tir.expr import Expr


def _rows(who: str, x: te.Tensor, axis: Axes) -> tuple[Rows, Element]:
    check_tensor(who, x, FLOATS)
    return Rows(who, x, axis), lambda at: widened(x(*at))


def softmax(x: te.Tensor, axis: Axes = -1) -> te.Tensor:
    """`exp(x) / sum(exp(x))`, without overflow."""
    rows, term = _rows("softmax", x, axis)
    peak = rows.reduce("peak", te.max, term)
    weights = define("weights", x.shape, lambda at: te.exp(term(at) - peak(at)))
    total = rows.reduce("total", te.sum, lambda at: weights(*at))
    share = rows.once_a_row("share", lambda at: 1 / total(at))
    return define("softmax", x.shape, lambda at: (weights(*at) * share(at)).astype(x.dtype))


def log_softmax(x: te.Tensor, axis: Axes = -1) -> te.Tensor:
    """`log(softmax(x))`, without underflow, and accurate where it is close to zero."""
    rows, term = _rows("log_softmax", x, axis)
    peak = rows.reduce("peak", te.max, term)
    shifted = define("shifted", x.shape, lambda at: term(at) - peak(at))
    # The peak's own term is 1, beside which small ones would be lost.
    peaks = rows.reduce("peaks", te.sum, lambda at: shifted(*at).equal(0).astype("int32"))
    rest = rows.reduce("rest", te.sum, lambda at: select(shifted(*at).equal(0), 0, te.exp(shifted(*at))))
    offset = rows.once_a_row("offset", lambda at: te.log1p(rest(at) + (peaks(at) - 1)))
    return define("log_softmax", x.shape, lambda at: (shifted(*at) - offset(at)).astype(x.dtype))


def _standardized(who: str, x: te.Tensor, axis: Axes, eps: float) -> Element:
    rows, term = _rows(who, x, axis)
    average, variance = rows.moments(term)
    inverse = rows.once_a_row("inverse", lambda at: te.rsqrt(variance(at) + eps))
    return lambda at: (term(at) - average(at)) * inverse(at)


def _scaled(who: str, x: te.Tensor, value: Element, scale: te.Tensor | None, bias: te.Tensor | None) -> te.Tensor:
    for operand in (scale, bias):
        if operand is not None:
            check_tensor(who, operand, FLOATS)
            check_broadcasts_to(who, operand, x.shape)

    normalized = define("normalized", x.shape, value)

    def element(at: Position) -> Expr:
        y = normalized(*at)
        y = y if scale is None else y * broadcast_read(scale, at).astype(y.dtype)
        y = y if bias is None else y + broadcast_read(bias, at).astype(y.dtype)
        return y.astype(x.dtype)

    return define(who, x.shape, element)


def _by_channel(who: str, x: te.Tensor, axis: int, vector: te.Tensor) -> te.Tensor:
    """Shaped so that it broadcasts along that axis of `x`."""
    check_tensor(who, vector, FLOATS)
    if not same_shape(vector.shape, x.shape[axis : axis + 1]):
        raise ArgumentError(f"{who} takes an element for each channel, on axis {axis} of `{x!r}`, not `{vector!r}`")
    return reshape(vector, (x.shape[axis], *[1] * (x.ndim - axis - 1)))


def _scaled_by_channel(
    who: str, x: te.Tensor, axis: int, value: Element, scale: te.Tensor | None, bias: te.Tensor | None
) -> te.Tensor:
    return _scaled(who, x, value, *(None if v is None else _by_channel(who, x, axis, v) for v in (scale, bias)))


def layer_norm(
    x: te.Tensor, scale: te.Tensor | None = None, bias: te.Tensor | None = None, axis: Axes = -1, eps: float = 1e-5
) -> te.Tensor:
    """`(x - mean) / sqrt(var + eps) * scale + bias`, with the statistics taken over `axis`, one or several."""
    return _scaled("layer_norm", x, _standardized("layer_norm", x, axis, eps), scale, bias)


def rms_norm(x: te.Tensor, scale: te.Tensor | None = None, axis: Axes = -1, eps: float = 1e-5) -> te.Tensor:
    """`x / sqrt(mean(x * x) + eps) * scale`."""
    rows, term = _rows("rms_norm", x, axis)
    power = rows.mean("power", lambda at: term(at) * term(at))
    inverse = rows.once_a_row("inverse", lambda at: te.rsqrt(power(at) + eps))
    return _scaled("rms_norm", x, lambda at: term(at) * inverse(at), scale, None)


def batch_norm(
    x: te.Tensor,
    scale: te.Tensor | None,
    bias: te.Tensor | None,
    mean: te.Tensor,
    variance: te.Tensor,
    axis: int = 1,
    eps: float = 1e-5,
) -> te.Tensor:
    """`(x - mean) / sqrt(variance + eps) * scale + bias`, with given statistics for each channel on `axis`."""
    check_tensor("batch_norm", x, FLOATS)
    along = axis_of("batch_norm", axis, x.ndim)
    centre, spread = (_by_channel("batch_norm", x, along, vector) for vector in (mean, variance))
    inverse = define("inverse", spread.shape, lambda at: te.rsqrt(widened(spread(*at)) + eps))

    def standardized(at: Position) -> Expr:
        return (widened(x(*at)) - broadcast_read(centre, at)) * broadcast_read(inverse, at)

    return _scaled_by_channel("batch_norm", x, along, standardized, scale, bias)


def instance_norm(
    x: te.Tensor, scale: te.Tensor | None = None, bias: te.Tensor | None = None, eps: float = 1e-5
) -> te.Tensor:
    """Normalizes each channel of each sample of `[batch, channels, *space]`."""
    check_tensor("instance_norm", x, FLOATS, 3)
    standardized = _standardized("instance_norm", x, range(2, x.ndim), eps)
    return _scaled_by_channel("instance_norm", x, 1, standardized, scale, bias)


def group_norm(
    x: te.Tensor, groups: int, scale: te.Tensor | None = None, bias: te.Tensor | None = None, eps: float = 1e-5
) -> te.Tensor:
    """Normalizes each group of channels of each sample. The scale and the bias are for each channel."""
    check_tensor("group_norm", x, FLOATS, 2)
    (groups,) = whole_numbers("group_norm", "groups", groups, 1, 1)
    if not same_size(x.shape[1] % groups, 0):
        raise ArgumentError(f"group_norm cannot share the channels of `{x!r}` among {groups} groups")
    share = size_of(x.shape[1] // groups)
    grouped = reshape(x, (x.shape[0], groups, share, *x.shape[2:]))
    value = _standardized("group_norm", grouped, range(2, grouped.ndim), eps)
    return _scaled_by_channel(
        "group_norm", x, 1, lambda at: value((at[0], at[1] // share, at[1] % share, *at[2:])), scale, bias
    )
