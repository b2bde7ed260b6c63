"""A kernel, compiled for a device."""

import math
from collections import Counter
from collections.abc import Mapping
from itertools import repeat
from typing import Any

from crosswarp.backends.vulkan.driver.api import array, create, ffi, lib, struct
from crosswarp.backends.vulkan.driver.context import Context
from crosswarp.backends.vulkan.driver.physical import PhysicalDevice
from crosswarp.backends.vulkan.driver.requirements import has_cooperative_matrices, require_declared
from crosswarp.backends.vulkan.emitter.float_controls import offered_controls, with_float_controls
from crosswarp.errors import CompileError, DeviceError, InternalError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.kernel.places import ENTRY_POINT, Binding, Place, packed
from crosswarp.kernel.signature import Signature
from crosswarp.spirv.grammar import ExecutionModel, Op
from crosswarp.spirv.instructions import decode, read_string
from crosswarp.target.capabilities import Capabilities

COMPUTE = lib.VK_SHADER_STAGE_COMPUTE_BIT


def binary_to_load(kernel: CompiledKernel, device: Capabilities) -> bytes:
    """The kernel's SPIR-V, with the float controls of the device that it is about to run on."""
    binary, options = kernel.spirv, kernel.options
    if kernel.lowered is None:
        return binary
    if options.compile is not None:
        entries = [each.operands for each in decode(binary) if each.opcode == Op.EntryPoint]
        if not any(each[0] == ExecutionModel.GLCompute and read_string(each[2:])[0] == ENTRY_POINT for each in entries):
            raise CompileError(f"what `compile` made of `{kernel.name}` has no compute entry point `{ENTRY_POINT}`")
        return binary
    asked, offered = offered_controls(kernel.target.capabilities), offered_controls(device)
    controls = offered if kernel.target.device_index is None else asked & offered
    return binary if options.fast_math or controls == asked else with_float_controls(binary, controls)


def _descriptor_type(place: Place) -> str:
    if place.image is not None:
        return "STORAGE_TEXEL_BUFFER" if place.image.view == "BUFFER" else "STORAGE_IMAGE"
    return "STORAGE_BUFFER" if place.offset is None else "UNIFORM_BUFFER"


def _block_bytes(signature: Signature) -> dict[Binding | None, int]:
    scalars = (each.dtype.numpy.type(0) for each in signature.with_role("scalar"))
    blocks = packed(signature.places, signature.in_order(repeat(None), scalars))
    return {binding: len(block.data) for binding, block in blocks.items()}


def _require_limits(physical: PhysicalDevice, kernel: CompiledKernel, types: Mapping[Binding, str]) -> None:
    counts, sizes = Counter(types.values()), _block_bytes(kernel.signature)
    amounts = {
        "maxPushConstantsSize": sizes.pop(None, 0),
        "maxUniformBufferRange": max(sizes.values(), default=0),
        "maxBoundDescriptorSets": max((number + 1 for number, _ in types), default=1),
        "maxPerStageDescriptorUniformBuffers": counts["UNIFORM_BUFFER"],
        "maxPerStageDescriptorStorageImages": counts["STORAGE_IMAGE"] + counts["STORAGE_TEXEL_BUFFER"],
    }
    for limit, amount in amounts.items():
        physical.require(f"kernel `{kernel.name}`", limit, amount)


class Pipeline:
    def __init__(self, context: Context, kernel: CompiledKernel, binary: bytes) -> None:
        context.reclaim()
        signature = kernel.signature
        types = {place.binding: _descriptor_type(place) for place in signature.places if place.binding is not None}
        if kernel.lowered is None:
            require_declared(context.physical, kernel.name, binary)
        _require_limits(context.physical, kernel, types)
        self.descriptor_types = {binding: getattr(lib, f"VK_DESCRIPTOR_TYPE_{name}") for binding, name in types.items()}
        self.descriptor_counts = {each.binding: each.element + 1 for each in signature.places}
        self.read_only = {each.binding for each in signature.places if each.image and not each.image.writable}
        sets = range(max((number + 1 for number, _ in types), default=1))
        self.set_layouts = ffi.new("VkDescriptorSetLayout[]", [self._set_layout(context, number) for number in sets])
        pushed = _block_bytes(signature).get(None, 0)
        self.layout = context.create(
            self,
            "PipelineLayout",
            setLayoutCount=len(sets),
            pSetLayouts=self.set_layouts,
            pushConstantRangeCount=int(pushed > 0),
            pPushConstantRanges=struct("PushConstantRange", stageFlags=COMPUTE, size=pushed),
        )
        try:
            stage = self._stage(context, kernel, binary)
            info = struct("ComputePipelineCreateInfo", stage=stage[0], layout=self.layout)
            handle = create("vkCreateComputePipelines", "Pipeline", context.device, ffi.NULL, 1, info, ffi.NULL)
        except DeviceError as error:
            raise CompileError(f"{context.physical.name} refused kernel `{kernel.name}`: {error}") from None
        self.handle = handle
        context.own(self, lambda: lib.vkDestroyPipeline(context.device, handle, ffi.NULL))

    def _set_layout(self, context: Context, number: int) -> Any:
        bindings = [
            struct(
                "DescriptorSetLayoutBinding",
                binding=i,
                descriptorType=kind,
                descriptorCount=self.descriptor_counts[number, i],
                stageFlags=COMPUTE,
            )
            for (within, i), kind in self.descriptor_types.items()
            if within == number
        ]
        listed = array("DescriptorSetLayoutBinding", bindings)
        return context.create(self, "DescriptorSetLayout", bindingCount=len(bindings), pBindings=listed)

    def _stage(self, context: Context, kernel: CompiledKernel, binary: bytes) -> Any:
        module = context.create(self, "ShaderModule", codeSize=len(binary), pCode=ffi.from_buffer("uint32_t[]", binary))
        physical, subgroups = context.physical, {}
        width = kernel.fixed_width
        if kernel.lowered is not None and width is not None and kernel.block[0] % width:
            raise InternalError(f"`{kernel.name}` needs full warps of {width}, but its block is {kernel.block}")
        if width is None and kernel.lowered is None and has_cooperative_matrices(binary):
            width = physical.capabilities().thread_warp_size
        if width is not None:
            if kernel.block[0] % width == 0 and physical.offers("computeFullSubgroups"):
                subgroups["flags"] = lib.VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
            # Where the size cannot be required, it is the reported one, since we do not allow it to vary.
            if math.prod(kernel.block) <= width * physical.subgroups_with_required_size:
                size = struct("PipelineShaderStageRequiredSubgroupSizeCreateInfo", requiredSubgroupSize=width)
                subgroups["pNext"] = size
        name = ffi.new("char[]", (kernel.symbol if kernel.lowered is None else ENTRY_POINT).encode())
        return struct("PipelineShaderStageCreateInfo", stage=COMPUTE, module=module, pName=name, **subgroups)
