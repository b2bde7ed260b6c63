"""Which allowance file is in force, and what came of the allowances."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from crosswarp.engine import allowance_file
from crosswarp.engine.allowances import Rule
from crosswarp.engine.findings import Allowance, Finding, key_of


class Ledger:
    """What came of some launches. Its `str()` lists the allowed findings, and the allowances that matched nothing."""

    def __init__(self) -> None:
        self._findings: dict[object, Finding] = {}
        self.matched: dict[Allowance, bool] = {}
        """For each allowance that was met, whether it has covered a finding."""

    def add(
        self, findings: Iterable[Finding] = (), met: Iterable[Allowance] = (), used: Iterable[Allowance] = ()
    ) -> None:
        """A finding that several launches have is kept for the first."""
        for allowance in met:
            self.matched.setdefault(allowance, False)
        self.matched |= dict.fromkeys(used, True)
        for finding in findings:
            self._findings.setdefault((key_of(finding), bool(finding.allowance)), finding)
            self.matched |= dict.fromkeys(filter(None, [finding.allowance]), True)

    def join(self, other: "Ledger") -> None:
        used = (each for each, is_used in other.matched.items() if is_used)
        self.add(other._findings.values(), other.matched, used)

    @property
    def allowed(self) -> tuple[Finding, ...]:
        return tuple(each for each in self._findings.values() if each.allowance)

    @property
    def found(self) -> tuple[Finding, ...]:
        """The findings that nothing allowed."""
        return tuple(each for each in self._findings.values() if not each.allowance)

    @property
    def unused(self) -> tuple[Allowance, ...]:
        return tuple(allowance for allowance, is_used in self.matched.items() if not is_used)

    def __str__(self) -> str:
        return "\n\n".join([*map(str, self.allowed), *listed_as_unused(self.unused)])


def listed_as_unused(unused: Iterable[object]) -> list[str]:
    """One paragraph, or none."""
    lines = [f"  {each}" for each in unused]
    return ["\n".join(["allowances that matched nothing:", *lines])] * bool(lines)


_open: dict[Ledger, tuple[Rule, ...] | None] = {}
"""Each with the entries that it puts in force, if any. They hold for every thread."""


def entries_in_force() -> tuple[Rule, ...]:
    if given := [rules for rules in list(_open.values()) if rules is not None]:
        return given[-1]
    path = allowance_file.nearest()
    return allowance_file.read(path) if path else ()


def tell(news: Ledger) -> None:
    for ledger in list(_open):
        ledger.join(news)


@contextmanager
def allowing(path: str | os.PathLike[str] | None = None) -> Iterator[Ledger]:
    """Puts an allowance file in force, or with None keeps the present one. Gives a ledger of the launches inside."""
    rules, ledger = entries_in_force() if path is None else allowance_file.read(Path(path).absolute()), Ledger()
    ledger.add(met=(rule.allowance for rule in rules))
    _open[ledger] = None if path is None else rules
    try:
        yield ledger
    finally:
        del _open[ledger]
