"""The formats of storage images, and the arrays that hold their texels."""

import re

from crosswarp.tir.dtype import DType

# In the order of their numbers in SPIR-V, from 1, and under Vulkan's names.
_FORMATS = """
R32G32B32A32_SFLOAT R16G16B16A16_SFLOAT R32_SFLOAT R8G8B8A8_UNORM R8G8B8A8_SNORM R32G32_SFLOAT R16G16_SFLOAT
B10G11R11_UFLOAT_PACK32 R16_SFLOAT R16G16B16A16_UNORM A2B10G10R10_UNORM_PACK32 R16G16_UNORM R8G8_UNORM R16_UNORM
R8_UNORM R16G16B16A16_SNORM R16G16_SNORM R8G8_SNORM R16_SNORM R8_SNORM R32G32B32A32_SINT R16G16B16A16_SINT
R8G8B8A8_SINT R32_SINT R32G32_SINT R16G16_SINT R8G8_SINT R16_SINT R8_SINT R32G32B32A32_UINT R16G16B16A16_UINT
R8G8B8A8_UINT R32_UINT A2B10G10R10_UINT_PACK32 R32G32_UINT R16G16_UINT R8G8_UINT R16_UINT R8_UINT R64_UINT R64_SINT
"""
_KINDS = {"SFLOAT": "float", "UNORM": "uint", "SNORM": "int", "UINT": "uint", "SINT": "int"}
_UNDECLARED = {"float": "R32G32B32A32_SFLOAT", "int": "R32G32B32A32_SINT", "uint": "R32G32B32A32_UINT"}


def texel_format(number: int, read_as: DType) -> tuple[str, int, DType]:
    """Vulkan's name, and the count and type of the numbers in a texel. One that is not declared has four of 32 bits."""
    name = _FORMATS.split()[number - 1] if number else _UNDECLARED[read_as.kind]
    if name.endswith("PACK32"):
        return name, 1, DType("uint32")
    channels, kind = name.split("_")
    bits = re.findall(r"\d+", channels)
    return name, len(bits), DType(_KINDS[kind] + bits[0])
