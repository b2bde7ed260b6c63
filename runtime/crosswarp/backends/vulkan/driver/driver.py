"""One Vulkan device."""

import threading
from collections.abc import Callable, Sequence
from functools import partial

from crosswarp.backends.vulkan.driver import recording
from crosswarp.backends.vulkan.driver.api import lib
from crosswarp.backends.vulkan.driver.context import Context
from crosswarp.backends.vulkan.driver.memory import ON_DEVICE, UNIFIED, Allocation, Region, Transfers
from crosswarp.backends.vulkan.driver.physical import PhysicalDevice, physical_devices
from crosswarp.backends.vulkan.driver.pipeline import Pipeline, binary_to_load
from crosswarp.backends.vulkan.emitter.float_controls import widths_without
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime.driver import Bytes, Dispatch, Driver
from crosswarp.spirv.grammar import ExecutionMode


class VulkanDriver(Driver):
    def __init__(self, physical: PhysicalDevice) -> None:
        self.name = physical.name
        self.version = physical.driver_version
        self.capabilities = physical.capabilities()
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

    def allocate(self, nbytes: int) -> Region:
        return Region(Allocation(self._context, nbytes, self._placement), 0, nbytes)

    def view(self, memory: Region, offset: int, nbytes: int) -> Region:
        return Region(memory.allocation, memory.offset + offset, nbytes)

    def write(self, memory: Region, host: Bytes) -> None:
        self._transfers.write(memory, host)

    def read(self, memory: Region, host: Bytes) -> None:
        self._transfers.read(memory, host)

    def load(self, kernel: CompiledKernel) -> Pipeline:
        return Pipeline(self._context, kernel, binary_to_load(kernel, self.capabilities))

    def compiler_input(self, kernel: CompiledKernel) -> tuple[bytes, str]:
        return binary_to_load(kernel, self.capabilities), ""

    def unpromised(self, kernel: CompiledKernel) -> tuple[frozenset[int], frozenset[int]]:
        lacking = partial(widths_without, binary_to_load(kernel, self.capabilities))
        return lacking(ExecutionMode.RoundingModeRTE), lacking(ExecutionMode.DenormPreserve)

    def record(self, dispatches: Sequence[Dispatch]) -> Callable[[], None]:
        return recording.record(self._context, dispatches).submit

    def sync(self) -> None:
        if self._opened is not None:
            self._opened.context.wait()


def discover() -> list[VulkanDriver]:
    return [VulkanDriver(physical) for physical in physical_devices()]
