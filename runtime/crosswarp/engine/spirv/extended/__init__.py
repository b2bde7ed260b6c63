"""The extended instruction sets: the built-in functions of shaders and of OpenCL C."""

from collections.abc import Callable, Mapping
from functools import partial

from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.spirv.extended import glsl, opencl
from crosswarp.engine.spirv.extended.call import Call, Rule, Scalars

__all__ = ["SETS", "Call", "Scalars"]


def _apply(name: str, rules: Mapping[int, Rule], call: Call) -> Scalars:
    if call.number not in rules:
        raise NotCheckable(f"the checker does not know instruction {call.number} of {name}")
    return tuple(each.value for each in rules[call.number](call))


SETS: Mapping[str, Callable[[Call], Scalars]] = {
    name: partial(_apply, name, rules)
    for name, rules in {"GLSL.std.450": glsl.RULES, "OpenCL.std": opencl.RULES}.items()
}
