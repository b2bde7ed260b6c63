"""What a shader declares is enabled on a device that has it, and is an xfail on one that does not."""

import struct
from dataclasses import replace

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import testing

pytestmark = testing.parametrize_targets("vulkan")
TYPES = "#extension GL_EXT_shader_explicit_arithmetic_types : require"
MODEL = "#pragma use_vulkan_memory_model\n#extension GL_KHR_memory_scope_semantics : require"


def buffer(kind, *extensions):
    wanted = "".join(f"#extension GL_{name} : require\n" for name in extensions)
    return f"{TYPES}\n{wanted}layout(binding = 0) buffer B {{ {kind} b[]; }};\n"


# A shader that needs each feature, its array, and what four threads leave there.
SHADERS = {
    "shaderBufferInt64Atomics": (
        buffer("int64_t", "EXT_shader_atomic_int64"),
        "atomicAdd(b[0], 1l << 40);",
        np.ones(1, "int64"),
        [1 + 4 * 2**40],
    ),
    "shaderSharedInt64Atomics": (
        buffer("int64_t", "EXT_shader_atomic_int64") + "shared int64_t s;",
        "if (t == 0) s = 0; barrier(); atomicMax(s, int64_t(t) << 40); barrier(); if (t == 0) b[0] = s;",
        np.ones(1, "int64"),
        [3 * 2**40],
    ),
    "shaderBufferFloat32AtomicAdd": (
        buffer("float", "EXT_shader_atomic_float"),
        "atomicAdd(b[0], 0.5);",
        np.ones(1, "float32"),
        [3],
    ),
    "shaderSubgroupExtendedTypes": (
        buffer("int64_t", "KHR_shader_subgroup_arithmetic", "EXT_shader_subgroup_extended_types_int64"),
        "b[t] = subgroupAdd(b[t]);",
        np.arange(4),
        [6] * 4,
    ),
    "vulkanMemoryModel": (
        f"{MODEL}\n{buffer('uint')}",
        "atomicAdd(b[0], t, gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);",
        np.zeros(1, "uint32"),
        [6],
    ),
    "shaderZeroInitializeWorkgroupMemory": (
        buffer("uint", "EXT_null_initializer") + "shared uint s[4] = {};",
        "b[t] = s[t] + 1;",
        np.zeros(4, "uint32"),
        [1] * 4,
    ),
    "workgroupMemoryExplicitLayout": (
        buffer("uint", "EXT_shared_memory_block") + "shared F { float f[4]; }; shared U { uint u[4]; };",
        "f[t] = 1.0; barrier(); b[t] = u[3 - t];",
        np.zeros(4, "uint32"),
        [0x3F800000] * 4,
    ),
    "scalarBlockLayout": (
        buffer("vec3", "EXT_scalar_block_layout").replace("binding = 0", "binding = 0, scalar"),
        "b[t] = vec3(t);",
        np.zeros(12, "float32"),
        np.repeat(range(4), 3).tolist(),
    ),
    "shaderIntegerDotProduct": (
        buffer("int", "EXT_spirv_intrinsics")
        + """spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6018, 6019], id = 4450)
        int packed_dot(int a, int b, spirv_literal int format);""",
        "b[t] = packed_dot(b[t], 0x01FF0203, 0);",
        np.arange(-8, 8, dtype="int8").view("int32"),
        (np.arange(-8, 8).reshape(4, 4) @ [3, 2, -1, 1]).tolist(),
    ),
}


@pytest.fixture
def pretend(dev, monkeypatch):
    cw.nd.empty(1, "uint8", dev)  # The logical device is made with the true features, before a test hides one.

    def change(api=None, matrices=None, **facts):
        real = dev._driver.describe()
        changed = replace(real, api=api or real.api, matrices=matrices or {}, facts=real.facts | facts)
        monkeypatch.setattr(dev._driver._physical, "profile", changed)

    return change


@pytest.mark.parametrize("feature", SHADERS)
def test_a_feature_is_enabled_where_the_device_has_it(glsl, run, dev, pretend, feature):
    declarations, body, array, expected = SHADERS[feature]
    if dev._driver.describe().offers(feature):
        assert run(glsl(declarations, body).bind(1, 4), array)[0].tolist() == expected
    pretend(**{feature: False})
    with pytest.raises(cw.UnsupportedError, match=f"kernel `main` needs {feature}, which .* lacks") as raised:
        run(glsl(declarations, body).bind(1, 4), array)
    assert raised.value.capability == feature


