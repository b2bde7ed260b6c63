"""The instructions for atomics and fences, on values that are already computed."""

from collections.abc import Sequence

from crosswarp.backends.vulkan.emitter.blocks import Blocks
from crosswarp.backends.vulkan.emitter.types import UINT32
from crosswarp.errors import InternalError
from crosswarp.spirv.grammar import Capability, MemorySemantics, Op, Scope
from crosswarp.tir.atomics import acquires, releases
from crosswarp.tir.stmt import Atomic, Fence

_SCOPES = {"block": Scope.Workgroup, "device": Scope.Device}
_ORDERS = {
    (True, False): MemorySemantics.Acquire,
    (False, True): MemorySemantics.Release,
    (True, True): MemorySemantics.AcquireRelease,
}
# For signed and for unsigned integers.
_INSTRUCTIONS = {
    "load": (Op.AtomicLoad,) * 2,
    "exchange": (Op.AtomicExchange,) * 2,
    "compare_exchange": (Op.AtomicCompareExchange,) * 2,
    "add": (Op.AtomicIAdd,) * 2,
    "min": (Op.AtomicSMin, Op.AtomicUMin),
    "max": (Op.AtomicSMax, Op.AtomicUMax),
    "and": (Op.AtomicAnd,) * 2,
    "or": (Op.AtomicOr,) * 2,
    "xor": (Op.AtomicXor,) * 2,
}


def _semantics(blocks: Blocks, *sides: bool) -> int:
    order = _ORDERS.get((sides[0], sides[1]))
    bits = 0 if order is None else order | MemorySemantics.UniformMemory | MemorySemantics.WorkgroupMemory
    return blocks.types.constant(bits, UINT32)


def _ordering(blocks: Blocks, stmt: Atomic | Fence) -> list[int]:
    return [blocks.types.constant(_SCOPES[stmt.scope], UINT32), _semantics(blocks, acquires(stmt), releases(stmt))]


def fence(blocks: Blocks, stmt: Fence) -> None:
    blocks.emit(Op.MemoryBarrier, *_ordering(blocks, stmt))


def atomic(blocks: Blocks, stmt: Atomic, pointer: int, operands: Sequence[int]) -> int | None:
    """The old value, unless it is a store."""
    dtype, ordering = stmt.var.dtype, _ordering(blocks, stmt)
    if dtype.is_float:
        if (stmt.op, dtype) != ("add", "float32"):
            raise InternalError(f"SPIR-V has no atomic {stmt.op} of {dtype}, and no pass expanded it")
        blocks.layout.capabilities.add(Capability.AtomicFloat32AddEXT)
        return blocks.compute(Op.AtomicFAddEXT, dtype, pointer, *ordering, *operands)
    if dtype.bits == 64:
        blocks.layout.capabilities.add(Capability.Int64Atomics)
    if stmt.op == "store":
        blocks.emit(Op.AtomicStore, pointer, *ordering, *operands)
        return None
    if stmt.op == "compare_exchange":  # One that fails stores nothing, and so releases nothing.
        ordering.append(_semantics(blocks, acquires(stmt), False))
    return blocks.compute(_INSTRUCTIONS[stmt.op][dtype.kind == "uint"], dtype, pointer, *ordering, *operands)
