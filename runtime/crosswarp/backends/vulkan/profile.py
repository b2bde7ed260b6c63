"""What a Vulkan device can run, from its facts. The real driver and the simulated one both decide by this."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from crosswarp.backends.vulkan import facts as vk
from crosswarp.backends.vulkan.capabilities import VulkanCapabilities
from crosswarp.backends.vulkan.emitter.float_controls import widths_without
from crosswarp.backends.vulkan.features import CORE_SINCE
from crosswarp.backends.vulkan.loading import binary_to_load, block_bytes, descriptor_types
from crosswarp.backends.vulkan.requirements import lacks_of_declared, require_enabled
from crosswarp.engine.launch import WIDTHS
from crosswarp.errors import UnsupportedError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime.driver import Dispatch
from crosswarp.runtime.profile import Profile
from crosswarp.spirv.grammar import ExecutionMode, Scope
from crosswarp.target.capabilities import Capabilities
from crosswarp.target.matrix_units import MatrixUnit, spell_units
from crosswarp.target.needs import Lack, lack_of, refuse, refuse_kernels
from crosswarp.tir.evaluate import evaluate_size

# lavapipe 22.3 silently leaves every loop once a subgroup has tested loop conditions this often, in all its loops
# together. 26.2 does not. The releases between are not measured, so they count as affected.
_LAVAPIPE_LOOP_ITERATIONS = 65535
_LAVAPIPE_WITHOUT_LOOP_LIMIT = (26, 2)

# MoltenVK reports one subgroup size, but on these vendors' GPUs Metal picks one for each kernel.
_AMD, _INTEL = 0x1002, 0x8086

_FLOAT_FEATURES = {16: ("shaderFloat16", "storageBuffer16BitAccess"), 64: ("shaderFloat64",)}
_MATRIX_TYPES = {
    "float16": (0, 1, "shaderFloat16"),
    "bfloat16": (1000141000, 1, "shaderBFloat16Type shaderBFloat16CooperativeMatrix"),
    "int8": (3, 5, "shaderInt8"),
}
"""The VkComponentTypeKHR of the factors and of the total, and the features that such a product takes."""
_SET_TOGETHER: dict[str, list[tuple[int, ...]]] = {
    vk.ALL: [(16,), (32,), (64,)],
    vk.ONLY_32: [(32,), (16, 64)],
    vk.NONE: [(16, 32, 64)],
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class VulkanProfile(Profile):
    kind = "vulkan"
    api: tuple[int, int]
    facts: vk.Facts
    matrices: Mapping[str, Sequence[Mapping[str, int]]] = field(default_factory=dict)
    """The products of cooperative matrices that it has, by the extension of `KHR` or of `NV`."""

    def offers(self, *names: str) -> bool:
        """Whether shaders can use these features, extensions, float controls and kinds of subgroup operation."""
        return all(map(self._offers, names))

    def _offers(self, name: str) -> bool:
        if name in CORE_SINCE and self.api >= CORE_SINCE[name]:
            return True
        # The memory model alone would forbid the device scope to every shader, even one that does not use the model.
        if name.startswith("vulkanMemoryModel") and not self.facts.get("vulkanMemoryModelDeviceScope"):
            return False
        return bool(self.facts.get(name) and (self.facts["supportedStages"] or name not in vk.SUBGROUP_OPERATIONS))

    @property
    def widths(self) -> tuple[int, ...]:
        """A profile that stands for many devices gives only the least size."""
        own, least, most = (self.facts[name] for name in ("subgroupSize", "minSubgroupSize", "maxSubgroupSize"))
        most = most or (own if self.facts["vendorID"] else WIDTHS[-1])
        return tuple(width for width in WIDTHS if width == own or (least or own) <= width <= most)

    @property
    def subgroups_with_required_size(self) -> int:
        """The most that a block can have if its pipeline requires their size. Zero if no pipeline can."""
        can_require = self.offers("subgroupSizeControl", "requiredSubgroupSizeStages")
        return self.facts["maxComputeWorkgroupSubgroups"] if can_require else 0

    @property
    def _has_one_subgroup_size(self) -> bool:
        return bool(self.facts["minSubgroupSize"] == self.facts["maxSubgroupSize"])

    @property
    def _keeps_subgroup_size(self) -> bool:
        """Before SPIR-V 1.6, Vulkan promises the reported size to a pipeline that does not allow it to vary."""
        metal_picks = self.facts["driverID"] == vk.MOLTENVK and self.facts["vendorID"] in (_AMD, _INTEL)
        return bool(self.subgroups_with_required_size or self._has_one_subgroup_size or not metal_picks)

    def _has_subgroup_operations(self, *kinds: str) -> bool:
        """Whether it has them in subgroups that are certain to be full, and of the size that it reports."""
        bits = (f"VK_SUBGROUP_FEATURE_{kind}_BIT" for kind in ("BASIC", *kinds))
        return self._keeps_subgroup_size and self.offers("computeFullSubgroups", *bits)

    def _float_widths(self, control: str, independence: str = vk.ALL) -> str:
        """The widths that offer a control. Widths that can only be set together count if all that exist do."""
        offered = {bits for bits in (16, 32, 64) if self.offers(f"{control}Float{bits}")}
        absent = {bits for bits, features in _FLOAT_FEATURES.items() if not any(map(self.offers, features))}
        usable = [bits for group in _SET_TOGETHER[independence] if set(group) <= offered | absent for bits in group]
        return ",".join(map(str, sorted(offered.intersection(usable))))

    def _max_loop_iterations(self) -> int:
        if self.facts["driverID"] == vk.LLVMPIPE:
            release = re.search(r"Mesa (\d+)\.(\d+)", self.facts["driverInfo"])
            if release is None or (int(release[1]), int(release[2])) < _LAVAPIPE_WITHOUT_LOOP_LIMIT:
                return _LAVAPIPE_LOOP_ITERATIONS
        return VulkanCapabilities.max_loop_iterations

    def _max_threads(self, width: int) -> int:
        threads: int = min(self.facts["maxComputeWorkGroupInvocations"], self.facts["maxComputeWorkGroupSize"][0])
        if self.subgroups_with_required_size and not self._has_one_subgroup_size:
            return min(threads, self.subgroups_with_required_size * width)
        return threads

    def _matrix_units(self) -> str:
        """The products that a subgroup takes without saturating, in the types that we multiply."""
        if not (self.offers("cooperativeMatrix", "vulkanMemoryModel") and self._has_subgroup_operations()):
            return ""
        return spell_units(
            MatrixUnit(dtype, *sizes)
            for each in self.matrices.get("KHR", ())
            for dtype, (factor, total, features) in _MATRIX_TYPES.items()
            if [each.get(f"{part}Type") for part in ("A", "B", "C", "Result")] == [factor, factor, total, total]
            and (each.get("scope"), each.get("saturatingAccumulation", 0)) == (Scope.Subgroup, 0)
            and min(sizes := [each.get(f"{axis}Size", 0) for axis in "MNK"]) > 0
            and self.offers(*features.split())
        )

    def _capabilities(self) -> VulkanCapabilities:
        facts, has, driver = self.facts, self.offers, self.facts["driverID"]
        denormal_widths = self._float_widths("shaderDenormPreserve", facts["denormBehaviorIndependence"])
        return VulkanCapabilities(
            device_class="cpu" if facts["deviceType"] == vk.CPU else "gpu",
            int8=has("shaderInt8", "storageBuffer8BitAccess"),
            int16=has("shaderInt16", "storageBuffer16BitAccess"),
            int64=has("shaderInt64"),
            float16=has("shaderFloat16", "storageBuffer16BitAccess"),
            float64=has("shaderFloat64"),
            thread_warp_size=facts["subgroupSize"],
            subgroup_barrier=self._has_subgroup_operations(),
            subgroup_shuffle=self._has_subgroup_operations("SHUFFLE"),
            subgroup_vote=self._has_subgroup_operations("VOTE"),
            subgroup_ballot=self._has_subgroup_operations("BALLOT"),
            subgroup_arithmetic=self._has_subgroup_operations("ARITHMETIC"),
            int64_atomics=has("shaderInt64", "shaderBufferInt64Atomics", "shaderSharedInt64Atomics"),
            atomic_float32_add=has("shaderBufferFloat32AtomicAdd", "shaderSharedFloat32AtomicAdd"),
            integer_dot_product=has("shaderIntegerDotProduct", "shaderInt8"),
            matrix_units=self._matrix_units(),
            denormals="32" in denormal_widths,
            max_threads_per_block=self._max_threads(facts["subgroupSize"]),
            max_shared_memory_per_block=facts["maxComputeSharedMemorySize"],
            max_blocks_per_axis=min(*facts["maxComputeWorkGroupCount"], 2**31 - 1),
            max_buffers=min(facts["maxPerStageDescriptorStorageBuffers"], facts["maxDescriptorSetStorageBuffers"]),
            max_buffer_bytes=min(facts["maxStorageBufferRange"], facts["maxMemoryAllocationSize"]),
            max_loop_iterations=self._max_loop_iterations(),
            # Four floats, SPIR-V's widest vector. CPU drivers spend their wider registers on several invocations.
            vector_bytes=16,
            signed_zero_inf_nan_widths=self._float_widths("shaderSignedZeroInfNanPreserve"),
            denormal_widths=denormal_widths,
            round_to_even_widths=self._float_widths("shaderRoundingModeRTE", facts["roundingModeIndependence"]),
            sound_widened_comparisons=driver not in ("", vk.LLVMPIPE),
            sound_rounding_functions=driver not in ("", vk.LLVMPIPE),
            sound_fences=driver not in ("", vk.LLVMPIPE),
            sound_subgroup_scans=driver not in ("", vk.MOLTENVK),
            sound_float16_round_trips=driver not in ("", vk.NVIDIA),
        )

    def at_width(self, width: int) -> Capabilities:
        offered = super().at_width(width)
        return replace(offered, max_threads_per_block=self._max_threads(offered.thread_warp_size))

    def unpromised(self, kernel: CompiledKernel) -> tuple[frozenset[int], frozenset[int]]:
        lacking = partial(widths_without, binary_to_load(kernel, self.capabilities))
        return lacking(ExecutionMode.RoundingModeRTE), lacking(ExecutionMode.DenormPreserve)

    def _beyond(self, amounts: Mapping[str, int]) -> Iterator[Lack]:
        return filter(None, (lack_of(limit, amount, self.facts) for limit, amount in amounts.items()))

    def require_kernel(self, kernel: CompiledKernel) -> None:
        super().require_kernel(kernel)
        if kernel.lowered is None:
            require_enabled(kernel.name, kernel.spirv)

    def lacks(self, kernel: CompiledKernel, known: Collection[str] = ()) -> Iterator[Lack]:
        types, sizes = descriptor_types(kernel.signature), block_bytes(kernel.signature)
        if kernel.lowered is None:
            yield from lacks_of_declared(self, kernel.spirv, known)
        counts = Counter(types.values())
        amounts = {
            "maxPushConstantsSize": sizes.pop(None, 0),
            "maxUniformBufferRange": max(sizes.values(), default=0),
            "maxBoundDescriptorSets": max((number + 1 for number, _ in types), default=1),
            "maxPerStageDescriptorUniformBuffers": counts["UNIFORM_BUFFER"],
            "maxPerStageDescriptorStorageImages": counts["STORAGE_IMAGE"] + counts["STORAGE_TEXEL_BUFFER"],
        }
        yield from self._beyond(amounts)
        if not kernel.grid[0].variables:
            yield from self._too_long(evaluate_size(kernel.grid[0], {}))
        limit = "maxComputeWorkGroupSize"
        # A block that is cut to the threads that there are also fits an axis that is as long.
        cut = self.capabilities.max_threads_per_block if "max_threads_per_block" in known else math.inf
        for axis, size, most in zip("xyz", kernel.block, self.facts[limit], strict=False):
            if min(size, cut) > most:
                yield Lack(limit, size, most, f"needs {limit} = {size} along {axis}, but {self.device} has {most}")

    def _too_long(self, blocks: int) -> list[Lack]:
        """The capability is the least of the three axes, and most desktop GPUs take far more along x."""
        most = self.facts["maxComputeWorkGroupCount"][0]
        return [Lack("max_blocks_per_axis", blocks, most)] * (blocks > most)

    def require_launch(self, dispatch: Dispatch) -> None:
        if lacks := self._too_long(dispatch.grid[0]):  # A file's program is loaded once, for all its grids.
            refuse_kernels([self.completed(dispatch.kernel, lacks)], self.device)
        for place, shape in zip(dispatch.kernel.signature.places_of("array"), dispatch.shapes, strict=False):
            if (image := place.image) is None:
                continue
            extent = image.extent(shape)
            if image.view == "BUFFER":
                use, amounts = "buffer", {"maxTexelBufferElements": math.prod(extent)}
            else:
                use, rank = "image", int(image.view[0])
                amounts = {f"maxImageDimension{rank}D": max(extent[:rank]), "maxImageArrayLayers": (*extent, 1)[rank]}
            refuse(self._beyond(amounts), "an image", self.device)
            if not self.offers(f"{use}:{image.format}"):
                raise UnsupportedError("image_format", f"{self.device} has no storage images of {image.format}")
