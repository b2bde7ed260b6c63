"""The engine as the device that a profile describes."""

from collections.abc import Callable, Sequence

from crosswarp.checker import cuda_launch
from crosswarp.checker.driver import Program
from crosswarp.checker.emulator import StandaloneDriver
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime.driver import Dispatch
from crosswarp.runtime.profile import Profile
from crosswarp.target.capabilities import Capabilities
from crosswarp.target.needs import Fit, amounts, refuse_kernels
from crosswarp.target.target import Target


def simulated_names(device: str, driver: str) -> tuple[str, str]:
    return f"{device} (simulated)", f"crosswarp, simulating {driver or 'a profile'}"


class SimulatedDriver(StandaloneDriver):
    simulated = True

    def __init__(self, profile: Profile, worst_case: int = 0) -> None:
        super().__init__(profile.capabilities)
        self._profile, self.arch = profile, profile.arch
        self.name, self.version = simulated_names(profile.device, profile.driver)
        self.flushes_denormals, self.worst_case = not profile.capabilities.denormals, worst_case
        self.hidden_extensions = profile.hidden_extensions
        if self.arch:
            self._architecture = cuda_launch.architecture_named(self.arch)

    def describe(self) -> Profile:
        return self._profile

    def offers(self, wanted: Capabilities) -> Capabilities:
        return self._profile.at_width(wanted.thread_warp_size)

    def most_shared_bytes(self, target: Target) -> int:
        return self._profile.most_shared_bytes()

    def unpromised(self, kernel: CompiledKernel) -> tuple[frozenset[int], frozenset[int]]:
        return self._profile.unpromised(kernel)

    def load(self, kernel: CompiledKernel) -> Program:
        self._profile.require_kernel(kernel)
        self._require_compiled(kernel)
        return super().load(kernel)

    def _require_compiled(self, kernel: CompiledKernel) -> None:
        if lacks := self._profile.compiled_lacks(kernel):
            refuse_kernels([Fit(kernel.name, amounts(kernel.needs), lacks)], self._profile.device)

    def _width_of(self, kernel: CompiledKernel) -> int:
        if not self._profile.widths:
            return super()._width_of(kernel)
        return kernel.fixed_width or self.offers(kernel.target.capabilities).thread_warp_size

    def record(self, dispatches: Sequence[Dispatch]) -> Callable[[], None]:
        for dispatch in dispatches:
            self._profile.require_launch(dispatch)
            self._require_compiled(dispatch.kernel)  # One program serves launches with any size of local memory.
        return super().record(dispatches)
