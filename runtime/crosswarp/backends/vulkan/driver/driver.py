"""One Vulkan device."""

import threading
from collections.abc import Callable, Sequence

from crosswarp.backends.vulkan.driver import recording
from crosswarp.backends.vulkan.driver.api import lib
from crosswarp.backends.vulkan.driver.context import Context
from crosswarp.backends.vulkan.driver.memory import ON_DEVICE, UNIFIED, Allocation, Region, Transfers
from crosswarp.backends.vulkan.driver.physical import PhysicalDevice, physical_devices
from crosswarp.backends.vulkan.driver.pipeline import Pipeline
from crosswarp.backends.vulkan.loading import binary_to_load
from crosswarp.backends.vulkan.profile import VulkanProfile
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime.driver import Bytes, Dispatch, Driver


class VulkanDriver(Driver):
    def __init__(self, physical: PhysicalDevice) -> None:
        self.name = physical.name
        self.version = physical.driver_version
        self.capabilities = physical.profile.capabilities
        self._physical = physical
        self._placement = ON_DEVICE if physical.type == lib.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU else UNIFIED
        self._opening = threading.Lock()
        self._opened: Transfers | None = None

    @property
    def _transfers(self) -> Transfers:
        with self._opening:
            if self._opened is None:
                self._opened = Transfers(Context(self._physical))
            return self._opened

    @property
    def _context(self) -> Context:
        return self._transfers.context

    def describe(self) -> VulkanProfile:
        return self._physical.profile

    def allocate(self, nbytes: int) -> Region:
        return Region(Allocation(self._context, nbytes, self._placement), 0, nbytes)

    def view(self, memory: Region, offset: int, nbytes: int) -> Region:
        return Region(memory.allocation, memory.offset + offset, nbytes)

    def write(self, memory: Region, host: Bytes) -> None:
        self._transfers.write(memory, host)

    def read(self, memory: Region, host: Bytes) -> None:
        self._transfers.read(memory, host)

    def load(self, kernel: CompiledKernel) -> Pipeline:
        self.describe().require_kernel(kernel)
        return Pipeline(self._context, kernel, binary_to_load(kernel, self.capabilities))

    def compiler_input(self, kernel: CompiledKernel) -> tuple[bytes, str]:
        return binary_to_load(kernel, self.capabilities), ""

    def unpromised(self, kernel: CompiledKernel) -> tuple[frozenset[int], frozenset[int]]:
        return self.describe().unpromised(kernel)

    def record(self, dispatches: Sequence[Dispatch]) -> Callable[[], None]:
        for dispatch in dispatches:
            self.describe().require_launch(dispatch)
        return recording.record(self._context, dispatches).submit

    def sync(self) -> None:
        if self._opened is not None:
            self._opened.context.wait()


def discover() -> list[VulkanDriver]:
    return [VulkanDriver(physical) for physical in physical_devices()]
