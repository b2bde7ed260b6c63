"""Give every access a single index, since devices have only flat memory.

A[i, j]    ->    A[i * 100 + j]
"""

from dataclasses import replace

from crosswarp.passes.context import Context
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.construct import const, offset_by
from crosswarp.tir.expr import Expr
from crosswarp.tir.stmt import Kernel
from crosswarp.tir.visit import rewrite_accesses


def flat_index(buffer: Buffer, indices: tuple[Expr, ...]) -> Expr:
    if len(indices) == 1:
        return indices[0]
    flat = const(0, buffer.size.dtype)
    for index, extent in zip(indices, buffer.shape, strict=True):
        flat = offset_by(index, flat * extent) if flat.dtype.lanes == 1 else flat * extent + index
    return flat


def flatten(kernel: Kernel, context: Context) -> Kernel:
    """Gives every access a single index."""
    return replace(kernel, body=rewrite_accesses(kernel.body, lambda buffer, at: (buffer, (flat_index(buffer, at),))))
