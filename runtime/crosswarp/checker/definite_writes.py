"""Prove that a local array is filled before it is read, as most accumulators are. It then stays in registers."""

from collections.abc import Mapping
from typing import Any

from crosswarp.tir.accesses import own_accesses, writes
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.evaluate import evaluate_size
from crosswarp.tir.expr import Const, Var
from crosswarp.tir.stmt import For, If, Seq, Stmt, Store

_LARGEST = 1024


def is_filled_before_use(buffer: Buffer, body: Stmt) -> bool:
    """For a flattened kernel. False is always a safe answer."""
    size = buffer.constant_size
    if size is None or size > _LARGEST:
        return False

    def visit(stmt: Stmt, written: set[int], counters: Mapping[Var, Any]) -> bool:
        if len(written) == size:
            return True
        if any(access.buffer is buffer and not access.writes for access in own_accesses(stmt)):
            return False
        match stmt:
            case Store(target, (index,)) if target is buffer:
                known = not index.reads_memory and index.variables <= counters.keys()
                if known and 0 <= (element := evaluate_size(index, counters)) < size:
                    written.add(element)
            case Seq(stmts):
                return all(visit(inner, written, counters) for inner in stmts)
            case For(var, Const() as extent, inner) if int(extent) > 0:
                indices = (index for write in writes(inner) if write.buffer is buffer for index in write.indices or ())
                turns = min(int(extent), size) if any(var in index.variables for index in indices) else 1
                values = map(var.dtype.numpy.type, range(turns))
                return all(visit(inner, written, {**counters, var: value}) for value in values)
            # What may not run counts only within itself.
            case For():
                return visit(stmt.body, set(written), counters)
            case If(_, then, otherwise):
                return visit(then, set(written), counters) and visit(otherwise, set(written), counters)
        return True

    return visit(body, set(), {})
