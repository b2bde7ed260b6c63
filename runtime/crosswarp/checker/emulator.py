"""The emulated CUDA device."""

import threading
import warnings
from dataclasses import replace

from crosswarp.checker import cuda_launch
from crosswarp.checker.cuda_launch import MAX_RESIDENT_THREADS, MAX_THREADS_PER_BLOCK, WARP_SIZES
from crosswarp.checker.driver import EngineDriver, Program, Region, print_output
from crosswarp.engine import clang
from crosswarp.engine.cuda_c.command import HARDWARE_WIDTH
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.launch import Launch, Outcome
from crosswarp.errors import DeviceError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime.driver import Bytes, Dispatch
from crosswarp.runtime.events import watchers
from crosswarp.target.capabilities import Capabilities
from crosswarp.target.target import Target

_CAPABILITIES = Capabilities(
    thread_warp_size=HARDWARE_WIDTH,
    subgroup_barrier=True,
    subgroup_shuffle=True,
    integer_dot_product=True,
    grid_barrier=True,
    max_threads_per_block=MAX_THREADS_PER_BLOCK,
    max_resident_blocks=MAX_RESIDENT_THREADS // MAX_THREADS_PER_BLOCK,
    max_buffers=512,
    max_buffer_bytes=2**34,
)


class EmulatedDriver(EngineDriver):
    """Its results are wanted even with checking off, so it runs every launch whole, however long."""

    name = "CUDA emulator (emulated on the CPU)"

    def __init__(self) -> None:
        super().__init__()
        try:
            self.version = f"crosswarp, emulated with Clang {clang.release(clang.find_for_cuda())}"
        except NotCheckable as refusal:
            raise DeviceError(str(refusal)) from None
        self.capabilities, self.meets_any_need = _CAPABILITIES, False
        self.on_outcome = print_output
        self._lock = threading.RLock()
        """A launch replaces the memory that it writes, and would undo what another thread did meanwhile."""

    def offers(self, wanted: Capabilities) -> Capabilities:
        if wanted.thread_warp_size in WARP_SIZES:
            return replace(self.capabilities, thread_warp_size=wanted.thread_warp_size)
        return self.capabilities

    def most_shared_bytes(self, target: Target) -> int:
        return cuda_launch.most_shared_bytes(cuda_launch.architecture(target))

    def allocate(self, nbytes: int) -> Region:
        try:
            return self._unwritten(nbytes)
        except MemoryError:
            raise DeviceError(f"the CUDA emulator cannot allocate {nbytes} bytes of this machine's memory") from None

    def write(self, memory: Region, host: Bytes) -> None:
        with self._lock:
            super().write(memory, host)

    def load(self, kernel: CompiledKernel) -> Program:
        if kernel.code.binary is not None:
            warnings.warn(
                f"the binary that BuildOptions.compile made of kernel `{kernel.name}` was not executed: "
                "the CUDA emulator runs the kernel's source",
                stacklevel=1,
            )
        return super().load(kernel)

    def _run(self, dispatch: Dispatch, launch: Launch) -> Outcome:
        with self._lock:
            return super()._run(dispatch, replace(launch, is_lenient=not watchers, is_patient=True))
