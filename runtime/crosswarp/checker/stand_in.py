"""An emulated device that runs the same kernels as a real one, and checks them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from crosswarp.checker import spirv_driver
from crosswarp.checker.driver import EmulatedDriver
from crosswarp.checker.engine import load_engine
from crosswarp.checker.launch import Binary
from crosswarp.checker.spirv_driver import SpirvDriver
from crosswarp.engine import limits
from crosswarp.engine.errors import LimitExceeded, NotCheckable
from crosswarp.errors import CompileError, DeviceError, UnsupportedError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime.device import Device
from crosswarp.runtime.driver import Dispatch, Driver
from crosswarp.target.capabilities import Capabilities


@contextmanager
def _excusing_the_emulator() -> Iterator[None]:
    """It has less of CUDA than a GPU has."""
    try:
        yield
    except (CompileError, DeviceError, UnsupportedError) as error:
        raise NotCheckable(str(error)) from None


class CudaStandIn(EmulatedDriver):
    """The emulator cannot run a sample of the blocks, so it has a limit of time in the place of a budget."""

    def __init__(self, like: Driver) -> None:
        with _excusing_the_emulator():
            super().__init__()
        self._like, self.capabilities = like, like.capabilities
        self.on_launch: Callable[[Dispatch], None] = lambda dispatch: None

    @property
    def _is_checking(self) -> bool:
        return True

    def offers(self, wanted: Capabilities) -> Capabilities:
        return self._like.offers(wanted)

    def load(self, kernel: CompiledKernel) -> Callable[[bool], Binary]:
        if kernel.code.binary is not None:
            raise NotCheckable("the GPU gets the binary that BuildOptions.compile made, which the checker cannot read")
        with _excusing_the_emulator():
            return super().load(kernel)

    def launch(self, dispatch: Dispatch) -> bool:
        """As `SpirvDriver.launch`."""
        self.on_launch(dispatch)
        is_late = threading.Event()

        def cancel() -> None:
            is_late.set()
            load_engine().cancel()

        timer = threading.Timer(min(limits.CUDA_SECONDS.value, threading.TIMEOUT_MAX), cancel)
        timer.start()
        try:
            with _excusing_the_emulator():
                super().record([dispatch])()
        except NotCheckable:
            if is_late.is_set():
                raise LimitExceeded(f"it takes too long in the CUDA emulator; {limits.CUDA_SECONDS.advice}") from None
            raise
        finally:
            timer.cancel()
        return True

    def record(self, dispatches: Sequence[Dispatch]) -> Callable[[], None]:
        def start() -> None:
            for dispatch in dispatches:
                self.launch(dispatch)

        return start


StandIn = SpirvDriver | CudaStandIn


def driver_for(dev: Device, seed: int = 0, budget: int | None = None) -> StandIn:
    if spirv_driver.takes(dev.target):
        return SpirvDriver(dev._driver, seed=seed, budget=budget)
    if dev.target.kind.language.name == "cuda":
        return CudaStandIn(dev._driver)
    raise NotCheckable(f"the checker does not run the code of {dev.kind} kernels")


def stand_in(dev: Device, seed: int = 0, budget: int | None = None) -> Device:
    """It has the device's capabilities, and takes the modules that were built for it."""
    return Device(f"checker for {dev.id}", dev.target, driver_for(dev, seed, budget))


@dataclass(eq=False)
class _Twin:
    original: Any
    """Kept so that no other takes its id."""
    loaded: Any
    refusal: str | None = None


_twins: WeakValueDictionary[int, _Twin] = WeakValueDictionary()
_users: WeakKeyDictionary[CompiledKernel, dict[int, _Twin]] = WeakKeyDictionary()


def loaded_like(dispatch: Dispatch, driver: StandIn) -> Any:
    """Launches that share a program on a GPU share one in the emulator, and so its `__device__` variables."""
    if isinstance(driver, SpirvDriver):
        return driver.load(dispatch.kernel)
    key = id(dispatch.loaded)
    if (twin := _twins.get(key)) is None:
        try:
            twin = _Twin(dispatch.loaded, driver.load(dispatch.kernel))
        except NotCheckable as refusal:
            twin = _Twin(dispatch.loaded, None, str(refusal))
    _twins[key] = _users.setdefault(dispatch.kernel, {})[key] = twin
    if twin.refusal is not None:
        raise NotCheckable(twin.refusal)
    return twin.loaded
