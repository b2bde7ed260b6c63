"""What the judges have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import pytest

from crosswarp import Error
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime.device import Device
from crosswarp.runtime.module import Module
from crosswarp.runtime.observe import Observer


class Unavailable(Exception):
    """A judge's tool is not installed."""


class Judge(Observer, ABC):
    """It only notes what it hears. An error raised inside a test could be caught there, so the verdict comes later."""

    unit: ClassVar[str]
    """What it counts, in the plural."""
    why_passed_over: ClassVar[str] = ""

    def __init__(self, folder: Path) -> None:
        self.passed_over = 0
        """How many it could not judge, since the panel last took the count."""
        self.folder = folder
        """For this process alone."""

    def prepare(self, patch: pytest.MonkeyPatch) -> None:
        """Called before any driver loads. Raises Unavailable."""

    @abstractmethod
    def verdict(self) -> tuple[int, list[str]]:
        """How many things it has judged since it was last asked, and what is wrong with them."""


class KernelJudge(Judge):
    """Judges every kernel that is built for one kind of target, launched or not."""

    kind: ClassVar[str]
    unit = "kernels"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._waiting: list[CompiledKernel] = []

    @abstractmethod
    def examine(self, kernel: CompiledKernel) -> int:
        """How many things in the kernel it approves of. Raises crosswarp.Error for a fault."""

    def built(self, module: Module) -> None:
        if module.target.kind.name == self.kind:
            self._waiting.extend(module.kernels)

    def verdict(self) -> tuple[int, list[str]]:
        kernels, self._waiting = self._waiting, []
        judged, complaints = 0, []
        for kernel in kernels:
            try:
                judged += self.examine(kernel)
            except Error as error:
                judged += 1
                complaints.append(f"kernel `{kernel.name}`: {error}")
        return judged, complaints


class LaunchJudge(Judge):
    """Sits inside a driver and writes a log, in which any text is a complaint."""

    kind: ClassVar[str]
    unit = "launches"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.log = folder / f"{self.kind}.log"
        self._launches = 0
        self._devices: set[Device] = set()

    @abstractmethod
    def covers(self, device: Device) -> bool:
        """Whether the tool really is loaded, and sees this device's work."""

    def launching(self, module: Module, args: Sequence[object], device: Device, launches: int) -> None:
        if device.kind == self.kind and launches:
            self._launches += launches
            self._devices.add(device)

    def verdict(self) -> tuple[int, list[str]]:
        launches, self._launches = self._launches, 0
        devices, self._devices = self._devices, set()
        complaints = [f"it did not see the work of {each} ({each.name})" for each in devices if not self.covers(each)]
        for device in devices:
            device.sync()
        if self.log.exists() and (logged := self.log.read_bytes()):
            self.log.write_bytes(b"")
            # The tool goes on writing at its old position, which leaves a hole of zeros.
            if text := logged.replace(b"\0", b"").decode(errors="replace").strip():
                complaints.append(text)
        return launches, complaints
