"""The statements of one te.compute: its loops, with guards directly around its stores.

A guard never encloses an attached stage, so every thread reaches the barriers that such a stage needs.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from crosswarp.te.bounds import Bounds, Loop, shares
from crosswarp.te.intrinsic import Mismatch, Replacement, instantiate
from crosswarp.te.placement import Place
from crosswarp.te.reduction import Reduce
from crosswarp.te.storage import Storage
from crosswarp.te.tensor import ComputeOp, tensors_read
from crosswarp.tir.buffer import LOCAL, Buffer
from crosswarp.tir.construct import all_of, conjuncts
from crosswarp.tir.expr import ONE, THREAD_IDX, ZERO, Expr, Load, Var
from crosswarp.tir.stmt import Allocate, AllReduce, For, Let, LoopKind, Pragma, Stmt, Store, guard, seq
from crosswarp.tir.visit import combine, refresh, rewrite_accesses, substitute

WithAttached = Callable[[Place, int, Stmt], Stmt]
"""Puts the stages that are computed at a depth of a stage before the statement."""


def wrap_loops(place: Place, loops: Sequence[Loop], depths: range, body: Stmt, attach: WithAttached | None) -> Stmt:
    """`body` inside those of the stage's loops. Thread loops are left to the kernel."""
    for depth in reversed(depths):
        loop = loops[depth]
        if attach is not None:
            body = attach(place, depth, body)
        if loop.kind is not LoopKind.THREAD:
            body = For(loop.var, loop.extent, body, loop.kind)
        for key, value in reversed(place.stage._pragmas.get(loop.axis, [])):
            body = Pragma(key, value, body)
    return body


