"""Cooperative matrices. Counted row by row, element `i` is number `i // width` of those that lane `i % width` holds."""

from functools import lru_cache

from crosswarp.engine import ir
from crosswarp.engine.builder import Builder
from crosswarp.engine.ir import Value
from crosswarp.engine.spirv import memory, semantics
from crosswarp.engine.spirv.arithmetic import plus, saturate, times
from crosswarp.engine.spirv.builtins import lane
from crosswarp.engine.spirv.context import Context, Pointer, Scalars, effect, value
from crosswarp.engine.spirv.types import Type

_TYPE_WORDS = [(words << 16 | opcode).to_bytes(4, "little") for words, opcode in ((7, 4456), (6, 5358))]
_SATURATES = 0x10


@lru_cache(64)
def has_matrices(binary: bytes) -> bool:
    """It may say so wrongly, which only costs time."""
    return any(word in binary for word in _TYPE_WORDS)


def _elements(c: Context, type: Type) -> list[tuple[Value, Value]]:
    """The row and column of each that this lane holds. Where there are too few to go round, they repeat."""
    b, (rows, columns), own = c.builder, type.shape, lane(c.builder)
    flat = [b.op("urem", b.op("add", own, held * c.width), rows * columns) for held in range(len(type.scalars))]
    return [(b.op("udiv", each, columns), b.op("urem", each, columns)) for each in flat]


def _places(c: Context, type: Type, pointer: int, layout: int, stride: int) -> list[Pointer]:
    b, start = c.builder, c.pointer(pointer)
    b.exchange((), whole=True)
    step = b.op("mul", c.index(stride), c.type_of(pointer).stride or start.pointee.size)
    start = start._replace(checks=start.checks[:-1], pointee=type.innermost)
    pairs = (each[::-1] if c.number(layout) else each for each in _elements(c, type))
    offsets = (
        b.op("add", b.op("mul", b.convert(major, ir.I64), step), b.op("mul", b.convert(minor, ir.I64), type.stride))
        for major, minor in pairs
    )
    return [memory.moved(c, start, offset, 1) for offset in offsets]


def _operands(c: Context, words: tuple[int, ...]) -> semantics.Operands:
    """The alignment is the matrix's, not each element's."""
    return semantics.memory_operands(c, words)[0]._replace(alignment=1)


def _layout_and_stride(c: Context, first: int, second: int) -> tuple[int, int]:
    return (second, first) if c.op.name.endswith("NV") else (first, second)


@value("CooperativeMatrixLoadKHR", "CooperativeMatrixLoadNV")
def _load(c: Context, type: Type, pointer: int, first: int, second: int, *words: int) -> Scalars:
    places = _places(c, type, pointer, *_layout_and_stride(c, first, second))
    return tuple(memory.load(c, each, _operands(c, words))[0] for each in places)


@effect("CooperativeMatrixStoreKHR", "CooperativeMatrixStoreNV")
def _store(c: Context, pointer: int, matrix: int, first: int, second: int, *words: int) -> None:
    b, type = c.builder, c.type_of(matrix)
    *whole, last = zip(_places(c, type, pointer, *_layout_and_stride(c, first, second)), c[matrix], strict=True)
    for place, element in whole:
        memory.store(c, place, (element,), _operands(c, words))
    with b.when(b.compare("ult", lane(b), type.shape[0] * type.shape[1] - len(whole) * c.width)):
        memory.store(c, last[0], last[1:], _operands(c, words))


@value("CooperativeMatrixLengthKHR", "CooperativeMatrixLengthNV")
def _length(c: Context, type: Type, matrix: int) -> Scalars:
    c.builder.program.uses_width = True
    return (c.builder.constant(type.scalars[0], c.types[matrix].length),)


def _element(b: Builder, width: int, type: Type, first: int, row: Value, column: Value) -> Value:
    flat = b.op("add", b.op("mul", row, type.shape[1]), column)
    return b.from_lane(b.op("urem", flat, width), b.op("add", b.op("udiv", flat, width), first), type.scalars[0])


@value("CooperativeMatrixMulAddKHR", "CooperativeMatrixMulAddNV")
def _multiply_add(c: Context, type: Type, left: int, right: int, addend: int, flags: int = 0) -> Scalars:
    b, wanted, types = c.builder, type.scalars[0], (*map(c.type_of, (left, right, addend)), type)
    is_nv = c.op.name.endswith("NV")
    signs = [each.innermost.is_signed if is_nv else bool(flags >> bit & 1) for bit, each in enumerate(types)]
    wide = ir.I64 if not wanted.is_float else ir.F64 if wanted is ir.F64 else ir.F32
    b.exchange(c[left] + c[right], whole=True)
    elements, totals = _elements(c, type), [b.variable(b.convert(each, wide, signs[2])) for each in c[addend]]
    with b.loop(0, b.constant(ir.I32, types[0].shape[1])) as k:
        for total, (row, column) in zip(totals, elements, strict=True):
            x = b.convert(_element(b, c.width, types[0], 0, row, k), wide, signs[0])
            y = b.convert(_element(b, c.width, types[1], types[0].length, k, column), wide, signs[1])
            b.assign(total, plus(b, total, times(b, x, y)))
    if flags & _SATURATES:
        return tuple(saturate(b, each, wanted, True, signs[3]) for each in totals)
    return tuple(b.convert(each, wanted) for each in totals)
