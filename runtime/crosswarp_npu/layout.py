"""Give each buffer its address in a scratchpad. Buffers that are never in use together may share one."""

import itertools
from dataclasses import dataclass

from crosswarp import ScheduleError, tir
from crosswarp.backends import Instruction, Kernel, Need, buffers_used, inner_stmts, walk_stmts
from crosswarp_npu.machine import limit_name

_ALIGNMENT = 4


@dataclass(frozen=True)
class Placement:
    buffer: tir.Buffer
    address: int
    size: int
    """In bytes."""
    live: range
    """The instructions during which it holds data."""

    @property
    def end(self) -> int:
        return self.address + self.size

    def rivals(self, others: "list[Placement]") -> "list[Placement]":
        """Those that need the same scratchpad at the same time."""
        same = (other for other in others if other.buffer.scope == self.buffer.scope)
        return [other for other in same if other.live.start < self.live.stop and self.live.start < other.live.stop]


def layout(kernel: Kernel) -> list[Placement]:
    placed: list[Placement] = []
    for buffer, live in sorted(_lifetimes(kernel).items(), key=lambda item: item[1].start):
        if buffer.constant_size is None:
            raise ScheduleError(
                f"`{buffer!r}` is in {buffer.scope}, so its size must be a constant; "
                "compute it at a loop that covers a tile of a fixed size"
            )
        size, address = buffer.constant_size * buffer.dtype.nbytes, 0
        for rival in sorted(Placement(buffer, 0, size, live).rivals(placed), key=lambda each: each.address):
            if address + size > rival.address:
                address = max(address, -(-rival.end // _ALIGNMENT) * _ALIGNMENT)
        placed.append(Placement(buffer, address, size, live))
    return placed


def needs(kernel: Kernel) -> list[Need]:
    """So that a call is refused on a device that is smaller than the target it was built for."""
    ends: dict[str, int] = {}
    for each in layout(kernel):
        ends[each.buffer.scope] = max(ends.get(each.buffer.scope, 0), each.end)
    return [Need(limit_name(scope), tir.const(end)) for scope, end in ends.items()]


def _lifetimes(kernel: Kernel) -> dict[tir.Buffer, range]:
    """From first use to last. A buffer that comes from outside a loop lives through all of it."""
    allocated = {stmt.buffer for stmt in walk_stmts(kernel.body) if isinstance(stmt, tir.Allocate)}
    lives: dict[tir.Buffer, range] = {}
    clock = itertools.count()

    def visit(stmt: tir.Stmt) -> None:
        start = next(clock)
        for inner in inner_stmts(stmt):
            visit(inner)
        stop = next(clock)
        if isinstance(stmt, Instruction | tir.For):
            own = {inner.buffer for inner in walk_stmts(stmt) if isinstance(inner, tir.Allocate)}
            for buffer in (each for each in buffers_used(stmt) if each in allocated and each not in own):
                lives[buffer] = range(min(start, lives[buffer].start if buffer in lives else start), stop)

    visit(kernel.body)
    return lives
