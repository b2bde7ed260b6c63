"""Findings as SARIF 2.1.0, which code scanning services read."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from crosswarp.engine.findings import Allowance, Finding
from crosswarp.report.model import write_whole

StrPath = str | os.PathLike[str]
Json = dict[str, Any]

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_ROOT, _UNUSED = "%SRCROOT%", "unused_allowance"
_RULES = {
    "race": "Two threads access the same bytes, and nothing orders the accesses",
    "out_of_bounds": "A thread accesses memory outside an array",
    "misaligned": "A thread accesses an address that its type does not allow",
    "uninitialized": "A thread reads or uses a value that nothing has written",
    "divergent_barrier": "The threads of a block do not all reach the same barrier",
    "bad_mask": "A subgroup operation leaves out a lane that it needs",
    "deadlock": "No thread can go on",
    "trap": "An assertion fails, or a thread traps",
    "undefined": "A thread does what the language leaves undefined",
    "width_dependent": "The result depends on the width of a warp or subgroup",
    "other": "The checker found a fault",
    _UNUSED: "An allowance matched no finding",
}


@dataclass(frozen=True)
class Result:
    finding: Finding
    file: StrPath | None = None
    """The file that was checked, which stands in where the finding has no line."""
    guess: str = ""
    """If it may come from a guessed argument or block, a sentence that says so."""


@dataclass(frozen=True)
class Problem:
    """Why something was not checked."""

    message: str
    file: StrPath | None = None


def write(
    path: StrPath,
    results: Iterable[Result],
    problems: Iterable[Problem] = (),
    unused: Iterable[Allowance] = (),
    root: StrPath | None = None,
) -> None:
    """Paths are relative to `root`, which is the checkout around the working folder unless it is given."""
    here = Path.cwd()
    checkout = next((each for each in (here, *here.parents) if (each / ".git").exists()), here)
    log = _Log(Path(root or checkout).resolve()).whole(results, list(problems), unused)
    write_whole(Path(path), json.dumps(log, indent=1) + "\n")


def _message(text: str) -> Json:
    """In SARIF's plain text, square brackets make a link and braces a placeholder."""
    text = re.sub(r"[\\\[\]]", r"\\\g<0>", text) if re.search(r"\]\(|\\[\[\]]", text) else text
    return {"text": text.replace("{", "{{").replace("}", "}}")}


class _Log:
    def __init__(self, root: Path) -> None:
        self._root = root

    def whole(self, results: Iterable[Result], problems: list[Problem], unused: Iterable[Allowance]) -> Json:
        rules = [
            {
                "id": kind,
                "shortDescription": {"text": text},
                "fullDescription": {"text": f"{text}."},
                "help": {"text": _help(kind)},
                "defaultConfiguration": {"level": "note" if kind == _UNUSED else "error"},
            }
            for kind, text in _RULES.items()
        ]
        notes = [
            {"level": "error", "message": _message(each.message), "locations": self._locations(each.file)}
            for each in problems
        ]
        run = {
            "tool": {"driver": {"name": "crosswarp", "version": version("crosswarp"), "rules": rules}},
            "originalUriBaseIds": {_ROOT: {"uri": self._root.as_uri().removesuffix("/") + "/"}},
            "invocations": [{"executionSuccessful": not problems, "toolExecutionNotifications": notes}],
            "results": [*map(self._result, results), *map(self._unused, unused)],
        }
        return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}

    def _result(self, result: Result) -> Json:
        finding = result.finding
        places = list(self._steps(finding))
        barriers = (line for hint in finding.hints for line in hint.lines)
        related = places + [self._location(*each) | {"message": {"text": "A barrier goes here"}} for each in barriers]
        # It must survive lines that move, so it has their text and not their numbers.
        identity = [finding.kind, finding.kernel, finding.buffer, sorted((s.action, s.text) for s in finding.steps)]
        text = "\n".join(filter(None, (str(finding), result.guess))).replace(f"{self._root}{os.sep}", "")
        made = _of_rule(finding.kind, "warning" if result.guess else "error", text) | {
            # GitHub shows only the first location, and refuses a result without one.
            "locations": places[-1:] or self._locations(result.file),
            "relatedLocations": [{"id": number, **each} for number, each in enumerate(related, 1)],
            "partialFingerprints": {"crosswarp/v1": hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]},
            "suppressions": [self._suppression(finding.allowance)] if finding.allowance else [],
            "occurrenceCount": finding.count,
            "properties": {"kernel": finding.kernel, "warpSize": finding.warp_size, "mayBeGuess": bool(result.guess)},
        }
        # Some services pass over suppressions, and must not take an allowed finding for an error.
        return made | {"level": "note"} if finding.allowance else made

    def _steps(self, finding: Finding) -> Iterator[Json]:
        for step in finding.steps:
            if step.file and step.line and step.unit == "line":
                who = f"thread {step.thread} of block {step.block}" if step.thread else "some threads"
                yield self._location(step.file, step.line) | {"message": _message(f"{step.action} by {who}")}

    def _suppression(self, allowance: Allowance) -> Json:
        return {
            "kind": "inSource" if allowance.is_comment else "external",
            "status": "accepted",
            "justification": allowance.reason,
            "location": self._location(allowance.file, allowance.line),
        }

    def _unused(self, allowance: Allowance) -> Json:
        text = f"This allowance matched no finding: allow {allowance.kind}, {allowance.reason}"
        where = self._location(allowance.file, allowance.line)
        return _of_rule(_UNUSED, "note", text) | {"locations": [where], "suppressions": []}

    def _locations(self, file: StrPath | None) -> list[Json]:
        return [self._location(file, 1)] if file else []

    def _location(self, file: StrPath, line: int) -> Json:
        path = Path(file).resolve()
        artifact = {"uri": path.as_uri()}
        if path.is_relative_to(self._root):
            artifact = {"uri": quote(os.fsencode(path.relative_to(self._root).as_posix())), "uriBaseId": _ROOT}
        return {"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line}}}


def _of_rule(kind: str, level: str, text: str) -> Json:
    return {"ruleId": kind, "ruleIndex": list(_RULES).index(kind), "level": level, "message": _message(text)}


def _help(kind: str) -> str:
    if kind == _UNUSED:
        return "Remove it, or check the kernel with the inputs that need it."
    return f"If it is meant, add `// crosswarp: allow {kind}, REASON` to the line."
