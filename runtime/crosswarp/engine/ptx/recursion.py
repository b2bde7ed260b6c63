"""The thread IR has no calls. So a call to a function that is under way jumps back to its start.

What the frames in between still need is kept in a variable of the thread's, which has a part for each depth.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from crosswarp.engine.ir import I32, I64, Block, Constant, Register, Space, Storage, Value, address_of
from crosswarp.engine.ptx.context import Context

DEEPEST = 256
_SLOT = 16


class Recursion:
    """Of one inlined function that may be called again before it returns."""

    def __init__(self, c: Context, depth: Register | None) -> None:
        """`depth` counts the calls that have jumped back, if a function further out counts them already."""
        self._c, b = c, c.builder
        self.depth = depth or b.variable(Constant(I64, 0))
        self.ticket = b.variable(Constant(I32, 0))
        """Says where the function returns to."""
        self.start = Block()
        self._returns: dict[int, Block] = {}

    def part_of(self, storage: int, size: int) -> Value:
        b = self._c.builder
        return b.op("add", b.op("mul", self.depth, size), address_of(storage))

    @contextmanager
    def keeping(self, registers: Sequence[Register]) -> Iterator[None]:
        c, b = self._c, self._c.builder
        with b.when(b.compare("eq", self.depth, DEEPEST - 1)):
            b.trap(f"its calls are nested more than {DEEPEST} deep, which would overflow a GPU's usual stack")
            c.end_thread()
        stack = b.storage(Storage("the stack", Space.PRIVATE, _SLOT * len(registers) * DEEPEST))

        def slots() -> Iterator[tuple[Register, Value]]:
            start = self.part_of(stack, _SLOT * len(registers))
            return ((each, b.op("add", start, _SLOT * position)) for position, each in enumerate(registers))

        for register, address in slots():
            c.store(address, [register])
        b.assign(self.depth, b.op("add", self.depth, 1))
        yield
        b.assign(self.depth, b.op("sub", self.depth, 1))
        for register, address in slots():
            b.assign(register, c.load(address, register.type)[0])

    def call_again(self) -> None:
        b = self._c.builder
        b.assign(self.ticket, len(self._returns) + 1)
        b.jump(self.start)
        b.enter(self._returns.setdefault(len(self._returns) + 1, Block()))

    def leave(self) -> None:
        self._c.builder.switch(self.ticket, after := Block(), self._returns)
        self._c.builder.enter(after)
