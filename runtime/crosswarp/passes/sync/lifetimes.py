"""Where the contents of shared and local memory stop mattering.

A kernel lists its allocations at its head, which hides that a tile allocated inside a loop carries nothing from one
iteration to the next. A `Fresh` stands where each allocation stood, until the passes of this folder are done:

    for k in range(n): {Fresh(tile); fetch; use}    ->    for k in range(n): {fetch; use}
"""

from dataclasses import dataclass, replace

from crosswarp.passes.context import Context
from crosswarp.tir.accesses import buffers_used
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.stmt import NOTHING, Kernel, Seq, Stmt, seq
from crosswarp.tir.visit import rewrite_stmts


@dataclass(frozen=True, eq=False, repr=False)
class Fresh(Stmt):
    """From here on, nothing reads what `buffer` held before."""

    buffer: Buffer


def start_lifetimes_late(body: Stmt) -> Stmt:
    """Moves each `Fresh` down to the first statement that uses its buffer."""

    def sink(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Seq):
            return stmt
        waiting: dict[Buffer, Fresh] = {}
        result: list[Stmt] = []
        for inner in stmt.stmts:
            if isinstance(inner, Fresh):
                waiting[inner.buffer] = inner
            else:
                used = buffers_used(inner) if waiting else []
                result += [*(waiting.pop(buffer) for buffer in used if buffer in waiting), inner]
        return seq(result)

    return rewrite_stmts(body, sink)


def forget_lifetimes(kernel: Kernel, context: Context) -> Kernel:
    return replace(kernel, body=rewrite_stmts(kernel.body, lambda stmt: NOTHING if isinstance(stmt, Fresh) else stmt))
