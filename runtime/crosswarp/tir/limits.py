"""Limits, set above real use. Past one, a program is refused before it can exhaust the stack or the memory."""

import math
from collections.abc import Sequence

from crosswarp.errors import ScheduleError

MOST_AXES = 64
"""As in NumPy."""
MOST_ELEMENTS = 1 << 48
"""Of a tensor or an array. No machine addresses more, and its bytes still fit in 64 bits."""
MOST_LANES = 1024
MOST_LEVELS = 1000
"""Of an expression as the user writes it."""
MOST_INLINED_LEVELS = 2000
"""Of an expression with stages written into it, each of which counts as one more."""
MOST_INLINED_READS = 1 << 14
"""For one stage. They double with each link of a chain that reads the one before at two places."""
MOST_STAGES = 2048
"""Of one schedule, without its inputs and those that are inlined."""
MOST_NESTED_STAGES = 256
"""Each computed at the next."""
MOST_FACTORS = 2 * MOST_AXES
MOST_TERMS = 1024
"""Of a product of positions and sizes, multiplied out. Each squaring doubles the one and squares the other."""
MOST_STATEMENTS = 1 << 16
"""For one loop written out. Device compilers take minutes well before this."""
MOST_THREAD_BYTES = 512 << 10
"""Of local memory, as in CUDA."""
MOST_BLOCK_BYTES = 4 << 20
"""Of the local memory of all a block's threads. CPU drivers keep that on one stack of 8 MiB, and crash past it."""


def shape_excess(rank: int, constant_extents: Sequence[int]) -> str | None:
    """How a shape passes the limits, if it does."""
    if rank > MOST_AXES:
        return f"has {rank} axes; the limit is {MOST_AXES}"
    if (elements := math.prod(filter(None, constant_extents))) > MOST_ELEMENTS:
        return f"spans {elements} elements; the limit is {MOST_ELEMENTS}"
    return None


def product_too_long() -> ScheduleError:
    return ScheduleError(
        f"a product of positions and sizes has more than {MOST_FACTORS} factors, or multiplies out to more than "
        f"{MOST_TERMS} terms; such arithmetic never wraps, so for a hash or a power convert them with astype('uint32')"
    )
