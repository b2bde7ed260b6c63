"""Where the functions and statements of a source file are, as far as its braces tell."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_NOT_CODE = re.compile(
    r"//(?:\\\n|.)*|/\*[\s\S]*?\*/|\"(?:[^\"\\\n]|\\.)*\"|(?<!\w)'(?:[^'\\\n]|\\.)*'|^[ \t]*#(?:\\\n|.)*", re.MULTILINE
)
_HOLDS_FUNCTIONS = re.compile(r"\b(namespace|extern|struct|class)\b[^()=]*$")
_GOES_ON = re.compile(r"else\b|case\b|default\b|continuing\b|[{}]|while\b.*\)\s*;$")
_CONTROL = re.compile(r"(\[.*\]\s*)?(if|for|while|do|switch|loop)\b")
_LOOP = re.compile(r"(\[.*\]\s*)?(for|while|do|loop)\b")
_PYTHON_FUNCTION = re.compile(r"\s*def\s")


class _Line(NamedTuple):
    code: str
    depth: int
    """Of braces at its start, without those of namespaces and classes."""
    starts_statement: bool


class Outline:
    def __init__(self, file: str, text: str) -> None:
        self._lines: list[_Line] = []
        self._starts: list[int] = []
        """The line at which each function may start."""
        if file.endswith(".py"):
            self._starts = [at for at, line in enumerate(text.split("\n"), 1) if _PYTHON_FUNCTION.match(line)]
            return
        braces: list[bool] = []
        brackets, statement = 0, ""
        code = _NOT_CODE.sub(lambda found: " " + "\n" * found[0].count("\n"), text)
        for number, line in enumerate(map(str.strip, code.split("\n")), 1):
            is_fresh = bool(line) and not brackets and not statement.strip() and not _GOES_ON.match(line)
            self._lines.append(_Line(line, sum(braces), is_fresh))
            for piece in re.split(r"([{}();])", line):
                brackets = max(0, brackets + (piece == "(") - (piece == ")"))
                if piece == "{":
                    braces.append(any(braces) or not _HOLDS_FUNCTIONS.search(statement))
                elif piece == "}" and braces and braces.pop() and not any(braces):
                    self._starts.append(number + 1)
                statement = "" if piece in ("{", "}", ";") else f"{statement} {piece}"

    def function_of(self, line: int) -> int:
        """A number that the lines of one function share with what lies just above it."""
        return bisect_right(self._starts, line)

    def is_loop(self, line: int) -> bool:
        return bool(_LOOP.match(self._lines[line - 1].code))

    def first_beside(self, statement: int, after: int) -> int:
        """The first statement past a line that is as deep as this later one."""
        lines = enumerate(self._lines[after:statement], after + 1)
        return next(
            at for at, each in lines if each.starts_statement and each.depth == self._lines[statement - 1].depth
        )

    def statements_around(self, line: int) -> Iterator[int]:
        """The first line of the statement that holds this line, and of each loop or branch around that, outwards."""
        shallowest, is_first = len(self._lines), True
        for number in range(line if line <= len(self._lines) else 0, 0, -1):
            code, depth, starts_statement = self._lines[number - 1]
            if not depth:
                return
            shallowest = min(shallowest, depth)
            if starts_statement and depth == shallowest:
                if is_first or _CONTROL.match(code):
                    yield number
                shallowest, is_first = depth - 1, False


outline = lru_cache(32)(Outline)
