"""The optional parts of Vulkan that we enable on a device that has them, for our own kernels and for users' shaders."""

CORE_FEATURES = (
    "shaderInt16",
    "shaderInt64",
    "shaderFloat64",
    "shaderStorageBufferArrayDynamicIndexing",
    "shaderStorageImageExtendedFormats",
    "shaderStorageImageReadWithoutFormat",
    "shaderStorageImageWriteWithoutFormat",
)

FEATURES: dict[str, str | tuple[int, str]] = {
    "VK_KHR_16bit_storage": "16BitStorageFeatures",
    "VK_KHR_8bit_storage": "8BitStorageFeatures",
    "VK_KHR_buffer_device_address": "BufferDeviceAddressFeatures",
    "VK_KHR_cooperative_matrix": "CooperativeMatrixFeaturesKHR",
    "VK_KHR_maintenance4": "Maintenance4Features",
    "VK_KHR_shader_atomic_int64": "ShaderAtomicInt64Features",
    "VK_KHR_shader_clock": "ShaderClockFeaturesKHR",
    "VK_KHR_shader_float16_int8": "ShaderFloat16Int8Features",
    "VK_KHR_shader_integer_dot_product": "ShaderIntegerDotProductFeatures",
    "VK_KHR_shader_subgroup_extended_types": "ShaderSubgroupExtendedTypesFeatures",
    "VK_KHR_shader_subgroup_uniform_control_flow": "ShaderSubgroupUniformControlFlowFeaturesKHR",
    "VK_KHR_uniform_buffer_standard_layout": "UniformBufferStandardLayoutFeatures",
    "VK_KHR_variable_pointers": "VariablePointersFeatures",
    "VK_KHR_vulkan_memory_model": "VulkanMemoryModelFeatures",
    "VK_KHR_workgroup_memory_explicit_layout": "WorkgroupMemoryExplicitLayoutFeaturesKHR",
    "VK_KHR_zero_initialize_workgroup_memory": "ZeroInitializeWorkgroupMemoryFeatures",
    "VK_EXT_scalar_block_layout": "ScalarBlockLayoutFeatures",
    "VK_EXT_shader_atomic_float": "ShaderAtomicFloatFeaturesEXT",
    "VK_EXT_shader_atomic_float2": "ShaderAtomicFloat2FeaturesEXT",
    "VK_EXT_shader_image_atomic_int64": "ShaderImageAtomicInt64FeaturesEXT",
    "VK_EXT_subgroup_size_control": "SubgroupSizeControlFeatures",
    "VK_NV_cooperative_matrix": (1000249000, "cooperativeMatrixNV cooperativeMatrixRobustBufferAccess"),
    "VK_NV_shader_sm_builtins": "ShaderSMBuiltinsFeaturesNV",
    "VK_KHR_shader_bfloat16": (
        1000141000,
        "shaderBFloat16Type shaderBFloat16DotProduct shaderBFloat16CooperativeMatrix",
    ),
    "VK_KHR_shader_expect_assume": (1000544000, "shaderExpectAssume"),
    "VK_KHR_shader_float_controls2": (1000528000, "shaderFloatControls2"),
    "VK_KHR_shader_maximal_reconvergence": (1000434000, "shaderMaximalReconvergence"),
    "VK_KHR_shader_quad_control": (1000235000, "shaderQuadControl"),
    "VK_KHR_shader_relaxed_extended_instruction": (1000558000, "shaderRelaxedExtendedInstruction"),
    "VK_KHR_shader_subgroup_rotate": (1000416000, "shaderSubgroupRotate shaderSubgroupRotateClustered"),
    "VK_EXT_shader_float8": (1000567000, "shaderFloat8 shaderFloat8CooperativeMatrix"),
    "VK_EXT_shader_replicated_composites": (1000564000, "shaderReplicatedComposites"),
    "VK_NV_cooperative_matrix2": (
        1000593000,
        "cooperativeMatrixWorkgroupScope cooperativeMatrixFlexibleDimensions cooperativeMatrixReductions "
        "cooperativeMatrixConversions cooperativeMatrixPerElementOperations cooperativeMatrixTensorAddressing "
        "cooperativeMatrixBlockLoads",
    ),
}
"""Each extension's structure of features: its name, or its `sType` and its fields if the `vulkan` package lacks it.

NVIDIA's first cooperative matrices are spelled out too, since their feature has the same name as Khronos's.
"""

EXTENSIONS = (
    *FEATURES,
    "VK_KHR_driver_properties",
    "VK_KHR_shader_float_controls",
    "VK_KHR_shader_non_semantic_info",
    "VK_KHR_spirv_1_4",
    "VK_EXT_descriptor_indexing",
    "VK_EXT_shader_subgroup_ballot",
    "VK_EXT_shader_subgroup_vote",
    "VK_NV_shader_subgroup_partitioned",
    "VK_AMD_gcn_shader",
    "VK_AMD_gpu_shader_half_float",
    "VK_AMD_gpu_shader_int16",
    "VK_AMD_shader_ballot",
    "VK_AMD_shader_trinary_minmax",
    "VK_GOOGLE_decorate_string",
    "VK_GOOGLE_hlsl_functionality1",
    "VK_GOOGLE_user_type",
)

_TAKEN_IN = {
    (1, 1): "KHR_16bit_storage KHR_variable_pointers",
    (1, 2): "KHR_8bit_storage KHR_buffer_device_address KHR_driver_properties KHR_shader_atomic_int64 "
    "KHR_shader_float16_int8 KHR_shader_float_controls KHR_shader_subgroup_extended_types KHR_spirv_1_4 "
    "KHR_uniform_buffer_standard_layout KHR_vulkan_memory_model EXT_descriptor_indexing EXT_scalar_block_layout",
    (1, 3): "KHR_maintenance4 KHR_shader_integer_dot_product KHR_shader_non_semantic_info "
    "KHR_zero_initialize_workgroup_memory EXT_subgroup_size_control",
}
CORE_SINCE = {f"VK_{name}": version for version, names in _TAKEN_IN.items() for name in names.split()}
