"""Lower each subgroup operation that the device lacks: to shuffles, or else to shared memory.

    total = inclusive_add(v)    ->    v += shuffle(v, lane - 1) if lane >= 1
                                      v += shuffle(v, lane - 2) if lane >= 2; ...

                                or    lanes[t] = v; sync; for k in range(lane + 1): total += lanes[t - lane + k]

A subgroup is a run of consecutive thread numbers, which `map_threads` puts into one warp. Assumes that every thread
reaches the operation. Neither form reads a lane beyond the end of the block, and the lanes of a reduction all take
their result from one computation, so that they agree to the bit.
"""

from dataclasses import replace

from crosswarp.passes.context import Context
from crosswarp.passes.sync.allreduce import Scratch
from crosswarp.passes.sync.reduction import shuffle
from crosswarp.passes.sync.threads import fits_in_whole_warps, thread_count, thread_number
from crosswarp.tir.bounds import Facts
from crosswarp.tir.buffer import LOCAL, SHARED, Buffer
from crosswarp.tir.construct import binary, const, if_then_else, minimum, select
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import ONE, ZERO, Const, Expr, Index, Load, Var
from crosswarp.tir.simplify import simplify_stmt
from crosswarp.tir.stmt import NOTHING, Barrier, For, Kernel, Let, Stmt, Store, Subgroup, seq
from crosswarp.tir.subgroups import QUERIES, neutral
from crosswarp.tir.visit import rewrite_stmts, substitute, walk_stmts


def _has_subgroups(kernel: Kernel) -> bool:
    return any(isinstance(stmt, Subgroup) for stmt in walk_stmts(kernel.body))


def fix_subgroup_widths(kernel: Kernel, context: Context) -> Kernel:
    """Gives each operation a width, and writes out `size` and `lane`, so that later passes can reason with them."""
    answers: dict[Var, Expr] = {}

    def fix(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Subgroup):
            return stmt
        width = stmt.width or context.capabilities.thread_warp_size
        if stmt.op in QUERIES:
            answers[stmt.var] = const(width) if stmt.op == "size" else thread_number(kernel) % width
            return NOTHING
        return replace(stmt, width=width)

    if not _has_subgroups(kernel):
        return kernel
    return replace(kernel, body=substitute(rewrite_stmts(kernel.body, fix), answers))


def lower_subgroups(kernel: Kernel, context: Context) -> Kernel:
    if not _has_subgroups(kernel):
        return kernel
    lowering = _Lowering(kernel, context)
    body = rewrite_stmts(kernel.body, lambda stmt: lowering.stmt(stmt) if isinstance(stmt, Subgroup) else stmt)
    allocations = (*kernel.allocations, *lowering.slots.values(), *lowering.totals)
    return replace(kernel, body=simplify_stmt(body, Facts.of(kernel)), allocations=allocations)


class _Lowering:
    def __init__(self, kernel: Kernel, context: Context) -> None:
        self._context, self._count, self._thread = context, thread_count(kernel), thread_number(kernel)
        has_warps = context.language.has_threads and fits_in_whole_warps(kernel, context.capabilities)
        self._warp = context.capabilities.thread_warp_size if has_warps else 1
        self.slots: dict[DType, Buffer] = {}
        self.totals: list[Buffer] = []

    def stmt(self, stmt: Subgroup) -> Stmt:
        assert stmt.width is not None
        var, op, width, value = stmt.var, stmt.op, stmt.width, stmt.operands[0]
        lane, is_alone = self._thread % width, min(width, self._count) == 1
        if stmt.word * 32 >= width:
            return Let(var, const(0, var.dtype))
        if op == "broadcast":
            stmt = replace(stmt, operands=(value, stmt.operands[1] % width))
        if not is_alone and self._is_native(stmt):
            return stmt
        if op == "ballot":
            bit = value.astype(var.dtype) << (lane % 32).astype(var.dtype)
            own = select((lane // 32).equal(stmt.word), bit, const(0, var.dtype))
            return self.stmt(Subgroup(var, "reduce_or", (own,), width))
        if op in ("any", "all"):
            votes = Subgroup(Var(op), "reduce_max" if op == "any" else "reduce_min", (select(value, ONE, ZERO),), width)
            return seq([self.stmt(votes), Let(var, votes.var.not_equal(0))])
        if is_alone:
            is_heard = stmt.operands[1].equal(0) if op == "broadcast" else not op.startswith("exclusive")
            return Let(var, select(is_heard, value, neutral(stmt)))
        present = minimum(self._count - (self._thread - lane), width) if self._count % width else const(width)
        shuffles = width <= self._warp and self._context.capabilities.subgroup_shuffle
        stmts: list[Stmt] = []
        result = (self._by_shuffles if shuffles else self._in_memory)(stmt, lane, present, stmts)
        return seq([*stmts, Let(var, result)])

    def _is_native(self, stmt: Subgroup) -> bool:
        needed = self._context.language.subgroup_operations.get((stmt.op, stmt.operands[0].dtype))
        if needed is None or stmt.width != self._warp:
            return False
        has_constant_lanes = all(isinstance(lane, Const) for lane in stmt.operands[1:])
        return has_constant_lanes and all(self._context.capabilities[name] for name in needed.split())

    def _by_shuffles(self, stmt: Subgroup, lane: Expr, present: Expr, stmts: list[Stmt]) -> Expr:
        def bound(name: str, value: Expr) -> Var:
            stmts.append(let := Let(Var(name, value.dtype), value))
            return let.var

        span, _, combiner = stmt.op.partition("_")
        own, value = self._thread % self._warp, bound("partial", stmt.operands[0])
        if span == "broadcast":
            source = bound("source", stmt.operands[1])
            found = shuffle(stmts, value, own - lane + minimum(source, present - 1))
            return select(source < present, found, neutral(stmt))
        for offset in (1 << power for power in range((min(stmt.width or 1, self._count) - 1).bit_length())):
            lower = shuffle(stmts, value, own - minimum(lane, offset))
            value = bound("partial", select(lane >= offset, binary(combiner, lower, value), value))
        if span == "exclusive":
            return select(lane >= 1, shuffle(stmts, value, own - minimum(lane, 1)), neutral(stmt))
        return shuffle(stmts, value, own - lane + present - 1) if span == "reduce" else value

    def _in_memory(self, stmt: Subgroup, lane: Expr, present: Expr, stmts: list[Stmt]) -> Expr:
        span, _, combiner = stmt.op.partition("_")
        dtype, first = stmt.var.dtype, self._thread - lane
        slots = self.slots.setdefault(dtype, Scratch("lanes", dtype, (const(self._count),), SHARED))
        # Both operands are read before the barrier, after which other threads may write what they read.
        sources = [Let(Var("source"), source) for source in stmt.operands[1:]]
        stmts += [*sources, Store(slots, (self._thread,), stmt.operands[0]), Barrier("shared")]
        if span == "broadcast":
            return if_then_else(sources[0].var < present, Load(slots, (first + sources[0].var,)), neutral(stmt))
        self.totals.append(total := Buffer("total", dtype, (ONE,), LOCAL))
        other, so_far = Index("other"), Load(total, (ZERO,))
        step = Store(total, (ZERO,), binary(combiner, so_far, Load(slots, (first + other,))))
        count = {"reduce": present, "inclusive": lane + 1, "exclusive": lane}[span]
        stmts += [Store(total, (ZERO,), neutral(stmt)), For(other, count, step)]
        return so_far
