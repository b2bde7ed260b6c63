"""A kernel, compiled for a device."""

import math
from collections.abc import Sequence
from typing import Any

from crosswarp.backends.vulkan.driver.api import array, create, ffi, lib, struct
from crosswarp.backends.vulkan.driver.context import Context
from crosswarp.backends.vulkan.emitter.float_controls import offered_controls, with_float_controls
from crosswarp.backends.vulkan.emitter.interface import ENTRY_POINT, ScalarBlock, scalar_block
from crosswarp.errors import CompileError, DeviceError, InternalError
from crosswarp.kernel.compiled import CompiledKernel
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


def _interface(kernel: CompiledKernel) -> tuple[ScalarBlock, Sequence[int]]:
    """Where the scalars go, and the binding of each descriptor."""
    arrays, scalars = len(kernel.signature.with_role("array")), kernel.signature.with_role("scalar")
    if (layout := kernel.signature.layout) is None:
        block = scalar_block(kernel.tir)
        return block, range(arrays + (block.binding is not None))
    ends = (offset + each.dtype.nbytes for offset, each in zip(layout.offsets, scalars, strict=True))
    end, binding = max(ends, default=0), next(iter(layout.bindings[arrays:]), None)
    return ScalarBlock(tuple(layout.offsets), end + -end % 4, binding), layout.bindings


class Pipeline:
    def __init__(self, context: Context, kernel: CompiledKernel, binary: bytes) -> None:
        context.reclaim()
        self.scalars, self.bindings = _interface(kernel)
        self.descriptor_types = [lib.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER] * len(kernel.signature.with_role("array"))
        if self.scalars.binding is not None:
            self.descriptor_types.append(lib.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER)
        self.pushes = self.scalars.binding is None and self.scalars.nbytes > 0
        bindings = [
            struct("DescriptorSetLayoutBinding", binding=i, descriptorType=kind, descriptorCount=1, stageFlags=COMPUTE)
            for i, kind in zip(self.bindings, self.descriptor_types, strict=True)
        ]
        self.set_layout = context.create(
            self,
            "DescriptorSetLayout",
            bindingCount=len(bindings),
            pBindings=array("DescriptorSetLayoutBinding", bindings),
        )
        self.layout = context.create(
            self,
            "PipelineLayout",
            setLayoutCount=1,
            pSetLayouts=ffi.new("VkDescriptorSetLayout*", self.set_layout),
            pushConstantRangeCount=int(self.pushes),
            pPushConstantRanges=struct("PushConstantRange", stageFlags=COMPUTE, size=self.scalars.nbytes),
        )
        try:
            stage = self._stage(context, kernel, binary)
            info = struct("ComputePipelineCreateInfo", stage=stage[0], layout=self.layout)
            handle = create("vkCreateComputePipelines", "Pipeline", context.device, ffi.NULL, 1, info, ffi.NULL)
        except DeviceError as error:
            raise CompileError(f"{context.physical.name} refused kernel `{kernel.name}`: {error}") from None
        self.handle = handle
        context.own(self, lambda: lib.vkDestroyPipeline(context.device, handle, ffi.NULL))

    def _stage(self, context: Context, kernel: CompiledKernel, binary: bytes) -> Any:
        module = context.create(self, "ShaderModule", codeSize=len(binary), pCode=ffi.from_buffer("uint32_t[]", binary))
        subgroups = {}
        if kernel.lowered is not None and (width := kernel.lowered.warp_size) is not None:
            if kernel.block[0] % width:
                raise InternalError(f"`{kernel.name}` needs full warps of {width}, but its block is {kernel.block}")
            subgroups["flags"] = lib.VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
            # Where the size cannot be required, it is the reported one, since we do not allow it to vary.
            if math.prod(kernel.block) <= width * context.physical.subgroups_with_required_size:
                size = struct("PipelineShaderStageRequiredSubgroupSizeCreateInfo", requiredSubgroupSize=width)
                subgroups["pNext"] = size
        name = ffi.new("char[]", (kernel.symbol if kernel.lowered is None else ENTRY_POINT).encode())
        return struct("PipelineShaderStageCreateInfo", stage=COMPUTE, module=module, pName=name, **subgroups)
