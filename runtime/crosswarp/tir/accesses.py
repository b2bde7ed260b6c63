"""What a statement may read and write. Every pass asks here, so that none forgets a way to touch memory.

The answers err on the side of more: a read in an arm counts whether or not the arm is taken, and where the element is
not spelled out it may be any.
"""

from collections.abc import Iterator
from typing import NamedTuple

from crosswarp.tir.buffer import Buffer
from crosswarp.tir.expr import Expr
from crosswarp.tir.stmt import Atomic, Instruction, Launch, LibraryCall, Stmt, Store, Window
from crosswarp.tir.visit import loads, own_exprs, walk_stmts


class Access(NamedTuple):
    buffer: Buffer
    indices: tuple[Expr, ...] | None
    """As those of a `Load`. None stands for any elements."""
    writes: bool
    is_atomic: bool = False


def own_accesses(stmt: Stmt) -> Iterator[Access]:
    """Those of the statement itself, without the statements inside it. A launch has those of its kernel's arguments."""
    reading = [expr for expr in own_exprs(stmt) if expr.reads_memory]
    yield from (Access(load.buffer, load.indices, False) for load in loads(*reading))
    yield from _beside_loads(stmt)


def _beside_loads(stmt: Stmt) -> Iterator[Access]:
    match stmt:
        case Store(buffer, indices):
            yield Access(buffer, indices, True)
        case Atomic(_, op, buffer, indices):
            if op != "store":
                yield Access(buffer, indices, False, True)
            if op != "load":
                yield Access(buffer, indices, True, True)
        case Instruction(_, outputs, inputs):
            # An instruction may add to its outputs, so it reads them too.
            yield from (Access(each.buffer, None, False) for each in (*inputs, *outputs) if isinstance(each, Window))
            yield from (Access(window.buffer, None, True) for window in outputs)
        case LibraryCall(_, inputs, outputs):
            yield from (Access(buffer, None, False) for buffer in inputs)
            yield from (Access(buffer, None, True) for buffer in outputs)
        case Launch(kernel):
            inside = (access for access in accesses(kernel.body) if access.buffer not in kernel.allocations)
            yield from dict.fromkeys(Access(access.buffer.storage, None, access.writes) for access in inside)


def accesses(stmt: Stmt) -> Iterator[Access]:
    """Those of the statement and of all inside it, the loads first."""
    yield from (Access(load.buffer, load.indices, False) for load in loads(stmt))
    yield from (access for inner in walk_stmts(stmt) for access in _beside_loads(inner))


def writes(stmt: Stmt) -> Iterator[Access]:
    return (access for inner in walk_stmts(stmt) for access in _beside_loads(inner) if access.writes)


def buffers_read(stmt: Stmt) -> set[Buffer]:
    return {access.buffer for access in accesses(stmt) if not access.writes}


def buffers_written(stmt: Stmt) -> set[Buffer]:
    return {access.buffer for access in writes(stmt)}


def buffers_used(stmt: Stmt) -> list[Buffer]:
    """Those read or written, each once, in an order that is the same in every process."""
    return list(dict.fromkeys(access.buffer for access in accesses(stmt)))
