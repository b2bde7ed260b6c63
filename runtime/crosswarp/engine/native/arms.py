"""Find what a branch decides, where its two arms are straight and meet again."""

from typing import NamedTuple

from crosswarp.engine.ir import Block

_LONGEST_ARM = 16


class Arms(NamedTuple):
    blocks: list[Block]
    meeting: Block


def arms_of(branch: Block) -> Arms | None:
    first, second = map(_straight_from, branch.targets)
    meeting = next((block for block in first if block in second), None)
    if meeting is None:
        return None
    return Arms(first[: first.index(meeting)] + second[: second.index(meeting)], meeting)


def _straight_from(block: Block) -> list[Block]:
    row = [block]
    while len(row) < _LONGEST_ARM and row[-1].instructions[-1].op == "jump":
        row.append(row[-1].targets[0])
    return row
