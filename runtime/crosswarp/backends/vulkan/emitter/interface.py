"""How arguments reach a kernel. The writer and the driver both go by this.

Buffer number `i` is the storage buffer at binding `i` of set 0. The scalars are one block: push constants if they
fit, and otherwise a uniform buffer at the next binding, which does not count against the limit on storage buffers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crosswarp.spirv.instructions import PUSH_CONSTANT_BYTES
from crosswarp.tir.stmt import Kernel

ENTRY_POINT = "main"


@dataclass(frozen=True)
class ScalarBlock:
    offsets: tuple[int, ...]
    """In the order of the kernel's scalars. One narrower than a word is in the low bytes of a word of its own."""
    nbytes: int
    binding: int | None
    """None for push constants."""

    def pack(self, scalars: Sequence[np.generic]) -> bytes:
        data = bytearray(self.nbytes)
        for offset, scalar in zip(self.offsets, scalars, strict=True):
            data[offset : offset + scalar.itemsize] = scalar.tobytes()
        return bytes(data)


def scalar_block(kernel: Kernel) -> ScalarBlock:
    offsets = []
    end = 0
    for var in kernel.scalars:
        size = max(var.dtype.nbytes, 4)
        offsets.append(end + -end % size)
        end = offsets[-1] + size
    return ScalarBlock(tuple(offsets), end, None if end <= PUSH_CONSTANT_BYTES else len(kernel.buffers))
