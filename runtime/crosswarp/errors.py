"""Every error that crosswarp raises on purpose."""

from collections.abc import Sequence
from typing import Any


class Error(Exception):
    """Base of all crosswarp errors."""


class ScheduleError(Error):
    """A computation, its schedule or a hand-written kernel is not legal."""


class ArgumentError(Error):
    """A function or a module was called with something that it cannot take."""


class CompileError(Error):
    """A device's compiler refused a kernel."""


class DeviceError(Error):
    """A device is missing, or failed."""


class ImpossibleLaunch(ArgumentError, DeviceError):
    """No device could take this launch. A program that catches its driver's refusal catches this one too."""


class InternalError(Error):
    """A mistake in crosswarp itself."""


class KernelFault(Error):
    """The checker found a fault in a running kernel."""

    def __init__(self, findings: Sequence[Any], note: str = "") -> None:
        self.findings, self._note = tuple(findings), note
        super().__init__(self.findings)

    def __str__(self) -> str:
        return "\n\n".join([*map(str, self.findings), *filter(None, [self._note])])


class UnsupportedError(Error):
    """The device lacks `capability`. The pytest plugin reports exactly this error as an xfail.

    It stands for a queried limit of the device, a shown fault of its driver, or a target that an operator has no
    implementation for. What the compiler cannot do is never an UnsupportedError.
    """

    lacks: Sequence[Any] = ()
    """Every unmet need that is known, each a `target.needs.Lack`."""
    kernels: Sequence[Any] = ()
    """If a module was refused, a `target.needs.Fit` for each of its kernels."""

    def __init__(self, capability: str, message: str) -> None:
        self.capability = capability
        super().__init__(capability, message)

    def __str__(self) -> str:
        return str(self.args[1])
