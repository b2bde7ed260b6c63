"""Find the physical devices, and ask each what it can do."""

import re
from functools import cache
from typing import Any

from crosswarp.backends.vulkan.capabilities import VulkanCapabilities
from crosswarp.backends.vulkan.driver.api import (
    array,
    call,
    chain,
    check,
    create,
    ffi,
    lib,
    listed,
    strings,
    struct,
    text,
)
from crosswarp.backends.vulkan.driver.features import (
    CORE_FEATURES,
    CORE_SINCE,
    EXTENSIONS,
    FEATURES,
    MEMORY_MODEL,
    Switches,
)
from crosswarp.errors import DeviceError, UnsupportedError

_UNKNOWN_DRIVER = 0
# lavapipe 22.3 silently leaves every loop once a subgroup has tested loop conditions this often, in all its loops
# together. 26.2 does not. The releases between are not measured, so they count as affected.
_LAVAPIPE_LOOP_ITERATIONS = 65535
_LAVAPIPE_WITHOUT_LOOP_LIMIT = (26, 2)

# MoltenVK reports one subgroup size, but on these vendors' GPUs Metal picks one for each kernel.
_AMD, _INTEL = 0x1002, 0x8086

_NEWEST_VERSION = (1, 3)
_PORTABILITY_ENUMERATION = "VK_KHR_portability_enumeration"
_PORTABILITY_SUBSET = "VK_KHR_portability_subset"

_FLOAT_FEATURES = {16: ("shaderFloat16", "storageBuffer16BitAccess"), 64: ("shaderFloat64",)}
_TYPE_ORDER = (
    lib.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
    lib.VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
    lib.VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU,
    lib.VK_PHYSICAL_DEVICE_TYPE_OTHER,
    lib.VK_PHYSICAL_DEVICE_TYPE_CPU,
)


def _version(number: int) -> tuple[int, int]:
    return number >> 22 & 0x7F, number >> 12 & 0x3FF


def _extension_names(function: str, *args: Any) -> set[str]:
    extensions = listed(function, "ExtensionProperties", *args, ffi.NULL)
    return {text(extension.extensionName) for extension in extensions}


@cache
def _instance() -> tuple[Any, tuple[int, int]]:
    """The process's one instance, and its version."""
    number = ffi.new("uint32_t*")
    if not hasattr(lib, "vkEnumerateInstanceVersion"):
        raise DeviceError("the Vulkan loader is older than Vulkan 1.1")
    call("vkEnumerateInstanceVersion", number)
    version = min(_version(number[0]), _NEWEST_VERSION)
    # MoltenVK is listed only to those who ask for drivers that do not conform in full.
    portable = _PORTABILITY_ENUMERATION in _extension_names("vkEnumerateInstanceExtensionProperties")
    info = struct(
        "InstanceCreateInfo",
        flags=lib.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR if portable else 0,
        pApplicationInfo=struct("ApplicationInfo", apiVersion=version[0] << 22 | version[1] << 12),
        enabledExtensionCount=int(portable),
        ppEnabledExtensionNames=strings([_PORTABILITY_ENUMERATION]),
    )
    return create("vkCreateInstance", "Instance", info, ffi.NULL), version


