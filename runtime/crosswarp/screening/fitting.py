"""Look for a block, and for numbers, that suit a kernel better than the first guess.

A race between two lines never counts against a guess, or the search would hide what we are looking for.
"""

from collections.abc import Mapping, Sequence
from itertools import islice

from crosswarp.engine.coverage import covering
from crosswarp.engine.errors import LimitExceeded
from crosswarp.engine.findings import Finding
from crosswarp.errors import ImpossibleLaunch
from crosswarp.screening import guesses
from crosswarp.screening.guesses import GUESSES, STEPS
from crosswarp.screening.leaves import Leaf
from crosswarp.screening.setting import Setting
from crosswarp.screening.trial import Effort, Trial

_MOST_THREADS, _MOST_PROBES = 1024, 24
_SMALL = (1, 2)


def _probe(setting: Setting, block: tuple[int, ...], pinned: Mapping[Leaf, int]) -> Trial | None:
    numbers = {**setting.numbers(GUESSES[0], block), **pinned}
    try:
        with covering(False):
            return setting.trial(GUESSES[0], block, numbers, Effort(STEPS // 4, at_one_width=True))
    except (LimitExceeded, ImpossibleLaunch):
        return None


def _misfits(trial: Trial) -> list[Finding]:
    """Threads that write one shared element at one line are often more threads than there are places."""
    return [
        each
        for each in trial.result.findings
        if each.kind != "race" or (each.scope == "shared" and len({(s.action, s.line) for s in each.steps}) == 1)
    ]


def fitting_block(setting: Setting) -> tuple[int, ...]:
    candidates = list(guesses.blocks(setting.influence, setting.entry.max_threads or _MOST_THREADS))
    misfits: dict[tuple[int, ...], int] = {}
    for block in candidates if setting.influence.shared_lengths else ():
        if (trial := _probe(setting, block, {})) is None:
            break
        misfits[block] = len(_misfits(trial))
        if not misfits[block]:
            break
    return min(misfits, key=misfits.__getitem__, default=candidates[0])


def pinned_numbers(setting: Setting, block: tuple[int, ...], trials: Sequence[Trial]) -> dict[Leaf, int]:
    """Small values for the amounts that are no sizes, such as a stride in a tile or the number of an axis.

    Each must remove faults and lose no line, or else reach lines that are worth it: those that use shared memory, or
    any of a kernel that hardly ran.
    """
    best, influence = trials[0], setting.influence
    unrun = {line for line in best.lines if not any(each.lines.get(line) for each in trials)}
    sought = {line for line in unrun if 2 * len(unrun) > len(best.lines) or (line, "shared") in influence.accesses}
    mask = 0
    for each in _misfits(best):
        for step in each.steps:
            mask |= influence.lines.get((step.file, step.line), 0)
    for line in sought:
        mask |= influence.reaching.get(line, 0)
    suspects = [each for each in best.numbers if each.mask & mask and each.is_whole_number]
    pinned: dict[Leaf, int] = {}
    for value, leaf in islice(((value, each) for value in _SMALL for each in suspects), _MOST_PROBES):
        if not sought and not _misfits(best):
            break
        if leaf not in pinned and (trial := _probe(setting, block, {**pinned, leaf: value})):
            reached = {line for line in sought if trial.lines.get(line)}
            loses_none = sum(trial.lines.values()) >= sum(best.lines.values())
            if reached or (loses_none and len(_misfits(trial)) < len(_misfits(best))):
                pinned[leaf], best, sought = value, trial, sought - reached
    return pinned
