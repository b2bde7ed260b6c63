import json

import numpy as np
import pytest

import crosswarp as cw
from crosswarp.checker.watch import checking


def call(kernel, target, block, *arrays, **launch):
    dev = cw.device(target)
    given = [cw.nd.array(each, dev) if isinstance(each, np.ndarray) else each for each in arrays]
    kernel(1, block, *given, **launch)
    return given[0].numpy().tolist()


def refusal(*arguments, **launch):
    with pytest.raises(cw.UnsupportedError) as raised:
        call(*arguments, **launch)
    return raised.value.capability


def shader(declarations, body, **options):
    layout = "layout(local_size_x_id = 0, local_size_y_id = 1, local_size_z_id = 2) in;"
    out = "layout(binding = 0) buffer B { uint b[]; };"
    return cw.load_source(f"#version 450\n{declarations}\n{layout}\n{out}\nvoid main() {{ {body} }}", "glsl", **options)


def words(count=1):
    return np.zeros(count, "uint32")


def test_a_shader_runs_at_the_profile_s_width_or_another_of_its_range():
    kernel = shader("#extension GL_KHR_shader_subgroup_basic : require", "b[0] = gl_SubgroupSize;")
    wanted = {"mali": 16, "adreno": 64, "vulkan-minimum": 1, "intel": 32, "intel -thread_warp_size=8": 8}
    assert {name: call(kernel, f"vulkan -profile={name}", 1, words())[0] for name in wanted} == wanted
    assert refusal(kernel, "vulkan -profile=webgpu", 1, words()) == "VK_SUBGROUP_FEATURE_BASIC_BIT"


def test_a_shader_that_requires_a_width_outside_the_range_is_unsupported():
    kernel = shader("", "", subgroup_size=8)
    assert call(kernel, "vulkan -profile=intel -thread_warp_size=8", 8, words()) == [0]
    assert refusal(kernel, "vulkan -profile=mali -thread_warp_size=8", 8, words()) == "thread_warp_size"


def test_denormals_are_flushed_where_the_device_does_not_keep_them():
    kernel = shader("", "b[0] = floatBitsToUint(uintBitsToFloat(b[0]) * 2.0);")
    results = [call(kernel, f"vulkan -profile={name}", 1, words() + 3)[0] for name in ("mali", "adreno")]
    assert results == [6, 0]


BUFFERS = "".join(f"layout(binding = {i}) buffer B{i} {{ uint b{i}[]; }};" for i in range(1, 5))


@pytest.mark.parametrize(
    ("declarations", "body", "block", "more", "capability"),
    [
        ("", "", 256, [], "max_threads_per_block"),
        ("", "", (1, 1, 128), [], "maxComputeWorkGroupSize"),
        ("shared uint s[5000];", "s[4999] = 0; b[0] = s[4999];", 1, [], "max_shared_memory_per_block"),
        (BUFFERS, "b[0] = b1[0] + b2[0] + b3[0] + b4[0];", 1, [words()] * 4, "max_buffers"),
        (
            "layout(push_constant) uniform P { layout(offset = 128) uint n; };",
            "b[0] = n;",
            1,
            [0],
            "maxPushConstantsSize",
        ),
        ("#extension GL_KHR_shader_subgroup_vote : require", "b[0] = uint(subgroupAny(false));", 1, [], "VOTE_BIT"),
    ],
    ids=["threads", "axis", "shared", "buffers", "push", "feature"],
)
def test_a_shader_is_held_to_the_profile(declarations, body, block, more, capability):
    kernel = shader(declarations, body)
    assert refusal(kernel, "vulkan -profile=vulkan-minimum", block, words(), *more).endswith(capability)
    assert call(kernel, "vulkan -profile=mali", block, words(), *more) == [0]


MINIMUM = "opencl -profile=opencl-minimum"


def test_opencl_s_own_and_given_local_memory_count_together():
    text = "kernel void k(global uint* b, local uint* l) { local uint s[6144]; s[5] = l[0] = 7; b[0] = s[5]; }"
    kernel = cw.load_source(text, "opencl")
    assert call(kernel, MINIMUM, 1, words(), shared_bytes=8192) == [7]
    assert refusal(kernel, MINIMUM, 1, words(), shared_bytes=8196) == "max_shared_memory_per_block"


