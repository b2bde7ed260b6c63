"""An emulated device that runs the same kernels as a real one, and checks them."""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from crosswarp.checker.driver import EngineDriver, Program, takes
from crosswarp.engine.errors import NotCheckable
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime.device import Device
from crosswarp.runtime.driver import Dispatch


def driver_for(dev: Device, seed: int = 0, budget: int | None = None) -> EngineDriver:
    if not takes(dev.target):
        raise NotCheckable(f"the checker does not run the code of {dev.kind} kernels")
    return EngineDriver(dev._driver, seed=seed, budget=budget)


def stand_in(dev: Device, seed: int = 0, budget: int | None = None) -> Device:
    """It has the device's capabilities, and takes the modules that were built for it."""
    return Device(f"checker for {dev.id}", dev.target, driver_for(dev, seed, budget))


@dataclass(eq=False)
class _Twin:
    original: Any
    """Kept so that no other takes its id."""
    program: Program


_twins: WeakValueDictionary[int, _Twin] = WeakValueDictionary()
_users: WeakKeyDictionary[CompiledKernel, dict[int, _Twin]] = WeakKeyDictionary()


def loaded_like(dispatch: Dispatch, driver: EngineDriver) -> Program:
    """Launches that share a program on a GPU share one in the engine, and so its `__device__` variables."""
    program, key = driver.load(dispatch.kernel), id(dispatch.loaded)
    if not program.source.is_ptx:
        return program
    twin = _twins.get(key) or _Twin(dispatch.loaded, program)
    _twins[key] = _users.setdefault(dispatch.kernel, {})[key] = twin
    return twin.program
