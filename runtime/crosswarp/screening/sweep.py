"""Find the smallest size at which a kernel fails."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from crosswarp.errors import ArgumentError, Error
from crosswarp.screening.examination import Verdict, examine
from crosswarp.screening.setting import EmptyGrid, Setting
from crosswarp.screening.wanted import Sweep

_WARP, _MULTIPLES, _MOST_UNITS = 32, 4, 24
_ONE_BY_ONE = 512
"""Up to so many sizes below a failure are all tried. Beyond that, only the last gap is halved."""


def sizes(sweep: Sweep, units: Iterable[int]) -> list[int]:
    """Around the first few multiples of each unit and the last, around powers of two, and at both ends."""
    marks = {sweep.first + 1, sweep.last - 1, *(1 << power for power in range(sweep.last.bit_length()))}
    for unit in units:
        start = -(-sweep.first // unit)
        marks |= {unit * times for times in (*range(start, start + _MULTIPLES), sweep.last // unit)}
    return sorted({size for mark in marks for size in (mark - 1, mark, mark + 1) if sweep.first <= size <= sweep.last})


def swept(sweep: Sweep, setting: Callable[[int], Setting]) -> Verdict:
    """That of the smallest size with a fault, or else with a possible finding, or else of the last."""
    verdicts: dict[int, Verdict] = {}

    def fails(size: int) -> bool:
        try:
            verdicts[size] = verdicts.get(size) or examine(setting(size))
        except EmptyGrid:  # A program would not launch it.
            if size == sweep.last:
                raise
            return False
        except Error as error:
            raise ArgumentError(f"with {sweep.name}={size}: {error}") from None
        return bool(verdicts[size].faults)

    first = next(size for size in sizes(sweep, ()) if fails(size) or size in verdicts)
    block, influence = verdicts[first].block, setting(first).influence
    threads = math.prod(block)
    tiles = {*influence.shared_lengths.values(), *influence.compared}
    tiles |= {threads * each for each in tiles if each <= _WARP}
    others = sorted((each for each in tiles if 1 < each <= sweep.last), reverse=True)[:_MOST_UNITS]
    failing = next(filter(fails, sizes(sweep, {_WARP, threads, *block, *others})), None)
    name, whole = sweep.name, f"{sweep.name}={sweep.first}..{sweep.last}"
    if failing is None:
        size = min(verdicts, key=lambda size: (not verdicts[size].request, not verdicts[size].judged, size))
        shown = f"; what follows is for {name}={size}" * bool(verdicts[size].judged)
        note = f"swept {whole}: none of {len(verdicts)} sizes fails{shown}"
    elif failing - sweep.first <= _ONE_BY_ONE:
        size = next(filter(fails, range(sweep.first, failing + 1)))
        note = f"swept {whole}: the smallest that fails is {name}={size}"
    else:
        passing, size = max((each for each in verdicts if each < failing), default=sweep.first), failing
        while size - passing > 1:
            middle = (size + passing) // 2
            passing, size = (passing, middle) if fails(middle) else (middle, size)
        note = f"swept {whole}: the smallest that fails, of {len(verdicts)} sizes tried, is {name}={size}"
    return replace(verdicts[size], notes=[note, *verdicts[size].notes])
