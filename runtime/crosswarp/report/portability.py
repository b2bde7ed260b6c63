"""Which devices can run each kernel, and which one change would gain the most of the others."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from crosswarp.target.needs import Fit, Lack, is_limit, lack_of, worst

_AT_MOST = {
    "max_threads_per_block": "a block of at most {} thread{}",
    "max_shared_memory_per_block": "at most {} byte{} of shared memory",
    "max_buffers": "at most {} buffer{}",
    "arch": "code for sm_{}",
}

Obstacles = Sequence[Lack] | None
"""All that keeps one thing from one device. None if it is no matter of capabilities, or is not known in full."""


class Column(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def capabilities(self) -> Mapping[str, bool | int | str]: ...


@dataclass(frozen=True)
class Attempt:
    """One test on one device."""

    test: str
    device: str
    modules: Sequence[Sequence[Fit]]
    """In the order of their first launch. Only the last can have been refused."""
    lacks: Sequence[Lack] = ()
    has_failed: bool = False


@dataclass
class Step:
    at_most: int | None
    """None unless the capability is a limit."""
    devices: list[str]
    """On which nothing else would then stand in the way."""
    xfails: int


@dataclass
class Change:
    """To need less of one capability, or none."""

    capability: str
    steps: list[Step]
    """The one that gains the most comes first."""

    def __str__(self) -> str:
        if (most := self.steps[0].at_most) is None:
            return (
                "any width of subgroup" if self.capability == "thread_warp_size" else f"doing without {self.capability}"
            )
        if phrase := _AT_MOST.get(self.capability):
            return phrase.format(most, "s" * (most != 1))
        return f"{self.capability} of at most {most}"


@dataclass
class Refusal:
    device: str
    lacks: list[Lack]


@dataclass
class KernelReach:
    test: str
    kernel: str
    needs: dict[str, bool | int]
    """The least with which it fits a device. A kernel that crosswarp builds can take more where there is more."""
    least: list[str] = field(default_factory=list)
    """Of the devices that can run it, the least of each kind."""
    fits: int = 0
    """How many devices can run it."""
    refused: list[Refusal] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    """The devices that meet its needs, but on which its test failed."""
    change: Change | None = None


@dataclass
class Portability:
    kernels: list[KernelReach]
    changes: list[Change]
    """For all the tests together, the best first."""


def portability(devices: Sequence[Column], attempts: Iterable[Attempt]) -> Portability:
    columns = {each.id: each for each in in_order_of_ability(devices)}
    places = {device: place for place, device in enumerate(columns)}
    tests: dict[str, list[Attempt]] = defaultdict(list)
    for attempt in sorted(attempts, key=lambda each: (each.test, places[each.device])):
        tests[attempt.test].append(attempt)
    obstacles: dict[str, list[Obstacles]] = defaultdict(list)
    for group in tests.values():
        for attempt in filter(lambda each: each.lacks or each.has_failed, group):
            obstacles[attempt.device].append(None if attempt.has_failed else _obstacles(attempt, group, columns))
    return Portability([each for group in tests.values() for each in _kernels(group, columns)], changes(obstacles))


def in_order_of_ability(devices: Sequence[Column]) -> list[Column]:
    """By how often each offers more than another of its kind. So one that offers no more in anything comes first."""

    def wins(device: Column) -> int:
        own = {
            name: value
            for name, value in device.capabilities.items()
            if isinstance(value, bool) or (isinstance(value, int) and is_limit(name))
        }
        others = (other.capabilities for other in devices if other.kind == device.kind)
        return sum(isinstance(theirs := each.get(name), int) and own[name] > theirs for each in others for name in own)

    return sorted(devices, key=wins)


def _obstacles(attempt: Attempt, group: Sequence[Attempt], columns: Mapping[str, Column]) -> Obstacles:
    """An xfail ends its test. What would have come next is taken from the least device that ran it all."""
    device = columns[attempt.device]
    whole = [each for each in group if not each.lacks and not each.has_failed]
    model = next((each for each in whole if columns[each.device].kind == device.kind), next(iter(whole), None))
    if model is None:
        was_built = any(fit.lacks for module in attempt.modules for fit in module)
        return attempt.lacks if was_built and not any(each.has_failed for each in group) else None
    later = (fit for module in model.modules[len(attempt.modules) :] for fit in module)
    needs = (each for fit in later for each in fit.needs.items() if each[0] in device.capabilities)
    return worst([*attempt.lacks, *filter(None, (lack_of(*each, device.capabilities) for each in needs))])


def _kernels(group: Sequence[Attempt], columns: Mapping[str, Column]) -> Iterator[KernelReach]:
    found: dict[tuple[int, str], KernelReach] = {}
    for attempt in group:
        kind = columns[attempt.device].kind
        for number, fit in ((number, fit) for number, module in enumerate(attempt.modules, 1) for fit in module):
            if (reach := found.get((number, fit.kernel))) is None:
                is_again = any(name == fit.kernel for _, name in found)
                name = fit.kernel + f" (module {number})" * is_again
                reach = found[number, fit.kernel] = KernelReach(attempt.test, name, fit.needs)
            if fit.lacks:
                reach.refused.append(Refusal(attempt.device, fit.lacks))
            elif attempt.has_failed:
                reach.failed.append(attempt.device)
            else:
                reach.needs = min(reach.needs, fit.needs, key=_demand) if reach.fits else fit.needs
                reach.fits += 1
                reach.least += [attempt.device] * all(columns[each].kind != kind for each in reach.least)
    for reach in found.values():
        if reach.fits or not reach.failed:  # One that fails wherever it runs would gain nothing.
            reach.change = next(iter(changes({each.device: [each.lacks] for each in reach.refused})), None)
        yield reach


def _demand(needs: Mapping[str, int]) -> tuple[int, ...]:
    return len(needs), *(needs.get(name, 0) for name in _AT_MOST)


def changes(obstacles: Mapping[str, Sequence[Obstacles]]) -> list[Change]:
    """From each device's xfails. A change cures only those that have no other cause."""
    curable: dict[str, dict[str, list[int | None]]] = defaultdict(lambda: defaultdict(list))
    for device, xfails in obstacles.items():
        for lack, *others in filter(None, xfails):
            if not others and not (is_limit(lack.capability) and not lack.offered):
                curable[lack.capability][device].append(lack.offered if is_limit(lack.capability) else None)

    def step(offers: Mapping[str, list[int | None]], most: int | None) -> Step:
        cured = {device: sum((offer or 0) >= (most or 0) for offer in each) for device, each in offers.items()}
        whole = [device for device, count in cured.items() if count == len(obstacles[device])]
        return Step(most, whole, sum(cured.values()))

    found = []
    for capability, offers in sorted(curable.items()):
        amounts = sorted({offer for each in offers.values() for offer in each}, key=lambda offer: offer or 0)
        found.append(Change(capability, [step(offers, most) for most in amounts]))
    return sorted(found, key=lambda each: (-len(each.steps[0].devices), -each.steps[0].xfails))
