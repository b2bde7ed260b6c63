"""Images and samplers. Users hold texels in ordinary arrays, so a launch copies them in, and out again."""

import pyopencl as cl

from crosswarp.errors import UnsupportedError
from crosswarp.kernel.opencl_images import Texels
from crosswarp.kernel.places import ImageType

_ORDERS = {1: "R", 2: "RG", 4: "RGBA"}


def sampler(context: cl.Context, bits: int) -> cl.Sampler:
    filter_mode = cl.filter_mode.LINEAR if bits & 0x20 else cl.filter_mode.NEAREST
    return cl.Sampler(context, bool(bits & 1), cl.addressing_mode.NONE + (bits >> 1 & 7), filter_mode)


class Image:
    def __init__(self, context: cl.Context, kind: ImageType, texels: Texels, buffer: cl.Buffer) -> None:
        [device], self._kind, self._buffer = context.devices, kind, buffer
        order, channel_type = _ORDERS[texels.channels], cl.channel_type.SNORM_INT8 + texels.channel_type
        format = cl.ImageFormat(getattr(cl.channel_order, order), channel_type)
        flags = cl.mem_flags.READ_WRITE if kind.writable else cl.mem_flags.READ_ONLY
        description, is_buffer = cl.ImageDescriptor(), kind.view == "BUFFER"
        description.image_type = getattr(cl.mem_object_type, "IMAGE" + ("1D_BUFFER" if is_buffer else kind.view))
        if format not in cl.get_supported_image_formats(context, flags, description.image_type):
            name = cl.channel_type.to_string(channel_type)  # type: ignore[operator]
            raise UnsupportedError("image_format", f"{device.name} has no images of CL_{order} and CL_{name}")
        self._region, has_layers = texels.extent, kind.view.endswith("ARRAY")
        description.shape = texels.extent[: kind.axes - has_layers]  # type: ignore[assignment]
        description.array_size = texels.extent[kind.axes - 1] * has_layers
        description.pitches, description.num_mip_levels, description.num_samples = (0, 0), 0, 0
        description.buffer = buffer if is_buffer else None
        # pyopencl's public functions neither make nor copy every kind of image.
        self.handle = cl.Image.__new__(cl.Image)
        cl.Image._custom_init(self.handle, context, flags, format, description, None)

    def copy_in(self, queue: cl.CommandQueue) -> None:
        """Also if the kernel only writes, since it need not write every texel."""
        if self._kind.view != "BUFFER":
            cl._cl._enqueue_copy_buffer_to_image(queue, self._buffer, self.handle, 0, (0, 0, 0), self._region)

    def copy_out(self, queue: cl.CommandQueue) -> None:
        if self._kind.view != "BUFFER" and self._kind.writable:
            cl._cl._enqueue_copy_image_to_buffer(queue, self.handle, self._buffer, (0, 0, 0), self._region, 0)
