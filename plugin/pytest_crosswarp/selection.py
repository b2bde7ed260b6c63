"""From --targets to the devices of a run. Nothing here loads a driver."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pytest

from crosswarp.discovery.survey import Survey, described, survey, twin
from crosswarp.errors import ArgumentError, DeviceError
from crosswarp.report.model import DeviceInfo, Missing
from crosswarp.runtime.device import device as find_device
from crosswarp.runtime.profile import FLEET, fleet
from crosswarp.target.profiles import can_simulate
from crosswarp.target.registry import kinds
from crosswarp.target.target import OF_DEVICE, Target
from pytest_crosswarp.hooks import Conventions

DEFAULT_KINDS = ("cuda", "opencl", "vulkan")
FOREIGN_KINDS = ("hexagon", "metal", "nvptx", "rocm", "webgpu")
"""Programs and tests written for TVM list these beside the kinds that we have."""
_RARE_FOREIGN_KINDS = ("aocl", "aocl_sw_emu", "c", "ext_dev", "opengl", "sdaccel", "stackvm")
"""TVM's too, but no sign by themselves that a value is meant as a target."""


@dataclass
class Selection:
    devices: list[DeviceInfo] = field(default_factory=list)
    missing: list[Missing] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    without: list[str] = field(default_factory=list)
    named: bool = False

    def add(self, device: DeviceInfo) -> None:
        if (same := next((each for each in self.devices if each.id == device.id), None)) is None:
            self.devices.append(device)
        elif same.source != device.source:
            raise ArgumentError(
                f"two profiles are called `{device.profile}`; rename one: {same.source}; {device.source}"
            )

    def hide_broken_drivers(self, patch: pytest.MonkeyPatch) -> None:
        for name, value in self.environment.items():
            if value:
                patch.setenv(name, value)
            else:
                patch.delenv(name, raising=False)

    def matching(self, text: str | Target) -> list[DeviceInfo]:
        """The devices that a kind or a device id in a test's source stands for. An unknown kind has none."""
        if not is_known(text):
            return []
        wanted = Target(text)
        exact = [each for each in self.devices if each.target == str(wanted) and ("+" in each.id or each.simulated)]
        found = exact or [
            device
            for device in self.devices
            if device.kind == wanted.kind.name and wanted.device_index in (None, Target(device.target).device_index)
        ]
        # What a test simulates itself gets its own column, so that no real device is credited with it.
        if found and not exact and wanted.profile:
            same = [each for each in found if Target(each.target).profile is wanted.profile]
            found = same or [_with_options(described(find_device(wanted)), wanted, self.without)]
        if wanted.worst_case:
            twins = (twin(each, wanted.worst_case) for each in found)
            found = [*{each.id: each for each in twins}.values()]
        return found

    def specialized(self, device: DeviceInfo, text: str | Target) -> DeviceInfo:
        """The device with a test's own target options on top."""
        return _with_options(device, Target(text), self.without)


def is_known(text: object) -> bool:
    return any(kind_named(text) in (kind.name, *kind.aliases) for kind in kinds())


def is_foreign(text: object) -> bool:
    return kind_named(text) in (*FOREIGN_KINDS, *_RARE_FOREIGN_KINDS) and not is_known(text)


def kind_named(text: object) -> str:
    return re.split(r"[\s:]", str(text).strip().lower())[0]


def split_targets(text: str) -> list[str]:
    """A full target string can hold commas, so they separate only where there is no space and no `;`."""
    text = text.strip()
    plain_list = not re.search(r";|\s-", text) and "\n" not in text
    parts = [part.strip() for part in re.split("," if plain_list else r"[;\n]", text) if part.strip()]
    if not parts:
        raise ArgumentError("--targets names no target; give some, such as --targets=cuda,opencl,vulkan")
    for part in parts:
        if "," in part.split()[0]:
            raise ArgumentError(f"in {text!r}, separate the targets with ';', since a target's options can hold commas")
    return parts


