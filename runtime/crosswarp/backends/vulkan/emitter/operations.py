"""The instructions for each operation, on values that are already computed."""

from collections.abc import Sequence

from crosswarp.backends.vulkan.emitter.blocks import Blocks
from crosswarp.backends.vulkan.emitter.types import UINT32, unsigned
from crosswarp.errors import InternalError
from crosswarp.spirv.grammar import Capability, Glsl, Op, Scope
from crosswarp.tir.dtype import BOOL, FLOAT32, DType

_FLOAT16X2 = DType("float16x2")

# For signed integers, unsigned integers, floats and bools.
_KINDS = ("int", "uint", "float", "bool")
_INSTRUCTIONS: dict[str, tuple[Op | Glsl | None, ...]] = {
    "add": (Op.IAdd, Op.IAdd, Op.FAdd, None),
    "sub": (Op.ISub, Op.ISub, Op.FSub, None),
    "mul": (Op.IMul, Op.IMul, Op.FMul, None),
    "div": (None, None, Op.FDiv, None),
    "truncdiv": (None, Op.UDiv, None, None),
    "truncmod": (None, Op.UMod, None, None),
    "min": (Glsl.SMin, Glsl.UMin, None, None),
    "max": (Glsl.SMax, Glsl.UMax, None, None),
    "and": (Op.BitwiseAnd, Op.BitwiseAnd, None, Op.LogicalAnd),
    "or": (Op.BitwiseOr, Op.BitwiseOr, None, Op.LogicalOr),
    "xor": (Op.BitwiseXor, Op.BitwiseXor, None, Op.LogicalNotEqual),
    "shl": (Op.ShiftLeftLogical, Op.ShiftLeftLogical, None, None),
    "shr": (Op.ShiftRightArithmetic, Op.ShiftRightLogical, None, None),
    "==": (Op.IEqual, Op.IEqual, Op.FOrdEqual, Op.LogicalEqual),
    "!=": (Op.INotEqual, Op.INotEqual, Op.FUnordNotEqual, Op.LogicalNotEqual),
    "<": (Op.SLessThan, Op.ULessThan, Op.FOrdLessThan, None),
    "<=": (Op.SLessThanEqual, Op.ULessThanEqual, Op.FOrdLessThanEqual, None),
    "neg": (Op.SNegate, Op.SNegate, Op.FNegate, None),
    "not": (Op.Not, Op.Not, None, Op.LogicalNot),
}
_NATIVE: dict[str, Op | Glsl] = {
    **{f"native.Op{name}": op for name, op in Op.__members__.items()},
    **{f"native.{name}": function for name, function in Glsl.__members__.items()},
}


def apply(blocks: Blocks, name: str, given: DType, result: DType, operands: Sequence[int]) -> int:
    """The operation or function `name`, whose first operand is of type `given`."""
    if name in ("truncdiv", "truncmod") and given.kind == "int":
        # Neither operand is negative, and drivers divide unsigned integers by a constant in fewer steps.
        plain = unsigned(given)
        quotient = apply(blocks, name, plain, plain, [convert(blocks, each, given, plain) for each in operands])
        return convert(blocks, quotient, plain, result)
    if name == "dot4":
        blocks.layout.capabilities |= {Capability.DotProduct, Capability.DotProductInput4x8Bit}
        return blocks.compute(Op.IAdd, result, blocks.compute(Op.SDot, result, *operands[:2]), operands[2])
    chosen = _INSTRUCTIONS[name][_KINDS.index(given.kind)] if name in _INSTRUCTIONS else _NATIVE.get(name)
    if chosen is None:
        raise InternalError(f"SPIR-V has no `{name}` of {given}, and no pass expanded it")
    if isinstance(chosen, Glsl):
        return blocks.compute(Op.ExtInst, result, blocks.layout.glsl(), chosen, *operands)
    return blocks.compute(chosen, result, *operands)


def convert(blocks: Blocks, value: int, source: DType, target: DType) -> int:
    if source is target:
        return value
    if source.is_bool or target.is_bool:
        raise InternalError(f"SPIR-V has no cast from {source} to {target}, and no pass expanded it")
    if source is UINT32 and target is FLOAT32:
        # SwiftShader rounds twice from 2**31 on. Both halves convert exactly, so only their sum rounds.
        masks = (blocks.types.constant(mask, UINT32) for mask in (0xFFFF0000, 0xFFFF))
        halves = [blocks.compute(Op.BitwiseAnd, UINT32, value, mask) for mask in masks]
        return blocks.compute(Op.FAdd, target, *(blocks.compute(Op.ConvertUToF, target, half) for half in halves))
    if source.is_float:
        op = {"float": Op.FConvert, "int": Op.ConvertFToS, "uint": Op.ConvertFToU}[target.kind]
    elif target.is_float:
        op = Op.ConvertSToF if source.kind == "int" else Op.ConvertUToF
    elif source.bits == target.bits:
        op = Op.Bitcast
    elif source.kind == "int" or target.bits < source.bits:
        op = Op.SConvert
    else:
        # OpUConvert gives only unsigned types.
        return convert(blocks, blocks.compute(Op.UConvert, unsigned(target), value), unsigned(target), target)
    return blocks.compute(op, target, value)


def from_word(blocks: Blocks, word: int, dtype: DType) -> int:
    """The scalar that the low bits of a uint32 hold."""
    if dtype.is_bool:
        return blocks.compute(Op.INotEqual, BOOL, word, blocks.types.constant(0, UINT32))
    if not dtype.is_float:
        return convert(blocks, word, UINT32, dtype)
    if dtype.bits == 16:  # As a pair, since a device with float16 may lack int16.
        return blocks.compute(Op.CompositeExtract, dtype, blocks.compute(Op.Bitcast, _FLOAT16X2, word), 0)
    return blocks.compute(Op.Bitcast, dtype, word)


def shuffle(blocks: Blocks, value: int, dtype: DType, lane: int) -> int:
    """Of 32-bit elements, since shuffles of other widths are a device feature of their own."""
    blocks.layout.capabilities |= {Capability.GroupNonUniform, Capability.GroupNonUniformShuffle}
    scope = blocks.types.constant(Scope.Subgroup, UINT32)
    if dtype.lanes > 1:
        return blocks.compute(Op.GroupNonUniformShuffle, dtype, scope, value, lane)
    word = value if dtype is UINT32 else blocks.compute(Op.Bitcast, UINT32, value)
    return from_word(blocks, blocks.compute(Op.GroupNonUniformShuffle, UINT32, scope, word, lane), dtype)
