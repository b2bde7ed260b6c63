"""Softmax and the normalization layers."""

from crosswarp import ops
from crosswarp.te import Tensor
from crosswarp_suites.onnx_import.operators.values import Converter, shape_of, widened


def _from(axis: int, x: Tensor) -> range:
    return range(axis % x.ndim, x.ndim)


def _layer(
    x: Tensor, scale: Tensor, bias: Tensor | None = None, *, axis: int = -1, epsilon: float = 1e-5
) -> tuple[Tensor, Tensor, Tensor]:
    axes, wide = _from(axis, x), ops.astype(x, "float32")
    inverse = ops.rsqrt(ops.add(ops.var(wide, axes, keepdims=True), epsilon))
    return ops.layer_norm(x, scale, bias, axes, epsilon), ops.mean(wide, axes, keepdims=True), inverse


def _batch(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> list[Tensor]:
    if not training_mode:
        return [ops.batch_norm(x, scale, bias, mean, variance, eps=epsilon)]
    axes = [0, *range(2, x.ndim)]
    current = ops.mean(x, axes), ops.var(x, axes)
    running = [
        ops.add(ops.multiply(old, momentum), ops.multiply(new, 1 - momentum))
        for old, new in zip((mean, variance), current, strict=True)
    ]
    return [ops.batch_norm(x, scale, bias, *current, eps=epsilon), *running]


def _group(x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5) -> Tensor:
    return ops.group_norm(x, num_groups, scale, bias, epsilon)


def _mean_variance(x: Tensor, *, axes: tuple[int, ...] = (0, 2, 3), epsilon: float = 1e-9) -> Tensor:
    centred = ops.subtract(x, ops.mean(x, axes or None, keepdims=True))
    return ops.divide(centred, ops.add(ops.std(x, axes or None, keepdims=True), epsilon))


def _unit_length(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    length = ops.norm(x, axis, keepdims=True, ord=p)
    return ops.where(ops.equal(length, 0), 0, ops.divide(x, length))


def _local_response(x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Tensor:
    squares = ops.reshape(ops.square(widened(x)), (shape_of(x)[0], 1, shape_of(x)[1], -1))
    means = ops.avg_pool(squares, (size, 1), 1, [((size - 1) // 2, size // 2), 0], count_include_pad=True)
    divisor = ops.power(ops.add(ops.multiply(ops.reshape(means, x.shape), alpha), bias), beta)
    return ops.astype(ops.divide(widened(x), divisor), x.dtype)


CONVERTERS: dict[str, Converter] = {
    "BatchNormalization": _batch,
    "GroupNormalization": _group,
    "InstanceNormalization": lambda x, scale, bias, *, epsilon=1e-5: ops.instance_norm(x, scale, bias, epsilon),
    "LRN": _local_response,
    "LayerNormalization": _layer,
    "LogSoftmax": ops.log_softmax,
    "LpNormalization": _unit_length,
    "MeanVarianceNormalization": _mean_variance,
    "RMSNormalization": lambda x, scale, *, axis=-1, epsilon=1e-5: ops.rms_norm(x, scale, _from(axis, x), epsilon),
    "Softmax": ops.softmax,
}
