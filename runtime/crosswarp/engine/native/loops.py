"""End each turn of a loop in one latch, where a thread pays for the turn and may let others run."""

from collections import defaultdict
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
    Value,
)


def add_latches(program: Program) -> int:
    """Gives the steps that lie outside every loop."""
    blocks = program.blocks
    positions = {block: position for position, block in enumerate(blocks)}
    last_of = {}
    for position, block in enumerate(blocks):
        last_of.update({positions[target]: position for target in block.targets if positions[target] <= position})
    unpaid = [len(block.instructions) for block in blocks]
    deciding = _deciding(program) if last_of else set()
    after: dict[int, list[Block]] = defaultdict(list)
    for first, last in sorted(last_of.items(), key=lambda loop: loop[1] - loop[0]):
        body = blocks[first : last + 1]
        steps, unpaid[first : last + 1] = sum(unpaid[first : last + 1]), [0] * len(body)
        latch = list(_latch(program, body, steps + 1, deciding))
        for block in body:
            block.targets = [latch[0] if target is body[0] else target for target in block.targets]
        after[last] += latch
    program.blocks = [each for position, block in enumerate(blocks) for each in (block, *after[position])]
    return sum(unpaid)


def loop_bodies(program: Program) -> Iterator[tuple[Block, set[Block]]]:
    """The last block of each loop that jumps back, and the loop's body. Inner ones come first.

    A body is what can go on to the next turn, and so leaves out what comes before a `break`.
    """
    positions = {block: position for position, block in enumerate(program.blocks)}
    sources = defaultdict(list)
    for block in program.blocks:
        for target in block.targets:
            sources[target].append(block)
    latches = {head: [b for b in before if positions[b] >= positions[head]] for head, before in sources.items()}
    for head in sorted(filter(latches.get, latches), key=lambda each: positions[latches[each][-1]]):
        body, pending = {head}, list(latches[head])
        while pending:
            if (block := pending.pop()) not in body and positions[block] > positions[head]:
                body.add(block)
                pending += sources[block]
        yield latches[head][-1], body


def _latch(program: Program, body: list[Block], steps: int, deciding: set[Value]) -> Iterator[Block]:
    place = body[-1].instructions[-1].place

    def one(op: str, detail: object, targets: list[Block]) -> Block:
        return Block([Instruction(op, (), (), detail, place)], targets)

    burn = one("jump", None, [body[0]])
    burn.instructions.insert(0, Instruction("burn", (), (), steps, place))
    following = [burn]
    if any(map(_meets_some_lanes, body)):
        # Or else a lane that skipped the rest of this turn would meet the others alone in the next.
        following.insert(0, one("wait", Site(Action.EXCHANGE, place, meets=Scope.SUBGROUP), [burn]))
    if polled := _mark_polls(program, body, deciding):
        pause, spins = one("wait", Site(Action.POLL, polled[0].place), following[:1]), Register(BOOL)
        test = [Instruction("spins", (spins,), (), None, place), Instruction("branch", (), (spins,), None, place)]
        yield from (Block(test, [pause, following[0]]), pause)
    yield from following


def _meets_some_lanes(block: Block) -> bool:
    last = block.instructions[-1]
    is_known = Trait.WHOLE | Trait.NAMED
    return last.op == "wait" and last.detail.meets is Scope.SUBGROUP and not last.detail.traits & is_known


def _mark_polls(program: Program, body: list[Block], deciding: set[Value]) -> list[Instruction]:
    """The reads for whose values the loop may be waiting. Plain ones count only in a loop that does nothing else."""
    reads, is_idle = [], True
    for block in body:
        for each in block.instructions:
            if each.op in ("load", "peek") and not deciding.isdisjoint(each.results):
                reads.append(each)
            is_idle = (
                is_idle
                and each.op not in ("store", "move")
                and each.detail not in ("add", "sub", "lshr", "shl", "fadd")
            )
    polled = []
    for each in reads:
        if each.op == "peek":
            polled.append(each)
        elif program.storages[each.detail.storage].space is not Space.PRIVATE:
            site = each.detail.site
            if is_idle or site.traits & (Trait.POLLS | Trait.STRONG):
                each.detail = each.detail._replace(site=site._replace(traits=site.traits | Trait.POLLS.value))
                polled.append(each)
    return polled


def _deciding(program: Program) -> set[Value]:
    """The values that may decide a branch. One that goes to other lanes or to the block's memory may decide theirs."""
    sources: dict[Value, list[Value]] = defaultdict(list)
    pending: list[Value] = []
    for block in program.blocks:
        for each in block.instructions:
            if each.op in ("branch", "switch", "offer"):
                pending += each.operands
            elif each.op == "store" and program.storages[each.detail.storage].space is not Space.GLOBAL:
                pending += each.operands[1:]
            for result in each.results:
                sources[result] += each.operands
    found = set()
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += sources.get(value, ())
    return found
