"""Ask the core for a second look at the memories that have a race. core/study.h says what it does."""

import ctypes
from collections.abc import Iterator, Sequence

import numpy as np

from crosswarp.engine import logs
from crosswarp.engine.binding import Array
from crosswarp.engine.ir import Site
from crosswarp.engine.native import request
from crosswarp.engine.native.request import Fault, Who

DIFFERS, ACROSS_BLOCKS = 1, 2
"""A store has raced with one of another value, or with one of another block."""
_RECORD = np.dtype([(name, np.int64) for name in ("race", "block", "thread", "site", "offset", "era")])
_RECORDS_KEPT, _RACES_DRAWN = 1 << 16, 16


class Study:
    def __init__(
        self, races: Sequence[Fault], drawn: Sequence[Fault], arrays: Sequence[Array], sites: Sequence[Site]
    ) -> None:
        self._drawn, self._arrays, self._sites = list(drawn[:_RACES_DRAWN]), arrays, sites
        self._memories = np.zeros(max(each.memory for each in arrays) + 1, np.uint8)
        self._memories[[arrays[each.subject].memory for each in races]] = 1
        self._races = (Fault * len(self._drawn))(*self._drawn)
        self._log = logs.Buffer(_RECORDS_KEPT * _RECORD.itemsize)
        self.stores = np.zeros(len(sites), np.uint8)
        """For each site, those bits."""

    def start(self) -> int:
        """Gives its address, for one attempt."""
        self.stores[:] = 0
        pointers = self._memories.ctypes.data, self.stores.ctypes.data, ctypes.addressof(self._races)
        self._wanted = request.Study(*pointers, len(self._races), self._log.empty_log())
        return ctypes.addressof(self._wanted)

    def nearby(self, race: Fault) -> Iterator[tuple[int, Who, int, int]]:
        """The accesses around it, as the side whose site made each, the thread, and the first and last element."""
        if race not in self._drawn:
            return
        records = self._log.content(self._wanted.nearby).view(_RECORD)
        records, sides = np.unique(records[records["race"] == self._drawn.index(race)]), (race.first, race.second)
        eras = [self._eras(records, who, race.offset) for who in sides]
        if race.first.block == race.second.block and eras[0] & eras[1]:
            eras = [eras[0] & eras[1]] * 2
        array = self._arrays[race.subject]
        for side, who in enumerate(sides):
            found = [(who.block, who.thread, race.offset, 1)]
            for other, its_eras in zip(sides, eras, strict=True):
                is_shown = (records["block"] == other.block) & (records["era"] == min(its_eras, default=-1))
                shown = records[is_shown & (records["site"] == who.site)][["block", "thread", "offset"]]
                found += [(*each, self._sites[who.site].size) for each in shown.tolist()]
            for block, thread, offset, size in found:
                first, last = ((offset - array.skew + past) // array.element_bytes for past in (0, size - 1))
                yield side, Who(block, thread, who.site), first, last

    def _eras(self, records: np.ndarray[tuple[int, ...], np.dtype[np.void]], who: Who, offset: int) -> set[int]:
        """Those between two barriers in which the thread touched this byte."""
        is_own = (records["block"] == who.block) & (records["thread"] == who.thread) & (records["site"] == who.site)
        covers = (records["offset"] <= offset) & (offset < records["offset"] + self._sites[who.site].size)
        return set(records["era"][is_own & covers].tolist())
