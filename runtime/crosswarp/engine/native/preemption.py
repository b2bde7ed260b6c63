"""Let a block be set aside after an atomic, so that other blocks can see its work half done.

A look-back scan has a path for a neighbour that has not finished. If each block ran to its end, none would take it.
A block also rests after it reads a flag that others wait for, so that they see the same value.
Only a kernel that can order one block's memory with another's pays for this.
"""

from collections.abc import Iterator

from crosswarp.engine.ir import (
    BOOL,
    Action,
    Block,
    Instruction,
    Program,
    Register,
    Scope,
    Site,
    Space,
    Trait,
    add_traits,
    site_of,
)


def add_preemption(program: Program) -> None:
    sites = (site_of(each) for block in program.blocks for each in block.instructions)
    if any(site and site.releases and site.scope is Scope.DEVICE for site in sites):
        program.blocks = [part for block in program.blocks for part in _split(program, block)]


def _preempts(program: Program, each: Instruction) -> bool:
    site = site_of(each)
    if not site or site.scope is not Scope.DEVICE:
        return False
    if each.op == "commit":
        return site.action is not Action.ATOMIC_READ
    if each.op not in ("load", "store") or program.storages[each.detail.storage].space is not Space.GLOBAL:
        return False
    return each.op == "store" or bool(site.traits & Trait.AWAITED)


def _split(program: Program, block: Block) -> Iterator[Block]:
    instructions, targets, block.instructions = block.instructions, block.targets, []
    is_due = False
    for each in instructions:
        if is_due and each.op != "store_unset":  # That must stay with its store.
            rest, yields, place = Block(), Register(BOOL), block.instructions[-1].place
            site = Site(Action.POLL, place, traits=Trait.PREEMPTS.value)
            pause = Block([Instruction("wait", (), (), site, place)], [rest])
            block.instructions.append(Instruction("yields", (yields,), (), None, place))
            block.instructions.append(Instruction("branch", (), (yields,), None, place))
            block.targets = [pause, rest]
            yield from (block, pause)
            block, is_due = rest, False
        block.instructions.append(each)
        if _preempts(program, each):
            add_traits(each, Trait.PREEMPTS)
            is_due = True
    block.targets = targets
    yield block
