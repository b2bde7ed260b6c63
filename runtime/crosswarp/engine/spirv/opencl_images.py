"""OpenCL's images and samplers. Their formats and modes are known only at the launch, so the code asks as it runs.

Where the specification leaves a read undefined, it gives an unset value. A write outside an image is a fault.
"""

from collections.abc import Iterator, Sequence
from functools import partial, reduce

from crosswarp.engine import ir
from crosswarp.engine.builder import Builder
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.ir import F16, F32, I32, I64, Action, Constant, Origin, Rounding, Site, Value
from crosswarp.engine.spirv import memory
from crosswarp.engine.spirv.context import Context, Pointer, Scalars, value
from crosswarp.engine.spirv.module import StorageClass
from crosswarp.engine.spirv.types import Type

_NONE, _CLAMP_TO_EDGE, _CLAMP, _REPEAT, _MIRRORED_REPEAT = range(5)
_NORMALIZED, _NEAREST, _LINEAR = 1, 0x10, 0x20
_SIGNED_TYPES = sum(1 << each for each in (0, 1, 7, 8, 9))
_FIRST_FLOAT_TYPE, _RG, _RGBA = 13, 2, 5
_ZERO = Constant(I32, 0)


class _Image:
    def __init__(self, c: Context, id: int) -> None:
        self.c, self.b, b, type = c, c.builder, c.builder, c.type_of(id)
        type = c.types[type.op.words[1]] if type.kind == "SampledImage" else type
        self._texels = Pointer(c[id][0], type, StorageClass.IMAGE)
        facts = Pointer(b.op("add", c[id][0], 1 << ir.STORAGE_SHIFT), type, StorageClass.CONSTANT)
        *self.extent, self.channels, self.channel_type, self._bytes = memory.read(c, facts, range(0, 24, 4), [I32] * 6)
        dimensionality, self.has_layers = type.op.words[2], bool(type.op.words[4])
        self.rank = dimensionality + 1 if dimensionality < 3 else 1
        self._is_signed = b.convert(b.op("lshr", _SIGNED_TYPES, self.channel_type), ir.BOOL)
        self._is_float = b.compare("uge", self.channel_type, _FIRST_FLOAT_TYPE)
        self._spare_bits = b.op("sub", 32, b.op("mul", self._bytes, 8))
        self._most = b.op("lshr", -1, b.op("add", self._spare_bits, b.convert(self._is_signed, I32)))

    def contains(self, position: Sequence[Value]) -> Value:
        inside = [self.b.compare("ult", *axis) for axis in zip(position, self.extent, strict=False)]
        return reduce(partial(self.b.op, "and"), inside)

    def _each_channel(self, texel: Pointer) -> Iterator[tuple[Value, Pointer, ir.Type]]:
        """What the caller writes for each is run for the channels that have this type."""
        b = self.b
        for stored in (ir.I8, ir.I16, I32):
            with b.when(b.compare("eq", self._bytes, stored.size)), b.loop(0, self.channels) as channel:
                yield channel, memory.moved(self.c, texel, b.convert(channel, I64), stored.size), stored

    def _texel(self, position: Sequence[Value]) -> Pointer:
        b = self.b
        flat: Value = Constant(I64, 0)
        for index, extent in reversed(list(zip(position, self.extent, strict=False))):
            flat = b.op("add", b.op("mul", flat, b.convert(extent, I64)), b.convert(index, I64, True))
        size = b.convert(b.op("mul", self.channels, self._bytes), I64)
        return memory.moved(self.c, self._texels, b.op("mul", flat, size), 1)

    def fetch(self, position: Sequence[Value], type: ir.Type) -> Scalars:
        """As float32 or int32. Outside the image it is the border colour."""
        b = self.b
        words = [b.variable(_ZERO) for _ in range(4)]
        with b.when(self.contains(position)):
            for channel, pointer, stored in self._each_channel(self._texel(position)):
                word = b.convert(memory.read(self.c, pointer, (0,), (stored,))[0], I32)
                for number, each in enumerate(words):
                    b.assign(each, b.select(b.compare("eq", channel, number), word, each))
        *color, alpha = (self._decode(each, type) for each in words)
        return (*color, b.select(b.compare("eq", self.channels, 4), alpha, 1))

    def _decode(self, word: Value, type: ir.Type) -> Value:
        b = self.b
        whole = b.select(self._is_signed, b.op("ashr", b.op("shl", word, self._spare_bits), self._spare_bits), word)
        if not type.is_float:
            return whole
        real = b.select(b.compare("eq", self._bytes, 2), b.convert(b.from_bits(word, F16), F32), b.bitcast(word, F32))
        normalized = b.op("maxnum", b.op("fdiv", b.convert(whole, F32, True), b.convert(self._most, F32)), -1)
        return b.select(self._is_float, real, normalized)

    def _encode(self, number: Value) -> Value:
        b, most = self.b, self._most
        if not number.type.is_float:
            return b.select(self._is_signed, _clamp(b, number, b.op("xor", most, -1), most), b.op("umin", number, most))
        number = b.convert(number, F32)
        real = b.select(b.compare("eq", self._bytes, 2), b.to_bits(b.convert(number, F16), I32), b.to_bits(number, I32))
        whole = b.convert(b.op("fmul", number, b.convert(most, F32)), I32, True, Rounding.NEAREST_EVEN)
        least = b.select(self._is_signed, b.op("xor", most, -1), 0)
        return b.select(self._is_float, real, _clamp(b, whole, least, most))

    def store(self, position: Sequence[Value], color: Scalars) -> None:
        b, texel, words = self.b, self._texel(position), [self._encode(each) for each in color]
        address, site = texel.address, Site(Action.WRITE, b.place, 1)
        for index, extent in zip(position, self.extent, strict=False):
            address = b.check_index(address, b.convert(index, I64, True), b.convert(extent, I64), site)
        for channel, pointer, stored in self._each_channel(texel._replace(address=address)):
            word = words[0]
            for number, each in enumerate(words[1:], 1):
                word = b.select(b.compare("eq", channel, number), each, word)
            memory.write(self.c, pointer, (0,), (b.convert(word, stored),))


