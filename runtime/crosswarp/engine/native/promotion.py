"""Keep a private variable in registers, if it is only ever read and written at fixed places."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from crosswarp.engine.ir import (
    I64,
    INTEGERS,
    STORAGE_SHIFT,
    Constant,
    Instruction,
    Program,
    Register,
    Space,
    Type,
    Value,
    address_of,
)

_LARGEST_MOVED, _WORD = 128, 4


def promote(program: Program) -> None:
    uses = _Uses(program)
    registers = {storage: uses.registers(storage) for storage in uses.promotable()}
    for block in program.blocks:
        rewritten: list[Instruction] = []
        for whole in block.instructions:
            for each in _as_load_and_store(whole, registers) if whole.op == "move" else (whole,):
                if each.op == "forget" and each.detail in registers:
                    name = program.storages[each.detail].name
                    rewritten += [
                        Instruction("unset", (r,), (), name, each.place) for r in registers[each.detail].values()
                    ]
                elif each.op in ("load", "store") and (at := _position(each.operands[0]))[0] in registers:
                    parts = [registers[at[0]][at[1] + offset] for offset in each.detail.offsets]
                    pairs = zip(*((each.results, parts) if each.results else (parts, each.operands[1:])), strict=True)
                    rewritten += [_copy(to, value, each) for to, value in pairs]
                else:
                    rewritten.append(each)
        block.instructions = rewritten
    for storage in registers:
        program.storages[storage] = program.storages[storage]._replace(size=0)


def _copy(to: Register, value: Value, like: Instruction) -> Instruction:
    is_alike = to.type.llvm == value.type.llvm
    return Instruction("copy" if is_alike else "cast", (to,), (value,), None if is_alike else "bitcast", like.place)


def _position(address: Value) -> tuple[int, int]:
    """The storage and the offset in it, or zeros."""
    if not isinstance(address, Constant):
        return 0, 0
    return address.bits >> STORAGE_SHIFT, address.bits - address_of(address.bits >> STORAGE_SHIFT)


def _as_load_and_store(move: Instruction, registers: dict[int, dict[int, Register]]) -> Iterator[Instruction]:
    """In the parts of whichever side is kept in registers."""
    storage, start = next((at for at in map(_position, move.operands) if at[0] in registers), (0, 0))
    if not storage:
        yield move
        return
    write, read = move.detail
    parts = {at - start: each for at, each in registers[storage].items() if 0 <= at - start < read.site.size}
    values, offsets = tuple(Register(each.type) for each in parts.values()), tuple(parts)
    yield Instruction("load", values, move.operands[1:], read._replace(offsets=offsets), move.place)
    yield Instruction("store", (), (move.operands[0], *values), write._replace(offsets=offsets), move.place)


class _Uses:
    def __init__(self, program: Program) -> None:
        self._storages = program.storages
        self._scalars: dict[int, dict[tuple[int, int], Type]] = defaultdict(dict)
        """By start and end."""
        self._edges: dict[int, set[int]] = defaultdict(set)
        self._moves: list[tuple[tuple[int, int], tuple[int, int], int]] = []
        self._escaped: set[int] = set()
        for block in program.blocks:
            for each in block.instructions:
                self._add(each)

    def _add(self, each: Instruction) -> None:
        operands = each.operands
        if each.op in ("load", "store") and isinstance(operands[0], Constant):
            (storage, start), operands = _position(operands[0]), operands[1:]
            for offset, scalar in zip(each.detail.offsets, each.results or operands, strict=True):
                span = start + offset, start + offset + scalar.type.size
                if self._scalars[storage].setdefault(span, scalar.type).bits != scalar.type.bits:
                    self._escaped.add(storage)
                self._edges[storage].update(span)
        elif each.op == "move":
            to, source, size, operands = *map(_position, operands), each.detail[0].site.size, ()
            self._moves += [(to, source, size), (source, to, size)]
            for storage, start in (to, source):
                self._edges[storage].update((start, start + size))
            if size > _LARGEST_MOVED:
                self._escaped.update((to[0], source[0]))
        for operand in operands:
            if operand.type is I64 and isinstance(operand, Constant):
                self._escaped.add(operand.bits >> STORAGE_SHIFT)

    def promotable(self) -> list[int]:
        found = {n for n, each in enumerate(self._storages) if each.space is Space.PRIVATE and n not in self._escaped}
        found = {each for each in found if self._fits(each)}
        moves = [each for each in self._moves if each[0][0] in found]
        self._share_edges([each for each in moves if each[1][0] in found])
        for (storage, start), _, size in moves:  # What is only copied goes in words, or less.
            self._edges[storage].update(self._cuts(storage, start, start + size))
        self._share_edges([each for each in moves if each[1][0] in found])
        return sorted(filter(self._fits, found))

    def _share_edges(self, moves: list[tuple[tuple[int, int], tuple[int, int], int]]) -> None:
        """The two sides of a move must be cut alike."""
        leaving = defaultdict(list)
        for (storage, start), there, size in moves:
            leaving[storage].append((start, *there, size))
        pending = list(leaving)
        while pending:
            storage = pending.pop()
            for start, other, offset, size in leaving[storage]:
                edges = {edge - start + offset for edge in self._edges[storage] if start < edge < start + size}
                if not edges <= self._edges[other]:
                    self._edges[other] |= edges
                    pending.append(other)

    def _cuts(self, storage: int, start: int, end: int) -> Iterator[int]:
        for first, last in pairwise(sorted(edge for edge in self._edges[storage] if start <= edge <= end)):
            if last - first not in (1, 2, 4, 8):
                yield from range(first, last, 1 if (first | last) % _WORD else _WORD)

    def _fits(self, storage: int) -> bool:
        """Whether every access is within it, and none cuts a scalar in two."""
        edges = sorted(self._edges[storage])
        is_within = not edges or (edges[0] >= 0 and edges[-1] <= self._storages[storage].size)
        return is_within and self._scalars[storage].keys() <= set(pairwise(edges))

    def registers(self, storage: int) -> dict[int, Register]:
        scalars, spans = self._scalars[storage], pairwise(sorted(self._edges[storage]))
        types = ((start, scalars.get((start, end)) or INTEGERS.get(8 * (end - start))) for start, end in spans)
        return {start: Register(type) for start, type in types if type}
