"""What is loaded must be the program that NVIDIA's compiler would see, and NVRTC must take it."""

import re

import numpy as np
import pytest

import crosswarp as cw
from crosswarp.backends.cuda import nvrtc
from crosswarp.engine import clang, cuda_c
from crosswarp.engine.cuda_c import command
from crosswarp.engine.errors import NotCheckable


def output(kernel, block, count, *args, target="cuda"):
    out = cw.nd.array(np.zeros(count, "int32"), cw.device(target))
    kernel(1, block, out, *args)
    return out.numpy().tolist()


def assert_nvrtc_has_it(kernel):
    (compiled,) = kernel.bind(1, 1).kernels
    assert f".text.{compiled.symbol}\0".encode() in nvrtc.compile_cubin(compiled.source, "sm_80").read_bytes()


PROGRAM = r"""
#include <cublas_v2.h>
#include <cuda_gl_interop.h>
#include <iostream>
#include <type_traits>
#include <limits>
#include "sub\wide.h"
#if __has_include("tuned.h")
#include "tuned.h"
#else
#define ANSWER 1
#endif
#define TURNS 2
#define DEFINE(name, value) __device__ int get_##name() { return value; } void host_##name() { cublasFree(); }
DEFINE(six, 6)
static cublasHandle_t handle;
const char* text = "} __global__ void fake() {";
namespace a::b { __device__ int pick(float) { return 1; } }
__device__ int pick(int) { return 2; }
using namespace ::a::b;
template <class T> struct Size { static constexpr int value = 0; };
template <> struct Size<short> { static constexpr int value = 4; };
#pragma pack(push, 1)
struct Packed { char c; int i; };
#pragma pack(pop)
struct Counter {
    int size() { return std::cin.get(); }
    int n;
    Counter(std::istream& in) { in >> n; }
    __device__ Counter(int);
private:
    friend __device__ int peek(Counter c) { return c.n; }
};
__device__ Counter::Counter(int n) : n{n} {}
template <> struct std::is_signed<Counter> { static constexpr bool value = true; };
template <class T, class = int> constexpr int has_size = 0;
template <class T> constexpr int has_size<T, decltype(((T*)0)->size())> = 1;
extern "C" { enum Colour { RED, GREEN = 8 }; }
constexpr int twice(int x) { return 2 * x; }
namespace { struct Zeroed { int x; __device__ Zeroed() : x(0) {} }; }
__global__ void broken() { cublasSgemm(); }

namespace {
template <int N, class T> static __global__ void größe(int* out, T ñ, int64_t) {
    __shared__ Zeroed é[2], other;
    é[1].x = 9;
#pragma unroll
    asm("mov.u32 %0, %ntid.x;" : "=r"(other.x));
    int values[] = {
        pick(1.5f), ANSWER, WIDE, Size<short>::value, sizeof(Packed), get_six(), peek(Counter(7)), GREEN,
        é[1].x + other.x, twice(N), std::is_signed<Counter>::value, std::numeric_limits<T>::max(),
        int(INFINITY > FLT_MAX) + ñ, __CUDACC_VER_MAJOR__, (int)(float)half(2.5f), has_size<Counter>,
    };
#pragma unroll TURNS
    for (int value : values) *out++ = value;
}
}
int main() { größe<3><<<1, 1>>>(nullptr, 'a', 0); std::cout << text; }
"""


