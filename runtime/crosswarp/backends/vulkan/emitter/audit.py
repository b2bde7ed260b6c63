"""Check the barriers in a module's words, without running it. `spirv-val` does not.

A subgroup barrier that leaves out Workgroup memory is valid SPIR-V, and right on every CPU driver. The numbers here
are literal, and shared with nothing in the writer, so that one mistake cannot be in both.
"""

from itertools import zip_longest

from crosswarp.errors import InternalError
from crosswarp.spirv.instructions import decode
from crosswarp.tir.stmt import Barrier, Kernel
from crosswarp.tir.visit import walk_stmts

_OP_CONSTANT = 43
_OP_CONTROL_BARRIER = 224
_OPERANDS = {
    ("shared", False): (2, 2, 0x108),
    ("shared", True): (2, 2, 0x148),
    ("warp", False): (3, 3, 0x108),
    ("warp", True): (3, 3, 0x148),
}


def barrier_operands(binary: bytes) -> list[tuple[int, ...]]:
    """The execution scope, memory scope and memory semantics of each OpControlBarrier, in order."""
    instructions = decode(binary)
    constants = {operands[1]: operands[2] for opcode, operands in instructions if opcode == _OP_CONSTANT}
    barriers = [operands for opcode, operands in instructions if opcode == _OP_CONTROL_BARRIER]
    return [tuple(constants[operand] for operand in operands) for operands in barriers]


def check_barriers(kernel: Kernel, binary: bytes) -> int:
    """Raises InternalError unless the module has exactly the kernel's barriers. Gives their number."""
    barriers = [stmt for stmt in walk_stmts(kernel.body) if isinstance(stmt, Barrier)]
    wanted = [_OPERANDS[barrier.scope, barrier.fences_global] for barrier in barriers]
    for position, (right, found) in enumerate(zip_longest(wanted, barrier_operands(binary))):
        if found != right:
            raise InternalError(
                f"barrier {position} of `{kernel.name}` is {_spell(found)}, but must be {_spell(right)}"
            )
    return len(wanted)


def _spell(operands: tuple[int, ...] | None) -> str:
    return "absent" if operands is None else "({}, {}, {:#x})".format(*operands)