def test_a_kind_of_subgroup_operation_is_compared(glsl, run, pretend):
    pretend(VK_SUBGROUP_FEATURE_VOTE_BIT=False)
    kernel = glsl(buffer("uint", "KHR_shader_subgroup_vote"), "b[t] = uint(subgroupAll(t < 2));")
    with pytest.raises(cw.UnsupportedError, match="needs VK_SUBGROUP_FEATURE_VOTE_BIT"):
        run(kernel.bind(1, 4), np.zeros(4, "uint32"))


def test_spirv_that_is_too_new_for_the_device_is_an_xfail(glsl, load, run, pretend, monkeypatch):
    binary = glsl("layout(push_constant) uniform P { uint n; };", "").bind(1, 1).kernels[0].spirv
    monkeypatch.setenv("PATH", "")
    pretend(api=(1, 2))
    with pytest.raises(cw.UnsupportedError, match=r"is SPIR-V 1\.6, but .* has Vulkan 1\.2"):
        run(load(binary[:5] + b"\6" + binary[6:], name="k.spv").bind(1, 1), 1)


@pytest.mark.parametrize(
    ("number", "error", "message"),
    [(5394, cw.UnsupportedError, "needs VK_NV_cooperative_vector"), (9999, cw.CompileError, "9999, which crosswarp")],
)
def test_a_capability_is_an_xfail_only_if_the_device_is_known_to_lack_it(
    glsl, load, run, pretend, number, error, message
):
    binary = glsl(buffer("uint"), "b[t] = t;").bind(1, 1).kernels[0].spirv
    kernel = load(binary[:20] + struct.pack("<2I", 2 << 16 | 17, number) + binary[20:], name="k.spv")
    pretend(VK_NV_cooperative_vector=False)
    with pytest.raises(error, match=message):
        run(kernel.bind(1, 1), np.zeros(1, "uint32"))


PRODUCT = f"""{MODEL}\n{TYPES}
#extension GL_NV_cooperative_matrix : require
layout(constant_id = 1) const int N = 8;
layout(binding = 0) readonly buffer A {{ float16_t a[]; }};
layout(binding = 1) buffer C {{ float c[]; }};"""
MULTIPLY = """fcoopmatNV<16, gl_ScopeSubgroup, N, N> x, y;
coopMatLoadNV(x, a, 0, N, false);
coopMatLoadNV(y, a, 0, N, true);
coopMatStoreNV(coopMatMulAddNV(x, y, fcoopmatNV<32, gl_ScopeSubgroup, N, N>(1.0)), c, 0, N, false);"""


def test_a_cooperative_matrix_must_have_a_shape_that_the_device_lists(glsl, run, pretend):
    module = glsl(PRODUCT, MULTIPLY, constants={"N": 4}).bind(1, 8)
    args = np.zeros(16, "float16"), np.zeros(16, "float32")
    pretend(cooperativeMatrixNV=False)
    with pytest.raises(cw.UnsupportedError, match="needs cooperativeMatrixNV"):
        run(module, *args)
    product = {"MSize": 4, "NSize": 4, "KSize": 4, "scope": 3, "AType": 0, "BType": 0, "CType": 0, "DType": 0}
    pretend(cooperativeMatrixNV=True, matrices={"NV": [product]})
    with pytest.raises(cw.UnsupportedError, match="a cooperative matrix of 4 x 4 32-bit floats"):
        run(module, *args)


def test_a_shader_can_require_its_subgroup_size(glsl, run, dev):
    width = dev.capabilities.thread_warp_size
    text = buffer("uint", "KHR_shader_subgroup_arithmetic"), "b[t] = subgroupAdd(1);"
    array = np.zeros(2 * width, "uint32")
    assert run(glsl(*text, subgroup_size=width).bind(1, 2 * width), array)[0].tolist() == [width] * 2 * width
    with pytest.raises(cw.UnsupportedError, match=f"needs thread_warp_size = {width // 2}"):
        run(glsl(*text, subgroup_size=width // 2).bind(1, 2 * width), array)
    with pytest.raises(cw.ArgumentError, match="subgroup_size is a power of two up to 128, not 24"):
        glsl(*text, subgroup_size=24)
