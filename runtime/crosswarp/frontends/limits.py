"""Refuse a launch that no device of its API could take.

That is the user's mistake, so it must not become an UnsupportedError, which a test run excuses as an xfail.
"""

import math
from collections.abc import Iterator, Sequence

from crosswarp.errors import ImpossibleLaunch
from crosswarp.frontends.interface import Entry

_CUDA_THREADS = 1024
_CUDA_BLOCK, _CUDA_GRID = (1024, 1024, 64), (2**31 - 1, 65535, 65535)
_CUDA_STATIC_SHARED = 48 * 1024
_CUDA_SHARED = 227 * 1024
"""What a kernel can opt in to on compute capabilities 9.0 and 10.0. Others up to 12.0 have less."""
_LIMIT_BITS = {"opencl": 64, "vulkan": 32}
"""Of the integers in which a device states its limits."""


def refuse_impossible(entry: Entry, grid: Sequence[int], block: Sequence[int], shared: Sequence[int]) -> None:
    """`shared` has the sizes of shared memory that the launch gives."""
    if cause := next(_causes(entry, tuple(grid), tuple(block), shared), None):
        raise ImpossibleLaunch(f"no {entry.kind} device can launch `{entry.signature.name}`: {cause}")


def _causes(entry: Entry, grid: tuple[int, ...], block: tuple[int, ...], shared: Sequence[int]) -> Iterator[str]:
    threads = math.prod(block)
    if entry.required_block not in (None, block):
        what = ".reqntid" if entry.kind == "cuda" else "reqd_work_group_size"
        yield f"its {what} is {entry.required_block}, but the block is {block}"
    if entry.max_threads is not None and threads > entry.max_threads:
        yield f"its __launch_bounds__ allow {entry.max_threads} threads, but the block {block} has {threads}"
    if entry.kind == "cuda":
        yield from _cuda_causes(grid, block, entry.static_shared_bytes(block), sum(shared))
        return
    # An empty grid does nothing in Vulkan, and since version 2.1 in OpenCL.
    bits = _LIMIT_BITS[entry.kind]
    if threads >= 2**bits:
        yield f"the block {block} has {threads} threads, and the API counts them in {bits} bits"
    if (total := entry.static_shared_bytes(block)) >= 2**bits:
        yield f"it has {total} bytes of shared memory, and the API counts them in {bits} bits"
    if 0 in shared:
        yield "shared_bytes has a zero, and a `__local` parameter needs at least one byte"


def _cuda_causes(grid: tuple[int, ...], block: tuple[int, ...], static: int, dynamic: int) -> Iterator[str]:
    if 0 in grid:
        yield f"the grid {grid} is empty, and needs at least one block along each axis"
    if (threads := math.prod(block)) > _CUDA_THREADS:
        yield f"a block has at most {_CUDA_THREADS} threads, but the block {block} has {threads}"
    for what, unit, sizes, limits in (("block", "threads", block, _CUDA_BLOCK), ("grid", "blocks", grid, _CUDA_GRID)):
        for axis, size, limit in zip("xyz", sizes, limits, strict=True):
            if size > limit:
                yield f"a {what} has at most {limit} {unit} along {axis}, not {size}"
    if static > _CUDA_STATIC_SHARED:
        yield f"it has {static} bytes of static shared memory, and the limit is {_CUDA_STATIC_SHARED} (48 KiB)"
    if static + dynamic > _CUDA_SHARED:
        yield (
            f"it has {dynamic} bytes of dynamic and {static} of static shared memory, "
            f"and no architecture gives a block more than {_CUDA_SHARED} (227 KiB)"
        )