def test_a_whole_program_keeps_its_meaning_without_its_host_code(load, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/wide.h").write_text("#pragma once\r\n#define WIDE 3\r\n", "utf-16")
    (tmp_path / "tuned.h").write_text("#define ANSWER 2\n")
    kernel = load(PROGRAM, "größe<TURNS + 1, short>")
    assert "(out: int32[], ñ: int16, arg2: int64)" in repr(kernel)
    assert output(kernel, 1, 16, 4, 0) == [1, 2, 3, 4, 5, 6, 7, 8, 10, 6, 1, 32767, 5, 13, 2, 1]
    assert "cublas_v2.h" in cuda_c.passed_over(kernel.bind(1, 1).get_source())
    assert_nvrtc_has_it(kernel)


def test_an_overload_is_chosen_by_its_parameters(load):
    text = "__global__ void k(int* a) { *a = 1; }\n__global__ void k(int* a, float) { *a = 2; }"
    assert output(load(text, "k(int*, float)"), 1, 1, 0.0) == [2]


def test_a_missing_header_is_passed_over_only_if_no_macro_of_its_can_reach_the_kernel(load):
    text = "#include <tuning.h>\n#ifndef TILE\n#define TILE 16\n#endif\n__global__ void k(int* a) { *a = %s; }"
    assert "without the missing tuning.h" in str(cw.check(load(text % 1).bind(1, 1), np.int32([0])))
    with pytest.raises(cw.CompileError, match="cannot find tuning.h.* TILE"):
        load(text % "TILE")


CONSTANTS = """
struct Term { short power; float factor; };
namespace table { static __constant__ Term terms[3]; }
__constant__ int given = 5, lacking[2];
__device__ int start;
__global__ void k(int* a) { a[0] = table::terms[1].power * table::terms[1].factor, a[1] = given + lacking[1] + start; }
"""


def test_constants_fill_a_variables_numbers_in_order(load):
    values = {"terms": [1, 0.5, 4, 2.5], "start": 100}
    assert output(load(CONSTANTS, constants={**values, "lacking": [20]}), 1, 2) == [10, 105]
    unset = load(CONSTANTS, constants=values)
    with pytest.raises(cw.ArgumentError, match="kernel.cu:4: nothing sets `lacking`"):
        output(unset, 1, 2)
    (finding,) = cw.check(unset.bind(1, 1), np.zeros(2, "int32")).findings
    assert (finding.kind, finding.buffer) == ("uninitialized", "lacking")


@pytest.mark.parametrize(
    ("constants", "message"),
    [
        ({"given": 1}, "no `__constant__` or `__device__` variable `given` that lacks a value"),
        ({"lacking": [1, 2, 3]}, "holds 2 numbers"),
        ({"start": "one"}, "finite numbers, not 'one'"),
        ({"terms": [1, np.inf]}, "finite numbers, not inf"),
    ],
)
def test_constants_that_do_not_fit_are_refused(load, constants, message):
    with pytest.raises(cw.ArgumentError, match=message):
        load(CONSTANTS, constants=constants)


def test_a_kernel_that_only_one_architecture_builds_still_loads(load):
    text = "#if __CUDA_ARCH__ < 900\n#error too old\n#endif\n__global__ void k(int* a) { *a = __CUDA_ARCH__; }"
    kernel = load(text)
    result = cw.check(kernel.bind(1, 1), np.int32([0]))
    assert result.architectures == ("sm_90",)
    assert "too old" in result.left_out["sm_80"]
    if cw.device("cuda").emulated:
        assert output(kernel, 1, 1, target="cuda -arch=sm_90") == [900]


LIBRARIES = """
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cuda/barrier>
#include <curand_kernel.h>
namespace cg = cooperative_groups;
using Load = cub::BlockLoad<int, 64, 2, cub::BLOCK_LOAD_TRANSPOSE>;
using Sort = cub::BlockMergeSort<int, 64, 1>;
__global__ void k(int* y, int item) {
    __shared__ Load::TempStorage tile;
    __shared__ Sort::TempStorage keys;
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    __shared__ cub::BlockReduce<int, 64>::TempStorage room;
    int t = threadIdx.x;
    if (t == 0) init(&barrier, 64);
    auto block = cg::this_thread_block();
    block.sync();
    y[t] = cg::reduce(cg::tiled_partition<32>(block), t, cg::plus<int>());
    barrier.arrive_and_wait();
    int other = y[t ^ 32], all = cg::reduce(cg::tiled_partition<64>(block), 1, cg::plus<int>());
    int sum = cub::BlockReduce<int, 64>(room).Sum(other);
    curandStatePhilox4_32_10_t state;
    curand_init(0, 0, 0, &state);
    int items[2], key[1] = {70 - t};
    Load(tile).Load(y, items, 1);
    Sort(keys).Sort(key, [](int a, int b) { return a < b; });
    if (t == 0) y[64] = sum, y[65] = all, y[66] = curand(&state), y[67] = key[0], y[68] = items[item];
}
"""


def test_nvidias_libraries_run(load):
    kernel = load(LIBRARIES)
    with cw.checker.checking():
        got = output(kernel, 64, 69, 0)
        with pytest.raises(cw.KernelFault, match="uninitialized"):  # The partial tile has one item.
            output(kernel, 64, 69, 1)
    # The long number is the first word that Random123 lists for Philox4x32-10 with a counter and a key of zeros.
    assert got == [496] * 32 + [1520] * 32 + [32 * 2016, 64, 0x6627E8D5, 7, 496]


LANES = """
#include <cooperative_groups.h>
#include <cuda_fp16.h>
__global__ void k(int* y, unsigned long long mask) {
    int t = threadIdx.x;
    auto tile = cooperative_groups::tiled_partition<16>(cooperative_groups::this_thread_block());
    y[t] = __popcll(__ballot_sync(mask, t % 2)) + 100 * (int)__shfl_xor_sync(mask, half(t), warpSize / 2);
    y[t] += 10000 * tile.shfl(double(t), 1);
}
"""


def test_a_mask_has_64_bits_in_a_warp_of_64(load):
    kernel = load(LANES)
    if cw.device("cuda").emulated:
        expected = [32 + 100 * (t ^ 32) + 10000 * (t // 16 * 16 + 1) for t in range(64)]
        assert output(kernel, 64, 64, 2**64 - 1, target="cuda -thread_warp_size=64") == expected
    assert not cw.check(kernel.bind(1, 64), np.zeros(64, "int32"), 0xFFFFFFFF, warp_size=64)


def test_a_kernel_in_clusters_loads_and_is_not_run_as_if_it_had_none(load):
    kernel = load("__global__ void __cluster_dims__(2) k() {}")
    with pytest.raises(NotCheckable, match="does not run clusters"):
        cw.check(kernel.bind(2, 1))


def test_cub_is_not_run_at_another_width():
    with pytest.raises(NotCheckable, match="CUB is written for warps of 32"):
        cuda_c.source_of(LIBRARIES, "k", width=64)


@pytest.mark.parametrize(
    ("call", "function", "is_small"),
    [("sqrtf(*a)", "sqrtf", True), ("sqrt(*a)", "sqrtf", False), ("min(*a, 1.f)", "fminf", False)],
)
def test_the_small_prelude_refuses_a_call_that_it_could_mistake(call, function, is_small):
    text = f'extern "C" __global__ void k(float* a) {{ *a = {call}; }}'
    ir = cuda_c.llvm_text(text, command.Build(), is_own=True)
    assert set(re.findall(r"call .*@__nv_(\w+)", ir)) == {function}
    assert ("__clang_cuda" not in ir) == is_small


def test_without_clang_the_error_is_one_line_with_the_command(load, monkeypatch):
    monkeypatch.setattr(clang, "_compilers", lambda: iter(()))
    with pytest.raises(cw.DeviceError, match=r"^CUDA needs Clang 19 or later.*`apt install clang-19`.*\Z"):
        load("__global__ void k() {}")


def test_a_ptx_file_loads_by_its_kernels_name_in_the_source(load):
    kernel = (
        ".visible .entry %s(.param .u64 out) .maxntid 8 { .reg .b64 a; ld.param.u64 a, [out]; st.u32 [a], %d; ret; }\n"
    )
    text = (
        "// Made by hand\n.version 8.0\n.target sm_80\n.address_size 64\n"
        + kernel % ("one", 1)
        + kernel % ("_Z3twoPi", 2)
    )
    two = load(text.replace("\n", "\r\n"), "two", name="k.ptx")
    assert output(two, 1, 1) == [2]
    with pytest.raises(cw.ArgumentError, match="allow 8 threads"):
        two.bind(1, 9)
    with pytest.raises(cw.CompileError, match="is not PTX"):
        load("__global__ void k() {}", name="k.ptx")
