"""An array with the settings of a CUDA texture or surface."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from crosswarp.errors import ArgumentError
from crosswarp.kernel.places import ADDRESS_MODES, TextureType
from crosswarp.runtime.array import NDArray
from crosswarp.tir.dtype import array_dtype


@dataclass(frozen=True, eq=False)
class Texture:
    """The argument for a `cudaTextureObject_t` or a `cudaSurfaceObject_t` of one to three dimensions.

    The array's shape ends with (height, width), and then with `channels` if there are 2 or 4. Depth, layers or the
    faces of cubes come first. The other fields are those of `cudaTextureDesc`.
    """

    array: "NDArray | np.ndarray[Any, Any]"
    _: KW_ONLY
    channels: int = 1
    address: str = "clamp"
    """For every axis: `clamp`, `border`, `wrap` or `mirror`."""
    linear: bool = False
    """Whether it filters between texels, or takes the nearest."""
    normalized_coordinates: bool = False
    normalized_values: bool = False
    """Whether integers of 8 or 16 bits are read as floats up to 1."""

    def __post_init__(self) -> None:
        if not isinstance(self.array, NDArray | np.ndarray):
            raise ArgumentError(f"a Texture is made of an array, not of {type(self.array).__name__}")
        shape, dtype = self.array.shape, array_dtype(self.array.dtype)
        if self.channels not in (1, 2, 4) or (self.channels > 1 and shape[-1:] != (self.channels,)):
            raise ArgumentError(
                f"a Texture has 1 channel, or 2 or 4 as its last axis, not {self.channels!r} in {shape}"
            )
        if not 1 <= self._axes <= 3:
            raise ArgumentError(f"a Texture has 1 to 3 axes beside its channels, not the shape {shape}")
        if self.address not in ADDRESS_MODES[: 4 if self.normalized_coordinates else 2]:
            raise ArgumentError(
                f"a Texture's address is clamp or border, or with normalized_coordinates wrap or mirror, "
                f"not {self.address!r}"
            )
        if self.normalized_values and (dtype.is_float or dtype.bits > 16):
            raise ArgumentError(f"normalized_values is for integers of 8 or 16 bits, not for {dtype}")
        if self.linear and not (dtype.is_float or self.normalized_values):
            raise ArgumentError(f"a Texture of {dtype} can be linear only with normalized_values")

    @property
    def _axes(self) -> int:
        return len(self.array.shape) - (self.channels > 1)

    def _type(self) -> TextureType:
        switches = map(bool, (self.linear, self.normalized_coordinates, self.normalized_values))
        return TextureType("unused", self.channels, f"{self._axes}D", False, self.address, *switches)
