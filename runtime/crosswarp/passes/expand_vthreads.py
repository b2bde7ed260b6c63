"""Interleave virtual threads: one real thread does the work of several, statement by statement.

    for v in vthread(2):                        local acc[2, 4]
        local acc[4]                            fetch(tile)
        fetch(tile)                     ->      for i in range(4):
        for i in range(4):                          for v in unrolled(2):
            acc[i] = tile[v * 64 + i]                   acc[v, i] = tile[v * 64 + i]

Memory allocated inside the loop is repeated only if what is stored in it differs between virtual threads. A
statement that fills memory which they share runs once. An atomic runs for each.
"""

from collections.abc import Iterable
from dataclasses import replace

from crosswarp.errors import ScheduleError
from crosswarp.passes.context import Context
from crosswarp.tir.accesses import buffers_written, own_accesses
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.expr import Const, Expr, Var
from crosswarp.tir.stmt import DOUBLE_BUFFER, Allocate, Atomic, For, LoopKind, Pragma, PrimFunc, Seq, Stmt, seq
from crosswarp.tir.visit import (
    binding_groups,
    bound_by,
    inner_stmts,
    loads,
    map_inner_stmts,
    own_exprs,
    refresh,
    rewrite_stmts,
    use_copy,
    walk_stmts,
)


def expand_vthreads(func: PrimFunc, context: Context) -> PrimFunc:
    def expand(stmt: Stmt) -> Stmt:
        return _Expansion(stmt).result() if isinstance(stmt, For) and stmt.kind is LoopKind.VTHREAD else stmt

    return replace(func, body=rewrite_stmts(func.body, expand))


class _Expansion:
    def __init__(self, loop: For) -> None:
        if not isinstance(loop.extent, Const):
            raise ScheduleError(f"the vthread `{loop.var.name}` has the extent `{loop.extent}`, which must be constant")
        self._loop = loop
        self._inside = [stmt.buffer for stmt in walk_stmts(loop.body) if isinstance(stmt, Allocate)]
        self._variables: set[Var] = {loop.var}
        self._buffers: set[Buffer] = set()
        """What differs between virtual threads."""
        known = -1
        while known < (known := len(self._variables) + len(self._buffers)):
            self._spread(loop.body, controlled=False)

    def _differs(self, exprs: Iterable[Expr]) -> bool:
        return any(
            not self._variables.isdisjoint(expr.variables) or any(load.buffer in self._buffers for load in loads(expr))
            for expr in exprs
        )

    def _spread(self, stmt: Stmt, controlled: bool) -> None:
        differs = controlled or isinstance(stmt, Atomic) or self._differs(own_exprs(stmt))
        written = (access.buffer for access in own_accesses(stmt) if access.writes)
        self._buffers.update(buffer for buffer in written if differs or buffer not in self._inside)
        if differs:
            self._variables.update(bound_by(stmt))
        for inner in inner_stmts(stmt):
            self._spread(inner, differs)

    def _repeats(self, stmt: Stmt) -> bool:
        """Whether the statement itself, leaving aside those inside it, must run for each virtual thread."""
        touches = any(access.is_atomic or access.buffer in self._buffers for access in own_accesses(stmt))
        return touches or self._differs(own_exprs(stmt))

    def result(self) -> Stmt:
        copies = {buffer: buffer.repeated(self._loop.extent) for buffer in self._inside if buffer in self._buffers}
        body = use_copy(self._loop.body, copies, self._loop.var)
        self._buffers.update(copies.values())

        def redeclare(stmt: Stmt) -> Stmt:
            match stmt:
                case Allocate(buffer) if buffer in copies:
                    return replace(stmt, buffer=copies[buffer])
                case Pragma(key, tuple(buffers)) if key == DOUBLE_BUFFER:
                    return replace(stmt, value=tuple(copies.get(buffer, buffer) for buffer in buffers))
            return stmt

        return self._sink(rewrite_stmts(body, redeclare))

    def _repeated(self, stmt: Stmt) -> Stmt:
        return refresh(For(self._loop.var, self._loop.extent, stmt, LoopKind.UNROLLED))

    def _sink(self, stmt: Stmt) -> Stmt:
        if isinstance(stmt, Seq):
            # A variable that differs stays in one loop with all its uses.
            groups = binding_groups(stmt.stmts, self._repeats)
            return seq(self._repeated(seq(group)) if len(group) > 1 else self._sink(group[0]) for group in groups)
        if self._repeats(stmt) or (self._is_whole(stmt) and any(map(self._repeats, walk_stmts(stmt)))):
            return self._repeated(stmt)
        return map_inner_stmts(stmt, self._sink)

    def _is_whole(self, stmt: Stmt) -> bool:
        """A vectorized loop stays one operation, unless it also fills memory that is shared."""
        vector = isinstance(stmt, For) and stmt.kind is LoopKind.VECTORIZED
        return vector and buffers_written(stmt) <= self._buffers
