"""Keep a private variable in registers, if it is only ever read and written at fixed places."""

from collections import defaultdict
from itertools import pairwise

from crosswarp.engine.ir import (
    I64,
    STORAGE_SHIFT,
    Constant,
    Instruction,
    Program,
    Register,
    Space,
    Type,
    address_of,
)


def promote(program: Program) -> None:
    registers = {
        storage: {offset: Register(type) for offset, type in parts} for storage, parts in _promotable(program).items()
    }
    for block in program.blocks:
        rewritten: list[Instruction] = []
        for each in block.instructions:
            if each.op == "forget" and each.detail in registers:
                name = program.storages[each.detail].name
                rewritten += [Instruction("unset", (r,), (), name, each.place) for r in registers[each.detail].values()]
            elif each.op in ("load", "store") and (storage := _storage_at(each.operands[0])) in registers:
                start = each.operands[0].bits - address_of(storage)  # type: ignore[union-attr]
                parts = [registers[storage][start + offset] for offset in each.detail.offsets]
                pairs = zip(*((each.results, parts) if each.results else (parts, each.operands[1:])), strict=True)
                rewritten += [Instruction("copy", (to,), (value,), None, each.place) for to, value in pairs]
            else:
                rewritten.append(each)
        block.instructions = rewritten
    for storage in registers:
        program.storages[storage] = program.storages[storage]._replace(size=0)


def _storage_at(value: object) -> int:
    return value.bits >> STORAGE_SHIFT if isinstance(value, Constant) and value.type is I64 else 0


def _promotable(program: Program) -> dict[int, list[tuple[int, Type]]]:
    parts: dict[int, set[tuple[int, Type]]] = defaultdict(set)
    escaped = set()
    for block in program.blocks:
        for each in block.instructions:
            operands = each.operands
            if each.op in ("load", "store") and isinstance(address := operands[0], Constant):
                storage, operands = _storage_at(address), operands[1:]
                start = address.bits - address_of(storage)
                scalars = zip(each.detail.offsets, each.results or operands, strict=True)
                parts[storage].update((start + offset, scalar.type) for offset, scalar in scalars)
            for operand in operands:
                if operand.type is I64 and isinstance(operand, Constant):
                    escaped.add(operand.bits >> STORAGE_SHIFT)
    found = {}
    for number, variable in enumerate(program.storages):
        if variable.space is Space.PRIVATE and number not in escaped:
            ordered = sorted(parts[number], key=lambda part: part[0])
            edges = [0, *(edge for offset, type in ordered for edge in (offset, offset + type.size)), variable.size]
            if all(before <= after for before, after in pairwise(edges)):
                found[number] = ordered
    return found
