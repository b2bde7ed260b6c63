"""The operators of `topi.nn` and `topi.image`, and the implementations and schedules under each target's name."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from crosswarp import Target, ops, te, tir
from crosswarp_tvm import tags
from crosswarp_tvm.arguments import Function, missing, pick, renamed
from crosswarp_tvm.operators import get_const_int, get_const_tuple, matmul, under


def dense(data: te.Tensor, weight: te.Tensor, bias: te.Tensor | None = None, out_dtype: object = None) -> te.Tensor:
    """The bare definition, for any target, since a program may bring its own schedule."""
    with Target("cpu -keys=generic"):
        like = ops.dense(data, weight, bias, out_dtype)  # It checks the arguments, and gives the shape and the type.
    k = te.reduce_axis((0, data.shape[-1]), name="k")

    def total(*position: tir.Expr) -> tir.Expr:
        *batch, i, j = position
        x, w = (each(*batch[: each.ndim - 2], row, k).astype(like.dtype) for each, row in ((data, i), (weight, j)))
        return te.sum(x * w, axis=k)

    result: te.Tensor = te.compute(like.shape, total, name="product")
    if bias is not None:
        product = result
        result = te.compute(
            like.shape, lambda *position: product(*position) + bias(position[-1]).astype(like.dtype), name="dense"
        )
    return result


def batch_matmul(
    tensor_a: te.Tensor,
    tensor_b: te.Tensor,
    oshape: Any = None,
    out_dtype: object = None,
    transpose_a: bool = False,
    transpose_b: bool = True,
) -> Any:
    return matmul(tensor_a, tensor_b, transpose_a, transpose_b, out_dtype)


def _along(x: te.Tensor, vector: te.Tensor, axis: int) -> te.Tensor:
    return ops.reshape(vector, [-1] + [1] * (x.ndim - 1 - axis % x.ndim))


def _widths(before: Sequence[int], after: Sequence[int] | None) -> list[tuple[int, int]]:
    return list(zip(before, after or before, strict=True))


def pad(data: te.Tensor, pad_before: Any, pad_after: Any = None, pad_value: Any = 0.0, name: str = "") -> te.Tensor:
    return ops.pad(data, _widths(pad_before, pad_after), "constant", getattr(pad_value, "value", pad_value))


def mirror_pad(data: te.Tensor, pad_before: Any, pad_after: Any = None, mode: str = "SYMMETRIC", name: str = "") -> Any:
    return ops.pad(data, _widths(pad_before, pad_after), mode.lower())


def _padding(padding: Any, window: Sequence[Any], dilation: Any) -> Any:
    """TOPI lists the widths before every axis, then those after."""
    rank = len(window)
    if isinstance(padding, str):
        gaps = dilation if isinstance(dilation, Sequence) else [dilation] * rank
        reaches = [(get_const_int(size) - 1) * gap for size, gap in zip(window, gaps, strict=True)]
        return pick("padding", padding, {"VALID": 0, "SAME": [(each - each // 2, each // 2) for each in reaches]})
    if isinstance(padding, Sequence) and len(padding) == 2 * rank:
        return _widths(padding[:rank], padding[rank:])
    return padding


def _in_layout(layout: str, function: Function, data: te.Tensor) -> Any:
    """Our operators take the channels before the axes of space."""
    ours = "NC" + "DHW"[5 - data.ndim :]
    if sorted(layout) != sorted(ours):
        raise missing(f"layout {layout!r} for `{data!r}`")
    if layout == ours:
        return function(data)
    result = function(ops.transpose(data, [*map(layout.index, ours)]))
    return ops.transpose(result, [*map(ours.index, layout)])


def _grouped(
    data: Any, kernel: Any, stride: Any, padding: Any, dilation: Any, groups: int, out_dtype: Any = None
) -> Any:
    return ops.conv(
        data, kernel, None, stride, _padding(padding, kernel.shape[2:], dilation), dilation, groups, out_dtype
    )


def _conv(
    data: Any, kernel: Any, stride: Any = 1, padding: Any = "VALID", dilation: Any = 1, out_dtype: Any = None
) -> Any:
    return _grouped(data, kernel, stride, padding, dilation, 1, out_dtype)


def _conv_nhwc(data: Any, kernel: Any, stride: Any, padding: Any, dilation: Any, out_dtype: Any = None) -> Any:
    filters = ops.transpose(kernel, (3, 2, 0, 1))
    return _in_layout("NHWC", lambda x: _conv(x, filters, stride, padding, dilation, out_dtype), data)


def conv2d(
    input: Any, filter: Any, strides: Any, padding: Any, dilation: Any, layout: str = "NCHW", out_dtype: Any = None
) -> Any:
    chosen = pick("layout of conv2d", layout, {"NCHW": _conv, "NHWC": _conv_nhwc})
    return chosen(input, filter, strides, padding, dilation, out_dtype)


def _depthwise(data: Any, kernel: Any, stride: Any, padding: Any, dilation: Any, out_dtype: Any = None) -> Any:
    channels, multiplier, *window = get_const_tuple(kernel.shape)
    filters = ops.reshape(kernel, (channels * multiplier, 1, *window))
    return _grouped(data, filters, stride, padding, dilation, channels, out_dtype)


def _transposed(data: Any, kernel: Any, strides: Any, padding: Any, out_dtype: Any, output_padding: Any) -> Any:
    widths = _padding(padding, kernel.shape[2:], 1)
    return ops.conv_transpose(data, kernel, None, strides, widths, output_padding, out_dtype=out_dtype)


def _resize(
    default_layout: str,
    data: te.Tensor,
    size: Any,
    layout: str = "",
    method: str = "linear",
    coordinate_transformation_mode: str = "half_pixel",
    rounding_method: str = "",
    bicubic_alpha: float = -0.5,
    bicubic_exclude: int = 0,
    out_dtype: object = None,
) -> Any:
    alignments = {"half_pixel": "half_pixel", "align_corners": "corners", "asymmetric": "asymmetric"}
    alignment = pick("coordinate_transformation_mode", coordinate_transformation_mode, alignments)
    roundings = {"round": "half_up", "round_prefer_ceil": "half_up", "round_prefer_floor": "half_down"}
    roundings |= {"floor": "down", "ceil": "up", "": "half_up" if alignment == "corners" else "down"}
    resized = partial(
        ops.resize,
        size=size,
        method=pick("method of resize", method, {"nearest_neighbor": "nearest", "linear": "linear", "cubic": "cubic"}),
        alignment=alignment,
        exclude_outside=method == "cubic" and bool(bicubic_exclude),
        rounding=pick("rounding_method", rounding_method, roundings),
        cubic_coefficient=bicubic_alpha,
    )
    source = data if data.dtype.is_float or method == "nearest_neighbor" else ops.astype(data, "float32")
    return ops.astype(_in_layout(layout or default_layout, resized, source), out_dtype or data.dtype)


def grid_sample(data: te.Tensor, grid: te.Tensor, method: str = "bilinear", layout: str = "NCHW") -> te.Tensor:
    """The second axis of `grid` holds the coordinates, and -1 and 1 are the centres of the end elements."""
    pick("layout of grid_sample", layout, {"NCHW": None})
    ours = pick("method of grid_sample", method, {"bilinear": "linear"})
    return ops.grid_sample(data, ops.transpose(grid, (0, 2, 3, 1)), ours, align_corners=True)


def _pool(
    default_layout: str,
    data: te.Tensor,
    kernel: Any,
    stride: Any,
    dilation: Any,
    padding: Any,
    pool_type: str,
    ceil_mode: bool = False,
    layout: str = "",
    count_include_pad: bool = True,
) -> Any:
    kinds = {"max": ops.max_pool, "avg": partial(ops.avg_pool, count_include_pad=count_include_pad)}
    function, widths = pick("pool_type", pool_type, kinds), _padding(padding, kernel, dilation)
    return _in_layout(
        layout or default_layout, lambda x: function(x, kernel, stride, widths, dilation, ceil_mode), data
    )


def global_pool(data: te.Tensor, pool_type: str, layout: str = "NCHW") -> Any:
    kinds = {"max": ops.global_max_pool, "avg": ops.global_avg_pool}
    return _in_layout(layout, pick("pool_type", pool_type, kinds), data)


def batch_norm(
    data: Any, gamma: Any, beta: Any, moving_mean: Any, moving_var: Any, axis: int = 1, epsilon: float = 1e-5
) -> list[te.Tensor]:
    """For inference, so the statistics come back as they were."""
    result = ops.batch_norm(data, gamma, beta, moving_mean, moving_var, axis, epsilon)
    return [result, ops.multiply(moving_mean, 1), ops.multiply(moving_var, 1)]


def group_norm(
    data: Any, gamma: Any, beta: Any, num_groups: int, channel_axis: int, axes: Sequence[int], epsilon: float = 1e-5
) -> te.Tensor:
    if channel_axis % data.ndim != 1 or sorted(axis % data.ndim for axis in axes) != [*range(2, data.ndim)]:
        raise missing(f"normalization of channels on axis {channel_axis} over {axes}; put the channels on axis 1")
    return ops.group_norm(data, num_groups, gamma, beta, epsilon)


def instance_norm(data: Any, gamma: Any, beta: Any, axis: Sequence[int], epsilon: float = 1e-5) -> te.Tensor:
    return group_norm(data, gamma, beta, get_const_int(data.shape[1]), 1, axis, epsilon)


_CONVOLUTIONS = {
    "conv1d_ncw": tags.tagged(_conv, "conv1d_ncw", "data kernel strides"),
    "conv2d_nchw": tags.tagged(_conv, "conv2d_nchw", "Input Filter"),
    "conv2d_nhwc": tags.tagged(_conv_nhwc, "conv2d_nhwc", "Input Filter"),
    "conv3d_ncdhw": tags.tagged(_conv, "conv3d_ncdhw", "Input Filter"),
    "group_conv2d_nchw": tags.tagged(_grouped, "group_conv2d_nchw", "Input Filter"),
    "depthwise_conv2d_nchw": tags.tagged(_depthwise, "depthwise_conv2d_nchw", "Input Filter"),
    "conv1d_transpose_ncw": tags.tagged(_transposed, "conv1d_transpose_ncw", "data kernel stride"),
    "conv2d_transpose_nchw": tags.tagged(_transposed, "conv2d_transpose_nchw", "Input Filter"),
    "conv3d_transpose_ncdhw": tags.tagged(_transposed, "conv3d_transpose_ncdhw", "Input Filter"),
}
_ON_EVERY_TARGET = _CONVOLUTIONS | under("batch_matmul", batch_matmul=batch_matmul)

NN: dict[str, Function] = {
    **_ON_EVERY_TARGET,
    **under("conv2d", conv2d=conv2d),
    **under("dense", dense=dense),
    **under(tags.ELEMWISE, relu=ops.relu, leaky_relu=ops.leaky_relu),
    **under(
        tags.BROADCAST,
        prelu=lambda x, slope, axis=1: ops.leaky_relu(x, _along(x, slope, axis)),
        bias_add=lambda data, bias, axis=1: ops.add(data, _along(data, bias, axis)),
    ),
    **under(
        tags.INJECTIVE, pad=pad, mirror_pad=mirror_pad, flatten=lambda data: ops.reshape(data, (data.shape[0], -1))
    ),
    **under(
        "pool",
        pool1d=partial(_pool, "NCW"),
        pool2d=partial(_pool, "NCHW"),
        pool3d=partial(_pool, "NCDHW"),
        pool=lambda data, kernel, stride, *rest, **named: _pool("NCHW", data, kernel, stride, 1, *rest, **named),
        global_pool=global_pool,
    ),
    **under(
        tags.COMM_REDUCE,
        softmax=ops.softmax,
        fast_softmax=ops.softmax,
        log_softmax=ops.log_softmax,
        layer_norm=renamed(ops.layer_norm, "data gamma beta axis epsilon"),
        rms_norm=renamed(ops.rms_norm, "data weight axis epsilon"),
        batch_norm=batch_norm,
        group_norm=group_norm,
        instance_norm=instance_norm,
    ),
}
IMAGE: dict[str, Function] = under(
    tags.INJECTIVE,
    resize1d=partial(_resize, "NCW"),
    resize2d=partial(_resize, "NCHW"),
    resize3d=partial(_resize, "NCDHW"),
    grid_sample=grid_sample,
)


def _implementation(name: str) -> Function:
    (chosen,) = (each for each in ops.implementations("dense") if each.name == name)
    return lambda data, weight, bias=None, out_dtype=None: chosen.compute(data, weight, bias, out_dtype)


def _target(**implementations: str) -> dict[str, Function]:
    """One function schedules everything: an implementation leaves its own schedule on the tensor that it gives."""
    computes = _ON_EVERY_TARGET | {name: _implementation(ours) for name, ours in implementations.items()}
    kinds = "injective elemwise broadcast reduce softmax dense adaptive_pool global_pool concatenate scan extern"
    kinds += " sort argsort topk scatter scatter_add"
    schedules: dict[str, Function] = {f"schedule_{name}": ops.schedule for name in (*kinds.split(), *computes)}
    return computes | schedules | {"schedule_pool": lambda outs, layout=None: ops.schedule(outs)}


GENERIC = _target(dense="dense_naive.generic")
X86 = _target(dense_pack="dense_pack.cpu", dense_nopack="dense_nopack.cpu")
GPU = _target(
    dense="dense_small_batch.gpu",
    dense_small_batch="dense_small_batch.gpu",
    dense_large_batch="dense_large_batch.gpu",
    dense_int8="dense_int8.gpu",
    dense_cublas="dense_cublas.cuda",
)
