"""Record a call's launches in one command buffer, so that each later call is a single submit."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from crosswarp.backends.vulkan.driver.api import array, create, ffi, lib, struct
from crosswarp.backends.vulkan.driver.context import Commands, Context
from crosswarp.backends.vulkan.driver.memory import ON_HOST, Allocation, Region
from crosswarp.backends.vulkan.driver.pipeline import COMPUTE, Pipeline
from crosswarp.runtime.driver import Dispatch

_BIND_POINT = lib.VK_PIPELINE_BIND_POINT_COMPUTE
_UNIFORM_ALIGNMENT = 256
"""The most that a device may ask for."""


class _Bindings(NamedTuple):
    """What one descriptor set holds. The steps of a host loop share theirs."""

    pipeline: Pipeline
    regions: tuple[Region, ...]


def record(context: Context, dispatches: Sequence[Dispatch]) -> Commands:
    context.reclaim()
    scalars = [dispatch.loaded.scalars.pack(dispatch.scalars) for dispatch in dispatches]
    spilled = [data for data, each in zip(scalars, dispatches, strict=True) if each.loaded.scalars.binding is not None]
    uniforms = _upload(context, spilled)
    bindings = [
        _Bindings(each.loaded, each.buffers if each.loaded.scalars.binding is None else (*each.buffers, uniforms[data]))
        for data, each in zip(scalars, dispatches, strict=True)
    ]
    commands = Commands(context)
    sets = _descriptor_sets(context, commands, list(dict.fromkeys(bindings)))
    commands.uses += sets
    handle = commands.handle
    with commands.recording():
        for dispatch, data, bound in zip(dispatches, scalars, bindings, strict=True):
            pipeline = bound.pipeline
            lib.vkCmdBindPipeline(handle, _BIND_POINT, pipeline.handle)
            lib.vkCmdBindDescriptorSets(handle, _BIND_POINT, pipeline.layout, 0, 1, [sets[bound]], 0, ffi.NULL)
            if pipeline.pushes:
                lib.vkCmdPushConstants(handle, pipeline.layout, COMPUTE, 0, len(data), ffi.from_buffer(data))
            lib.vkCmdDispatch(handle, *dispatch.grid)
            commands.barrier()
    return commands


def _upload(context: Context, blocks: Sequence[bytes]) -> dict[bytes, Region]:
    """Puts the scalar blocks that are too large to push in one buffer."""
    if not blocks:
        return {}
    distinct = dict.fromkeys(blocks)
    longest = max(map(len, distinct))
    stride = longest + -longest % _UNIFORM_ALIGNMENT
    allocation = Allocation(context, stride * len(distinct), ON_HOST)
    allocation.put(0, np.frombuffer(b"".join(block.ljust(stride, b"\0") for block in distinct), np.uint8))
    return {block: Region(allocation, position * stride, stride) for position, block in enumerate(distinct)}


def _descriptor_sets(context: Context, owner: Commands, wanted: Sequence[_Bindings]) -> dict[_Bindings, Any]:
    counts = Counter(kind for each in wanted for kind in each.pipeline.descriptor_types)
    counts[lib.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER] += 1  # A pool cannot be empty.
    sizes = [struct("DescriptorPoolSize", type=kind, descriptorCount=count) for kind, count in counts.items()]
    pool = context.create(
        owner,
        "DescriptorPool",
        maxSets=len(wanted),
        poolSizeCount=len(sizes),
        pPoolSizes=array("DescriptorPoolSize", sizes),
    )
    return {each: _descriptor_set(context, pool, each) for each in wanted}


def _descriptor_set(context: Context, pool: Any, bindings: _Bindings) -> Any:
    layout = ffi.new("VkDescriptorSetLayout*", bindings.pipeline.set_layout)
    info = struct("DescriptorSetAllocateInfo", descriptorPool=pool, descriptorSetCount=1, pSetLayouts=layout)
    handle = create("vkAllocateDescriptorSets", "DescriptorSet", context.device, info)
    writes = [
        struct(
            "WriteDescriptorSet",
            dstSet=handle,
            dstBinding=binding,
            descriptorCount=1,
            descriptorType=kind,
            pBufferInfo=region.descriptor(),
        )
        for binding, kind, region in zip(
            bindings.pipeline.bindings, bindings.pipeline.descriptor_types, bindings.regions, strict=True
        )
    ]
    lib.vkUpdateDescriptorSets(context.device, len(writes), array("WriteDescriptorSet", writes), 0, ffi.NULL)
    return handle
