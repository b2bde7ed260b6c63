"""Turn the engine's faults, which are addresses and numbers, into findings with names and lines."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from crosswarp.checker.engine import Action, Cause, Event, Fault, Space
from crosswarp.checker.program import Program
from crosswarp.checker.toolchain import source_lines
from crosswarp.engine.findings import Finding, Kind, Position, Step

_CAUSES: dict[Cause, tuple[Kind, str]] = {
    Cause.RACE: ("race", "no barrier orders them"),
    Cause.RACE_ACROSS_UNFENCED_BARRIER: ("race", "the barrier between them does not order global memory"),
    Cause.OUT_OF_BOUNDS: ("out_of_bounds", "the address is in none of the kernel's buffers"),
    Cause.BAD_SUBSCRIPT: ("out_of_bounds", "the subscript is {fault.offset}"),
    Cause.MISALIGNED: ("misaligned", "its type must start at a multiple of {fault.size} bytes"),
    Cause.UNINITIALIZED: ("uninitialized", "nothing has written it"),
    Cause.DIVERGENT_BARRIER: ("divergent_barrier", "all threads must reach the same barrier"),
    Cause.CALLER_NOT_IN_MASK: ("bad_mask", "the mask {fault.first.mask:#x} leaves out the lane that passes it"),
    Cause.SOURCE_NOT_IN_MASK: (
        "bad_mask",
        "it reads lane {fault.offset}, which takes no part (mask {fault.first.mask:#x})",
    ),
    Cause.MASKS_DIFFER: ("bad_mask", "their masks differ: {fault.first.mask:#x} and {fault.second.mask:#x}"),
    Cause.STUCK: ("deadlock", "the two never meet, so the launch cannot end"),
    Cause.ENDLESS_POLLING: (
        "deadlock",
        "it spins on memory that no running thread changes; blocks need not run together",
    ),
    Cause.TRAP: ("trap", "an assertion failed, or the kernel called __trap"),
}
_ACTIONS = {Action.NONE: "access", Action.WARP_SYNC: "warp barrier", Action.GRID_SYNC: "grid barrier"}


@dataclass(frozen=True)
class Array:
    name: str
    nbytes: int


@dataclass(frozen=True)
class Scene:
    """The launch in which the faults occurred."""

    program: Program
    library: Path
    grid: Sequence[int]
    block: Sequence[int]
    globals: Sequence[Array]
    shareds: Sequence[Array]
    variables: int = 0
    """How many of the globals, at their end, are `__device__` variables."""


def explain(faults: Sequence[Fault], scene: Scene) -> list[Finding]:
    lines = source_lines(scene.library, {event.site for fault in faults for event in (fault.first, fault.second)})
    text = ["", *scene.program.source.split("\n")]

    def step(event: Event) -> Step:
        action = Action(event.action)
        line = lines.get(event.site)
        thread, block = _position(event.thread, scene.block), _position(event.block, scene.grid)
        return Step(_ACTIONS.get(action, action.name.lower()), thread, block, line, text[line or 0].strip())

    findings = []
    for fault in faults:
        kind, reason = _CAUSES[Cause(fault.cause)]
        steps = (step(fault.first), step(fault.second)) if fault.second.action else (step(fault.first),)
        program = scene.program
        finding = Finding(kind, program.name, program.warp_size, steps, reason.format(fault=fault), count=fault.count)
        if fault.cause == Cause.BAD_SUBSCRIPT:
            finding = _with_subscript(finding, fault, text[steps[0].line or 0], scene)
        elif fault.space != Space.NOWHERE:
            finding = _with_array(finding, fault, scene)
        findings.append(finding)
    listing, findings = scene.program.listing, _without_consequences(fold(findings))
    return findings if listing is None else list(map(listing.place, findings))


def _position(flat: int, extents: Sequence[int]) -> Position:
    return flat % extents[0], flat // extents[0] % extents[1], flat // (extents[0] * extents[1])


def _with_array(finding: Finding, fault: Fault, scene: Scene) -> Finding:
    space = Space(fault.space)
    if space is Space.LOCAL:
        array = Array(fault.text.decode(), fault.buffer)
    else:
        array = (scene.globals if space is Space.GLOBAL else scene.shareds)[fault.buffer]
    element = scene.program.element_bytes.get(array.name) or fault.element or fault.size
    offset, reason = fault.offset, finding.reason
    if finding.kind == "out_of_bounds":
        reason = f"`{array.name}` has {array.nbytes // element} elements"
        if 0 <= offset < array.nbytes:  # A wide access that starts inside.
            offset = array.nbytes
    return replace(finding, scope=space.name.lower(), buffer=array.name, element=offset // element, reason=reason)


def _with_subscript(finding: Finding, fault: Fault, line: str, scene: Scene) -> Finding:
    """The compiler gives the array's type and the column of the closing bracket, but not the array's name."""
    before = line.encode()[: fault.buffer].decode(errors="ignore")
    while (shorter := re.sub(r"\[[^][]*\]", "", before)) != before:
        before = shorter
    name, extent = re.search(r"(\w+)\s*$", before), re.search(r"\[(\d+)\]", fault.text.decode())
    if name is None or extent is None:
        return finding
    scopes = {"shared": scene.shareds, "global": scene.globals[len(scene.globals) - scene.variables :]}
    scope = next((each for each, arrays in scopes.items() if any(array.name == name[1] for array in arrays)), "local")
    along = " along this axis" * (fault.text.count(b"[") > 1 or line.count("][") > 0)
    reason = f"`{name[1]}` has {extent[1]} elements{along}"
    return replace(finding, scope=scope, buffer=name[1], element=fault.offset, reason=reason)


def fold(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each kind of fault on one buffer at the same lines."""
    folded: dict[object, Finding] = {}
    for finding in findings:
        places = sorted((step.line or 0, step.action) for step in finding.steps)
        key = (finding.kind, finding.kernel, finding.buffer, *places)
        first = folded.get(key)
        folded[key] = finding if first is None else replace(first, count=first.count + finding.count)
    return list(folded.values())


def _without_consequences(findings: list[Finding]) -> list[Finding]:
    """A read that races with the first write is uninitialized only by the order in which the threads ran."""
    racing = {
        (each.buffer, step.line)
        for each in findings
        if each.kind == "race"
        for step in each.steps
        if step.action == "read"
    }
    return [
        each for each in findings if each.kind != "uninitialized" or (each.buffer, each.steps[0].line) not in racing
    ]
