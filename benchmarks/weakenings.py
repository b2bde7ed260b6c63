"""Every way to weaken one barrier by one step, in the SPIR-V or the text that a driver would get."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from crosswarp.kernel.compiled import Code, CompiledKernel
from crosswarp.spirv.grammar import Decoration, Op
from crosswarp.spirv.instructions import Instruction, decode, id_bound, rewritten

REMOVAL = "removed"
_WORKGROUP = 2
_BOTH_WAYS, _SPACES = 0x8, {"shared": 0x100, "global": 0x40}
_ORDERS = {"acquires only": 0x2, "releases only": 0x4, "is relaxed": 0}
_OPENCL_BARRIER = re.compile(r"\b(sub_group_)?barrier\(([^)]*)\)")
_OPENCL_SPACES = {"shared": "CLK_LOCAL_MEM_FENCE", "global": "CLK_GLOBAL_MEM_FENCE"}
_CUDA_BARRIER = re.compile(r"__syncthreads\(\)|__syncwarp\(\w+\)|cooperative_groups::this_grid\(\)\.sync\(\)")


class Mutant(NamedTuple):
    place: str
    """Such as `barrier 1`, in the order of the text."""
    change: str
    kernel: CompiledKernel


def mutants(kernel: CompiledKernel) -> Iterator[Mutant]:
    return {"cuda": _of_cuda, "opencl": _of_opencl, "spirv": _of_spirv}[kernel.target.kind.language.name](kernel)


def with_operands(binary: bytes, changes: dict[int, tuple[int, ...]]) -> bytes:
    """Gives the barriers at these positions other scopes and semantics."""
    instructions, bound = decode(binary), id_bound(binary)
    [word] = [each.operands[0] for each in instructions if each.opcode == Op.TypeInt and each.operands[1:] == (32, 0)]
    numbers = dict.fromkeys(number for operands in changes.values() for number in operands)
    ids = {number: bound + step for step, number in enumerate(numbers)}
    for position, operands in changes.items():
        instructions[position] = Instruction(Op.ControlBarrier, tuple(ids[number] for number in operands))
    at = [each.opcode for each in instructions].index(Op.Function)
    instructions[at:at] = [Instruction(Op.Constant, (word, id, number)) for number, id in ids.items()]
    return rewritten(binary[:12] + (bound + len(ids)).to_bytes(4, "little") + binary[16:], instructions)


def barriers_in(binary: bytes) -> dict[int, tuple[int, ...]]:
    """The execution scope, memory scope and semantics of each, by its position."""
    instructions = decode(binary)
    constants = {each.operands[1]: each.operands[2] for each in instructions if each.opcode == Op.Constant}
    found = ((at, each) for at, each in enumerate(instructions) if each.opcode == Op.ControlBarrier)
    return {at: tuple(constants[id] for id in each.operands) for at, each in found}


def _of_spirv(kernel: CompiledKernel) -> Iterator[Mutant]:
    binary, instructions = kernel.spirv, decode(kernel.spirv)

    def mutant(barrier: int, change: str, changed: bytes) -> Mutant:
        return Mutant(f"barrier {barrier}" if barrier else "it", change, replace(kernel, code=Code("", changed)))

    for number, (at, (meets, scope, bits)) in enumerate(barriers_in(binary).items(), 1):
        yield mutant(number, REMOVAL, rewritten(binary, instructions[:at] + instructions[at + 1 :]))
        narrower = "subgroup" if meets == _WORKGROUP else "thread"
        weaker = {
            f"waits only for the {narrower}": (meets + 1, scope, bits),
            f"orders only the {narrower}": (meets, scope + 1, bits),
            **{change: (meets, scope, bits & ~_BOTH_WAYS | order) for change, order in _ORDERS.items()},
            **{f"leaves out {name} memory": (meets, scope, bits ^ bit) for name, bit in _SPACES.items() if bits & bit},
        }
        yield from (mutant(number, change, with_operands(binary, {at: new})) for change, new in weaker.items())
    kept = [each for each in instructions if (each.opcode, each.operands[1:]) != (Op.Decorate, (Decoration.Coherent,))]
    if len(kept) < len(instructions):
        yield mutant(0, "has no coherent buffers", rewritten(binary, kept))


def _of_opencl(kernel: CompiledKernel) -> Iterator[Mutant]:
    text = kernel.source
    for number, found in enumerate(_OPENCL_BARRIER.finditer(text), 1):
        call, fences = found[0].partition("(")[0], found[2]
        weaker = {REMOVAL: ""}
        weaker |= {
            f"leaves out {name} memory": f"{call}({fences.replace(flag, '0')})"
            for name, flag in _OPENCL_SPACES.items()
            if flag in fences
        }
        if found[1]:
            weaker["orders only the thread"] = f"sub_group_barrier({fences}, memory_scope_work_item)"
        else:
            weaker["waits only for the subgroup"] = f"sub_group_barrier({fences})"
            weaker["orders only the subgroup"] = f"work_group_barrier({fences}, memory_scope_sub_group)"
        for change, new in weaker.items():
            yield Mutant(
                f"barrier {number}",
                change,
                replace(kernel, code=Code(text[: found.start()] + new + text[found.end() :])),
            )


def _of_cuda(kernel: CompiledKernel) -> Iterator[Mutant]:
    """Its barriers have no flags, so only their scope can be weakened."""
    text = kernel.source
    for number, found in enumerate(_CUDA_BARRIER.finditer(text), 1):
        weaker = {REMOVAL: ""}
        if "this_grid" in found[0]:
            weaker["waits only for the block"] = "__syncthreads()"
        elif "__syncthreads" in found[0]:
            weaker["waits only for the subgroup"] = "__syncwarp()"
        for change, new in weaker.items():
            yield Mutant(
                f"barrier {number}",
                change,
                replace(kernel, code=Code(text[: found.start()] + new + text[found.end() :])),
            )
