"""What every view of a report counts and warns of."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from crosswarp.report import compilations
from crosswarp.report.model import OUTCOMES, Checks, DeviceInfo, Report, Result
from crosswarp.report.portability import Change, KernelReach, Step
from crosswarp.target.needs import Lack

IDLE = "passed, no launch"
STATUSES = (OUTCOMES[0], IDLE, *OUTCOMES[1:])

_NAMED = 3
_UNITS = {
    "max_threads_per_block": ("thread", ""),
    "max_shared_memory_per_block": ("byte", " of shared memory"),
    "max_buffers": ("buffer", ""),
    "thread_warp_size": ("lane", ""),
}


def status(result: Result) -> str:
    """The outcome, except that a pass which launched no kernel is set apart: it shows nothing of the device."""
    return IDLE if result.outcome == "passed" and not result.launches else result.outcome


def describe(result: Result) -> str:
    ratio = result.error_ratio
    measured = "" if ratio is None or ratio > 1e300 else f"error {ratio:.3g} of its bound"
    detail = result.reason or (result.weak and f"weak: {'; '.join(result.weak)}") or measured
    return f"{status(result)} ({detail})" if detail else status(result)


def tally(results: Iterable[Result]) -> dict[str, int]:
    counts = Counter(map(status, results))
    return {name: counts[name] for name in STATUSES if counts[name]}


def by_suite(report: Report) -> dict[str, dict[str, list[Result]]]:
    suites: dict[str, dict[str, list[Result]]] = defaultdict(lambda: {device.id: [] for device in report.devices})
    for result in report.results:
        suites[result.suite][result.device].append(result)
    return dict(sorted(suites.items()))


def by_device(report: Report) -> dict[str, list[Result]]:
    devices: dict[str, list[Result]] = {device.id: [] for device in report.devices}
    for result in report.results:
        devices[result.device].append(result)
    return devices


def by_case(report: Report) -> dict[str, list[Result]]:
    cases = defaultdict(list)
    for result in report.results:
        cases[result.case].append(result)
    return cases


def xfail_causes(results: Iterable[Result]) -> dict[str, int]:
    """Xfails that lack the same are one cause, whatever the amounts that they need."""
    groups: dict[object, list[Result]] = defaultdict(list)
    for result in filter(lambda each: each.outcome == "xfailed", results):
        groups[frozenset((each.capability, each.offered) for each in result.unmet) or result.reason].append(result)
    causes = Counter[str]()
    for first, *rest in groups.values():
        lacks = spelled(lack for each in (first, *rest) for lack in each.unmet)
        causes[f"needs {lacks}" if lacks else f"known: {first.reason or 'no reason given'}"] += 1 + len(rest)
    return dict(sorted(causes.items(), key=lambda item: (-item[1], item[0])))


def spelled(lacks: Iterable[Lack]) -> str:
    """Each capability once, with the range of what is needed and of what is offered."""
    groups: dict[str, list[Lack]] = defaultdict(list)
    for lack in lacks:
        groups[lack.capability].append(lack)

    def span(amounts: Iterable[int | None]) -> str:
        ordered = sorted({each for each in amounts if each is not None})
        return " to ".join(map(str, dict.fromkeys(ordered[:1] + ordered[-1:])))

    parts = []
    for name, group in groups.items():
        needed, offered = span(each.needed for each in group), span(each.offered for each in group)
        parts.append(f"{name} = {needed} (has {offered})" if needed else name)
    return ", ".join(parts)


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'s' * (count != 1)}"


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)


def needs_of(reach: KernelReach) -> str:
    """What a block takes, and the features. The JSON has the limits that seldom matter too."""
    amounts = [counted(reach.needs[name], unit) + rest for name, (unit, rest) in _UNITS.items() if name in reach.needs]
    return ", ".join([*amounts, *(name for name, amount in reach.needs.items() if amount is True)])


def gain_of(reach: KernelReach) -> str:
    """The kernel's best change."""
    if reach.failed and not reach.fits:
        return "it fails wherever its needs are met"
    if reach.change is None:
        return "no one change gains a device" * bool(reach.refused)
    best, *lesser = reach.change.steps
    others = ", ".join(f"{step.at_most} gains {len(step.devices)}" for step in lesser[:_NAMED])
    return f"{reach.change} gains {counted(len(best.devices), 'device')}" + f" ({others})" * bool(others)


