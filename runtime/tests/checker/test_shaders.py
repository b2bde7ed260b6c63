"""Faults that people have made in shaders and OpenCL kernels.

Where a kernel has a FIXED macro, 0 gives the bug and 1 its correct twin.
"""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import testing

X = np.arange(1, 65, dtype="float32")


@pytest.fixture
def load(tmp_path):
    def load(text, suffix=".comp", **defines):
        (tmp_path / f"k{suffix}").write_text(text)
        return cw.load_kernel(tmp_path / f"k{suffix}", defines=defines)

    return load


def kinds(module, *args, **options):
    return {finding.kind for finding in cw.check(module, *args, **options).findings}


@testing.parametrize_targets("vulkan")
def test_lockstep_within_a_subgroup(dev, load):
    """Lanes of one subgroup swap values through shared memory, and trust lockstep instead of a barrier."""
    text = """\
#version 450
#extension GL_KHR_shader_subgroup_basic : require
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Src { float src[]; };
layout(binding = 1) writeonly buffer Dst { float dst[]; };
shared float tray[64];
void main() {
    uint me = gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID;
    uint at = gl_WorkGroupID.x * 64u + me;
    tray[me] = 2.0 * src[at];
#if FIXED
    subgroupMemoryBarrierShared();
    subgroupBarrier();
#endif
    dst[at] = tray[me ^ 3u];
}
"""
    buggy, twin = (load(text, FIXED=fixed) for fixed in (0, 1))
    src, dst = np.arange(128, dtype="float32"), np.zeros(128, "float32")
    arrays = [cw.nd.array(each, dev) for each in (src, dst)]
    twin(2, 64, *arrays)
    assert np.array_equal(arrays[1].numpy(), 2 * src[np.arange(128) ^ 3])

    result = cw.check(buggy.bind(2, 64), src, dst)
    assert {finding.kind for finding in result.findings} & {"race"}
    assert not cw.check(twin.bind(2, 64), src, dst).findings


@testing.parametrize_targets("vulkan")
def test_return_before_a_barrier(dev, load):
    """Threads past the last row return, while the others go on to a barrier in a function."""
    text = """\
#version 450
layout(local_size_x = 8, local_size_y = 4) in;
layout(binding = 0) readonly buffer Src { float src[]; };
layout(binding = 1) writeonly buffer Dst { float dst[]; };
layout(push_constant) uniform Args { uint rows; };
shared float cells[4][8];
float row_peak(float mine) {
    uvec2 me = gl_LocalInvocationID.xy;
    cells[me.y][me.x] = mine;
    barrier();
    float peak = mine;
    for (uint c = 0u; c < 8u; ++c) peak = max(peak, cells[me.y][c]);
    return peak;
}
void main() {
    uint row = gl_WorkGroupID.x * 4u + gl_LocalInvocationID.y;
    uint at = row * 8u + gl_LocalInvocationID.x;
    bool live = row < rows;
#if !FIXED
    if (!live) return;
#endif
    float mine = 0.0;
    if (live) mine = src[at];
    float peak = row_peak(mine);
    if (live) dst[at] = mine - peak;
}
"""
    buggy, twin = (load(text, FIXED=fixed) for fixed in (0, 1))
    src = np.random.default_rng(0).integers(-9, 9, (5, 8)).astype("float32")
    dst = np.zeros_like(src)
    arrays = [cw.nd.array(each, dev) for each in (src, dst)]
    twin(2, (8, 4), *arrays, 5)
    assert np.array_equal(arrays[1].numpy(), src - src.max(axis=1, keepdims=True))

    result = cw.check(buggy.bind(2, (8, 4)), src, dst, 5)
    assert {finding.kind for finding in result.findings} == {"divergent_barrier"}
    assert not cw.check(twin.bind(2, (8, 4)), src, dst, 5).findings


@testing.parametrize_targets("vulkan")
def test_read_past_the_buffer_whose_value_is_dropped(dev, load):
    """A tile is loaded before its bounds are tested. The value is dropped, but the read is past the buffer."""
    text = """\
#version 450
layout(local_size_x = 8, local_size_y = 8) in;
layout(binding = 0) readonly buffer Src { float src[]; };
layout(binding = 1) writeonly buffer Dst { float dst[]; };
layout(push_constant) uniform Args { uint height; uint width; };
shared float square[8][8];
void main() {
    uint x = gl_LocalInvocationID.x, y = gl_LocalInvocationID.y;
    bool inside = y < height && x < width;
#if FIXED
    float value = 0.0;
    if (inside) value = src[y * width + x];
#else
    float value = src[y * width + x];
    if (!inside) value = 0.0;
#endif
    square[y][x] = value;
    barrier();
    if (y < width && x < height) dst[y * height + x] = square[x][y];
}
"""
    buggy, twin = (load(text, FIXED=fixed) for fixed in (0, 1))
    src, dst = np.arange(18, dtype="float32").reshape(3, 6), np.zeros((6, 3), "float32")
    arrays = [cw.nd.array(each, dev) for each in (src, dst)]
    twin(1, (8, 8), *arrays, 3, 6)
    assert np.array_equal(arrays[1].numpy(), src.T)

    result = cw.check(buggy.bind(1, (8, 8)), src, dst, 3, 6)
    assert {finding.kind for finding in result.findings} == {"out_of_bounds"}
    assert not cw.check(twin.bind(1, (8, 8)), src, dst, 3, 6).findings


