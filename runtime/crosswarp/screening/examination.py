"""The verdict on one kernel, from a trial of each guess."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from crosswarp.engine.coverage import covering
from crosswarp.engine.errors import LimitExceeded
from crosswarp.engine.findings import Finding
from crosswarp.errors import ArgumentError
from crosswarp.screening.doubts import Guessed, Judged, identity, joined, judge
from crosswarp.screening.fitting import fitting_block, pinned_numbers
from crosswarp.screening.guesses import GUESSES, STEPS, Guess
from crosswarp.screening.leaves import Leaf
from crosswarp.screening.setting import Setting
from crosswarp.screening.trial import Effort, Trial

_SHRINK, _PATIENCE = 8, 20


@dataclass(frozen=True)
class Verdict:
    setting: Setting
    block: tuple[int, ...]
    block_origin: str
    """Empty unless the kernel's file tells it."""
    guessed: Guessed
    unsized: list[str]
    trials: list[Trial]
    judged: list[Judged]
    notes: list[str]
    request: str = ""
    """What it needs before its verdict means anything."""

    @property
    def faults(self) -> list[Judged]:
        return [each for each in self.judged if not each.causes]

    @property
    def allowed(self) -> list[Finding]:
        findings = (each for trial in reversed(self.trials) for each in trial.result.allowed)
        return list({identity(each): each for each in findings}.values())


def examine(setting: Setting) -> Verdict:
    own = setting.own_block
    block, origin = (own.size, own.origin) if own else (fitting_block(setting), "")
    first = _Trials(setting, block, {})
    trials, judged = first.made, judge(first.made, setting.guessed, setting.influence)
    notes = []
    run = {line for each in trials for line, has_run in each.lines.items() if has_run}
    if trials[0].guess is GUESSES[0] and (pinned := pinned_numbers(setting, block, trials)):
        more = _Trials(setting, block, pinned).made
        judged = joined(judged, judge(more, setting.guessed, setting.influence))
        run |= {line for each in more for line, has_run in each.lines.items() if has_run}
        again = ", ".join(f"{leaf.name} = {value}" for leaf, value in pinned.items())
        notes.append(f"guessed again, with {again}")
    judged = _with_hints(setting, block, judged)
    notes += [f"{first.lost} of the guesses took too long, and were left out"] * (first.lost > 0)
    if overrun := [name for name in setting.unsized if all(name in each.overrun for each in trials)]:
        notes.append(f"every guess went outside what stands in for {', '.join(overrun)}, where races are not seen")
    if own and own.others:
        others = " | ".join(",".join(map(str, each)) for each in own.others)
        notes.append(f"not tried: the file also launches it with the block {others}; give that with --block")
    notes += ["checked at warp width 32 alone, since a constant names the width"] * setting.is_told_width
    if 2 * len(run) < (lines := len(trials[0].lines)):
        notes.append(f"only {len(run)} of its {lines} lines were run, so give the arguments that lead to the others")
    made = Verdict(setting, block, origin, setting.guessed, setting.unsized, trials, judged, notes)
    null = next((each for each in judged if each.is_steady and each.finding.reason == "the pointer is null"), None)
    if null and not made.faults:
        causes = " or ".join(each for each in null.causes if each.startswith("what")) or "a guess"
        return replace(made, request=f"it follows a pointer that no guess can supply, from {causes}")
    return made


def _with_hints(setting: Setting, block: tuple[int, ...], judged: list[Judged]) -> list[Judged]:
    """Hints take some more runs, which only a race that is sure is worth."""
    races = [each for each in judged if not each.causes and each.finding.kind == "race"]
    advised: dict[tuple[Trial, object], Finding] = {}
    for trial in dict.fromkeys(each.trial for each in races):
        with covering(False):
            again = setting.trial(trial.guess, block, trial.numbers, replace(trial.effort, advises=True))
        advised |= {(trial, identity(each)): each for each in again.result.findings}
    return [replace(each, finding=advised.get((each.trial, identity(each.finding)), each.finding)) for each in judged]


class _Trials:
    def __init__(self, setting: Setting, block: tuple[int, ...], pinned: Mapping[Leaf, int]) -> None:
        self._setting, self._block, self._pinned, self._shrink = setting, block, pinned, 1
        self._open = [each for each in setting.guessed.leaves if each.matters and not each.parameter.dtype.is_float]
        """Those that can make a loop as good as endless."""
        guesses = list(self._distinct())
        self.made = list(filter(None, map(self._attempt, guesses))) or [self._last_attempt()]
        self.lost = len(guesses) - len(self.made)

    def _distinct(self) -> Iterator[Guess]:
        """Those that can make the kernel do something else."""
        seen, leaves = set(), self._setting.guessed.leaves
        for guess in GUESSES:
            numbers = self._setting.numbers(guess, self._block)
            values = (numbers.get(each, guess.integers) for each in leaves if each.matters)
            if (key := (self._setting.grid(guess, self._block), *values)) not in seen:
                seen.add(key)
                yield guess

    def _run(self, guess: Guess, shrink: int, steps: int | None) -> Trial:
        numbers = {**self._setting.numbers(guess, self._block, shrink), **self._pinned}
        return self._setting.trial(guess, self._block, numbers, Effort(steps))

    def _attempt(self, guess: Guess) -> Trial | None:
        if not self._open:
            return self._run(guess, 1, None)
        for shrink in (self._shrink, self._shrink * _SHRINK):
            with suppress(LimitExceeded):
                made, self._shrink = self._run(guess, shrink, STEPS), shrink
                return made
        return None

    def _last_attempt(self) -> Trial:
        try:
            return replace(self._run(GUESSES[0], _SHRINK, STEPS * _PATIENCE), is_alone=True)
        except LimitExceeded as error:
            names = ", ".join(f"`{each.name}`" for each in self._open)
            cause = f" ({error})" if "too much memory" in str(error) else ""
            raise ArgumentError(f"it does not end with guessed values{cause}; give {names} with --arg") from None
