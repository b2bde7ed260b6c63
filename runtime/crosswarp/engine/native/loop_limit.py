"""Notice a thread that tests loops' conditions more often than a driver allows, which would cut its loops short.

The count stops just past the limit, so that a block which spins still comes back to a state that it was in.
"""

from crosswarp.engine.ir import BOOL, I64, Constant, Instruction, Program, Register, Value
from crosswarp.engine.native.counters import Counters
from crosswarp.engine.native.loops import loop_bodies


def limit_turns(program: Program, most: int, counters: Counters) -> None:
    """Assumes that each loop has one latch, which jumps to its head. Gives `counters` its `past_limit`."""
    within, past = Constant(I64, counters.size), Constant(I64, counters.size + 1)
    counters.past_limit, counters.size = counters.size + 1, counters.size + 2
    turns = Register(I64)
    for head in [latch.targets[0] for latch, _ in loop_bodies(program)]:
        has_room, more, counter = Register(BOOL), Register(I64), Register(I64)
        steps: list[tuple[str, tuple[Register, ...], tuple[Value, ...], object]] = [
            ("op", (has_room,), (turns, Constant(I64, most)), "icmp ult"),
            ("op", (more,), (turns, Constant(I64, 1)), "add"),
            ("select", (turns,), (has_room, more, turns), None),
            ("select", (counter,), (has_room, within, past), None),
            ("count", (), (counter,), None),
        ]
        head.instructions[:0] = [Instruction(*each, head.instructions[0].place) for each in steps]
    entry = program.blocks[0].instructions
    entry.insert(0, Instruction("copy", (turns,), (Constant(I64, 0),), None, entry[0].place))
