"""Let a block be set aside after an atomic, so that other blocks can see its work half done.

A look-back scan has a path for a neighbour that has not finished. If each block ran to its end, none would take it.
Only a kernel that can order one block's memory with another's pays for this.
"""

from collections.abc import Iterator

from crosswarp.engine.ir import BOOL, Action, Block, Instruction, Program, Register, Scope, Site, Trait


def add_preemption(program: Program) -> None:
    sites = (each.detail for block in program.blocks for each in block.instructions if isinstance(each.detail, Site))
    if any(site.releases and site.scope is Scope.DEVICE for site in sites):
        program.blocks = [part for block in program.blocks for part in _split(block)]


def _split(block: Block) -> Iterator[Block]:
    instructions, targets, block.instructions = block.instructions, block.targets, []
    for each in instructions:
        block.instructions.append(each)
        if each.op == "commit" and each.detail.action is not Action.ATOMIC_READ and each.detail.scope is Scope.DEVICE:
            each.detail = each.detail._replace(traits=each.detail.traits | Trait.PREEMPTS.value)
            rest, yields, place = Block(), Register(BOOL), each.place
            site = Site(Action.POLL, place, traits=Trait.PREEMPTS.value)
            pause = Block([Instruction("wait", (), (), site, place)], [rest])
            block.instructions.append(Instruction("yields", (yields,), (), None, place))
            block.instructions.append(Instruction("branch", (), (yields,), None, place))
            block.targets = [pause, rest]
            yield from (block, pause)
            block = rest
    block.targets = targets
    yield block
