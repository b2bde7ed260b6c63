"""Read the values of `--arg` and `--constant`."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from crosswarp.checker.driver import refuse_too_large
from crosswarp.errors import ArgumentError
from crosswarp.screening.leaves import Leaf, starting_with
from crosswarp.screening.wanted import Wanted
from crosswarp.tir.dtype import DType, array_dtype

_SHAPED = re.compile(r"(\w*)\s*\[(.*)\]")
_WORDS = {"true": True, "false": False}


@dataclass(frozen=True)
class Shaped:
    """An array whose content is still to be guessed."""

    dtype: DType
    shape: tuple[int, ...]


def given_values(leaves: Sequence[Leaf], wanted: Wanted) -> dict[Leaf, object]:
    """An argument that the kernel lacks is passed over, since it may be another kernel's."""
    made: dict[Leaf, object] = {}
    for name, text in wanted.args.items():
        parts = starting_with(name, leaves)
        try:
            values = numbers(text, wanted) if parts[1:] else [_value(each, text, wanted) for each in parts]
            if len(values) != len(parts):
                raise ArgumentError(f"it has {len(parts)} parts, from `{parts[0].name}` to `{parts[-1].name}`")
        except ArgumentError as error:
            raise ArgumentError(f"in the argument {name}={text}: {error}") from None
        made |= zip(parts, values, strict=True)
    return made


def _value(leaf: Leaf, text: str, wanted: Wanted) -> object:
    param = leaf.parameter
    if param.is_sampler:
        return text
    if text == "null":
        return None
    if is_file(text):
        return _loaded(text)
    if shaped := _SHAPED.fullmatch(text):
        if leaf.use != "array" and param.dtype.nbytes != 8:
            raise ArgumentError(f"`{leaf.name}` is no array, but of type {param.dtype}")
        dtype, shape = array_dtype(shaped[1]) if shaped[1] else param.dtype, wanted.numbers(shaped[2])
        if min(shape, default=-1) < 0:
            raise ArgumentError(f"an array cannot have the shape {shape}")
        refuse_too_large(math.prod(shape) * dtype.nbytes)
        return Shaped(dtype.element, (*shape, *[dtype.lanes] * (dtype.lanes > 1)))
    if leaf.use == "array" and not leaf.is_bare:
        raise ArgumentError(f"`{leaf.name}` is an array, so give it as {param.dtype}[50], as a .npy file or as null")
    values = numbers(text, wanted)
    return values[0] if len(values) == 1 and not param.nbytes else tuple(values)


def is_file(text: str) -> bool:
    return text.lower().endswith(".npy")


def constant(text: str, wanted: Wanted) -> Any:
    if is_file(text):
        return _loaded(text)
    values = numbers(text, wanted)
    return values if values[1:] else values[0]


def numbers(text: str, wanted: Wanted) -> Sequence[int | float]:
    def number(part: str) -> int | float:
        return _WORDS[part] if part in _WORDS else int(part) if re.fullmatch(r"[-+]?\d+", part) else float(part)

    try:
        return [number(each.strip().lower()) for each in text.split(",")]
    except ValueError:
        return wanted.numbers(text)


def _loaded(path: str) -> Any:
    try:
        with open(path, "rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except OSError as error:
        raise ArgumentError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, EOFError, MemoryError) as error:
        raise ArgumentError(f"{path} is not an array as numpy.save writes one: {error}") from None
