"""Decide whether a finding is the kernel's fault, or may come from a guess.

There are two sources of evidence. The kernel's code tells which guesses can reach the addresses and the conditions at
the finding's lines, and the trials tell whether it stays when the guesses change.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

from crosswarp.engine.findings import Finding
from crosswarp.engine.influence import Influence
from crosswarp.screening.leaves import Leaf
from crosswarp.screening.trial import Trial

BLOCK, GRID, WIDTH = "the block", "the grid", "the warp width"
_USUAL_WIDTHS = (1, 32)


@dataclass(frozen=True)
class Guessed:
    leaves: Sequence[Leaf]
    variables: Mapping[str, int]
    """The module's that the host may set, with their masks."""
    block: bool
    grid: bool
    width: bool
    settings: Sequence[str]
    """What was fixed at a guess before the kernel was compiled, such as a specialization constant."""


@dataclass(frozen=True)
class Judged:
    finding: Finding
    causes: tuple[str, ...]
    """The guesses that it may come from. With none, it is the kernel's fault."""
    trial: Trial
    """The first in which it showed."""
    is_steady: bool
    """Whether it showed in all."""


def identity(finding: Finding) -> object:
    return finding.kind, finding.buffer, *sorted((each.file or "", each.line or 0) for each in finding.steps)


def judge(trials: Sequence[Trial], guessed: Guessed, influence: Influence) -> list[Judged]:
    seen: dict[object, list[tuple[Trial, Finding]]] = {}
    for trial in trials:
        for finding in trial.result.findings:
            seen.setdefault(identity(finding), []).append((trial, finding))
    made = []
    for cases in seen.values():
        case = _Case(cases, trials, guessed, influence)
        # Within one block, a race owes nothing to the grid.
        trial, finding = min(cases, key=lambda each: _crosses_blocks(each[1]))
        made.append(Judged(finding, tuple(dict.fromkeys(case.causes(finding))), trial, case.is_steady))
    return sorted(made, key=_weakness)


def joined(*series: Sequence[Judged]) -> list[Judged]:
    """From several series of trials. A finding keeps its strongest case."""
    found: dict[object, list[Judged]] = {}
    for each in (each for one in series for each in one):
        found.setdefault(identity(each.finding), []).append(each)
    steady = {key: len(cases) == len(series) and all(e.is_steady for e in cases) for key, cases in found.items()}
    return sorted(
        (replace(min(cases, key=_weakness), is_steady=steady[key]) for key, cases in found.items()), key=_weakness
    )


def _weakness(judged: Judged) -> tuple[bool, bool]:
    return bool(judged.causes), not judged.is_steady


def _crosses_blocks(finding: Finding) -> bool:
    return len({step.block for step in finding.steps}) > 1


def _union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)


