"""Sort a module's instructions into what it declares and its functions, and give each its line."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from crosswarp.engine.errors import InvalidModule
from crosswarp.errors import CompileError
from crosswarp.spirv.debug import without_preface
from crosswarp.spirv.instructions import decode, read_string
from crosswarp.spirv.opcodes import NAMES


class Decoration(IntEnum):
    BLOCK, ROW_MAJOR, ARRAY_STRIDE, MATRIX_STRIDE, PACKED, BUILT_IN = 2, 4, 6, 7, 10, 11
    VOLATILE, COHERENT, SATURATED, BINDING, SET, OFFSET, PARAMETER, ROUNDING = 21, 23, 28, 33, 34, 35, 38, 39


class StorageClass(IntEnum):
    CONSTANT, INPUT, UNIFORM, OUTPUT, WORKGROUP, CROSS_WORKGROUP, PRIVATE, FUNCTION, GENERIC, PUSH_CONSTANT = range(10)
    IMAGE, BUFFER, PHYSICAL_BUFFER = 11, 12, 5349


Decorations = dict[int, tuple[int, ...]]
Line = tuple[str, int]
_COMPUTE_MODELS = (5, 6)
_OPENCL_MEMORY, _VULKAN_MEMORY = 2, 3
_DEBUG_SOURCE, _DEBUG_SOURCE_CONTINUED, _DEBUG_LINE = 35, 102, 103
_IGNORED = frozenset(
    {"Nop", "NoLine", "SourceExtension", "Extension", "Capability"}
    | {"ModuleProcessed", "MemberName", "DecorateId", "DecorateString", "MemberDecorateString", "DecorationGroup"}
    | {"TypeForwardPointer", "LifetimeStart", "LifetimeStop", "AssumeTrueKHR", "SourceContinued"}
)


class Op(NamedTuple):
    name: str
    words: tuple[int, ...]
    number: int
    """From 1."""
    line: Line | None


@dataclass(eq=False)
class Function:
    id: int
    result: int
    """Its type."""
    parameters: list[Op] = field(default_factory=list)
    blocks: dict[int, list[Op]] = field(default_factory=dict)

    def ops(self) -> Iterator[Op]:
        for block in self.blocks.values():
            yield from block


class Module:
    def __init__(self, binary: bytes) -> None:
        try:
            instructions = decode(binary)
        except CompileError as error:
            raise InvalidModule(str(error)) from None
        # naga has its number in the half that is meant for a version.
        self.generator = int.from_bytes(binary[10:12], "little") or int.from_bytes(binary[8:10], "little")
        self.language = self.memory_model = 0
        self.entries: dict[str, int] = {}
        self.modes: dict[tuple[int, int], tuple[int, ...]] = {}
        """The operands of each execution mode, by function and mode."""
        self.names: dict[int, str] = {}
        self.decorations: dict[int | tuple[int, int], Decorations] = defaultdict(dict)
        """Of an id, or of a member of a structure."""
        self.declared: dict[int, Op] = {}
        """Types, constants and variables outside functions."""
        self.functions: dict[int, Function] = {}
        self.sets: dict[int, str] = {}
        self.texts: dict[str, str] = {}
        self.unknown: list[str] = []
        """The declarations that we cannot read."""
        self._strings: dict[int, str] = {}
        self._files: dict[int, str] = {}
        self._line: Line | None = None
        self._function: Function | None = None
        self._block: list[Op] | None = None
        for number, (opcode, words) in enumerate(instructions, 1):
            if (name := NAMES.get(opcode) or f"code {opcode}") not in _IGNORED:
                try:
                    self._add(Op(name, words, number, self._line))
                except (LookupError, ValueError):
                    raise InvalidModule(f"this SPIR-V is damaged: instruction {number} is no valid Op{name}") from None
        if self._function:
            raise InvalidModule("this SPIR-V is cut short: it ends inside a function")

    @property
    def is_opencl(self) -> bool:
        return self.memory_model == _OPENCL_MEMORY

    @property
    def has_vulkan_memory_model(self) -> bool:
        return self.memory_model == _VULKAN_MEMORY

    def _add(self, op: Op) -> None:
        name, words = op.name, op.words
        if name == "Line":
            # llvm-spirv puts the working directory before a relative path.
            file = self._strings[words[0]].removeprefix("./" * self.is_opencl)
            self._line = (file, words[1]) if words[1] else self._line
        elif name.startswith("ExtInst") and name != "ExtInstImport" and _is_commentary(self.sets[words[2]]):
            if self.sets[words[2]].startswith("NonSemantic.Shader.DebugInfo."):
                self._add_debug(words[1], words[3], words[4:])
        elif not self._function:
            self._declare(op)
        elif name == "Label":
            self._block = self._function.blocks[words[0]] = []
        elif name == "FunctionEnd":
            self._function = self._block = None
        elif self._block is not None:
            self._block.append(op)
        elif name == "FunctionParameter":
            self._function.parameters.append(op)
        else:
            raise ValueError

    def _add_debug(self, result: int, instruction: int, operands: tuple[int, ...]) -> None:
        if instruction == _DEBUG_SOURCE:
            self._files[result] = file = self._strings[operands[0]]
            if operands[1:]:
                self.texts[file] = without_preface(self._strings[operands[1]])
        elif instruction == _DEBUG_SOURCE_CONTINUED and self.texts:
            self.texts[next(reversed(self.texts))] += self._strings[operands[0]]
        elif instruction == _DEBUG_LINE and (line := self.declared[operands[1]].words[2]):
            self._line = self._files[operands[0]], line

    def _declare(self, op: Op) -> None:
        match op.name, op.words:
            case "Decorate", (target, decoration, *values):
                self.decorations[target][decoration] = (*self.decorations[target].get(decoration, ()), *values)
            case "MemberDecorate", (target, member, decoration, *values):
                self.decorations[target, member][decoration] = tuple(values)
            case "GroupDecorate", (group, *targets):
                for target in targets:
                    self.decorations[target] |= self.decorations[group]
            case "GroupMemberDecorate", (group, *pairs):
                for pair in zip(pairs[::2], pairs[1::2], strict=True):
                    self.decorations[pair] |= self.decorations[group]
            case "Name", (target, *text):
                self.names[target] = read_string(text)[0]
            case "String", (result, *text):
                self._strings[result] = read_string(text)[0]
            case "ExtInstImport", (result, *text):
                self.sets[result] = read_string(text)[0]
            case "Source", (language, *_):
                self.language = language
            case "MemoryModel", (_, model):
                self.memory_model = model
            case "EntryPoint", (model, function, *text):
                if model in _COMPUTE_MODELS:
                    self.entries[read_string(text)[0]] = function
            case "ExecutionMode" | "ExecutionModeId", (function, mode, *operands):
                self.modes[function, mode] = tuple(operands)
            case "Function", (type, result, *_):
                self._function = self.functions[result] = Function(result, type)
                self._line = None
            case name, words if name.startswith("Type"):
                self.declared[words[0]] = op
            case name, words if name.startswith(("Constant", "SpecConstant", "Variable", "Undef")):
                self.declared[words[1]] = op
            case name, _ if name.startswith("code"):
                self.unknown.append(name)
            case _:
                raise ValueError


def _is_commentary(instruction_set: str) -> bool:
    return instruction_set.startswith("NonSemantic.") or "DebugInfo" in instruction_set or "debug" in instruction_set
