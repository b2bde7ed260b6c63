"""The engine as a device of its own, and as the emulated CUDA device."""

import threading
import warnings
from collections.abc import Collection, Iterator
from dataclasses import replace

from crosswarp.checker import cuda_launch
from crosswarp.checker.cuda_launch import MAX_RESIDENT_THREADS, MAX_THREADS_PER_BLOCK, WARP_SIZES
from crosswarp.checker.cuda_profile import CudaProfile
from crosswarp.checker.driver import EngineDriver, Program, Region, print_output
from crosswarp.engine import clang, cuda_c
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.launch import Launch, Outcome
from crosswarp.errors import DeviceError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime.driver import Bytes, Dispatch
from crosswarp.runtime.events import watchers
from crosswarp.runtime.profile import Profile
from crosswarp.target.capabilities import Capabilities
from crosswarp.target.needs import Lack
from crosswarp.target.target import Target


class _AnyGpu(CudaProfile):
    """The emulator takes its width and its architecture from the target, and so does its twin in the worst case."""

    @property
    def widths(self) -> tuple[int, ...]:
        return WARP_SIZES

    @property
    def arch(self) -> None:
        return None

    def lacks(self, kernel: CompiledKernel, known: Collection[str] = ()) -> Iterator[Lack]:
        return iter(())


_PROFILE = _AnyGpu(
    device="CUDA emulator",
    architecture=cuda_c.DEFAULT_ARCHITECTURE,
    multiprocessors=MAX_RESIDENT_THREADS // MAX_THREADS_PER_BLOCK,
)


class StandaloneDriver(EngineDriver):
    """Its results are wanted even with checking off, so it runs every launch whole, however long."""

    def __init__(self, capabilities: Capabilities) -> None:
        super().__init__()
        self.capabilities, self.meets_any_need = capabilities, False
        self.on_outcome = print_output
        self._lock = threading.RLock()
        """A launch replaces the memory that it writes, and would undo what another thread did meanwhile."""

    def allocate(self, nbytes: int) -> Region:
        try:
            return self._unwritten(nbytes)
        except MemoryError:
            raise DeviceError(f"{self.name} cannot allocate {nbytes} bytes of this machine's memory") from None

    def write(self, memory: Region, host: Bytes) -> None:
        with self._lock:
            super().write(memory, host)

    def load(self, kernel: CompiledKernel) -> Program:
        if kernel.code.binary is not None and kernel.target.kind.language.name == "cuda":
            warnings.warn(
                f"the binary that BuildOptions.compile made of kernel `{kernel.name}` was not executed: "
                "the CUDA emulator runs the kernel's source",
                stacklevel=1,
            )
        return super().load(kernel)

    def _run(self, dispatch: Dispatch, launch: Launch) -> Outcome:
        with self._lock:
            return super()._run(dispatch, replace(launch, is_lenient=not watchers, is_patient=True))


class EmulatedDriver(StandaloneDriver):
    name = "CUDA emulator (emulated on the CPU)"

    def __init__(self) -> None:
        super().__init__(_PROFILE.capabilities)
        try:
            self.version = f"crosswarp, emulated with Clang {clang.release(clang.find_for_cuda())}"
        except NotCheckable as refusal:
            raise DeviceError(str(refusal)) from None

    def describe(self) -> Profile:
        return _PROFILE

    def offers(self, wanted: Capabilities) -> Capabilities:
        return _PROFILE.at_width(wanted.thread_warp_size)

    def most_shared_bytes(self, target: Target) -> int:
        return cuda_launch.most_shared_bytes(cuda_launch.architecture(target))
