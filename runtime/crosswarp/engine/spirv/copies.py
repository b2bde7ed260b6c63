"""OpenCL's asynchronous copies, which may touch their memory at any time until the block has waited for them.

So a copy is made where it is issued, and again after every barrier at which it is still under way.
Each thread keeps a table of those. One that finds the table full is made only once.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import NamedTuple

from crosswarp.engine import ir
from crosswarp.engine.ir import Action, Constant, Place, Register, Scope, Site, Space, Special, Storage, Trait, Value
from crosswarp.engine.spirv import blocks, memory
from crosswarp.engine.spirv.builtins import block_threads
from crosswarp.engine.spirv.context import Context, Pointer, Scalars, effect, value
from crosswarp.engine.spirv.module import Op, StorageClass
from crosswarp.engine.spirv.semantics import Operands
from crosswarp.engine.spirv.types import Type

_MOST_UNDER_WAY = 16
_ZERO = Constant(ir.I64, 0)
_OF_A_COPY = Operands(traits=Trait.ASYNCHRONOUS.value)


class _Copy(NamedTuple):
    instruction: Value
    target: Value
    source: Value
    elements: Value
    stride: Value
    event: Value


_FIELDS = range(0, 8 * len(_Copy._fields), 8)


class _Table(NamedTuple):
    storage: int
    length: Register
    last_event: Register
    targets: dict[Op, Type]
    """The pointer type of each of the module's copies."""


def start(c: Context) -> None:
    functions = c.module.functions.values() if c.module.is_opencl else ()
    ops = [op for each in functions for op in (*each.parameters, *each.ops())]
    if copies := [op for op in ops if op.name == "GroupAsyncCopy"]:
        b, declared = c.builder, c.module.declared
        pointers = {id for id, op in declared.items() if op.name == "TypePointer"}
        types = {op.words[1]: op.words[0] for op in (*declared.values(), *ops) if pointers.intersection(op.words[:1])}
        storage = b.storage(Storage("asynchronous copies", Space.PRIVATE, _MOST_UNDER_WAY * _FIELDS.stop))
        targets = {op: c.types[types[op.words[3]]] for op in copies}
        c.memo["copies"] = _Table(storage, b.variable(_ZERO), b.variable(_ZERO), targets)


def _row(c: Context, number: Value) -> Pointer:
    storage = c.memo["copies"].storage
    first = Pointer(Constant(ir.I64, ir.address_of(storage)), Type(c.op), StorageClass.FUNCTION, storage)
    return memory.moved(c, first, number, _FIELDS.stop)


def _append(c: Context, copy: _Copy) -> None:
    b, length = c.builder, c.memo["copies"].length
    with b.when(b.compare("ult", length, _MOST_UNDER_WAY)):
        memory.write(c, _row(c, length), _FIELDS, copy)
        b.assign(length, b.op("add", length, 1))


@contextmanager
def _each_row(c: Context, length: Value) -> Iterator[_Copy]:
    with c.builder.loop(0, length) as number:
        yield _Copy(*memory.read(c, _row(c, number), _FIELDS, [ir.I64] * len(_FIELDS)))


def _each_under_way(c: Context) -> Iterator[tuple[_Copy, Type]]:
    """What the caller writes for each is run for the copies of one instruction, and cites that."""
    if "copies" not in c.memo:
        return
    b, table, place = c.builder, c.memo["copies"], c.builder.place
    with _each_row(c, table.length) as copy:
        for op, target in table.targets.items():
            with b.when(b.compare("eq", copy.instruction, op.number)):
                b.place = Place(*(op.line or (None, op.number)))
                yield copy, target
        b.place = place


def _move(c: Context, copy: _Copy, target: Type) -> None:
    """Any thread may copy any element. Here it is a neighbour of the likely owner, so that a missing wait races."""
    b, element, is_gather = c.builder, c.types.pointee(target), target.op.words[1] == StorageClass.WORKGROUP
    threads = b.convert(block_threads(b), ir.I64)
    first = b.op("urem", b.op("add", b.convert(b.special(Special.FLAT_ID), ir.I64), 1), threads)

    def at(address: Value, index: Value, is_shared: bool) -> Pointer:
        pointer = Pointer(address, element, StorageClass.WORKGROUP if is_shared else StorageClass.CROSS_WORKGROUP)
        return memory.moved(c, pointer, index if is_shared else b.op("mul", index, copy.stride), element.size)

    with b.loop(first, copy.elements, threads) as index:
        scalars = memory.load(c, at(copy.source, index, not is_gather), _OF_A_COPY)
        memory.store(c, at(copy.target, index, is_gather), scalars, _OF_A_COPY)


def go_on(c: Context) -> None:
    """After a barrier."""
    for copy, target in _each_under_way(c):
        _move(c, copy, target)


def require_finished(c: Context) -> None:
    for _ in _each_under_way(c):
        c.builder.trap("the kernel ends without waiting for this copy")


def _require_alike(c: Context, arguments: Sequence[Value]) -> None:
    """It also makes the block meet, and orders no memory."""
    b = c.builder
    digest = reduce(lambda total, each: b.op("add", b.op("mul", total, 0x9E3779B97F4A7C15), each), arguments)
    with b.when(b.compare("ne", blocks.broadcast(c, digest, ()), digest)):
        b.trap("all threads of a block must give this call the same arguments")


@value("GroupAsyncCopy")
def _issue(
    c: Context, type: Type, scope: int, target: int, source: int, count: int, stride: int, event: int
) -> Scalars:
    b, table, given = c.builder, c.memo["copies"], c.scalar(event)
    b.assign(table.last_event, b.op("add", table.last_event, 1))
    own = b.select(b.compare("eq", given, 0), table.last_event, given)
    copy = _Copy(
        Constant(ir.I64, c.op.number), c.scalar(target), c.scalar(source), c.index(count), c.index(stride), own
    )
    _require_alike(c, copy)
    _move(c, copy, c.type_of(target))
    _append(c, copy)
    return (own,)


@effect("GroupWaitEvents")
def _wait(c: Context, scope: int, count: int, events: int) -> None:
    b, digest = c.builder, c.builder.variable(_ZERO)
    with b.loop(0, c.index(count)) as position:
        [event] = memory.read(c, memory.moved(c, c.pointer(events), position, 8), (0,), (ir.I64,))
        b.assign(digest, b.op("add", b.op("mul", digest, 2**20 + 1), event))
        if table := c.memo.get("copies"):
            length = b.variable(table.length)
            b.assign(table.length, 0)
            with _each_row(c, length) as copy, b.when(b.compare("ne", copy.event, event)):
                _append(c, copy)
    _require_alike(c, [digest])
    b.barrier(Site(Action.BARRIER, b.place, traits=Trait.ASYNCHRONOUS.value, scope=Scope.BLOCK, meets=Scope.BLOCK))
    go_on(c)
