"""The checker's findings and allowances, as a report keeps them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from crosswarp.engine.findings import Finding


@dataclass
class ShownStep:
    action: str
    thread: list[int]
    block: list[int]
    file: str | None
    line: int | None
    text: str
    unit: str = "line"
    calls: list[str] = field(default_factory=list)


@dataclass
class ShownTouch:
    """An access near a race, at the line of one of its steps, to the elements from `first` to `last`."""

    step: int
    block: list[int]
    thread: list[int]
    first: int
    last: int


@dataclass
class ShownFinding:
    kind: str
    kernel: str
    heading: str
    reason: str
    steps: list[ShownStep] = field(default_factory=list)
    buffer: str | None = None
    element: int | None = None
    count: int = 1
    hints: list[str] = field(default_factory=list)
    nearby: list[ShownTouch] = field(default_factory=list)
    allowed: str | None = None
    """The allowance that covers it."""
    tests: list[str] = field(default_factory=list)


def shown(finding: Finding, test: str) -> ShownFinding:
    steps = [
        ShownStep(s.action, [*s.thread], [*s.block], s.file, s.line, s.text, s.unit, [*s.calls]) for s in finding.steps
    ]
    return ShownFinding(
        *(finding.kind, finding.kernel, str(finding).partition("\n")[0], finding.reason, steps),
        *(finding.buffer, finding.element, finding.count),
        hints=[hint.text for hint in finding.hints],
        nearby=[ShownTouch(t.step, [*t.block], [*t.thread], t.first, t.last) for t in finding.nearby],
        allowed=str(finding.allowance) if finding.allowance else None,
        tests=[test],
    )


def joined(findings: Iterable[ShownFinding]) -> list[ShownFinding]:
    """One for each fault, with all the tests that had it. Those that are allowed come last."""
    groups: dict[str, list[ShownFinding]] = {}
    for each in sorted(findings, key=lambda each: each.tests):
        places = sorted((step.file or "", step.line or 0, step.action, step.text) for step in each.steps)
        groups.setdefault(repr((each.allowed or "", each.kernel, places, each.kind, each.buffer)), []).append(each)
    return [
        replace(group[0], tests=sorted({test for each in group for test in each.tests}))
        for _, group in sorted(groups.items(), key=lambda item: (bool(item[1][0].allowed), item[0]))
    ]


def joined_uses(*uses: dict[str, bool]) -> dict[str, bool]:
    """An allowance has matched if it did so anywhere."""
    return {name: any(each.get(name) for each in uses) for name in sorted({name for each in uses for name in each})}
