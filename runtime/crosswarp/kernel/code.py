"""The result of emitting one kernel."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Code:
    """What an emitter gives for one kernel."""

    source: str
    """For people, and for drivers that compile text."""
    binary: bytes | None = None
    """SPIR-V words, or what `BuildOptions.compile` made of the source."""
