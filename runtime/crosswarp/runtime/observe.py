"""Let a test harness see what is built and launched."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from crosswarp.runtime.array import NDArray
from crosswarp.runtime.device import Device
from crosswarp.runtime.events import observers
from crosswarp.runtime.module import Module

Extent = Literal["full", "part", "none"]


class Observer:
    """Override what you want to hear of."""

    def built(self, module: Module) -> None:
        pass

    def allocated(self, array: NDArray) -> None:
        pass

    def sharing(self, array: NDArray) -> None:
        """Another library gets its memory, and may write to it unseen."""

    def copying(self, array: NDArray, host: np.ndarray[Any, Any]) -> None:
        """The array is about to be filled from the host."""

    def launching(self, module: Module, args: Sequence[object], device: Device, launches: int) -> None:
        """A call has passed every check, and is about to launch this many kernels."""

    def checked(self, device: Device, launches: int, extent: Extent, reason: str) -> None:
        """How much of this many launches the checker has run, and if not all, why."""

    def reused(self, device: Device, launches: int) -> None:
        """This many of the launches that were checked took the result of an equal launch, and did not run again."""


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    observers.append(observer)
    try:
        yield
    finally:
        observers.remove(observer)
