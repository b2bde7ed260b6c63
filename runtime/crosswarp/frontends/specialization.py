"""Set a shader's specialization constants, and so the sizes of its arrays: first the user's, then a launch's block.

The values become the defaults in the binary, so that the driver, the checker and a saved module all have the same.
"""

from collections.abc import Container, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from crosswarp.errors import ArgumentError, CompileError
from crosswarp.frontends.interface import OwnBlock
from crosswarp.frontends.shader_parameters import number_type
from crosswarp.frontends.signature import NoSuchConstant
from crosswarp.runtime.arguments import checked_scalar
from crosswarp.spirv.constants import SETTABLE, SPEC_CONSTANT, Constants, specialized
from crosswarp.spirv.instructions import Instruction, rewritten
from crosswarp.spirv.shader import (
    ARRAY,
    BOOL,
    BUILT_IN,
    CAPABILITY,
    EXECUTION_MODE,
    EXECUTION_MODE_ID,
    FLOAT,
    INT,
    LOCAL_SIZE,
    LOCAL_SIZE_ID,
    MATRIX,
    SPEC_ID,
    STRUCT,
    VARIABLE,
    VECTOR,
    WORKGROUP,
    WORKGROUP_SIZE,
    Shader,
)
from crosswarp.tir.dtype import DType

_EXPLICIT_LAYOUT = 4428
"""The capability with which all blocks of shared memory start at one address."""


def with_constants(path: Path, shader: Shader, given: Mapping[Any, Any]) -> tuple[Shader, set[int]]:
    """`given` has values by name or by id. This also gives the ids that it sets."""
    ids = {
        result: shader.decorations[result][SPEC_ID]
        for result, each in shader.constants.items()
        if each.opcode in SETTABLE and SPEC_ID in shader.decorations[result]
    }
    named = {shader.name(result): spec_id for result, spec_id in ids.items() if shader.name(result)}
    chosen: dict[int, Any] = {}
    for key, value in given.items():
        if (spec_id := named.get(key, key)) not in ids.values():
            names = {spec_id: f" (`{name}`)" for name, spec_id in named.items()}
            known = ", ".join(f"{each}{names.get(each, '')}" for each in sorted(set(ids.values())))
            raise NoSuchConstant(f"{path} has no specialization constant {key!r}; it has {known or 'none'}", key)
        if spec_id in chosen:
            raise ArgumentError(f"specialization constant {spec_id} of {path} is given twice, once as {key!r}")
        chosen[spec_id] = value
    values = {
        result: _bits(shader, result, f"constant {shader.name(result) or spec_id} of {path}", chosen[spec_id])
        for result, spec_id in ids.items()
        if spec_id in chosen
    }
    instructions = (specialized(each, values) for each in shader.instructions)
    return Shader(rewritten(shader.binary, instructions)) if values else shader, set(chosen)


def _bits(shader: Shader, constant: int, what: str, value: Any) -> int:
    kind = shader.types[shader.values.type_of(constant)]
    if kind.opcode == FLOAT and len(kind.operands) > 1:
        what += ", which is given as its bits,"
    dtype = DType("bool") if kind.opcode == BOOL else number_type(kind)
    number = checked_scalar(what, dtype, value[()] if isinstance(value, np.ndarray) else value)
    return int.from_bytes(number.tobytes(), "little", signed=dtype.kind == "int")


def _axes(shader: Shader, function: int) -> Sequence[int]:
    """The constants that give the local size, if any do. The built-in overrides an execution mode."""
    for result, size in shader.constants.items():
        if shader.decorations[result].get(BUILT_IN) == WORKGROUP_SIZE:
            return size.operands
    return next((each[2:] for each in shader.all(EXECUTION_MODE_ID) if each[:2] == (function, LOCAL_SIZE_ID)), ())


def defaults(shader: Shader, function: int, fixed: Container[int]) -> tuple[OwnBlock, tuple[str, ...]]:
    """The local size that it has if no launch sets one, and the other constants that nothing has set."""
    ids = {each: shader.decorations[each].get(SPEC_ID) for each in shader.constants}
    unset = {each: spec_id for each, spec_id in ids.items() if spec_id is not None and spec_id not in fixed}
    axes = _axes(shader, function)
    # glslang gives `local_size_x_id` a constant of its own, whose default is 1.
    twins = ([each for each in unset if unset[each] == unset.get(axis)] or [axis] for axis in axes)
    modes = [each[2:] for each in shader.all(EXECUTION_MODE) if each[:2] == (function, LOCAL_SIZE)]
    size = tuple(max(map(shader.values.number, each)) for each in twins) or (modes[0] if modes else (1, 1, 1))
    of_axes = {unset[axis] for axis in axes if axis in unset}
    others = {spec_id: shader.name(each) or str(spec_id) for each, spec_id in unset.items() if spec_id not in of_axes}
    return OwnBlock(size, "the shader's local size", not of_axes), tuple(others.values())


