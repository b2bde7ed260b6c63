import numpy as np
import pytest

import crosswarp as cw
from crosswarp import testing

X = testing.integer_data(64)
COPY = "k(const float* a, float* b) { b[threadIdx.x] = a[threadIdx.x]; }"
DYNAMIC = """__global__ void k(const float* a, float* b) {
    __shared__ float own[256];
    extern __shared__ float given[];
    b[threadIdx.x] = own[threadIdx.x] = given[threadIdx.x] = a[threadIdx.x];
}"""


def with_shared(declaration):
    return f"__global__ void k(const float* a, float* b) {{ {declaration}; b[0] = t[0] = a[0]; }}"


def arrays(dev):
    return cw.nd.array(X, dev), cw.nd.array(X * 0, dev)


@testing.parametrize_targets("cuda")
@pytest.mark.parametrize(
    ("grid", "block", "cause"),
    [
        (1, (64, 64), "at most 1024 threads, .* has 4096"),
        (1, 1025, "at most 1024 threads"),
        (1, (1, 1, 65), "at most 64 threads along z"),
        (1, (2**31 - 1,) * 3, "at most 1024 threads"),
        (0, 64, "is empty"),
        ((4, 1, 0), 64, "is empty"),
        ((1, 70_000), 1, "at most 65535 blocks along y"),
        ((1, 1, 65536), 1, "at most 65535 blocks along z"),
        (2**31, 1, r"to 2\*\*31 - 1"),
    ],
)
def test_a_launch_that_no_gpu_takes_is_an_error_and_no_xfail(load, dev, grid, block, cause):
    kernel = load("__global__ void " + COPY)
    for launch in (
        lambda: kernel(grid, block, *arrays(dev)),
        lambda: cw.check(kernel.bind(grid, block), X, X),
        lambda: testing.assert_conforms(kernel.bind(grid, block), dev, [X], lambda a: a, exact=True),
    ):
        with pytest.raises(cw.ArgumentError, match=cause):
            launch()


def test_a_launch_at_the_limits_is_bound(load):
    kernel = load("__global__ void " + COPY)
    for block in (1024, (1, 1024), (4, 4, 64)):
        assert kernel.bind((2**31 - 1, 65535, 65535), block).entry_name == "k"


@pytest.mark.parametrize(
    ("text", "entry"),
    [
        ("__global__ void __launch_bounds__(32) " + COPY, None),
        (
            "#define BOUNDS(n) __launch_bounds__(\n n, 2)\nBOUNDS(4 << 3) static __global__ void ".replace(
                "(\n", "(\\\n"
            )
            + COPY,
            None,
        ),
        ("template <int N> __global__ void __launch_bounds__(N > 8 ? N * 2 : 1,\n 4, 1) " + COPY, "k<16>"),
        (
            "template <int A, int B> struct Tile { static constexpr unsigned size = A * B; };\n"
            "namespace n { __global__ void __launch_bounds__(Tile<4, 8>::size, 2) " + COPY + "}",
            "n::k",
        ),
        ("const int a = 32;\n__global__ void __launch_bounds__(a) " + COPY, None),
        ("__global__ void __launch_bounds__(32) k(const float*, float*);\n__global__ void " + COPY, None),
        (
            f"template <class T> __global__ void __launch_bounds__(8) {COPY}\n"
            f"template <> __global__ void __launch_bounds__(32) {COPY.replace('k(', 'k<int>(')}",
            "k<int>",
        ),
    ],
    ids=["number", "macro", "template", "constant", "hidden by a parameter", "prototype", "specialization"],
)
def test_launch_bounds_hold_however_they_are_spelled(load, text, entry):
    kernel = load(text, entry)
    assert "__cw" not in kernel.bind(1, (8, 4)).get_source()
    with pytest.raises(
        cw.ArgumentError, match=r"__launch_bounds__ allow 32 threads, but the block \(11, 3, 1\) has 33"
    ):
        kernel.bind(1, (11, 3))


