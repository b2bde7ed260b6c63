"""What the checker reports."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Kind = Literal[
    "race",
    "out_of_bounds",
    "misaligned",
    "uninitialized",
    "divergent_barrier",
    "bad_mask",
    "deadlock",
    "trap",
    "undefined",
    "width_dependent",
    "other",
]
Position = tuple[int, ...]

FAULTS_KEPT = 256
"""Of one launch, which ends at the next. Several can make one finding."""
TRUNCATED = f"there are more findings: the checker ends a launch once it has faults at more than {FAULTS_KEPT} places"

_HEADINGS = {
    "out_of_bounds": "out-of-bounds access",
    "misaligned": "misaligned access",
    "uninitialized": "uninitialized read",
    "undefined": "undefined behaviour",
    "width_dependent": "width-dependent result",
}


def _spell(position: Position) -> str:
    return f"({','.join(map(str, position))})"


@dataclass(frozen=True)
class Step:
    """What one thread did."""

    action: str
    thread: Position
    block: Position
    line: int | None
    """In `file`, or else in the text that was checked, from 1. None for a thread that has exited.

    In SPIR-V without debug information, it is the number of the instruction.
    """
    text: str
    file: str | None = None
    """Set for a kernel that was loaded from a file."""
    calls: tuple[str, ...] = ()
    """The calls that led there, the innermost first."""
    unit: str = "line"
    """What `line` counts: `line` or `instruction`."""

    def _where(self) -> str:
        if self.line is None:
            return ""
        place = f"{self.file}:{self.line}" if self.file and self.unit == "line" else f"{self.unit} {self.line}"
        return f"  {place}: {self.text}" if self.text else f"  {place}"


@dataclass(frozen=True)
class Allowance:
    """A comment in a kernel, or an entry of an allowance file, that lets a finding pass."""

    kind: Kind
    reason: str
    file: str
    """Where it is written."""
    line: int
    array: str | None = None
    is_comment: bool = True

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: allow {self.kind}{f' on {self.array}' * bool(self.array)}, {self.reason}"


@dataclass(frozen=True)
class Hint:
    """What may help to settle a finding."""

    kind: Literal["same_value", "compare_and_swap", "barrier", "allowance"]
    text: str
    lines: tuple[tuple[str, int], ...] = ()
    """For `barrier`, each file and line before which one goes."""


class Touch(NamedTuple):
    """An access near a race, at the line of one of its steps."""

    step: int
    block: Position
    thread: Position
    first: int
    """The first element that it covers."""
    last: int


@dataclass(frozen=True)
class Finding:
    """One fault of a kernel. Its `str()` shows the threads and their lines."""

    kind: Kind
    kernel: str
    warp_size: int
    """1 where the kernel has no subgroups."""
    steps: tuple[Step, ...]
    """One, or two in the order in which the engine ran them."""
    reason: str
    scope: str | None = None
    """`global`, `shared` or `local`."""
    buffer: str | None = None
    element: int | None = None
    count: int = 1
    """How often it occurred at these lines, in one launch."""
    architecture: str | None = None
    """The first for which `cw.check` found it, such as `sm_80`, if the kernel's code depends on that."""
    allowance: Allowance | None = None
    """What lets it pass."""
    hints: tuple[Hint, ...] = field(default=(), compare=False)
    nearby: tuple[Touch, ...] = field(default=(), compare=False, repr=False)
    """Of a race: what the threads around its two did at its lines, between the same barriers."""

    def __str__(self) -> str:
        heading = _HEADINGS.get(self.kind, self.kind.replace("_", " "))
        if self.buffer is not None:
            name = self.buffer if self.element is None else f"{self.buffer}[{self.element}]"
            heading += f" {'of' if self.kind == 'uninitialized' else 'on'} {self.scope} `{name}`"
        blocks = list(dict.fromkeys(_spell(step.block) for step in self.steps))
        heading += f" in kernel `{self.kernel}`" * bool(self.kernel)
        heading += f", block{'s' * (len(blocks) > 1)} {' and '.join(blocks)}" * bool(blocks)
        heading += f", warp width {self.warp_size}" * (self.warp_size > 1)
        lines = [heading + f", {self.architecture}" * bool(self.architecture)]
        width = max((len(step.action) for step in self.steps), default=0)
        for step in self.steps:
            who = f"thread {_spell(step.thread)}" if step.thread else "some threads"
            who += f" of block {_spell(step.block)}" * (len(blocks) > 1)
            lines.append(f"  {step.action:<{width}} by {who}{step._where()}")
            lines += [f"  {'':<{width}}   {call}" for call in step.calls]
        repeats = f" ({self.count} times at {'these lines' if self.steps[1:] else 'this line'})" * (self.count > 1)
        lines += [f"  {self.reason}{repeats}", *(f"  {hint.text}" for hint in self.hints)]
        if allowed := self.allowance:
            lines.append(f"  allowed at {allowed.file}:{allowed.line}: {allowed.reason}")
        return "\n".join(lines)


def key_of(finding: Finding) -> object:
    """What faults of one kind, on one buffer and at the same lines, have in common."""
    places = sorted((step.line or 0, step.file or "", step.action) for step in finding.steps)
    return finding.kind, finding.kernel, finding.buffer, *places
