"""What a call of a CUDA kernel may pass, beyond an array or a number for each parameter.

None is a null pointer, an array may be a texture, and a structure may hold arrays. Each of those arrays becomes a
parameter of its own, after those that the kernel declares.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from crosswarp.errors import ArgumentError
from crosswarp.kernel.cuda_arguments import TEXEL_TYPES
from crosswarp.kernel.places import ADDRESS_BYTES
from crosswarp.kernel.signature import Parameter
from crosswarp.runtime.arguments import checked_scalar
from crosswarp.runtime.array import NDArray
from crosswarp.runtime.shader_call import leaves, path_of
from crosswarp.runtime.texture import Texture
from crosswarp.tir.dtype import DType, array_dtype

Passed = tuple[Parameter, object]
_ADDRESS = DType("uint64")


def spread(
    name: str, parameters: Sequence[Parameter], args: Sequence[object]
) -> tuple[tuple[Parameter, ...], list[object]]:
    """An argument for each parameter. What it gives, it leaves as it is if it is given that again."""
    if len(args) != len(parameters):
        return tuple(parameters), list(args)
    declared: list[Passed] = []
    inner: list[Passed] = []
    for position, (param, arg) in enumerate(zip(parameters, args, strict=True)):
        if param.members and not isinstance(arg, bytes):
            arg, arrays = _structure(name, param, arg)
            inner += [(replace(member, inside=position), array) for member, array in arrays]
            param = replace(param, members=())
        declared.append(_passed(param, arg))
    return tuple(param for param, _ in declared + inner), [arg for _, arg in declared + inner]


def _is_array(arg: object) -> bool:
    return isinstance(arg, NDArray) or (isinstance(arg, np.ndarray) and arg.ndim > 0)


def _may_be_address(param: Parameter) -> bool:
    """In PTX, where a number has the other types of its size as its views."""
    return param.role == "scalar" and bool(param.views) and _ADDRESS in (param.dtype, *param.views)


def _passed(param: Parameter, arg: object) -> Passed:
    if isinstance(arg, Texture) and (param.image or _may_be_address(param)):
        written = param.written or not param.image
        return _taking(replace(param, image=arg._type(), views=(), written=written), arg.array), arg.array
    return _taking(param, arg), arg


def _taking(param: Parameter, arg: object) -> Parameter:
    if arg is None and (param.role == "array" or param.image or _may_be_address(param)):
        return Parameter(param.name, "scalar", _ADDRESS, is_null=True)
    if isinstance(arg, NDArray | np.ndarray) and _is_array(arg) and _may_be_address(param):
        return Parameter(param.name, "array", array_dtype(arg.dtype).element, written=True)
    if param.role == "scalar" and param.dtype.is_integer and param.views and isinstance(arg, Real):
        kind = "float" if isinstance(arg, float | np.floating) else "int" if arg < 0 else "uint"
        return replace(param, dtype=next((each for each in param.views if each.kind == kind), param.dtype), views=())
    if param.role == "scalar" and param.image and _is_array(arg):
        first, *others = map(DType, TEXEL_TYPES)
        return replace(param, role="array", dtype=first, views=tuple(others))
    return param


def _structure(name: str, param: Parameter, arg: object) -> tuple[np.void, list[Passed]]:
    """Its bytes, and the arrays whose addresses are still to be put there."""
    members = [replace(each, name=param.name + each.name) for each in param.members]
    if isinstance(arg, np.ndarray | np.void) and arg.dtype.kind == "V":
        data, given = _from_record(f"argument `{param.name}` of `{name}`", param.nbytes, members, np.asarray(arg))
    elif isinstance(arg, Mapping | tuple | list) or _is_array(arg):
        try:
            values = list(leaves([path_of(each.name) for each in members], 1, arg))
        except ValueError as complaint:
            raise ArgumentError(f"in the arguments of `{name}`, {complaint}") from None
        data, given = bytearray(param.nbytes), list(zip(members, values, strict=True))
    else:
        raise ArgumentError(
            f"argument `{param.name}` of `{name}` is passed whole, so it must be a NumPy record of {param.nbytes} "
            f"bytes, a tuple or a dict, not {type(arg).__name__}"
        )
    arrays: list[Passed] = []
    for member, value in given:
        taken, value = _passed(member, value)
        if taken.role == "array":
            arrays.append((taken, value))
        elif not taken.is_null:
            number = checked_scalar(f"`{member.name}` in the arguments of `{name}`", member.dtype, value)
            data[member.offset : member.offset + number.nbytes] = number.tobytes()
    return np.void(bytes(data)), arrays


def _from_record(
    what: str, nbytes: int, members: Sequence[Parameter], record: np.ndarray[Any, Any]
) -> tuple[bytearray, list[Passed]]:
    """Its numbers as they lie, and what its fields of type `object` hold."""
    if record.nbytes != nbytes:
        raise ArgumentError(
            f"{what} has {nbytes} bytes, but this NumPy record has {record.nbytes}; make its dtype with align=True"
        )
    by_offset = {each.offset: each for each in members}
    data = bytearray(nbytes)
    given: list[tuple[Parameter, object]] = []
    for offset, field in _fields(record, 0):
        member, kind = by_offset.get(offset), field.dtype.kind
        if kind == "O":
            if member is None or not (member.role == "array" or member.image):
                raise ArgumentError(f"{what} has no pointer at byte {offset}, where this NumPy record has an object")
            given.append((member, field[()]))
            continue
        data[offset : offset + field.nbytes] = field.astype(field.dtype.newbyteorder("=")).tobytes()
        is_number = member and member.role == "scalar" and not member.views and kind in "fiu"
        if member and is_number and (kind == "f" or member.dtype.is_float) and field.dtype.name != member.dtype:
            raise ArgumentError(
                f"in {what}, `{member.name}` is {member.dtype}, but this record has {field.dtype} there"
            )
    for member in members:
        if member.role == "array" and any(data[member.offset : member.offset + ADDRESS_BYTES]):
            raise ArgumentError(
                f"in {what}, `{member.name}` is a pointer: give its field the dtype object, and an array"
            )
    return data, given


def _fields(record: np.ndarray[Any, Any], start: int) -> Iterator[tuple[int, np.ndarray[Any, Any]]]:
    """Each number or object, as an array of no axes, with its offset."""
    if record.ndim:
        for position, index in enumerate(np.ndindex(record.shape)):
            yield from _fields(record[(*index, ...)], start + position * record.itemsize)
    elif record.dtype.names and record.dtype.fields:
        for name in record.dtype.names:
            yield from _fields(record[name], start + record.dtype.fields[name][1])
    else:
        yield start, record
