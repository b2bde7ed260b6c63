"""Translate for a device that takes denormal numbers for zero.

An instruction that computes flushes its operands and its result, each to the zero of its sign. One that moves bits,
such as a load, a choice, a shuffle or a bit cast, keeps them. So do atomics.
"""

import re
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

from crosswarp.engine.ir import F16, F32, F64, Value
from crosswarp.engine.spirv.context import Context, Pointer, Scalars
from crosswarp.engine.spirv.module import Module
from crosswarp.engine.spirv.types import Type

_COMPUTES = re.compile(
    r"F(Add|Sub|Mul|Div|Rem|Mod|Negate|Convert|Ord\w+|Unord\w+)|LessOrGreater|ConvertFTo[SU]|\w+Times\w+|Dot|OuterProduct"
    r"|Group\w*F(Add|Mul|Min|Max)|\w+AllEqual\w*|ExtInst"
)
_MOVING_IN_GLSL = {59, 65}
"""They pack and unpack a double."""
_MOVING_IN_OPENCL = {13, 23, 47, *range(171, 188)}
"""`copysign`, `fabs` and `nextafter`, and those that load, store and choose."""


@cache
def _computes(name: str) -> bool:
    return bool(_COMPUTES.fullmatch(name))


class FlushingContext(Context):
    def __init__(self, module: Module, entry: int, width: int, flushed: Collection[int]) -> None:
        """`flushed` has the widths of the floats."""
        super().__init__(module, entry, width)
        self._flushed = {type for type in (F16, F32, F64) if type.bits in flushed}
        self._is_flushing = False
        self._normal: set[Value] = set()

    def _flushes(self, operands: tuple[int, ...]) -> bool:
        if self.op.name == "ExtInst":
            return operands[1] not in (_MOVING_IN_OPENCL if self.module.is_opencl else _MOVING_IN_GLSL)
        return _computes(self.op.name) and not (self.module.is_opencl and self.op.name == "FNegate")

    def _flush(self, found: Scalars | Pointer) -> Scalars | Pointer:
        if not self._is_flushing or isinstance(found, Pointer):
            return found
        made = tuple(
            self.builder.flushed(each) if each.type in self._flushed and each not in self._normal else each
            for each in found
        )
        self._normal.update(each for each in made if each.type in self._flushed)
        return made

    def get(self, id: int) -> Scalars | Pointer:
        return self._flush(super().get(id))

    def evaluate(self, handler: Callable[..., Any], type: Type, operands: tuple[int, ...]) -> Scalars | Pointer:
        outer, self._is_flushing = self._is_flushing, self._flushes(operands)
        made = self._flush(self.compute(handler, type, operands))
        self._is_flushing = outer
        return made

    def compute(self, handler: Callable[..., Any], type: Type, operands: tuple[int, ...]) -> Scalars | Pointer:
        """With operands that are flushed."""
        return super().evaluate(handler, type, operands)
