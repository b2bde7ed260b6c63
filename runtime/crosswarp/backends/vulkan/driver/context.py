"""A logical device: its queue, and the lifetime of the objects on it."""

import atexit
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from crosswarp.backends.vulkan.driver.api import call, check, create, ffi, lib, struct
from crosswarp.backends.vulkan.driver.physical import PhysicalDevice

MOST_IN_FLIGHT = 1024
"""Submissions. A driver may queue them without limit, and its memory would grow with them."""

_DEVICE_STAGES = lib.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | lib.VK_PIPELINE_STAGE_TRANSFER_BIT
_DEVICE_WRITES = lib.VK_ACCESS_SHADER_WRITE_BIT | lib.VK_ACCESS_TRANSFER_WRITE_BIT
_READS = lib.VK_ACCESS_SHADER_READ_BIT | lib.VK_ACCESS_TRANSFER_READ_BIT | lib.VK_ACCESS_HOST_READ_BIT


class Context:
    def __init__(self, physical: PhysicalDevice) -> None:
        self.physical = physical
        self.device = physical.create_device()
        self.lock = threading.RLock()
        """Vulkan leaves it to us to keep two threads from using the queue or the command pool at once."""
        self._queue = create("vkGetDeviceQueue", "Queue", self.device, physical.queue_family, 0)
        pool = struct("CommandPoolCreateInfo", queueFamilyIndex=physical.queue_family)
        self._pool = create("vkCreateCommandPool", "CommandPool", self.device, pool, ffi.NULL)
        self._in_flight = 0
        self._retired: deque[Callable[[], object]] = deque()
        # The process must not unload a driver that is still at work. The objects themselves go with the process.
        atexit.register(lambda pid: self.wait() if pid == os.getpid() else None, os.getpid())

    def own(self, owner: object, destroy: Callable[[], object]) -> None:
        """Calls `destroy` once `owner` has been collected and no work that could use it is in flight."""
        weakref.finalize(owner, self._retired.append, destroy).atexit = False

    def create(self, owner: object, kind: str, **fields: Any) -> Any:
        """A `Vk<kind>` from its `Vk<kind>CreateInfo`, which lives as long as `owner`."""
        handle = create(f"vkCreate{kind}", kind, self.device, struct(f"{kind}CreateInfo", **fields), ffi.NULL)
        self.own(owner, lambda: call(f"vkDestroy{kind}", self.device, handle, ffi.NULL))
        return handle

    def wait(self) -> None:
        """Waits for all work, then destroys what is no longer referred to."""
        with self.lock:
            if self._in_flight:
                self._in_flight = 0
                check("vkQueueWaitIdle", lib.vkQueueWaitIdle(self._queue))
            while self._retired:
                self._retired.popleft()()

    def reclaim(self) -> None:
        """Comes before making objects, so that a loop that makes and drops them stays in bounded memory."""
        if self._retired:
            self.wait()

    def submit(self, submission: Any) -> None:
        with self.lock:
            if self._in_flight >= MOST_IN_FLIGHT:
                self.wait()
            self._in_flight += 1
            if result := lib.vkQueueSubmit(self._queue, 1, submission, ffi.NULL):
                check("vkQueueSubmit", result)

    def command_buffer(self, owner: object) -> Any:
        """A pointer to the handle of a new one."""
        handles = ffi.new("VkCommandBuffer*")
        info = struct("CommandBufferAllocateInfo", commandPool=self._pool, commandBufferCount=1)
        call("vkAllocateCommandBuffers", self.device, info, handles)
        self.own(owner, lambda: lib.vkFreeCommandBuffers(self.device, self._pool, 1, handles))
        return handles


class Commands:
    """Recorded once, and submitted any number of times."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.uses: list[object] = []
        """What the commands refer to, which must live as long as they do."""
        with context.lock:
            handles = context.command_buffer(self)
        self.handle = handles[0]
        self.submission = struct("SubmitInfo", commandBufferCount=1, pCommandBuffers=handles)

    @contextmanager
    def recording(self) -> Iterator[None]:
        # It may be submitted again while it still runs.
        begin = struct("CommandBufferBeginInfo", flags=lib.VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT)
        with self._context.lock:
            call("vkBeginCommandBuffer", self.handle, begin)
            yield
            call("vkEndCommandBuffer", self.handle)

    def barrier(self) -> None:
        """Follows every dispatch and copy, and orders it before all later ones and before the host's reads."""
        memory = struct("MemoryBarrier", srcAccessMask=_DEVICE_WRITES, dstAccessMask=_DEVICE_WRITES | _READS)
        later = _DEVICE_STAGES | lib.VK_PIPELINE_STAGE_HOST_BIT
        lib.vkCmdPipelineBarrier(self.handle, _DEVICE_STAGES, later, 0, 1, memory, 0, ffi.NULL, 0, ffi.NULL)

    def submit(self) -> None:
        self._context.submit(self.submission)
