"""Which thread of its block each lane is, where the API leaves that open.

The core numbers threads by subgroup and lane. Number `n` of `count` becomes thread `(n * STRIDE + seed) % count`.
"""

STRIDE = 1_060_043
"""A prime above any block's size, so every thread gets one lane. Its neighbours have no small factors but 2 and 12, so
it leaves lanes in order, up or down, only in a block whose size divides 12."""


def thread_of(number: int, count: int, seed: int) -> int:
    return (number * STRIDE + seed) % count
