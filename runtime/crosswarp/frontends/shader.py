"""The names, decorations, types and constants of a SPIR-V module."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from crosswarp.errors import CompileError
from crosswarp.frontends.spirv_constants import CONSTANTS
from crosswarp.kernel.signature import Parameter
from crosswarp.spirv.instructions import Instruction, decode, read_string
from crosswarp.tir.dtype import DType

# From the specification. The writer's grammar has only what the writer uses.
NAME, MEMBER_NAME, ENTRY_POINT, EXECUTION_MODE, CAPABILITY = 5, 6, 15, 16, 17
BOOL, INT, FLOAT, VECTOR, MATRIX = range(20, 25)
ARRAY, RUNTIME_ARRAY, STRUCT, POINTER = 28, 29, 30, 32
FUNCTION, FUNCTION_END, EXECUTION_MODE_ID = 54, 56, 331
VARIABLE, DECORATE, MEMBER_DECORATE = 59, 71, 72
BUFFER_BLOCK, BUILT_IN, NON_WRITABLE, BINDING, DESCRIPTOR_SET, OFFSET = 3, 11, 24, 33, 34, 35
UNIFORM_CONSTANT, UNIFORM, WORKGROUP, PUSH_CONSTANT, STORAGE_BUFFER = 0, 2, 4, 9, 12
SPEC_ID, GL_COMPUTE, LOCAL_SIZE, WORKGROUP_SIZE, LOCAL_SIZE_ID = 1, 5, 17, 25, 38


class Shader:
    def __init__(self, path: Path, binary: bytes) -> None:
        self.path, self.binary, self.instructions = path, binary, decode(binary)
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
            elif BOOL <= opcode <= POINTER:
                self.types[operands[0]] = Instruction(opcode, operands[1:])
            elif opcode in CONSTANTS:
                self.constants[operands[1]] = Instruction(opcode, operands[2:])

    def all(self, opcode: int) -> list[tuple[int, ...]]:
        return [each.operands for each in self.instructions if each.opcode == opcode]

    def refusal(self, what: str) -> CompileError:
        return CompileError(f"{self.path} has {what}, which load_kernel does not cover")

    def dtypes(self, type_id: int) -> Iterator[DType]:
        """The kinds of number in a type."""
        opcode, operands = self.types[type_id]
        if opcode in (INT, FLOAT):
            yield DType(f"{'float' if opcode == FLOAT else 'int' if operands[1] else 'uint'}{operands[0]}")
        elif opcode in (STRUCT, VECTOR, MATRIX, ARRAY, RUNTIME_ARRAY):
            for member in operands if opcode == STRUCT else operands[:1]:
                yield from self.dtypes(member)

    def array(self, variable: int, block: int) -> Parameter:
        members = [(block, member) for member in range(len(self.types[block].operands))]
        dtypes = set(self.dtypes(block))
        read_only = NON_WRITABLE in self.decorations[variable] or all(
            NON_WRITABLE in self.decorations[member] for member in members
        )
        name = self.names.get(variable) or self.names.get(members[0]) or f"binding{self.decorations[variable][BINDING]}"
        return Parameter(name, "array", dtypes.pop() if len(dtypes) == 1 else DType("uint8"), not read_only)

    def scalars(self, block: int) -> Iterator[tuple[Parameter, int]]:
        """Each with its offset. A vector gives one for each lane."""
        for member, type_id in enumerate(self.types[block].operands):
            name, opcode = self.names.get((block, member), f"scalar{member}"), self.types[type_id].opcode
            if opcode not in (INT, FLOAT, VECTOR):
                raise self.refusal(f"an array, a matrix or a structure among its scalars (`{name}`)")
            (dtype,) = self.dtypes(type_id)
            lanes = self.types[type_id].operands[1] if opcode == VECTOR else 1
            for lane in range(lanes):
                offset = self.decorations[block, member][OFFSET] + lane * dtype.nbytes
                yield Parameter(name + f".{'xyzw'[lane]}" * (lanes > 1), "scalar", dtype), offset

    def reached(self, function: int) -> set[int]:
        """The ids that a function and its callees use. A literal that equals an id counts too."""
        words: dict[int, set[int]] = defaultdict(set)
        inside = 0
        for opcode, operands in self.instructions:
            inside = operands[1] if opcode == FUNCTION else 0 if opcode == FUNCTION_END else inside
            if inside:
                words[inside].update(operands)
        reached, fresh = set[int](), {function}
        while fresh:
            reached |= fresh
            fresh = {word for each in fresh for word in words[each]} - reached
        return reached
