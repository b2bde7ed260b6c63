"""Texture objects over the arrays of a launch."""

import math
from collections.abc import Sequence
from typing import Any

from crosswarp.tir.dtype import DType

_KINDS = {
    "int": "cudaChannelFormatKindSigned",
    "uint": "cudaChannelFormatKindUnsigned",
    "float": "cudaChannelFormatKindFloat",
}


def linear_texture(cupy: Any, memory: Any, shape: Sequence[int], dtype: DType) -> Any:
    """It reads the elements as they are."""
    runtime, texture = cupy.cuda.runtime, cupy.cuda.texture
    channels, element = math.prod(shape[1:]) * dtype.lanes, dtype.element
    kind = getattr(runtime, _KINDS[element.kind])
    resource = texture.ResourceDescriptor(
        runtime.cudaResourceTypeLinear,
        arr=cupy.ndarray((shape[0], channels), element.numpy, memory),
        chDesc=texture.ChannelFormatDescriptor(*(element.bits * (each < channels) for each in range(4)), kind),
        sizeInBytes=shape[0] * channels * element.nbytes,
    )
    return texture.TextureObject(resource, texture.TextureDescriptor(readMode=runtime.cudaReadModeElementType))