def gains(change: Change, labels: Mapping[str, str], unit: str = "xfail") -> list[str]:
    """For a whole run: the change, and then each smaller one."""

    def effect(step: Step) -> str:
        devices = f"{counted(len(step.devices), 'device')}: {', '.join(labels[each] for each in step.devices)}"
        return f"ends {counted(step.xfails, unit)} and gains {devices if step.devices else 'no whole device'}"

    best, *lesser = change.steps
    return [f"{change} {effect(best)}", *(f"at most {step.at_most} {effect(step)}" for step in lesser)]


def compares_devices(devices: Sequence[DeviceInfo]) -> bool:
    """With one real device of each kind, each is the least, and there is no more to say."""
    return any(each.simulated for each in devices) or len({each.kind for each in devices}) < len(devices)


def checks(results: Iterable[Result]) -> Checks:
    """Of all their launches, with the commonest reasons first."""
    full, reused, part, none = 0, 0, Counter[str](), Counter[str]()
    for result in results:
        told = result.checks or Checks()
        full, reused = full + told.full, reused + told.reused
        part.update(told.part)
        none.update(told.none)
        rest = result.launches - told.full - sum(told.part.values()) - sum(told.none.values())
        none["its call did not finish" if result.checks else "the report does not say whether it was"] += max(rest, 0)
    return Checks(full, dict((+part).most_common()), dict((+none).most_common()), reused)


def check_counts(told: Checks) -> dict[str, int]:
    return {
        "checked in full": told.full,
        "checked in part": sum(told.part.values()),
        "not checked": sum(told.none.values()),
        "verdicts reused": told.reused,
    }


def check_gaps(told: Checks) -> list[tuple[int, str]]:
    """The launches that were not checked in full, counted by why."""
    gaps = {"checked in part": told.part, "not checked": told.none}
    return [(count, f"{extent}: {why}") for extent, reasons in gaps.items() for why, count in reasons.items()]


def weak_passes(report: Report, allowed: bool = False) -> list[str]:
    """A line for each test and cause, with the devices on which it was weak."""
    names = {each.id: each.label if each.simulated else each.id for each in report.devices}
    devices: dict[tuple[str, str], list[str]] = defaultdict(list)
    for result in report.results:
        if result.weak and bool(result.weak_allowed) == allowed:
            why = "; ".join(result.weak) + (f" (allowed: {result.weak_allowed})" if allowed else "")
            devices[result.case, why].append(names[result.device])
    return [f"{case} on {', '.join(ids)}: {why}" for (case, why), ids in devices.items()]


def allowed_findings(report: Report) -> list[str]:
    """A line for each, with the allowance that covers it."""
    lines = []
    for each in filter(lambda each: each.allowed, report.findings):
        what = f"{each.kind}{f' on `{each.buffer}`' * bool(each.buffer)} in `{each.kernel}`"
        lines.append(f"{what}, in {len(each.tests)} test{'s' * (len(each.tests) != 1)}, by {each.allowed}")
    return lines


def unused_allowances(report: Report) -> list[str]:
    """A run that stopped early may not have come to the test that needs one."""
    return [name for name, is_used in report.allowances.items() if report.complete and not is_used]


def unproven(report: Report) -> dict[str, str]:
    """The devices of which the run shows nothing good, each with a sentence that says so."""
    sentences = {}
    for device, results in zip(report.devices, by_device(report).values(), strict=True):
        counts = tally(results)
        if not results:
            sentences[device.id] = f"No test ran on {device.label}."
        elif counts.keys() == {"skipped"}:
            sentences[device.id] = f"Nothing ran on {device.label}: every test was skipped ({len(results)})."
        elif IDLE in counts and "passed" not in counts:
            sentences[device.id] = f"No test that passed on {device.label} launched a kernel."
        elif "passed" not in counts:
            listed = ", ".join(f"{count} {name}" for name, count in counts.items())
            sentences[device.id] = f"Nothing passed on {device.label}: {listed}."
    return sentences


def warnings(report: Report) -> list[str]:
    return [
        *([] if report.complete else ["The run stopped early, so tests are missing from this report."]),
        *(f"Not run: {missing.target}: {missing.reason}" for missing in report.missing),
        *unproven(report).values(),
        *compilations.idle(report.compilers, report.compilations),
        *report.notes,
    ]
