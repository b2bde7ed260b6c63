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


def compilers():
    from crosswarp.backends.vendor import Description, Resources, VendorCompiler
    from crosswarp.runtime.profile import Profile

    class Narrow(Profile):
        kind, widths = "fake", ()

        def _capabilities(self):
            return replace(KIND.capabilities, float64=False)

    class Shell(VendorCompiler):
        """A kernel's name tells it what to do."""

        name, default_device = "shell", "chip"
        script = """echo $0 >>"$FAKE_COMPILED"
            case $0 in refuse*) echo not today; exit 1;; crash*) kill -SEGV $$;; hang*) exec sleep 100;; esac"""

        def describe(self):
            if self.device == "absent":
                raise DeviceError("install it")
            return Description("1.0", Narrow(device="Narrow Chip"))

        def compile(self, kernel, folder):
            self.run(folder, "sh", "-c", self.script, kernel.name)
            return Resources(registers=7)

    return [Shell]


backend = Backend(KIND, cpu.backend.emit, discover, compilers=compilers)
absent = Backend(ABSENT, cpu.backend.emit, discover_none)
