"""The instructions for subgroup operations, on values that are already computed."""

from collections.abc import Iterator

from crosswarp.backends.vulkan.emitter.blocks import Blocks
from crosswarp.backends.vulkan.emitter.types import UINT32
from crosswarp.backends.vulkan.language import SPIRV
from crosswarp.spirv.grammar import Capability, GroupOperation, Op, Scope
from crosswarp.target.needs import Need
from crosswarp.tir.expr import Const
from crosswarp.tir.stmt import Kernel, Subgroup
from crosswarp.tir.visit import walk_stmts

_CAPABILITIES = {
    "subgroup_vote": Capability.GroupNonUniformVote,
    "subgroup_ballot": Capability.GroupNonUniformBallot,
    "subgroup_arithmetic": Capability.GroupNonUniformArithmetic,
}
_SPANS = {
    "reduce": GroupOperation.Reduce,
    "inclusive": GroupOperation.InclusiveScan,
    "exclusive": GroupOperation.ExclusiveScan,
}


def _needed(stmt: Subgroup) -> list[str]:
    return SPIRV.subgroup_operations[stmt.op, stmt.operands[0].dtype].split()


def needs(kernel: Kernel) -> Iterator[Need]:
    operations = (stmt for stmt in walk_stmts(kernel.body) if isinstance(stmt, Subgroup))
    return map(Need, sorted({name for stmt in operations for name in _needed(stmt)}))


def subgroup(blocks: Blocks, stmt: Subgroup, value: int) -> int:
    blocks.layout.capabilities |= {Capability.GroupNonUniform, _CAPABILITIES[_needed(stmt)[0]]}
    dtype, scope = stmt.var.dtype, blocks.types.constant(Scope.Subgroup, UINT32)
    match stmt.op.split("_"), stmt.operands[-1]:
        case ["ballot"], _:
            words = blocks.compute(Op.GroupNonUniformBallot, UINT32.with_lanes(4), scope, value)
            return blocks.compute(Op.CompositeExtract, dtype, words, stmt.word)
        case ["broadcast"], Const(lane):
            return blocks.compute(Op.GroupNonUniformBroadcast, dtype, scope, value, blocks.types.constant(lane, UINT32))
        case [span, combiner], _:
            signless = "F" if dtype.is_float else "I"
            prefix = {"add": signless, "mul": signless, **dict.fromkeys(("min", "max"), "US"[dtype.kind == "int"])}
            op = Op[f"GroupNonUniform{prefix.get(combiner, 'Bitwise')}{combiner.title()}"]
            return blocks.compute(op, dtype, scope, _SPANS[span], value)
    return blocks.compute(Op[f"GroupNonUniform{stmt.op.title()}"], dtype, scope, value)
