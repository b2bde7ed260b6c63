"""The files that a module's debug information names."""

import re
import struct
from collections.abc import Mapping

from crosswarp.spirv.instructions import Instruction, decode, read_string, rewritten

_CONTINUED, _SOURCE, _STRING = 2, 3, 7
_HLSL = 5
_GLSLANG_PREFACE = re.compile(r"\A(// OpModuleProcessed .*\n)+#line 1\n")


def strings(binary: bytes) -> dict[int, str]:
    return {operands[0]: read_string(operands[1:])[0] for opcode, operands in decode(binary) if opcode == _STRING}


def embedded_files(binary: bytes) -> dict[str, str]:
    """The text of each file that the compiler put into the module."""
    names, name = strings(binary), ""
    texts: dict[str, bytes] = {}
    for opcode, operands in decode(binary):
        if opcode == _SOURCE and len(operands) > 3:
            name = names.get(operands[2], "")
            texts[name] = _bytes(operands[3:])
        elif opcode == _CONTINUED and name in texts:
            texts[name] += _bytes(operands)
    decoded = {name: text.decode("utf-8-sig", "replace").replace("\r\n", "\n") for name, text in texts.items()}
    return {name: without_preface(text) for name, text in decoded.items()}


def without_preface(text: str) -> str:
    """glslang may put its options before a file's first line."""
    return _GLSLANG_PREFACE.sub("", text)


def _bytes(words: tuple[int, ...]) -> bytes:
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0]


def without_source(binary: bytes, renamed: Mapping[str, str] | None = None) -> bytes:
    """Without the source's text. Its language goes too, if it is one that an older driver would refuse."""

    def named(each: Instruction) -> Instruction:
        if each.opcode == _SOURCE:
            return Instruction(_SOURCE, each.operands[:2] if each.operands[0] <= _HLSL else (0, 0))
        if each.opcode != _STRING or (name := (renamed or {}).get(read_string(each.operands[1:])[0])) is None:
            return each
        data = name.encode(errors="replace")
        data += bytes(4 - len(data) % 4)
        return Instruction(_STRING, (each.operands[0], *struct.unpack(f"<{len(data) // 4}I", data)))

    return rewritten(binary, (named(each) for each in decode(binary) if each.opcode != _CONTINUED))
