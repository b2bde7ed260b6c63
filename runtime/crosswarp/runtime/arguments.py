"""Check a call's arguments against its parameters, and bind a function's symbolic sizes."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from crosswarp.errors import ArgumentError
from crosswarp.kernel.opencl_images import sampler_bits
from crosswarp.kernel.signature import Parameter
from crosswarp.runtime.array import NDArray
from crosswarp.runtime.device import Device
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.dtype import STORAGE_NAMES, DType
from crosswarp.tir.evaluate import evaluate_size
from crosswarp.tir.expr import Var

Value = NDArray | np.generic


def checked_arguments(name: str, parameters: Sequence[Parameter], args: Sequence[object]) -> list[Value]:
    """The arrays as they are, and each number in its parameter's type."""
    if len(args) != len(parameters):
        names = ", ".join(param.name for param in parameters)
        raise ArgumentError(f"`{name}` takes {len(parameters)} arguments ({names}), but got {len(args)}")
    values: list[Value] = []
    for param, arg in zip(parameters, args, strict=True):
        what = f"argument `{param.name}` of `{name}`"
        if param.role == "array":
            values.append(_checked_array(what, param, arg))
        elif param.is_null:
            values.append(np.uint64(0))
        elif param.is_sampler:
            values.append(np.uint32(sampler_bits(what, arg)))
        else:
            values.append(_checked_whole(what, param, arg) if param.nbytes else checked_scalar(what, param.dtype, arg))
    return values


def _checked_whole(what: str, param: Parameter, arg: object) -> np.void:
    """The bytes of a vector or a structure."""
    lanes, data = param.nbytes // param.dtype.nbytes, None
    if isinstance(arg, np.ndarray | np.void) and arg.dtype.kind == "V" and not arg.dtype.hasobject:
        data = arg.tobytes()
    elif isinstance(arg, bytes):
        data = arg
    elif isinstance(arg, tuple | list) or (isinstance(arg, np.ndarray) and arg.ndim == 1):
        # A vector of three takes the room of four.
        numbers = [*arg, 0] if (len(arg), lanes) == (3, 4) else arg
        data = b"".join(checked_scalar(f"an item of {what}", param.dtype, each).tobytes() for each in numbers)
    if data is None or len(data) != param.nbytes:
        raise ArgumentError(
            f"{what} is passed whole, so it must be {lanes} numbers of type {param.dtype} or a NumPy record of "
            f"{param.nbytes} bytes, not {type(arg).__name__ if data is None else f'{len(data)} bytes'}"
        )
    return np.void(data)


def _checked_array(what: str, param: Parameter, arg: object) -> NDArray:
    if not isinstance(arg, NDArray):
        raise ArgumentError(f"{what} must be an array from cw.nd.array or cw.nd.empty, not {type(arg).__name__}")
    if (arg.dtype.element if param.shape is None else arg.dtype) not in (dtypes := (param.dtype, *param.views)):
        raise ArgumentError(f"{what} must be {' or '.join(map(str, dtypes))}, but is {arg.dtype}")
    if param.shape is not None and len(arg.shape) != len(param.shape):
        raise ArgumentError(f"{what} must have shape {param.shape}, but has {arg.shape}")
    return arg


def checked_scalar(what: str, dtype: DType, arg: Any) -> np.generic:
    if isinstance(arg, np.generic) and arg.dtype.name in STORAGE_NAMES:
        if arg.dtype == dtype.numpy:
            return arg
        arg = float(arg)
    if not isinstance(arg, int | np.integer | np.bool_) and not (
        dtype.is_float and isinstance(arg, float | np.floating)
    ):
        raise ArgumentError(f"{what} must be a number of type {dtype}, not {type(arg).__name__}")
    least, greatest = (-sys.float_info.max, sys.float_info.max) if dtype.is_float else dtype.limits
    if not isinstance(arg, float | np.floating) and not least <= int(arg) <= greatest:
        raise ArgumentError(f"{what} is {arg}, which does not fit in {dtype}")
    with np.errstate(over="ignore"):
        value: np.generic = dtype.numpy.type(arg)
    return value


def bind_sizes(name: str, arrays: dict[Buffer, NDArray], scalars: dict[Var, np.generic]) -> None:
    """Adds to `scalars` the sizes that the shapes tell, and holds every shape to them."""
    origins = {var: f"argument `{var.name}`" for var in scalars}
    for param, array in arrays.items():
        for extent, actual in zip(param.shape, array.shape, strict=True):
            if isinstance(extent, Var) and extent not in scalars:
                scalars[extent] = checked_scalar(f"size `{extent.name}` of `{name}`", extent.dtype, actual)
                origins[extent] = f"the shape of `{param.name}`"
    for param, array in arrays.items():
        wanted = tuple(evaluate_size(extent, scalars) for extent in param.shape)
        if wanted != array.shape:
            sizes = dict.fromkeys(var for extent in param.shape for var in extent.variables)
            because = "".join(f"; {var.name} is {scalars[var]}, from {origins[var]}" for var in sizes)
            raise ArgumentError(
                f"argument `{param.name}` of `{name}` must have shape {wanted}, but has {array.shape}{because}"
            )
        if param.constant_size is None and math.prod(wanted) > param.size.dtype.limits[1]:
            raise ArgumentError(
                f"argument `{param.name}` of `{name}` has {math.prod(wanted)} elements, too many for 32-bit indices; "
                "give its shape in constants, or in sizes of dtype int64"
            )


def common_device(name: str, parameters: Sequence[Parameter], values: Sequence[Value]) -> Device:
    arrays = [(param, value) for param, value in zip(parameters, values, strict=True) if isinstance(value, NDArray)]
    if not arrays:
        raise ArgumentError(f"`{name}` takes no array, so there is no device to run it on")
    (first, first_array), *others = arrays
    for param, array in others:
        if array.device != first_array.device:
            raise ArgumentError(
                f"argument `{param.name}` of `{name}` is on {array.device}, "
                f"but `{first.name}` is on {first_array.device}"
            )
    return first_array.device
