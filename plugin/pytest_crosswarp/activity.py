"""What one test built, launched and compared."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray as HostArray

from crosswarp import Device, Module
from crosswarp.conformance.comparison import Comparison, Record
from crosswarp.report.model import Checks, KernelSource, Measurement
from crosswarp.runtime.array import NDArray
from crosswarp.runtime.events import watchers
from crosswarp.runtime.observe import Extent, Observer
from crosswarp.target.needs import Fit, amounts
from pytest_crosswarp.replay import Trace

_KERNELS_KEPT = 8
_CALLS_ANNOUNCED = 100

Announce = Callable[[int, Checks, list[KernelSource]], None]
"""Takes the launches and checks so far and the kernels now in use, which is all that outlives a crash."""


class Activity(Observer):
    def __init__(self, device_id: str, announce: Announce | None = None) -> None:
        self._device_id, self._announce, self._calls = device_id, announce, 0
        self._latest: Module | None = None
        self.device: Device | None = None
        """Set once the test has used it."""
        self.launches, self.checks = 0, Checks()
        self.kernels: list[KernelSource] = []
        self.modules: dict[object, list[Fit]] = {}
        """What each that was launched needs. Two that are built alike are one."""
        self._launched: Module | None = None
        self.error_ratio: float | None = None
        self.measurements: list[Measurement] = []
        self.trace = Trace()

    def built(self, module: Module) -> None:
        self._note(module)

    def allocated(self, array: NDArray) -> None:
        self.trace.unwritten.add(array)

    def sharing(self, array: NDArray) -> None:
        self.trace.unwritten.discard(array._base or array)

    def copying(self, array: NDArray, host: HostArray[Any]) -> None:
        self.trace.copy(array, host)

    def launching(self, module: Module, args: Sequence[object], device: Device, launches: int) -> None:
        # A launch on another device says nothing of the one that the test names.
        if device.id == self._device_id:
            self.device = device
            self.launches += launches
            self.trace.call(module, args)
            self._note_needs(module)
            if not watchers:
                self.checked(device, launches, "none", "checking was off")
            self._note(module)

    def checked(self, device: Device, launches: int, extent: Extent, reason: str) -> None:
        if device.id != self._device_id or not launches:
            return
        self.checks.count(launches, extent, reason)
        # The driver is about to get the call, and may crash of it.
        told = self.checks.full + sum(self.checks.part.values()) + sum(self.checks.none.values())
        if told == self.launches and self._announce and self._calls <= _CALLS_ANNOUNCED:
            self._announce(self.launches, self.checks, [])

    def reused(self, device: Device, launches: int) -> None:
        self.checks.reused += launches * (device.id == self._device_id)

    def _note_needs(self, module: Module) -> None:
        if module is not self._launched:
            self._launched = module
            key = tuple((each.name, hash(each.source), each.block, each.shared_bytes) for each in module.kernels)
            if key not in self.modules:
                self.modules[key] = [Fit(each.name, amounts(each.needs)) for each in module.kernels]

    def _note(self, module: Module) -> None:
        fresh = []
        if module is not self._latest:
            self._latest, fresh = module, [KernelSource(kernel.name, kernel.source) for kernel in module.kernels]
            self.kernels = latest_kernels(self.kernels, fresh)
        self._calls += 1
        if self._announce and self._calls <= _CALLS_ANNOUNCED:
            self._announce(self.launches, self.checks, fresh)

    def hear(self, record: Record) -> None:
        if isinstance(record, Measurement):
            self.measurements.append(record)
        elif isinstance(record, Comparison):
            self.error_ratio = max(self.error_ratio or 0.0, record.error_ratio)


def latest_kernels(earlier: list[KernelSource], fresh: list[KernelSource]) -> list[KernelSource]:
    return [*fresh, *(each for each in earlier if each not in fresh)][: max(_KERNELS_KEPT, len(fresh))]
