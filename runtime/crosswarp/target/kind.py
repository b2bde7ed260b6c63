"""Kinds of target."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from crosswarp.target.capabilities import Capabilities, Capability
from crosswarp.target.language import Language


def _nothing(settings: Mapping[str, object]) -> Mapping[str, Capability]:
    """No lambda, since a target is pickled on its way to the tuner's process."""
    return {}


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
    implied: Callable[[Mapping[str, object]], Mapping[str, Capability]] = _nothing
    """The capabilities that follow from a target's settings, unless it gives them too."""

    def __repr__(self) -> str:
        return self.name
