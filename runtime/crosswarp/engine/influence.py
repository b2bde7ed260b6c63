"""Which of a launch's inputs can influence what a line of the kernel does.

It follows values through registers and memory, whatever the order of the instructions, and takes each array as a whole.
So it may name an input that has no effect, but leaves none out.
"""

import pickle
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from crosswarp.engine import prepared
from crosswarp.engine.ir import (
    I64,
    STORAGE_SHIFT,
    Block,
    Constant,
    Instruction,
    Place,
    Program,
    Register,
    Space,
    Special,
    Value,
    address_of,
)
from crosswarp.engine.launch import ModuleVariable, Slot, Source
from crosswarp.engine.native.liveness import drop_dead
from crosswarp.engine.native.promotion import promote
from crosswarp.runtime.cache import cached_file

_ALL = 1 << 62
_SCOPES = {Space.GLOBAL: "global", Space.SHARED: "shared", Space.IMAGE: "global", Space.PRIVATE: "local"}
_DIVISIONS = ("udiv", "sdiv", "urem", "srem")
_OF_AMOUNTS = {*_DIVISIONS, *(f"icmp {s}{op}" for s in "us" for op in ("lt", "le", "gt", "ge"))}
_KEEP_AN_ADDRESS = ("add", "sub", "and", "or", "xor")


class Passed(NamedTuple):
    """Some bytes of an argument."""

    slot: Slot
    start: int = 0
    stop: int = _ALL
    is_followed: bool = False
    """Then it stands for the memory at the address that those bytes hold."""


Input = Passed | Literal["block", "grid"]
Line = tuple[str | None, int | None]
_Memory = int | Passed
"""A storage, or what an argument points to."""


@dataclass
class Influence:
    inputs: list[Input] = field(default_factory=list)
    """Each is a bit in the masks below."""
    addresses: dict[tuple[Line, str], int] = field(default_factory=partial(defaultdict, int))
    """What a line's addresses in one scope are computed from."""
    accesses: dict[tuple[Line, str], int] = field(default_factory=partial(defaultdict, int))
    """That, and all that decides whether those accesses are made, or what their operands are assigned."""
    lines: dict[Line, int] = field(default_factory=partial(defaultdict, int))
    """The same for all that the line does."""
    reaching: dict[Line, int] = field(default_factory=partial(defaultdict, int))
    """What decides whether the line is run."""
    writes: dict[str, int] = field(default_factory=partial(defaultdict, int))
    """What decides which parts of the shared variable of this name are written."""
    amounts: int = 0
    """What is ever compared for its order, divided by, or made into an address. Other numbers are flags, or data."""
    divisors: int = 0
    thread_axes: set[int] = field(default_factory=set)
    block_axes: set[int] = field(default_factory=set)
    """Those along which it asks for its position."""
    shared_lengths: dict[str, int] = field(default_factory=dict)
    dynamic_shared: set[str] = field(default_factory=set)
    variables: dict[str, str] = field(default_factory=dict)
    """The names of the module's, by symbol."""
    compared: set[int] = field(default_factory=set)
    """The constants by which it divides, multiplies or steps, or with which it compares."""

    def named(self, mask: int) -> list[Input]:
        return [each for bit, each in enumerate(self.inputs) if mask >> bit & 1]


def influence_of(source: Source, width: int) -> Influence:
    def produce(path: Path) -> None:
        with prepared.without_collections():
            program, texts = prepared.translate_kernel(source.binary, source.entry, width, source.is_ptx)
            promote(program)
            drop_dead(program)
            path.write_bytes(pickle.dumps(_Analysis(program, {*texts, *source.files}).result()))

    key: list[str | bytes] = [prepared.engine_version(), source.binary, source.entry, str(width), *source.files]
    found: Influence = pickle.loads(cached_file(key, ".influence", produce).read_bytes())
    return found


def _accessed(each: Instruction) -> Iterator[tuple[Value, int, int, bool]]:
    """Each address, its storage if that is known, the bytes there, and whether they are written."""
    if each.op in ("load", "store"):
        yield each.operands[0], each.detail.storage, each.detail.site.size, each.op == "store"
    elif each.op == "move":
        for address, access, writes in zip(each.operands, each.detail, (True, False), strict=True):
            yield address, access.storage, access.site.size, writes
    elif each.op in ("peek", "commit"):
        yield each.operands[0], 0, each.detail.size, each.op == "commit"
    elif each.op in ("ask", "check_index"):
        yield each.operands[0], 0, 0, False


