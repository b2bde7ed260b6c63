"""Put the NumPy arrays of a check on one of the checker's devices."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from crosswarp.checker.driver import EmulatedDriver
from crosswarp.checker.spirv_driver import SpirvDriver, refuse_too_large
from crosswarp.errors import ArgumentError
from crosswarp.kernel.signature import Parameter
from crosswarp.runtime.array import NDArray
from crosswarp.runtime.device import Device
from crosswarp.runtime.driver import Bytes
from crosswarp.tir.dtype import DType

Host = np.ndarray[Any, Any]


class Arguments:
    """Each run starts from the same values, and none changes the user's arrays."""

    def __init__(self, parameters: Sequence[Parameter], args: Sequence[object], alias: bool = False) -> None:
        self.parameters, self._args = parameters, args
        read: dict[int, Host] = {}
        self.arrays = {
            position: read.setdefault(id(arg), _on_host(arg, param))
            for position, (param, arg) in enumerate(zip(parameters, args, strict=False))
            if param.role == "array"
        }
        self._groups = list(self._sharing_memory()) if alias else [[position] for position in self.arrays]

    def _sharing_memory(self) -> Iterator[list[int]]:
        groups: list[list[int]] = []
        for position, array in self.arrays.items():
            joined = [group for group in groups if any(np.shares_memory(array, self.arrays[each]) for each in group)]
            groups = [*(group for group in groups if group not in joined), [position, *(i for g in joined for i in g)]]
        for group in groups:
            for position in group if group[1:] else ():
                if not self.arrays[position].flags.c_contiguous:
                    raise ArgumentError(
                        f"argument `{self.parameters[position].name}` shares memory with another, so with alias=True "
                        "it must be contiguous, as it would be on a device"
                    )
            yield group

    def on(self, dev: Device, changed: dict[int, Host] | None = None) -> list[object]:
        """`changed` has other values for some arrays."""
        driver, args, values = dev._driver, list(self._args), self.arrays | (changed or {})
        assert isinstance(driver, EmulatedDriver | SpirvDriver)
        refuse_too_large(sum(array.nbytes for array in values.values()))
        for group in self._groups:
            starts = {position: byte_bounds(self.arrays[position])[0] for position in group}
            offsets = {position: start - min(starts.values()) for position, start in starts.items()}
            whole = driver.adopt(_joined([(offsets[each], values[each]) for each in group]), None)
            for position in group:
                host, lanes = values[position], self.parameters[position].dtype.lanes
                lanes = lanes if host.shape[-1:] == (lanes,) else 1
                memory = driver.view(whole, offsets[position], host.nbytes)  # type: ignore[arg-type]
                shape = host.shape[:-1] if lanes > 1 else host.shape
                args[position] = NDArray(shape, DType(host.dtype).with_lanes(lanes), dev, memory)
        return args


def _on_host(arg: object, param: Parameter) -> Host:
    if not isinstance(arg, np.ndarray | NDArray):
        raise ArgumentError(f"to check it, argument `{param.name}` must be a NumPy array, not {type(arg).__name__}")
    return np.asarray(arg)


def _joined(parts: Sequence[tuple[int, Host]]) -> Bytes:
    """From each array's offset. One alone is not copied."""
    flat = [
        (at, np.require(host, DType(host.dtype).numpy, ["C", "A"]).reshape(-1).view(np.uint8)) for at, host in parts
    ]
    if len(flat) == 1:
        return flat[0][1]
    whole = np.empty(max(at + data.size for at, data in flat), np.uint8)
    for at, data in flat:
        whole[at : at + data.size] = data
    return whole
