"""The instructions on cooperative matrices, but for the loads and stores of tensors."""

from functools import lru_cache

from crosswarp.engine import ir
from crosswarp.engine.ir import Value
from crosswarp.engine.spirv import memory, semantics
from crosswarp.engine.spirv.arithmetic import plus, saturate, times
from crosswarp.engine.spirv.context import Context, Pointer, Scalars, effect, value
from crosswarp.engine.spirv.flow import call
from crosswarp.engine.spirv.matrix_elements import each_element, meet, shared
from crosswarp.engine.spirv.types import Type

_TYPE_WORDS = [(words << 16 | opcode).to_bytes(4, "little") for words, opcode in ((7, 4456), (6, 5358))]
_SATURATES = 0x10
_ROW, _COLUMN, _SQUARE = 1, 2, 4


@lru_cache(64)
def has_matrices(binary: bytes) -> bool:
    """It may say so wrongly, which only costs time."""
    return any(word in binary for word in _TYPE_WORDS)


def first_element(c: Context, type: Type, pointer: int) -> Pointer:
    """A matrix reaches on from there, through the array that it points into."""
    meet(c, type)
    start = c.pointer(pointer)
    return start._replace(checks=start.checks[:-1], pointee=type.innermost)


def element_operands(c: Context, words: tuple[int, ...]) -> tuple[semantics.Operands, list[int]]:
    """And the words after them. Their alignment is the matrix's, not each element's."""
    operands, rest = semantics.memory_operands(c, words)
    return operands._replace(alignment=1), list(rest)


class _Strided:
    def __init__(self, c: Context, type: Type, pointer: int, first: int, second: int, *words: int) -> None:
        layout, stride = (second, first) if c.op.name.endswith("NV") else (first, second)
        self._c, self._start, self._by_columns = c, first_element(c, type, pointer), c.number(layout)
        self._step = c.builder.op("mul", c.index(stride), c.type_of(pointer).stride or c.pointer(pointer).pointee.size)
        self._operands = element_operands(c, words)[0]

    def _at(self, row: Value, column: Value) -> Pointer:
        c, b = self._c, self._c.builder
        major, minor = (b.convert(each, ir.I64) for each in ((column, row) if self._by_columns else (row, column)))
        line = memory.moved(c, self._start, b.op("mul", major, self._step), 1)
        return memory.moved(c, line, minor, line.pointee.size)

    def load(self, row: Value, column: Value) -> Value:
        return memory.load(self._c, self._at(row, column), self._operands)[0]

    def store(self, row: Value, column: Value, element: Value) -> None:
        memory.store(self._c, self._at(row, column), (element,), self._operands)


@value("CooperativeMatrixLoadKHR", "CooperativeMatrixLoadNV")
def _load(c: Context, type: Type, *words: int) -> Scalars:
    return each_element(c, type, _Strided(c, type, *words).load)


@effect("CooperativeMatrixStoreKHR", "CooperativeMatrixStoreNV")
def _store(c: Context, pointer: int, matrix: int, *words: int) -> None:
    type = c.type_of(matrix)
    each_element(c, type, _Strided(c, type, pointer, *words).store, matrix)


@value("CooperativeMatrixLengthKHR", "CooperativeMatrixLengthNV")
def _length(c: Context, type: Type, matrix: int) -> Scalars:
    c.builder.program.uses_width = True
    return (c.builder.constant(type.scalars[0], c.types[matrix].length),)


@value("CooperativeMatrixMulAddKHR", "CooperativeMatrixMulAddNV")
def _multiply_add(c: Context, type: Type, left: int, right: int, addend: int, flags: int = 0) -> Scalars:
    b, wanted, types = c.builder, type.scalars[0], (*map(c.type_of, (left, right, addend)), type)
    is_nv = c.op.name.endswith("NV")
    signs = [each.innermost.is_signed if is_nv else bool(flags >> bit & 1) for bit, each in enumerate(types)]
    wide = ir.I64 if not wanted.is_float else ir.F64 if wanted is ir.F64 else ir.F32
    of_left, of_right = shared(c, left, right)

    def element(row: Value, column: Value, first: Value) -> Value:
        total = b.variable(b.convert(first, wide, signs[2]))
        with b.loop(0, b.constant(ir.I32, types[0].shape[1])) as k:
            x, y = b.convert(of_left(row, k), wide, signs[0]), b.convert(of_right(k, column), wide, signs[1])
            b.assign(total, plus(b, total, times(b, x, y)))
        return saturate(b, total, wanted, True, signs[3]) if flags & _SATURATES else b.convert(total, wanted)

    return each_element(c, type, element, addend)


@value("CooperativeMatrixConvertNV")
def _change_use(c: Context, type: Type, matrix: int) -> Scalars:
    return c[matrix]


@value("CooperativeMatrixTransposeNV")
def _transpose(c: Context, type: Type, matrix: int) -> Scalars:
    [read] = shared(c, matrix)
    return each_element(c, type, lambda row, column: read(column, row))


@value("CooperativeMatrixPerElementOpNV")
def _apply(c: Context, type: Type, matrix: int, function: int, *others: int) -> Scalars:
    matrices = [id for id in (matrix, *others) if c.type_of(id).holders]

    def element(row: Value, column: Value, *elements: Value) -> Value:
        own = dict(zip(matrices, elements, strict=True))
        arguments = [(own[id],) if id in own else c.get(id) for id in (matrix, *others)]
        return call(c, function, [(row,), (column,), *arguments])[0]

    meet(c, type)
    return each_element(c, type, element, *matrices)


@value("CooperativeMatrixReduceNV")
def _reduce(c: Context, type: Type, matrix: int, how: int, function: int) -> Scalars:
    b, (rows, columns), [read] = c.builder, c.type_of(matrix).shape, shared(c, matrix)
    zero = b.constant(ir.I32, 0)

    def combined(top: Value, left: Value, height: int, width: int) -> Value:
        total = b.variable(read(top, left))
        with b.loop(1, b.constant(ir.I32, height * width)) as step:
            row, column = b.op("add", top, b.op("udiv", step, width)), b.op("add", left, b.op("urem", step, width))
            b.assign(total, call(c, function, [(total,), (read(row, column),)])[0])
        return total

    if how == _ROW | _COLUMN:
        return (combined(zero, zero, rows, columns),) * type.length
    element = {
        _ROW: lambda row, column: combined(row, zero, 1, columns),
        _COLUMN: lambda row, column: combined(zero, column, rows, 1),
        _SQUARE: lambda row, column: combined(b.op("mul", row, 2), b.op("mul", column, 2), 2, 2),
    }
    return each_element(c, type, element[how])