def _clamp(b: Builder, number: Value, least: Value | int, most: Value) -> Value:
    return b.op("smin", b.op("smax", number, least), most)


def _floor(b: Builder, number: Value) -> Value:
    return b.convert(number, I32, True, Rounding.DOWN)


class _Sampler:
    def __init__(self, b: Builder, bits: Value) -> None:
        self._b, self._mode = b, b.op("and", b.op("lshr", bits, 1), 7)
        self.is_normalized, self.is_linear = (
            b.compare("ne", b.op("and", bits, each), 0) for each in (_NORMALIZED, _LINEAR)
        )
        self.repeats = b.compare("uge", self._mode, _REPEAT)

    def has(self, mode: int) -> Value:
        return self._b.compare("eq", self._mode, mode)

    def in_texels(self, coordinate: Value, extent: Value) -> Value:
        b = self._b
        repeated = b.op("fsub", coordinate, b.op("floor", coordinate))
        mirrored = b.op("fabs", b.op("fsub", coordinate, b.op("fmul", b.op("rint", b.op("fmul", coordinate, 0.5)), 2)))
        folded = b.select(self.has(_REPEAT), repeated, b.select(self.has(_MIRRORED_REPEAT), mirrored, coordinate))
        return b.select(self.is_normalized, b.op("fmul", folded, b.convert(extent, F32)), folded)

    def address(self, index: Value, extent: Value) -> Value:
        """It stays outside the image only where that stands for the border."""
        b = self._b
        wrapped = b.op("urem", b.op("add", index, extent), extent)
        clamps = b.op("or", self.has(_CLAMP_TO_EDGE), self.has(_MIRRORED_REPEAT))
        clamped = b.select(clamps, _clamp(b, index, 0, b.op("sub", extent, 1)), index)
        return b.select(self.has(_REPEAT), wrapped, clamped)


