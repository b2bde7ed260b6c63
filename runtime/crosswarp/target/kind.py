"""Kinds of target."""

from dataclasses import dataclass

from crosswarp.target.capabilities import Capabilities
from crosswarp.target.language import Language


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