class _Targets:
    """The memories that an address may be in."""

    def __init__(self, program: Program) -> None:
        self._storages = program.storages
        self._known: dict[object, set[_Memory]] = defaultdict(set)
        """Of a register, or of the addresses that a memory holds."""
        instructions = (each for block in program.blocks for each in block.instructions)
        followed = [each for each in instructions if each.op == "move" or _has_wide_value(each)]
        while sum(map(self._follow, followed)):
            pass

    def of(self, address: Value, storage: int = 0) -> Collection[_Memory]:
        if storage:
            return (storage,)
        if isinstance(address, Constant):
            number = address.bits >> STORAGE_SHIFT
            return (number,) if address.type is I64 and 0 < number < len(self._storages) else ()
        return self._known.get(address, ())

    def passed(self, memory: _Memory, address: Value, offset: int, size: int) -> Passed | None:
        """The part of an argument that a read takes."""
        if isinstance(memory, Passed):
            return memory
        storage = self._storages[memory]
        if storage.slot is None or storage.space is Space.SHARED or storage.data:
            return None
        if not isinstance(address, Constant) or not size:
            return Passed(storage.slot)
        start = address.bits - address_of(memory) + offset
        return Passed(storage.slot, start, start + size)

    def _held(self, address: Value, storage: int, offset: int, size: int) -> Iterator[_Memory]:
        for memory in self.of(address, storage):
            yield from self._known.get(("in", memory), ())
            if passed := self.passed(memory, address, offset, size):
                yield passed._replace(is_followed=True)

    def _add(self, keys: Iterable[object], found: set[_Memory]) -> bool:
        lacking = [key for key in keys if not found <= self._known[key]] if found else []
        for key in lacking:
            self._known[key] |= found
        return bool(lacking)

    def _follow(self, each: Instruction) -> bool:
        """Gives whether it learnt anything."""
        operands, access = each.operands, each.detail
        if each.op == "load":
            parts = (part for part in zip(each.results, access.offsets, strict=True) if part[0].type is I64)
            return sum(self._add([to], set(self._held(operands[0], access.storage, at, 8))) for to, at in parts) > 0
        if each.op == "move":
            found = set(self._held(operands[1], access[1].storage, 0, access[1].site.size))
            return self._add([("in", memory) for memory in self.of(operands[0], access[0].storage)], found)
        if each.op == "store":
            found = {memory for value in operands[1:] for memory in self.of(value)}
            return self._add([("in", memory) for memory in self.of(operands[0], access.storage)], found)
        if each.op in ("copy", "select", "cast", "check_index") or (each.op == "op" and access in _KEEP_AN_ADDRESS):
            kept = operands[:1] if each.op == "check_index" or access == "sub" else operands
            return self._add(each.results, {memory for value in kept for memory in self.of(value)})
        return False


def _has_wide_value(each: Instruction) -> bool:
    return any(value.type is I64 for value in (each.operands[1:] if each.op == "store" else each.results))


def _deciders(blocks: list[Block]) -> Iterator[tuple[Block, Block]]:
    """Each block that branches, with each that is run or not as it decides."""
    end = len(blocks)
    positions = {block: position for position, block in enumerate(blocks)}
    targets = [[positions[each] for each in block.targets] or [end] for block in blocks]
    sources: list[list[int]] = [[] for _ in range(end + 1)]
    for position, own in enumerate(targets):
        for target in own:
            sources[target].append(position)
    # A bit for each block that every way from here to the end goes through.
    everything = (2 << end) - 1
    later = [*[everything] * end, 1 << end]
    pending = dict.fromkeys(range(end))
    while pending:
        position, common = pending.popitem()[0], everything
        for target in targets[position]:
            common &= later[target]
        if (common := common | 1 << position) != later[position]:
            later[position] = common
            pending |= dict.fromkeys(sources[position])
    for position, own in enumerate(targets):
        decided = 0
        for target in own if own[1:] else ():
            decided |= later[target] & ~(later[position] ^ 1 << position)
        while decided := decided & ~(1 << end):
            yield blocks[position], blocks[last := decided.bit_length() - 1]
            decided ^= 1 << last


