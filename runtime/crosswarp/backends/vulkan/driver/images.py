"""Storage images. Users hold their texels in ordinary arrays, so a launch copies them in, and out again."""

from typing import Any

from crosswarp.backends.vulkan.driver.api import call, ffi, lib, struct
from crosswarp.backends.vulkan.driver.context import Commands, Context
from crosswarp.backends.vulkan.driver.memory import ON_DEVICE, Region, device_memory
from crosswarp.kernel.places import ImageType

_COLOR = lib.VK_IMAGE_ASPECT_COLOR_BIT
_GENERAL = lib.VK_IMAGE_LAYOUT_GENERAL
_USAGE = lib.VK_IMAGE_USAGE_STORAGE_BIT | lib.VK_IMAGE_USAGE_TRANSFER_SRC_BIT | lib.VK_IMAGE_USAGE_TRANSFER_DST_BIT


def _format(kind: ImageType) -> int:
    return int(getattr(lib, f"VK_FORMAT_{kind.format}"))


def texel_buffer(context: Context, owner: Commands, kind: ImageType, region: Region) -> Any:
    """A view of the array's own memory."""
    number = _format(kind)
    buffer = region.allocation.buffer
    return context.create(owner, "BufferView", buffer=buffer, format=number, offset=region.offset, range=region.nbytes)


class Image:
    def __init__(self, context: Context, kind: ImageType, region: Region, extent: tuple[int, int, int]) -> None:
        self._region, rank = region, int(kind.view[0])
        size, layers = (*extent[:rank], 1, 1)[:3], (*extent, 1)[rank]
        number = _format(kind)
        self._handle = context.create(
            self,
            "Image",
            imageType=getattr(lib, f"VK_IMAGE_TYPE_{rank}D"),
            format=number,
            extent=size,
            mipLevels=1,
            arrayLayers=layers,
            samples=lib.VK_SAMPLE_COUNT_1_BIT,
            usage=_USAGE,
        )
        needs = struct("MemoryRequirements")
        lib.vkGetImageMemoryRequirements(context.device, self._handle, needs)
        call("vkBindImageMemory", context.device, self._handle, device_memory(context, self, needs, ON_DEVICE)[0], 0)
        self._all = {"aspectMask": _COLOR, "levelCount": 1, "layerCount": layers}
        view_type = getattr(lib, f"VK_IMAGE_VIEW_TYPE_{kind.view}")
        self._view = context.create(
            self, "ImageView", image=self._handle, viewType=view_type, format=number, subresourceRange=self._all
        )
        layout = {"aspectMask": _COLOR, "layerCount": layers}
        self._copy = struct("BufferImageCopy", bufferOffset=region.offset, imageSubresource=layout, imageExtent=size)

    def descriptor(self) -> Any:
        return struct("DescriptorImageInfo", imageView=self._view, imageLayout=_GENERAL)

    def copy_in(self, commands: Commands) -> None:
        change = struct(
            "ImageMemoryBarrier",
            srcAccessMask=lib.VK_ACCESS_MEMORY_WRITE_BIT,
            dstAccessMask=lib.VK_ACCESS_TRANSFER_WRITE_BIT,
            newLayout=_GENERAL,
            image=self._handle,
            subresourceRange=self._all,
        )
        stages = lib.VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, lib.VK_PIPELINE_STAGE_TRANSFER_BIT
        lib.vkCmdPipelineBarrier(commands.handle, *stages, 0, 0, ffi.NULL, 0, ffi.NULL, 1, change)
        lib.vkCmdCopyBufferToImage(
            commands.handle, self._region.allocation.buffer, self._handle, _GENERAL, 1, self._copy
        )
        commands.barrier()

    def copy_out(self, commands: Commands) -> None:
        lib.vkCmdCopyImageToBuffer(
            commands.handle, self._handle, _GENERAL, self._region.allocation.buffer, 1, self._copy
        )
        commands.barrier()
