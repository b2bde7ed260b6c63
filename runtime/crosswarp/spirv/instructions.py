"""Instructions, and the words that they are stored as."""

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from crosswarp.errors import CompileError
from crosswarp.spirv.grammar import MAGIC, Op

VERSION = 0x00010300
"""SPIR-V 1.3, the latest that Vulkan 1.1 takes."""

_HEADER_WORDS = 5
_LONGEST_STRING = 1024


class Instruction(NamedTuple):
    opcode: int
    """Equal to a member of `Op`, if it is one that we write."""
    operands: tuple[int, ...]
    """Every word after the first, the result's type and id included."""


def instruction(op: Op, *operands: int) -> Instruction:
    return Instruction(op, operands)


def string_words(text: str) -> tuple[int, ...]:
    """A literal string. It cannot hold a NUL, and is cut short where it could overflow an instruction."""
    data = text[:_LONGEST_STRING].replace("\0", "_").encode(errors="replace")
    data += bytes(4 - len(data) % 4)
    return struct.unpack(f"<{len(data) // 4}I", data)


def read_string(words: Sequence[int]) -> tuple[str, int]:
    """The literal string at the start of `words`, and how many of them it takes."""
    data = struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0]
    return data.decode(errors="replace"), len(data) // 4 + 1


def encode(instructions: Iterable[Instruction], bound: int) -> bytes:
    """A module whose ids are all below `bound`."""
    words = [MAGIC, VERSION, 0, bound, 0]
    for opcode, operands in instructions:
        words.append((len(operands) + 1) << 16 | opcode)
        words += operands
    return struct.pack(f"<{len(words)}I", *words)


def rewritten(binary: bytes, instructions: Iterable[Instruction]) -> bytes:
    """A module with the header of `binary`."""
    return binary[: 4 * _HEADER_WORDS] + encode(instructions, 0)[4 * _HEADER_WORDS :]


def version_of(binary: bytes) -> tuple[int, int]:
    return binary[6], binary[5]


def id_bound(binary: bytes) -> int:
    return int.from_bytes(binary[12:16], "little")


def decode(binary: bytes) -> list[Instruction]:
    """The instructions of any SPIR-V module."""
    if len(binary) % 4 or len(binary) < 4 * _HEADER_WORDS or int.from_bytes(binary[:4], "little") != MAGIC:
        raise CompileError(f"these {len(binary)} bytes are not SPIR-V, which is whole words that start with {MAGIC:#x}")
    words = struct.unpack(f"<{len(binary) // 4}I", binary)
    instructions = []
    position = _HEADER_WORDS
    while position < len(words):
        length, opcode = divmod(words[position], 1 << 16)
        if not 0 < length <= len(words) - position:
            raise CompileError(f"this SPIR-V is damaged: the instruction at word {position} claims {length} words")
        instructions.append(Instruction(opcode, words[position + 1 : position + length]))
        position += length
    return instructions
