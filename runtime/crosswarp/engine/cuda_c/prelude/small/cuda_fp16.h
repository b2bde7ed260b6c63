// For the small prelude. Our emitter computes in float32, so it only stores and converts halves.
#pragma once

struct __half {
    unsigned short __bits;
};

__CW_INLINE float __half2float(__half x) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.__bits));
    return wide;
}

__CW_INLINE __half __float2half(float x) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return {bits};
}

__CW_INLINE __half __short_as_half(short bits) { return {(unsigned short)bits}; }
__CW_INLINE __half __ushort_as_half(unsigned short bits) { return {bits}; }
__CW_INLINE short __half_as_short(__half x) { return x.__bits; }
__CW_INLINE unsigned short __half_as_ushort(__half x) { return x.__bits; }
