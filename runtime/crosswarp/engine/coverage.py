"""Which lines and branches of a kernel's own files have been run."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby, zip_longest

_LISTED = 12


@dataclass
class CoveredFile:
    path: str
    text: str
    hits: list[int | None]
    """For each line, how often threads ran it. None where it has no code."""
    branches: dict[str, list[int]] = field(default_factory=dict)
    """How often each way was taken. A key is a line and the branch's place among those of the line, as in `12.0`."""

    def __add__(self, other: "CoveredFile") -> "CoveredFile":
        hits = [b if a is None else a + (b or 0) for a, b in zip_longest(self.hits, other.hits)]
        branches = {
            key: list(map(sum, zip_longest(self.branches.get(key, ()), other.branches.get(key, ()), fillvalue=0)))
            for key in self.branches | other.branches
        }
        return replace(self, hits=hits, branches=branches)

    @property
    def lines(self) -> dict[int, int]:
        return {number: count for number, count in enumerate(self.hits, 1) if count is not None}

    @property
    def ways(self) -> list[tuple[int, int, int, int]]:
        """The line, the branch, the way and its count."""
        places = ((key.split("."), counts) for key, counts in self.branches.items())
        return sorted((int(line), int(branch), *way) for (line, branch), counts in places for way in enumerate(counts))

    @property
    def one_sided(self) -> list[int]:
        """The lines that were run, and have a way that was not taken."""
        lines = self.lines
        return sorted({line for line, _, _, count in self.ways if not count and lines.get(line)})

    @property
    def is_whole(self) -> bool:
        return all(self.lines.values()) and not self.one_sided

    @property
    def totals(self) -> str:
        lines, ways = self.lines.values(), [count for *_, count in self.ways]
        branches = f", {sum(map(bool, ways))} of {len(ways)} branches" if ways else ""
        return f"{sum(map(bool, lines))} of {len(lines)} lines{branches}"

    def __str__(self) -> str:
        runs = ([line for line, _ in run] for hit, run in groupby(self.lines.items(), lambda x: bool(x[1])) if not hit)
        missed = [f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs]
        parts = [f"{_shown(self.path)}: {self.totals}"]
        for label, listed in (("never run", missed), ("a branch not taken at", list(map(str, self.one_sided)))):
            more = f" and {len(listed) - _LISTED} more" * (len(listed) > _LISTED)
            parts += [f"{label} {', '.join(listed[:_LISTED])}{more}"] * bool(listed)
        return "; ".join(parts)


def _shown(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))


class Coverage:
    """The lines and branches that the checker has run. Its `str()` says what was not tried, and `+` joins two."""

    def __init__(self, files: Iterable[CoveredFile] = ()) -> None:
        self._files: dict[tuple[str, str], CoveredFile] = {}
        """A file that was edited in between is two files."""
        self._add(files)

    def _add(self, files: Iterable[CoveredFile]) -> None:
        for each in files:
            known = self._files.get(key := (each.path, each.text))
            self._files[key] = known + each if known else each

    @property
    def files(self) -> list[CoveredFile]:
        """Each has a `path`, and `lines`, which maps the number of each line with code to how often it ran."""
        return [self._files[key] for key in sorted(self._files)]

    def __add__(self, other: "Coverage") -> "Coverage":
        return Coverage([*self.files, *other.files])

    def __bool__(self) -> bool:
        return bool(self._files)

    def __str__(self) -> str:
        return "\n".join(map(str, self.files))

    def lcov(self) -> str:
        """The text of an LCOV tracefile."""
        records = []
        for each in self.files:
            lines, ways = each.lines, each.ways
            records += [f"SF:{' '.join(each.path.splitlines())}"]
            records += [f"BRDA:{line},{branch},{way},{n if lines.get(line) else '-'}" for line, branch, way, n in ways]
            records += [f"BRF:{len(ways)}", f"BRH:{sum(way[3] > 0 for way in ways)}"]
            records += [f"DA:{line},{count}" for line, count in lines.items()]
            records += [f"LF:{len(lines)}", f"LH:{sum(map(bool, lines.values()))}", "end_of_record"]
        return "".join(f"{record}\n" for record in records)


collectors: list[Coverage] = []
"""Each is told of every launch, in any thread."""


@contextmanager
def covering(enabled: bool = True) -> Iterator[Coverage]:
    """Gathers what the checker runs of kernels from files. If not `enabled`, nothing inside counts."""
    before, coverage = collectors[:], Coverage()
    collectors[:] = [*before, coverage] if enabled else []
    try:
        yield coverage
    finally:
        collectors[:] = before


def tell(files: list[CoveredFile]) -> None:
    for each in collectors:
        each._add(files)
