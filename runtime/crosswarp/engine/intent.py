"""What a kernel's code says of whether a race is meant."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from crosswarp.engine.ir import Access, Block, Instruction, Place, Program, Register, Space, Special, Trait
from crosswarp.engine.native.liveness import drop_dead
from crosswarp.engine.native.promotion import promote
from crosswarp.engine.native.provenance import trace_addresses

_OF_THREAD = (*range(Special.LOCAL_ID, Special.BLOCK_ID), Special.FLAT_ID, *range(Special.ACTIVE, Special.ACTIVE + 4))
_OF_BLOCK = tuple(range(Special.BLOCK_ID, Special.BLOCK_SIZE))
_UNCHANGED = ("copy", "cast", "load", "store", "move")
_Node = Register | int
"""A number is a private storage."""


class Intent:
    def __init__(self, program: Program) -> None:
        promote(program)
        drop_dead(program)
        if program.has_bare_addresses:
            trace_addresses(program)
        self._program = program
        self._all = [each for block in program.blocks for each in block.instructions]

    def _is_private(self, storage: int) -> bool:
        return self._program.storages[storage].space is Space.PRIVATE

    def _flows(self, each: Instruction) -> Iterator[tuple[_Node, _Node]]:
        """From each value that it takes to each that it gives."""
        given: list[_Node] = [*each.results]
        taken: list[_Node] = [value for value in each.operands if isinstance(value, Register)]
        if each.op in ("load", "store") and self._is_private(each.detail.storage):
            (taken if each.op == "load" else given).append(each.detail.storage)
        elif each.op == "move" and self._is_private(each.detail[0].storage):
            given, taken = [each.detail[0].storage], [*taken, each.detail[1].storage]
        return ((source, target) for source in taken for target in given)

    def _edges(self, instructions: Iterable[Instruction]) -> dict[_Node, list[_Node]]:
        edges = defaultdict(list)
        for each in instructions:
            for source, target in self._flows(each):
                edges[source].append(target)
        return edges

    def may_agree_by_chance(self, stores: Collection[Place], racing: Collection[Place], across_blocks: bool) -> bool:
        """Whether what is stored at these places depends both on the thread and on the input.

        Other inputs could then make threads store different values. `racing` has the reads whose value is uncertain.
        """
        edges, own_numbers = self._edges(self._all), _OF_THREAD + _OF_BLOCK * across_blocks
        own: list[_Node] = []
        given: list[_Node] = []
        assignments = Counter[_Node]()
        for each in self._all:
            targets: list[_Node] = [
                *each.results,
                *(target for _, target in self._flows(each) if isinstance(target, int)),
            ]
            assignments.update(targets if each.op != "unset" else ())
            if each.op == "special" and each.detail in own_numbers:
                own += targets
            elif each.op in ("peek", "lane", "move") or (
                each.op == "load" and not self._is_private(each.detail.storage)
            ):
                given += targets
                if each.op != "load" or each.place in racing or self._is_own(each.detail, across_blocks):
                    own += targets
        chancy = _reached(edges, own) & _reached(edges, given)
        if any(each.op in ("branch", "switch") and each.operands[0] in chancy for each in self._all):
            private = filter(self._is_private, range(len(self._program.storages)))
            chancy |= _reached(edges, [*private, *(node for node, count in assignments.items() if count > 1)])
        made = (each for each in self._all if each.op in ("store", "move") and each.place in stores)
        return any(each.op == "move" or not chancy.isdisjoint(each.operands[1:]) for each in made)

    def _is_own(self, read: Access, across_blocks: bool) -> bool:
        """Whether one address can hold another value for each thread."""
        is_global = read.storage and self._program.storages[read.storage].space is Space.GLOBAL
        may_be_shared = not is_global and any(each.space is Space.SHARED for each in self._program.storages)
        return bool(read.site.traits & Trait.ANY_SPACE) or (across_blocks and may_be_shared)

    def retries_with(self, read: Place, atomic: Place) -> bool:
        """Whether the atomic is a compare-and-swap in a loop, which expects the very value that the read gave."""
        blocks = self._program.blocks
        positions = {block: position for position, block in enumerate(blocks)}
        loops = [range(positions[target], at + 1) for at, block in enumerate(blocks) for target in block.targets]
        holders: dict[Block, set[_Node]] = {blocks[0]: set()}
        pending = [blocks[0]]
        while pending:
            block = pending.pop()
            held, is_looped = set(holders[block]), any(positions[block] in loop for loop in loops)
            for each in block.instructions:
                if is_looped and each.place == atomic and _decides_swap(each, block) and each.operands[1] in held:
                    return True
                passed = [to for source, to in self._flows(each) if source in held] * (each.op in _UNCHANGED)
                held.difference_update(each.results)
                held.update(each.results if each.op == "load" and each.place == read else passed)
            for target in block.targets:
                if target not in holders or not held <= holders[target]:
                    holders[target] = held | holders.get(target, set())
                    pending.append(target)
        return False


def _decides_swap(each: Instruction, block: Block) -> bool:
    """Both front ends write a compare-and-swap as a comparison, and a branch on it to the store."""
    last = block.instructions[-1]
    if each.op != "op" or each.detail != "icmp eq" or last.op != "branch" or last.operands != each.results:
        return False
    halves = [after.op for after in block.targets[0].instructions if after.op in ("peek", "commit")]
    return halves[:1] == ["commit"]


def _reached(edges: Mapping[_Node, list[_Node]], starts: Iterable[_Node]) -> set[_Node]:
    found, pending = set[_Node](), list(starts)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += edges.get(node, ())
    return found
