"""Launch a module on arrays that show what it did to memory: sentinels in the outputs, and guard zones around all."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from crosswarp.conformance.interval import Array
from crosswarp.conformance.stale import Fill
from crosswarp.runtime.array import NDArray, allocate
from crosswarp.runtime.device import Device
from crosswarp.runtime.driver import VIEW_ALIGNMENT, Bytes
from crosswarp.runtime.events import observers
from crosswarp.runtime.module import Module
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.dtype import DType
from crosswarp.tir.expr import Var

_GUARD = VIEW_ALIGNMENT
_NAN_BYTE = 0xFF


class _Guarded:
    """An array on the device, between two guard zones."""

    def __init__(self, name: str, host: Array, lanes: int, dev: Device, guard: Bytes) -> None:
        self.name, self._host, self._driver = name, host, dev._driver
        self._before = np.concatenate([guard, host.reshape(-1).view(np.uint8), guard])
        self._whole = allocate(dev, self._before.size, f"`{name}` with its guard zones")
        self._driver.write(self._whole, self._before)
        # A driver may drop writes beyond a view, so it takes in the guard. The emulator reports them, given the end.
        view = self._driver.view(self._whole, _GUARD, host.nbytes + (0 if dev.emulated else _GUARD))
        in_vectors = lanes > 1 and host.shape[-1:] == (lanes,)
        dtype = DType(host.dtype).with_lanes(lanes if in_vectors else 1)
        self.array = NDArray(host.shape[:-1] if in_vectors else host.shape, dtype, dev, view)
        for observer in observers:
            observer.copying(self.array, host)

    def read(self) -> tuple[Array, Array]:
        """The elements, and which of them have the bits that they had before. Fails if a guard zone has changed."""
        __tracebackhide__ = True
        after = np.empty_like(self._before)
        self._driver.read(self._whole, after)
        host, changed = self._host, after != self._before
        for zone, start, side in (
            (changed[-_GUARD:], host.nbytes, "past the end"),
            (changed[:_GUARD], -_GUARD, "before the start"),
        ):
            if zone.any():
                places = np.unique((np.flatnonzero(zone) + start) // host.itemsize)
                raise AssertionError(
                    f"`{self.name}` has {host.size} elements, but {places.size} were written {side}, "
                    f"at flat indices from {places[0]} to {places[-1]}"
                )
        bits = f"u{host.itemsize}"
        now = after[_GUARD:-_GUARD].view(bits).reshape(host.shape)
        return now.view(host.dtype), np.asarray(now == host.view(bits))


def launch_guarded(
    module: Module,
    dev: Device,
    params: Sequence[Buffer | Var],
    inputs: Mapping[Buffer | Var, Any],
    shapes: Mapping[Buffer, tuple[int, ...]],
    fill: Fill | None = None,
) -> dict[Buffer, Array]:
    """The outputs, which have these shapes. Fails unless the module wrote all of them, and nothing else.

    They start as sentinels. With `fill` they start as that, and an element that is not written keeps it.
    """
    __tracebackhide__ = True
    outputs = _launch(module, dev, params, inputs, shapes, again=False, fill=fill)
    if fill is None and any(untouched.any() for _, untouched in outputs):
        # The sentinel may be the right value. Only an element that also keeps a different one was never written.
        repeated = _launch(module, dev, params, inputs, shapes, again=True)
        for param, (_, first), (_, second) in zip(shapes, outputs, repeated, strict=True):
            _refuse(first & second, param.name, "were never written")
    for param, (values, _) in zip(shapes, outputs, strict=True):
        if param.dtype.is_bool:
            _refuse(values.view(np.uint8) > 1, param.name, "are bools whose byte is neither 0 nor 1")
    return {param: values for param, (values, _) in zip(shapes, outputs, strict=True)}


def _launch(
    module: Module,
    dev: Device,
    params: Sequence[Buffer | Var],
    inputs: Mapping[Buffer | Var, Any],
    shapes: Mapping[Buffer, tuple[int, ...]],
    again: bool,
    fill: Fill | None = None,
) -> list[tuple[Array, Array]]:
    __tracebackhide__ = True
    arrays: dict[Buffer | Var, _Guarded] = {}
    for position, param in enumerate(params):
        if not isinstance(param, Buffer):
            continue
        if param in shapes:
            sentinel = 0x5A if again else _NAN_BYTE if param.dtype.is_float else 0xA5
            host = np.empty(shapes[param], param.dtype.numpy)
            host.reshape(-1).view(np.uint8).fill(sentinel)
            if fill is not None:
                host.flat[:] = fill(host.dtype)
            # Unlike any other guard, so that a copy that overruns both of its arrays shows.
            guard = np.random.default_rng([position, again]).integers(2, _NAN_BYTE, _GUARD, np.uint8)
        else:
            host, guard = inputs[param], np.full(_GUARD, _NAN_BYTE, np.uint8)
        arrays[param] = _Guarded(param.name, host, param.dtype.lanes, dev, guard)
    module(*(arrays[param].array if param in arrays else inputs[param] for param in params))
    for param in inputs:
        if param in arrays:
            _refuse(~arrays[param].read()[1], param.name, "were changed, though it is an input")
    return [arrays[param].read() for param in shapes]


def _refuse(faulty: Array, name: str, fault: str) -> None:
    __tracebackhide__ = True
    if faulty.any():
        places = np.argwhere(np.atleast_1d(faulty))
        raise AssertionError(
            f"{len(places)} of the {faulty.size} elements of `{name}` {fault}: "
            f"the first is {places[0].tolist()}, and the last {places[-1].tolist()}"
        )
