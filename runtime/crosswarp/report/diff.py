"""What changed between two reports."""

from collections import Counter
from dataclasses import dataclass, field

from crosswarp.report.model import DeviceInfo, Report, Result
from crosswarp.report.summary import IDLE, describe, status

# By how much a result shows of its device. An unexpected pass is a pass.
_RANKS = {"passed": 4, "xpassed": 4, IDLE: 3, "xfailed": 2, "skipped": 1, "failed": 0, "timeout": 0, "crashed": 0}


@dataclass
class Diff:
    regressions: list[str] = field(default_factory=list)
    improvements: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        groups = {"Regressions": self.regressions, "Improvements": self.improvements, "Other changes": self.others}
        parts = ["\n  ".join([f"{title} ({len(lines)})", *lines]) for title, lines in groups.items() if lines]
        return "\n\n".join([*parts, *([] if self.regressions else ["No regression."])])


def diff(old: Report, new: Report, allow_removed: bool = False) -> Diff:
    """A regression is a test that shows less than it did, a new one that fails, or one that passed and is gone."""
    changes, successors = Diff(), _successors(old.devices, new.devices)
    labels = {device.id: device.label for device in new.devices}
    removals = changes.others if allow_removed else changes.regressions
    for device in old.devices:
        if (successor := successors.get(device.id)) is None:
            removals.append(f"{device.label} [{device.name}] is gone")
        else:
            changes.others += _device_changes(device, successor)
    after = {(result.device, result.case): result for result in new.results}
    for before in old.results:
        if (successor := successors.get(before.device)) is None:
            continue
        now = after.pop((successor.id, before.case), None)
        line = f"{before.case} on {successor.label}: {status(before)} -> {describe(now) if now else 'not run'}"
        if now is None:
            (removals if _rank(before) >= _RANKS[IDLE] else changes.others).append(line)
        elif _rank(now) < _rank(before):
            changes.regressions.append(line)
        elif _rank(now) > _rank(before) and _rank(now) >= _RANKS[IDLE]:
            changes.improvements.append(line)
        elif (status(now), now.capability, bool(now.weak)) != (status(before), before.capability, bool(before.weak)):
            changes.others.append(line)
    for result in after.values():
        if not _rank(result):
            changes.regressions.append(f"{result.case} on {labels[result.device]}: new -> {describe(result)}")
    added = Counter(labels[result.device] for result in after.values() if _rank(result))
    changes.others += [f"new tests on {label}: {count}" for label, count in added.items()]
    if not new.complete:
        changes.others.append("the new run stopped early")
    return changes


def _rank(result: Result) -> int:
    return _RANKS[status(result)]


def _successors(old: list[DeviceInfo], new: list[DeviceInfo]) -> dict[str, DeviceInfo]:
    """Pairs devices by their likeness first, since another driver or order of merging changes the ids."""
    pairs: dict[str, DeviceInfo] = {}
    free = list(new)
    for alike in (("id", "name", "driver"), ("name", "driver"), ("id", "name"), ("name",), ("id",)):
        for device in (each for each in old if each.id not in pairs):
            for other in free:
                if _variant(device) == _variant(other) and all(getattr(device, k) == getattr(other, k) for k in alike):
                    pairs[device.id] = other
                    free.remove(other)
                    break
    return pairs


def _variant(device: DeviceInfo) -> tuple[str, str]:
    return device.kind, device.id.partition("#")[0].partition("+")[2]


def _device_changes(old: DeviceInfo, new: DeviceInfo) -> list[str]:
    before, after = (
        {"name": each.name, "driver": each.driver, "emulated": each.emulated, "simulated": each.simulated}
        | {**each.capabilities}
        for each in (old, new)
    )
    changed = (name for name in before if name in after and before[name] != after[name])
    return [f"{new.label} {name}: {before[name]} -> {after[name]}" for name in changed]
