// Groups for our own kernels, and for warps of other widths than the 32 that NVIDIA's header is written for.
#pragma once

namespace cooperative_groups {
#define __CW_MEMBER __attribute__((device, always_inline))

struct thread_block {
    __CW_INLINE void sync() { __syncthreads(); }
    __CW_INLINE unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
    __CW_INLINE unsigned num_threads() { return size(); }
    __CW_INLINE unsigned thread_rank() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
#ifdef __VECTOR_TYPES_H__
    __CW_INLINE dim3 group_index() { return blockIdx; }
    __CW_INLINE dim3 thread_index() { return threadIdx; }
    __CW_INLINE dim3 group_dim() { return blockDim; }
#endif
};

struct grid_group {
    __CW_INLINE unsigned long long num_blocks() { return 1ull * gridDim.x * gridDim.y * gridDim.z; }
    __CW_INLINE unsigned long long block_rank() { return blockIdx.x + gridDim.x * (blockIdx.y + 1ull * gridDim.y * blockIdx.z); }
    __CW_INLINE unsigned long long size() { return num_blocks() * thread_block::size(); }
    __CW_INLINE unsigned long long num_threads() { return size(); }
    __CW_INLINE unsigned long long thread_rank() { return block_rank() * thread_block::size() + thread_block::thread_rank(); }

    // A cooperative launch leaves the address of two zeroed words in these registers. The second counts arrivals.
    __CW_INLINE void sync() {
        __syncthreads();
        if (thread_block::thread_rank() == 0) {
            unsigned high, low, before, now, blocks = num_blocks();
            asm("mov.u32 %0, %%envreg1;" : "=r"(high));
            asm("mov.u32 %0, %%envreg2;" : "=r"(low));
            unsigned long long count = (1ull * high << 32 | low) + 4;
            asm volatile("atom.add.release.gpu.u32 %0, [%1], 1;" : "=r"(before) : "l"(count) : "memory");
            do asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(now) : "l"(count) : "memory");
            while (now / blocks == before / blocks);
        }
        __syncthreads();
    }
};

template <unsigned width, class Parent = void>
struct thread_block_tile {
    static_assert(width <= warpSize && !(width & (width - 1)), "a tile is a power of two, and no wider than a warp");

    __CW_INLINE constexpr unsigned size() { return width; }
    __CW_INLINE constexpr unsigned num_threads() { return width; }
    __CW_INLINE unsigned thread_rank() { return thread_block::thread_rank() % width; }
    __CW_MEMBER unsigned meta_group_rank() const { return thread_block::thread_rank() % __whole / width; }
    __CW_MEMBER unsigned meta_group_size() const { return (__whole + width - 1) / width; }
    __CW_INLINE void sync() { __syncwarp(__mask()); }
    template <class T> __CW_INLINE T shfl(T value, int lane) { return __shfl_sync(__mask(), value, lane, width); }
    template <class T> __CW_INLINE T shfl_up(T value, int by) { return __shfl_up_sync(__mask(), value, by, width); }
    template <class T> __CW_INLINE T shfl_down(T value, int by) { return __shfl_down_sync(__mask(), value, by, width); }
    template <class T> __CW_INLINE T shfl_xor(T value, int by) { return __shfl_xor_sync(__mask(), value, by, width); }
    __CW_INLINE __cw_mask ballot(int vote) { return __ballot_sync(__mask(), vote) >> __first(); }
    __CW_INLINE int any(int vote) { return __any_sync(__mask(), vote); }
    __CW_INLINE int all(int vote) { return __all_sync(__mask(), vote); }

    __CW_INLINE unsigned __first() { return thread_block::thread_rank() % warpSize / width * width; }
    __CW_INLINE __cw_mask __mask() { return ~0ull >> (64 - width) << __first(); }
    unsigned __whole;
};

__CW_INLINE thread_block this_thread_block() { return {}; }
__CW_INLINE grid_group this_grid() { return {}; }
template <class Group> __CW_INLINE void sync(const Group& group) { group.sync(); }
template <unsigned width, class Parent> __CW_INLINE thread_block_tile<width> tiled_partition(const Parent& parent) {
    return {unsigned(parent.size())};
}
}  // namespace cooperative_groups
