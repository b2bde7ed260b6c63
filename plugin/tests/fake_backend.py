"""A back end from outside the project. `fake:0` and `fake:1` are the host's driver under other names."""

import os
import time
from dataclasses import replace

from crosswarp.backends import cpu
from crosswarp.backends.cpu.driver import CpuDriver
from crosswarp.backends.interface import Backend
from crosswarp.errors import DeviceError

KIND = replace(cpu.KIND, name="fake", aliases=())
ABSENT = replace(cpu.KIND, name="absent", aliases=())


class FakeDriver(CpuDriver):
    dead = False

    def __init__(self, name, emulated, **capabilities):
        super().__init__(KIND.capabilities)
        self.name, self.version, self.emulated = name, "Fake 22.3.6", emulated
        self.capabilities = replace(self.capabilities, **capabilities)

    def sync(self):
        if FakeDriver.dead:
            raise DeviceError("an illegal memory access was encountered")


def discover():
    return [FakeDriver("Big Chip", False, device_class="gpu"), FakeDriver("Small Chip", True, float64=False)]


def discover_none():
    time.sleep(float(os.environ.get("FAKE_HANG", 0)))
    raise DeviceError("install the absent driver")


backend = Backend(KIND, cpu.backend.emit, discover)
absent = Backend(ABSENT, cpu.backend.emit, discover_none)
