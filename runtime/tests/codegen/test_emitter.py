from dataclasses import replace

import pytest

import crosswarp as cw
from crosswarp import tir
from crosswarp.backends.cpu.emitter import HostEmitter
from crosswarp.backends.cuda.emitter import CudaEmitter
from crosswarp.backends.cuda.nvrtc import compile_cubin
from crosswarp.backends.opencl.emitter import OpenCLEmitter
from crosswarp.build import assemble
from crosswarp.tir.dtype import FLOAT32, INT32, INT64
from crosswarp.tir.expr import LANE_IDX, ONE, WARP_IDX, ZERO
from crosswarp.tir.stmt import Kernel, Launch, Shuffle, seq

OUT = tir.Buffer("out", INT32, (tir.const(64),))


def kernel_of(*stmts, **fields):
    return replace(Kernel("f_kernel0", (OUT,), (), (ONE,) * 3, (64, 1, 1), (), seq(stmts)), **fields)


def reversal():
    ib = tir.ir_builder.create()
    a, b, n = ib.argument("A", (256,)), ib.argument("B", (256,)), ib.scalar("n")
    bx, tx = ib.thread("blockIdx.x", 4), ib.thread("threadIdx.x", 64)
    tile = ib.allocate("float32", (64,), "A.shared", "shared")
    tile[tx] = a[bx * 64 + tx]
    ib.emit(tir.storage_sync("shared"))
    with ib.for_range(0, 2, "k", "unroll"), ib.if_scope((tx < n) & (bx < 3)):
        b[bx * 64 + tx] = (tile[63 - tx] + 0.5) * b[bx * 64 + tx]
    return ib


def test_cuda_reads_as_a_person_would_write_it(as_written):
    assert as_written(reversal(), "cuda").get_source().splitlines() == [
        'extern "C" __global__ void __launch_bounds__(64) main_kernel0(const float* A, float* B, int n) {',
        "  __shared__ float A_shared[64];",
        "  const int bx = blockIdx.x;",
        "  const int tx = threadIdx.x;",
        "  A_shared[tx] = A[bx * 64 + tx];",
        "  __syncthreads();",
        "  #pragma unroll",
        "  for (int k = 0; k < 2; ++k) {",
        "    if (tx < n && bx < 3) {",
        "      B[bx * 64 + tx] = (A_shared[63 - tx] + 0.5f) * B[bx * 64 + tx];",
        "    }",
        "  }",
        "}",
    ]


def test_opencl_names_address_spaces_and_the_size_of_its_group(as_written):
    assert as_written(reversal(), "opencl").get_source().splitlines()[:5] == [
        "__attribute__((reqd_work_group_size(64, 1, 1)))",
        "__kernel void main_kernel0(__global const float* A, __global float* B, int n) {",
        "  __local float A_shared[64];",
        "  const int bx = get_group_id(0);",
        "  const int tx = get_local_id(0);",
    ]


@pytest.mark.parametrize(
    ("emitter", "scope", "fences_global", "text"),
    [
        (CudaEmitter, "shared", False, "__syncthreads();"),
        (CudaEmitter, "shared", True, "__syncthreads();"),
        (CudaEmitter, "warp", False, "__syncwarp(0xffffffffu);"),
        (CudaEmitter, "global", True, "cooperative_groups::this_grid().sync();"),
        (OpenCLEmitter, "shared", False, "barrier(CLK_LOCAL_MEM_FENCE);"),
        (OpenCLEmitter, "shared", True, "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"),
        (OpenCLEmitter, "warp", False, "sub_group_barrier(CLK_LOCAL_MEM_FENCE);"),
        (OpenCLEmitter, "warp", True, "sub_group_barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"),
    ],
)
def test_a_barrier_is_the_one_that_the_specification_asks_for(emitter, scope, fences_global, text):
    source = emitter(kernel_of(tir.Barrier(scope, fences_global), warp_size=32)).source
    assert source.splitlines()[-2].strip() == text
    assert ("cooperative_groups.h" in source) == (scope == "global")
    if emitter is CudaEmitter:
        compile_cubin(source)


