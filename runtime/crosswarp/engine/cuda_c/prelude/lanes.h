// Warps of __CW_WIDTH lanes. Unless that is 32, a mask has 64 bits as in HIP, so that 0xffffffff names 32 lanes.
#pragma once
#pragma clang system_header

#define __CW_INLINE static inline __attribute__((device, always_inline))

#if __CW_WIDTH == 32
typedef unsigned __cw_mask;
#define __CW_MASK "r"
#define __CW_MASK_BITS "32"
#else
typedef unsigned long long __cw_mask;
#define __CW_MASK "l"
#define __CW_MASK_BITS "64"
#endif

#define warpSize __cw_warp_size
#define __syncwarp __cw_syncwarp
#define __activemask __cw_activemask
#define __shfl_sync __cw_shfl_sync
#define __shfl_up_sync __cw_shfl_up_sync
#define __shfl_down_sync __cw_shfl_down_sync
#define __shfl_xor_sync __cw_shfl_xor_sync
#define __ballot_sync __cw_ballot_sync
#define __all_sync __cw_all_sync
#define __any_sync __cw_any_sync
#define __uni_sync __cw_uni_sync
#define __match_any_sync __cw_match_any_sync
#define __match_all_sync __cw_match_all_sync
#define __reduce_add_sync __cw_reduce_add_sync
#define __reduce_min_sync __cw_reduce_min_sync
#define __reduce_max_sync __cw_reduce_max_sync
#define __reduce_and_sync __cw_reduce_and_sync
#define __reduce_or_sync __cw_reduce_or_sync
#define __reduce_xor_sync __cw_reduce_xor_sync

constexpr int warpSize = __CW_WIDTH;

__CW_INLINE void __syncwarp(__cw_mask mask = __cw_mask(-1)) {
    asm volatile("bar.warp.sync %0;" ::__CW_MASK(mask) : "memory");
}

__CW_INLINE __cw_mask __activemask() {
    __cw_mask mask;
    asm volatile("activemask.b" __CW_MASK_BITS " %0;" : "=" __CW_MASK(mask));
    return mask;
}

template <int bytes> struct __cw_bits;
template <> struct __cw_bits<1> { typedef unsigned char type; };
template <> struct __cw_bits<2> { typedef unsigned short type; };
template <> struct __cw_bits<4> { typedef unsigned type; };
template <> struct __cw_bits<8> { typedef unsigned long long type; };

#define __CW_SHUFFLE(name, mode, last)                                                                     \
    __CW_INLINE unsigned name(__cw_mask mask, unsigned value, int lane, int width = warpSize) {            \
        asm volatile("shfl.sync." mode ".b32 %0, %1, %2, %3, %4;"                                          \
                     : "=r"(value)                                                                         \
                     : "r"(value), "r"(lane), "r"((warpSize - width) << 8 | (last)), __CW_MASK(mask));     \
        return value;                                                                                      \
    }                                                                                                      \
    template <class T> __CW_INLINE T name(__cw_mask mask, T value, int lane, int width = warpSize) {       \
        auto& bits = reinterpret_cast<typename __cw_bits<sizeof(T)>::type&>(value);                        \
        if constexpr (sizeof(T) == 8) {                                                                    \
            unsigned long long high = name(mask, unsigned(bits >> 32), lane, width);                       \
            bits = high << 32 | name(mask, unsigned(bits), lane, width);                                   \
        } else {                                                                                           \
            bits = name(mask, unsigned(bits), lane, width);                                                \
        }                                                                                                  \
        return value;                                                                                      \
    }
__CW_SHUFFLE(__shfl_sync, "idx", warpSize - 1)
__CW_SHUFFLE(__shfl_up_sync, "up", 0)
__CW_SHUFFLE(__shfl_down_sync, "down", warpSize - 1)
__CW_SHUFFLE(__shfl_xor_sync, "bfly", warpSize - 1)

__CW_INLINE __cw_mask __ballot_sync(__cw_mask mask, int vote) {
    __cw_mask votes;
    asm volatile("{ .reg .pred p; setp.ne.s32 p, %1, 0; vote.sync.ballot.b" __CW_MASK_BITS " %0, p, %2; }"
                 : "=" __CW_MASK(votes)
                 : "r"(vote), __CW_MASK(mask));
    return votes;
}
__CW_INLINE int __any_sync(__cw_mask mask, int vote) { return __ballot_sync(mask, vote) != 0; }
__CW_INLINE int __all_sync(__cw_mask mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
__CW_INLINE int __uni_sync(__cw_mask mask, int vote) { return __all_sync(mask, vote) | !__any_sync(mask, vote); }

template <class T> __CW_INLINE __cw_mask __match_any_sync(__cw_mask mask, T value) {
    unsigned long long bits = reinterpret_cast<typename __cw_bits<sizeof(T)>::type&>(value);
    __cw_mask same;
    asm volatile("match.any.sync.b64 %0, %1, %2;" : "=" __CW_MASK(same) : "l"(bits), __CW_MASK(mask));
    return same;
}
template <class T> __CW_INLINE __cw_mask __match_all_sync(__cw_mask mask, T value, int* all) {
    return (*all = __match_any_sync(mask, value) == __ballot_sync(mask, 1)) ? mask : 0;
}

#if __CUDA_ARCH__ >= 800
#define __CW_REDUCE(name, T, how)                                                                      \
    __CW_INLINE T name(__cw_mask mask, T value) {                                                      \
        asm volatile("redux.sync." how " %0, %1, %2;" : "=r"(value) : "r"(value), __CW_MASK(mask));    \
        return value;                                                                                  \
    }
__CW_REDUCE(__reduce_add_sync, int, "add.s32") __CW_REDUCE(__reduce_add_sync, unsigned, "add.u32")
__CW_REDUCE(__reduce_min_sync, int, "min.s32") __CW_REDUCE(__reduce_min_sync, unsigned, "min.u32")
__CW_REDUCE(__reduce_max_sync, int, "max.s32") __CW_REDUCE(__reduce_max_sync, unsigned, "max.u32")
__CW_REDUCE(__reduce_and_sync, unsigned, "and.b32") __CW_REDUCE(__reduce_or_sync, unsigned, "or.b32")
__CW_REDUCE(__reduce_xor_sync, unsigned, "xor.b32")
#endif
