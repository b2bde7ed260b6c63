"""Make atomics and fences, and say what their options mean."""

from typing import cast, get_args

from crosswarp.errors import ScheduleError
from crosswarp.tir.buffer import GLOBAL, SHARED, Buffer
from crosswarp.tir.expr import Expr, Var
from crosswarp.tir.stmt import Atomic, AtomicOp, Fence, MemoryOrder, MemoryScope, Stmt
from crosswarp.tir.visit import walk_stmts

TYPES = ("int32", "uint32", "float32", "int64", "uint64", "float64")
_BITWISE = ("and", "or", "xor")
_NOT_FOR = {"load": ("release", "acq_rel"), "store": ("acquire", "acq_rel")}


def acquires(stmt: Atomic | Fence) -> bool:
    return stmt.order in ("acquire", "acq_rel", "seq_cst") and not (isinstance(stmt, Atomic) and stmt.op == "store")


def releases(stmt: Atomic | Fence) -> bool:
    return stmt.order in ("release", "acq_rel", "seq_cst") and not (isinstance(stmt, Atomic) and stmt.op == "load")


def atomics(body: Stmt) -> list[Atomic]:
    return [stmt for stmt in walk_stmts(body) if isinstance(stmt, Atomic)]


def orderings(body: Stmt) -> list[Atomic | Fence]:
    """The fences in it, and the atomics that order other accesses."""
    return [stmt for stmt in walk_stmts(body) if isinstance(stmt, Atomic | Fence) and stmt.order != "relaxed"]


def is_plain(atomic: Atomic) -> bool:
    """Whether the oldest devices have it: a relaxed update, atomic for every thread that can see its memory."""
    is_narrowed = atomic.scope == "block" and atomic.buffer.scope == GLOBAL
    return atomic.order == "relaxed" and atomic.op not in ("load", "store") and not is_narrowed


def complaint(stmt: Atomic | Fence) -> str | None:
    """What is wrong with it, if anything."""
    chosen = [("scope", stmt.scope, MemoryScope), ("order", stmt.order, MemoryOrder)]
    for what, value, choices in [("operation", stmt.op, AtomicOp), *chosen] if isinstance(stmt, Atomic) else chosen:
        if value not in get_args(choices):
            return f"unknown atomic {what} {value!r}; the {what}s are {', '.join(get_args(choices))}"
    if isinstance(stmt, Fence):
        return "a relaxed fence orders nothing" if stmt.order == "relaxed" else None
    op, buffer, dtype = stmt.op, stmt.buffer, stmt.buffer.dtype
    which = f"an atomic {op} of `{buffer.name}`"
    if buffer.scope not in (GLOBAL, SHARED):
        return f"{which} needs global or shared memory, and that is {buffer.scope}"
    if dtype not in TYPES or (dtype.is_float and op in _BITWISE):
        types = (name for name in TYPES if op not in _BITWISE or "int" in name)
        return f"{which} cannot work on {dtype}; the types are {', '.join(types)}"
    if stmt.order in _NOT_FOR.get(op, ()):
        return f"{which} cannot have the order {stmt.order}"
    if len(stmt.operands) != {"load": 0, "compare_exchange": 2}.get(op, 1):
        wanted = {"load": "no value", "compare_exchange": "a value and `expected`"}.get(op, "a value and no `expected`")
        return f"{which} takes {wanted}"
    if any(index.dtype.lanes > 1 for index in stmt.indices):
        return f"{which} takes one element, not a vector of them"
    for operand in (each for each in (*stmt.operands, stmt.var) if each.dtype is not dtype):
        return f"{which}, which holds {dtype}, is given {operand.dtype}"
    return None


def make_atomic(
    name: str,
    op: str,
    buffer: Buffer,
    indices: tuple[Expr, ...],
    operands: tuple[Expr, ...],
    scope: str | None,
    order: str,
) -> Atomic:
    if scope is None or (scope == "device" and buffer.scope == SHARED):  # Only its own block sees shared memory.
        scope = "block" if buffer.scope == SHARED else "device"
    options = cast(MemoryScope, scope), cast(MemoryOrder, order)
    atomic = Atomic(Var(name, buffer.dtype), cast(AtomicOp, op), buffer, indices, operands, *options)
    if mistake := complaint(atomic):
        raise ScheduleError(mistake)
    return atomic


def make_fence(order: str, scope: str) -> Fence:
    fence = Fence(cast(MemoryScope, scope), cast(MemoryOrder, order))
    if mistake := complaint(fence):
        raise ScheduleError(mistake)
    return fence