def _filtered(image: _Image, sampler: _Sampler, point: Sequence[Value], layer: Sequence[Value]) -> Scalars:
    """The nearest texel, or the weighted sum of those around the point."""
    b = image.b
    starts = [b.select(sampler.is_linear, b.op("fsub", each, 0.5), each) for each in point]
    totals = [b.variable(b.constant(F32, 0)) for _ in range(4)]
    with b.loop(0, b.select(sampler.is_linear, Constant(I32, 1 << image.rank), 1)) as corner:
        position, weight = [], b.constant(F32, 1)
        for axis, start in enumerate(starts):
            step, fraction = b.op("and", b.op("lshr", corner, axis), 1), b.op("fsub", start, b.op("floor", start))
            position.append(sampler.address(b.op("sadd.sat", _floor(b, start), step), image.extent[axis]))
            weight = b.op("fmul", weight, b.select(b.convert(step, ir.BOOL), fraction, b.op("fsub", 1, fraction)))
        for total, each in zip(totals, image.fetch([*position, *layer], F32), strict=True):
            b.assign(total, b.select(sampler.is_linear, b.op("fadd", total, b.op("fmul", weight, each)), each))
    return tuple(totals)


def read(c: Context, type: Type, id: int, coordinates: int) -> Scalars:
    """Of an image, or of one with a sampler."""
    b, image, given, wanted = c.builder, _Image(c, id), c[coordinates], type.scalars[0]
    sampler = _Sampler(b, b.convert(c[id][1], I32) if c[id][1:] else Constant(I32, _NEAREST))
    point = nearest = list(given[: image.rank])
    layer, is_real = list(given[image.rank :][: image.has_layers]), point[0].type.is_float
    if is_real:
        point = [sampler.in_texels(*axis) for axis in zip(point, image.extent, strict=False)]
        nearest = [_floor(b, each) for each in point]
        layer = [b.convert(each, I32, True, Rounding.NEAREST_EVEN) for each in layer]
        is_misused = b.select(sampler.is_normalized, Constant(ir.BOOL, 0), sampler.repeats)
    else:
        is_misused = b.op("or", sampler.is_normalized, sampler.repeats)
    layer = [_clamp(b, each, 0, b.op("sub", image.extent[image.rank], 1)) for each in layer]
    if is_real and wanted.is_float:
        color = _filtered(image, sampler, point, layer)
    else:
        is_misused = b.op("or", is_misused, sampler.is_linear)
        position = [sampler.address(*axis) for axis in zip(nearest, image.extent, strict=False)]
        color = image.fetch([*position, *layer], wanted)
    is_outside = b.select(image.contains(nearest), Constant(ir.BOOL, 0), sampler.has(_NONE))
    color = tuple(b.unset_if(is_outside, b.convert(each, wanted), Origin.OUTSIDE_IMAGE) for each in color)
    return tuple(b.unset_if(is_misused, each, Origin.WRONG_SAMPLER) for each in color)[: type.count]


def write(c: Context, id: int, coordinates: int, color: int) -> None:
    image = _Image(c, id)
    image.store(c[coordinates][: image.rank + image.has_layers], c[color])


@value("ConstantSampler")
def _constant_sampler(c: Context, type: Type, mode: int, is_normalized: int, is_linear: int) -> Scalars:
    return (Constant(I32, mode << 1 | is_normalized | (_LINEAR if is_linear else _NEAREST)),)


@value("SampledImage")
def _with_sampler(c: Context, type: Type, image: int, sampler: int) -> Scalars:
    if not c.module.is_opencl:
        raise NotCheckable("the checker cannot run a shader's samplers")
    return c.scalar(image), c.builder.convert(c.scalar(sampler), I64)


@value("ImageSampleExplicitLod")
def _sample(c: Context, type: Type, image: int, coordinates: int, *_: int) -> Scalars:
    return read(c, type, image, coordinates)


@value("ImageQueryFormat")
def _channel_type(c: Context, type: Type, image: int) -> Scalars:
    return (_Image(c, image).channel_type,)


@value("ImageQueryOrder")
def _channel_order(c: Context, type: Type, image: int) -> Scalars:
    b, channels = c.builder, _Image(c, image).channels
    return (b.select(b.compare("eq", channels, 4), _RGBA, b.op("and", channels, _RG)),)
