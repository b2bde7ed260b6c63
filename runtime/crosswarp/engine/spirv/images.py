"""Vulkan's storage images and texel buffers.

Vulkan drops a write outside an image, and a read there gives any value. So only the use of that value is a fault.
"""

import re
from functools import partial, reduce
from typing import NamedTuple

from crosswarp.engine import ir
from crosswarp.engine.builder import Builder
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.ir import Constant, Origin, Value
from crosswarp.engine.spirv import memory, opencl_images, semantics
from crosswarp.engine.spirv.context import Context, Pointer, Scalars, effect, value
from crosswarp.engine.spirv.module import StorageClass
from crosswarp.engine.spirv.semantics import Operands
from crosswarp.engine.spirv.types import Type

_FORMATS = (  # noqa: SIM905
    "Unknown Rgba32f Rgba16f R32f Rgba8 Rgba8Snorm Rg32f Rg16f R11fG11fB10f R16f Rgba16 Rgb10A2 Rg16 Rg8 R16 R8 "
    "Rgba16Snorm Rg16Snorm Rg8Snorm R16Snorm R8Snorm Rgba32i Rgba16i Rgba8i R32i Rg32i Rg16i Rg8i R16i R8i "
    "Rgba32ui Rgba16ui Rgba8ui R32ui Rgb10a2ui Rg32ui Rg16ui Rg8ui R16ui R8ui R64ui R64i"
).split()
_LEVEL, _AVAILABLE, _VISIBLE, _NOT_PRIVATE, _VOLATILE = 0x2, 0x100, 0x200, 0x400, 0x800


class _Format(NamedTuple):
    channels: int
    stored: ir.Type
    kind: str

    @property
    def offsets(self) -> range:
        return range(0, self.channels * self.stored.size, self.stored.size)

    @property
    def scale(self) -> int:
        return (1 << self.stored.bits - (self.kind == "Snorm")) - 1


def _format(c: Context, image: Type) -> _Format:
    if (name := _FORMATS[image.op.words[7]]) == "Unknown":  # `load_kernel` then takes four numbers of 32 bits.
        texel = c.types[image.op.words[1]]
        name = "Rgba32" + ("f" if texel.scalars[0].is_float else "i" if texel.is_signed else "ui")
    if not (found := re.fullmatch(r"(R|Rg|Rgba)(8|16|32|64)(|Snorm|f|i|ui)", name)):
        raise NotCheckable(f"the checker cannot run an image whose format is {name}")
    bits, kind = int(found[2]), found[3]
    return _Format(len(found[1]), {16: ir.F16, 32: ir.F32}[bits] if kind == "f" else ir.INTEGERS[bits], kind)


def _image(c: Context, id: int) -> Pointer:
    found = c.get(id)
    return found if isinstance(found, Pointer) else Pointer(found[0], c.type_of(id), StorageClass.IMAGE)


def _extent(c: Context, image: Pointer) -> Scalars:
    address = c.builder.op("add", image.address, 1 << ir.STORAGE_SHIFT)
    return memory.read(c, Pointer(address, image.pointee, StorageClass.CONSTANT), (0, 4, 8), [ir.I32] * 3)


def _texel(c: Context, image: Pointer, coordinates: int) -> tuple[Pointer, Value]:
    """And whether it lies inside."""
    b, format = c.builder, _format(c, image.pointee)
    axes = list(zip((b.convert(each, ir.I32, True) for each in c[coordinates]), _extent(c, image), strict=False))
    flat: Value = Constant(ir.I64, 0)
    for position, extent in reversed(axes):
        flat = b.op("add", b.op("mul", flat, b.convert(extent, ir.I64)), b.convert(position, ir.I64, True))
    texel = memory.moved(c, image, flat, format.offsets.stop)._replace(storage_class=StorageClass.IMAGE)
    return texel, reduce(partial(b.op, "and"), [b.compare("ult", *axis) for axis in axes])


def _operands(c: Context, mask: int = 0, *words: int) -> Operands:
    scope = semantics.scope(c, words[-1]) if mask & (_AVAILABLE | _VISIBLE) else None
    if mask & 0xFF & ~_LEVEL:
        raise NotCheckable("the checker cannot run an image access with an offset or a sample")
    return Operands(1, bool(mask & _VOLATILE), not mask & _NOT_PRIVATE, scope)


def _decode(b: Builder, format: _Format, stored: Value, type: ir.Type) -> Value:
    number = b.convert(stored, type, format.kind in ("Snorm", "i"))
    return b.op("maxnum", b.op("fdiv", number, format.scale), -1) if format.kind in ("", "Snorm") else number


def _encode(b: Builder, format: _Format, number: Value) -> Value:
    if format.kind not in ("", "Snorm"):
        return b.convert(number, format.stored, format.kind == "i")
    clamped = b.op("minnum", b.op("maxnum", b.convert(number, ir.F32), -1 if format.kind else 0), 1)
    return b.convert(b.op("fmul", clamped, format.scale), format.stored, bool(format.kind), ir.Rounding.NEAREST_EVEN)


@value("ImageRead", "ImageFetch")
def _read(c: Context, type: Type, image: int, coordinates: int, *words: int) -> Scalars:
    if c.module.is_opencl:
        return opencl_images.read(c, type, image, coordinates)
    b, pointer, wanted = c.builder, _image(c, image), type.scalars[0]
    format, (texel, is_inside) = _format(c, pointer.pointee), _texel(c, pointer, coordinates)
    channels = [b.variable(b.unset(wanted, Origin.OUTSIDE_IMAGE)) for _ in format.offsets]
    with b.when(is_inside):
        stored = memory.read(c, texel, format.offsets, [format.stored] * format.channels, _operands(c, *words))
        for channel, each in zip(channels, stored, strict=True):
            b.assign(channel, _decode(b, format, each, wanted))
    return (*channels, *(b.constant(wanted, each) for each in (0, 0, 0, 1)[format.channels :]))[: type.count]


@effect("ImageWrite")
def _write(c: Context, image: int, coordinates: int, color: int, *words: int) -> None:
    if c.module.is_opencl:
        return opencl_images.write(c, image, coordinates, color)
    b, pointer = c.builder, _image(c, image)
    format, (texel, is_inside) = _format(c, pointer.pointee), _texel(c, pointer, coordinates)
    with b.when(is_inside):
        stored = tuple(_encode(b, format, each) for each in c[color][: format.channels])
        memory.write(c, texel, format.offsets[: len(stored)], stored, _operands(c, *words))
    return None


@value("ImageTexelPointer")
def _texel_pointer(c: Context, type: Type, image: int, coordinates: int, sample: int) -> Pointer:
    """An atomic outside the image is reported, as a miss of the texels before its first."""
    b, pointer = c.builder, c.pointer(image)
    texel, is_inside = _texel(c, pointer, coordinates)
    address = b.select(is_inside, texel.address, b.op("sub", pointer.address, c.types.pointee(type).size))
    return texel._replace(address=address, pointee=c.types.pointee(type))


@value("ImageQuerySize", "ImageQuerySizeLod")
def _size(c: Context, type: Type, image: int, *_: int) -> Scalars:
    return tuple(map(c.builder.convert, _extent(c, _image(c, image)), type.scalars))
