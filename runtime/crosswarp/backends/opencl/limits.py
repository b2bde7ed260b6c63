"""The limits of an OpenCL kernel that are known only once it is compiled."""

import math

import pyopencl as cl

from crosswarp.errors import ImpossibleLaunch, UnsupportedError
from crosswarp.kernel.compiled import CompiledKernel

TOO_LARGE = (cl.status_code.INVALID_WORK_GROUP_SIZE, cl.status_code.OUT_OF_RESOURCES)
"""How a driver refuses a launch that is past them."""

_NVIDIA = 0x10DE


class KernelLimits:
    """Made before any argument is set, so that the local memory is the kernel's own."""

    def __init__(self, kernel: cl.Kernel, device: cl.Device) -> None:
        info = cl.kernel_work_group_info
        self._device, self._where = device, f"OpenCL device `{device.name.strip()}`"
        self._most_threads = kernel.get_work_group_info(info.WORK_GROUP_SIZE, device)
        self._shared_bytes = kernel.get_work_group_info(info.LOCAL_MEM_SIZE, device)
        self._required_block = tuple(kernel.get_work_group_info(info.COMPILE_WORK_GROUP_SIZE, device))

    def check(self, kernel: CompiledKernel) -> None:
        """Comes before a launch."""
        block = tuple(kernel.block)
        # First, since a driver may give the required size as the kernel's limit, and this is no fault of the device.
        if any(self._required_block) and block != self._required_block:
            raise ImpossibleLaunch(
                f"cannot launch kernel `{kernel.name}`: it has a reqd_work_group_size of {self._required_block}, "
                f"but the block is {block} (CL_INVALID_WORK_GROUP_SIZE)"
            )
        # NVIDIA's driver gives 256 threads for kernels that run with 1,024. There the limits only explain a refusal.
        if self._device.vendor_id != _NVIDIA:
            self.require(kernel)

    def require(self, kernel: CompiledKernel) -> None:
        threads, shared_bytes = math.prod(kernel.block), self._shared_bytes + sum(kernel.shared_bytes)
        if threads > self._most_threads:
            raise UnsupportedError(
                "max_threads_per_block",
                f"kernel `{kernel.name}` needs max_threads_per_block = {threads}, "
                f"but {self._where} has {self._most_threads} for this kernel (CL_KERNEL_WORK_GROUP_SIZE)",
            )
        if shared_bytes > self._device.local_mem_size:
            raise UnsupportedError(
                "max_shared_memory_per_block",
                f"kernel `{kernel.name}` needs max_shared_memory_per_block = {shared_bytes} "
                f"(CL_KERNEL_LOCAL_MEM_SIZE), but {self._where} has {self._device.local_mem_size}",
            )
