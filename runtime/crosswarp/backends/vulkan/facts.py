"""The facts that decide what a Vulkan device can run, under Vulkan's names, and the least that it guarantees of each.

A feature, an extension, a float control, a kind of subgroup operation and a use of a format are all true or false.
"""

from typing import Any

Facts = dict[str, Any]

SUBGROUP_OPERATIONS = {
    f"VK_SUBGROUP_FEATURE_{name}_BIT": 1 << bit
    for bit, name in enumerate(
        ("BASIC", "VOTE", "ARITHMETIC", "BALLOT", "SHUFFLE", "SHUFFLE_RELATIVE", "CLUSTERED", "QUAD")
    )
}
COMPUTE_STAGE = {"VK_SHADER_STAGE_COMPUTE_BIT": 0x20}
STORAGE_IMAGE = {"VK_FORMAT_FEATURE_STORAGE_IMAGE_BIT": 0x2}
STORAGE_TEXEL_BUFFER = {"VK_FORMAT_FEATURE_STORAGE_TEXEL_BUFFER_BIT": 0x10}

LLVMPIPE, MOLTENVK, NVIDIA = (f"VK_DRIVER_ID_{name}" for name in ("MESA_LLVMPIPE", "MOLTENVK", "NVIDIA_PROPRIETARY"))
CPU = "VK_PHYSICAL_DEVICE_TYPE_CPU"
NONE, ONLY_32, ALL = (f"VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_{name}" for name in ("NONE", "32_BIT_ONLY", "ALL"))

FLOAT_CONTROLS = (
    "DenormPreserve", "DenormFlushToZero", "SignedZeroInfNanPreserve", "RoundingModeRTE", "RoundingModeRTZ",
)  # fmt: skip

LIMITS: Facts = {
    "maxComputeWorkGroupInvocations": 128,
    "maxComputeWorkGroupSize": (128, 128, 64),
    "maxComputeWorkGroupCount": (65535, 65535, 65535),
    "maxComputeSharedMemorySize": 16384,
    "maxStorageBufferRange": 2**27,
    "maxUniformBufferRange": 16384,
    "maxPushConstantsSize": 128,
    "maxBoundDescriptorSets": 4,
    "maxDescriptorSetStorageBuffers": 24,
    "maxPerStageDescriptorStorageBuffers": 4,
    "maxPerStageDescriptorUniformBuffers": 12,
    "maxPerStageDescriptorStorageImages": 4,
    "maxImageDimension1D": 4096,
    "maxImageDimension2D": 4096,
    "maxImageDimension3D": 256,
    "maxImageArrayLayers": 256,
    "maxTexelBufferElements": 65536,
}

PROPERTIES: dict[str, tuple[str | None, Facts]] = {
    "": (None, {"deviceName": "", "deviceType": "", "vendorID": 0}),
    "Driver": ("VK_KHR_driver_properties", {"driverID": "", "driverName": "", "driverInfo": ""}),
    "Maintenance3": (None, {"maxMemoryAllocationSize": 2**30}),
    "Subgroup": (None, {"subgroupSize": 1, "supportedStages": True, "supportedOperations": None}),
    "SubgroupSizeControl": (
        "VK_EXT_subgroup_size_control",
        {
            "minSubgroupSize": 0,
            "maxSubgroupSize": 0,
            "maxComputeWorkgroupSubgroups": 0,
            "requiredSubgroupSizeStages": False,
        },
    ),
    "FloatControls": (
        "VK_KHR_shader_float_controls",
        {
            "denormBehaviorIndependence": NONE,
            "roundingModeIndependence": NONE,
            **{f"shader{control}Float{bits}": False for control in FLOAT_CONTROLS for bits in (16, 32, 64)},
        },
    ),
}
"""For each `VkPhysicalDevice<name>Properties`, the extension that brings it, and the fields that we read.

Of a set of stages, the fact is whether it has the compute stage.
"""

REQUIRED_FORMATS = [
    *(f"R8G8B8A8_{kind}" for kind in ("UNORM", "SNORM", "UINT", "SINT")),
    *(
        f"{channels}_{kind}"
        for channels in ("R16G16B16A16", "R32", "R32G32", "R32G32B32A32")
        for kind in ("UINT", "SINT", "SFLOAT")
    ),
]
EXTENDED_FORMATS = [
    *(f"{each}_{kind}" for each in ("R8", "R8G8", "R16", "R16G16") for kind in ("UNORM", "SNORM", "UINT", "SINT")),
    *("R16_SFLOAT", "R16G16_SFLOAT", "R16G16B16A16_UNORM", "R16G16B16A16_SNORM"),
    *("B10G11R11_UFLOAT_PACK32", "A2B10G10R10_UNORM_PACK32", "A2B10G10R10_UINT_PACK32"),
]
"""Storage images have these too on a device with `shaderStorageImageExtendedFormats`."""
FORMATS = [*REQUIRED_FORMATS, *EXTENDED_FORMATS, "R64_UINT", "R64_SINT"]


def having(names: str) -> Facts:
    return dict.fromkeys(names.split(), True)


_SINCE: dict[tuple[int, int], Facts] = {
    (1, 1): {
        **LIMITS,
        **{name: least for _, fields in PROPERTIES.values() for name, least in fields.items()},
        **having("VK_SUBGROUP_FEATURE_BASIC_BIT"),
        **{f"{use}:{name}": True for use in ("image", "buffer") for name in REQUIRED_FORMATS},
    },
    (1, 2): having("uniformBufferStandardLayout shaderSubgroupExtendedTypes"),
    (1, 3): having(
        "vulkanMemoryModel vulkanMemoryModelDeviceScope bufferDeviceAddress subgroupSizeControl computeFullSubgroups "
        "shaderZeroInitializeWorkgroupMemory shaderIntegerDotProduct maintenance4"
    ),
    (1, 4): {
        **having(
            "shaderInt8 shaderInt16 storageBuffer8BitAccess storageBuffer16BitAccess scalarBlockLayout "
            "shaderStorageImageExtendedFormats shaderStorageBufferArrayDynamicIndexing variablePointers "
            "variablePointersStorageBuffer shaderSubgroupRotate shaderSubgroupRotateClustered shaderFloatControls2 "
            "shaderExpectAssume shaderSignedZeroInfNanPreserveFloat16 shaderSignedZeroInfNanPreserveFloat32"
        ),
        "maxComputeWorkGroupInvocations": 256,
        "maxComputeWorkGroupSize": (256, 256, 64),
        "maxUniformBufferRange": 65536,
        "maxPushConstantsSize": 256,
        "maxBoundDescriptorSets": 7,
        "maxDescriptorSetStorageBuffers": 96,
        "maxPerStageDescriptorUniformBuffers": 15,
        "maxImageDimension1D": 8192,
        "maxImageDimension2D": 8192,
        "maxImageDimension3D": 512,
        "maxImageArrayLayers": 2048,
    },
}


def completed(stated: Facts, api: tuple[int, int]) -> Facts:
    """What is stated holds even where it is less, since some drivers do not conform in full."""
    facts = {name: least for version, added in _SINCE.items() if version <= api for name, least in added.items()}
    if (facts | stated).get("shaderStorageImageExtendedFormats"):
        facts |= {f"image:{name}": True for name in EXTENDED_FORMATS}
    return facts | stated
