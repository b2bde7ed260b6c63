"""Start watching libraries, and count what they launch."""

import threading
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Self

from crosswarp.errors import DeviceError, Error
from crosswarp.report.model import Checks, DeviceInfo, KernelSource
from crosswarp.runtime.observe import Extent
from crosswarp.watching.patches import once_imported

LIBRARIES = {
    "pyopencl": {"pyopencl": "opencl"},
    "triton": {"triton.knobs": "triton_knobs", "triton": "triton_driver"},
}
"""For each of a library's modules, ours that changes it. That has a context manager `installed(watch)`."""


@dataclass
class Tally:
    """The launches on one device."""

    device: DeviceInfo
    launches: int = 0
    checks: Checks = field(default_factory=Checks)
    faults: list[Error] = field(default_factory=list)
    """What was raised, which the program may have caught."""
    kernels: list[KernelSource] = field(default_factory=list)
    """Those at fault."""


class Watch:
    """While it is entered, the launches of these libraries are checked, in every thread."""

    def __init__(self, libraries: Iterable[str]) -> None:
        self.libraries = tuple(dict.fromkeys(libraries))
        self._lock = threading.Lock()
        self._tallies: list[Tally] = []
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        for library in self.libraries:
            for theirs, ours in LIBRARIES[library].items():
                self._stack.enter_context(once_imported(theirs, partial(self._install, library, ours)))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _install(self, library: str, module: str) -> None:
        try:
            self._stack.enter_context(import_module(f"{__package__}.{module}").installed(self))
        except (AttributeError, ImportError) as error:
            raise DeviceError(f"crosswarp cannot watch this release of {library}: {error}") from error

    def tallies(self) -> list[Tally]:
        with self._lock:
            return self._tallies[:]

    def forget(self) -> None:
        with self._lock:
            self._tallies = []

    def count(self, device: DeviceInfo, extent: Extent, reason: str = "", is_reused: bool = False) -> None:
        with self._lock:
            tally = self._tally(device)
            tally.launches += 1
            tally.checks.count(1, extent, reason)
            tally.checks.reused += is_reused

    def blame(self, device: DeviceInfo, error: Error, kernel: KernelSource) -> None:
        with self._lock:
            tally = self._tally(device)
            tally.faults.append(error)
            tally.kernels += [kernel] * (kernel not in tally.kernels)

    def _tally(self, device: DeviceInfo) -> Tally:
        if all(each.device != device for each in self._tallies):
            self._tallies.append(Tally(device))
        return next(each for each in self._tallies if each.device == device)
