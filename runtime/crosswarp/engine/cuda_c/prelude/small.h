// The little of CUDA that our emitter prints, with no header of NVIDIA's or of the system's.
//
// A call must match one of these exactly. Any other meets a deleted template, and the text is then compiled with the
// real headers, so that a missing overload never changes its meaning.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))

#include "lanes.h"

#define __CW_POSITION(name, reg)                                                       \
    struct __cw_##name {                                                               \
        __CW_AXIS(reg, x) __CW_AXIS(reg, y) __CW_AXIS(reg, z)                          \
    };                                                                                 \
    extern const __device__ __attribute__((weak)) __cw_##name name;
#define __CW_AXIS(reg, axis)                                    \
    __declspec(property(get = __get_##axis)) unsigned axis;     \
    __CW_INLINE unsigned __get_##axis() { return __nvvm_read_ptx_sreg_##reg##_##axis(); }
__CW_POSITION(threadIdx, tid) __CW_POSITION(blockIdx, ctaid) __CW_POSITION(blockDim, ntid) __CW_POSITION(gridDim, nctaid)

#define __CW_PAIR(name, T) struct alignas(2 * sizeof(T)) name##2 { T x, y; };
#define __CW_VECTORS(name, T) __CW_PAIR(name, T) struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };
__CW_VECTORS(char, signed char) __CW_VECTORS(uchar, unsigned char) __CW_VECTORS(short, short)
__CW_VECTORS(ushort, unsigned short) __CW_VECTORS(int, int) __CW_VECTORS(uint, unsigned) __CW_VECTORS(float, float)
__CW_PAIR(longlong, long long) __CW_PAIR(ulonglong, unsigned long long) __CW_PAIR(double, double)

#define __CW_ONLY(name) template <class... T> __device__ void name(T...) = delete;
#define __CW_LIBDEVICE(Result, name, symbol, ...) __device__ Result name(__VA_ARGS__) asm("__nv_" symbol);
#define __CW_EXACT(Result, name, symbol, ...) __CW_ONLY(name) __CW_LIBDEVICE(Result, name, symbol, __VA_ARGS__)

#define __CW_1(T) T
#define __CW_2(T) T, T
#define __CW_3(T) T, T, T
#define __CW_MATH(name, count) \
    __CW_EXACT(float, name##f, #name "f", __CW_##count(float)) __CW_EXACT(double, name, #name, __CW_##count(double))
__CW_MATH(fabs, 1) __CW_MATH(floor, 1) __CW_MATH(ceil, 1) __CW_MATH(trunc, 1) __CW_MATH(rint, 1) __CW_MATH(sqrt, 1)
__CW_MATH(rsqrt, 1) __CW_MATH(exp, 1) __CW_MATH(exp2, 1) __CW_MATH(expm1, 1) __CW_MATH(log, 1) __CW_MATH(log2, 1)
__CW_MATH(log10, 1) __CW_MATH(log1p, 1) __CW_MATH(sin, 1) __CW_MATH(cos, 1) __CW_MATH(tan, 1) __CW_MATH(asin, 1)
__CW_MATH(acos, 1) __CW_MATH(atan, 1) __CW_MATH(sinh, 1) __CW_MATH(cosh, 1) __CW_MATH(tanh, 1) __CW_MATH(asinh, 1)
__CW_MATH(acosh, 1) __CW_MATH(atanh, 1) __CW_MATH(erf, 1) __CW_MATH(pow, 2) __CW_MATH(atan2, 2) __CW_MATH(hypot, 2)
__CW_MATH(fmod, 2) __CW_MATH(copysign, 2) __CW_MATH(fma, 3)

#define __CW_FAST(name) __CW_EXACT(float, __##name##f, "fast_" #name "f", float)
__CW_FAST(exp) __CW_FAST(log) __CW_FAST(log2) __CW_FAST(log10) __CW_FAST(sin) __CW_FAST(cos) __CW_FAST(tan)

// Each of these has one form in CUDA too.
__CW_LIBDEVICE(int, __popc, "popc", unsigned)
#define __CW_CAST(To, name, From) __CW_INLINE To name(From x) { return __builtin_bit_cast(To, x); }
__CW_CAST(float, __int_as_float, int) __CW_CAST(int, __float_as_int, float)
__CW_CAST(float, __uint_as_float, unsigned) __CW_CAST(unsigned, __float_as_uint, float)
__CW_CAST(double, __longlong_as_double, long long) __CW_CAST(long long, __double_as_longlong, double)

// Narrow integers are promoted first.
#define __CW_EXTREMUM(name, op)                                                                         \
    template <class A, class B, class T = decltype(+A()), class U = decltype(+B()), class = decltype(T() % U())> \
    __CW_INLINE T name(A a, B b) {                                                                      \
        static_assert(__is_same(T, U));                                                                 \
        return a op b ? a : b;                                                                          \
    }
__CW_EXTREMUM(min, <) __CW_EXTREMUM(max, >)

#define __CW_ATOMIC(name, T, reg, text)                                                           \
    __CW_INLINE T name(T* address, T value) {                                                     \
        asm volatile("atom." text " %0, [%1], %2;" : "=" reg(value) : "l"(address), reg(value));  \
        return value;                                                                             \
    }
#define __CW_SWAP(name, T, reg, text)                                                                               \
    __CW_INLINE T name(T* address, T expected, T value) {                                                           \
        asm volatile("atom." text " %0, [%1], %2, %3;" : "=" reg(value) : "l"(address), reg(expected), reg(value)); \
        return value;                                                                                               \
    }
#define __CW_UPDATES(suffix, scope, T, reg, bits)                                                                  \
    __CW_ATOMIC(atomicAdd##suffix, T, reg, scope "add.u" bits) __CW_SWAP(atomicCAS##suffix, T, reg, scope "cas.b" bits) \
    __CW_ATOMIC(atomicAnd##suffix, T, reg, scope "and.b" bits) __CW_ATOMIC(atomicOr##suffix, T, reg, scope "or.b" bits) \
    __CW_ATOMIC(atomicXor##suffix, T, reg, scope "xor.b" bits) __CW_ATOMIC(atomicExch##suffix, T, reg, scope "exch.b" bits)
#define __CW_EXTREMA(suffix, scope, T, reg, type) \
    __CW_ATOMIC(atomicMin##suffix, T, reg, scope "min." type) __CW_ATOMIC(atomicMax##suffix, T, reg, scope "max." type)
#define __CW_ATOMICS(suffix, scope)                                                                                \
    __CW_UPDATES(suffix, scope, int, "r", "32") __CW_UPDATES(suffix, scope, unsigned, "r", "32")                   \
    __CW_UPDATES(suffix, scope, unsigned long long, "l", "64")                                                     \
    __CW_EXTREMA(suffix, scope, int, "r", "s32") __CW_EXTREMA(suffix, scope, unsigned, "r", "u32")                 \
    __CW_EXTREMA(suffix, scope, long long, "l", "s64") __CW_EXTREMA(suffix, scope, unsigned long long, "l", "u64") \
    __CW_ATOMIC(atomicAdd##suffix, float, "f", scope "add.f32") __CW_ATOMIC(atomicAdd##suffix, double, "d", scope "add.f64")
__CW_ATOMICS(, "") __CW_ATOMICS(_block, "cta.")
__CW_INLINE void __threadfence() { asm volatile("membar.gl;" ::: "memory"); }
__CW_INLINE void __threadfence_block() { asm volatile("membar.cta;" ::: "memory"); }

#define __CW_DOT(T, types)                                                                     \
    __CW_INLINE T __dp4a(T a, T b, T total) {                                                  \
        asm("dp4a." types " %0, %1, %2, %3;" : "=r"(total) : "r"(a), "r"(b), "r"(total));      \
        return total;                                                                          \
    }
__CW_ONLY(__dp4a) __CW_DOT(int, "s32.s32") __CW_DOT(unsigned, "u32.u32")
#define __CW_DOT_OF(T, V) \
    __CW_INLINE T __dp4a(V a, V b, T total) { return __dp4a(__builtin_bit_cast(T, a), __builtin_bit_cast(T, b), total); }
__CW_DOT_OF(int, char4) __CW_DOT_OF(unsigned, uchar4)
