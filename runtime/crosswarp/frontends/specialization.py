"""Fit a shader to the block of a launch, which sets specialization constants, and so the sizes of its arrays."""

from collections.abc import Sequence

from crosswarp.errors import ArgumentError, CompileError
from crosswarp.frontends.shader import (
    ARRAY,
    BUILT_IN,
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
from crosswarp.frontends.spirv_constants import SPEC_CONSTANT, Constants, specialized
from crosswarp.spirv.instructions import Instruction, encode, id_bound


class Specialized:
    """A shader for blocks of one size. An axis that is a specialization constant is set; any other must agree."""

    def __init__(self, shader: Shader, function: int, block: tuple[int, ...]) -> None:
        self._shader, self._block = shader, block
        axes = self._axes(function)
        values = self._values(axes)
        instructions = [specialized(each, values) for each in shader.instructions]
        self._constants = Constants(instructions, shader.types)
        try:
            modes = [each[2:] for each in shader.all(EXECUTION_MODE) if each[:2] == (function, LOCAL_SIZE)]
            own = tuple(map(self._constants.number, axes)) or (modes[0] if modes else (1, 1, 1))
            if own != block:
                raise ArgumentError(f"{shader.path} declares a local size of {own}, but the block is {block}")
            used = shader.reached(function)
            sizes = [
                (storage, self._nbytes(shader.types[pointer].operands[1], variable))
                for pointer, variable, storage, *_ in shader.all(VARIABLE)
                if variable in used
            ]
            instructions = list(map(self._with_literal_size, instructions))
        except ZeroDivisionError:
            raise ArgumentError(f"with the block {block}, a size in {shader.path} divides by zero") from None
        except (LookupError, RecursionError, TypeError, ValueError) as error:
            raise CompileError(f"the SPIR-V of {shader.path} has a size that is no valid constant: {error!r}") from None
        self.shared_bytes = sum(size for storage, size in sizes if storage == WORKGROUP)
        self.binary = shader.binary[:12] + encode(instructions, id_bound(shader.binary))[12:]

    def _axes(self, function: int) -> Sequence[int]:
        """The constants that give the local size, if any do. The built-in overrides an execution mode."""
        shader = self._shader
        for result, size in shader.constants.items():
            if shader.decorations[result].get(BUILT_IN) == WORKGROUP_SIZE:
                return size.operands
        return next((each[2:] for each in shader.all(EXECUTION_MODE_ID) if each[:2] == (function, LOCAL_SIZE_ID)), ())

    def _values(self, axes: Sequence[int]) -> dict[int, int]:
        """By result. Every constant that has the id of an axis gets that axis' extent."""
        shader, values = self._shader, dict[int, int]()
        for axis, extent in zip(axes, self._block, strict=False):
            if axis not in shader.constants or shader.constants[axis].opcode != SPEC_CONSTANT:
                continue
            spec_id = shader.decorations[axis].get(SPEC_ID)
            if values.setdefault(axis, extent) != extent:
                raise ArgumentError(
                    f"{shader.path} takes two axes of its local size from specialization id {spec_id}, "
                    f"which cannot be both {values[axis]} and {extent}, as the block {self._block} has them"
                )
            if spec_id is not None:
                values |= {
                    each: extent for each in shader.constants if shader.decorations[each].get(SPEC_ID) == spec_id
                }
        return values

    def _nbytes(self, type_id: int, variable: int) -> int:
        """Without padding, which is up to the driver."""
        opcode, operands = self._shader.types[type_id]
        if opcode == STRUCT:
            return sum(self._nbytes(member, variable) for member in operands)
        if opcode not in (VECTOR, MATRIX, ARRAY):
            return operands[0] // 8 if opcode in (INT, FLOAT) else 4
        count = self._constants.number(operands[1]) if opcode == ARRAY else operands[1]
        if count < 1:
            raise ArgumentError(
                f"with the block {self._block}, an array in `{self._shader.names.get(variable) or variable}` of "
                f"{self._shader.path} has {count} elements, and needs at least one"
            )
        return count * self._nbytes(operands[0], variable)

    def _with_literal_size(self, each: Instruction) -> Instruction:
        """Vulkan 1.1 does not take LocalSizeId."""
        if each.opcode != EXECUTION_MODE_ID or each.operands[1] != LOCAL_SIZE_ID:
            return each
        sizes = map(self._constants.value, each.operands[2:])
        return Instruction(EXECUTION_MODE, (each.operands[0], LOCAL_SIZE, *sizes))
