"""What the converters take and give."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from crosswarp import ops, te
from crosswarp.te import Tensor
from crosswarp.tir import Expr

Known = NDArray[Any]
"""Marks a converter's parameter whose value is needed at import, since it decides a shape or an axis."""

Converter = Callable[..., Tensor | Sequence[Tensor]]
"""Takes a node's inputs by position, and its attributes by name. What its signature refuses is unsupported."""

Body = Callable[..., Sequence[Tensor]]
"""An attribute that is a graph: a function from its inputs to its outputs."""

_TYPES = (
    "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 FLOAT DOUBLE "
    "BFLOAT16 FLOAT8E4M3FN FLOAT8E4M3FNUZ FLOAT8E5M2 FLOAT8E5M2FNUZ"
)
DTYPES: dict[int, str] = {
    code: np.dtype(helper.tensor_dtype_to_np_dtype(code)).name
    for code in map(TensorProto.DataType.Value, _TYPES.split())
}


def shape_of(x: Tensor) -> tuple[int, ...]:
    return tuple(int(extent) for extent in x.shape)  # type: ignore[call-overload]


def integers(values: Known | Sequence[int]) -> list[int]:
    return [int(value) for value in np.ravel(values)]


def computed(name: str, shape: Sequence[int], element: Callable[..., Expr]) -> Tensor:
    result: Tensor = te.compute(tuple(shape), element, name=name)
    return result


def filled(shape: Sequence[int], value: float, dtype: object) -> Tensor:
    return computed("constant", shape, lambda *at: te.const(value, dtype))


def counting(length: int, trailing: int = 0) -> Tensor:
    """0, 1, 2 and so on, before `trailing` axes of extent 1."""
    return computed("counting", (length, *[1] * trailing), lambda *at: at[0])


def widened(x: Tensor) -> Tensor:
    """Floats of less than 32 bits would round at each step."""
    return ops.astype(x, "float32") if x.dtype.bits < 32 else x


def part(x: Tensor, axis: int, start: int | None, stop: int | None) -> Tensor:
    return ops.strided_slice(x, [start], [stop], axes=[axis])


def item(x: Tensor, position: int, axis: int = 0) -> Tensor:
    """The slice at that position, without its axis."""
    return ops.squeeze(part(x, axis, position, position + 1 or None), axis)
