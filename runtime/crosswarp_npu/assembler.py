"""Micro-operations as assembly: values get registers, and loops and branches become labels and jumps."""

import re

from crosswarp import BuildOptions, Target
from crosswarp.backends import Code, Kernel
from crosswarp_npu.microcode import Uop, identifier, microcode


def emit(kernel: Kernel, target: Target, options: BuildOptions) -> Code:
    registers: dict[str, str] = {}
    lines = [f"// {identifier(kernel.name)}"]
    closers: list[list[str]] = []

    def register(value: re.Match[str]) -> str:
        return registers.setdefault(value[0], f"r{len(registers)}")

    for number, uop in enumerate(microcode(kernel)):
        operands = tuple(re.sub(r"%[\w.]+", register, operand) for operand in uop.operands)
        top, done = f"loop{number}", f"done{number}"
        match uop.name, operands:
            case "loop", (counter, count):
                lines += [f"    mov {counter}, 0", f"{top}:", f"    bge {counter}, {count}, {done}"]
                closers.append([f"    add {counter}, {counter}, 1", f"    jump {top}", f"{done}:"])
            case "fork", (counter, count):
                lines.append(f"    fork {counter}, {count}, {done}")
                closers.append(["    join", f"{done}:"])
            case "if", (condition,):
                lines.append(f"    bge 0, {condition}, {done}")
                closers.append([f"{done}:"])
            case "end", _:
                lines += closers.pop()
            case name, _:
                lines.append(("" if name.startswith(".") else "    ") + str(Uop(name, operands)))
    return Code("\n".join([*lines, "    halt", ""]))
