"""A kernel, compiled for a device."""

import math
from typing import Any

from crosswarp.backends.vulkan.driver.api import array, check, create, ffi, lib, struct, text
from crosswarp.backends.vulkan.driver.context import Context
from crosswarp.backends.vulkan.loading import block_bytes, descriptor_types, entry_point
from crosswarp.backends.vulkan.requirements import has_cooperative_matrices
from crosswarp.errors import CompileError, DeviceError, InternalError
from crosswarp.kernel.compiled import CompiledKernel

COMPUTE = lib.VK_SHADER_STAGE_COMPUTE_BIT


class Pipeline:
    def __init__(self, context: Context, kernel: CompiledKernel, binary: bytes) -> None:
        context.reclaim()
        signature = kernel.signature
        types = descriptor_types(signature)
        self.descriptor_types = {binding: getattr(lib, f"VK_DESCRIPTOR_TYPE_{name}") for binding, name in types.items()}
        self.descriptor_counts = {each.binding: each.element + 1 for each in signature.places}
        self.read_only = {each.binding for each in signature.places if each.image and not each.image.writable}
        sets = range(max((number + 1 for number, _ in types), default=1))
        self.set_layouts = ffi.new("VkDescriptorSetLayout[]", [self._set_layout(context, number) for number in sets])
        pushed = block_bytes(signature).get(None, 0)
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
            flags = lib.VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR * context.physical.keeps_statistics
            info = struct("ComputePipelineCreateInfo", flags=flags, stage=stage[0], layout=self.layout)
            handle = create("vkCreateComputePipelines", "Pipeline", context.device, ffi.NULL, 1, info, ffi.NULL)
        except DeviceError as error:
            raise CompileError(f"{context.physical.name} refused kernel `{kernel.name}`: {error}") from None
        self.handle = handle
        context.own(self, lambda: lib.vkDestroyPipeline(context.device, handle, ffi.NULL))

    def statistics(self, context: Context) -> tuple[int, dict[str, int]]:
        """The width of its subgroups, and the driver's own counts. The device must be one that `keeps_statistics`."""

        def listed(what: str, item: str, about: Any) -> Any:
            name = f"vkGetPipelineExecutable{what}KHR"
            function = ffi.cast(f"PFN_{name}", lib.vkGetDeviceProcAddr(context.device, name.encode()))
            count = ffi.new("uint32_t*")
            check(name, function(context.device, about, count, ffi.NULL))
            items = array(item, [struct(item)] * count[0])
            check(name, function(context.device, about, count, items))
            return items

        parts = listed("Properties", "PipelineExecutablePropertiesKHR", struct("PipelineInfoKHR", pipeline=self.handle))
        first = struct("PipelineExecutableInfoKHR", pipeline=self.handle)
        figures = listed("Statistics", "PipelineExecutableStatisticKHR", first)
        counts = (each for each in figures if each.format == lib.VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR)
        return parts[0].subgroupSize, {text(each.name): each.value.u64 for each in counts}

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
        profile, subgroups = context.physical.profile, {}
        width = kernel.fixed_width
        if kernel.lowered is not None and width is not None and kernel.block[0] % width:
            raise InternalError(f"`{kernel.name}` needs full warps of {width}, but its block is {kernel.block}")
        if width is None and kernel.lowered is None and has_cooperative_matrices(binary):
            width = profile.capabilities.thread_warp_size
        if width is not None:
            if kernel.block[0] % width == 0 and profile.offers("computeFullSubgroups"):
                subgroups["flags"] = lib.VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
            # Where the size cannot be required, it is the reported one, since we do not allow it to vary.
            if math.prod(kernel.block) <= width * profile.subgroups_with_required_size:
                size = struct("PipelineShaderStageRequiredSubgroupSizeCreateInfo", requiredSubgroupSize=width)
                subgroups["pNext"] = size
        name = ffi.new("char[]", entry_point(kernel).encode())
        return struct("PipelineShaderStageCreateInfo", stage=COMPUTE, module=module, pName=name, **subgroups)
