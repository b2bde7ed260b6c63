"""The declarations of preprocessed CUDA, as libclang lists them.

It is told to skip the bodies of functions, which is many times as fast and leaves host code unjudged. It then does not
say where a body ends, so that is found by counting brackets.
"""

import json
import re
import subprocess
import sys
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from crosswarp.engine import clang
from crosswarp.engine.cuda_c import command
from crosswarp.errors import CompileError
from crosswarp.runtime.cache import cached_file

Kind = Literal["function", "variable", "type", "assertion", "directive", "unknown"]
_Cursor = Mapping[str, Any]

_PROGRAM = Path(__file__).with_name("libclang.py")
_NAMESPACE, _ENUM, _ACCESS, _FRIEND, _LINKAGE = 22, 5, 39, 603, (1, 23)
_KINDS: Mapping[int, Kind] = {
    **dict.fromkeys((8, 21, 24, 25, 26, 30), "function"),
    1: "variable",
    9: "variable",
    34: "directive",
    602: "assertion",
}
_TEMPLATE_PARAMETERS = (27, 28, 29)
_INERT = re.compile(
    r"""^[ \t]*\#.*|\bR"([^(\s]*)\([\s\S]*?\)\1"|"(?:[^"\\\n]|\\.)*"|\b\d[\w.']*|'(?:[^'\\\n]|\\.)*'""", re.MULTILINE
)
_MENTION = re.compile(r"(\.\.\.|\.|->)?\s*([^\W\d]\w*)")
_DEVICE = re.compile(r"\b(__(device|global|constant|shared|managed)__|constexpr)\b")


@dataclass(eq=False)
class Declaration:
    """One statement of a namespace or of a class."""

    kind: Kind
    names: list[str]
    start: int
    at: int
    """Where its first name is."""
    code: str
    """Its text, with literals and directives blanked."""
    scope: tuple[str, ...] = ()
    owner: str = ""
    """The class of which it is a member."""
    has_attribute: bool = False
    is_valid: bool = True
    extends_system: bool = False
    """Whether it specializes a template of the system's headers."""
    members: list["Declaration"] = field(default_factory=list)

    @property
    def stop(self) -> int:
        return self.start + len(self.code)

    @property
    def before_name(self) -> str:
        return self.code[: self.at - self.start]

    @cached_property
    def head(self) -> str:
        """Up to its body."""
        return self.before_name + self.code[self.at - self.start :].partition("{")[0]

    @cached_property
    def is_on_device(self) -> bool:
        return self.has_attribute or bool(_DEVICE.search(self.head))

    @cached_property
    def is_kernel(self) -> bool:
        is_global = re.search(r"\b__global__\b|\(\(global\)\)", self.head)
        return self.kind in ("function", "unknown") and bool(is_global and self.names)


def mentions(code: str) -> set[str]:
    """The names in it that can mean something outside a class."""
    return {name for access, name in _MENTION.findall(code) if access in ("", "...")}