@pytest.mark.parametrize(
    ("text", "size"),
    [
        (with_shared("__shared__ float s[512][512]; float* t = s[0]"), 2**20),
        (with_shared("__shared__ float t[12288]; __shared__ char c; c = 0"), 49153),
        (
            "__shared__ double t[4000];\n"
            "template <int N> __device__ void f() { __shared__ struct { int a, b; } s[N]; s[0].a = 0; }\n"
            + with_shared("f<1000>(); f<2000>(); f<2000>()"),
            4000 * 8 + 3000 * 8,
        ),
    ],
    ids=["a megabyte", "one byte more", "outside the kernel"],
)
def test_static_shared_memory_past_48_kib_is_an_error(load, text, size):
    with pytest.raises(cw.ArgumentError, match=f"{size} bytes of static shared memory"):
        load(text).bind(1, 1)


def test_static_shared_memory_counts_up_to_48_kib_and_only_if_it_is_used(load):
    declarations = "__shared__ float t[12288], unused[9]; if (false) { __shared__ float dead[9]; dead[0] = 1; }"
    assert load(with_shared(declarations)).bind(1, 1).entry_name == "k"


@testing.parametrize_targets("cuda")
def test_dynamic_shared_memory_is_an_xfail_only_where_some_gpu_has_it(load, dev):
    kernel, (a, b) = load(DYNAMIC), arrays(dev)
    kernel(1, 64, a, b, shared_bytes=47 * 1024)
    np.testing.assert_array_equal(b.numpy(), X)
    if dev.emulated:
        with pytest.raises(cw.UnsupportedError):
            kernel(1, 64, a, b, shared_bytes=226 * 1024)
    with pytest.raises(cw.ArgumentError, match="no architecture"):
        kernel(1, 64, a, b, shared_bytes=226 * 1024 + 1)


CL_COPY = "k(global const float* a, global float* b) { b[get_global_id(0)] = a[get_global_id(0)]; }"


@testing.parametrize_targets("opencl")
@pytest.mark.parametrize(
    "head",
    [
        "kernel __attribute__((reqd_work_group_size(32, 1, 1))) void ",
        "#define T 8\nenum { W = 4 };\n"
        "__attribute__((vec_type_hint(float), reqd_work_group_size(T * W, 1u, T > 4))) kernel void ",
    ],
    ids=["numbers", "expressions"],
)
def test_an_opencl_block_must_be_the_required_one(load, dev, head):
    other = "kernel __attribute__((reqd_work_group_size(2, 2, 2))) void other() {}\n"
    kernel = load(other + head + CL_COPY, "k", name="k.cl")
    testing.assert_conforms(kernel.bind(2, 32), dev, [X], lambda a: a, exact=True)
    for block in (16, (1, 32), 2**20):
        with pytest.raises(cw.ArgumentError, match=r"reqd_work_group_size is \(32, 1, 1\)"):
            kernel.bind(1, block)


def test_an_opencl_local_parameter_cannot_be_empty(examples):
    with pytest.raises(cw.ArgumentError, match="at least one byte"):
        cw.load_kernel(examples / "reverse.cl").bind(1, 1, shared_bytes=0)


COMP_COPY = """#version 450
layout(local_size_x_id = 0, local_size_y_id = 1, local_size_z_id = 2) in;
layout(binding = 0) readonly buffer A { float a[]; };
layout(binding = 1) buffer B { float b[]; };
void main() { b[gl_GlobalInvocationID.x] = a[gl_GlobalInvocationID.x]; }
"""


@testing.parametrize_targets("opencl", "vulkan")
def test_outside_cuda_only_the_apis_integers_bound_every_device(load, dev):
    is_opencl = dev.target.kind.name == "opencl"
    kernel = load("kernel void " + CL_COPY, name="k.cl") if is_opencl else load(COMP_COPY, name="k.comp")
    a, b = arrays(dev)
    kernel(0, 64, a, b)
    assert not b.numpy().any()
    with pytest.raises(cw.ArgumentError, match="the block must be whole numbers from 1"):
        kernel(1, 0, a, b)
    with pytest.raises(cw.UnsupportedError, match="max_threads_per_block"):
        kernel(1, (2**30, 2**30, 15) if is_opencl else (2**16, 2**16 - 1), a, b)
    with pytest.raises(cw.ArgumentError, match="counts them in"):
        kernel(1, (2**30, 2**30, 16) if is_opencl else (2**16, 2**16), a, b)


def test_a_path_with_a_nul_is_named():
    with pytest.raises(cw.ArgumentError, match="NUL"):
        cw.load_kernel("a\0.cu")
