"""The checker's engine as a judge of itself."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest

from audits.judges.judge import Judge
from crosswarp.checker.driver import EngineDriver
from crosswarp.runtime.device import Device
from crosswarp.runtime.driver import Driver
from crosswarp.runtime.module import Module
from crosswarp.target.kind import TargetKind
from crosswarp.target.registry import find_driver


class Engine(Judge):
    """Takes the place of every Vulkan and OpenCL driver, so the tests hold the engine's results to their references.

    Its complaints are the failures of those tests.
    """

    unit = "launches"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._launches = 0

    def prepare(self, patch: pytest.MonkeyPatch) -> None:
        @cache
        def in_its_place(kind: TargetKind, index: int) -> Driver:
            driver: Driver = find_driver(kind, index)
            return EngineDriver(driver) if kind.name in ("vulkan", "opencl") else driver

        patch.setattr(import_module("crosswarp.runtime.device"), "find_driver", in_its_place)

    def launching(self, module: Module, args: Sequence[object], device: Device, launches: int) -> None:
        self._launches += launches * (type(device._driver) is EngineDriver)

    def verdict(self) -> tuple[int, list[str]]:
        launches, self._launches = self._launches, 0
        return launches, []
