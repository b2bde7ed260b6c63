"""The sizes of LLVM's types on a GPU, and the cutting up of its text."""

import re
from collections.abc import Mapping
from typing import NamedTuple

_BRACKET_OR_COMMA = re.compile(r'"[^"]*"|[][(){}<>,]')
_TYPE = re.compile(r'%"[^"]*"|%[-\w$.]+|ptr(?: addrspace\(\d+\))?|\w+')
_SEQUENCE = re.compile(r"([\[<])(\d+) x (.*)[\]>]")
_SCALAR_BYTES = {"half": 2, "bfloat": 2, "float": 4, "double": 8, "fp128": 16}


def split(text: str) -> list[str]:
    """At the commas outside brackets, up to the bracket that closes one from before `text`."""
    parts, start, depth = [], 0, 0
    for found in _BRACKET_OR_COMMA.finditer(text):
        mark = found[0]
        depth += (mark in "([{<") - (mark in ")]}>")
        if depth < 0:
            text = text[: found.start()]
            break
        if mark == "," and not depth:
            parts.append(text[start : found.start()].strip())
            start = found.end()
    return [*parts, text[start:].strip()] if text.strip() else []


def typed(text: str) -> tuple[str, str]:
    """The type that `text` starts with, and the rest."""
    if found := _TYPE.match(text):
        return found[0], text[found.end() :].strip()
    depth = 0
    for found in _BRACKET_OR_COMMA.finditer(text):
        if not (depth := depth + (found[0] in "([{<") - (found[0] in ")]}>")):
            return text[: found.end()], text[found.end() :].strip()
    return text, ""


class Layout(NamedTuple):
    size: int
    alignment: int
    is_padded: bool = False


class Types:
    def __init__(self, named: Mapping[str, str]) -> None:
        self._named = named
        self._layouts: dict[str, Layout] = {}

    def array(self, type: str) -> tuple[int, str] | None:
        found = _SEQUENCE.fullmatch(type) if type[0] == "[" else None
        return (int(found[2]), found[3]) if found else None

    def element(self, type: str) -> str:
        while array := self.array(type):
            type = array[1]
        return type

    def members(self, type: str) -> list[str]:
        body = self._named.get(type, type)
        return split(body.partition("{")[2]) if body.startswith(("{", "<{")) else []

    def layout(self, type: str) -> Layout:
        if type not in self._layouts:
            self._layouts[type] = self._lay_out(type)
        return self._layouts[type]

    def _lay_out(self, type: str) -> Layout:
        body = self._named.get(type, type)
        if not body.startswith(("{", "<{")):
            if found := _SEQUENCE.fullmatch(body):
                element, count = self.layout(found[3]), int(found[2])
                if found[1] == "[":
                    return element._replace(size=element.size * count)
                size = 1 << (element.size * count - 1).bit_length()
            else:
                size = max(1, int(body[1:]) // 8) if body[1:].isdigit() else _SCALAR_BYTES.get(body, 8)
            return Layout(size, size)
        members = self.members(type)
        end, alignment, layouts = 0, 1, list(map(self.layout, members))
        for each in layouts:
            unit = 1 if body[0] == "<" else each.alignment
            end, alignment = -(-end // unit) * unit + each.size, max(alignment, unit)
        size = -(-end // alignment) * alignment
        # Clang spells some padding as bytes, an empty class as one byte, and a union as its largest member.
        seems_padded = type.lstrip('%"').startswith("union") or any(
            self.element(m) == "i8" for m in members if len(set(members)) > 1
        )
        has_gaps = size > sum(each.size for each in layouts) or any(each.is_padded for each in layouts)
        return Layout(size, alignment, has_gaps or seems_padded)

    def some_is_padded(self, size: int) -> bool:
        return any(each.size == size and each.is_padded for each in map(self.layout, self._named))
