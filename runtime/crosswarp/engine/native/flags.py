"""Find the strong reads that may be reads of a flag: those that decide a branch, and those that a loop waits for.

Values are followed through registers, between lanes, and through the variables of a thread or a block.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from crosswarp.engine.ir import Block, Constant, Instruction, Program, Space, Special, Trait, add_traits, site_of
from crosswarp.engine.native.loops import loop_bodies

_Sources = dict[object, list[object]]
"""Its keys are registers, and the numbers of storages."""


class _Read(NamedTuple):
    block: Block
    instruction: Instruction
    values: tuple[object, ...]


def mark_flags(program: Program) -> None:
    if not (reads := list(_strong_reads(program))):
        return
    _mark(reads, _deciding(program.blocks, _sources(program, through_arrays=True)), Trait.TESTED)
    # A reduction in an array is no flag, though a loop may go on until its result is small.
    sources = _sources(program, through_arrays=False)
    for _, body in loop_bodies(program):
        if within := [read for read in reads if read.block in body]:
            exits = (block for block in body if not body.issuperset(block.targets))
            _mark(within, _deciding(exits, sources), Trait.AWAITED)


def _strong_reads(program: Program) -> Iterator[_Read]:
    peeked: tuple[object, ...] = ()
    for block, each in ((b, instruction) for b in program.blocks for instruction in b.instructions):
        if each.op == "peek":
            peeked = each.results
        elif each.op in ("load", "commit") and (site := site_of(each)) and site.traits & Trait.STRONG:
            yield _Read(block, each, each.results or peeked)


def _mark(reads: list[_Read], deciding: set[object], trait: Trait) -> None:
    for _, each, values in reads:
        if not deciding.isdisjoint(values):
            add_traits(each, trait)


def _sources(program: Program, through_arrays: bool) -> _Sources:
    sources: _Sources = defaultdict(list)
    offered: tuple[object, ...] = ()

    def variable(storage: int) -> list[object]:
        return [storage] * (program.storages[storage].space is not Space.GLOBAL)

    for each in (each for block in program.blocks for each in block.instructions):
        given: Iterable[object] = each.operands
        if each.op == "offer":
            offered = each.operands
        elif each.op == "lane" or (each.op == "special" and each.detail >= Special.ACTIVE):
            given = offered
        elif each.op in ("load", "peek"):  # An address does not make a flag of what it was computed from.
            given = variable(each.detail.storage) if each.op == "load" else ()
        elif each.op == "store" and variable(each.detail.storage):
            sources[each.detail.storage] += each.operands[1:] * (
                through_arrays or isinstance(each.operands[0], Constant)
            )
        elif each.op == "move" and variable(each.detail[0].storage):
            sources[each.detail[0].storage] += variable(each.detail[1].storage)
        for result in each.results:
            sources[result] += given
    return sources


def _deciding(blocks: Iterable[Block], sources: _Sources) -> set[object]:
    pending: list[object] = [value for block in blocks for value in block.instructions[-1].operands]
    found: set[object] = set()
    while pending:
        if (value := pending.pop()) not in found and not isinstance(value, Constant):
            found.add(value)
            pending += sources.get(value, ())
    return found
