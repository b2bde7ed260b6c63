"""The names, decorations, types and constants of a SPIR-V module that others wrote."""

from collections import defaultdict
from functools import cached_property

from crosswarp.spirv.constants import CONSTANTS, Constants
from crosswarp.spirv.instructions import Instruction, decode, read_string
from crosswarp.spirv.opcodes import NAMES

# From the specification. The writer's grammar has only what the writer uses.
NAME, MEMBER_NAME, EXTENSION, ENTRY_POINT, EXECUTION_MODE, CAPABILITY = 5, 6, 10, 15, 16, 17
BOOL, INT, FLOAT, VECTOR, MATRIX, IMAGE = range(20, 26)
ARRAY, RUNTIME_ARRAY, STRUCT, POINTER, KHR_MATRIX, NV_MATRIX = 28, 29, 30, 32, 4456, 5358
FUNCTION, FUNCTION_END, FUNCTION_CALL, EXECUTION_MODE_ID = 54, 56, 57, 331
VARIABLE, DECORATE, MEMBER_DECORATE = 59, 71, 72
BUFFER_BLOCK, BUILT_IN, NON_WRITABLE, BINDING, DESCRIPTOR_SET, OFFSET = 3, 11, 24, 33, 34, 35
ROW_MAJOR, ARRAY_STRIDE, MATRIX_STRIDE = 4, 6, 7
UNIFORM_CONSTANT, UNIFORM, WORKGROUP, PUSH_CONSTANT, STORAGE_BUFFER = 0, 2, 4, 9, 12
SPEC_ID, GL_COMPUTE, LOCAL_SIZE, WORKGROUP_SIZE, LOCAL_SIZE_ID = 1, 5, 17, 25, 38

_IDS = {
    **dict.fromkeys(("Line", "Function", "Variable", "Switch", "SelectionMerge", "LoopMerge"), slice(0)),
    **dict.fromkeys(("CompositeExtract", "CompositeInsert", "VectorShuffle"), slice(0)),
    "ExtInst": slice(4, None),
    "Load": slice(3),
    "Store": slice(2),
}
"""Where a global variable or a function can be, in the common instructions that have literals."""


class Shader:
    def __init__(self, binary: bytes) -> None:
        self.binary, self.instructions = binary, decode(binary)
        self.names: dict[object, str] = {}
        self.decorations: dict[object, dict[int, int]] = defaultdict(dict)
        """By id, or by id and member."""
        self.types: dict[int, Instruction] = {}
        self.constants: dict[int, Instruction] = {}
        for each in self.instructions:
            opcode, operands = each
            if opcode in (NAME, MEMBER_NAME, DECORATE, MEMBER_DECORATE):
                of_member = opcode in (MEMBER_NAME, MEMBER_DECORATE)
                target, rest = (operands[:2], operands[2:]) if of_member else (operands[0], operands[1:])
                if opcode in (NAME, MEMBER_NAME):
                    self.names[target] = read_string(rest)[0]
                else:
                    self.decorations[target][rest[0]] = rest[-1]
            elif BOOL <= opcode <= POINTER or opcode in (KHR_MATRIX, NV_MATRIX):
                self.types[operands[0]] = Instruction(opcode, operands[1:])
            elif opcode in CONSTANTS:
                self.constants[operands[1]] = Instruction(opcode, operands[2:])

    def all(self, opcode: int) -> list[tuple[int, ...]]:
        return [each.operands for each in self.instructions if each.opcode == opcode]

    @cached_property
    def values(self) -> Constants:
        """With each specialization constant at its default."""
        return Constants(self.instructions, self.types)

    def name(self, target: object) -> str:
        return self.names.get(target, "")

    def reached(self, function: int) -> set[int]:
        """The ids that a function and its callees use. In a rare instruction, a literal that equals one counts too."""
        words: dict[int, set[int]] = defaultdict(set)
        inside = 0
        for opcode, operands in self.instructions:
            inside = operands[1] if opcode == FUNCTION else 0 if opcode == FUNCTION_END else inside
            if inside:
                words[inside].update(operands[_IDS.get(NAMES.get(opcode, ""), slice(None))])
        reached, fresh = set[int](), {function}
        while fresh:
            reached |= fresh
            fresh = {word for each in fresh for word in words[each]} - reached
        return reached
