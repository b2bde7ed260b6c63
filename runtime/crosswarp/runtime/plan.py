"""What a call of a module does. `HostPlan` runs a compiled function, and `SingleLaunch` a kernel from a file."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from crosswarp.errors import ArgumentError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.kernel.signature import Parameter
from crosswarp.runtime.device import Device
from crosswarp.runtime.driver import Dispatch, Driver
from crosswarp.target.needs import Fit, Lack, amounts, refuse_kernels, unmet, worst
from crosswarp.target.options import BuildOptions
from crosswarp.target.target import Target
from crosswarp.tir.expr import Var
from crosswarp.tir.stmt import PrimFunc

_SHARED = "max_shared_memory_per_block"

Work = Dispatch | Callable[[], None]
"""A launch, or a call of a library."""


@dataclass(frozen=True)
class Recording:
    device: Device
    launches: int
    run: Callable[[], None]
    work: Sequence[Work]


@dataclass(eq=False)
class Plan(ABC):
    name: str
    parameters: tuple[Parameter, ...]
    """One for each argument of a call."""
    kernels: tuple[CompiledKernel, ...]
    target: Target
    options: BuildOptions

    @abstractmethod
    def prepare(self, args: Sequence[object]) -> tuple[Device, list[Work]]:
        """Checks the arguments and the device, and gives the work of a call without starting it."""

    @abstractmethod
    def as_tir(self) -> PrimFunc:
        """For printing and saving."""

    def resolve(self, args: Sequence[object]) -> tuple["Plan", Sequence[object]]:
        """The plan that these arguments ask for, and one argument for each of its parameters."""
        return self, args

    def record(self, args: Sequence[object]) -> Recording:
        dev, work = self.prepare(args)
        return Recording(dev, len(work), in_turn(dev._driver, work), work)

    def _require_kind(self, dev: Device) -> None:
        if dev.target.kind is not self.target.kind:
            raise ArgumentError(f"`{self.name}` was built for {self.target.kind}, but its arrays are on {dev}")


def require_needs(launches: Iterable[tuple[CompiledKernel, Mapping[Var, Any]]], dev: Device) -> None:
    """Each launch comes with its scalars. The error has all that stands in the way of any."""
    if dev._driver.meets_any_need:
        return
    lacks: dict[CompiledKernel, list[Lack]] = {}
    for kernel, scalars in launches:
        lacks.setdefault(kernel, []).extend(_lacks(kernel, dev, scalars))
    if any(lacks.values()):
        refuse_kernels([_fit(kernel, dev, found) for kernel, found in lacks.items()], str(dev))


def _fit(kernel: CompiledKernel, dev: Device, lacks: list[Lack]) -> Fit:
    if (profile := dev._driver.describe()) is None:
        return Fit(kernel.name, amounts(kernel.needs), worst(lacks))
    fit: Fit = profile.completed(kernel, lacks)
    return fit


def _lacks(kernel: CompiledKernel, dev: Device, scalars: Mapping[Var, Any]) -> Iterator[Lack]:
    # A target string can claim more than the device has, and can hold it to less.
    for offered in (dev._driver.offers(dev.capabilities), dev.capabilities):
        if kernel.shared_bytes and offered[_SHARED] == dev._driver.capabilities[_SHARED]:
            offered = replace(offered, max_shared_memory_per_block=dev._driver.most_shared_bytes(dev.target))
        yield from unmet(kernel.needs, offered, scalars)


def in_turn(driver: Driver, work: Sequence[Work]) -> Callable[[], None]:
    """Each run of launches is one recording."""
    parts: list[Callable[[], None]] = []
    for _, group in itertools.groupby(work, lambda item: isinstance(item, Dispatch)):
        items = list(group)
        launches = [item for item in items if isinstance(item, Dispatch)]
        parts += [driver.record(launches)] if launches else [item for item in items if not isinstance(item, Dispatch)]

    def run() -> None:
        for part in parts:
            part()

    return parts[0] if len(parts) == 1 else run