class PhysicalDevice:
    """Raises DeviceError for one that cannot run our kernels."""

    def __init__(self, handle: Any, instance_version: tuple[int, int]) -> None:
        self.handle = handle
        self._properties = struct("PhysicalDeviceProperties")
        lib.vkGetPhysicalDeviceProperties(handle, self._properties)
        self.name = text(self._properties.deviceName)
        self.type: int = self._properties.deviceType
        self.api = min(_version(self._properties.apiVersion), instance_version)
        if self.api < (1, 1):
            raise DeviceError(f"{self.name} has only Vulkan 1.0, and 1.1 is needed")
        self.queue_family = self._compute_family()
        self._extensions = _extension_names("vkEnumerateDeviceExtensionProperties", handle)
        self.features = self._query_features()
        """The names of those that it has, of the features that we use."""
        self._identity = self._query("ID")
        self._driver = self._query("Driver", "VK_KHR_driver_properties")
        self._subgroup = self._query("Subgroup")
        self._sizes = self._query("SubgroupSizeControl", "VK_EXT_subgroup_size_control")
        self._floats = self._query("FloatControls", "VK_KHR_shader_float_controls")
        self.memory = struct("PhysicalDeviceMemoryProperties")
        lib.vkGetPhysicalDeviceMemoryProperties(handle, self.memory)

    def _compute_family(self) -> int:
        families = listed("vkGetPhysicalDeviceQueueFamilyProperties", "QueueFamilyProperties", self.handle)
        for index, family in enumerate(families):
            if family.queueFlags & lib.VK_QUEUE_COMPUTE_BIT:
                return index
        raise DeviceError(f"{self.name} has no compute queue")

    def _is_core(self, extension: str) -> bool:
        return extension in CORE_SINCE and self.api >= CORE_SINCE[extension]

    def has(self, extension: str) -> bool:
        return self._is_core(extension) or extension in self._extensions

    def _query(self, name: str, extension: str | None = None) -> Any:
        """A structure of properties. It is all zeros if the device lacks the extension."""
        properties = struct(f"PhysicalDevice{name}Properties")
        if extension is None or self.has(extension):
            lib.vkGetPhysicalDeviceProperties2(self.handle, struct("PhysicalDeviceProperties2", pNext=properties))
        return properties

    def _query_features(self) -> frozenset[str]:
        optional = [Switches(each) for each in FEATURES if self.has(each)]
        core = struct("PhysicalDeviceFeatures2", pNext=chain([each.pointer for each in optional]))
        lib.vkGetPhysicalDeviceFeatures2(self.handle, core)
        found = {name for name in CORE_FEATURES if getattr(core.features, name)}
        found.update(*(each.on() for each in optional))
        # The memory model alone would forbid the device scope to every shader, even one that does not use the model.
        return frozenset(found if "vulkanMemoryModelDeviceScope" in found else found - MEMORY_MODEL)

    def create_device(self) -> Any:
        """A logical device with one queue. Any shader may come later, so it gets all that we know how to ask for."""
        wanted = {_PORTABILITY_SUBSET, *(name for name in EXTENSIONS if not self._is_core(name))}
        extensions = sorted(wanted & self._extensions)
        optional = [Switches(each, self.features) for each in FEATURES if self.has(each)]
        priority = ffi.new("float*", 1.0)
        info = struct(
            "DeviceCreateInfo",
            pNext=chain([each.pointer for each in optional]),
            pEnabledFeatures=struct(
                "PhysicalDeviceFeatures", **{name: name in self.features for name in CORE_FEATURES}
            ),
            queueCreateInfoCount=1,
            pQueueCreateInfos=struct(
                "DeviceQueueCreateInfo", queueFamilyIndex=self.queue_family, queueCount=1, pQueuePriorities=priority
            ),
            enabledExtensionCount=len(extensions),
            ppEnabledExtensionNames=strings(extensions),
        )
        return create("vkCreateDevice", "Device", self.handle, info, ffi.NULL)

    def offers(self, name: str) -> bool:
        """Whether shaders can use the feature, extension, float control or kind of subgroup operation of this name."""
        if name.startswith("VK_SUBGROUP_FEATURE_"):
            in_compute = self._subgroup.supportedStages & lib.VK_SHADER_STAGE_COMPUTE_BIT
            return bool(in_compute and self._subgroup.supportedOperations & getattr(lib, name))
        return self.has(name) or name in self.features or bool(getattr(self._floats, name, 0))

    def cooperative_matrices(self, vendor: str) -> list[dict[str, int]]:
        """The products that it has, by the extension of `KHR` or of `NV`."""
        name = f"vkGetPhysicalDeviceCooperativeMatrixProperties{vendor}"
        function = ffi.cast(f"PFN_{name}", lib.vkGetInstanceProcAddr(_instance()[0], name.encode()))
        count, kind = ffi.new("uint32_t*"), f"CooperativeMatrixProperties{vendor}"
        check(name, function(self.handle, count, ffi.NULL))
        products = array(kind, [struct(kind)] * count[0])
        check(name, function(self.handle, count, products))
        fields = [field for field, _ in ffi.typeof(f"Vk{kind}").fields[2:]]
        return [{field: getattr(product, field) for field in fields} for product in products]

    def require(self, who: str, limit: str, amount: int) -> None:
        if amount > (most := getattr(self._properties.limits, limit)):
            raise UnsupportedError(limit, f"{who} needs {limit} = {amount}, but {self.name} has {most}")

    @property
    def driver_version(self) -> str:
        described = f"{text(self._driver.driverName)} {text(self._driver.driverInfo)}".strip()
        major, minor = _version(self._properties.apiVersion)
        return f"{described or f'driver {self._properties.driverVersion:#x}'}, Vulkan {major}.{minor}"

    @property
    def rank(self) -> tuple[object, ...]:
        """Sorts the likely fastest first, and does not depend on the loader's order."""
        return _TYPE_ORDER.index(self.type), self.name.casefold(), self.driver_version, list(self._identity.deviceUUID)

    @property
    def subgroups_with_required_size(self) -> int:
        """The most that a block can have if its pipeline requires their size. Zero if no pipeline can."""
        in_compute = self._sizes.requiredSubgroupSizeStages & lib.VK_SHADER_STAGE_COMPUTE_BIT
        return self._sizes.maxComputeWorkgroupSubgroups if "subgroupSizeControl" in self.features and in_compute else 0

    @property
    def _has_one_subgroup_size(self) -> bool:
        return bool(self._sizes.minSubgroupSize == self._sizes.maxSubgroupSize)

    @property
    def _keeps_subgroup_size(self) -> bool:
        """Before SPIR-V 1.6, Vulkan promises the reported size to a pipeline that does not allow it to vary."""
        metal_picks = self._driver.driverID == lib.VK_DRIVER_ID_MOLTENVK and self._properties.vendorID in (_AMD, _INTEL)
        return bool(self.subgroups_with_required_size or self._has_one_subgroup_size or not metal_picks)

    def _has_subgroup_operations(self, operations: int) -> bool:
        """Whether it has them in subgroups that are certain to be full, and of the size that it reports."""
        return bool(
            "computeFullSubgroups" in self.features
            and self._keeps_subgroup_size
            and self._subgroup.supportedStages & lib.VK_SHADER_STAGE_COMPUTE_BIT
            and self._subgroup.supportedOperations & operations == operations
        )

    def _float_widths(self, control: str, independence: int = lib.VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL) -> str:
        """The widths that offer a control. Widths that can only be set together count if all that exist do."""
        together: dict[int, list[tuple[int, ...]]] = {
            lib.VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL: [(16,), (32,), (64,)],
            lib.VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY: [(32,), (16, 64)],
        }
        groups = together.get(independence, [(16, 32, 64)])
        offered = {bits for bits in (16, 32, 64) if getattr(self._floats, f"{control}Float{bits}")}
        absent = {bits for bits, features in _FLOAT_FEATURES.items() if self.features.isdisjoint(features)}
        usable = [bits for group in groups if set(group) <= offered | absent for bits in group]
        return ",".join(map(str, sorted(offered.intersection(usable))))

    def _max_loop_iterations(self) -> int:
        if self._driver.driverID == lib.VK_DRIVER_ID_MESA_LLVMPIPE:
            release = re.search(r"Mesa (\d+)\.(\d+)", text(self._driver.driverInfo))
            if release is None or (int(release[1]), int(release[2])) < _LAVAPIPE_WITHOUT_LOOP_LIMIT:
                return _LAVAPIPE_LOOP_ITERATIONS
        return VulkanCapabilities.max_loop_iterations

    def capabilities(self) -> VulkanCapabilities:
        limits, has = self._properties.limits, self.features.issuperset
        warp_size = max(self._subgroup.subgroupSize, 1)
        threads = min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0])
        if self.subgroups_with_required_size and not self._has_one_subgroup_size:
            threads = min(threads, self.subgroups_with_required_size * warp_size)
        denormal_widths = self._float_widths("shaderDenormPreserve", self._floats.denormBehaviorIndependence)
        basic = lib.VK_SUBGROUP_FEATURE_BASIC_BIT
        return VulkanCapabilities(
            device_class="cpu" if self.type == lib.VK_PHYSICAL_DEVICE_TYPE_CPU else "gpu",
            int8=has({"shaderInt8", "storageBuffer8BitAccess"}),
            int16=has({"shaderInt16", "storageBuffer16BitAccess"}),
            int64=has({"shaderInt64"}),
            float16=has({"shaderFloat16", "storageBuffer16BitAccess"}),
            float64=has({"shaderFloat64"}),
            thread_warp_size=warp_size,
            subgroup_barrier=self._has_subgroup_operations(basic),
            subgroup_shuffle=self._has_subgroup_operations(basic | lib.VK_SUBGROUP_FEATURE_SHUFFLE_BIT),
            integer_dot_product=has({"shaderIntegerDotProduct", "shaderInt8"}),
            denormals="32" in denormal_widths,
            max_threads_per_block=threads,
            max_shared_memory_per_block=limits.maxComputeSharedMemorySize,
            max_blocks_per_axis=min(*limits.maxComputeWorkGroupCount, 2**31 - 1),
            max_buffers=min(limits.maxPerStageDescriptorStorageBuffers, limits.maxDescriptorSetStorageBuffers),
            max_buffer_bytes=min(limits.maxStorageBufferRange, self._query("Maintenance3").maxMemoryAllocationSize),
            max_loop_iterations=self._max_loop_iterations(),
            # Four floats, SPIR-V's widest vector. CPU drivers spend their wider registers on several invocations.
            vector_bytes=16,
            signed_zero_inf_nan_widths=self._float_widths("shaderSignedZeroInfNanPreserve"),
            denormal_widths=denormal_widths,
            round_to_even_widths=self._float_widths("shaderRoundingModeRTE", self._floats.roundingModeIndependence),
            sound_widened_comparisons=self._driver.driverID not in (_UNKNOWN_DRIVER, lib.VK_DRIVER_ID_MESA_LLVMPIPE),
            sound_rounding_functions=self._driver.driverID not in (_UNKNOWN_DRIVER, lib.VK_DRIVER_ID_MESA_LLVMPIPE),
            sound_float16_round_trips=self._driver.driverID
            not in (_UNKNOWN_DRIVER, lib.VK_DRIVER_ID_NVIDIA_PROPRIETARY),
        )


def physical_devices() -> list[PhysicalDevice]:
    """The usable ones, in a stable order. Raises DeviceError if there are none."""
    instance, version = _instance()
    usable, reasons = [], []
    for handle in listed("vkEnumeratePhysicalDevices", "PhysicalDevice", instance):
        try:
            usable.append(PhysicalDevice(handle, version))
        except DeviceError as reason:
            reasons.append(str(reason))
    if not usable:
        raise DeviceError("; ".join(reasons) or "the Vulkan loader lists no device")
    return sorted(usable, key=lambda device: device.rank)
