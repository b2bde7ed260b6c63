"""A report as the terminal shows it."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from crosswarp.engine.findings import TRUNCATED
from crosswarp.screening.doubts import Judged
from crosswarp.screening.examination import Verdict
from crosswarp.screening.files import Report
from crosswarp.screening.trial import Trial

_MOST_NAMES = 6
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def shown(text: object) -> str:
    """With paths from the current folder, and nothing that a terminal would obey."""
    here = os.path.join(os.getcwd(), "")
    short = str(text).replace(here, "") if len(here) > 1 else str(text)
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", short)


def counted(count: int, thing: str) -> str:
    return f"{count or 'no'} {thing}{'s' * (count != 1)}"


def some(names: Sequence[str], last: str = "and") -> str:
    if len(names) > _MOST_NAMES + 1:
        names = [*names[:_MOST_NAMES], f"{len(names) - _MOST_NAMES} more"]
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if names[1:] else "".join(names)


def _sizes(sizes: Sequence[int]) -> str:
    return ",".join(map(str, sizes)).removesuffix(",1").removesuffix(",1")


def _in_turn(values: Iterable[object]) -> str:
    spelled = [
        _sizes(each) if isinstance(each, tuple) else "bytes" if isinstance(each, bytes) else str(each)
        for each in values
    ]
    return " | ".join(spelled if len(set(spelled)) > 1 else spelled[:1])


def doubt(judged: Judged) -> str:
    return f"It may come from a guess: {some(judged.causes, 'or')}." if judged.causes else ""


def _launch(verdict: Verdict) -> Iterator[str]:
    guessed, trials, block = verdict.guessed, verdict.trials, _sizes(verdict.block)
    if verdict.block_origin and not guessed.block:
        yield f"block {block}, from {verdict.block_origin}"
    parts = [f"block {block}"] * guessed.block + [f"grid {_in_turn(each.grid for each in trials)}"] * guessed.grid
    alike: dict[str, list[str]] = {}
    for leaf in trials[0].numbers:
        alike.setdefault(_in_turn(each.numbers[leaf] for each in trials), []).append(leaf.name)
    parts += [f"{', '.join(names)} = {values}" for values, names in alike.items()]
    filled = [each.name for each in guessed.leaves if each not in trials[0].numbers and each.matters]
    parts += [f"the content of {', '.join(filled)}"] * bool(filled) + [*guessed.settings]
    if parts:
        yield f"guessed: {'; '.join(parts)}"
    if verdict.unsized:
        yield f"no size given, so no bounds checked: {', '.join(verdict.unsized)}"
    if guessed.variables:
        yield f"taken to be zero, though the host may set: {', '.join(guessed.variables)}"
    result = trials[0].result
    yield from result._omissions
    yield from [TRUNCATED] * any(each.result.truncated for each in trials)
    yield from verdict.notes


def _brief(judged: Judged) -> str:
    heading, places = str(judged.finding).partition(" in kernel")[0], judged.finding.steps
    where = " and ".join(dict.fromkeys(f"{each.file or each.unit}:{each.line}" for each in places if each.line))
    return f"{heading}{' at ' * bool(where)}{where}"


def _which(trial: Trial, verdict: Verdict) -> str:
    return f"guess {verdict.trials.index(trial) + 1}" if trial in verdict.trials else "when guessed again"


def text(report: Report) -> str:
    heading, verdict = f"{report.path}{': ' * bool(report.name)}{report.name}", report.verdict
    if verdict is None:
        return shown("\n  ".join([f"{heading}: not checked", *report.problem.split("\n"), *report.notes]))
    faults = len(verdict.faults)
    possible = f", {len(verdict.judged) - faults} possible" * (len(verdict.judged) > faults)
    outcome = "not checked" if verdict.request else counted(faults, "finding") + possible
    outcome += "".join(f", not compiled by {each.compiler}" for each in report.elsewhere.faults)
    lines = [f"{heading}: {outcome}", *filter(None, [verdict.request]), *_launch(verdict), *report.notes]
    lines += report.elsewhere.lines
    parts = ["\n  ".join(lines)]
    for each in verdict.judged:
        if not each.causes:
            parts.append(str(each.finding))
        elif each.is_steady:
            parts.append(f"possible {each.finding}\n  {doubt(each)}")
    passing = [each for each in verdict.judged if each.causes and not each.is_steady]
    lines = [f"{_brief(each)}, {_which(each.trial, verdict)}. {doubt(each)}" for each in passing]
    parts += ["\n  ".join(["possible, with some of the guesses only:", *lines])] * bool(lines)
    return shown("\n\n".join([*parts, *map(str, verdict.allowed)]))
