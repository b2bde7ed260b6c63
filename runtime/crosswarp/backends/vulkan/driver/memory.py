"""Buffers, and copies between them and the host."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from crosswarp.backends.vulkan.driver.api import WHOLE_SIZE, call, chain, create, ffi, lib, struct
from crosswarp.backends.vulkan.driver.context import Commands, Context
from crosswarp.errors import DeviceError, UnsupportedError
from crosswarp.runtime.driver import Bytes

STAGING_BYTES = 16 << 20

_SMALLEST = 32
"""Vulkan has no empty buffers. This holds one element of any type."""
_USAGE = (
    lib.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
    | lib.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
    | lib.VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT
    | lib.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
    | lib.VK_BUFFER_USAGE_TRANSFER_DST_BIT
)
_LOCAL = lib.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
_VISIBLE = lib.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT
_CACHED = lib.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
COHERENT = lib.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT

# The properties to look for in a memory type, best first. Every device has the last of each.
ON_HOST = (_VISIBLE | _CACHED, _VISIBLE)
ON_DEVICE = (_LOCAL,)
UNIFIED = (_LOCAL | _VISIBLE | _CACHED, _LOCAL)
"""Where the device works in the host's memory. Uncached memory is too slow to read, so that is staged too."""


class Allocation:
    """A buffer with memory of its own."""

    def __init__(self, context: Context, nbytes: int, placement: Sequence[int]) -> None:
        context.reclaim()
        self._device = device = context.device
        size = max(nbytes + -nbytes % _SMALLEST, _SMALLEST)
        self._addressed = context.physical.profile.offers("bufferDeviceAddress")
        usage = _USAGE | lib.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT * self._addressed
        self.buffer = context.create(self, "Buffer", size=size, usage=usage)
        needs = struct("MemoryRequirements")
        lib.vkGetBufferMemoryRequirements(device, self.buffer, needs)
        self._memory, properties, wanted = device_memory(context, self, needs, placement, self._addressed)
        self._coherent = bool(properties & COHERENT)
        call("vkBindBufferMemory", device, self.buffer, self._memory, 0)
        self.is_mapped = bool(wanted & _VISIBLE)
        if self.is_mapped:
            address = ffi.new("void**")
            call("vkMapMemory", device, self._memory, 0, WHOLE_SIZE, 0, address)
            self._mapped = np.frombuffer(ffi.buffer(address[0], size), np.uint8)

    def address(self) -> int:
        if not self._addressed:
            raise UnsupportedError("bufferDeviceAddress", "this Vulkan device cannot pass an array by its address")
        for name in (b"vkGetBufferDeviceAddress", b"vkGetBufferDeviceAddressKHR"):
            if function := lib.vkGetDeviceProcAddr(self._device, name):
                info = struct("BufferDeviceAddressInfo", buffer=self.buffer)
                return int(ffi.cast("PFN_vkGetBufferDeviceAddress", function)(self._device, info))
        raise DeviceError("the Vulkan driver offers addresses of buffers, but has no vkGetBufferDeviceAddress")

    def put(self, offset: int, host: Bytes) -> None:
        """The device must not be using the memory, here or in `get`."""
        # A flush writes whole cache lines, so the bytes around these must be current.
        self._maintain_cache("vkInvalidateMappedMemoryRanges")
        self._mapped[offset : offset + host.size] = host
        self._maintain_cache("vkFlushMappedMemoryRanges")

    def get(self, offset: int, host: Bytes) -> None:
        self._maintain_cache("vkInvalidateMappedMemoryRanges")
        host[:] = self._mapped[offset : offset + host.size]

    def _maintain_cache(self, function: str) -> None:
        if not self._coherent:
            call(function, self._device, 1, struct("MappedMemoryRange", memory=self._memory, size=WHOLE_SIZE))


def device_memory(
    context: Context, owner: object, needs: Any, placement: Sequence[int], addressed: bool = False
) -> tuple[Any, int, int]:
    """Memory that lives as long as `owner`, its properties, and the entry of `placement` that it meets."""
    index, wanted = _memory_type(context.physical.memory, needs.memoryTypeBits, placement)
    flags = [struct("MemoryAllocateFlagsInfo", flags=lib.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT)] * addressed
    info = struct("MemoryAllocateInfo", pNext=chain(flags), allocationSize=needs.size, memoryTypeIndex=index)
    try:
        memory = create("vkAllocateMemory", "DeviceMemory", context.device, info, ffi.NULL)
    except DeviceError as error:
        raise DeviceError(f"{context.physical.name} cannot allocate {needs.size} bytes: {error}") from None
    context.own(owner, lambda: lib.vkFreeMemory(context.device, memory, ffi.NULL))
    return memory, context.physical.memory.memoryTypes[index].propertyFlags, wanted


def _memory_type(properties: Any, allowed: int, placement: Sequence[int]) -> tuple[int, int]:
    """The index of the best type, and the entry of `placement` that it meets."""
    for wanted in placement:
        for index in range(properties.memoryTypeCount):
            if allowed >> index & 1 and properties.memoryTypes[index].propertyFlags & wanted == wanted:
                return index, wanted
    raise DeviceError("the Vulkan device has no type of memory for a storage buffer")


@dataclass(frozen=True)
class Region:
    allocation: Allocation
    offset: int
    nbytes: int

    def address(self) -> int:
        return self.allocation.address() + self.offset

    def descriptor(self) -> Any:
        offset, size = (self.offset, self.nbytes) if self.nbytes else (0, _SMALLEST)
        return struct("DescriptorBufferInfo", buffer=self.allocation.buffer, offset=offset, range=size)


class Transfers:
    """Copies directly where memory is mapped, and otherwise piece by piece through a staging buffer."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._staging: Allocation | None = None

    def write(self, region: Region, host: Bytes) -> None:
        with self.context.lock:
            self.context.wait()
            if region.allocation.is_mapped:
                region.allocation.put(region.offset, host)
                return
            for staging, offset, piece in self._pieces(region, host):
                staging.put(0, piece)
                self._copy(staging, region.allocation, dstOffset=offset, size=piece.size)

    def read(self, region: Region, host: Bytes) -> None:
        with self.context.lock:
            self.context.wait()
            if region.allocation.is_mapped:
                region.allocation.get(region.offset, host)
                return
            for staging, offset, piece in self._pieces(region, host):
                self._copy(region.allocation, staging, srcOffset=offset, size=piece.size)
                staging.get(0, piece)

    def _pieces(self, region: Region, host: Bytes) -> Iterator[tuple[Allocation, int, Bytes]]:
        if self._staging is None:
            self._staging = Allocation(self.context, STAGING_BYTES, ON_HOST)
        for start in range(0, host.size, STAGING_BYTES):
            yield self._staging, region.offset + start, host[start : start + STAGING_BYTES]

    def _copy(self, source: Allocation, target: Allocation, **extent: int) -> None:
        commands = Commands(self.context)
        with commands.recording():
            lib.vkCmdCopyBuffer(commands.handle, source.buffer, target.buffer, 1, struct("BufferCopy", **extent))
            commands.barrier()
        commands.submit()
        self.context.wait()
