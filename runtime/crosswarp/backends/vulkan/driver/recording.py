"""Record a call's launches in one command buffer, so that each later call is a single submit."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from crosswarp.backends.vulkan.driver.api import array, call, ffi, lib, struct
from crosswarp.backends.vulkan.driver.context import Commands, Context
from crosswarp.backends.vulkan.driver.images import Image, texel_buffer
from crosswarp.backends.vulkan.driver.memory import ON_HOST, Allocation, Region
from crosswarp.backends.vulkan.driver.pipeline import COMPUTE, Pipeline
from crosswarp.kernel.places import ADDRESS_BYTES, Binding, packed
from crosswarp.runtime.driver import Dispatch

_BIND_POINT = lib.VK_PIPELINE_BIND_POINT_COMPUTE
_UNIFORM_ALIGNMENT = 256
"""The most that a device may ask for."""


class _Bindings(NamedTuple):
    """What the descriptor sets of one launch hold. The steps of a host loop share theirs."""

    pipeline: Pipeline
    resources: tuple[tuple[tuple[Binding, int], Any], ...]
    """By binding and element. Each is a region, an image or the view of a texel buffer."""


def record(context: Context, dispatches: Sequence[Dispatch]) -> Commands:
    context.reclaim()
    commands = Commands(context)
    blocks = list(map(_blocks, dispatches))
    uniforms = _upload(context, (data for each in blocks for binding, data in each.items() if binding is not None))
    bindings = []
    for dispatch, own in zip(dispatches, blocks, strict=True):
        resources = {(binding, 0): uniforms[data] for binding, data in own.items() if binding is not None}
        bindings.append(_Bindings(dispatch.loaded, tuple((resources | _arrays(context, commands, dispatch)).items())))
    sets = _descriptor_sets(context, commands, list(dict.fromkeys(bindings)))
    commands.uses += [sets, [each.buffers for each in dispatches]]
    handle = commands.handle
    with commands.recording():
        for dispatch, own, bound in zip(dispatches, blocks, bindings, strict=True):
            pipeline, layout = bound.pipeline, bound.pipeline.layout
            images = {binding: each for (binding, _), each in bound.resources if isinstance(each, Image)}
            for image in images.values():
                image.copy_in(commands)
            lib.vkCmdBindPipeline(handle, _BIND_POINT, pipeline.handle)
            lib.vkCmdBindDescriptorSets(handle, _BIND_POINT, layout, 0, len(sets[bound]), sets[bound], 0, ffi.NULL)
            if data := own.get(None):
                lib.vkCmdPushConstants(handle, layout, COMPUTE, 0, len(data), ffi.from_buffer(data))
            lib.vkCmdDispatch(handle, *dispatch.grid)
            commands.barrier()
            for binding in images.keys() - pipeline.read_only:
                images[binding].copy_out(commands)
    return commands


def _blocks(dispatch: Dispatch) -> dict[Binding | None, bytes]:
    signature = dispatch.kernel.signature
    blocks = packed(signature.places, signature.in_order(dispatch.buffers, dispatch.scalars))
    for block in blocks.values():
        for offset, region in block.addresses.items():
            block.put(offset, region.address().to_bytes(ADDRESS_BYTES, "little"))
    return {binding: bytes(block.data) for binding, block in blocks.items()}


def _arrays(context: Context, commands: Commands, dispatch: Dispatch) -> dict[tuple[Binding, int], Any]:
    bound: dict[tuple[Binding, int], Any] = {}
    for position, place in enumerate(dispatch.kernel.signature.places_of("array")):
        region, kind = dispatch.buffers[position], place.image
        if place.binding is None or place.offset is not None:
            continue
        if kind is None:
            bound[place.binding, place.element] = region
        elif kind.view == "BUFFER":
            bound[place.binding, 0] = texel_buffer(context, commands, kind, region)
        else:
            bound[place.binding, 0] = Image(context, kind, region, kind.extent(dispatch.shapes[position]))
    return bound


def _upload(context: Context, blocks: Iterable[bytes]) -> dict[bytes, Region]:
    """Puts the uniform blocks in one buffer."""
    if not (distinct := dict.fromkeys(blocks)):
        return {}
    longest = max(map(len, distinct))
    stride = longest + -longest % _UNIFORM_ALIGNMENT
    allocation = Allocation(context, stride * len(distinct), ON_HOST)
    allocation.put(0, np.frombuffer(b"".join(block.ljust(stride, b"\0") for block in distinct), np.uint8))
    return {block: Region(allocation, position * stride, stride) for position, block in enumerate(distinct)}


def _descriptor_sets(context: Context, owner: Commands, wanted: Sequence[_Bindings]) -> dict[_Bindings, Any]:
    counts = Counter(each.pipeline.descriptor_types[binding] for each in wanted for (binding, _), _ in each.resources)
    counts[lib.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER] += 1  # A pool cannot be empty.
    sizes = [struct("DescriptorPoolSize", type=kind, descriptorCount=count) for kind, count in counts.items()]
    pool = context.create(
        owner,
        "DescriptorPool",
        maxSets=sum(len(each.pipeline.set_layouts) for each in wanted),
        poolSizeCount=len(sizes),
        pPoolSizes=array("DescriptorPoolSize", sizes),
    )
    return {each: _sets_of(context, pool, each) for each in wanted}


def _sets_of(context: Context, pool: Any, bindings: _Bindings) -> Any:
    layouts = bindings.pipeline.set_layouts
    info = struct(
        "DescriptorSetAllocateInfo", descriptorPool=pool, descriptorSetCount=len(layouts), pSetLayouts=layouts
    )
    handles = ffi.new("VkDescriptorSet[]", len(layouts))
    call("vkAllocateDescriptorSets", context.device, info, handles)
    writes = [
        struct(
            "WriteDescriptorSet",
            dstSet=handles[number],
            dstBinding=binding,
            dstArrayElement=element,
            descriptorCount=1,
            descriptorType=bindings.pipeline.descriptor_types[number, binding],
            **_described(resource),
        )
        for ((number, binding), element), resource in bindings.resources
    ]
    lib.vkUpdateDescriptorSets(context.device, len(writes), array("WriteDescriptorSet", writes), 0, ffi.NULL)
    return handles


def _described(resource: Any) -> dict[str, Any]:
    if isinstance(resource, Region | Image):
        return {"pBufferInfo" if isinstance(resource, Region) else "pImageInfo": resource.descriptor()}
    return {"pTexelBufferView": ffi.new("VkBufferView*", resource)}
