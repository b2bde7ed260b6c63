"""The plan of a kernel from a file: one launch, of sizes that the user gave."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from crosswarp.errors import ArgumentError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime.arguments import checked_arguments, common_device
from crosswarp.runtime.array import NDArray
from crosswarp.runtime.device import Device
from crosswarp.runtime.driver import Dispatch
from crosswarp.runtime.plan import Plan, Work, require_needs
from crosswarp.tir.evaluate import evaluate_size
from crosswarp.tir.stmt import Launch, PrimFunc


class SingleLaunch(Plan):
    def __init__(
        self, kernel: CompiledKernel, path: Path | None = None, loaded: dict[object, Any] | None = None
    ) -> None:
        """Launches that are given the same `loaded` share one program, and so its `__device__` variables."""
        parameters = tuple(each for each in kernel.signature.parameters if each.role != "shared")
        super().__init__(kernel.name, parameters, (kernel,), kernel.target, kernel.options)
        self.kernel, self._path = kernel, path
        self._loaded = {} if loaded is None else loaded

    def prepare(self, args: Sequence[object]) -> tuple[Device, list[Work]]:
        values = checked_arguments(self.name, self.parameters, args)
        dev = common_device(self.name, self.parameters, values)
        if self._path is not None and dev.target.kind is not self.target.kind:
            raise ArgumentError(
                f"{self._path.name} runs on {self.target.kind} devices, but the arrays are on {dev}; "
                f'in a test, write @testing.parametrize_targets("{self.target.kind}")'
            )
        self._require_kind(dev)
        grid = tuple(evaluate_size(extent, {}) for extent in self.kernel.grid)
        if min(grid) <= 0:
            return dev, []
        require_needs(self.kernel, dev, {})
        buffers = tuple(value._memory for value in values if isinstance(value, NDArray))
        scalars = tuple(value for value in values if not isinstance(value, NDArray))
        return dev, [Dispatch(self.kernel, self._load(dev), grid, buffers, scalars)]

    def _load(self, dev: Device) -> Any:
        """A file names no warp width, so it takes the device's."""
        width = dev.capabilities.thread_warp_size
        key = dev._driver, width, self.kernel.code.binary
        if key not in self._loaded:
            at_width = replace(self.kernel, target=self.target.with_attrs(thread_warp_size=width))
            self._loaded[key] = dev._driver.load(at_width)
        return self._loaded[key]

    def as_tir(self) -> PrimFunc:
        outline = self.kernel.tir
        variables = self.kernel.signature.in_order(
            outline.buffers, outline.scalars, [None] * len(self.kernel.shared_bytes)
        )
        return PrimFunc(self.name, tuple(each for each in variables if each is not None), Launch(outline))
