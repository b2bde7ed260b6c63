"""OpenCL's images and samplers, as the driver and the checker are given them.

A kernel does not declare an image's format, so that follows from the array and from how the kernel uses the image.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from crosswarp.errors import ArgumentError
from crosswarp.kernel.places import ImageType
from crosswarp.tir.dtype import DType

VIEWS = {
    "image1d_t": "1D",
    "image2d_t": "2D",
    "image3d_t": "3D",
    "image1d_buffer_t": "BUFFER",
    "image1d_array_t": "1D_ARRAY",
    "image2d_array_t": "2D_ARRAY",
}
CHANNEL_TYPES = {
    "float": {"float32": 14, "float16": 13, "uint8": 2, "uint16": 3, "int8": 0, "int16": 1},
    "int": {"int32": 9, "int16": 8, "int8": 7},
    "uint": {"uint32": 12, "uint16": 11, "uint8": 10},
}
"""SPIR-V's number for each, by what the kernel reads or writes and then by the array's type."""
CHANNEL_TYPES["unused"] = CHANNEL_TYPES["float"] | CHANNEL_TYPES["int"] | CHANNEL_TYPES["uint"]

_SAMPLER_FLAGS = {
    "NORMALIZED_COORDS_FALSE": 0,
    "NORMALIZED_COORDS_TRUE": 1,
    "FILTER_NEAREST": 0x10,
    "FILTER_LINEAR": 0x20,
    "ADDRESS_NONE": 0,
    "ADDRESS_CLAMP_TO_EDGE": 2,
    "ADDRESS_CLAMP": 4,
    "ADDRESS_REPEAT": 6,
    "ADDRESS_MIRRORED_REPEAT": 8,
}


@dataclass(frozen=True)
class Texels:
    """The image that an array holds."""

    extent: tuple[int, int, int]
    channels: int
    channel_type: int
    channel_bytes: int


def texels(image: ImageType, shape: Sequence[int], dtype: DType) -> Texels:
    channel_type = CHANNEL_TYPES[image.format][str(dtype.element)]
    return Texels(image.extent(shape), prod(shape[image.axes :]) * dtype.lanes, channel_type, dtype.element.nbytes)


def sampler_bits(what: str, given: object) -> int:
    """From the flags as a kernel would spell them. Their values are Clang's."""
    names = [each.strip().removeprefix("CLK_") for each in given.split("|")] if isinstance(given, str) else []
    if sorted(each[0] for each in names if each in _SAMPLER_FLAGS) != ["A", "F", "N"] or len(names) != 3:
        raise ArgumentError(
            f"{what} is a sampler, so it must be three flags in a string, such as "
            f'"CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST", not {given!r}'
        )
    return sum(_SAMPLER_FLAGS[each] for each in names)
