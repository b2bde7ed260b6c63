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
