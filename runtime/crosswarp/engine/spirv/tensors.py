"""NVIDIA's tensor layouts and views, and the loads and stores of cooperative matrices that go through them."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial, reduce
from typing import NamedTuple

from crosswarp.engine import ir
from crosswarp.engine.builder import Builder
from crosswarp.engine.ir import Constant, Value
from crosswarp.engine.spirv import memory
from crosswarp.engine.spirv.composites import pick
from crosswarp.engine.spirv.context import Context, Pointer, Scalars, effect, value
from crosswarp.engine.spirv.cooperative import element_operands, first_element
from crosswarp.engine.spirv.flow import call
from crosswarp.engine.spirv.matrix_elements import each_element
from crosswarp.engine.spirv.module import StorageClass
from crosswarp.engine.spirv.types import Type

_UNDEFINED, _CONSTANT, _TO_EDGE, _REPEAT, _MIRRORED = range(5)
_ZERO, _ONE, _ALL = (Constant(ir.I32, bits) for bits in (0, 1, 2**32 - 1))


class _Layout(NamedTuple):
    """Each has a number for every dimension, but for the last, which has one."""

    block: Scalars
    size: Scalars
    stride: Scalars
    offset: Scalars
    span: Scalars
    clamped: Scalars


class _View(NamedTuple):
    size: Scalars
    stride: Scalars
    clip: Scalars
    """The first row, the number of rows, and the same for columns."""


def _layout(scalars: Scalars) -> _Layout:
    rank = len(scalars) // 5
    return _Layout(*(scalars[rank * part :][:rank] for part in range(6)))


def _view(scalars: Scalars) -> _View:
    rank = len(scalars) // 2 - 2
    return _View(scalars[:rank], scalars[rank:-4], scalars[-4:])


def _joined(parts: Sequence[Scalars]) -> Scalars:
    return tuple(each for part in parts for each in part)


def _packed(b: Builder, sizes: Sequence[Value]) -> Scalars:
    """The strides of an array that has no gaps."""
    return tuple(reduce(partial(b.op, "mul"), [_ONE, *sizes[axis + 1 :]]) for axis in range(len(sizes)))


def _linear(b: Builder, position: Sequence[Value], strides: Scalars) -> Value:
    return reduce(partial(b.op, "add"), [b.op("mul", *each) for each in zip(position, strides, strict=True)])


def _position(b: Builder, index: Value, sizes: Scalars, order: Sequence[int]) -> list[Value]:
    """The last axis of `order` is the fastest."""
    position = {}
    for axis in reversed(order):
        position[axis], index = b.op("urem", index, sizes[axis]), b.op("udiv", index, sizes[axis])
    return [position[axis] for axis in range(len(sizes))]


@value("CreateTensorLayoutNV")
def _new_layout(c: Context, type: Type) -> Scalars:
    return ((_ONE,) * (type.count // 5) + (_ZERO,) * type.count)[: type.count]


@value("CreateTensorViewNV")
def _new_view(c: Context, type: Type) -> Scalars:
    return (_ZERO,) * (type.count - 4) + (_ZERO, _ALL) * 2


_SETS = {"SetBlockSize": "block", "SetStride": "stride", "SetClampValue": "clamped", "SetClip": "clip"}


@value(*(f"TensorLayout{name}NV" for name in ("SetBlockSize", "SetDimension", "SetStride", "SetClampValue", "Slice")))
def _change_layout(c: Context, type: Type, source: int, *operands: int) -> Scalars:
    b, old, given = c.builder, _layout(c[source]), tuple(map(c.scalar, operands))
    if (name := c.op.name.removeprefix("TensorLayout").removesuffix("NV")) == "Slice":
        offset = tuple(b.op("add", *each) for each in zip(old.offset, given[::2], strict=True))
        return _joined(old._replace(offset=offset, span=given[1::2]))
    if name == "SetDimension":
        pairs = zip(given, old.block, strict=True)
        blocks = [b.op("udiv", b.op("add", size, b.op("sub", block, 1)), block) for size, block in pairs]
        return _joined(old._replace(size=given, span=given, offset=(_ZERO,) * len(given), stride=_packed(b, blocks)))
    return _joined(old._replace(**{_SETS[name]: given}))


@value("TensorViewSetDimensionNV", "TensorViewSetStrideNV", "TensorViewSetClipNV")
def _change_view(c: Context, type: Type, source: int, *operands: int) -> Scalars:
    old, given = _view(c[source]), tuple(map(c.scalar, operands))
    if (name := c.op.name.removeprefix("TensorView").removesuffix("NV")) == "SetDimension":
        return _joined(old._replace(size=given, stride=_packed(c.builder, given)))
    return _joined(old._replace(**{_SETS[name]: given}))


class _Tensor:
    """One load or store."""

    def __init__(self, c: Context, type: Type, pointer: int, layout: int, words: tuple[int, ...]) -> None:
        self._c, self._b, self._type, self._start = c, c.builder, type, first_element(c, type, pointer)
        self._layout, self._mode = _layout(c[layout]), c.number(c.type_of(layout).op.words[2])
        self._operands, (mask, *rest) = element_operands(c, words)
        self._view, self._decode, self._decode_several = (rest.pop(0) if mask & bit else 0 for bit in (1, 2, 4))

    def load(self, row: Value, column: Value, old: Value) -> Value:
        b, element = self._b, self._b.variable(old)
        with ExitStack() as guards:
            position = self._position(guards, row, column)
            if self._mode == _CONSTANT:
                b.assign(element, b.from_bits(self._layout.clamped[0], element.type))
            if self._mode > _CONSTANT:
                position = [self._wrapped(*each) for each in zip(position, self._layout.size, strict=True)]
            self._keep_inside(guards, position, self._mode == _CONSTANT)
            if self._decode:
                self._decode_into(element, position, row)
            else:
                b.assign(element, memory.load(self._c, self._at(position, self._type.innermost), self._operands)[0])
        return element

    def store(self, row: Value, column: Value, element: Value) -> None:
        with ExitStack() as guards:
            position = self._position(guards, row, column)
            self._keep_inside(guards, position, self._mode != _UNDEFINED)
            memory.store(self._c, self._at(position, self._type.innermost), (element,), self._operands)

    def _position(self, guards: ExitStack, row: Value, column: Value) -> list[Value]:
        """In the whole tensor. What follows is skipped for an element that the view clips."""
        c, b, span, columns = self._c, self._b, self._layout.span, self._type.shape[1]
        if self._view:
            view, (has_sizes, *order) = _view(c[self._view]), map(c.number, c.type_of(self._view).op.words[2:])
            top, height, left, width = view.clip
            for at, first, count in ((row, top, height), (column, left, width)):
                inside = b.op("and", b.compare("uge", at, first), b.compare("ult", b.op("sub", at, first), count))
                guards.enter_context(b.when(inside))
            index = _linear(b, [b.op("sub", row, top), b.op("sub", column, left)], (b.op("umin", width, columns), _ONE))
            sizes, strides = (view.size, view.stride) if has_sizes else (span, _packed(b, span))
            index = _linear(b, _position(b, index, sizes, order), strides)
        else:
            index = b.op("add", b.op("mul", row, columns), column)
        within = _position(b, index, span, range(len(span)))
        return [b.op("add", *each) for each in zip(within, self._layout.offset, strict=True)]

    def _wrapped(self, at: Value, size: Value) -> Value:
        b, last = self._b, self._b.op("sub", size, 1)
        if self._mode == _TO_EDGE:
            return b.op("smin", b.op("smax", at, 0), last)
        period = size if self._mode == _REPEAT else b.op("umax", b.op("mul", last, 2), 1)
        rest = b.op("urem", b.op("add", b.op("srem", at, period), period), period)
        return b.select(b.compare("ult", rest, size), rest, b.op("sub", period, rest))

    def _keep_inside(self, guards: ExitStack, position: Sequence[Value], may_be_outside: bool) -> None:
        b, pairs = self._b, zip(position, self._layout.size, strict=True)
        inside = reduce(partial(b.op, "and"), [b.compare("ult", *each) for each in pairs])
        if not may_be_outside:
            with b.when(b.op("xor", inside, 1)):
                b.trap("the matrix reaches outside the dimensions of a tensor layout that has no clamp mode")
        guards.enter_context(b.when(inside))

    def _in_blocks(self, op: str, position: Sequence[Value]) -> Scalars:
        return tuple(self._b.op(op, *each) for each in zip(position, self._layout.block, strict=True))

    def _at(self, position: Sequence[Value], pointee: Type) -> Pointer:
        index = self._b.convert(_linear(self._b, self._in_blocks("udiv", position), self._layout.stride), ir.I64)
        return memory.moved(self._c, self._start, index, pointee.size)._replace(pointee=pointee)

    def _decoded(self, function: int, position: Sequence[Value], within: Scalars) -> Scalars:
        c = self._c
        block = c.types.pointee(c.types[c.module.functions[function].parameters[0].words[0]])
        pointer = self._at(position, block)._replace(storage_class=StorageClass.PHYSICAL_BUFFER)
        return call(c, function, [pointer, self._in_blocks("udiv", position), within])

    def _decode_into(self, element: ir.Register, position: Sequence[Value], row: Value) -> None:
        """A device may call either function for any element. Here they take turns by rows, so that both are checked."""
        c, b, within = self._c, self._b, self._in_blocks("urem", position)
        takes_one: Value = Constant(ir.BOOL, 1)
        if self._decode_several:
            takes_one = b.compare("eq", b.op("and", row, 1), 0)
            with b.when(b.op("xor", takes_one, 1)):
                lane = b.op("urem", within[-1], c.types[c.module.functions[self._decode_several].result].count)
                several = self._decoded(self._decode_several, position, (*within[:-1], b.op("sub", within[-1], lane)))
                b.assign(element, pick(b, several, lane))
        with b.when(takes_one):
            b.assign(element, self._decoded(self._decode, position, within)[0])


@value("CooperativeMatrixLoadTensorNV")
def _load(c: Context, type: Type, pointer: int, old: int, layout: int, *words: int) -> Scalars:
    return each_element(c, type, _Tensor(c, type, pointer, layout, words).load, old)


@effect("CooperativeMatrixStoreTensorNV")
def _store(c: Context, pointer: int, matrix: int, layout: int, *words: int) -> None:
    type = c.type_of(matrix)
    each_element(c, type, _Tensor(c, type, pointer, layout, words).store, matrix)