class LoopNest:
    def __init__(self, place: Place, op: ComputeOp, bounds: Bounds, storage: Storage, attach: WithAttached) -> None:
        self._place, self._stage, self._attach, self._storage = place, place.stage, attach, storage
        self._nest = bounds.nests[place]
        self._loops = [replace(loop, extent=rewrite_accesses(loop.extent, storage.locate)) for loop in self._nest.loops]
        position = tuple(self._nest.values[axis.var] for axis in op.axis)
        self._targets = [Load(*storage.locate(tensor, position)) for tensor in op.outputs]
        self._values = [self._resolve(value) for value in op.body]
        self._read_by_init = {each.op for each in tensors_read(*(() if op.reduction is None else op.reduction.init))}
        predicate = self._resolve(self._stage._store_predicate)
        own = {loop.var for loop in self._loops if not loop.axis.reduces} | predicate.variables
        idle = [var for var in bounds.threads[place.kernel] if shares(place.scope, var) and var not in own]
        if self._stage._intrinsic is not None and self._stage._intrinsic[1].by_block:
            idle = [var for var in idle if var not in set(THREAD_IDX)]
        self._stores_if = all_of([*(var.equal(0) for var in idle), predicate])
        """Where several threads would store alike, one does."""

    def _resolve(self, expr: Expr) -> Expr:
        named = {loop.axis.var: loop.var.astype(loop.axis.var.dtype) for loop in self._loops}
        return rewrite_accesses(substitute(expr, {**named, **self._nest.values}), self._storage.locate)

    def _wrap(self, start: int, stop: int, body: Stmt) -> Stmt:
        return wrap_loops(self._place, self._loops, range(start, stop), body, self._attach)

    def _storing(self, body: Stmt) -> Stmt:
        return guard(self._nest.spatial_guard, guard(self._stores_if, body))

    def statement(self) -> Stmt:
        end = len(self._loops)
        replacement = None
        if self._stage._intrinsic is not None:
            end = self._stage._depth(self._stage._intrinsic[0], "tensorize")
            replacement = self._tensorized(end)
        first = next((d for d, loop in enumerate(self._loops[:end]) if _reduces_in_turn(loop)), end)
        reduction = self._values[0]
        if replacement is not None and replacement.body is not None and first == end:
            return self._wrap(0, end, self._storing(guard(self._nest.reduction_guard, replacement.body)))
        if not isinstance(reduction, Reduce):
            return self._wrap(0, end, self._storing(_assign(self._targets, self._values)))
        self._check_init(first)
        if any(loop.axis.reduces and loop.kind is LoopKind.THREAD for loop in self._loops):
            return self._wrap(0, first, self._across_threads(reduction, first))
        if replacement is None:
            step = guard(reduction.condition, _accumulate(reduction, self._targets))
        elif replacement.update is None:
            raise self._stage._error("reduces outside its intrinsic too, so that must give (body, reset, update)")
        else:
            step = replacement.update
        update = self._wrap(first, end, self._storing(guard(self._nest.reduction_guard, step)))
        return self._wrap(0, first, seq([self._initialization(reduction, first, end, replacement), update]))

    def _check_init(self, first: int) -> None:
        """An init is read outside the reduction's loops."""
        for inner in self._place.attached:
            if inner.depth >= first and inner.stage.origin_op in self._read_by_init:
                raise inner.stage._error(
                    f"gives `{self._stage.name}` its init, so it must be computed outside "
                    f"`{self._loops[first].axis.name}`, the first loop of that reduction"
                )

    def _initialization(self, reduction: Reduce, first: int, end: int, replacement: Replacement | None) -> Stmt:
        """Covers the spatial loops that stand inside the first reduction loop."""
        if replacement is not None and replacement.reset is not None:
            body = replacement.reset
        else:
            body, end = _assign(self._targets, reduction.init or reduction.combiner.identity), len(self._loops)
        spatial = [loop for loop in self._loops[first:end] if not loop.axis.reduces]
        return refresh(wrap_loops(self._place, spatial, range(len(spatial)), self._storing(body), None))

    def _across_threads(self, reduction: Reduce, first: int) -> Stmt:
        """Each thread reduces its own share, and an allreduce joins the shares."""
        for loop in self._loops[first:]:
            if not loop.axis.reduces and loop.kind is not LoopKind.THREAD:
                raise self._stage._error(
                    f"reduces across threads, so `{loop.axis.name}` must be outside `{self._loops[first].axis.name}`"
                )
        buffers = [Buffer(f"{target.buffer.name}.share", target.dtype, (ONE,), LOCAL) for target in self._targets]
        partial = [Load(buffer, (ZERO,)) for buffer in buffers]
        step = guard(reduction.condition, _accumulate(reduction, partial))
        axes = tuple(loop.var for loop in self._loops if loop.axis.reduces and loop.kind is LoopKind.THREAD)
        totals = tuple(Var(f"{target.buffer.name}.total", target.dtype) for target in self._targets)
        results = combine(reduction.combiner, reduction.init, totals) if reduction.init else totals
        body = seq(
            [
                _assign(partial, reduction.combiner.identity),
                self._wrap(first, len(self._loops), guard(self._nest.spatial_guard & self._nest.reduction_guard, step)),
                AllReduce(totals, reduction.combiner, tuple(partial), axes),
                self._storing(_assign(self._targets, results)),
            ]
        )
        for buffer in buffers:
            body = Allocate(buffer, body)
        return body

    def _tensorized(self, depth: int) -> Replacement:
        assert self._stage._intrinsic is not None
        axis, intrinsic = self._stage._intrinsic
        inner = self._loops[depth:]
        try:
            if any(loop.kind is LoopKind.THREAD and (loop in inner or loop.axis.reduces) for loop in self._loops):
                raise Mismatch("an intrinsic runs in one thread, but a loop that it covers is bound to threads")
            for other in self._place.attached:
                if other.depth >= depth:
                    raise Mismatch(f"`{other.stage.name}` is computed inside the loops that it replaces")
            for condition in conjuncts(self._nest.spatial_guard & self._nest.reduction_guard & self._stores_if):
                if condition.variables & {loop.var for loop in inner}:
                    raise Mismatch(f"they run only where `{condition}`; make the extent a multiple of the intrinsic's")
            spatial, reducing = ({x.var: x.extent for x in inner if x.axis.reduces == r} for r in (False, True))
            replacement = instantiate(intrinsic, spatial, reducing, self._targets, self._values, self._nest.facts)
            if intrinsic.by_block and replacement.update is not None and replacement.reset is None:
                raise Mismatch("all threads run an intrinsic that is `by_block`, so it must give its own reset")
            return replacement
        except Mismatch as mismatch:
            raise self._stage._error(
                f"cannot replace the loops from `{axis.name}` inward with intrinsic `{intrinsic.name}`: {mismatch}"
            ) from None


def _reduces_in_turn(loop: Loop) -> bool:
    return loop.axis.reduces and loop.kind is not LoopKind.THREAD


def _accumulate(reduction: Reduce, totals: Sequence[Load]) -> Stmt:
    return _assign(totals, combine(reduction.combiner, totals, reduction.source))


def _assign(targets: Sequence[Load], values: Sequence[Expr]) -> Stmt:
    """Evaluates every value before it stores any, since one may read another's target."""
    lets = [Let(Var(target.buffer.name, value.dtype), value) for target, value in zip(targets, values, strict=True)]
    if len(lets) == 1 or not any(value.reads_memory for value in values):
        lets, stored = [], list(values)
    else:
        stored = [let.var for let in lets]
    return seq([*lets, *(Store(t.buffer, t.indices, value) for t, value in zip(targets, stored, strict=True))])
