"""Put the NumPy arrays of a check on one of the checker's devices."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from crosswarp.checker.driver import EngineDriver, refuse_too_large
from crosswarp.engine.launch import ALIGNMENT
from crosswarp.errors import ArgumentError
from crosswarp.kernel.signature import Parameter
from crosswarp.runtime.array import NDArray
from crosswarp.runtime.device import Device
from crosswarp.runtime.driver import Bytes
from crosswarp.tir.dtype import array_dtype

Host = np.ndarray[Any, Any]


class Arguments:
    """Each run starts from the same values, and none changes the user's arrays."""

    def __init__(
        self, parameters: Sequence[Parameter], args: Sequence[object], alias: bool = False, as_pointers: bool = False
    ) -> None:
        """With `as_pointers`, a view is as far from an aligned address as it is from the start of its array."""
        self.parameters, self._args, self._as_pointers = parameters, args, as_pointers
        read: dict[int, Host] = {}
        self.arrays = {
            position: _on_host(arg, param, read)
            for position, (param, arg) in enumerate(zip(parameters, args, strict=False))
            if param.role == "array"
        }
        self._groups = list(self._sharing_memory()) if alias else [[position] for position in self.arrays]

    def _belong_together(self, a: Host, b: Host) -> bool:
        if self._as_pointers and _root(a) is _root(b) and a.flags.c_contiguous and b.flags.c_contiguous:
            return True
        return bool(np.shares_memory(a, b))

    def _skew(self, array: Host) -> int:
        if not (self._as_pointers and array.flags.c_contiguous):
            return 0
        return int(byte_bounds(array)[0] - byte_bounds(_root(array))[0]) % ALIGNMENT

    def _sharing_memory(self) -> Iterator[list[int]]:
        groups: list[list[int]] = []
        for position, array in self.arrays.items():
            joined = [group for group in groups if any(self._belong_together(array, self.arrays[i]) for i in group)]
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
        assert isinstance(driver, EngineDriver)
        refuse_too_large(sum(array.nbytes for array in values.values()))
        for group in self._groups:
            starts = {position: byte_bounds(self.arrays[position])[0] for position in group}
            first = min(group, key=starts.__getitem__)
            offsets = {
                position: start - starts[first] + self._skew(self.arrays[first]) for position, start in starts.items()
            }
            whole = driver.adopt(_joined([(offsets[each], values[each]) for each in group]), None)
            for position in group:
                host, lanes = values[position], self.parameters[position].dtype.lanes
                lanes = lanes if host.shape[-1:] == (lanes,) else 1
                memory = driver.view(whole, offsets[position], host.nbytes)
                shape = host.shape[:-1] if lanes > 1 else host.shape
                args[position] = NDArray(shape, array_dtype(host.dtype).with_lanes(lanes), dev, memory)
        return args


def _on_host(arg: object, param: Parameter, read: dict[int, Host]) -> Host:
    """`read` has the arrays that have been read from a device, so that their views still share memory."""
    if isinstance(arg, np.ndarray):
        return np.asarray(arg)
    if not isinstance(arg, NDArray):
        raise ArgumentError(f"to check it, argument `{param.name}` must be a NumPy array, not {type(arg).__name__}")
    whole = arg._base or arg
    if id(whole) not in read:
        read[id(whole)] = whole.numpy()
    return np.ndarray(arg._host_shape, arg.dtype.numpy, read[id(whole)].reshape(-1).view(np.uint8), arg._offset)


def _root(array: Host) -> Host:
    return _root(array.base) if isinstance(array.base, np.ndarray) else array


def _joined(parts: Sequence[tuple[int, Host]]) -> Bytes:
    """From each array's offset. One alone is not copied."""
    flat = [
        (at, np.require(host, array_dtype(host.dtype).numpy, ["C", "A"]).reshape(-1).view(np.uint8))
        for at, host in parts
    ]
    if len(flat) == 1 and not flat[0][0]:
        return flat[0][1]
    whole = np.empty(max(at + data.size for at, data in flat), np.uint8)
    for at, data in flat:
        whole[at : at + data.size] = data
    return whole
