"""Join the reports of several machines or environments."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import count

from crosswarp.engine.coverage import Coverage
from crosswarp.report import compilations
from crosswarp.report.findings import joined, joined_uses
from crosswarp.report.model import OUTCOMES, DeviceInfo, Report, Result


def admit(devices: list[DeviceInfo], device: DeviceInfo) -> str:
    """The id of `device` among `devices`, where it is added if new. Another device with its id makes it `id#2`."""
    base = device.id.partition("#")[0]
    for known in devices:
        if known.id.partition("#")[0] == base and replace(device, id=known.id, target=known.target) == known:
            return known.id
    taken = {known.id for known in devices}
    ids = (base if number == 1 else f"{base}#{number}" for number in count(1))
    devices.append(replace(device, id=next(each for each in ids if each not in taken)))
    return devices[-1].id


def merge(reports: Iterable[Report]) -> Report:
    """Where one test ran twice on one device, the worse result stays, though any result replaces a skip."""
    merged = Report([], [])
    results: dict[tuple[str, str], Result] = {}
    for report in reports:
        ids = {device.id: admit(merged.devices, device) for device in report.devices}
        for result in report.results:
            key = (result.nodeid, ids[result.device])
            if key not in results or _weight(result) > _weight(results[key]):
                results[key] = replace(result, device=key[1])
        merged.missing += [missing for missing in report.missing if missing not in merged.missing]
        merged.notes += [note for note in report.notes if note not in merged.notes]
        merged.coverage = Coverage([*merged.coverage, *report.coverage]).files
        merged.findings = joined([*merged.findings, *report.findings])
        merged.allowances = joined_uses(merged.allowances, report.allowances)
        merged.compilers += [each for each in report.compilers if each not in merged.compilers]
        merged.compilations = compilations.joined([*merged.compilations, *report.compilations])
        merged.complete &= report.complete
    merged.results = [results[key] for key in sorted(results)]
    return merged


def _weight(result: Result) -> tuple[int, bool, bool, int, float]:
    rank = -1 if result.outcome == "skipped" else OUTCOMES.index(result.outcome)
    unchecked = result.launches - (result.checks.full if result.checks else 0)
    return rank, bool(result.weak), not result.weak_allowed, unchecked, result.error_ratio or 0