class _Analysis:
    """A graph whose nodes are inputs, registers, memories and blocks."""

    def __init__(self, program: Program, files: Collection[str]) -> None:
        self._program, self._files, self._targets = program, files, _Targets(program)
        self._made = Influence()
        self._bits: dict[Input, int] = {}
        self._computes: dict[object, list[object]] = defaultdict(list)
        self._decides: dict[object, list[object]] = defaultdict(list)
        self._shared = [number for number, each in enumerate(program.storages) if each.space is Space.SHARED]
        for block in program.blocks:
            for each in block.instructions:
                self._add(each, block)
        for decider, block in _deciders(program.blocks):
            for node in (decider, *decider.instructions[-1].operands):
                self._decides[node].append(block)

    def _input(self, which: Input) -> Input:
        self._bits.setdefault(which, 1 << len(self._bits))
        return which

    def _memories(self, address: Value, storage: int) -> Collection[_Memory]:
        """PTX's addresses of 32 bits lose their origin, and are in shared memory."""
        return self._targets.of(address, storage) or self._shared

    def _add(self, each: Instruction, block: Block) -> None:
        reads: list[object] = [value for value in each.operands if isinstance(value, Register)]
        writes: list[object] = list(each.results)
        if each.op == "special":
            reads += self._special(each.detail)
        elif each.op == "offer":
            writes.append("lanes")
        elif each.op == "lane":
            reads.append("lanes")
        elif each.op in ("op", "exact"):
            self._note_constants(each)
        for address, storage, size, stores in _accessed(each) if each.op != "check_index" else ():
            for memory in self._memories(address, storage):
                (writes if stores else reads).append(("in", memory))
                if passed := self._targets.passed(memory, address, 0, size):
                    reads += [self._input(passed)] * (not stores)
        for node in reads:
            self._computes[node] += writes
        self._decides[block] += writes

    def _special(self, which: int) -> list[Input]:
        if Special.BLOCK_ID <= which < Special.BLOCK_SIZE:
            self._made.block_axes.add(which - Special.BLOCK_ID)
            return []
        if Special.GRID_SIZE <= which < Special.FLAT_ID:
            return [self._input("grid")]
        if which < Special.BLOCK_ID or which == Special.FLAT_ID:
            self._made.thread_axes.add(which if which < Special.BLOCK_ID else 0)
        return [] if which == Special.WIDTH else [self._input("block")]

    def _note_constants(self, each: Instruction) -> None:
        last = each.operands[-1]
        if isinstance(last, Constant) and not last.type.is_float and 0 < last.bits < 1 << 20:
            is_shift = each.detail in ("shl", "lshr", "ashr")
            self._made.compared.add(1 << last.bits if is_shift else last.bits + (each.detail == "and"))

    def _spread(self, *graphs: dict[object, list[object]]) -> dict[object, int]:
        masks: dict[object, int] = defaultdict(int, self._bits.items())
        pending = dict.fromkeys(masks)
        while pending:
            following: dict[object, None] = {}
            for node in pending:
                mask = masks[node]
                for graph in graphs:
                    for other in graph.get(node, ()):
                        if mask & ~masks[other]:
                            masks[other] |= mask
                            following[other] = None
            pending = following
        return masks

    def _line(self, place: Place) -> Line:
        """The one that a finding cites."""
        caller: Place | None = place
        while caller and caller.file not in self._files:
            caller = caller.caller
        return (caller or place)[:2]

    def result(self) -> Influence:
        made, storages = self._made, self._program.storages
        computed, decided = self._spread(self._computes), self._spread(self._computes, self._decides)
        for block in self._program.blocks:
            for each in block.instructions:
                line = self._line(each.place)
                made.reaching[line] |= decided[block]
                made.lines[line] |= decided[block]
                if each.op == "op" and each.detail in _DIVISIONS:
                    made.divisors |= computed[each.operands[1]]
                for value in each.operands:
                    made.lines[line] |= decided[value]
                    made.amounts |= computed[value] if each.op == "op" and each.detail in _OF_AMOUNTS else 0
                for address, storage, _, stores in _accessed(each):
                    parts = each.operands if each.op == "check_index" else (address,)
                    for memory, part in ((m, part) for m in self._memories(address, storage) for part in parts):
                        scope = _SCOPES[storages[memory].space] if isinstance(memory, int) else "global"
                        made.addresses[line, scope] |= computed[part]
                        made.amounts |= computed[part]
                        made.accesses[line, scope] |= decided[part] | decided[block]
                        if stores and isinstance(memory, int) and scope == "shared":
                            made.writes[storages[memory].name] |= decided[part] | decided[block]
        shared = [storages[number] for number in self._shared]
        made.shared_lengths = {each.name: each.size // each.element_bytes for each in shared if each.slot is None}
        made.dynamic_shared = {each.name for each in shared if each.slot is not None}
        made.variables = {each.slot.symbol: each.name for each in storages if isinstance(each.slot, ModuleVariable)}
        made.inputs = list(self._bits)
        return made
