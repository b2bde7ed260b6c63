"""Arrays in a device's memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from crosswarp.errors import ArgumentError
from crosswarp.members import extensible
from crosswarp.runtime.device import Device, device
from crosswarp.runtime.driver import Bytes, Window
from crosswarp.runtime.events import observers, watchers
from crosswarp.runtime.exchange import HOST, lent_type, on_host, with_type
from crosswarp.target.needs import Need, require
from crosswarp.tir.construct import const
from crosswarp.tir.dtype import INT64, STORAGE_NAMES, DType, array_dtype
from crosswarp.tir.limits import shape_excess


@extensible()
class NDArray:
    """Contiguous and row-major. Make one with `array` or `empty`."""

    def __init__(self, shape: tuple[int, ...], dtype: DType, dev: Device, memory: Any) -> None:
        self._shape, self._dtype, self._device, self._memory = shape, dtype, dev, memory
        self._base: NDArray | None = None
        self._offset = 0
        """Of a view, in the bytes of its base."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def device(self) -> Device:
        return self._device

    @property
    def _host_shape(self) -> tuple[int, ...]:
        return self.shape if self.dtype.lanes == 1 else (*self.shape, self.dtype.lanes)

    @property
    def _nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.nbytes

    @property
    def _window(self) -> Window:
        whole = self._base or self
        return Window(whole._memory, whole._nbytes, self._offset)

    def __getitem__(self, rows: slice) -> NDArray:
        """A view of some of its first axis, as in `x[4:]`, which shares its memory. CUDA takes one at any offset."""
        try:
            start, stop, step = rows.indices(self.shape[0])
        except (AttributeError, IndexError, TypeError, ValueError):
            step = 0
        if step != 1:
            raise ArgumentError(f"only a slice of its first axis with no step gives a view of {self!r}, not {rows!r}")
        whole, driver = self._base or self, self.device._driver
        row_bytes, count = math.prod(self.shape[1:]) * self.dtype.nbytes, max(stop - start, 0)
        if (offset := self._offset + start * row_bytes) % driver.view_alignment:
            raise ArgumentError(
                f"a view on {self.device} must start at a multiple of {driver.view_alignment} bytes, not at {offset}"
            )
        memory = driver.view(whole._memory, offset, count * row_bytes)
        view = NDArray((count, *self.shape[1:]), self.dtype, self.device, memory)
        view._base, view._offset = whole, offset
        return view

    def numpy(self) -> np.ndarray[Any, Any]:
        """A copy, made once earlier work has finished. The lanes of a vector type are the last axis."""
        host = np.empty(self._host_shape, self.dtype.numpy)
        if host.size:
            self.device._driver.read(self._memory, _bytes_of(host))
        return host

    def copyfrom(self, source: ArrayLike | NDArray) -> NDArray:
        """Fills it from whatever `array` takes, of the same shape, and gives it back. Floats never become integers."""
        host = _on_host(source)
        if host.shape != self._host_shape:
            raise ArgumentError(f"cannot copy an array of shape {host.shape} into one of shape {self._host_shape}")
        if not np.can_cast(host.dtype, self.dtype.numpy, "same_kind") or (
            host.dtype.name in STORAGE_NAMES and not self.dtype.is_float
        ):
            raise ArgumentError(f"cannot copy {host.dtype} into {self.dtype}; convert it with astype first")
        if self.dtype.is_integer and host.size and not np.can_cast(host.dtype, self.dtype.numpy):
            for extreme in (int(host.min()), int(host.max())):
                if not self.dtype.limits[0] <= extreme <= self.dtype.limits[1]:
                    raise ArgumentError(f"cannot copy {extreme} into {self.dtype}; to wrap it, convert with astype")
        host = np.asarray(host, self.dtype.numpy, order="C")
        for observer in observers:
            observer.copying(self, host)
        for watcher in watchers:
            watcher.filled(self)
        if host.size:
            self.device._driver.write(self._memory, _bytes_of(host))
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError(f"an array on {self.device} cannot be read without a copy")
        return np.asarray(self.numpy(), dtype)

    def _shared(self) -> Any:
        shared = self.device._driver.share(self._memory, self._host_shape, lent_type(self.dtype))
        if shared is None:
            raise BufferError(f"{self.device} cannot share its memory through DLPack; `.numpy()` gives a copy")
        for watcher in watchers:  # Another library may write to it.
            watcher.filled(self)
        for observer in observers:
            observer.sharing(self)
        return shared

    def __dlpack_device__(self) -> tuple[int, int]:
        place, index = self._shared().__dlpack_device__()
        return place, index

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Shares the memory, which then lives as long as either side needs it. Waits for the device's work first."""
        options = {} if max_version is None else {"max_version": max_version}
        try:
            place = self.__dlpack_device__()
        except BufferError:
            if dl_device != HOST:
                raise
            place = None
        if dl_device not in (None, place):
            if dl_device != HOST or copy is False:
                raise BufferError(f"an array on {self.device} can go to another device only as a copy on the host")
            host: Any = self.numpy().view(lent_type(self.dtype))
            return with_type(host.__dlpack__(**options), self.dtype)
        exported = array(self, self.device) if copy else self
        self.device.sync()
        # With the work finished, the consumer's stream has nothing to wait for, which is what -1 says.
        return with_type(exported._shared().__dlpack__(stream=None if place == HOST else -1, **options), self.dtype)

    def __repr__(self) -> str:
        return f"<NDArray {self.dtype}{list(self.shape)} on {self.device}>"


def _on_host(source: ArrayLike | NDArray) -> np.ndarray[Any, Any]:
    return source.numpy() if isinstance(source, NDArray) else on_host(source)


def _bytes_of(host: np.ndarray[Any, Any]) -> Bytes:
    return host.reshape(-1).view(np.uint8)


def allocate(dev: Device, nbytes: int, who: str) -> Any:
    require([Need("max_buffer_bytes", const(min(nbytes, INT64.limits[1])))], dev.capabilities, who, str(dev), {})
    return dev._driver.allocate(nbytes)


def empty(
    shape: SupportsIndex | Iterable[SupportsIndex], dtype: object = "float32", dev: Device | None = None
) -> NDArray:
    """An uninitialized array, on the `cpu` device if none is given."""
    if dev is None:
        dev = device("cpu")
    if not isinstance(dev, Device):
        raise ArgumentError(f"{dev!r} is not a device; get one from cw.device or cw.devices")
    try:
        extents = tuple(map(operator.index, shape if isinstance(shape, Iterable) else (shape,)))
    except TypeError:
        raise ArgumentError(f"the shape of an array is whole numbers, not {shape!r}") from None
    if any(extent < 0 for extent in extents):
        raise ArgumentError(f"the shape {extents} has a negative extent")
    if excess := shape_excess(len(extents), extents):
        raise ArgumentError(f"the shape {extents} {excess}")
    element = array_dtype(dtype)
    memory = allocate(dev, math.prod(extents) * element.nbytes, f"an array of shape {extents}")
    made = NDArray(extents, element, dev, memory)
    for listener in (*watchers, *observers):
        listener.allocated(made)
    return made


def array(source: ArrayLike | NDArray, dev: Device | None = None) -> NDArray:
    """A copy of `source` on the device, or on `cpu` if none is given.

    The source is whatever NumPy reads, a DLPack tensor or an object with `__cuda_array_interface__`, in any layout.
    """
    host = _on_host(source)
    return empty(host.shape, host.dtype, dev).copyfrom(host)
