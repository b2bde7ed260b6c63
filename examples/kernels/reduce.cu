// Sums, from the first lesson to the last.
#include <stdio.h>

#include "cuda_runtime.h"
#include "warp.cuh"

// One sum for each block.
template <typename T>
__global__ void sumTree(const T* in, T* out, unsigned int n) {
    extern __shared__ __align__(sizeof(T)) unsigned char bytes[];
    T* partial = reinterpret_cast<T*>(bytes);
    unsigned int tid = threadIdx.x, i = blockIdx.x * blockDim.x + tid;
    partial[tid] = i < n ? in[i] : T(0);
    __syncthreads();
    for (unsigned int stride = blockDim.x / 2; stride > 0; stride >>= 1) {
        if (tid < stride) partial[tid] += partial[tid + stride];
        __syncthreads();
    }
    if (tid == 0) out[blockIdx.x] = partial[0];
}

// The same with no barrier in the last warp, as it was once taught. It has a race.
template <unsigned int BLOCK>
__global__ void sumWarpSynchronous(const float* in, float* out, unsigned int n) {
    __shared__ float partial[BLOCK];
    unsigned int tid = threadIdx.x, i = blockIdx.x * BLOCK + tid;
    partial[tid] = i < n ? in[i] : 0.0f;
    __syncthreads();
    for (unsigned int stride = BLOCK / 2; stride > 32; stride >>= 1) {
        if (tid < stride) partial[tid] += partial[tid + stride];
        __syncthreads();
    }
    if (tid < 32) lastWarpInStep(partial, tid);
    if (tid == 0) out[blockIdx.x] = partial[0];
}

// Adds to *total. Each thread loads four numbers at a time.
__global__ void sumShuffle(const float4* in, float* total, size_t quads) {
    float sum = 0;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < quads; i += gridDim.x * blockDim.x) {
        float4 v = in[i];
        sum += v.x + v.y + v.z + v.w;
    }
    sum = blockReduce(sum, Add(), 0.0f);
    if (threadIdx.x == 0) atomicAdd(total, sum);
}

__device__ unsigned int blocksDone = 0;

// In one launch: the block that ends last adds up the sums of all.
__global__ void sumLastBlock(const float* in, float* ofBlock, float* total, int n) {
    __shared__ bool isLast;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = blockReduce(i < n ? in[i] : 0.0f, Add(), 0.0f);
    if (threadIdx.x == 0) {
        ofBlock[blockIdx.x] = sum;
#ifndef FORGET_FENCE
        __threadfence();
#endif
        isLast = atomicAdd(&blocksDone, 1) == gridDim.x - 1;
        __threadfence();  // Or else the reads of `ofBlock` need not come after the count.
    }
    __syncthreads();
    if (!isLast) return;
    sum = 0;
    for (int b = threadIdx.x; b < gridDim.x; b += blockDim.x) sum += ofBlock[b];
    sum = blockReduce(sum, Add(), 0.0f);
    if (threadIdx.x == 0) {
        *total = sum;
        blocksDone = 0;
    }
}