def test_opencl_c_sees_only_the_profile_s_extensions(tmp_path):
    device = {"CL_DEVICE_EXTENSIONS": "cl_khr_subgroups"}
    (path := tmp_path / "gpu.json").write_text(json.dumps({"devices": [{"online": [device]}]}))
    kernel = cw.load_source("kernel void k(global uint* b) { b[0] = sub_group_reduce_add(5u); }", "opencl")
    assert call(kernel, f"opencl -profile={path}", 1, words()) == [5]
    assert refusal(kernel, MINIMUM, 1, words()) == "cl_khr_subgroups"
    guarded = "kernel void k(global uint* b) {\n#ifndef cl_khr_int64_base_atomics\nb[0] = 9;\n#endif\n}"
    assert call(cw.load_source(guarded, "opencl"), MINIMUM, 1, words()) == [9]


def test_cuda_is_compiled_for_the_profile_s_architecture_and_has_its_shared_memory():
    text = """__global__ void k(unsigned* b) {
        extern __shared__ unsigned s[];
        #if __CUDA_ARCH__ >= 700
        b[0] = s[0] = 1;
        #else
        b[0] = s[0] = 2;
        #endif
    }"""
    kernel = cw.load_source(text, "cuda")
    assert call(kernel, "cuda -profile=sm_61", 1, words(), shared_bytes=48 * 1024) == [2]
    assert call(kernel, "cuda -profile=sm_90", 1, words(), shared_bytes=200 * 1024) == [1]
    assert call(kernel, "cuda -profile=sm_120", 1, words(), shared_bytes=99 * 1024) == [1]
    assert refusal(kernel, "cuda -profile=sm_61", 1, words(), shared_bytes=49 * 1024) == "max_shared_memory_per_block"
    assert refusal(kernel, "cuda -profile=sm_61 -arch=sm_90", 1, words(), shared_bytes=4) == "arch"
    bound = kernel.bind(1, 1, shared_bytes=4, device=cw.device("cuda -profile=sm_61"))
    assert cw.check(bound, words()).architectures == ("sm_61",)


def test_a_race_is_found_on_a_profile():
    with checking(), pytest.raises(cw.KernelFault):
        call(shader("", "b[0] += 1;"), "vulkan -profile=apple", 2, words())


def test_the_emulator_s_twin_takes_any_width_and_architecture(emulator):
    twin = cw.device("cuda -worst_case=1 -thread_warp_size=64 -arch=sm_90")
    assert (twin.id, twin.arch) == ("cuda:simulated-0-worst-case", None)
    assert twin._driver.offers(twin.capabilities).thread_warp_size == 64


def test_a_file_s_grid_is_held_to_the_limit_of_each_axis():
    # The RX 570 reports 2**32 - 1 blocks along x, and 65535 along y. OpenCL has no limit along x.
    empty = cw.load_source("kernel void k(global uint* b) {}", "opencl")
    amd, least = "vulkan -profile=amd-wave64", "vulkan -profile=vulkan-minimum"

    def lacks(kernel, target, grid):
        module, dev = kernel.bind(grid, 1), cw.device(target)
        try:
            module.plan.record([cw.nd.array(words(), dev)])
            found = []
        except cw.UnsupportedError as error:
            found = error.lacks
        assert found == dev._driver.describe().fit(module.kernels[0]).lacks
        return [str(each) for each in found]

    kernel, beyond = shader("", "b[0];"), ["max_blocks_per_axis = 65536 (has 65535)"]
    assert [lacks(kernel, amd, 65536), lacks(empty, MINIMUM, 65536), lacks(kernel, least, 65535)] == [[]] * 3
    assert [lacks(kernel, amd, (1, 65536)), lacks(kernel, least, 65536)] == [beyond] * 2


def test_cuda_that_only_a_later_architecture_compiles_is_unsupported():
    # The CUDA Programming Guide gives the warp reduce functions to compute capability 8.x and later.
    kernel = cw.load_source("__global__ void k(unsigned* b) { b[0] = __reduce_add_sync(1, 5u); }", "cuda")
    with pytest.raises(cw.UnsupportedError, match="needs sm_80.*__reduce_add_sync") as raised:
        call(kernel, "cuda -profile=sm_75", 1, words())
    assert [str(each) for each in raised.value.lacks] == ["arch = 80 (has 75)"]
