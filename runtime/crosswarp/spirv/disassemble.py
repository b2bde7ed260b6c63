"""A module that we wrote, as text for people. It is in the syntax that Khronos's `spirv-as` reads."""

import math
import re
from collections.abc import Iterator, Sequence
from enum import IntEnum, IntFlag

import numpy as np

from crosswarp.spirv import grammar
from crosswarp.spirv.grammar import Op
from crosswarp.spirv.instructions import Instruction, decode, read_string
from crosswarp.tir.names import Names

Kind = str | type[IntEnum] | type[IntFlag]

# The kind of each operand. The last one stands for any more. An instruction not listed is a `type`, a `result` and ids.
OPERANDS: dict[int, tuple[Kind, ...]] = {
    Op.Name: ("id", "string"),
    Op.MemberName: ("id", "number", "string"),
    Op.Extension: ("string",),
    Op.ExtInstImport: ("result", "string"),
    Op.ExtInst: ("type", "result", "id", grammar.Glsl, "id"),
    Op.MemoryModel: (grammar.AddressingModel, grammar.MemoryModel),
    Op.EntryPoint: (grammar.ExecutionModel, "id", "string", "id"),
    Op.ExecutionMode: ("id", grammar.ExecutionMode, "number"),
    Op.Capability: (grammar.Capability,),
    Op.TypeInt: ("result", "number"),
    Op.TypeFloat: ("result", "number", grammar.FPEncoding),
    Op.TypeCooperativeMatrixKHR: ("result", "id"),
    Op.Load: ("type", "result", "id", grammar.MemoryAccess, "id"),
    Op.Store: ("id", "id", grammar.MemoryAccess, "id"),
    Op.CooperativeMatrixLoadKHR: ("type", "result", "id", "id", "id", grammar.MemoryAccess, "id"),
    Op.CooperativeMatrixStoreKHR: ("id", "id", "id", "id", grammar.MemoryAccess, "id"),
    Op.CooperativeMatrixMulAddKHR: ("type", "result", "id", "id", "id", grammar.CooperativeMatrixOperands),
    Op.TypeVector: ("result", "id", "number"),
    Op.TypePointer: ("result", grammar.StorageClass, "id"),
    Op.Constant: ("type", "result", "value"),
    Op.Function: ("type", "result", grammar.FunctionControl, "id"),
    Op.Variable: ("type", "result", grammar.StorageClass, "id"),
    Op.Decorate: ("id", grammar.Decoration, "number"),
    Op.MemberDecorate: ("id", "number", grammar.Decoration, "number"),
    Op.CompositeExtract: ("type", "result", "id", "number"),
    Op.LoopMerge: ("id", "id", grammar.LoopControl),
    Op.SelectionMerge: ("id", grammar.SelectionControl),
    **dict.fromkeys((Op.AtomicStore, Op.MemoryBarrier), ("id",)),
    **{
        op: ("type", "result", "id", grammar.GroupOperation, "id")
        for op in Op
        if Op.GroupNonUniformIAdd <= op <= Op.GroupNonUniformBitwiseXor
    },
    **dict.fromkeys((Op.TypeVoid, Op.TypeBool, Op.TypeArray, Op.TypeRuntimeArray), ("result", "id")),
    **dict.fromkeys((Op.TypeStruct, Op.TypeFunction, Op.Label), ("result", "id")),
    **dict.fromkeys((Op.ControlBarrier, Op.Branch, Op.BranchConditional, Op.Return, Op.FunctionEnd), ("id",)),
}
COMPUTATION: tuple[Kind, ...] = ("type", "result", "id")

_OP_NAMES = {int(op): f"Op{op.name}" for op in Op}
_RESULT_WIDTH = 28


def disassemble(binary: bytes) -> str:
    instructions = decode(binary)
    printer = _Printer(instructions)
    return "".join(f"{printer.line(each)}\n" for each in instructions)


def _identifier(name: str) -> str:
    return re.sub(r"^(?=\d|$)|\W", "_", name, flags=re.ASCII)


