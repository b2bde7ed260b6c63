"""Ask for IEEE 754 behaviour. Unasked, a Vulkan driver may flush denormals, ignore NaN and round towards zero."""

from functools import lru_cache

from crosswarp.spirv.grammar import Capability, ExecutionMode, Op
from crosswarp.spirv.instructions import decode, encode, id_bound, instruction, string_words
from crosswarp.target.capabilities import Capabilities

FloatControls = frozenset[tuple[ExecutionMode, int]]
"""Execution modes, each with the width of the floats that it is for."""

_MODES = {
    "signed_zero_inf_nan_widths": ExecutionMode.SignedZeroInfNanPreserve,
    "denormal_widths": ExecutionMode.DenormPreserve,
    "round_to_even_widths": ExecutionMode.RoundingModeRTE,
}
_EXTENSION = instruction(Op.Extension, *string_words("SPV_KHR_float_controls"))
_CAPABILITIES = {mode: instruction(Op.Capability, Capability[mode.name]) for mode in _MODES.values()}


def offered_controls(capabilities: Capabilities) -> FloatControls:
    return frozenset(
        (mode, width)
        for name, mode in _MODES.items()
        for width in (16, 32, 64)
        if str(width) in str(capabilities.get(name, "")).split(",")
    )


@lru_cache(64)
def widths_without(binary: bytes, mode: ExecutionMode) -> frozenset[int]:
    """Those of the floats in any module for which some entry point does not ask for this control."""
    instructions = decode(binary)
    asked = {each.operands for each in instructions if each.opcode == Op.ExecutionMode}
    functions = [each.operands[1] for each in instructions if each.opcode == Op.EntryPoint]
    widths = [each.operands[1] for each in instructions if each.opcode == Op.TypeFloat]
    return frozenset(width for width in widths for function in functions if (function, mode, width) not in asked)


@lru_cache(64)
def with_float_controls(binary: bytes, controls: FloatControls) -> bytes:
    """A module that we wrote, with these controls in place of its own. One without floats gets none.

    Widths that the module does not use are set too, since some devices cannot set one apart from the others.
    """
    kept = [
        each
        for each in decode(binary)
        if each != _EXTENSION
        and not (each.opcode == Op.Capability and each in _CAPABILITIES.values())
        and not (each.opcode == Op.ExecutionMode and each.operands[1] in _CAPABILITIES)
    ]
    if controls and any(each.opcode == Op.TypeFloat for each in kept):
        entry = next(position for position, each in enumerate(kept) if each.opcode == Op.EntryPoint)
        function = kept[entry].operands[1]
        kept[entry + 1 : entry + 1] = [instruction(Op.ExecutionMode, function, *each) for each in sorted(controls)]
        end = sum(each.opcode == Op.Capability for each in kept)
        kept[end:end] = [*(_CAPABILITIES[mode] for mode in sorted({mode for mode, _ in controls})), _EXTENSION]
    return encode(kept, id_bound(binary))
