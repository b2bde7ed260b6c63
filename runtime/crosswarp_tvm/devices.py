"""Devices and arrays. A program asks whether a device is there, rather than catch an error."""

import re
from dataclasses import dataclass
from typing import Any, NoReturn

import crosswarp as cw
from crosswarp import testing
from crosswarp_tvm.arguments import whole

FOREIGN_KINDS = ("hexagon", "metal", "nvptx", "rocm", "webgpu")
"""TVM has these, and crosswarp does not."""
EMULATED_ARCH = "sm_75"

refusals: list[str] = []
"""The targets that a program asked for and was told are not there. A test may then pass without having run."""


def _answer(target: object, available: bool) -> bool:
    if not available:
        refusals.append(str(target))
    return available


@dataclass(frozen=True)
class AbsentDevice:
    id: str
    reason: str

    @property
    def exist(self) -> bool:
        return _answer(self.id, False)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else cw.DeviceError(self.reason)


def device(dev_type: str | cw.Target, dev_id: int = 0) -> cw.Device | AbsentDevice:
    kind = re.split(r"[\s:]", str(dev_type))[0]
    if kind in FOREIGN_KINDS:
        return AbsentDevice(f"{kind}:{dev_id}", f"crosswarp has no {kind} back end")
    try:
        return cw.device({"gpu": "cuda", "cl": "opencl"}.get(str(dev_type), dev_type), dev_id)
    except cw.DeviceError as error:
        return AbsentDevice(f"{kind}:{dev_id}", str(error))


def enabled(target: str) -> bool:
    return not isinstance(found := device(target), AbsentDevice) or found.exist


def device_enabled(target: str | cw.Target) -> bool:
    return _answer(target, testing.device_enabled(target))


def enabled_targets() -> list[tuple[str, cw.Device]]:
    found = testing.enabled_targets()
    _answer("target", bool(found))
    return found


def compute_version(dev: cw.Device) -> str:
    """The emulated device gives that of the architecture which kernels are compiled for."""
    if dev.kind != "cuda":
        raise cw.ArgumentError(f"only a CUDA device has a compute_version, and this is {dev}")
    digits = (dev.arch or EMULATED_ARCH).removeprefix("sm_")
    return f"{digits[:-1]}.{digits[-1]}"


def _present(dev: Any) -> Any:
    if isinstance(dev, AbsentDevice):
        raise cw.DeviceError(dev.reason)
    return dev


def empty(shape: Any, dtype: object = "float32", device: Any = None, ctx: Any = None) -> cw.nd.NDArray:
    return cw.nd.empty(whole(shape), dtype, _present(device or ctx))


def array(arr: Any, device: Any = None, ctx: Any = None) -> cw.nd.NDArray:
    return cw.nd.array(arr, _present(device or ctx))


def copyto(source: cw.nd.NDArray, target: Any) -> cw.nd.NDArray:
    return target.copyfrom(source) if isinstance(target, cw.nd.NDArray) else array(source, target)
