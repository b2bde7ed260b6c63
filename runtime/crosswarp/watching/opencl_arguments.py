"""Keep the arguments of a kernel of pyopencl's, and copy them from its device for the engine."""

import struct
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from crosswarp.checker.driver import refuse_too_large
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.ir import Storage
from crosswarp.engine.launch import Argument, Bytes, Image, Memory, Packed, Shared, Slot, View
from crosswarp.kernel.opencl_images import CHANNEL_TYPES

Held = bytes | cl.Buffer | cl.Image | cl.LocalMemory | str | None
"""A string says why the checker cannot take the argument."""

_CHANNELS = {cl.channel_order.R: 1, cl.channel_order.RG: 2, cl.channel_order.RGBA: 4}


def float_bytes(value: Any, code: str) -> bytes:
    with np.errstate(over="ignore"):
        return np.array(float(value)).astype(code).tobytes()


def held(value: Any) -> Held:
    """Not the program's own object, whose lifetime a memory pool depends on, and which may be changed later."""
    if value is None or isinstance(value, cl.LocalMemory):
        return value
    if isinstance(value, cl.MemoryObjectHolder):
        own: Any = cl.MemoryObject.from_int_ptr(value.int_ptr)
        return own if isinstance(own, cl.Buffer | cl.Image) else "it takes a pipe"
    if isinstance(value, getattr(cl, "SVMPointer", ())):
        return "it takes shared virtual memory"
    if isinstance(value, cl.Sampler):
        addressing: Any = value.get_info(cl.sampler_info.ADDRESSING_MODE)
        is_linear = value.get_info(cl.sampler_info.FILTER_MODE) == cl.filter_mode.LINEAR
        is_normalized = bool(value.get_info(cl.sampler_info.NORMALIZED_COORDS))
        return struct.pack("<I", is_normalized | (addressing - cl.addressing_mode.NONE) << 1 | 0x10 << is_linear)
    if isinstance(value, cl.CommandQueue):
        return "it takes a queue"
    return memoryview(value).tobytes("A")


def copied(queue: cl.CommandQueue, given: Mapping[int, Held], storages: Sequence[Storage]) -> dict[Slot, Argument]:
    """Every byte counts as written, since the program has many ways to write that are not watched."""
    if refusal := next((each for each in given.values() if isinstance(each, str)), None):
        raise NotCheckable(refusal)
    declared = {each.slot: each for each in storages if each.slot in given and not each.is_extent}
    used = {position: value for position, value in given.items() if position in declared}
    places = _places(queue, {position: value for position, value in used.items() if isinstance(value, cl.Buffer)})
    arguments: dict[Slot, Argument] = {}
    images: dict[int, Memory] = {}
    for position, value in used.items():
        name, element = declared[position].name, declared[position].element_bytes
        if isinstance(value, cl.Buffer):
            arguments[position] = View(name, *places[position], value.size, element)
        elif isinstance(value, cl.Image):
            arguments[position] = _image(queue, value, name, images)
        elif isinstance(value, cl.LocalMemory):
            arguments[position] = Shared(name, value.size, element)
        elif isinstance(value, bytes):
            arguments[position] = Packed(value)
    return arguments


def _places(queue: cl.CommandQueue, buffers: Mapping[int, cl.Buffer]) -> dict[int, tuple[Memory, int]]:
    """A buffer and its sub-buffers lie in one memory."""
    families: dict[int, dict[int, int]] = defaultdict(dict)
    for position, buffer in buffers.items():
        facts: Any = buffer.get_info
        whole = facts(cl.mem_info.ASSOCIATED_MEMOBJECT) or buffer
        families[whole.int_ptr][position] = facts(cl.mem_info.OFFSET)
    places, total = {}, 0
    for offsets in families.values():
        start, end = min(offsets.values()), max(at + buffers[position].size for position, at in offsets.items())
        refuse_too_large(total := total + end - start)
        memory = Memory(np.zeros(end - start, np.uint8))
        for buffer, at in {buffers[position]: at - start for position, at in offsets.items()}.items():
            _read(queue, buffer, memory.data[at : at + buffer.size])
        places.update({position: (memory, at - start) for position, at in offsets.items()})
    return places


def _read(queue: cl.CommandQueue, buffer: cl.Buffer, host: Bytes) -> None:
    if buffer.flags & (cl.mem_flags.HOST_NO_ACCESS | cl.mem_flags.HOST_WRITE_ONLY):
        hidden, buffer = buffer, cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, buffer.size)
        cl.enqueue_copy(queue, buffer, hidden).wait()
    cl.enqueue_copy(queue, host, buffer)


def _image(queue: cl.CommandQueue, image: cl.Image, name: str, known: dict[int, Memory]) -> Image:
    facts: Any = image.get_image_info
    format, texel_bytes = facts(cl.image_info.FORMAT), facts(cl.image_info.ELEMENT_SIZE)
    channel_type = format.channel_data_type - cl.channel_type.SNORM_INT8
    if format.channel_order not in _CHANNELS or channel_type not in CHANNEL_TYPES["unused"].values():
        raise NotCheckable(f"it takes an image of {format}")
    axes = (facts(getattr(cl.image_info, each)) for each in ("WIDTH", "HEIGHT", "DEPTH", "ARRAY_SIZE"))
    width, height, depth = (*filter(None, axes), 1, 1)[:3]
    nbytes, channels = width * height * depth * texel_bytes, _CHANNELS[format.channel_order]
    if image.int_ptr not in known:
        refuse_too_large(nbytes)
        known[image.int_ptr] = Memory(np.zeros(nbytes, np.uint8))
        cl._cl._enqueue_read_image(queue, image, (0, 0, 0), (width, height, depth), known[image.int_ptr].data)
    texels = View(name, known[image.int_ptr], 0, nbytes, texel_bytes // channels)
    return Image(texels, (width, height, depth), channels, channel_type)