class _Case:
    def __init__(
        self, cases: Sequence[tuple[Trial, Finding]], trials: Sequence[Trial], guessed: Guessed, influence: Influence
    ) -> None:
        self._trials, self._guessed, self._influence = trials, guessed, influence
        self._showing = list(dict.fromkeys(trial for trial, _ in cases))
        self._is_alone = trials[0].is_alone
        self.is_steady = len(self._showing) == len(trials)

    def _leaves(self, mask: int) -> list[Leaf]:
        return [each for each in self._guessed.leaves if each.mask & mask]

    def _names(self, mask: int, with_reals: bool = True) -> Iterator[str]:
        for each in self._leaves(mask):
            if with_reals or not each.parameter.dtype.is_float:
                yield f"what `{each.name}` holds" if each.use == "array" else f"`{each.name}`"
        yield from (f"what `{name}` holds" for name, own in self._guessed.variables.items() if own & mask)

    def causes(self, finding: Finding) -> Iterator[str]:
        guessed, influence = self._guessed, self._influence
        lines = [(step.file, step.line) for step in finding.steps if step.line is not None]
        # A line of which nothing is known may depend on anything.
        whole = _union(influence.lines.get(line, -1) for line in lines) if lines else -1
        placing = _union(influence.addresses.get((line, finding.scope or ""), whole) for line in lines)
        deciding = _union(influence.accesses.get((line, finding.scope or ""), whole) for line in lines)
        if finding.kind == "race":
            yield from self._of_race(finding, placing, deciding)
        elif finding.kind == "divergent_barrier":
            yield from self._of_other(finding, 0, _union(influence.reaching.get(line, -1) for line in lines))
        elif finding.kind in ("out_of_bounds", "misaligned") and lines:
            yield from self._of_other(finding, placing, deciding)
        elif finding.kind == "uninitialized" and finding.scope == "shared":
            yield from self._of_other(finding, placing, deciding | influence.writes.get(finding.buffer or "", 0))
        else:
            yield from self._of_other(finding, 0 if finding.kind == "uninitialized" else whole, whole)
        if guessed.width and finding.warp_size not in _USUAL_WIDTHS and self._misfits_a_width():
            yield WIDTH

    def _misfits_a_width(self) -> bool:
        """Then the shader may be one whose program requires another width."""
        findings = (each for trial in self._showing for each in trial.result.findings)
        return any(each.kind != "race" and each.warp_size not in _USUAL_WIDTHS for each in findings)

    def _of_race(self, finding: Finding, placing: int, deciding: int) -> Iterator[str]:
        guessed, is_one_line = self._guessed, len({(step.file, step.line) for step in finding.steps}) == 1
        yield from [BLOCK] * guessed.block
        yield from [GRID] * (guessed.grid and _crosses_blocks(finding))
        # A guess can make two threads choose one element. It does not take away a barrier between two lines.
        if finding.scope != "shared" or is_one_line or not self._shows_wherever_run(finding):
            yield from self._names(placing)
        yield from self._names(placing & self._unchanged())
        if is_one_line:  # The data may be meant to let one thread through.
            arrays = (each.mask for each in self._leaves(deciding) if each.use == "array")
            # Of floats, that takes an order or a single match, and then the thread stores and does not accumulate.
            yield from self._names(_union(arrays), with_reals=all(step.action == "write" for step in finding.steps))
        if not self._is_confirmed(deciding):
            yield from self._all_that_changes(deciding)

    def _unchanged(self) -> int:
        """The guesses that had one value wherever it showed, so that its staying says nothing."""
        numbers = (leaf for leaf in self._trials[0].numbers if len({each.numbers[leaf] for each in self._showing}) == 1)
        return _union([*(leaf.mask for leaf in numbers), *self._guessed.variables.values()])

    def _shows_wherever_run(self, finding: Finding) -> bool:
        lines = [(step.file, step.line) for step in finding.steps]
        running = (each for each in self._trials if all(each.lines.get(line, True) for line in lines))
        return all(each in self._showing for each in running)

    def _is_confirmed(self, deciding: int) -> bool:
        """Threads that miss a barrier race because of that. And a flag may be there to ask for a barrier."""
        showing = [each for each in self._showing if not _diverges(each)]
        if showing and len(showing) == len(self._trials) and not self._is_alone:
            return True
        under_flag = any(each.use == "flag" for each in self._leaves(deciding))
        has_flags = any(each.use == "flag" for each in self._guessed.leaves)
        flags = {each.guess.flag for each in showing}
        return len(showing) > 1 and (under_flag or not has_flags or len(flags) > 1)

    def _all_that_changes(self, first: int) -> Iterator[str]:
        names = [*self._names(first)] or [*self._names(_union(e.mask for e in self._guessed.leaves if e.matters))]
        yield from names or [GRID] * self._guessed.grid

    def _of_other(self, finding: Finding, placing: int, deciding: int) -> Iterator[str]:
        guessed, named = self._guessed, self._influence.named(deciding)
        yield from [BLOCK] * (guessed.block and (finding.scope != "local" or "block" in named))
        yield from guessed.settings
        yield from self._names(placing)
        # Any real number is as good as another, except to an assertion.
        yield from self._names(deciding, with_reals=self._is_alone or not self.is_steady or finding.kind == "trap")
        # Guessed grids are all small. An access in a loop that strides by the grid is wrong with any.
        if finding.kind in ("trap", "undefined") or (finding.kind, finding.scope) == ("uninitialized", "shared"):
            yield from [GRID] * (guessed.grid and "grid" in named)
        if guessed.grid and ("grid" in self._influence.named(placing) and len({t.grid for t in self._trials}) == 1):
            yield from [GRID] * bool(self._influence.block_axes)
        if not self.is_steady:
            yield from [GRID] if guessed.grid else self._all_that_changes(deciding)


def _diverges(trial: Trial) -> bool:
    return any(each.kind == "divergent_barrier" for each in trial.result.findings)
