"""Find which registers outlast their block or a wait, and drop what nothing uses."""

from dataclasses import dataclass

from crosswarp.engine.ir import EFFECTS, Block, Program, Register


@dataclass(frozen=True)
class Liveness:
    bits: dict[Register, int]
    """A bit for each register that some block reads before it assigns it."""
    at_start: dict[Block, int]

    def at_end(self, block: Block) -> int:
        live = 0
        for target in block.targets:
            live |= self.at_start[target]
        return live

    def registers(self, live: int) -> list[Register]:
        return [register for register, bit in self.bits.items() if live & bit] if live else []


def analyze(program: Program) -> Liveness:
    bits: dict[Register, int] = {}
    reads, assigned = {}, {}
    for block in program.blocks:
        own: set[Register] = set()
        read = 0
        for each in block.instructions:
            for operand in each.operands:
                if type(operand) is Register and operand not in own:
                    read |= bits.setdefault(operand, 1 << len(bits))
            own.update(each.results)
        reads[block], assigned[block] = read, own
    kept = {block: ~sum(bits[each] for each in own if each in bits) for block, own in assigned.items()}
    liveness, changed = Liveness(bits, dict(reads)), True
    while changed:
        changed = False
        for block in reversed(program.blocks):
            live = reads[block] | liveness.at_end(block) & kept[block]
            changed |= live != liveness.at_start[block]
            liveness.at_start[block] = live
    return liveness


def drop_dead(program: Program) -> None:
    liveness = analyze(program)
    bits = liveness.bits
    for block in program.blocks:
        later = liveness.at_end(block)
        needed: set[object] = set()
        kept = []
        for each in reversed(block.instructions):
            is_used = each.op in EFFECTS
            for result in each.results:
                if result in needed:
                    needed.remove(result)
                    is_used = True
                if later & bits.get(result, 0):
                    later ^= bits[result]
                    is_used = True
            if is_used:
                needed.update(each.operands)
                kept.append(each)
        block.instructions = kept[::-1]
