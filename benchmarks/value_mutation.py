"""Plant faults in the suites' kernels, and count how many the suites catch.

    python -m benchmarks.value_mutation [options] [pytest's arguments, such as a suite or -k]

Each test is run again for each kind of fault that its kernels can have, at one place drawn by the seed. Terms are also
dropped from every reduction that is long or reads float16. It runs on the emulated CUDA device as it does by default,
where a stray access is a finding rather than a crash.
"""

import argparse
import inspect
import itertools
import os
import re
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import pytest

import crosswarp as cw
from benchmarks.value_faults import LONG, Site, planting
from crosswarp.engine import limits
from crosswarp.engine.errors import Endless

MARKS = "<!-- planted faults -->", "<!-- end of planted faults -->"


@dataclass(frozen=True)
class Outcome:
    test: str
    suite: str
    site: Site
    caught: bool


def draw(sites: Sequence[Site], seed: str) -> list[int]:
    """Which of a test's sites get their fault."""
    always = [number for number, site in enumerate(sites) if site.long or site.float16]
    by_fault: dict[str, list[int]] = {}
    for number, site in enumerate(sites):
        if number not in always:
            by_fault.setdefault(site.fault, []).append(number)
    return [
        *(Random(f"{seed}/{fault.replace(' ', '_')}").choice(numbers) for fault, numbers in by_fault.items()),
        *always,
    ]


class Mutator:
    """A pytest plugin."""

    def __init__(self, seed: int, everywhere: str | None = None) -> None:
        self._seed, self._everywhere = seed, everywhere
        self.outcomes: list[Outcome] = []
        self.refused = 0
        """Faults that could not be built, since an intrinsic takes all of its terms or none."""

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        item.add_marker(pytest.mark.allow_weak("a faulty kernel may pass the weak data before it fails on the rest"))

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, object, object]:
        sites: list[Site] = []

        def survey(site: Site) -> bool:
            sites.append(site)
            return False

        with planting(survey):
            result = yield
        if self._everywhere is None:
            numbers = draw(sites, f"{self._seed}/{pyfuncitem.name}")
        else:
            numbers = [number for number, site in enumerate(sites) if self._everywhere in site.fault]
        for number in numbers:
            self._try(pyfuncitem, number, sites[number])
        return result

    def _try(self, test: pytest.Function, number: int, site: Site) -> None:
        """Calls the test's function alone, so that no complaint of the plugin's, such as a weak pass, counts."""
        counter, planted = itertools.count(), []

        def choose(each: Site) -> bool:
            if chosen := next(counter) == number:
                planted.append(each.fault)
            return chosen

        try:
            with planting(choose):
                test.obj(**{name: test.funcargs[name] for name in inspect.signature(test.obj).parameters})
            caught = False
        except (AssertionError, cw.KernelFault, Endless):
            caught = True
        except cw.ScheduleError as error:
            if "intrinsic" not in str(error):
                raise
            self.refused += 1
            return
        if planted != [site.fault]:
            raise SystemExit(f"{test.nodeid} did not build its kernels again, so no fault could be planted")
        self.outcomes.append(Outcome(test.nodeid, test.path.stem.removeprefix("test_"), site, caught))


def _table(heading: str, rows: dict[str, list[Outcome]]) -> str:
    lines = [f"| {heading} | Planted | Caught |", "|---|---|---|"]
    for name, outcomes in rows.items():
        if outcomes:
            caught = sum(each.caught for each in outcomes)
            lines.append(f"| {name} | {len(outcomes):,} | {caught:,} ({caught / len(outcomes):.1%}) |")
    return "\n".join(lines)


def tables(outcomes: list[Outcome]) -> str:
    faults, suites = sorted({each.site.fault for each in outcomes}), sorted({each.suite for each in outcomes})
    groups = {
        "All": outcomes,
        "In the statements of a kernel": [each for each in outcomes if not each.site.fault.endswith("dropped")],
        "Terms dropped from a reduction": [each for each in outcomes if each.site.fault.endswith("dropped")],
        f"Of those, from one of {LONG:,} terms or more": [each for each in outcomes if each.site.long],
        "Of those, from one that reads float16": [each for each in outcomes if each.site.float16],
    }
    by_fault = {fault.capitalize(): [each for each in outcomes if each.site.fault == fault] for fault in faults}
    by_suite = {f"`{suite}`": [each for each in outcomes if each.suite == suite] for suite in suites}
    return "\n\n".join([_table("Faults", groups), _table("Kind", by_fault), _table("Suite", by_suite)])


def update_docs(page: Path, text: str) -> None:
    updated, count = re.subn(
        ".*".join(MARKS), lambda _: f"{MARKS[0]}\n\n{text}\n\n{MARKS[1]}", page.read_text(), flags=re.DOTALL
    )
    if not count:
        raise SystemExit(f"{page} has no `{MARKS[0]}` and `{MARKS[1]}` to put the tables between")
    page.write_text(updated)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--everywhere", metavar="WORD", help="plant only the kinds with this word, at every place")
    parser.add_argument("--docs", type=Path, metavar="PAGE", help="write the tables into this page")
    own, for_pytest = parser.parse_known_args()
    # The emulator has no limit of its own, and a fault can make a while loop endless.
    os.environ.setdefault(limits.BLOCK_STEPS.variable, str(limits.BLOCK_STEPS.default))
    mutator = Mutator(own.seed, own.everywhere)
    status = pytest.main(["--targets=cuda", "--device-isolation=off", "-q", *for_pytest], plugins=[mutator])
    for each in mutator.outcomes:
        if not each.caught:
            print(f"survivor: {each.test}: {each.site.fault} in {each.site.description}")
    if status != pytest.ExitCode.OK or not mutator.outcomes:
        raise SystemExit("the tests must pass, and have kernels, for the count to mean anything")
    text = tables(mutator.outcomes)
    if mutator.refused:
        text += f"\n\nAnother {mutator.refused} could not be planted, since an intrinsic cannot drop some of its terms."
    print(f"\n{text}")
    if own.docs:
        update_docs(own.docs, text)


if __name__ == "__main__":
    main()