def test_subgroup_barrier_that_does_not_name_shared_memory(load):
    """The barrier holds the lanes together but orders no memory. No validator notices."""
    text = """#version 450
    #extension GL_KHR_memory_scope_semantics : require
    #extension GL_KHR_shader_subgroup_basic : require
    layout(local_size_x = 64) in;
    layout(binding = 0) readonly buffer A { float a[]; };
    layout(binding = 1) writeonly buffer B { float b[]; };
    shared float tile[64];
    void main() {
        uint t = gl_SubgroupID * gl_SubgroupSize + gl_SubgroupInvocationID;
        tile[t] = a[t];
    #if FIXED
        controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
    #else
        controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);
    #endif
        b[t] = tile[t ^ 1u];
    }"""
    assert kinds(load(text, FIXED=0).bind(1, 64), X, X.copy()) == {"race"}
    assert not kinds(load(text, FIXED=1).bind(1, 64), X, X.copy())


def test_sum_that_assumes_a_subgroup_width(load):
    """Right on lavapipe, whose subgroups are 8 wide. At width 4 there is no fault in memory, only another result."""
    text = """#version 450
    #extension GL_KHR_shader_subgroup_arithmetic : require
    layout(local_size_x = 64) in;
    layout(binding = 0) readonly buffer A { float a[]; };
    layout(binding = 1) writeonly buffer B { float b[]; };
    shared float part[64];
    void main() {
        float s = subgroupAdd(a[gl_LocalInvocationID.x]);
        if (subgroupElect()) part[gl_SubgroupID] = s;
        barrier();
    #if FIXED
        s = 0.0;
        for (uint i = 0; i < gl_NumSubgroups; i++) s += part[i];
    #else
        s = subgroupAdd(gl_SubgroupInvocationID < gl_NumSubgroups ? part[gl_SubgroupInvocationID] : 0.0);
    #endif
        if (gl_LocalInvocationID.x == 0) b[0] = s;
    }"""
    assert kinds(load(text, FIXED=0).bind(1, 64), X, np.zeros(1, "float32")) == {"width_dependent"}
    assert not kinds(load(text, FIXED=1).bind(1, 64), X, np.zeros(1, "float32"))


@testing.parametrize_targets("opencl")
def test_an_ordinary_opencl_launch_is_watched(dev, load):
    kernel = load(
        """__kernel void k(__global const float* a, __global float* b) {
        __local float tile[64];
        int t = get_local_id(0);
        tile[t] = a[t];
        b[t] = tile[t & ~1];
    }""",
        ".cl",
    )
    with pytest.raises(cw.KernelFault, match="race"):
        kernel(1, 64, cw.nd.array(X, dev), cw.nd.array(X, dev))


@testing.parametrize_targets("vulkan")
def test_an_ordinary_vulkan_launch_is_watched(dev, load):
    kernel = load("""#version 450
    layout(local_size_x = 64) in;
    layout(binding = 0) writeonly buffer B { float b[]; };
    void main() { b[gl_LocalInvocationID.x] = 1.0; }""")
    with pytest.raises(cw.KernelFault, match="bounds"):
        kernel(1, 64, cw.nd.array(X[:60], dev))


@testing.parametrize_targets("vulkan")
def test_two_views_of_one_binding(dev, load):
    kernel = load("""#version 450
    layout(local_size_x = 4) in;
    layout(binding = 0) readonly buffer R { uint bits[]; };
    layout(binding = 0) buffer W { float value[]; };
    void main() { uint t = gl_LocalInvocationID.x; uint v = bits[t]; value[t] = float(v); }""")
    data = cw.nd.array(np.arange(4, dtype="uint32").view("float32"), dev)
    kernel(1, 4, data)
    assert data.numpy().tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "text",
    [
        "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
        "__kernel void k(__global float* b) { b[get_global_id(0)] = 1; }",
        "__kernel void k(__global float* b) { work_group_barrier(CLK_LOCAL_MEM_FENCE); b[get_global_id(0)] = 1; }",
        "#pragma OPENCL EXTENSION cl_khr_subgroups : enable\n"
        "__kernel void k(__global float* b) { sub_group_barrier(CLK_LOCAL_MEM_FENCE); b[get_global_id(0)] = 1; }",
    ],
    ids=["fp16", "OpenCL C 2.0", "subgroups"],
)
def test_correct_opencl_is_checked(load, text):
    assert not kinds(load(text, ".cl").bind(1, 64), X.copy())


def test_kernel_with_no_array(load):
    kernel = load("__kernel void k(int n) { __local int last; last = get_local_id(0) + n; }", ".cl")
    assert kinds(kernel.bind(1, 2), 0) == {"race"}


def test_one_array_for_two_parameters(load):
    kernel = load(
        """__kernel void k(__global const float* in, __global float* out) {
        int t = get_global_id(0);
        if (t < 63) out[t] = in[t + 1];
    }""",
        ".cl",
    )
    assert not kinds(kernel.bind(1, 64), X, X)
    assert kinds(kernel.bind(1, 64), X, X, alias=True) == {"race"}
