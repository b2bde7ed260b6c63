"""The `cpu` target."""

from collections.abc import Sequence

from crosswarp.backends.cpu import language
from crosswarp.backends.cpu.emitter import HostEmitter
from crosswarp.backends.interface import Backend
from crosswarp.runtime.driver import Driver
from crosswarp.target.capabilities import Capabilities
from crosswarp.target.kind import TargetKind

# Threads become loops and shared memory comes from the heap, so neither has a limit of its own.
_ASSUMED = Capabilities(
    device_class="cpu",
    max_threads_per_block=2**31 - 1,
    max_shared_memory_per_block=2**40,
    max_blocks_per_axis=2**31 - 1,
)
KIND = TargetKind("cpu", ("cpu", "generic"), _ASSUMED, language.C, aliases=("llvm", "c"))


def _discover() -> Sequence[Driver]:
    from crosswarp.backends.cpu.driver import CpuDriver

    return [CpuDriver(_ASSUMED)]


backend = Backend(KIND, HostEmitter.emit, _discover)
