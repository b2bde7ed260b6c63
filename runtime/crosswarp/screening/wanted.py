"""What the user says of a launch, on the command line or in pyproject.toml. All that is left out is guessed."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from crosswarp.errors import ArgumentError
from crosswarp.frontends.whole_numbers import evaluate

_MOST_SIZE = 2**31 - 1


@dataclass(frozen=True)
class Sweep:
    name: str
    first: int
    last: int

    @classmethod
    def parse(cls, text: str) -> "Sweep":
        found = re.fullmatch(r"\s*([^\W\d][\w.]*)\s*=\s*(\d{1,10})\s*\.\.\s*(\d{1,10})\s*", text)
        if not found or not int(found[2]) <= int(found[3]) <= _MOST_SIZE:
            raise ArgumentError(f"a sweep is a name and a range that goes up, such as n=1..300, not {text!r}")
        return cls(found[1], int(found[2]), int(found[3]))


@dataclass(frozen=True)
class Wanted:
    """Sizes and arguments are still text, since they may be expressions of each other."""

    entry: str | None = None
    grid: str | None = None
    block: str | None = None
    shared_bytes: str | None = None
    warp_size: int | None = None
    sweep: Sweep | None = None
    args: Mapping[str, str] = field(default_factory=dict)
    constants: Mapping[str, str] = field(default_factory=dict)
    defines: Mapping[str, str] = field(default_factory=dict)
    include_dirs: tuple[Path, ...] = ()

    def over(self, other: "Wanted") -> "Wanted":
        """With what only `other` says."""
        made = {each.name: getattr(other, each.name) for each in fields(self) if getattr(self, each.name) is None}
        if self.sweep is None and other.sweep and other.sweep.name in self.args:
            made["sweep"] = None
        for name in ("args", "constants", "defines"):
            made[name] = {**getattr(other, name), **getattr(self, name)}
        return replace(self, **made, include_dirs=tuple(dict.fromkeys((*self.include_dirs, *other.include_dirs))))

    def numbers(self, text: str, busy: tuple[str, ...] = ()) -> tuple[int, ...]:
        """Those of an expression, whose names are arguments and macros that were given."""

        def meaning(name: str) -> int:
            given = self.args.get(name, self.defines.get(name))
            if given is None or name in busy:
                why = "which is given by itself" if given else f"which has no value; give --arg {name}=..."
                raise ArgumentError(f"{text!r} needs `{name}`, {why}")
            if len(found := self.numbers(given, (*busy, name))) != 1:
                raise ArgumentError(f"{text!r} needs `{name}` to be one number, not {given!r}")
            return found[0]

        return evaluate(text, meaning)

    @property
    def names_used(self) -> set[str]:
        """In its expressions."""
        texts = (self.grid, self.block, self.shared_bytes, *self.args.values(), *self.constants.values())
        return {name for text in texts for name in re.findall(r"[^\W\d][\w.]*", text or "")}


def assignments(option: str, texts: Iterable[str], default: str | None = None) -> dict[str, str]:
    """From NAME=VALUE."""
    made = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not name.strip() or (default is None and not value.strip()):
            raise ArgumentError(f"{option} takes NAME=VALUE, not {text!r}")
        made[name.strip()] = value.strip() if equals else default or ""
    return made
