"""Constants, and the instructions that only move scalars about."""

from collections.abc import Sequence

from crosswarp.engine import folding, ir
from crosswarp.engine.builder import Builder
from crosswarp.engine.ir import Constant, Value
from crosswarp.engine.spirv.context import Context, Pointer, Scalars, value
from crosswarp.engine.spirv.types import Type
from crosswarp.spirv.opcodes import NAMES

NO_COMPONENT = 0xFFFFFFFF


@value("Constant", "SpecConstant")
def _constant(c: Context, type: Type, low: int, high: int = 0) -> Scalars:
    return (folding.integer(type.scalars[0], high << 32 | low),)


@value("ConstantTrue", "SpecConstantTrue", "ConstantFalse", "SpecConstantFalse")
def _truth(c: Context, type: Type) -> Scalars:
    return (Constant(ir.BOOL, int(c.op.name.endswith("True"))),)


@value("ConstantNull")
def _null(c: Context, type: Type) -> Scalars:
    return tuple(Constant(each, 0) for each in type.scalars)


@value("Undef")
def _undefined(c: Context, type: Type) -> Scalars:
    return tuple(map(c.undefined, type.scalars))


@value("SpecConstantOp")
def _specialized(c: Context, type: Type, opcode: int, *operands: int) -> Scalars | Pointer:
    op = c.op
    c.run(op._replace(name=NAMES[opcode], words=(*op.words[:2], *operands)))
    return c.get(op.words[1])


@value("CompositeConstruct", "ConstantComposite", "SpecConstantComposite")
def _construct(c: Context, type: Type, *parts: int) -> Scalars:
    scalars = tuple(scalar for part in parts for scalar in c[part])
    return scalars * len(type.scalars) if type.shape[0] else scalars


@value("CompositeConstructReplicateEXT", "ConstantCompositeReplicateEXT", "SpecConstantCompositeReplicateEXT")
def _replicate(c: Context, type: Type, part: int) -> Scalars:
    return c[part] * (len(type.scalars) // len(c[part]))


@value("CopyObject", "CopyLogical", "ExpectKHR")
def _copy(c: Context, type: Type, source: int, *_: int) -> Scalars | Pointer:
    return c.get(source)


def _span(type: Type, indices: Sequence[int]) -> slice:
    start = 0
    for index in indices:
        before, type = type.part(index)
        start += before
    return slice(start, start + type.count)


@value("CompositeExtract")
def _extract(c: Context, type: Type, whole: int, *indices: int) -> Scalars:
    source = c.type_of(whole)
    if source.shape[0] and indices[0] >= source.length:  # It is meant for a narrower subgroup.
        return (c.builder.unset(type.scalars[0], ir.Origin.LANE_PAST_WIDTH),)
    return c[whole][_span(source, indices)]


@value("CompositeInsert")
def _insert(c: Context, type: Type, part: int, whole: int, *indices: int) -> Scalars:
    scalars = list(c[whole])
    if not type.shape[0] or indices[0] < type.length:
        scalars[_span(type, indices)] = c[part]
    return tuple(scalars)


@value("VectorShuffle")
def _shuffle(c: Context, type: Type, first: int, second: int, *picks: int) -> Scalars:
    both = c[first] + c[second]
    return tuple(c.undefined(type.scalars[0]) if pick == NO_COMPONENT else both[pick] for pick in picks)


def pick(b: Builder, scalars: Sequence[Value], index: Value) -> Value:
    """The last, if there is none with that index."""
    chosen = scalars[-1]
    for position, each in enumerate(scalars[:-1]):
        chosen = b.select(b.compare("eq", index, position), each, chosen)
    return chosen


def _component(c: Context, vector: int, index: int) -> Value:
    b, position, length = c.builder, c.index(index), len(c[vector])
    if not c.module.is_opencl:  # There `get_global_id(3)` comes to this, and is allowed.
        b.check_index(Constant(ir.I64, 0), position, length, ir.Site(ir.Action.USE, b.place))
    return position


@value("VectorExtractDynamic")
def _extract_at(c: Context, type: Type, vector: int, index: int) -> Scalars:
    return (pick(c.builder, c[vector], _component(c, vector, index)),)


@value("VectorInsertDynamic")
def _insert_at(c: Context, type: Type, vector: int, part: int, index: int) -> Scalars:
    b, position, new = c.builder, _component(c, vector, index), c.scalar(part)
    return tuple(b.select(b.compare("eq", position, lane), new, old) for lane, old in enumerate(c[vector]))


def columns(c: Context, matrix: int) -> list[Scalars]:
    scalars, count = c[matrix], c.type_of(matrix).length
    rows = len(scalars) // count
    return [scalars[column * rows : (column + 1) * rows] for column in range(count)]


@value("Transpose")
def _transpose(c: Context, type: Type, matrix: int) -> Scalars:
    return tuple(each for row in zip(*columns(c, matrix), strict=True) for each in row)


@value("Select")
def _select(c: Context, type: Type, condition: int, chosen: int, other: int) -> Scalars:
    conditions = c[condition] * (type.count // len(c[condition]))
    return tuple(map(c.builder.select, conditions, c[chosen], c[other]))


def reinterpret(b: Builder, scalars: Scalars, types: Sequence[ir.Type]) -> Scalars:
    """The same bits, with the first scalar lowest."""
    if len(scalars) == len(types):
        return tuple(map(b.bitcast, scalars, types))
    given, wanted = scalars[0].type.bits, types[0].bits
    if given > wanted:
        words = map(b.to_bits, scalars)
        pieces = [b.op("lshr", word, shift) for word in words for shift in range(0, given, wanted)]
    else:
        pieces = []
        for position, each in enumerate(scalars):
            shift = position * given % wanted
            piece = b.op("shl", b.to_bits(each), shift)
            pieces.append(b.op("or", pieces.pop(), piece) if shift else piece)
    return tuple(b.from_bits(piece, type) for piece, type in zip(pieces, types, strict=True))


@value("BitcastExtractEXT")
def _bit_field(c: Context, type: Type, base: int, offset: int) -> Scalars:
    b, shift = c.builder, c.builder.convert(c.scalar(offset), ir.I64)
    return tuple(b.from_bits(b.op("lshr", b.to_bits(each), shift), type.scalars[0]) for each in c[base])


@value("Bitcast")
def _bitcast(c: Context, type: Type, source: int) -> Scalars | Pointer:
    if type.kind == "Pointer" and isinstance(pointer := c.get(source), Pointer):
        pointee = c.types.pointee(type)
        return pointer._replace(pointee=pointee, is_whole=False, cast_from=pointer.cast_from or pointer.pointee)
    return reinterpret(c.builder, c[source], type.scalars)
