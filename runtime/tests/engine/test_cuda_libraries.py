"""The ways to wait that NVIDIA's headers give, through those headers. With `wrong`, each kernel leaves out one wait."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp.checker.driver import EngineDriver

SOURCE = """
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda/atomic>
#include <cuda/pipeline>
#include <cuda_pipeline.h>
namespace cg = cooperative_groups;

__global__ void k(const int* a, int* between, int* out, int which, int wrong) {
    __shared__ int s[2][64];
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> stages;
    auto block = cg::this_thread_block();
    int t = threadIdx.x, b = blockIdx.x, other = 63 - t, sum = 0;
    if (which == 0) {
        cuda::atomic_ref<int, cuda::thread_scope_device> count(between[64]);
        if (b) between[t] = a[t], count.fetch_add(1, wrong ? cuda::memory_order_relaxed : cuda::memory_order_release);
        while (count.load() < 64) {}
        sum = between[other];
    } else if (which == 1) {
        if (b) between[t] = a[t];
        cg::this_grid().sync();
        sum = between[other];
        if (!wrong) cg::this_grid().sync();
        if (b) between[other] = 0;
        cg::this_grid().sync();
    } else if (which == 2) {
        __pipeline_memcpy_async(&s[0][t], a + t, 4);
        __pipeline_commit();
        __pipeline_wait_prior(0);
        if (wrong) __syncwarp(); else __syncthreads();
        sum = s[0][other];
    } else if (which == 3) {
        cg::memcpy_async(block, s[0], a, cuda::aligned_size_t<4>(256));
        if (wrong) block.sync(); else cg::wait(block);
        sum = s[0][other];
    } else if (which == 4) {
        if (t == 0) init(&barrier, 64);
        block.sync();
        cuda::memcpy_async(&s[0][t], a + t, cuda::aligned_size_t<4>(4), barrier);
        if (wrong) block.sync(); else barrier.arrive_and_wait();
        sum = s[0][other];
    } else if (which == 5) {
        auto pipeline = cuda::make_pipeline(block, &stages);
        for (int n = 0; n < 3; n++) {
            pipeline.producer_acquire();
            cuda::memcpy_async(&s[n % 2][t], a + t, cuda::aligned_size_t<4>(4), pipeline);
            pipeline.producer_commit();
            pipeline.consumer_wait();
            sum = s[(n + wrong) % 2][other];
            pipeline.consumer_release();
        }
    } else {
        if (t % 3 && b) {
            auto group = cg::coalesced_threads();
            int first = group.thread_rank() ? 0 : atomicAdd(between + 64, group.size());
            between[(wrong ? first : group.shfl(first, 0)) + group.thread_rank()] = 1;
        }
        sum = a[other];
    }
    out[64 * b + t] = sum;
}
"""
NAMES = ["atomic_ref", "grid", "primitives", "cg::memcpy_async", "barrier", "pipeline", "coalesced_threads"]


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    (path := tmp_path_factory.mktemp("libraries") / "k.cu").write_text(SOURCE)
    return cw.load_kernel(path)


@pytest.mark.parametrize("name", NAMES)
def test_a_wait_of_a_library_orders_memory(kernel, name):
    values, dev = np.arange(64, dtype="int32") ** 2, cw.Device("checker", cw.Target("cuda"), EngineDriver())

    def call(wrong):
        arrays = [cw.nd.array(each, dev) for each in (values, np.zeros(65, "int32"), np.zeros(128, "int32"))]
        kernel(2, 64, *arrays, NAMES.index(name), wrong)
        return arrays[2].numpy().tolist()

    assert call(0) == 2 * values[::-1].tolist()
    with pytest.raises(cw.KernelFault) as fault:
        call(1)
    assert "race" in {finding.kind for finding in fault.value.findings}


def test_the_barrier_that_a_header_builds_for_sm_75_orders_memory(tmp_path):
    (path := tmp_path / "k.cu").write_text("""#include <cuda_awbarrier_primitives.h>
    __global__ void k(int* a, int waits) {
        __shared__ __mbarrier_t barrier;
        if (threadIdx.x == 0) __mbarrier_init(&barrier, 2);
        __syncthreads();
        a[threadIdx.x] = 1;
        auto token = __mbarrier_arrive(&barrier);
        while (waits && !__mbarrier_test_wait(&barrier, token)) {}
        a[threadIdx.x + 2] = a[1 - threadIdx.x];
    }""")
    module = cw.load_kernel(path).bind(1, 2)
    assert cw.check(module, np.zeros(4, "int32"), 1)
    assert not cw.check(module, np.zeros(4, "int32"), 0)
