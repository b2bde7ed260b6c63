"""Read assembly. This text is all that the simulator knows of a program."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from crosswarp import CompileError, Error, tir
from crosswarp_npu.machine import HOST, INSTRUCTIONS, SCRATCHPADS, Machine, Operand, violation

_VALUE = r"(?:r\d+|-?\d+)"
_WINDOW = re.compile(rf"(@[\w.]+)\[({_VALUE});((?: +{_VALUE}:{_VALUE})*)\]")
# The operands of the sequencer's instructions: a register that is written, a value that is read, a label.
_SIGNATURES = {
    **dict.fromkeys(("add", "sub", "mul", "div", "mod", "min", "max", "and", "or", "lt", "le", "eq", "ne"), "rvv"),
    "mov": "rv",
    "select": "rvvv",
    "bge": "vvl",
    "jump": "l",
    "fork": "rvl",
    "join": "",
    "halt": "",
}
_PATTERNS = {"r": r"r\d+", "v": _VALUE, "l": r"\w+"}


class Region(NamedTuple):
    """An array of the host, or part of a scratchpad."""

    name: str
    dtype: np.dtype[Any]
    scope: str = HOST
    address: int = 0
    size: int = 0


class Access(NamedTuple):
    region: Region
    start: str
    shape: tuple[str, ...]
    strides: tuple[str, ...]


class Line(NamedTuple):
    number: int
    text: str
    name: str
    operands: tuple[Any, ...]


@dataclass
class Program:
    machine: Machine
    arrays: list[Region] = field(default_factory=list)
    sizes: list[str] = field(default_factory=list)
    regions: dict[str, Region] = field(default_factory=dict)
    labels: dict[str, int] = field(default_factory=dict)
    lines: list[Line] = field(default_factory=list)
    constants: dict[str, int] = field(default_factory=dict)
    """Each number under its spelling, so that it is read as a register is."""


def parse(source: str, machine: Machine) -> Program:
    program = Program(machine)
    for number, raw in enumerate(source.splitlines(), 1):
        text = raw.partition("//")[0].strip()
        try:
            _read(program, number, text)
        except (ValueError, OverflowError, Error) as error:
            raise CompileError(f"npu assembly, line {number}: {error}\n  {text}") from None
    for line in program.lines:
        if _SIGNATURES.get(line.name, "").endswith("l") and line.operands[-1] not in program.labels:
            raise CompileError(f"npu assembly, line {line.number}: there is no label `{line.operands[-1]}`")
    program.lines.append(Line(0, "", "halt", ()))
    return program


def _read(program: Program, number: int, text: str) -> None:
    name, _, rest = text.partition(" ")
    operands = [operand.strip() for operand in rest.split(",")] if rest else []
    program.constants |= {digits: int(digits) for digits in re.findall(r"-?\d+", rest)}
    match name, operands:
        case "", _:
            pass
        case label, [] if label.endswith(":"):
            program.labels[label[:-1]] = len(program.lines)
        case ".size", [register]:
            program.sizes.append(register)
        case ".array", [array, dtype]:
            program.regions[array] = Region(array[1:], tir.DType(dtype).numpy)
            program.arrays.append(program.regions[array])
        case ".buffer", [buffer, dtype, scope, address, size] if scope in SCRATCHPADS:
            region = program.regions[buffer] = Region(
                buffer[1:], tir.DType(dtype).numpy, scope, int(address), int(size)
            )
            capacity = program.machine.capacity(scope)
            if not 0 <= region.address <= region.address + region.size <= capacity:
                raise ValueError(f"{scope} overflows: it has {capacity} bytes")
        case _ if name in INSTRUCTIONS:
            program.lines.append(Line(number, text, name, _tensor_operands(program, name, operands)))
        case _ if name in _SIGNATURES:
            if not re.fullmatch(",".join(_PATTERNS[kind] for kind in _SIGNATURES[name]), ",".join(operands)):
                raise ValueError(f"`{name}` does not take these operands")
            program.lines.append(Line(number, text, name, tuple(operands)))
        case _:
            raise ValueError("this is no instruction or directive")


def _tensor_operands(program: Program, name: str, texts: list[str]) -> tuple[Any, ...]:
    accesses = {text: _access(program, text) for text in texts if not text.startswith("#")}
    known = {
        text: Operand(access.region.name, access.region.scope, access.region.dtype.name, len(access.shape))
        for text, access in accesses.items()
    }
    complaint = violation(name, [known.get(text, Operand(text)) for text in texts], program.machine)
    if complaint is not None:
        raise ValueError(complaint)
    number = accesses[texts[0]].region.dtype.type
    return tuple(accesses[text] if text in accesses else number(text[1:]) for text in texts)


def _access(program: Program, text: str) -> Access:
    found = _WINDOW.fullmatch(text)
    if found is None or found[1] not in program.regions:
        raise ValueError(f"`{text}` is not a window on a declared array or buffer")
    axes = [axis.split(":") for axis in found[3].split()]
    return Access(program.regions[found[1]], found[2], tuple(a[0] for a in axes), tuple(a[1] for a in axes))
