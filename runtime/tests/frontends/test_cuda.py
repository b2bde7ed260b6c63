import codecs

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import checker, testing

pytestmark = testing.parametrize_targets("cuda")

HANDOVERS = """
__device__ int lock;
__global__ void k(int* data, volatile int* flag, int how) {
    int t = threadIdx.x, b = blockIdx.x;
    if (how < 4) {  // The last thread of block 0 to the first of block how / 2, after a fence of some scope.
        if (b == 0 && t == 63) {
            data[0] = 7;
            if (how % 2) __threadfence(); else __threadfence_block();
            *flag = 1;
        }
        if (b == how / 2 && t == 0) { while (!*flag) {} __threadfence(); data[1] = data[0]; }
    } else if (how < 6) {  // A write after the fence is not handed over, and nor is one to a thread that does not look.
        if (b == 0 && t == 0) {
            if (how == 5) data[0] = 7;
            __threadfence();
            if (how == 4) data[0] = 7;
            atomicAdd(&lock, 1);
        }
        if (b == 1 && t == how - 4) atomicAdd(&lock, 0);
        if (b == 1 && t == 0) data[1] = data[0];
    } else if (how < 8) {
        while (atomicCAS(&lock, 0, 1)) {}
        __threadfence(); data[1]++;
        if (how == 6) __threadfence();
        atomicExch(&lock, 0);
    } else if (how == 8) {  // From block to block, so that the last hears of the first only through the others.
        if (b == 0 && t == 9) data[0] = 7;
        if (b && t == 1) while (!flag[b - 1]) {}
        __syncthreads();
        if (t == 2) { __threadfence(); flag[b] = 1; }
        if (b == 3 && t == 3) { __threadfence(); data[1] = data[0]; }
    } else if (how == 9) {
        if (b == 0 && t == 0) while (!*flag) {}
    } else if (t == 0) lock = b;
}
"""


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        *((0, 7), (1, 7), (2, ("race", "data")), (3, 7), (4, ("race", "data")), (5, ("race", "data"))),
        *((6, 256), (7, ("race", "data")), (8, 7), (9, ("deadlock", None)), (10, ("race", "lock"))),
    ],
)
def test_a_fence_and_a_flag_hand_over_exactly_what_came_before(load, dev, how, expected):
    data, flags = (cw.nd.array(np.zeros(4, "int32"), dev) for _ in range(2))
    kernel = load(HANDOVERS)
    if isinstance(expected, int):
        kernel(4, 64, data, flags, how)
        assert data.numpy()[1] == expected
    else:
        findings = cw.check(kernel.bind(4, 64), data, flags, how).findings
        assert {(each.kind, each.buffer) for each in findings} == {expected}


FEATURES = """
#include <cooperative_groups.h>
#include <cuda_fp16.h>
#include <assert.h>
namespace cg = cooperative_groups;
namespace shapes {
typedef struct { float x, y; } Pair;
struct Scaled {
    float by;
    __device__ Scaled(float by) : by{by} {}
    __host__ __device__ float operator()(Pair p) const { return by * (p.x + p.y); }
    void print() const { std::cout << by; }
};
}
using namespace shapes;
static std::vector<float> out;
__device__ int calls;
__device__ float2 operator+(float2 a, float2 b) { return make_float2(a.x + b.x, a.y + b.y); }
__device__ int depth(int n) { volatile int frame[64] = {n}; return n ? depth(n - 1) + (frame[0] > 0) : 0; }
__global__ void other(unsigned* lane) { asm("mov.u32 %0, %%laneid;" : "=r"(*lane)); }

static __global__ void k(int n, float out[]) {
    auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    int t = threadIdx.x;
    float large[100000], sine, cosine;
    for (int i = 0; i < 100000; i += 1000) large[i] = i;
    sincosf(0.5f, &sine, &cosine);
    half2 pair = __hmul2(__floats2half2_rn(1.5f, 2.0f), __float2half2_rn(3.0f));
    assert(n != 13);
    float results[] = {
        Scaled(2)({1, 2}), (make_float2(1, 2) + make_float2(3, 4)).y, float(depth(n)), large[99000], sine, cospif(1),
        __high2float(pair), float(tile.shfl_down(t, 2)), float(__popc(__ballot_sync(~0u, t % 4 == 0))),
        float(__reduce_add_sync(~0u, t)), float(__float2int_rd(-1.5f)), float(__brev(1u << 28)), normcdff(0),
    };
    if (t == 0) {
        for (float value : results) *out++ = value;
        *out = ++calls;
        printf("call %d\\n", calls);
    }
}
"""


def test_everyday_cuda(load, dev, capfd):
    kernel, out = load(FEATURES, "k"), cw.nd.empty(14, dev=dev)
    kernel(1, 32, 5, out)
    kernel(1, 64, 50, out)
    expected = [6, 6, 50, 99000, np.sin(0.5), -1, 6, 2, 8, 496, -2, 8, 0.5, 2]
    testing.assert_allclose(out.numpy(), expected)
    load(FEATURES, "k")(1, 32, 5, out)
    dev.sync()
    assert capfd.readouterr().out == "call 1\ncall 2\ncall 1\n"


