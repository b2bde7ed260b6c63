"""Count how often each block is entered and each way of a branch is taken, and say what that means for the source."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from crosswarp.engine.coverage import CoveredFile
from crosswarp.engine.ir import BOOL, I64, Block, Constant, Instruction, Place, Program, Register, Value


@dataclass
class Counters:
    size: int = 0
    lines: dict[Place, list[int]] = field(default_factory=dict)
    """The counters of the blocks that hold a line of one inlined call."""
    branches: list[tuple[Place, int, range]] = field(default_factory=list)
    """With `Block.choice`, and a counter for each way."""

    past_limit: int | None = None
    """The counter of the turns that `limit_turns` found to be too many."""

    def read(self, counts: Sequence[int], texts: Mapping[str, str]) -> Iterator[CoveredFile]:
        hits: dict[str | None, Counter[int]] = defaultdict(Counter)
        for place, counters in self.lines.items():
            hits[place.file][place.line] += max(counts[each] for each in counters)
        ways: dict[tuple[str | None, int], dict[int, list[int]]] = defaultdict(dict)
        for place, choice, span in self.branches:
            known = ways[place.file, place.line].setdefault(choice, [0] * len(span))
            known[:] = (count + counts[each] for count, each in zip(known, span, strict=True))
        for path in hits.keys() & texts.keys():
            assert path
            lines = [hits[path].get(number) for number in range(1, texts[path].count("\n") + 2)]
            branches = {
                f"{line}.{position}": choices[choice]
                for (file, line), choices in ways.items()
                for position, choice in enumerate(sorted(choices))
                if file == path
            }
            yield CoveredFile(path, texts[path], lines, branches)


def add_counters(program: Program) -> Counters:
    counters, reachable = Counters(), _reachable(program.blocks[0])
    for block in filter(reachable.__contains__, program.blocks):
        last = block.instructions[-1]
        if places := [each for each in dict.fromkeys(block.places) if each.file]:
            block.instructions.insert(0, Instruction("count", (), (Constant(I64, counters.size),), None, last.place))
            for place in places:
                counters.lines.setdefault(place, []).append(counters.size)
            counters.size += 1
        if block.choice is not None and last.place.file and len(ways := list(dict.fromkeys(block.targets))) > 1:
            span = range(counters.size, counters.size + len(ways))
            block.instructions[-1:-1] = _counting(
                last, [Constant(I64, span[ways.index(each)]) for each in block.targets]
            )
            counters.branches.append((last.place, block.choice, span))
            counters.size += len(ways)
    return counters


def _reachable(entry: Block) -> set[Block]:
    found, pending = set(), [entry]
    while pending:
        if (block := pending.pop()) not in found:
            found.add(block)
            pending += block.targets
    return found


def _counting(last: Instruction, numbers: Sequence[Constant]) -> Iterator[Instruction]:
    """It adds no block, since other passes go by the shapes of branches."""
    chosen: Value = numbers[0]
    if last.op == "branch":
        yield Instruction("select", (chosen := Register(I64),), (last.operands[0], *numbers), None, last.place)
    for case, number in zip(last.detail or (), numbers[1:], strict=False):
        yield Instruction(
            "op", (fits := Register(BOOL),), (last.operands[0], Constant(I64, case)), "icmp eq", last.place
        )
        operands, chosen = (fits, number, chosen), Register(I64)
        yield Instruction("select", (chosen,), operands, None, last.place)
    yield Instruction("count", (), (chosen,), None, last.place)
