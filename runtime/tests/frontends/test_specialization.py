import shutil
import subprocess

import pytest

import crosswarp as cw
from crosswarp import testing

pytestmark = testing.parametrize_targets("vulkan")


def shader(declarations, body, layout="local_size_x_id = 0"):
    return f"""#version 450
    layout({layout}) in;
    layout(binding = 0) buffer B {{ uint b[]; }};
    {declarations}
    void main() {{ {body} }}"""


def shared_bytes(module):
    (need,) = (each for each in module.kernels[0].needs if each.capability == "max_shared_memory_per_block")
    return int(need.amount)


def test_one_specialization_id_has_one_value(load, dev):
    constants = "layout(constant_id = 0) const int BLOCK = 32; layout(constant_id = 1) const uint OTHER = 7;"
    body = (
        "if (gl_LocalInvocationIndex == 0) { b[0] = gl_WorkGroupSize.x; b[1] = BLOCK; b[2] = 2 * BLOCK; b[3] = OTHER; }"
    )
    kernel, out = load(shader(constants, body), name="k.comp"), cw.nd.empty(4, "uint32", dev)
    for block in (64, 8):
        kernel(1, block, out)
        assert out.numpy().tolist() == [block, block, 2 * block, 7]


def test_two_axes_of_one_id_have_one_extent(load, dev):
    body = "b[gl_LocalInvocationIndex] = gl_WorkGroupSize.y;"
    kernel = load(shader("", body, "local_size_x_id = 3, local_size_y_id = 3"), name="k.comp")
    out = cw.nd.empty(16, "uint32", dev)
    kernel(1, (4, 4), out)
    assert out.numpy().tolist() == [4] * 16
    with pytest.raises(cw.ArgumentError, match="specialization id 3, which cannot be both 8 and 2"):
        kernel(1, (8, 2), out)


def test_shared_memory_sized_by_a_specialization_constant_is_counted(load, dev):
    tile = "layout(constant_id = 1) const uint N = 16384; shared uint tile[2 * N];"
    body = "uint t = gl_LocalInvocationID.x; tile[t] = 1; barrier(); b[t] = tile[63 - t];"
    with pytest.raises(cw.UnsupportedError, match="131072"):
        load(shader(tile, body, "local_size_x = 64"), name="k.comp")(1, 64, cw.nd.empty(64, "uint32", dev))


SIZES = """layout(constant_id = 0) const uint N = 1;
layout(constant_id = 1) const int M = -7;
layout(constant_id = 2) const bool F = true;"""


def test_sizes_follow_the_block_through_any_expression(load, dev):
    lengths = {
        "gl_WorkGroupSize.x * gl_WorkGroupSize.y + 1": 25,
        "(N + 31) / 32 + N % 5": 5,
        "(N << 2 | 1) ^ (N >> 3 & ~1u)": 99,
        "M / 2 + 10": 7,
        "(M >> 1) * -3": 12,
        "F && N > 8 ? N - 4 : 1": 20,
        "(M < 0 ? 3 : 4) + (!(N <= 23) ? 10 : 20)": 13,
        "uvec3(1, N, 2).zy.y": 24,
        "(gl_WorkGroupSize * 3u).x": 72,
        "N * 0x80000000u + 6": 6,
    }
    arrays = "".join(f"shared uint t{i}[{length}];" for i, length in enumerate(lengths))
    body = "".join(f"t{i}[0] = 0; b[{i}] = t{i}.length();" for i in range(len(lengths)))
    module = load(shader(SIZES + arrays, f"if (gl_LocalInvocationIndex == 0) {{ {body} }}"), name="k.comp").bind(1, 24)
    module(out := cw.nd.empty(len(lengths), "uint32", dev))
    assert out.numpy().tolist() == list(lengths.values())
    assert shared_bytes(module) == 4 * sum(lengths.values())


def test_nested_types_are_counted_and_unused_variables_are_not(load, target):
    declarations = "struct S { mat2 m; bool flags[N]; }; shared S s[N][N + 1]; shared float unused[N * 4096];"
    module = load(shader(SIZES + declarations, "s[0][0].flags[0] = true;"), name="k.comp").bind(1, 4)
    assert shared_bytes(module) == 4 * 5 * (16 + 4 * 4)


@pytest.mark.parametrize(
    ("length", "cause"),
    [
        ("(N + 31) % 47", "`t` of .* has 0 elements"),
        ("4 - int(N)", "has -12 elements"),
        ("64 / (16 - N)", "divides by zero"),
        ("N << 26", "counts them in 32 bits"),
    ],
)
def test_a_size_that_the_block_makes_impossible_is_an_error(load, target, length, cause):
    kernel = load(shader(f"{SIZES} shared uint t[{length}];", "t[0] = 1;"), name="k.comp")
    with pytest.raises(cw.ArgumentError, match=cause):
        kernel.bind(1, 16)


LOCAL_SIZE_ID = """
OpCapability Shader
OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main" %index
OpExecutionModeId %main LocalSizeId %x %y %one
OpDecorate %x SpecId 0
OpDecorate %index BuiltIn LocalInvocationIndex
OpDecorate %words ArrayStride 4
OpDecorate %block Block
OpMemberDecorate %block 0 Offset 0
OpDecorate %b DescriptorSet 0
OpDecorate %b Binding 0
%void = OpTypeVoid
%function = OpTypeFunction %void
%uint = OpTypeInt 32 0
%zero = OpConstant %uint 0
%one = OpConstant %uint 1
%x = OpSpecConstant %uint 1
%y = OpSpecConstantOp %uint IAdd %x %one
%words = OpTypeRuntimeArray %uint
%block = OpTypeStruct %words
%to_block = OpTypePointer StorageBuffer %block
%to_word = OpTypePointer StorageBuffer %uint
%to_input = OpTypePointer Input %uint
%b = OpVariable %to_block StorageBuffer
%index = OpVariable %to_input Input
%main = OpFunction %void None %function
%start = OpLabel
%i = OpLoad %uint %index
%place = OpAccessChain %to_word %b %zero %i
OpStore %place %y
OpReturn
OpFunctionEnd
"""


@pytest.mark.skipif(not shutil.which("spirv-as"), reason="spirv-as is not installed")
def test_a_local_size_given_by_ids(load, dev):
    command = ["spirv-as", "--target-env", "vulkan1.1", "-o", "-", "-"]
    binary = subprocess.run(command, input=LOCAL_SIZE_ID.encode(), capture_output=True, check=True).stdout
    kernel, out = load(binary, name="k.spv"), cw.nd.empty(12, "uint32", dev)
    kernel(1, (3, 4), out)
    assert out.numpy().tolist() == [4] * 12
    with pytest.raises(cw.ArgumentError, match=r"local size of \(3, 4, 1\)"):
        kernel(1, 3, out)
