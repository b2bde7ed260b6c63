"""Find the physical devices, and ask each what it can do."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from crosswarp.backends.vulkan import facts, profile_reader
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
from crosswarp.backends.vulkan.driver.switches import Switches
from crosswarp.backends.vulkan.features import CORE_FEATURES, CORE_SINCE, EXTENSIONS, FEATURES
from crosswarp.errors import DeviceError
from crosswarp.target.profile_file import Node

_NEWEST_VERSION = (1, 3)
_PORTABILITY_ENUMERATION = "VK_KHR_portability_enumeration"
_PORTABILITY_SUBSET = "VK_KHR_portability_subset"

_TYPE_ORDER = (
    lib.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
    lib.VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
    lib.VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU,
    lib.VK_PHYSICAL_DEVICE_TYPE_OTHER,
    lib.VK_PHYSICAL_DEVICE_TYPE_CPU,
)


def _version(number: int) -> tuple[int, int]:
    return number >> 22 & 0x7F, number >> 12 & 0x3FF


def _extensions(function: str, *args: Any) -> dict[str, int]:
    extensions = listed(function, "ExtensionProperties", *args, ffi.NULL)
    return {text(extension.extensionName): extension.specVersion for extension in extensions}


def _named(mask: int, bits: dict[str, int]) -> list[str]:
    return [name for name, bit in bits.items() if mask & bit]


def _spelled(structure: Any, names: facts.Facts) -> dict[str, Any]:
    """These fields, as the Vulkan Profiles format writes them."""
    kinds = {name: field.type for name, field in ffi.typeof(structure).item.fields}

    def spelled(name: str, value: Any) -> Any:
        if name.endswith(("Stages", "Operations")):
            return _named(value, facts.COMPUTE_STAGE if name.endswith("Stages") else facts.SUBGROUP_OPERATIONS)
        if kinds[name].kind == "enum":
            return ffi.string(ffi.cast(kinds[name], value))
        if kinds[name].kind == "array":
            return text(value) if isinstance(names[name], str) else list(value)
        return type(names[name])(value)

    return {name: spelled(name, getattr(structure, name)) for name in names}


@cache
def _instance() -> tuple[Any, tuple[int, int]]:
    """The process's one instance, and its version."""
    number = ffi.new("uint32_t*")
    if not hasattr(lib, "vkEnumerateInstanceVersion"):
        raise DeviceError("the Vulkan loader is older than Vulkan 1.1")
    call("vkEnumerateInstanceVersion", number)
    version = min(_version(number[0]), _NEWEST_VERSION)
    # MoltenVK is listed only to those who ask for drivers that do not conform in full.
    portable = _PORTABILITY_ENUMERATION in _extensions("vkEnumerateInstanceExtensionProperties")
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

    keeps_statistics = False
    """Whether its pipelines are to tell what the compiler made of them. Set it before `create_device`."""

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
        self._extensions = _extensions("vkEnumerateDeviceExtensionProperties", handle)
        self._identity = self._query("ID")
        self.profile = profile_reader.read(Node(self._document(), Path(self.name)))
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

    def _query(self, name: str) -> Any:
        if not name:
            return self._properties
        properties = struct(f"PhysicalDevice{name}Properties")
        lib.vkGetPhysicalDeviceProperties2(self.handle, struct("PhysicalDeviceProperties2", pNext=properties))
        return properties

    def _document(self) -> dict[str, Any]:
        """All that we ask of a device, as a file of Vulkan Profiles."""
        properties = {
            f"VkPhysicalDevice{name}Properties": _spelled(self._query(name), fields)
            for name, (extension, fields) in facts.PROPERTIES.items()
            if extension is None or self.has(extension)
        }
        limits = ffi.addressof(self._properties, "limits")
        properties["VkPhysicalDeviceProperties"]["limits"] = _spelled(limits, facts.LIMITS)
        device = {
            "extensions": dict(sorted(self._extensions.items())),
            "features": self._features(),
            "properties": properties,
            "formats": {f"VK_FORMAT_{name}": self._format(name) for name in facts.FORMATS},
        }
        profile = {
            "version": 1,
            "api-version": "{}.{}.0".format(*self.api),
            "label": self.name,
            "description": "Exported by crosswarp",
            "capabilities": ["device"],
        }
        vendors = [vendor for vendor in ("KHR", "NV") if self.has(f"VK_{vendor}_cooperative_matrix")]
        return {
            "capabilities": {"device": device},
            "profiles": {"VP_CROSSWARP_" + re.sub(r"[^A-Za-z0-9]+", "_", self.name).strip("_"): profile},
            **({profile_reader.MATRICES: {each: self._matrices(each) for each in vendors}} if vendors else {}),
        }

    def _features(self) -> dict[str, dict[str, bool]]:
        optional = [Switches(each) for each in FEATURES if self.has(each)]
        core = struct("PhysicalDeviceFeatures2", pNext=chain([each.pointer for each in optional]))
        lib.vkGetPhysicalDeviceFeatures2(self.handle, core)
        found = {"VkPhysicalDeviceFeatures": {name: bool(getattr(core.features, name)) for name in CORE_FEATURES}}
        return found | {each.structure: each.states() for each in optional}

    def _format(self, name: str) -> dict[str, Any]:
        found = struct("FormatProperties")
        lib.vkGetPhysicalDeviceFormatProperties(self.handle, getattr(lib, f"VK_FORMAT_{name}"), found)
        uses = {"optimalTilingFeatures": facts.STORAGE_IMAGE, "bufferFeatures": facts.STORAGE_TEXEL_BUFFER}
        return {"VkFormatProperties": {field: _named(getattr(found, field), bit) for field, bit in uses.items()}}

    def create_device(self) -> Any:
        """A logical device with one queue. Any shader may come later, so it gets all that we know how to ask for."""
        wanted = {_PORTABILITY_SUBSET, *(name for name in EXTENSIONS if not self._is_core(name))}
        extensions = sorted(wanted & self._extensions.keys())
        features = set(filter(self.profile.offers, self.profile.facts))
        optional = [Switches(each, features) for each in FEATURES if self.has(each)]
        structures = [each.pointer for each in optional]
        if self.keeps_statistics:
            extensions.append("VK_KHR_pipeline_executable_properties")
            wish = struct("PhysicalDevicePipelineExecutablePropertiesFeaturesKHR", pipelineExecutableInfo=1)
            structures.append(ffi.cast("VkBaseOutStructure*", wish))
        priority = ffi.new("float*", 1.0)
        info = struct(
            "DeviceCreateInfo",
            pNext=chain(structures),
            pEnabledFeatures=struct("PhysicalDeviceFeatures", **{name: name in features for name in CORE_FEATURES}),
            queueCreateInfoCount=1,
            pQueueCreateInfos=struct(
                "DeviceQueueCreateInfo", queueFamilyIndex=self.queue_family, queueCount=1, pQueuePriorities=priority
            ),
            enabledExtensionCount=len(extensions),
            ppEnabledExtensionNames=strings(extensions),
        )
        return create("vkCreateDevice", "Device", self.handle, info, ffi.NULL)

    def _matrices(self, vendor: str) -> list[dict[str, int]]:
        """The products that it has, by the extension of `KHR` or of `NV`."""
        name = f"vkGetPhysicalDeviceCooperativeMatrixProperties{vendor}"
        function = ffi.cast(f"PFN_{name}", lib.vkGetInstanceProcAddr(_instance()[0], name.encode()))
        count, kind = ffi.new("uint32_t*"), f"CooperativeMatrixProperties{vendor}"
        if not function or function(self.handle, count, ffi.NULL) < 0:
            return []
        products = array(kind, [struct(kind)] * count[0])
        check(name, function(self.handle, count, products))
        fields = [field for field, _ in ffi.typeof(f"Vk{kind}").fields[2:]]
        return [{field: getattr(products[i], field) for field in fields} for i in range(count[0])]

    @property
    def driver_version(self) -> str:
        major, minor = _version(self._properties.apiVersion)
        return f"{self.profile.driver or f'driver {self._properties.driverVersion:#x}'}, Vulkan {major}.{minor}"

    @property
    def rank(self) -> tuple[object, ...]:
        """Sorts the likely fastest first, and does not depend on the loader's order."""
        return _TYPE_ORDER.index(self.type), self.name.casefold(), self.driver_version, list(self._identity.deviceUUID)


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
