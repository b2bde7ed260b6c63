"""Reach the elements of a cooperative matrix.

A subgroup or a block holds it. Counted row by row, element `i` is number `i // n` of those that thread `i % n` of its
`n` holders has. A thread can have hundreds, so the code for one element is written once, in a loop.
"""

from collections.abc import Callable, Sequence
from functools import partial

from crosswarp.engine import ir
from crosswarp.engine.ir import Action, Constant, Scope, Site, Space, Special, Storage, Value
from crosswarp.engine.spirv import memory
from crosswarp.engine.spirv.blocks import Board
from crosswarp.engine.spirv.builtins import lane
from crosswarp.engine.spirv.context import Context, Pointer, Scalars
from crosswarp.engine.spirv.module import StorageClass
from crosswarp.engine.spirv.types import Type

Reader = Callable[[Value, Value], Value]
"""Gives the element at a row and a column."""


def meet(c: Context, type: Type) -> None:
    """Every holder must come here. This orders no memory."""
    if type.spans_block:
        c.builder.barrier(Site(Action.BARRIER, c.builder.place, meets=Scope.BLOCK))
    else:
        c.builder.exchange((), whole=True)


def _in_memory(c: Context, type: Type, role: int, scalars: Scalars) -> Pointer:
    """Registers cannot be indexed."""
    if (key := ("matrix", role, type.size)) not in c.memo:
        c.memo[key] = c.builder.storage(Storage("cooperative matrix", Space.PRIVATE, type.size, type.stride))
    whole = Pointer(Constant(ir.I64, ir.address_of(c.memo[key])), type, StorageClass.FUNCTION, c.memo[key])
    memory.store(c, whole, scalars)
    return whole


def _held(c: Context, whole: Pointer, position: Value) -> Pointer:
    type = whole.pointee
    return memory.moved(c, whole, c.builder.convert(position, ir.I64), type.stride)._replace(pointee=type.innermost)


def each_element(c: Context, type: Type, visit: Callable[..., Value | None], *matrices: int) -> Scalars:
    """Calls `visit` with a row, a column and that element of each matrix, and gives the matrix of its results."""
    b, (rows, columns) = c.builder, type.shape
    zeros = tuple(Constant(each, 0) for each in type.scalars)
    result = _in_memory(c, type, 0, zeros)
    sources = [_in_memory(c, c.type_of(id), role, c[id]) for role, id in enumerate(matrices, 1)]
    with b.loop(b.special(Special.FLAT_ID) if type.spans_block else lane(b), rows * columns, type.holders) as flat:
        position = b.op("udiv", flat, type.holders)
        elements = [memory.load(c, _held(c, each, position))[0] for each in sources]
        if (made := visit(b.op("udiv", flat, columns), b.op("urem", flat, columns), *elements)) is not None:
            memory.store(c, _held(c, result, position), (made,))
    return memory.load(c, result)


def shared(c: Context, *matrices: int) -> Sequence[Reader]:
    """Until it next waits, each holder can read all their elements."""
    b, types = c.builder, list(map(c.type_of, matrices))
    starts = [sum(type.length for type in types[:position]) for position in range(len(types))]

    def flat(type: Type, row: Value, column: Value) -> Value:
        return b.op("add", b.op("mul", row, type.shape[1]), column)

    def of_lane(type: Type, start: int, row: Value, column: Value) -> Value:
        index = flat(type, row, column)
        position = b.op("add", b.op("udiv", index, type.holders), start)
        return b.from_lane(b.op("urem", index, type.holders), position, type.scalars[0])

    if not types[0].spans_block:
        b.exchange([each for id in matrices for each in c[id]], whole=True)
        return [partial(of_lane, *each) for each in zip(types, starts, strict=True)]

    def slot(type: Type, start: int, row: Value, column: Value) -> Value:
        return b.op("add", flat(type, row, column), start * type.holders)

    def put(type: Type, start: int, row: Value, column: Value, element: Value) -> None:
        board.put(slot(type, start, row, column), element)

    def get(type: Type, start: int, row: Value, column: Value) -> Value:
        return board.get(slot(type, start, row, column), type.scalars[0])

    board = Board(c, sum(type.length * type.holders for type in types))
    board.meet()
    for id, type, start in zip(matrices, types, starts, strict=True):
        each_element(c, type, partial(put, type, start), id)
    board.meet()
    return [partial(get, *each) for each in zip(types, starts, strict=True)]