@pytest.mark.parametrize(("width", "mask"), [(4, "0xfu"), (32, "0xffffffffu"), (64, "0xffffffffffffffffull")])
def test_warps_have_the_width_of_the_kernel(width, mask):
    got = tir.Var("got")
    body = Shuffle(got, WARP_IDX, LANE_IDX ^ 1), tir.Store(OUT, (LANE_IDX,), got)
    cuda = CudaEmitter(kernel_of(*body, warp_size=width, block=(8, 4, 2))).source
    assert f"lane = (threadIdx.x + 8 * threadIdx.y + 32 * threadIdx.z) % {width};" in cuda
    assert f"got = __shfl_sync({mask}, warp, lane ^ 1);" in cuda
    opencl = OpenCLEmitter(kernel_of(*body, warp_size=width)).source
    assert f"intel_reqd_sub_group_size({width})" in opencl
    assert "lane = get_sub_group_local_id();" in opencl


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64", "float32", "float64"])
def test_nvrtc_takes_a_shuffle_of_every_word(dtype):
    got = tir.Var("got", tir.DType(dtype))
    body = Shuffle(got, LANE_IDX.astype(dtype), ZERO), tir.Store(OUT, (LANE_IDX,), got.astype("int32"))
    assert compile_cubin(CudaEmitter(kernel_of(*body, warp_size=32)).source).stat().st_size


def test_a_buffer_is_const_only_if_no_view_of_it_is_written():
    view = tir.Buffer("words", FLOAT32, OUT.shape, view_of=OUT)
    copy = tir.Store(view, (ZERO,), tir.Load(OUT, (ONE,)).astype("float32"))
    assert "(int* out, float* words)" in CudaEmitter(kernel_of(copy, buffers=(OUT, view))).source


def test_a_sum_thousands_deep_is_printed():
    total = tir.Load(OUT, (ZERO,))
    for i in range(1, 2000):
        total += tir.Load(OUT, (tir.const(i),))
    assert CudaEmitter(kernel_of(tir.Store(OUT, (ZERO,), total))).source.count(" + ") == 1999


@pytest.mark.parametrize("emitter", [CudaEmitter, OpenCLEmitter])
def test_shared_memory_of_no_fixed_size_is_refused_by_name(emitter):
    n = tir.Var("n")
    tile = tir.Buffer("tile", INT32, (n,), "shared")
    with pytest.raises(cw.ScheduleError, match="`tile`.*must be a constant"):
        _ = emitter(kernel_of(scalars=(n,), allocations=(tile,))).source


@pytest.mark.parametrize(
    ("emitter", "stmt"),
    [
        (CudaEmitter, tir.Store(OUT, (ZERO,), tir.Load(OUT, (ONE,)) // 3)),
        (CudaEmitter, tir.Store(OUT, (tir.Ramp(ZERO, ONE, 4),), tir.const(0, "int32x4"))),
        (OpenCLEmitter, tir.Barrier("global")),
        (HostEmitter, tir.Barrier("shared")),
    ],
)
def test_what_was_not_lowered_is_never_printed_as_something_else(emitter, stmt):
    with pytest.raises(cw.InternalError, match="should have lowered"):
        _ = emitter(kernel_of(stmt)).source


@pytest.mark.parametrize("width", [8, 16, 32])
@pytest.mark.parametrize("kind", ["cuda", "opencl"])
def test_lanes_exchange_values_within_warps_of_the_width_asked_for(kind, width):
    device = cw.device(f"{kind} -thread_warp_size={width}")
    if device._driver.offers(device.capabilities).thread_warp_size != width:
        pytest.skip(f"{device.name} has no warps of {width} threads")
    thread, got = WARP_IDX * width + LANE_IDX, tir.Var("got", INT64)
    kernel = kernel_of(
        Shuffle(got, thread.astype("int64") << 32, width - 1 - LANE_IDX),
        tir.Barrier("warp"),
        tir.Store(OUT, (thread,), (got >> 32).astype("int32")),
        warp_size=width,
    )
    plan, out = tir.PrimFunc("f", (OUT,), Launch(kernel)), cw.nd.empty((64,), "int32", device)
    assemble(plan, plan, device.target, cw.BuildOptions())(out)
    assert list(out.numpy()) == [i ^ (width - 1) for i in range(64)]
