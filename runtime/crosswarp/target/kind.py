"""Kinds of target, and the entry point through which back ends register them."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from crosswarp.errors import ArgumentError
from crosswarp.target.capabilities import Capabilities
from crosswarp.target.language import Language

ENTRY_POINT = "crosswarp.backends"
FOREIGN_KINDS = ("hexagon", "metal", "nvptx", "rocm", "webgpu")
"""Programs and tests written for TVM list these beside the kinds that we have."""


@dataclass(frozen=True, eq=False)
class TargetKind:
    """What the first word of a target string names."""

    name: str
    keys: tuple[str, ...]
    """Under which operators look for implementations, the most specific first."""
    capabilities: Capabilities
    """Assumed where the target names no device."""
    language: Language
    aliases: tuple[str, ...] = ()
    scopes: tuple[str, ...] = ()
    """Its own kinds of memory. Each block has its own copy, and even a stage at the root may live in one."""
    instructions: tuple[str, ...] = ()
    """The names of the `Instruction` statements that it takes."""

    def __repr__(self) -> str:
        return self.name


added: list[Any] = []
"""The back ends that this process registered without an entry point."""


def registered() -> tuple[Any, ...]:
    """Every back end, the installed ones by the name of their entry point. Each has a `kind`."""
    return *_installed()[0], *added


@cache
def _installed() -> tuple[tuple[Any, ...], tuple[str, ...]]:
    """The back ends, and a complaint about each that cannot be loaded: that must not take the others with it."""
    from importlib.metadata import entry_points

    loaded, complaints = [], []
    for name, point in sorted({point.name: point for point in entry_points(group=ENTRY_POINT)}.items()):
        try:
            loaded.append(point.load())
        except Exception as error:
            complaints.append(f"the back end `{name}` cannot be loaded: {error!r}")
    return tuple(loaded), tuple(complaints)


def kinds() -> list[TargetKind]:
    return list(dict.fromkeys(backend.kind for backend in registered()))


def find_kind(name: str) -> TargetKind:
    for kind in kinds():
        if name.lower() in (kind.name, *kind.aliases):
            return kind
    known = f"unknown target {name!r}; the known targets are {', '.join(kind.name for kind in kinds())}"
    raise ArgumentError("; ".join([known, *_installed()[1]]))
