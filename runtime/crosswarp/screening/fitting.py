"""Look for a block, and for numbers, that suit a kernel better than the first guess.

A race between two lines never counts against a guess, or the search would hide what we are looking for.
"""

from collections.abc import Mapping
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
_SMALL = (2, 1)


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


def pinned_numbers(setting: Setting, block: tuple[int, ...], first: Trial) -> dict[Leaf, int]:
    """Small values for the amounts that are no sizes, such as a stride in a tile or the number of an axis.

    Each must remove faults and lose no line, or else reach more of a kernel that hardly ran.
    """
    lines = [(step.file, step.line) for each in _misfits(first) for step in each.steps]
    mask, is_idle = 0, 2 * sum(first.lines.values()) < len(first.lines)
    for line in lines:
        mask |= setting.influence.lines.get(line, 0)
    for line in (line for line, has_run in first.lines.items() if is_idle and not has_run):
        mask |= setting.influence.reaching.get(line, 0)
    suspects = [each for each in first.numbers if each.mask & mask and each.is_whole_number]
    pinned: dict[Leaf, int] = {}
    best = first
    for value, leaf in islice(((value, each) for value in _SMALL for each in suspects), _MOST_PROBES):
        if not is_idle and not _misfits(best):
            break
        if leaf not in pinned and (trial := _probe(setting, block, {**pinned, leaf: value})):
            gained = sum(trial.lines.values()) - sum(best.lines.values())
            removed = sum(each.count for each in _misfits(best)) - sum(each.count for each in _misfits(trial))
            if (gained >= 0 and removed > 0 and len(_misfits(trial)) < len(_misfits(best))) or (is_idle and gained > 0):
                pinned[leaf], best = value, trial
    return pinned
