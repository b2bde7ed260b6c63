// What nvcc includes in every file, as Clang and NVIDIA's headers give it.
#pragma clang system_header

// Releases of Clang that are older than CUDA 13 count on these.
#if __clang_major__ < 22
#define _NV_RSQRT_SPECIFIER
template <class, int, int> struct texture;
// Some also pass these two in the wrong order.
#define __nvvm_redux_sync_add(...) __nvvm_redux_sync_add(__value, __mask)
#define __nvvm_redux_sync_min(...) __nvvm_redux_sync_min(__value, __mask)
#define __nvvm_redux_sync_max(...) __nvvm_redux_sync_max(__value, __mask)
#define __nvvm_redux_sync_umin(...) __nvvm_redux_sync_umin(__value, __mask)
#define __nvvm_redux_sync_umax(...) __nvvm_redux_sync_umax(__value, __mask)
#define __nvvm_redux_sync_and(...) __nvvm_redux_sync_and(__value, __mask)
#define __nvvm_redux_sync_or(...) __nvvm_redux_sync_or(__value, __mask)
#define __nvvm_redux_sync_xor(...) __nvvm_redux_sync_xor(__value, __mask)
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

#include "builtins.h"

// Clang knows this attribute only in HIP. With no host code, it is like any variable of the device.
#undef __managed__
#define __managed__ __device__

// The forms for the device were declared after the standard headers had taken these names.
namespace std {
using ::memcpy;
using ::memset;
using ::printf;
}  // namespace std
