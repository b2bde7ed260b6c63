"""What a CUDA device can do, for a GPU, a profile and the emulator alike."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache

from crosswarp.checker import cuda_launch
from crosswarp.engine import cuda_c
from crosswarp.engine.cuda_c.command import HARDWARE_WIDTH
from crosswarp.errors import CompileError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime.profile import Profile
from crosswarp.target.capabilities import Capabilities
from crosswarp.target.matrix_units import mma_units
from crosswarp.target.needs import Lack

GENERATIONS = {61: "Pascal", 70: "Volta", 75: "Turing", 80: "Ampere", 86: "Ampere", 89: "Ada", 90: "Hopper"}
"""The architectures that have a built-in profile."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CudaProfile(Profile):
    """The defaults are what every GPU has. No size of memory is guaranteed, so that one is only the engine's."""

    kind = "cuda"
    architecture: int
    """80 for sm_80."""
    multiprocessors: int = 1
    cooperative: bool = True
    warp_size: int = HARDWARE_WIDTH
    threads: int = cuda_launch.MAX_THREADS_PER_BLOCK
    blocks: int = 65535
    shared_bytes: int = 48 * 1024
    opt_in_bytes: int | None = None
    """The architecture's, unless it is given."""
    memory_bytes: int = 2**34

    def _capabilities(self) -> Capabilities:
        return Capabilities(
            thread_warp_size=self.warp_size,
            subgroup_barrier=True,
            subgroup_shuffle=True,
            integer_dot_product=self.architecture >= 61,
            atomic_float32_add=True,
            atomic_float64_add=self.architecture >= 60,
            ordered_atomics=self.architecture >= 70,
            matrix_units=mma_units(self.architecture),
            grid_barrier=self.cooperative,
            max_threads_per_block=self.threads,
            max_shared_memory_per_block=self.shared_bytes,
            max_blocks_per_axis=self.blocks,
            # More may fit, but how many depends on the registers that the compiler gives a kernel.
            max_resident_blocks=self.multiprocessors,
            max_buffers=4096 // 8,  # Every GPU takes 4 KiB of parameters.
            max_buffer_bytes=self.memory_bytes,
        )

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.warp_size,)

    @property
    def arch(self) -> str | None:
        return f"sm_{self.architecture}"

    def most_shared_bytes(self) -> int:
        given = self.opt_in_bytes
        return max(self.shared_bytes, cuda_launch.most_shared_bytes(self.architecture) if given is None else given)

    def lacks(self, kernel: CompiledKernel, known: Collection[str] = ()) -> Iterator[Lack]:
        needed = cuda_launch.architecture(kernel.target, self.arch)
        if cuda_c.is_ptx(kernel.source):
            needed = cuda_launch.architecture_of_ptx(kernel.source)
        if needed > self.architecture:
            yield Lack("arch", needed, self.architecture, f"needs sm_{needed}, but {self.device} is {self.arch}")

    def compiled_lacks(self, kernel: CompiledKernel) -> list[Lack]:
        """A file that no later architecture compiles either lacks nothing. Loading it raises the compiler's error."""
        if kernel.lowered or not self.arch or not (error := _error(kernel.source, kernel.symbol, self.architecture)):
            return []
        for later in GENERATIONS:
            if later > self.architecture and not _error(kernel.source, kernel.symbol, later):
                detail = f"needs sm_{later}, since it does not compile for {self.arch}: {error}"
                return [Lack("arch", later, self.architecture, detail)]
        return []


@lru_cache(256)
def _error(source: str, symbol: str, architecture: int) -> str:
    """The compiler's first, if it has any."""
    try:
        cuda_c.source_of(source, symbol, architecture=cuda_launch.compiled_as(architecture))
    except CompileError as error:
        return cuda_launch.gist(str(error))
    return ""
