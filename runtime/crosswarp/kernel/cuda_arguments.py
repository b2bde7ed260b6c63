"""The bytes of a CUDA launch's parameters, as the GPU's driver and the checker are given them."""

from collections.abc import Sequence

import numpy as np

from crosswarp.kernel.places import ADDRESS_BYTES, Array, Block
from crosswarp.kernel.signature import Signature

TEXEL_TYPES = ("float32", "float16", "int8", "int16", "int32", "uint8", "uint16", "uint32")
"""What a texture's array may hold."""


def parameter_blocks(
    signature: Signature, arrays: Sequence[Array], scalars: Sequence[np.generic]
) -> list[Block[Array]]:
    """One for each parameter that the kernel declares."""
    blocks: list[Block[Array]] = []
    for param, value in zip(signature.parameters, signature.in_order(arrays, scalars), strict=True):
        if param.inside is not None:
            blocks[param.inside].addresses[param.offset] = value
        elif param.role == "array":
            blocks.append(Block(bytearray(ADDRESS_BYTES), {0: value}))
        else:
            blocks.append(Block(bytearray(value.tobytes())))
    return blocks
