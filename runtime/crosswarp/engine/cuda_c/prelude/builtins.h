// What NVIDIA's compilers have built in, and Clang's headers lack.
#pragma clang system_header

#define __CW_PRODUCT(name, T, instruction)                                                         \
    extern "C" inline __device__ T __nv_##name##_impl(T a, T b, T total) {                     \
        asm(instruction " %0, %1, %2, %3;" : "=r"(total) : "r"(a), "r"(b), "r"(total));        \
        return total;                                                                          \
    }
__CW_PRODUCT(idp4a_s_s, int, "dp4a.s32.s32") __CW_PRODUCT(idp4a_u_u, unsigned, "dp4a.u32.u32")
__CW_PRODUCT(idp2a_lo_s_s, int, "dp2a.lo.s32.s32") __CW_PRODUCT(idp2a_lo_u_u, unsigned, "dp2a.lo.u32.u32")
__CW_PRODUCT(idp2a_hi_s_s, int, "dp2a.hi.s32.s32") __CW_PRODUCT(idp2a_hi_u_u, unsigned, "dp2a.hi.u32.u32")

#define __CW_SWAP(bits, T) \
    extern "C" inline __device__ T __nv_bswap##bits##_impl(T x) { return __builtin_bswap##bits(x); }
__CW_SWAP(16, unsigned short) __CW_SWAP(32, unsigned) __CW_SWAP(64, unsigned long long)

// A hint to the caches changes no order of accesses. Where a header has a form for the type, that is chosen.
template <class T> struct __cw_same { typedef T type; };
#define __CW_LOAD(name) template <class T> __device__ T name(const T* at) { return *at; }
#define __CW_STORE(name) \
    template <class T> __device__ void name(T* at, typename __cw_same<T>::type value) { *at = value; }
__CW_LOAD(__ldca) __CW_LOAD(__ldcg) __CW_LOAD(__ldcs) __CW_LOAD(__ldlu) __CW_LOAD(__ldcv)
__CW_STORE(__stcg) __CW_STORE(__stcs) __CW_STORE(__stwb) __CW_STORE(__stwt)

#define __prof_trigger(counter) ((void)0)

// glibc has this name too, for the host.
static inline __device__ float __tanhf(float x) {
    asm("tanh.approx.f32 %0, %1;" : "=f"(x) : "f"(x));
    return x;
}
