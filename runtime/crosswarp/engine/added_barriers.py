"""Choose where a barrier might remove a race, and put one there in the thread IR, as if it were in the source."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import PurePath
from typing import NamedTuple

from crosswarp.engine.ir import Action, Block, Instruction, Place, Program, Scope, Site, Space
from crosswarp.engine.outline import outline

_GLSL = ("barrier()", "memoryBarrierBuffer(); barrier()")
_HLSL = ("GroupMemoryBarrierWithGroupSync()", "DeviceMemoryBarrierWithGroupSync()")
_CALLS = {
    **dict.fromkeys((".cu", ".cuh"), ("__syncthreads()",) * 2),
    **dict.fromkeys((".comp", ".glsl"), _GLSL),
    **dict.fromkeys((".hlsl", ".slang"), _HLSL),
    ".cl": ("barrier(CLK_LOCAL_MEM_FENCE)", "barrier(CLK_GLOBAL_MEM_FENCE)"),
    ".wgsl": ("workgroupBarrier()", "storageBarrier()"),
}
"""For shared and for global memory."""


class Added(NamedTuple):
    """A barrier before a line, wherever its function is called."""

    file: str
    line: int
    space: Space
    before_loop: bool


def chain(place: Place | None) -> list[Place]:
    """From the kernel's own line inwards."""
    return [*chain(place.caller), place] if place else []


def spelled(place: Place, space: Space) -> str:
    calls = (_CALLS.get(PurePath(each.file or "").suffix.lower()) for each in chain(place))
    return next((f"`{each[space is Space.GLOBAL]}`" for each in calls if each), "a barrier")


def candidates(a: Place, b: Place, space: Space, texts: Mapping[str, str]) -> Iterator[tuple[Added, ...]]:
    """The likeliest first: between the two lines, then between turns of a loop around them, then both."""
    frames = [(x, y) for x, y in zip(chain(a), chain(b), strict=False) if x.caller == y.caller]
    for x, y in reversed(frames):
        if x.file is None or x.file != y.file or x.file not in texts:
            continue
        shape, (early, late) = outline(x.file, texts[x.file]), sorted((x.line, y.line))
        around_early, around_late = (list(shape.statements_around(line)) for line in (early, late))
        between = [line for line in reversed(around_late) if line > early]
        loops = [line for line in around_late if line in around_early[1:] and shape.is_loop(line)]
        # The outermost place within a loop is the likeliest to be reached by all threads.
        in_loop = [min(line for line in around_early if line > loop) for loop in loops]
        ways: list[Sequence[int]] = [[line] for line in between[:1] + in_loop[:1]]
        # Some threads may return on the way to the later line.
        ways += [[first] for line in between[:1] if (first := shape.first_beside(line, early)) != line]
        ways += [*product(in_loop[:1], between[:1]), *([line] for line in between[1:] + in_loop[1:])]
        for lines in ways:
            yield tuple(Added(x.file, line, space, shape.is_loop(line)) for line in lines)


def add(program: Program, added: Added) -> None:
    """Before the first instruction of the line, in each call of its function. Assumes structured order."""
    seen: set[Place] = set()
    blocks: list[Block] = []
    for position, block in enumerate(program.blocks):
        later, rest = program.blocks[position:], block
        for each in list(block.instructions):
            place = next((at for at in chain(each.place) if (at.file, at.line) == added[:2]), None)
            if place is None or place in seen or each.op in ("forget", "unset"):
                continue
            seen.add(place)
            bit, at = 1 << added.space, rest.instructions.index(each)
            site = Site(Action.BARRIER, place, scope=Scope.BLOCK, meets=Scope.BLOCK, acquires=bit, releases=bit)
            wait = Instruction("wait", (), (), site, place)
            if added.before_loop and rest is block and any(block in other.targets for other in later):
                # The line starts in the loop's head, which runs in each turn.
                before = Block([wait], [block])
                for other in blocks:
                    other.targets = [before if target is block else target for target in other.targets]
                blocks.append(before)
            else:
                after = Block(rest.instructions[at:], rest.targets)
                rest.instructions, rest.targets = [*rest.instructions[:at], wait], [after]
                blocks.append(rest)
                rest = after
        blocks.append(rest)
    program.blocks = blocks
