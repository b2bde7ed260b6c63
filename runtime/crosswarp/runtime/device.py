"""Find devices."""

from dataclasses import dataclass, field

from crosswarp.argument_types import checked
from crosswarp.errors import DeviceError
from crosswarp.members import extensible
from crosswarp.runtime.driver import Driver
from crosswarp.target.capabilities import Capabilities
from crosswarp.target.profiles import support_of
from crosswarp.target.registry import discovered, find_driver, find_kind, kinds
from crosswarp.target.target import Target


@extensible()
@dataclass(frozen=True)
class Device:
    """From `cw.device`. Two are equal if they are the same device, whatever their targets say of its capabilities."""

    id: str
    target: Target = field(compare=False)
    _driver: Driver = field(compare=False)

    @property
    def kind(self) -> str:
        return self.target.kind.name

    @property
    def name(self) -> str:
        return self._driver.name

    @property
    def driver(self) -> str:
        """The driver's name and version."""
        return self._driver.version

    @property
    def arch(self) -> str | None:
        """The architecture of a CUDA GPU or profile, such as `sm_90`. None for the emulator, and for other kinds."""
        return getattr(self._driver, "arch", None)

    @property
    def emulated(self) -> bool:
        return self._driver.emulated

    @property
    def simulated(self) -> bool:
        """Whether it is the engine under a profile, or in the worst case. Such a device is `emulated` too."""
        return self._driver.simulated

    @property
    def capabilities(self) -> Capabilities:
        return self.target.capabilities

    def sync(self) -> None:
        """Waits for all of its work."""
        self._driver.sync()

    def __str__(self) -> str:
        return f"{self.id} (emulated)" if self.emulated and not self.simulated else self.id

    def __repr__(self) -> str:
        return f"<Device {self}: {self.name}>"


@checked
def device(target: str | Target, index: int = 0) -> Device:
    """The device that the target names, or else the one at `index`. It carries the target's options."""
    wanted = Target(target)
    if wanted.profile is not None:
        if index:
            raise DeviceError(f"target `{wanted}` names a profile, but index {index} was asked for")
        return _simulated(wanted, wanted.profile)
    if wanted.device_index is not None:
        if index not in (0, wanted.device_index):
            raise DeviceError(f"target `{wanted}` names device {wanted.device_index}, but index {index} was asked for")
        index = wanted.device_index
    driver = find_driver(wanted.kind, index)
    wanted = wanted.with_attrs(from_device=index)
    if wanted.worst_case:
        return _simulated(wanted, driver.describe())
    return Device(f"{wanted.kind.name}:{index}", wanted, driver)


def simulated_id(target: Target) -> str:
    name = target.profile.name.removeprefix(f"{target.kind.name}-") if target.profile else target.device_index
    worst = {0: "", 1: "-worst-case"}.get(target.worst_case, f"-worst-case-{target.worst_case}")
    return f"{target.kind.name}:simulated-{name}{worst}"


def _simulated(target: Target, profile: object) -> Device:
    return Device(simulated_id(target), target, support_of(target.kind).simulate(profile, target.worst_case))


@checked
def devices(kind: str | None = None) -> list[Device]:
    """Every available device, or every one of a kind, in a stable order."""
    chosen = kinds() if kind is None else [find_kind(kind)]
    return [device(each.name, index) for each in chosen for index in range(len(discovered(each)[0]))]
