"""What a call of a shader may pass, beyond an array or a number for each parameter.

A member of a block has one parameter for each of its numbers, named by its path: `light.color.x`, `m[2].w`. Any part
of that tree can be given whole: a structure as a dict or a tuple, and the rest as a sequence or a NumPy array.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

import numpy as np

from crosswarp.errors import ArgumentError
from crosswarp.kernel.places import ImageType
from crosswarp.kernel.signature import Parameter
from crosswarp.runtime.array import NDArray
from crosswarp.runtime.texture import Texture
from crosswarp.tir.dtype import DType

Path = tuple[str, ...]
_ADDRESS = DType("uint64")


def spread(
    name: str, parameters: Sequence[Parameter], args: Sequence[object]
) -> tuple[tuple[Parameter, ...], list[object]]:
    """An argument for each parameter. A uint64 that is given an array becomes an array, passed by its address."""
    paths = [path_of(each.name) for each in parameters]
    values: list[object] = []
    for arg in args:
        at = len(values)
        if at >= len(paths) or len(paths[at]) < 2 or not _is_whole(arg, parameters[at]):
            values.append(arg)
            continue
        # The largest part that starts here: the first in which this parameter differs from the one before it.
        depth = next(end for end in range(1, len(paths[at]) + 1) if not at or paths[at - 1][:end] != paths[at][:end])
        values += _first_that_fits(name, paths[at:], parameters[at:], depth, arg)
    taken = list(map(_taking, parameters, values))
    return (*taken, *parameters[len(taken) :]), values


def path_of(name: str) -> Path:
    return tuple(re.findall(r"\[\d+\]|\.?[^.[]+", name))


def _taking(param: Parameter, value: object) -> Parameter:
    if param.role == "scalar" and param.dtype is _ADDRESS and isinstance(value, NDArray | np.ndarray) and value.shape:
        return replace(param, role="array", dtype=DType(value.dtype).element, written=True)
    return param


def _is_whole(arg: object, first: Parameter) -> bool:
    """Where an array is expected, a NumPy array is that array, as `cw.check` takes it."""
    return isinstance(arg, Mapping | tuple | list) or (
        isinstance(arg, np.ndarray) and arg.ndim > 0 and first.role == "scalar"
    )


def _first_that_fits(
    name: str, paths: Sequence[Path], parameters: Sequence[Parameter], depth: int, arg: object
) -> list[object]:
    """`arg` may be a structure, or only its first member, and so on inwards."""
    complaints = []
    for end in range(depth, len(paths[0])):
        part = list(next(groupby(paths, itemgetter(slice(end))))[1])
        try:
            return list(leaves(part, end, arg))
        except ValueError as complaint:
            complaints.append(str(complaint))
    if not complaints or (parameters[0].dtype is _ADDRESS and isinstance(arg, np.ndarray)):
        return [arg]
    raise ArgumentError(f"in the arguments of `{name}`, {complaints[0]}")


def leaves(paths: Sequence[Path], depth: int, arg: object) -> Iterator[object]:
    what = "".join(paths[0][:depth])
    if len(paths[0]) == depth:
        if isinstance(arg, Mapping | tuple | list):
            raise ValueError(f"`{what}` is one value, not {arg!r:.80}")
        yield arg
        return
    parts = [(step.lstrip("."), list(group)) for step, group in groupby(paths, lambda path: path[depth])]
    if isinstance(arg, Mapping):
        if arg.keys() != dict(parts).keys():
            raise ValueError(f"`{what}` has the members {', '.join(dict(parts))}, not {', '.join(map(str, arg))}")
        arg = [arg[step] for step, _ in parts]
    if not (isinstance(arg, tuple | list) or (isinstance(arg, np.ndarray) and arg.ndim)) or len(arg) != len(parts):
        raise ValueError(f"`{what}` has {len(parts)} parts, unlike {arg!r:.80}")
    for (_, part), item in zip(parts, arg, strict=True):
        yield from leaves(part, depth + 1, item)


def spelling(arg: object) -> object:
    """Equal for arguments that give the same launch. It tells 0.0 from -0.0, and 1 from 1.0."""
    if isinstance(arg, np.ndarray | np.void):
        if arg.dtype.hasobject:
            parts = [arg[name] for name in arg.dtype.names] if arg.dtype.names else list(arg.flat)
            return arg.dtype, *map(spelling, parts)
        return arg.dtype, arg.shape, arg.tobytes()
    if isinstance(arg, tuple | list):
        return tuple, *map(spelling, arg)
    if isinstance(arg, Mapping):
        return dict, *map(spelling, arg.items())
    if isinstance(arg, Texture):
        return arg._type(), spelling(arg.array)
    # An array inside a structure can die unseen, and its id be given to another. Its memory stays with the recording.
    return (NDArray, id(arg._memory)) if isinstance(arg, NDArray) else (type(arg), repr(arg))


def check_image(what: str, image: ImageType, array: NDArray) -> None:
    texels, lanes = array.shape[: image.axes], math.prod(array.shape[image.axes :]) * array.dtype.lanes
    if len(texels) < image.axes or lanes not in ([image.lanes] if image.lanes else [1, 2, 4]) or 0 in texels:
        axes = ["depth", "height", "width"][-image.axes :]
        axes[0] = "layers" if image.view.endswith("ARRAY") else axes[0]
        wanted = ", ".join([*axes, *[str(image.lanes or "1 or 2 or 4")] * (image.lanes != 1)])
        raise ArgumentError(
            f"{what} is an image, so it must have the shape ({wanted}) and some texels, not {array.shape}"
        )