class Outline:
    def __init__(self, prologue: str, text: str, build: command.Build) -> None:
        self.code = _INERT.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), text)
        self.frames: list[tuple[int, int]] = []
        """The text that opens and closes namespaces and blocks of linkage."""
        self.unnamed: list[int] = []
        """Where namespaces with no name open."""
        # One byte for a letter, so that libclang's offsets are ours.
        letters = {letter: f"\\U{ord(letter):08x}" for letter in set(text) if not letter.isascii()}
        self._wide = [found.start() + 9 * i for i, found in enumerate(re.finditer(r"[^\0-\x7f]", text))]
        self._skipped = len(prologue.encode())
        cursors = _cursors(prologue + text.translate(str.maketrans(letters)), build)
        self.declarations = list(self._statements(cursors, 0, len(text), ()))

    def _position(self, offset: int) -> int:
        offset -= self._skipped
        return offset - 9 * bisect_right(self._wide, offset - 1)

    def _ends(self, start: int, stop: int) -> Iterator[int]:
        """The position after each `;` and each `}` that is in no brackets."""
        depth = 0
        for found in re.compile(r"[(){};]").finditer(self.code, start, stop):
            depth = max(0, depth + (found[0] in "({") - (found[0] in ")}"))
            if not depth and found[0] in ";}":
                yield found.end()

    def _end(self, start: int, at: int, stop: int, is_function: bool) -> int:
        for end in self._ends(start, stop):
            # After a constructor's `member{value}` comes a comma or its body.
            goes_on = re.compile(r"\s*([,{]|\.\.\.|catch\b)").match(self.code, end)
            if end > at and (self.code[end - 1] == ";" or (is_function and not goes_on)):
                return end
        return stop

    def _after_space(self, position: int) -> int:
        found = re.compile(r"\S").search(self.code, position)
        return found.start() if found else len(self.code)

    def _flat(self, cursors: Sequence[_Cursor]) -> Iterator[_Cursor]:
        """Without the cursors that only wrap one declaration."""
        for each in cursors:
            if (each["kind"] == _FRIEND or each["kind"] in _LINKAGE) and each["inner"] and not self._opens(each):
                inner = [*self._flat(each["inner"])]
                yield from ({**one, "start": each["start"]} for one in inner) if inner and not each["name"] else [each]
            elif each["kind"] not in _TEMPLATE_PARAMETERS:
                yield each

    def _opens(self, cursor: _Cursor) -> bool:
        block = re.compile(r"extern\s*\{").match(self.code, self._position(cursor["start"]))
        return cursor["kind"] == _NAMESPACE or (cursor["kind"] in _LINKAGE and bool(block))

    def _statements(
        self, cursors: Sequence[_Cursor], position: int, stop: int, scope: tuple[str, ...]
    ) -> Iterator[Declaration]:
        last = None
        for cursor in sorted(self._flat(cursors), key=lambda each: each["start"]):
            start, at = self._position(cursor["start"]), self._position(cursor["at"])
            if at < position:  # One statement may declare several things.
                if last and at >= last.start:
                    self._add(last, cursor)
                continue
            if at >= stop:
                continue
            for end in self._ends(position, start):
                yield self._unknown(position, end, scope)
                position = end
            position = self._after_space(position)
            if cursor["kind"] == _ACCESS:
                position = self.code.index(":", at) + 1
            elif self._opens(cursor):
                opening, end = self.code.index("{", at) + 1, next(self._ends(start, stop), stop)
                self.frames += [(start, opening), (end - 1, end)]
                names = [cursor["name"]] * bool(cursor["name"])
                if cursor["kind"] == _NAMESPACE and not names:
                    self.unnamed.append(start)
                # Each name of `namespace a::b {` has a cursor.
                while cursor["inner"] and self._position(cursor["inner"][0]["at"]) < opening:
                    cursor = cursor["inner"][0]
                    names.append(cursor["name"])
                yield from self._statements(cursor["inner"], opening, end - 1, (*scope, *names))
                position, last = end, None
            else:
                kind = _KINDS.get(cursor["kind"], "type")
                end = self._end(position, at, stop, kind == "function")
                last = Declaration(kind, [], position, at, self.code[position:end], scope, cursor["owner"])
                self._add(last, cursor)
                yield last
                position = end
        for end in (*self._ends(position, stop), stop):
            yield self._unknown(position, end, scope)
            position = end

    def _add(self, made: Declaration, cursor: _Cursor) -> None:
        made.names += re.findall(r"^operator\b|[^\W\d]\w*(?=>$)|^~?[^\W\d]\w*", cursor["name"])[:1]
        made.has_attribute |= cursor["on_device"]
        made.is_valid &= cursor["is_valid"]
        made.extends_system |= cursor["extends_system"]
        inner = [each for each in cursor["inner"] if each["kind"] not in _TEMPLATE_PARAMETERS]
        if cursor["kind"] == _ENUM:
            made.names += [each["name"] for each in inner]
        elif inner and (opening := self.code.find("{", self._position(cursor["at"]), made.stop) + 1):
            closing = next(self._ends(opening - 1, made.stop), made.stop)
            made.members += self._statements(inner, opening, closing - 1, made.scope)

    def _unknown(self, start: int, stop: int, scope: tuple[str, ...]) -> Declaration:
        """What Clang could not read, or does not list."""
        start = min(self._after_space(start), stop)
        code = self.code[start:stop]
        name = re.search(r"\b(?!__)([^\W\d]\w*)\s*\(", code)
        return Declaration(
            "unknown", [name[1]] if name else [], start, start + (name.start() if name else 0), code, scope
        )


def _cursors(text: str, build: command.Build) -> list[_Cursor]:
    compiler = command.compiler()
    flags = [*build.flags(), *build.precompiled(), "-ferror-limit=0", "-fno-spell-checking"]

    def produce(path: Path) -> None:
        (file := path.with_name("outline.cu")).write_text(text, encoding="utf-8")
        library = clang.library_of(compiler)
        done = subprocess.run(
            [sys.executable, "-I", "-S", _PROGRAM, library, file, compiler, *flags], capture_output=True
        )
        if done.returncode:
            raise CompileError(f"{library} cannot read this CUDA: {done.stderr.decode(errors='replace').strip()}")
        path.write_bytes(done.stdout)

    key = [*command.identity(), _PROGRAM.read_bytes(), repr(build), text]
    return list(json.loads(cached_file(key, ".json", produce).read_bytes()))
