// For preprocessing a user's files. They see nvcc's macros, and CUDA's keywords stay as they are.
#define __NVCC__ 1
#define __CUDACC_VER_MAJOR__ (CUDART_VERSION / 1000)
#define __CUDACC_VER_MINOR__ (CUDART_VERSION % 1000 / 10)
#define __CUDACC_VER_BUILD__ 0

#define __global__ __global__
#define __device__ __device__
#define __host__ __host__
#define __shared__ __shared__
#define __constant__ __constant__
#define __managed__ __managed__
#define __grid_constant__ __grid_constant__
#define __forceinline__ __forceinline__
#define __noinline__ __noinline__
#define __inline_hint__ __inline_hint__
#define __launch_bounds__ __launch_bounds__
#define __maxnreg__ __maxnreg__
#define __cluster_dims__ __cluster_dims__
#define __align__ __align__
#define assert assert
