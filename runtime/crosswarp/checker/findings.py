"""What the checker reports."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "race", "out_of_bounds", "misaligned", "uninitialized", "divergent_barrier", "bad_mask", "deadlock", "trap", "other"
]
Position = tuple[int, ...]

FAULTS_KEPT = 256
"""Of one launch, which ends at the next. Several can make one finding."""
TRUNCATED = f"there are more findings: the checker ends a launch once it has faults at more than {FAULTS_KEPT} places"

_HEADINGS = {
    "out_of_bounds": "out-of-bounds access",
    "misaligned": "misaligned access",
    "uninitialized": "uninitialized read",
}


def _spell(position: Position) -> str:
    return f"({','.join(map(str, position))})"


@dataclass(frozen=True)
class Step:
    """What one thread did."""

    action: str
    thread: Position
    """Empty where Oclgrind does not say."""
    block: Position
    line: int | None
    """In `file`, or else in the CUDA text that was checked, from 1. None for a thread that has exited."""
    text: str
    file: str | None = None
    """Set for a kernel that was loaded from a file."""


@dataclass(frozen=True)
class Finding:
    """One fault of a kernel. Its `str()` shows the threads and their lines."""

    kind: Kind
    kernel: str
    warp_size: int
    """1 for a finding of Oclgrind's."""
    steps: tuple[Step, ...]
    """One, or two in the order in which the emulator ran them."""
    reason: str
    scope: str | None = None
    """`global`, `shared` or `local`."""
    buffer: str | None = None
    element: int | None = None
    count: int = 1
    """How often it occurred at these lines, in one launch."""

    def __str__(self) -> str:
        heading = _HEADINGS.get(self.kind, self.kind.replace("_", " "))
        if self.buffer is not None:
            heading += f" {'of' if self.kind == 'uninitialized' else 'on'} {self.scope} `{self.buffer}[{self.element}]`"
        blocks = list(dict.fromkeys(_spell(step.block) for step in self.steps))
        heading += f" in kernel `{self.kernel}`" * bool(self.kernel)
        heading += f", block{'s' * (len(blocks) > 1)} {' and '.join(blocks)}" * bool(blocks)
        lines = [heading + f", warp width {self.warp_size}" * (self.warp_size > 1)]
        width = max((len(step.action) for step in self.steps), default=0)
        for step in self.steps:
            who = f"thread {_spell(step.thread)}" if step.thread else "some threads"
            who += f" of block {_spell(step.block)}" * (len(blocks) > 1)
            where = (
                "" if step.line is None else f"  {step.file + ':' if step.file else 'line '}{step.line}: {step.text}"
            )
            lines.append(f"  {step.action:<{width}} by {who}{where}")
        repeats = f" ({self.count} times at {'these lines' if self.steps[1:] else 'this line'})" * (self.count > 1)
        return "\n".join([*lines, f"  {self.reason}{repeats}"])
