"""Turn Oclgrind's log into findings."""

import re
from collections.abc import Sequence
from dataclasses import replace

from crosswarp.checker.explain import fold
from crosswarp.engine.findings import Finding, Kind, Position, Step

_KINDS: tuple[tuple[str, Kind], ...] = (
    ("data race", "race"),
    ("not aligned|unaligned", "misaligned"),
    ("^Invalid (read|write) of|exceeds static array", "out_of_bounds"),
    ("ninitialized", "uninitialized"),
    ("divergence", "divergent_barrier"),
)
_SCOPES = {"global": "global", "constant": "global", "local": "shared", "private": "local"}
_OFFSET_BITS = 48
_ADDRESS = re.compile(r"( at| to| from)? (global|constant|local|private) memory address (0x[0-9a-f]+)")
_STEP = re.compile(
    r"(?:Local\((?P<thread>[\d,]+)\) Group|Work-group: )\((?P<block>[\d,]+)\)\n(?:\t[A-Z].*\n)*?"
    r"\t  (?P<instruction>.*)\n(?:\tAt line (?P<line>\d+) \(column (?P<column>\d+)\).*\n\t  (?P<text>.*))?"
)


def read_log(log: str, arrays: Sequence[tuple[str, int]] = ()) -> list[Finding]:
    """Any text is a finding. `arrays` has the name and element size of each buffer, in the order of allocation."""
    messages = filter(str.strip, re.split(r"\n(?=\n\S)", log))
    return _without_consequences(fold(_finding(message.strip() + "\n", arrays) for message in messages))


def _finding(message: str, arrays: Sequence[tuple[str, int]]) -> Finding:
    heading, kernel = message.partition("\n")[0], re.search(r"Kernel: +(\w+)", message)
    kind: Kind = next((kind for pattern, kind in _KINDS if re.search(pattern, heading)), "other")
    found = list(_STEP.finditer(message))
    detail = re.search(r"\tOnly .*", message)
    said = _ADDRESS.sub("", heading) + (f": {detail[0].strip().lower()}" if detail else "")
    finding = Finding(
        kind,
        kernel[1] if kernel else "",
        1,
        tuple(map(_step, found)),
        f"Oclgrind: {said if found else message.strip()}",
    )
    address = _ADDRESS.search(heading)
    # For an uninitialized value, the address is where it was stored.
    if address is None or not found or kind == "uninitialized":
        return finding
    number, offset = divmod(int(address[3], 16) + 2 ** (_OFFSET_BITS - 1), 2**_OFFSET_BITS)
    offset -= 2 ** (_OFFSET_BITS - 1)
    name: str | None
    if _SCOPES[address[2]] == "global" and 0 < number <= len(arrays):
        name, size = arrays[number - 1]
    else:
        aligned = re.search(r"align (\d+)", found[0]["instruction"])
        name, size = _array_named(found[0]), int(aligned[1]) if aligned else 4
    return finding if name is None else replace(finding, scope=_SCOPES[address[2]], buffer=name, element=offset // size)


def _step(found: re.Match[str]) -> Step:
    words = {"atom": "atomic", "barrier": "barrier", r"\bstore |vstore": "write", r"\bload |vload": "read"}
    action = next((action for word, action in words.items() if re.search(word, found["instruction"])), "use")
    line = int(found["line"]) if found["line"] else None
    return Step(action, _position(found["thread"]), _position(found["block"]), line, (found["text"] or "").strip())


def _position(text: str | None) -> Position:
    return tuple(map(int, text.split(","))) if text else ()


def _array_named(found: re.Match[str]) -> str | None:
    """Oclgrind names no array and strips the indent that its columns count, so only a plain line tells which it is."""
    text = found["text"] or ""
    while (shorter := re.sub(r"\[[^][]*\]", "@", text)) != text:
        text = shorter
    sides = re.split(r"(?<![=!<>])=(?!=)", text, maxsplit=1)
    side = sides[0] if _step(found).action == "write" else text if re.search(r"[-+*/|&^]=", text) else sides[-1]
    names = set(re.findall(r"(\w+)\s*@", side))
    return names.pop() if len(names) == 1 else None


def _without_consequences(findings: list[Finding]) -> list[Finding]:
    """A value that was read in a race, or outside an array, is also uninitialized."""
    faulty = {step.line for each in findings if each.kind in ("race", "out_of_bounds") for step in each.steps}
    return [each for each in findings if each.kind != "uninitialized" or not {s.line for s in each.steps} & faulty]
