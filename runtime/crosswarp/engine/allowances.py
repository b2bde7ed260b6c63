"""Read the comments that allow findings, and decide which findings each allowance covers."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import PurePath
from typing import NamedTuple, cast, get_args

from crosswarp.engine.findings import Allowance, Finding, Hint, Kind
from crosswarp.engine.outline import outline
from crosswarp.errors import ArgumentError

KINDS = tuple(kind for kind in get_args(Kind) if kind != "other")
_MARK = re.compile(r"(?://+|/\*+|#)\s*crosswarp(?=\s*:|\s+allow\b)\s*:?\s*", re.IGNORECASE)
_BODY = re.compile(r"allow\s+(\w+)(?:\s+on\s+`?([^,`]+?)`?)?\s*,\s*(\S.*)")
_MEANT = ("allow", "ignore", "disable", "suppress", *KINDS)


class Line(NamedTuple):
    file: str
    number: int
    text: str


@dataclass(frozen=True)
class Rule:
    """An allowance, and what it is about. What is None is left open."""

    allowance: Allowance
    file: str | None = None
    """Of an entry, a pattern for the end of a path."""
    line: int | None = None
    text: str | None = None
    kernel: str | None = None

    def names_file(self, file: str) -> bool:
        if self.allowance.is_comment or self.file is None:
            return self.file in (file, None)
        return any(fnmatchcase(PurePath(file).as_posix(), start + self.file) for start in ("", "*/"))

    def names_kernel(self, name: str, files: Collection[str]) -> bool:
        is_named = self.kernel in (name, None) or fnmatchcase(name, self.kernel or "")
        return is_named and (self.file is None or any(map(self.names_file, files)))

    def names_any(self, lines: Sequence[Line]) -> bool:
        wanted = "".join((self.text or "").split())
        return any(
            self.names_file(each.file) and self.line in (each.number, None) and wanted in "".join(each.text.split())
            for each in lines
        )


def known_kind(word: object, where: str) -> Kind:
    if word not in KINDS:
        close = "".join(f" Did you mean `{each}`?" for each in get_close_matches(str(word), KINDS, 1))
        raise ArgumentError(f"{where}: `{word}` is no kind of finding.{close} The kinds are {', '.join(KINDS)}")
    return cast(Kind, word)


@lru_cache(256)
def comments_in(file: str, text: str) -> tuple[Rule, ...]:
    """One that has a line to itself is about the next line of code."""
    if not _MARK.search(text):
        return ()
    rules, lines = [], [each.strip() for each in text.removeprefix("\ufeff").split("\n")]
    for number, line in enumerate(lines, 1):
        code, *bodies = _MARK.split(line)
        following = (at for at, each in enumerate(lines[number:], number + 1) if each and not _is_comment(each))
        if len(re.findall(r'(?<![\\\'])"', code)) % 2:  # The mark is inside a string.
            continue
        about = number if code or not bodies else next(following, number)
        for body in (each.partition("*/")[0].strip() for each in bodies):
            if allowance := _allowance(body, file, number):
                rules.append(Rule(allowance, file, about))
    return tuple(rules)


def _is_comment(line: str) -> bool:
    return line.startswith("//") or bool(_MARK.match(line))


def _allowance(body: str, file: str, line: int) -> Allowance | None:
    if found := _BODY.fullmatch(body):
        return Allowance(known_kind(found[1], f"{file}:{line}"), found[3], file, line, found[2])
    if body and not get_close_matches(re.split(r"\W", body)[0].lower(), _MEANT, 1, 0.8):
        return None  # Prose that happens to start with our name.
    raise ArgumentError(
        f"{file}:{line}: cannot read the comment `crosswarp: {body}`. Write `crosswarp: allow KIND, REASON` or "
        "`crosswarp: allow KIND on ARRAY, REASON`, such as `// crosswarp: allow race, all store 1`"
    )


def in_functions(rules: Sequence[Rule], texts: Mapping[str, str], lines: Collection[tuple[str, int]]) -> Iterator[Rule]:
    """The comments in the functions that have these lines. The others are for the file's other kernels."""
    files = {rule.allowance.file for rule in rules}
    reached = {(file, outline(file, texts[file]).function_of(line)) for file, line in lines if file in files}
    for rule in rules:
        file = rule.allowance.file
        if (file, outline(file, texts[file]).function_of(rule.line or 0)) in reached:
            yield rule


Sides = Sequence[Sequence[Line]]
"""For each step of a finding, its line and those of the calls that led there."""


def judge(rules: Sequence[Rule], cases: Sequence[tuple[Finding, Sides]]) -> tuple[list[Finding], set[Allowance]]:
    """The findings, each with its allowance if it has one, and all the allowances that cover any.

    One line can have several faults of a kind, of which its author may know only one. So an allowance for a line
    covers one array, and where the line races with itself, only that race.
    """
    findings, used = [finding for finding, _ in cases], set[Allowance]()
    refused: dict[int, Hint] = {}
    # Twice, since what one rule takes may leave another with a single array.
    for rule in 2 * sorted(rules, key=lambda each: not each.allowance.array):
        allowance = rule.allowance
        chosen = [at for at, case in enumerate(cases) if _is_about(rule, *case)]
        where = f"The allowance at {allowance.file}:{allowance.line}"
        if rule.line or rule.text:
            chosen = [at for at in chosen if not _is_taken(findings[at], allowance)]
            own = [at for at in chosen if allowance.kind == "race" and all(map(rule.names_any, cases[at][1]))]
            if own:
                text = f"{where} covers its line's race with itself. This one needs its own, on the other line"
                refused |= {at: Hint("allowance", text) for at in chosen}
                chosen = own
            arrays = {findings[at].buffer for at in chosen if findings[at].allowance in (None, allowance)}
            if len(arrays) > 1:
                text = f"{where} fits more than one array, so it must name one, as in `allow {allowance.kind} on "
                refused |= {at: Hint("allowance", f"{text}{findings[at].buffer or 'ARRAY'}, REASON`") for at in chosen}
                continue
        for at in chosen:
            findings[at] = replace(findings[at], allowance=findings[at].allowance or allowance)
            used.add(allowance)
    for at, hint in refused.items():
        findings[at] = findings[at] if findings[at].allowance else replace(findings[at], hints=(hint,))
    return findings, used


def _is_taken(finding: Finding, allowance: Allowance) -> bool:
    """Whether another allowance names its array, and so leaves this one to the rest of the line."""
    return bool(finding.allowance and finding.allowance.array and not allowance.array)


def _is_about(rule: Rule, finding: Finding, sides: Sides) -> bool:
    allowance = rule.allowance
    if finding.kind != allowance.kind or allowance.array not in (None, finding.buffer):
        return False
    if not finding.steps:  # A result that changes with the width has no line.
        return bool(allowance.array) or not (rule.line or rule.text)
    return not (rule.file or rule.line or rule.text) or any(map(rule.names_any, sides))
