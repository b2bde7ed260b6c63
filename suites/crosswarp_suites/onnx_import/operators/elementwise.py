"""Arithmetic, logic, casts and activations."""

import functools
import math
from collections.abc import Callable

import ml_dtypes

from crosswarp import ops
from crosswarp.te import Tensor
from crosswarp.tir import DType
from crosswarp_suites.onnx_import.operators.values import DTYPES, Converter, filled, shape_of


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return ops.divide(a, b) if a.dtype.is_float else ops.trunc_divide(a, b)


def _power(base: Tensor, exponent: Tensor) -> Tensor:
    """The two may differ in type, and the result has the base's."""
    if exponent.dtype.is_float and not base.dtype.is_float:
        return ops.astype(ops.power(ops.astype(base, "float64"), ops.astype(exponent, "float64")), base.dtype)
    return ops.power(base, ops.astype(exponent, base.dtype))


def _across(operator: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda *operands: functools.reduce(operator, operands)


def _shift(x: Tensor, amount: Tensor, *, direction: str) -> Tensor:
    return ops.left_shift(x, amount) if direction == "LEFT" else ops.right_shift(x, amount)


def _is_infinite(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    if detect_negative and detect_positive:
        return ops.isinf(x)
    if detect_negative or detect_positive:
        return ops.equal(x, math.inf if detect_positive else -math.inf)
    return filled(shape_of(x), False, "bool")


def _shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    above = ops.where(ops.greater(x, lambd), ops.subtract(x, bias), 0)
    return ops.where(ops.less(x, -lambd), ops.add(x, bias), above)


def _swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return ops.silu(x) if alpha == 1 else ops.multiply(x, ops.sigmoid(ops.multiply(x, alpha)))


def cast(x: Tensor, dtype: DType, saturate: bool = True) -> Tensor:
    """An 8-bit float that saturates takes its largest value for all that lie beyond."""
    if saturate and dtype.is_float and dtype.bits == 8:
        largest = float(ml_dtypes.finfo(dtype.numpy).max)  # type: ignore[no-untyped-call]
        x = ops.clip(x if x.dtype == "float64" else ops.astype(x, "float32"), -largest, largest)
    return ops.astype(x, dtype)


def _dropout(x: Tensor, ratio: object = None, *, seed: int = 0) -> tuple[Tensor, Tensor]:
    """In inference, where nothing is dropped."""
    return x, filled(shape_of(x), True, "bool")


_SAME_NAME = (
    "Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Equal Erf Exp Expm1 Floor Gelu Greater IsNaN Less "
    "Log Log1p Mish Reciprocal Relu Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh Where"
)

CONVERTERS: dict[str, Converter] = {
    **{name: getattr(ops, name.lower()) for name in _SAME_NAME.split()},
    "And": ops.logical_and,
    "BitCast": lambda x, *, to: ops.reinterpret(ops.astype(x, "uint8") if x.dtype.is_bool else x, DTYPES[to]),
    "BitShift": _shift,
    "BitwiseAnd": ops.bitwise_and,
    "BitwiseNot": ops.bitwise_not,
    "BitwiseOr": ops.bitwise_or,
    "BitwiseXor": ops.bitwise_xor,
    "Cast": lambda x, *, to, saturate=1: cast(x, DType(DTYPES[to]), bool(saturate)),
    "CastLike": lambda x, like, *, saturate=1: cast(x, like.dtype, bool(saturate)),
    "Clip": ops.clip,
    "Div": _divide,
    "Dropout": _dropout,
    "GeGLU": lambda gate, x, *, approximate="none": ops.multiply(ops.gelu(gate, approximate), x),
    "GreaterOrEqual": ops.greater_equal,
    "HardSigmoid": ops.hard_sigmoid,
    "HardSwish": ops.hard_swish,
    "Identity": lambda x: x,
    "IsInf": _is_infinite,
    "LeakyRelu": ops.leaky_relu,
    "LessOrEqual": ops.less_equal,
    "Max": _across(ops.maximum),
    "Mean": lambda *operands: ops.divide(_across(ops.add)(*operands), len(operands)),
    "Min": _across(ops.minimum),
    "Mod": lambda a, b, *, fmod=0: ops.fmod(a, b) if fmod else ops.mod(a, b),
    "Mul": ops.multiply,
    "Neg": ops.negative,
    "Not": ops.logical_not,
    "Or": ops.logical_or,
    "PRelu": ops.leaky_relu,
    "Pow": _power,
    "Shrink": _shrink,
    "Sub": ops.subtract,
    "Sum": _across(ops.add),
    "SwiGLU": lambda gate, x, *, alpha=1.0: ops.multiply(_swish(gate, alpha=alpha), x),
    "Swish": _swish,
    "ThresholdedRelu": ops.thresholded_relu,
    "Xor": ops.logical_xor,
}
