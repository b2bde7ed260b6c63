"""The plan of a kernel from a file: one launch, of sizes that the user gave."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from crosswarp.errors import ArgumentError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime import cuda_call, shader_call
from crosswarp.runtime.arguments import Value, checked_arguments, common_device
from crosswarp.runtime.array import NDArray
from crosswarp.runtime.device import Device, device, devices
from crosswarp.runtime.driver import Dispatch
from crosswarp.runtime.plan import Plan, Work, require_needs
from crosswarp.runtime.shader_call import check_image
from crosswarp.tir.evaluate import evaluate_size
from crosswarp.tir.stmt import Launch, PrimFunc


class SingleLaunch(Plan):
    def __init__(
        self,
        kernel: CompiledKernel,
        path: Path | None = None,
        loaded: dict[object, Any] | None = None,
        device: Device | None = None,
    ) -> None:
        """Launches that are given the same `loaded` share one program, and so its `__device__` variables.

        `device` is where it runs if a call has no array.
        """
        parameters = tuple(each for each in kernel.signature.parameters if each.role != "shared")
        super().__init__(kernel.name, parameters, (kernel,), kernel.target, kernel.options)
        self.kernel, self._path, self.device = kernel, path, device
        self._loaded = {} if loaded is None else loaded

    def resolve(self, args: Sequence[object]) -> tuple["SingleLaunch", Sequence[object]]:
        """The launch that these arguments ask for, and one argument for each of its parameters.

        A shader takes a vector, a matrix or a structure whole too, and an array for an address that is a uint64. CUDA
        takes null pointers, textures, and structures that hold arrays.
        """
        is_cuda = self.target.kind.language.name == "cuda"
        if self.kernel.signature.layout is None and not is_cuda:
            return self, args
        spread = cuda_call.spread if is_cuda else shader_call.spread
        parameters, args = spread(self.name, self.parameters, args)
        if parameters == self.parameters:
            return self, args
        kernel = replace(self.kernel, signature=replace(self.kernel.signature, parameters=parameters))
        return SingleLaunch(kernel, self._path, self._loaded, self.device), args

    def prepare(self, args: Sequence[object]) -> tuple[Device, list[Work]]:
        launch, args = self.resolve(args)
        return launch._prepare(checked_arguments(self.name, launch.parameters, args))

    def _prepare(self, values: Sequence[Value]) -> tuple[Device, list[Work]]:
        arrays = [value for value in values if isinstance(value, NDArray)]
        dev = common_device(self.name, self.parameters, values) if arrays else self.device or self._only_device()
        if self.device not in (None, dev):
            raise ArgumentError(f"`{self.name}` was bound to {self.device}, but its arrays are on {dev}")
        if self._path is not None and dev.target.kind is not self.target.kind:
            raise ArgumentError(
                f"{self._path.name} runs on {self.target.kind} devices, but the arrays are on {dev}; "
                f'in a test, write @testing.parametrize_targets("{self.target.kind}")'
            )
        self._require_kind(dev)
        images = [each.image for each in self.kernel.signature.layout or self.parameters]
        for param, image, value in zip(self.parameters, images, values, strict=False):
            if image is not None and isinstance(value, NDArray):
                check_image(f"argument `{param.name}` of `{self.name}`", image, value)
        grid = tuple(evaluate_size(extent, {}) for extent in self.kernel.grid)
        if min(grid) <= 0:
            return dev, []
        require_needs([(self.kernel, {})], dev)
        buffers, shapes = tuple(each._memory for each in arrays), tuple(each.shape for each in arrays)
        scalars = tuple(value for value in values if not isinstance(value, NDArray))
        sizes, dtypes = tuple(each._nbytes for each in arrays), tuple(each.dtype for each in arrays)
        windows = tuple(each._window for each in arrays)
        return dev, [Dispatch(self.kernel, self._load(dev), grid, buffers, scalars, shapes, sizes, (), dtypes, windows)]

    def _only_device(self) -> Device:
        """With several, a guess could run a test on another device than it names."""
        if len(found := devices(self.target.kind.name)) > 1:
            raise ArgumentError(
                f"`{self.name}` takes no array that could tell which of {', '.join(map(str, found))} to run it on; "
                "give the launch or `bind` a `device`"
            )
        return device(self.target.kind.name)

    def _load(self, dev: Device) -> Any:
        """A file names no warp width and no architecture, so it takes the device's. A GPU has only its own."""
        width, arch = dev.capabilities.thread_warp_size, dev.emulated and dev.target.attrs.get("arch")
        key = dev._driver, width, arch, self.kernel.code.binary
        if key not in self._loaded:
            target = self.target.with_attrs(thread_warp_size=width, **({"arch": arch} if arch else {}))
            self._loaded[key] = dev._driver.load(replace(self.kernel, target=target))
        return self._loaded[key]

    def as_tir(self) -> PrimFunc:
        outline = self.kernel.tir
        variables = self.kernel.signature.in_order(
            outline.buffers, outline.scalars, [None] * len(self.kernel.shared_bytes)
        )
        return PrimFunc(self.name, tuple(each for each in variables if each is not None), Launch(outline))
