// Reductions over a tile, for warps of other widths.
#pragma once
#include <cooperative_groups.h>

namespace cooperative_groups {
#define __CW_OPERATION(name, result) \
    template <class T> struct name { __CW_MEMBER T operator()(T a, T b) const { return result; } };
__CW_OPERATION(plus, a + b) __CW_OPERATION(less, b < a ? b : a) __CW_OPERATION(greater, a < b ? b : a)
__CW_OPERATION(bit_and, a & b) __CW_OPERATION(bit_or, a | b) __CW_OPERATION(bit_xor, a ^ b)

template <unsigned width, class Parent, class T, class Operation>
__CW_INLINE T reduce(const thread_block_tile<width, Parent>& tile, T value, Operation combine) {
    for (int by = width / 2; by; by /= 2) value = combine(value, tile.shfl_xor(value, by));
    return value;
}
}  // namespace cooperative_groups
