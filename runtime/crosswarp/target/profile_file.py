"""Read the JSON of a profile, so that every complaint names its key."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from crosswarp.errors import ArgumentError


@dataclass(frozen=True)
class Node:
    """A value, and where it stands."""

    value: Any
    file: Path
    key: str = ""

    def wrong(self, complaint: str) -> ArgumentError:
        return ArgumentError(f"profile {self.file}: {f'`{self.key}`' if self.key else 'the file'} {complaint}")

    def expected(self, what: str) -> ArgumentError:
        shown = json.dumps(self.value)
        return self.wrong(f"must be {what}, not {shown if len(shown) <= 60 else shown[:57] + '...'}")

    def _child(self, name: str, value: object) -> Node:
        return replace(self, value=value, key=f"{self.key}.{name}" if self.key else name)

    def members(self, known: Collection[str] = ()) -> dict[str, Node]:
        """Tools write many keys that we have no use for, so only one that looks like a slip for `known` is refused.

        A null, which vulkan.gpuinfo.org writes for a value that it has no name for, counts as left out.
        """
        if not isinstance(self.value, dict):
            raise self.expected("an object")
        for name in self.value:
            if name not in known and (meant := _slip_for(name, known)):
                raise self._child(name, None).wrong(f"is not known; did you mean `{meant}`?")
        return {name: self._child(name, value) for name, value in self.value.items() if value is not None}

    def __getitem__(self, name: str) -> Node:
        if name not in (members := self.members()):
            raise self._child(name, None).wrong("is missing")
        return members[name]

    def get(self, name: str, default: object) -> Node:
        return self.members().get(name) or self._child(name, default)

    def __iter__(self) -> Iterator[Node]:
        if not isinstance(self.value, list):
            raise self.expected("a list")
        return (replace(self, value=value, key=f"{self.key}[{i}]") for i, value in enumerate(self.value))

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.expected("a string")
        return self.value

    def truth(self) -> bool:
        if not isinstance(self.value, int) or self.value not in (0, 1):
            raise self.expected("true or false")
        return bool(self.value)

    def number(self, least: int = 0) -> int:
        """Some tools write 64-bit numbers as strings."""
        value = self.value
        if isinstance(value, str) and re.fullmatch(r"0x[0-9a-fA-F]{1,16}|0|[1-9][0-9]{0,19}", value):
            value = int(value, 0)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if type(value) is not int or value < least:
            raise self.expected(f"a whole number of at least {least}")
        return min(value, 2**62)

    def width(self) -> int:
        if (width := self.number(1)).bit_count() != 1 or width > 128:
            raise self.expected("a power of two up to 128")
        return width

    def axes(self) -> tuple[int, ...]:
        if not isinstance(self.value, list) or len(self.value) < 3:
            raise self.expected("a list of three numbers")
        return tuple(each.number(1) for each in self)[:3]

    def choose(self, names: Sequence[str], wanted: str, what: str) -> int:
        """The position of the one that follows `#` in the file's name, where a file can hold several."""
        if not names:
            raise self.wrong(f"holds no {what}")
        if wanted in names or (not wanted and len(names) == 1):
            return names.index(wanted) if wanted else 0
        if wanted.isdecimal() and int(wanted) < len(names):
            return int(wanted)
        listed = ", ".join(f"{i} ({name})" for i, name in enumerate(names))
        problem = f"has no {what} `{wanted}`" if wanted else f"holds more than one {what}"
        raise self.wrong(f"{problem}; put `#` and a name or a number after the file's name: {listed}")


def _slip_for(name: str, known: Collection[str]) -> str | None:
    """One letter more, fewer or different, or another case. Names that differ in their digits are a family."""
    digits = re.findall(r"\d+", name)
    near = {each.lower(): each for each in known if abs(len(each) - len(name)) <= 1}
    for found in difflib.get_close_matches(name.lower(), near, 1, 1 - 1.01 / max(len(name), 2)):
        if re.findall(r"\d+", found) == digits:
            return near[found]
    return None


def read(path: Path) -> Node:
    """`json` tells UTF-8 from the UTF-16 that PowerShell's `>` writes, and passes over a byte order mark."""
    try:
        return Node(json.loads(path.read_bytes(), strict=False), path)
    except OSError as error:
        raise ArgumentError(f"cannot read the profile {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ArgumentError(f"profile {path} is not JSON: {error}") from None