class Specialized:
    """A shader for blocks of one size. An axis that is a specialization constant is set; any other must agree.

    So must an axis whose id is among `fixed`, which the user has set.
    """

    def __init__(
        self, path: Path, shader: Shader, function: int, fixed: Container[int], block: tuple[int, ...]
    ) -> None:
        self._path, self._shader, self._fixed, self._block = path, shader, fixed, block
        axes = _axes(shader, function)
        values = self._values(axes)
        instructions = [specialized(each, values) for each in shader.instructions]
        self._constants = Constants(instructions, shader.types)
        try:
            modes = [each[2:] for each in shader.all(EXECUTION_MODE) if each[:2] == (function, LOCAL_SIZE)]
            own = tuple(map(self._constants.number, axes)) or (modes[0] if modes else (1, 1, 1))
            if own != block:
                raise ArgumentError(f"{self._path} declares a local size of {own}, but the block is {block}")
            used = shader.reached(function)
            sizes = [
                (storage, self._nbytes(shader.types[pointer].operands[1], variable))
                for pointer, variable, storage, *_ in shader.all(VARIABLE)
                if variable in used
            ]
            instructions = list(map(self._with_literal_size, instructions))
        except ZeroDivisionError:
            raise ArgumentError(f"with the block {block}, a size in {self._path} divides by zero") from None
        except (LookupError, RecursionError, TypeError, ValueError) as error:
            raise CompileError(f"the SPIR-V of {self._path} has a size that is no valid constant: {error!r}") from None
        shared = [size for storage, size in sizes if storage == WORKGROUP]
        overlaid = (_EXPLICIT_LAYOUT,) in shader.all(CAPABILITY)
        self.shared_bytes = max(shared, default=0) if overlaid else sum(shared)
        self.binary = rewritten(shader.binary, instructions)

    def _values(self, axes: Sequence[int]) -> dict[int, int]:
        """By result. Every constant that has the id of an axis gets that axis' extent."""
        shader, values = self._shader, dict[int, int]()
        for axis, extent in zip(axes, self._block, strict=False):
            if axis not in shader.constants or shader.constants[axis].opcode != SPEC_CONSTANT:
                continue
            spec_id = shader.decorations[axis].get(SPEC_ID)
            if spec_id is not None and spec_id in self._fixed:
                continue
            if values.setdefault(axis, extent) != extent:
                raise ArgumentError(
                    f"{self._path} takes two axes of its local size from specialization id {spec_id}, "
                    f"which cannot be both {values[axis]} and {extent}, as the block {self._block} has them"
                )
            if spec_id is not None:
                values |= {
                    each: extent for each in shader.constants if shader.decorations[each].get(SPEC_ID) == spec_id
                }
        return values

    def _nbytes(self, type_id: int, variable: int) -> int:
        """Without padding, which is up to the driver."""
        opcode, operands = self._shader.types.get(type_id, (None, ()))
        if opcode == STRUCT:
            return sum(self._nbytes(member, variable) for member in operands)
        if opcode not in (VECTOR, MATRIX, ARRAY):
            return operands[0] // 8 if opcode in (INT, FLOAT) else 4
        count = self._constants.number(operands[1]) if opcode == ARRAY else operands[1]
        if count < 1:
            raise ArgumentError(
                f"with the block {self._block}, an array in `{self._shader.names.get(variable) or variable}` of "
                f"{self._path} has {count} elements, and needs at least one"
            )
        return count * self._nbytes(operands[0], variable)

    def _with_literal_size(self, each: Instruction) -> Instruction:
        """Vulkan 1.1 does not take LocalSizeId."""
        if each.opcode != EXECUTION_MODE_ID or each.operands[1] != LOCAL_SIZE_ID:
            return each
        sizes = map(self._constants.value, each.operands[2:])
        return Instruction(EXECUTION_MODE, (each.operands[0], LOCAL_SIZE, *sizes))
