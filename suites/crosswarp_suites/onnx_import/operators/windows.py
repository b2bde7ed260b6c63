"""Convolution and pooling."""

import math
from collections.abc import Callable, Sequence

from crosswarp import ops, te
from crosswarp.te import Tensor
from crosswarp.tir import Expr
from crosswarp_suites.onnx_import.operators.values import (
    Converter,
    Known,
    computed,
    counting,
    integers,
    part,
    shape_of,
    widened,
)

Steps = Sequence[int] | None


def _geometry(
    x: Tensor, size: Sequence[int], strides: Steps, pads: Steps, dilations: Steps, auto_pad: str
) -> tuple[Sequence[int], list[tuple[int, int]], Sequence[int]]:
    """The stride, the padding and the dilation, as `ops` takes them."""
    rank = len(size)
    stride, dilation, given = strides or [1] * rank, dilations or [1] * rank, pads or [0] * 2 * rank
    if not auto_pad.startswith("SAME"):
        return stride, list(zip(given[:rank], given[rank:], strict=True)), dilation
    padding = []
    for extent, width, step, gap in zip(shape_of(x)[2:], size, stride, dilation, strict=True):
        total = max((extent - 1) // step * step + (width - 1) * gap + 1 - extent, 0)
        before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        padding.append((before, total - before))
    return stride, padding, dilation


def convolution(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    kernel_shape: Steps = None,
    strides: Steps = None,
    pads: Steps = None,
    dilations: Steps = None,
    auto_pad: str = "NOTSET",
    group: int = 1,
) -> Tensor:
    geometry = _geometry(x, kernel_shape or shape_of(w)[2:], strides, pads, dilations, auto_pad)
    return ops.conv(x, w, bias, *geometry, groups=group)


def _average_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    strides: Steps = None,
    pads: Steps = None,
    dilations: Steps = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Tensor:
    stride, padding, dilation = _geometry(x, kernel_shape, strides, pads, dilations, auto_pad)
    if not count_include_pad:
        return ops.avg_pool(x, kernel_shape, stride, padding, dilation, bool(ceil_mode))
    if ceil_mode and pads is None:
        # Without `pads`, and only then, ONNX's reference also counts what a last window overhangs.
        padding = [(0, step - 1) for step in stride]
    return ops.avg_pool(x, kernel_shape, stride, padding, dilation, bool(ceil_mode and pads), count_include_pad=True)


def _max_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    strides: Steps = None,
    pads: Steps = None,
    dilations: Steps = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    storage_order: int = 0,
) -> tuple[Tensor, Tensor]:
    stride, padding, dilation = _geometry(x, kernel_shape, strides, pads, dilations, auto_pad)
    y = ops.max_pool(x, kernel_shape, stride, padding, dilation, bool(ceil_mode))
    offsets = [te.reduce_axis((0, size), name="w") for size in kernel_shape]

    def first_match(n: Expr, c: Expr, *place: Expr) -> Expr:
        steps = zip(place, stride, offsets, dilation, padding, strict=True)
        at = [i * step + k.var * gap - before for i, step, k, gap, (before, _) in steps]
        axes = list(zip(at, shape_of(x)[2:], strict=True))
        flat = n * shape_of(x)[1] + c
        for i, size in axes[:: -1 if storage_order else 1]:
            flat = flat * size + i
        inside = te.all(*((i >= 0) & (i < size) for i, size in axes))
        return te.min(flat, axis=offsets, where=te.if_then_else(inside, x(n, c, *at).equal(y(n, c, *place)), False))

    return y, ops.astype(computed("indices", shape_of(y), first_match), "int64")


def _p_norm(x: Tensor, p: int, total: Callable[[Tensor], Tensor]) -> Tensor:
    size = ops.abs(widened(x))
    power = size
    for _ in range(p - 1):
        power = ops.multiply(power, size)
    sums = total(power)
    return ops.astype(sums if p == 1 else ops.sqrt(sums) if p == 2 else ops.power(sums, 1 / p), x.dtype)


