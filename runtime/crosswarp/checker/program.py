"""A kernel as the emulator takes it: CUDA text, and the little that the text does not tell."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from crosswarp.checker.definite_writes import is_filled_before_use
from crosswarp.checker.dynamic_shared import with_dynamic_shared
from crosswarp.checker.listing import Listing
from crosswarp.codegen.emitter import Emitter
from crosswarp.errors import ArgumentError, DeviceError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.target.registry import backends, find_kind
from crosswarp.target.target import Target
from crosswarp.tir.buffer import LOCAL
from crosswarp.tir.stmt import Barrier, Kernel
from crosswarp.tir.visit import walk_stmts

WARP_SIZES = (4, 8, 16, 32, 64)
HARDWARE_WARP_SIZE = 32
_RED_ZONES = 1024


@dataclass(frozen=True, eq=False)
class Program:
    name: str
    symbol: str
    source: str
    buffers: tuple[str, ...]
    """The names of the pointer parameters, in order."""
    warp_size: int = HARDWARE_WARP_SIZE
    cooperative: bool = False
    element_bytes: Mapping[str, int] = field(default_factory=dict)
    """By the name of an array. Where one is missing, findings count in the size of the access."""
    local_arrays: tuple[str, ...] = ()
    """Those to check for uninitialized reads. Each is declared on a line of its own."""
    shared_arrays: tuple[str, ...] = ()
    """Those that are declared likewise, which makes them quicker to check."""
    local_bytes: int = 0
    fences_global: tuple[bool, ...] | None = None
    """Set where it stands for a kernel of another language: for each block or warp barrier in the text's order."""
    listing: Listing | None = None
    """Set for a kernel that was loaded from a file."""
    dynamic_shared: str | None = None
    """The name of the shared array whose size each launch gives."""

    @property
    def instrumented_source(self) -> str:
        """The text with what the checker must be told, on the same lines."""
        source = self.source
        for names, qualifier, macro in (
            (self.local_arrays, "", "LOCAL"),
            (self.shared_arrays, "__shared__ ", "SHARED"),
        ):
            if names:
                declaration = rf"^  {qualifier}([\w ]+) ({'|'.join(map(re.escape, names))})\[(\d+)\];$"
                source = re.sub(declaration, rf"  __CW_{macro}(\1, \2, \3);", source, flags=re.MULTILINE)
        if self.fences_global is not None:
            first, *parts = re.split(r"(\b__sync(?:threads|warp))(?=\()", source)
            uses = zip(self.fences_global, parts[::2], parts[1::2], strict=True)
            source = first + "".join(call + ("" if fences else "_shared_only") + rest for fences, call, rest in uses)
        return source


def cuda_target() -> Target:
    try:
        return Target("cuda")
    except ArgumentError as error:
        raise DeviceError(f"the checker runs kernels as CUDA, so it needs that back end: {error}") from None


def cuda_emitter(kernel: Kernel) -> Emitter:
    """The checker lies below the back ends, so it asks the registry."""
    emitter: type[Emitter] = backends(find_kind("cuda"))[0].emitter
    return emitter(kernel)


def program_of_file(kernel: CompiledKernel) -> Program:
    listing, arrays = Listing(kernel.source, kernel.files), kernel.signature.with_role("array")
    source, dynamic = with_dynamic_shared(listing.text)
    return Program(
        kernel.name,
        kernel.name,
        source,
        tuple(each.name for each in arrays),
        emulated_width(kernel.target.capabilities.thread_warp_size),
        cooperative=any(need.capability == "grid_barrier" for need in kernel.needs),
        element_bytes={each.name: each.dtype.nbytes for each in arrays},
        listing=listing,
        dynamic_shared=dynamic,
    )


def emulated_width(warp_size: int) -> int:
    return warp_size if warp_size in WARP_SIZES else HARDWARE_WARP_SIZE


def program_of(kernel: Kernel, source: str, warp_size: int) -> Program:
    """`source` is what the CUDA emitter printed for `kernel`, perhaps postprocessed."""
    emitter = cuda_emitter(kernel)
    as_printed = source == emitter.source
    local = [buffer for buffer in kernel.allocations if buffer.scope == LOCAL]
    arrays = (*kernel.buffers, *kernel.allocations)
    return Program(
        kernel.name,
        emitter.symbol,
        source,
        tuple(map(emitter.name, kernel.buffers)),
        kernel.warp_size or emulated_width(warp_size),
        any(barrier.scope == "global" for barrier in _barriers(kernel)),
        {emitter.name(buffer): buffer.dtype.nbytes for buffer in arrays},
        tuple(
            emitter.name(buffer) for buffer in local if not (as_printed and is_filled_before_use(buffer, kernel.body))
        ),
        tuple(emitter.name(buffer) for buffer in kernel.allocations if buffer.scope != LOCAL),
        sum((buffer.constant_size or 0) * buffer.dtype.nbytes + _RED_ZONES for buffer in local),
    )


def with_portable_barriers(program: Program, kernel: Kernel) -> Program:
    """Holds the barriers to what OpenCL and Vulkan promise, which is less than CUDA does."""
    fences = tuple(barrier.fences_global for barrier in _barriers(kernel) if barrier.scope != "global")
    return replace(program, fences_global=fences)


def _barriers(kernel: Kernel) -> list[Barrier]:
    return [stmt for stmt in walk_stmts(kernel.body) if isinstance(stmt, Barrier)]
