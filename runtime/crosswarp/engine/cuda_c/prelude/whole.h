// What nvcc includes in every file, as Clang and NVIDIA's headers give it.
#pragma clang system_header

// Releases of Clang that are older than CUDA 13 count on these.
#if __clang_major__ < 22
#define _NV_RSQRT_SPECIFIER
template <class, int, int> struct texture;
#endif

#include <__clang_cuda_runtime_wrapper.h>

#include <assert.h>
#include <float.h>
#include <math_constants.h>
#include <stdint.h>
#include <stdio.h>

#include <cstdint>
#include <cstdio>
#include <cstring>

// NVIDIA's `__dp4a` and `__dp2a` call these, which its own compiler provides.
#define __CW_DOT(T, name, instruction)                                              \
    extern "C" __device__ inline T __nv_##name##_impl(T a, T b, T total) {          \
        asm(instruction " %0, %1, %2, %3;" : "=r"(total) : "r"(a), "r"(b), "r"(total)); \
        return total;                                                               \
    }
#define __CW_DOTS(name, stem) __CW_DOT(int, name##_s_s, stem ".s32.s32") __CW_DOT(unsigned, name##_u_u, stem ".u32.u32")
__CW_DOTS(idp4a, "dp4a") __CW_DOTS(idp2a_lo, "dp2a.lo") __CW_DOTS(idp2a_hi, "dp2a.hi")

// Clang knows this attribute only in HIP. With no host code, it is like any variable of the device.
#undef __managed__
#define __managed__ __device__

// The forms for the device were declared after the standard headers had taken these names.
namespace std {
using ::memcpy;
using ::memset;
using ::printf;
}  // namespace std