def _quoted(text: str) -> str:
    printable = "".join(character if character.isprintable() else "?" for character in text)
    return '"' + printable.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _number(words: Sequence[int], dtype: np.dtype[np.generic]) -> str:
    value = np.array(words, "<u4").view(dtype)[0]
    if dtype.kind != "f":
        return str(value)
    if math.isfinite(value):
        # The assembler rounds float16 towards zero, so that type gets all its digits.
        return str(float(value) if dtype.itemsize == 2 else value)
    # The assembler's spelling of infinity and NaN.
    return f"{'-' * int(np.signbit(value))}0x1{'.8' * math.isnan(value)}p+{2 ** (np.finfo(dtype.name).nexp - 1)}"


class _Printer:
    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self._unique = Names(spell=_identifier)
        self._names: dict[int, str] = {}
        self._dtypes: dict[int, np.dtype[np.generic]] = {}
        for opcode, operands in instructions:
            if opcode == Op.Function:
                break
            if (named := self._describe(opcode, operands)) is not None:
                self._names[named[0]] = self._unique.of(*named)

    def _describe(self, opcode: int, operands: tuple[int, ...]) -> tuple[int, str] | None:
        """The id that a declaration is about, and a name for it."""
        names = self._names
        match opcode, operands:
            case Op.Name, (target, *words):
                return target, read_string(words)[0]
            case Op.ExtInstImport, (result, *_):
                return result, "glsl"
            case Op.TypeVoid | Op.TypeBool | Op.TypeFunction, (result, *_):
                return result, Op(opcode).name.removeprefix("Type").lower()
            case Op.TypeFloat, (result, _, grammar.FPEncoding.BFloat16KHR):
                return result, "bfloat16"
            case Op.TypeCooperativeMatrixKHR, (result, element, *_):
                return result, f"{names[element]}_matrix"
            case Op.TypeInt | Op.TypeFloat, (result, bits, *signed):
                self._dtypes[result] = np.dtype(f"{'float' if not signed else 'int' if signed[0] else 'uint'}{bits}")
                return result, self._dtypes[result].name
            case Op.TypeVector, (result, element, lanes):
                return result, f"{names[element]}x{lanes}"
            case Op.TypeArray | Op.TypeRuntimeArray, (result, element, *_):
                return result, f"{names[element]}_array"
            case Op.TypeStruct, (result, first, *_):
                return result, f"{names[first]}_block"
            case Op.TypePointer, (result, storage, pointee):
                return result, f"{grammar.StorageClass(storage).name}_{names[pointee]}"
            case Op.Constant, (type_id, result, *words):
                return result, f"{names[type_id]}_{_number(words, self._dtypes[type_id]).replace('-', 'n')}"
            case Op.ConstantTrue | Op.ConstantFalse, (_, result):
                return result, Op(opcode).name.removeprefix("Constant").lower()
        return None

    def _id(self, word: int) -> str:
        return f"%{self._names.get(word, word)}"

    def line(self, instruction: Instruction) -> str:
        opcode, operands = instruction
        kinds = OPERANDS.get(opcode, COMPUTATION)
        if opcode == Op.Decorate and operands[1] == grammar.Decoration.BuiltIn:
            kinds = ("id", grammar.Decoration, grammar.BuiltIn)
        result = f"{self._id(operands[kinds.index('result')])} =" if "result" in kinds else ""
        return " ".join([result.rjust(_RESULT_WIDTH), _OP_NAMES[opcode], *self._operands(kinds, operands)])

    def _operands(self, kinds: tuple[Kind, ...], words: tuple[int, ...]) -> Iterator[str]:
        position = count = 0
        while position < len(words):
            kind, word, length = kinds[min(count, len(kinds) - 1)], words[position], 1
            if kind in ("id", "type"):
                yield self._id(word)
            elif kind == "number":
                yield str(word)
            elif kind == "string":
                text, length = read_string(words[position:])
                yield _quoted(text)
            elif kind == "value":
                length = len(words) - position
                yield _number(words[position:], self._dtypes[words[0]])
            elif not isinstance(kind, str):
                yield str(kind(word).name).rstrip("_")
            position += length
            count += 1
