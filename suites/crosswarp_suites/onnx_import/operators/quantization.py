"""Numbers that stand for `(value - zero) * scale`."""

from crosswarp import ops
from crosswarp.te import Tensor
from crosswarp.tir import DType
from crosswarp_suites.onnx_import.operators.elementwise import cast
from crosswarp_suites.onnx_import.operators.values import DTYPES, Converter, part, shape_of, widened
from crosswarp_suites.onnx_import.operators.windows import Steps, convolution


def _spread(values: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """One value for all of `x`, or one for each position or block along `axis`, in a shape that broadcasts to `x`."""
    if block_size:
        return part(ops.repeat(values, block_size, axis), axis, 0, shape_of(x)[axis])
    if all(size == 1 for size in shape_of(values)):
        return ops.reshape(values, ())
    return values if values.ndim > 1 else ops.reshape(values, (-1, *[1] * (x.ndim - 1 - axis % x.ndim)))


def _centred(x: Tensor, zero: Tensor | None, axis: int, block_size: int = 0) -> Tensor:
    wide = "int32" if x.dtype.is_integer else "float32"
    x = ops.astype(x, wide)
    return x if zero is None else ops.subtract(x, _spread(ops.astype(zero, wide), x, axis, block_size))


def _stored(steps: Tensor, zero: Tensor | None, dtype: DType) -> Tensor:
    """The nearest value of the type. `steps` are in units of the scale."""
    steps = ops.round(steps) if dtype.is_integer else steps
    steps = steps if zero is None else ops.add(steps, ops.astype(zero, steps.dtype))
    return ops.astype(ops.clip(steps, *dtype.limits), dtype) if dtype.is_integer else cast(steps, dtype)


def _quantize(
    x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1, block_size: int = 0, output_dtype: int = 0
) -> Tensor:
    steps = widened(ops.divide(ops.astype(x, scale.dtype), _spread(scale, x, axis, block_size)))
    if zero is None:
        return _stored(steps, None, DType(DTYPES.get(output_dtype, "uint8")))
    return _stored(steps, _spread(zero, x, axis, block_size), zero.dtype)


def _dequantize(x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1, block_size: int = 0) -> Tensor:
    scales = _spread(widened(scale), x, axis, block_size)
    return ops.astype(ops.multiply(_centred(x, zero, axis, block_size), scales), scale.dtype)


def _quantize_to_fit(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = ops.minimum(ops.min(x), 0), ops.maximum(ops.max(x), 0)
    scale = ops.where(ops.equal(low, high), 1, ops.divide(ops.subtract(high, low), 255))
    zero = _stored(ops.divide(ops.negative(low), scale), None, DType("uint8"))
    return _quantize(x, scale, zero), scale, zero


def _integer_matmul(a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None) -> Tensor:
    return ops.matmul(_centred(a, a_zero, -2), _centred(b, b_zero, -1))


def _requantized(sums: Tensor, a_scale: Tensor, b_scale: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    factor = ops.divide(ops.multiply(widened(a_scale), widened(b_scale)), widened(scale))
    return _stored(ops.multiply(sums, factor), zero, zero.dtype)


def _quantized_matmul(
    a: Tensor, a_scale: Tensor, a_zero: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor, scale: Tensor, zero: Tensor
) -> Tensor:
    return _requantized(_integer_matmul(a, b, a_zero, b_zero), _spread(a_scale, a, -2), b_scale, scale, zero)


def _integer_conv(
    x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, *, pads: Steps = None
) -> Tensor:
    return convolution(_centred(x, x_zero, 1), _centred(w, w_zero, 0), pads=pads)


def _quantized_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    *,
    pads: Steps = None,
) -> Tensor:
    sums = _integer_conv(x, w, x_zero, w_zero, pads=pads)
    return _requantized(sums, x_scale, _spread(w_scale, sums, 1), scale, zero)


CONVERTERS: dict[str, Converter] = {
    "ConvInteger": _integer_conv,
    "DequantizeLinear": _dequantize,
    "DynamicQuantizeLinear": _quantize_to_fit,
    "MatMulInteger": _integer_matmul,
    "QLinearConv": _quantized_conv,
    "QLinearMatMul": _quantized_matmul,
    "QuantizeLinear": _quantize,
}