def select(
    text: str | None,
    without: Sequence[str] = (),
    require_hardware: bool = False,
    allow_missing: bool = False,
    conventions: Conventions | None = None,
    worst_case: bool = False,
) -> Selection:
    conventions = conventions or Conventions()
    names = [*DEFAULT_KINDS, *conventions.more_default_targets] if text is None else split_targets(text)
    foreign = [name for name in names if conventions.allow_foreign_kinds and is_foreign(name)]
    targets = [target for name in names if name not in foreign for target in _targets_named(name)]
    if worst_case:
        targets = [
            each.with_attrs(worst_case=each.worst_case or 1) if can_simulate(each.kind) else each for each in targets
        ]
    selection = Selection(named=text is not None, without=_capability_names(without, targets))
    surveys = survey(list(dict.fromkeys(target.kind.name for target in targets if not target.profile)))
    for found in surveys.values():
        selection.notes += found.broken
        selection.environment |= found.environment
    for target in targets:
        try:
            found = Survey([described(find_device(target))]) if target.profile else surveys[target.kind.name]
            for device in _devices_of(target, found, require_hardware):
                selection.add(_with_options(device, target, selection.without))
        except DeviceError as error:
            selection.missing.append(Missing(str(target), str(error)))
    refused = not selection.devices or (selection.named and bool(selection.missing))
    selection.missing += [Missing(name, f"crosswarp has no {kind_named(name)} back end") for name in foreign]
    if refused and not allow_missing:
        lines = [f"target `{missing.target}` has no device: {missing.reason}" for missing in selection.missing]
        raise DeviceError("\n".join([*lines, "See `crosswarp doctor`, or go on without by --allow-missing-targets."]))
    if selection.without:
        selection.notes.append(f"The devices ran as if they lacked {', '.join(selection.without)}.")
    if plain := [device.label for device in selection.devices if worst_case and not device.simulated]:
        selection.notes.append(f"--worst-case did not change {', '.join(plain)}, which cannot be simulated.")
    return selection


def _targets_named(name: str) -> list[Target]:
    """Options after `fleet` go to each of its profiles."""
    head, _, options = name.partition(" ")
    return [Target(f"{each.target} {options}") for each in fleet()] if head.lower() == FLEET else [Target(name)]


def _capability_names(lists: Sequence[str], targets: Sequence[Target]) -> list[str]:
    spelled = (name for each in lists for name in re.findall(r"[^,\s]+", each.lower()))
    names = list(dict.fromkeys(name.removeprefix("supports_") for name in spelled))
    known = {
        name: None for each in targets for name, value in each.kind.capabilities.items() if isinstance(value, bool)
    }
    for name in names:
        if name not in known:
            raise ArgumentError(
                f"--without-capability takes {', '.join(known)}, not {name!r}. "
                "Lower a limit in the target, as in --targets='vulkan -max_threads_per_block=128'"
            )
    return names


def _devices_of(target: Target, found: Survey, require_hardware: bool) -> list[DeviceInfo]:
    devices, index = found.devices, target.device_index
    if not devices:
        raise DeviceError("; ".join([*found.broken, *found.reasons]) or "its driver lists none")
    if index is not None:
        if index >= len(devices):
            raise DeviceError(f"this machine has only {_listed(devices)}")
        devices = [devices[index]]
    if target.worst_case:
        devices = [twin(each, target.worst_case) for each in devices]
    if not require_hardware:
        return devices
    # The host's cores are hardware to the `cpu` target, and a stand-in for a GPU to any other.
    native = target.kind.capabilities.device_class
    real = [
        each
        for each in devices
        if not each.emulated and (native == "cpu" or each.capabilities["device_class"] != "cpu")
    ]
    if not real:
        raise DeviceError(f"--require-hardware leaves out what is emulated or runs in software: {_listed(devices)}")
    return real


def _listed(devices: Sequence[DeviceInfo]) -> str:
    return ", ".join(f"{device.label} [{device.name}]" for device in devices)


def _with_options(device: DeviceInfo, target: Target, without: Sequence[str]) -> DeviceInfo:
    """Options show in the id. What --without-capability takes away does not, so that such a run can be diffed."""
    given = {name: value for name, value in sorted(target._given.items()) if name not in OF_DEVICE}
    spelled = [str(Target(device.kind).with_attrs(**{name: value})).partition(" -")[2] for name, value in given.items()]
    given |= {name: False for name in without if name in device.capabilities}
    changed = {
        name: value for name, value in given.items() if name in device.capabilities and not isinstance(value, tuple)
    }
    return replace(
        device,
        id="+".join(dict.fromkeys([*device.id.split("+"), *spelled])),
        target=str(Target(device.target).with_attrs(**given)),
        capabilities=device.capabilities | changed,
    )
