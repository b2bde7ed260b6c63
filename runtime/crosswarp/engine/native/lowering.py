"""Take a program through the passes to LLVM IR, and keep what a launch must know of it."""

from dataclasses import dataclass

from crosswarp.engine.ir import Program, Site, Storage
from crosswarp.engine.native.counters import Counters, add_counters
from crosswarp.engine.native.flags import mark_flags
from crosswarp.engine.native.liveness import drop_dead
from crosswarp.engine.native.loop_limit import limit_turns
from crosswarp.engine.native.loops import add_latches
from crosswarp.engine.native.preemption import add_preemption
from crosswarp.engine.native.promotion import promote
from crosswarp.engine.native.provenance import trace_addresses
from crosswarp.engine.native.text import Writer
from crosswarp.engine.native.turns import count_turns
from crosswarp.engine.native.unset import Origins, follow_unset


@dataclass(frozen=True)
class Layout:
    sites: list[Site]
    points: list[int]
    """The site of each place at which a thread waits."""
    storages: list[Storage]
    homes: dict[int, int]
    """Where each private storage starts among a thread's variables."""
    origins: dict[int, str]
    frame_bytes: int
    variable_bytes: int
    offers: int
    windows: int
    straight_steps: int
    instructions: int
    uses_width: bool
    counters: Counters


def lower(program: Program, has_halves: bool, counts: bool, most_turns: int = 0) -> tuple[str, Layout]:
    counters = add_counters(program) if counts else Counters()
    promote(program)
    drop_dead(program)
    if program.has_bare_addresses:
        trace_addresses(program)
    mark_flags(program)
    straight_steps = add_latches(program)
    count_turns(program)
    if most_turns:
        limit_turns(program, most_turns, counters)
    if follow_unset(program, origins := Origins()):
        drop_dead(program)
    add_preemption(program)
    writer = Writer(program, origins)
    names = {number: name for name, number in origins.names.items()}
    instructions = sum(len(block.instructions) for block in program.blocks)
    tables = list(writer.sites), writer.points, program.storages, writer.homes, names
    sizes = writer.frame_bytes, writer.variable_bytes, writer.offers, writer.windows, straight_steps, instructions
    return writer.text(has_halves), Layout(*tables, *sizes, program.uses_width, counters)
