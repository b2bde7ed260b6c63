"""Find whether a kernel takes an image's texels for floats or integers, from Clang's unoptimized IR.

OpenCL C has no variables of image type, so an image only goes from a parameter to a call.
"""

import re

from crosswarp.errors import CompileError

_KINDS = {"f": "float", "h": "float", "i": "int", "ui": "uint"}
_NAME = r'"[^"]*"|[\w.$]+'


def texel_kind(ir: str, kernel: str, position: int, name: str) -> str:
    """A key of `CHANNEL_TYPES`. `kernel` is spelled as in the IR."""
    found = re.findall(rf"^define [^@\n]*@({_NAME})(\(.*?)^\}}", ir, re.MULTILINE | re.DOTALL)
    functions = {function.strip('"'): text for function, text in found}
    kinds, seen, waiting = set(), set(), {(kernel, position)}
    while waiting:
        seen.add(use := waiting.pop())
        if access := re.match(r"_Z\d+(?:read|write)_image(ui|[fhi])", use[0]):
            kinds.add(_KINDS[access[1]])
        elif use[0] in functions:
            waiting |= _passed_on(functions[use[0]], use[1]) - seen
    if len(kinds) > 1:
        raise CompileError(f"image `{name}` is used as {' and as '.join(sorted(kinds))}, and no format allows both")
    return min(kinds, default="unused")


def _operands(text: str) -> list[str]:
    """The last word of each item in the parentheses that open the text."""
    inner, count = text.partition("\n")[0][1:], 1
    while count:
        inner, count = re.subn(r"\([^()]*\)", "", inner)
    return [each.rpartition(" ")[2] for each in inner.partition(")")[0].split(",")]


def _passed_on(function: str, position: int) -> set[tuple[str, int]]:
    """Each function that is given this parameter, and in which position."""
    holders, uses = set(_operands(function)[position : position + 1]), set()
    for line in function.splitlines()[1:]:
        words = re.findall(rf"%(?:{_NAME})", line)
        if call := re.search(rf"\bcall [^@]*@({_NAME})(\(.*)", line):
            uses |= {(call[1].strip('"'), i) for i, each in enumerate(_operands(call[2])) if each in holders}
        elif holders.intersection(words):
            holders.add(words[-1] if line.lstrip().startswith("store ") else words[0])
    return uses
