"""What every view of a report counts and warns of."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from crosswarp.report.model import OUTCOMES, Checks, Report, Result

IDLE = "passed, no launch"
STATUSES = (OUTCOMES[0], IDLE, *OUTCOMES[1:])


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
    causes = Counter(
        f"needs {result.capability}" if result.capability else f"known: {result.reason or 'no reason given'}"
        for result in results
        if result.outcome == "xfailed"
    )
    return dict(sorted(causes.items(), key=lambda item: (-item[1], item[0])))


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
    devices: dict[tuple[str, str], list[str]] = defaultdict(list)
    for result in report.results:
        if result.weak and bool(result.weak_allowed) == allowed:
            why = "; ".join(result.weak) + (f" (allowed: {result.weak_allowed})" if allowed else "")
            devices[result.case, why].append(result.device)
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
        *report.notes,
    ]
