"""Tell apart threads that come to one barrier of a block in different turns of a loop.

Each loop around such a barrier counts its turns, and a thread offers a digest of the counts as it waits. They start
again after the barrier, where all agree, so that a block which spins still comes back to a state that it was in.
"""

from collections import defaultdict
from collections.abc import Iterator

from crosswarp.engine.ir import I32, I64, Action, Block, Constant, Instruction, Program, Register, Scope, Trait, Value
from crosswarp.engine.native.loops import loop_bodies

_ZERO, _ONE, _MIXER = Constant(I32, 0), Constant(I32, 1), Constant(I32, 0x9E3779B1)


def count_turns(program: Program) -> None:
    """Assumes that each loop has one latch, which ends with the jump back."""
    around: dict[Block, list[Register]] = defaultdict(list)
    counted: dict[Block, Register] = {}
    for latch, body in loop_bodies(program) if any(map(_is_barrier, program.blocks)) else ():
        if barriers := list(filter(_is_barrier, body)):
            count, place = Register(I32), latch.instructions[-1].place
            inner = [Instruction("copy", (each,), (_ZERO,), None, place) for at, each in counted.items() if at in body]
            latch.instructions[-1:-1] = [Instruction("op", (count,), (count, _ONE), "add", place), *inner]
            counted[latch] = count
            for barrier in barriers:
                around[barrier].append(count)
    for barrier, counts in around.items():
        wait = barrier.instructions[-1]
        wait.detail = wait.detail._replace(size=1)
        barrier.instructions[-1:-1] = [Instruction(*each, wait.place) for each in _offer(counts)]


def _offer(counts: list[Register]) -> Iterator[tuple[str, tuple[Register, ...], tuple[Value, ...], object]]:
    digest, wide = counts[0], Register(I64)
    for count in counts[1:]:
        yield "op", (scaled := Register(I32),), (digest, _MIXER), "mul"
        yield "op", (digest := Register(I32),), (scaled, count), "add"
    yield "cast", (wide,), (digest,), "zext"
    yield "offer", (), (wide,), None
    yield from (("copy", (count,), (_ZERO,), None) for count in counts)


def _is_barrier(block: Block) -> bool:
    last = block.instructions[-1]
    if last.op != "wait" or last.detail.kind or last.detail.traits & Trait.COUNTED:
        return False
    return last.detail.action is Action.BARRIER and last.detail.meets is Scope.BLOCK