def _lp_pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    strides: Steps = None,
    pads: Steps = None,
    dilations: Steps = None,
    auto_pad: str = "NOTSET",
    p: int = 2,
) -> Tensor:
    geometry = _geometry(x, kernel_shape, strides, pads, dilations, auto_pad)

    def total(powers: Tensor) -> Tensor:
        means = ops.avg_pool(powers, kernel_shape, *geometry, count_include_pad=True)
        return ops.multiply(means, math.prod(kernel_shape))

    return _p_norm(x, p, total)


def _conv_transpose(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    kernel_shape: Steps = None,
    strides: Steps = None,
    pads: Steps = None,
    dilations: Steps = None,
    output_padding: Steps = None,
    output_shape: Steps = None,
    auto_pad: str = "NOTSET",
    group: int = 1,
) -> Tensor:
    space, window = shape_of(x)[2:], shape_of(w)[2:]
    stride, padding, dilation = _geometry(x, window, strides, pads, dilations, "NOTSET")
    extra = [*(output_padding or [0] * len(window))]
    if output_shape or auto_pad.startswith("SAME"):
        for axis, size in enumerate(output_shape or [n * step for n, step in zip(space, stride, strict=True)]):
            surplus = (space[axis] - 1) * stride[axis] + (window[axis] - 1) * dilation[axis] + 1 + extra[axis] - size
            total, extra[axis] = max(surplus, 0), extra[axis] - min(surplus, 0)
            before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            padding[axis] = before, total - before
    return ops.conv_transpose(x, w, bias, stride, padding, extra, dilation, group)


def _columns_to_image(
    x: Tensor, image: Known, block: Known, *, strides: Steps = None, pads: Steps = None, dilations: Steps = None
) -> Tensor:
    """A transposed convolution whose filters each pick one offset."""
    window, (batch, rows, _) = integers(block), shape_of(x)
    stride, padding, dilation = _geometry(x, window, strides, pads, dilations, "NOTSET")
    axes = zip(integers(image), padding, window, dilation, stride, strict=True)
    steps, extra = zip(*(divmod(n + sum(pad) - (k - 1) * gap - 1, step) for n, pad, k, gap, step in axes), strict=True)
    area = math.prod(window)
    filters = ops.reshape(ops.one_hot(ops.mod(counting(rows), area), area, dtype=x.dtype), (rows, 1, *window))
    places = ops.reshape(x, (batch, rows, *(each + 1 for each in steps)))
    return ops.conv_transpose(places, filters, None, stride, padding, extra, dilation, rows // area)


def _causal_conv(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    past: Tensor | None = None,
    *,
    dilation: int = 1,
    activation: str = "none",
) -> tuple[Tensor, Tensor]:
    (_, channels, length), history = shape_of(x), (shape_of(w)[2] - 1) * dilation
    whole = ops.pad(x, [(0, 0), (0, 0), (history, 0)]) if past is None else ops.concatenate([past, x], 2)
    state = part(whole, 2, length, None)
    if not length:
        return x, state
    y = ops.conv(whole, w, bias, dilation=dilation, groups=channels, out_dtype=widened(x).dtype)
    return ops.astype(y if activation == "none" else ops.silu(y), x.dtype), state


CONVERTERS: dict[str, Converter] = {
    "AveragePool": _average_pool,
    "CausalConvWithState": _causal_conv,
    "Col2Im": _columns_to_image,
    "Conv": convolution,
    "ConvTranspose": _conv_transpose,
    "GlobalAveragePool": ops.global_avg_pool,
    "GlobalLpPool": lambda x, *, p=2: _p_norm(x, p, lambda powers: ops.sum(powers, range(2, x.ndim), keepdims=True)),
    "GlobalMaxPool": ops.global_max_pool,
    "LpPool": _lp_pool,
    "MaxPool": _max_pool,
}
