"""How far apart two threads can be that touch one element through two given accesses."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, replace

from crosswarp.passes.sync.equations import Equations
from crosswarp.passes.sync.threads import block_axes, thread_axes, thread_number
from crosswarp.tir.accesses import buffers_written
from crosswarp.tir.bounds import Facts
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.construct import conjuncts, const
from crosswarp.tir.expr import FALSE, Compare, Const, Expr, Index, Load, Var
from crosswarp.tir.polynomial import Polynomial, is_index
from crosswarp.tir.simplify import simplify
from crosswarp.tir.stmt import Kernel
from crosswarp.tir.visit import in_order, rewriter, substitute


class Reach(enum.IntEnum):
    """A set of threads: those that may meet at an element, or those that a barrier orders."""

    THREAD = 0
    WARP = 1
    BLOCK = 2
    GRID = 3


@dataclass(frozen=True)
class PlacedAccess:
    """A load or a store of one scalar, with the loops and the conditions around it."""

    buffer: Buffer
    writes: bool
    indices: tuple[Expr, ...]
    offset: Expr
    """The flat index, simplified where it stands. Once a loop's variable is replaced, its digits may not rejoin."""
    loops: tuple[tuple[Var, Expr], ...]
    conditions: tuple[Expr, ...]
    is_atomic: bool = False

    def substitute(self, values: Mapping[Var, Expr]) -> PlacedAccess:
        """Loops whose variable gets a value become conditions on that value."""
        loops = [(var, substitute(extent, values)) for var, extent in self.loops]
        return replace(
            self,
            indices=tuple(substitute(index, values) for index in self.indices),
            offset=substitute(self.offset, values),
            loops=tuple(loop for loop in loops if loop[0] not in values),
            conditions=(
                *(substitute(condition, values) for condition in self.conditions),
                *(values[var] < extent for var, extent in loops if var in values),
            ),
        )


def _differ_in_a_constant(here: tuple[Expr, ...], there: tuple[Expr, ...]) -> bool:
    """As in `y[0, i]` and `y[1, i]`. Unrolled code has thousands of such pairs, which need no equations."""
    pairs = zip(here, there, strict=True) if len(here) == len(there) else ()
    return any(isinstance(a, Const) and isinstance(b, Const) and a.value != b.value for a, b in pairs)


class Overlaps:
    """Answers for one kernel. Threads are taken to be of one block, unless `across_blocks`."""

    def __init__(self, kernel: Kernel, warp_size: int, *, across_blocks: bool) -> None:
        self._facts = Facts.of(kernel)
        self._threads = {axis: const(extent) for axis, extent in thread_axes(kernel).items()}
        self._blocks = block_axes(kernel) if across_blocks else {}
        self._always_same = frozenset((*kernel.scalars, *(() if across_blocks else block_axes(kernel))))
        self._number, self._warp_size = thread_number(kernel), warp_size
        self._written = buffers_written(kernel.body)
        self._answers: dict[tuple[PlacedAccess, PlacedAccess, frozenset[Var]], Reach] = {}

    def reach(self, first: PlacedAccess, second: PlacedAccess, same: frozenset[Var]) -> Reach:
        """`same` holds the variables that have one value in both. Accesses that never meet reach no other thread."""
        if _differ_in_a_constant(first.indices, second.indices):
            return Reach.THREAD
        key = first, second, same
        if key not in self._answers:
            self._answers[key] = self._solve(first, second, same | self._always_same)
        return self._answers[key]

    def _solve(self, first: PlacedAccess, second: PlacedAccess, same: frozenset[Var]) -> Reach:
        first, second = self._without_changing_loads(first), self._without_changing_loads(second)
        exprs = (*second.indices, *second.conditions, *(part for loop in second.loops for part in loop))
        own = set().union(*(expr.variables for expr in exprs), self._threads, self._blocks) - same
        twins: dict[Var, Var] = {var: (Index if is_index(var) else Var)(var.name, var.dtype) for var in in_order(own)}
        facts = self._facts
        for var, extent in (*self._threads.items(), *self._blocks.items(), *second.loops):
            if var in twins:
                facts = facts.in_loop(twins[var], substitute(extent, twins))
        for var, extent in (*first.loops, *(loop for loop in second.loops if loop[0] in same)):
            facts = facts.in_loop(var, extent)

        other_conditions = [substitute(condition, twins) for condition in second.conditions]
        slacks, zeros = [], []
        for part in (part for condition in (*first.conditions, *other_conditions) for part in conjuncts(condition)):
            known = simplify(part, facts)
            if known is FALSE:
                return Reach.THREAD
            if isinstance(known, Compare) and is_index(known.a) and is_index(known.b):
                gap = Polynomial.of(known.b) - Polynomial.of(known.a)
                slacks += {"<": [gap - 1], "<=": [gap]}.get(known.op, [])
                zeros += [gap] if known.op == "==" else []
            facts = facts.assuming(known)

        equations = Equations(facts, slacks)
        here, there = first.indices, tuple(substitute(index, twins) for index in second.indices)

        def agree(value: Expr) -> bool:
            return equations.imply(equations.form(value) - equations.form(substitute(value, twins)))

        def verdict() -> Reach:
            if not all(map(agree, self._blocks)):
                return Reach.GRID
            if all(map(agree, self._threads)):
                return Reach.THREAD
            ends = (*equations.bounds(self._number), *equations.bounds(substitute(self._number, twins)))
            one_warp = len({end // self._warp_size for end in ends}) == 1 or agree(self._number // self._warp_size)
            return Reach.WARP if one_warp else Reach.BLOCK

        for zero in zeros:
            equations.add(zero)
        if len(here) == len(there):
            for a, b in zip(here, there, strict=True):
                equations.add(equations.form(a) - equations.form(b))
        if verdict() is not Reach.THREAD:
            equations.add(equations.form(first.offset) - equations.form(substitute(second.offset, twins)))
            equations.undo_divisions((*here, *first.conditions), (*there, *other_conditions))
        return verdict()

    def _without_changing_loads(self, access: PlacedAccess) -> PlacedAccess:
        """What is loaded from memory that the kernel writes may be anything, each time."""
        forget = rewriter(lambda e: Var("loaded", e.dtype) if isinstance(e, Load) and e.buffer in self._written else e)
        return replace(
            access,
            indices=tuple(forget(index) if index.reads_memory else index for index in access.indices),
            offset=forget(access.offset) if access.offset.reads_memory else access.offset,
            loops=tuple((var, forget(extent) if extent.reads_memory else extent) for var, extent in access.loops),
        )