@pytest.mark.usefixtures("emulator")
def test_a_failed_assertion_and_endless_recursion_are_named(load, dev):
    kernel, out = load(FEATURES, "k"), cw.nd.empty(14, dev=dev)
    with pytest.raises(cw.KernelFault, match=r"kernel.cu:29: assert\(n != 13\);"):
        kernel(1, 32, 13, out)
    with pytest.raises(cw.KernelFault, match="nested more than 256 deep"):
        kernel(1, 32, 10**6, out)


SHIFT = "// Größe, 行列 /* \n__global__ void k(int* a, int n) {\n    a[threadIdx.x + n] = 1;  /* é */\n}\n"


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + SHIFT.replace("\n", "\r\n").encode(),
        SHIFT.encode("utf-16"),
        SHIFT.replace("\n", "\r").encode("cp1252", "replace"),
    ],
    ids=["bom-crlf", "utf-16", "code-page"],
)
def test_files_as_editors_save_them(load, dev, content):
    kernel = load(content, name='my "kernels" é/a b.cu')
    (finding,) = cw.check(kernel.bind(1, 4), np.zeros(4, "int32"), 1).findings
    assert (finding.kind, finding.buffer, finding.element) == ("out_of_bounds", "a", 4)
    assert f"{kernel.path}:3: a[threadIdx.x + n] = 1;" in str(finding)


@pytest.mark.usefixtures("emulator")
def test_with_checking_off_only_faults_that_end_a_launch_are_raised(load, dev):
    kernel, array = load(SHIFT), cw.nd.array(np.zeros(4, "int32"), dev)
    with checker.checking(False):
        kernel(2, 4, array, 0)
        with pytest.raises(cw.KernelFault, match="out-of-bounds"):
            kernel(1, 4, array, 1)
    with pytest.raises(cw.KernelFault, match="race"):
        kernel(2, 4, array, 0)


def test_a_bound_kernel_is_saved_whole(load, dev, tmp_path):
    kernel, array = load(SHIFT), cw.nd.array(np.zeros((2, 2), "int32"), dev)
    kernel.bind(1, 2).save(tmp_path / "module")
    kernel.path.unlink()
    cw.load_module(tmp_path / "module")(array, 1)
    assert array.numpy().tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda k, a: k(1, 4, a), r"takes 2 arguments \(a, n\), but got 1"),
        (lambda k, a: k(1, 4, a, 0.5), "argument `n` of `k` must be a number of type int32"),
        (lambda k, a: k(1, 4, cw.nd.empty(4, "float32", a.device), 0), "argument `a` of `k` must be int32"),
        (
            lambda k, a: k(1, 4, cw.nd.empty(4, "int32"), 0),
            "kernel.cu runs on cuda devices, but the arrays are on cpu:0",
        ),
        (lambda k, a: k(a, 0), r"called as kernel\(grid, block, \*args\)"),
        (lambda k, a: k(1, 0, a, 0), "the block must be whole numbers from 1"),
        (lambda k, a: k(1, 4, a, 0, shared_bytes=8), "takes no shared memory"),
        (lambda k, a: k.bind(1, 4, outputs=["b"]), "has no array `b`; it has a"),
    ],
)
def test_a_call_is_held_to_the_signature(load, dev, call, message):
    with pytest.raises(cw.ArgumentError, match=message):
        call(load(SHIFT), cw.nd.empty(4, "int32", dev))


@pytest.mark.parametrize(
    ("text", "entry", "message"),
    [
        (FEATURES, None, "name one of the kernels of .*: other, k"),
        (FEATURES, "main", "has no kernel `main`; it has other, k"),
        ("int main() {}", None, "defines no kernel"),
        ("template <int N> __global__ void k() {}", None, "is a template; give its arguments"),
        ("__global__ void k(int*) {}\n__global__ void k(float* a) {}", None, r"overloaded.* `k\(float\* a\)`"),
        ("namespace a { __global__ void k() {} }\nnamespace b { __global__ void k() {} }", "k", "a::k, b::k"),
        ("void f() { {\n}\n__global__ void k() {}", None, "a bracket that is not closed"),
        ("int one() { return 1; }\n__global__ void k(int* a) { *a = one(); }", None, ":1: `one` is host code"),
        ("__global__ void j() {}\n__global__ void k() { j<<<1, 1>>>(); }", "k", "launches from a kernel"),
        (
            'const int N = 3;\nstatic_assert(N < 2, "too many");\n__global__ void k(int* a) { *a = N; }',
            None,
            "too many",
        ),
        ('\n#include "cuda_utils.h"\n__global__ void k() {}', None, 'kernel.cu:2:.* cannot find "cuda_utils.h"'),
        (
            '#if 0\n#include "kernel.cu"\n#endif\n__global__ void k() {\n  oops;\n}',
            None,
            r"kernel.cu:5:\d+: error: use of undeclared identifier 'oops'",
        ),
    ],
    ids=lambda value: str(value)[:12].strip(),
)
def test_what_cannot_be_loaded_is_refused_by_name(load, target, text, entry, message):
    with pytest.raises(cw.Error, match=message):
        load(text, entry)
