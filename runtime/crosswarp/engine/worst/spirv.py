"""Translate SPIR-V for the worst device."""

import re
from collections.abc import Callable, Collection
from typing import Any

from crosswarp.engine.ir import F16, F32, F64
from crosswarp.engine.spirv.calls import Call
from crosswarp.engine.spirv.context import Pointer, Scalars
from crosswarp.engine.spirv.flushing import FlushingContext
from crosswarp.engine.spirv.module import Module
from crosswarp.engine.spirv.types import Type
from crosswarp.engine.worst import opencl, vulkan
from crosswarp.engine.worst.builder import Manner, WorstBuilder

_FAST_MATH, _NO_CONTRACTION, _FAST_MATH_DEFAULT = 40, 42, 6028
_FAST, _ALLOW_CONTRACT = 0x10, 0x10000
_ROUNDS = re.compile(r"F(Add|Sub|Mul|Convert)|Convert[SU]ToF|\w+Times\w+|Dot|OuterProduct|Group\w*F(Add|Mul)")


class WorstContext(FlushingContext):
    builder: WorstBuilder

    def __init__(
        self, module: Module, entry: int, width: int, flushed: Collection[int], truncated: Collection[int], seed: int
    ) -> None:
        super().__init__(module, entry, width, flushed)
        self.builder = WorstBuilder(seed, scatters_lanes=True)
        self._truncated = frozenset(type for type in (F16, F32, F64) if type.bits in truncated)
        self._api = opencl if module.is_opencl else vulkan

    def _may_fuse(self) -> bool:
        """OpenCL C fuses only within an expression, for which Clang gives `mad`."""
        decorations = self.result_decorations
        if _FAST_MATH in decorations:
            return bool(decorations[_FAST_MATH][0] & (_FAST | _ALLOW_CONTRACT)) and not self.module.is_opencl
        has_default = (self._entry, _FAST_MATH_DEFAULT) in self.module.modes
        return not (self.module.is_opencl or has_default or _NO_CONTRACTION in decorations)

    def compute(self, handler: Callable[..., Any], type: Type, operands: tuple[int, ...]) -> Scalars | Pointer:
        rule, number, given = self._api.CORE.get(self.op.name), 0, operands
        if self.op.name == "ExtInst" and self.module.sets[operands[0]] in ("GLSL.std.450", "OpenCL.std"):
            number, given = operands[1], operands[2:]
            is_precise = self._api is vulkan and number == vulkan.FMA and not self._may_fuse()
            rule = None if is_precise else self._api.EXTENDED.get(number)
        rounds = rule or _ROUNDS.fullmatch(self.op.name)
        with self.builder.in_manner(Manner(self._may_fuse(), self._truncated) if rounds else Manner()):
            if rule:
                return tuple(each.value for each in rule(Call(self, type, number, given)))
            return super().compute(handler, type, operands)
