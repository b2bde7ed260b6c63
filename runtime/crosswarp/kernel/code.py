"""The result of emitting one kernel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Linkage:
    """How to call a kernel that no emitter printed, and whose TIR has only its parameters. It is plain JSON."""

    symbol: str
    entry: str = ""
    """As the source spells it, such as `reduce<float, 256>`."""
    order: Sequence[int] = ()
    """For each parameter, its place among the buffers, then the scalars, then the sizes of shared memory."""
    shared_bytes: Sequence[int] = ()
    """CUDA's dynamic shared memory, or one size for each of OpenCL's `__local` parameters."""
    bindings: Sequence[int] = ()
    """In Vulkan, of each buffer, and last of the scalars if they are a uniform block."""
    offsets: Sequence[int] = ()
    """In Vulkan, of each scalar in its block."""
    files: Mapping[str, str] = field(default_factory=dict)
    """The text of each file that the source's `#line` directives name."""


@dataclass(frozen=True)
class Code:
    """What an emitter gives for one kernel."""

    source: str
    """For people, and for drivers that compile text."""
    binary: bytes | None = None
    """SPIR-V words, or what `BuildOptions.compile` made of the source."""
    linkage: Linkage | None = None
