"""Where a shader's arguments go. The emitter, the Vulkan driver and the checker all go by this.

In our own SPIR-V, array number `i` is the storage buffer at binding `i` of set 0. The scalars are one block: push
constants if they fit, and otherwise a uniform buffer at the next binding, which does not count against the limit on
storage buffers.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from crosswarp.tir.dtype import DType

ENTRY_POINT = "main"
"""Of our own SPIR-V."""
PUSH_CONSTANT_BYTES = 128
"""What every Vulkan device takes."""
ADDRESS_BYTES = 8

Binding = tuple[int, int]
"""A descriptor set, and a binding in it."""
Array = TypeVar("Array")


@dataclass(frozen=True)
class ImageType:
    format: str
    """Vulkan's name for it, such as `R8G8B8A8_UNORM`. In OpenCL, a key of `CHANNEL_TYPES`."""
    lanes: int
    """0 in OpenCL, where the array tells."""
    view: str
    """`1D`, `2D`, `3D`, `1D_ARRAY`, `2D_ARRAY`, or `BUFFER` for a texel buffer."""
    writable: bool

    @property
    def axes(self) -> int:
        """How many numbers name a texel."""
        return 1 if self.view == "BUFFER" else int(self.view[0]) + self.view.endswith("ARRAY")

    def extent(self, shape: Sequence[int]) -> tuple[int, int, int]:
        """Along each coordinate, of the image that an array of this shape holds."""
        x, y, z, *_ = (*reversed(shape[: self.axes]), 1, 1)
        return x, y, z


ADDRESS_MODES = ("clamp", "border", "wrap", "mirror")


@dataclass(frozen=True)
class TextureType(ImageType):
    """Of CUDA, as `cw.Texture` describes it."""

    address: str = "clamp"
    linear: bool = False
    normalized_coordinates: bool = False
    normalized_values: bool = False


TEXTURE = TextureType("unused", 0, "BUFFER", writable=False)
"""CUDA's texture object over linear memory."""


@dataclass(frozen=True)
class Place:
    binding: Binding | None
    """None in the push constants."""
    offset: int | None = None
    """Of a number, or of an array's address, in its block. None for an array that is bound."""
    image: ImageType | None = None
    element: int = 0
    """In a binding that is an array of buffers."""


def own_places(arrays: int, scalars: Iterable[DType]) -> tuple[list[Place], list[Place]]:
    """Of the arrays and of the scalars. One narrower than a word is in the low bytes of a word of its own."""
    offsets, end = [], 0
    for dtype in scalars:
        size = max(dtype.nbytes, 4)
        offsets.append(end + -end % size)
        end = offsets[-1] + size
    block = None if end <= PUSH_CONSTANT_BYTES else (0, arrays)
    return [Place((0, binding)) for binding in range(arrays)], [Place(block, offset) for offset in offsets]


@dataclass
class Block(Generic[Array]):
    """Push constants or a uniform block, in whole words."""

    data: bytearray = field(default_factory=bytearray)
    addresses: dict[int, Array] = field(default_factory=dict)
    """The array whose address is still to be put at each of these offsets."""

    def put(self, offset: int, data: bytes) -> None:
        end = offset + len(data)
        self.data += bytes(max(end + -end % 4 - len(self.data), 0))
        self.data[offset:end] = data


def packed(places: Iterable[Place], values: Iterable[Array | np.generic]) -> dict[Binding | None, Block[Array]]:
    """The blocks of a launch, from a value for each place."""
    blocks: dict[Binding | None, Block[Array]] = {}
    for place, value in zip(places, values, strict=True):
        if place.offset is None:
            continue
        block = blocks.setdefault(place.binding, Block())
        if isinstance(value, np.generic):
            block.put(place.offset, value.tobytes())
        else:
            block.put(place.offset, bytes(ADDRESS_BYTES))
            block.addresses[place.offset] = value
    return blocks
