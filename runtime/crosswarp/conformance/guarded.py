"""Launch a module on arrays that show what it did to memory: sentinels in the outputs, and guard zones around all."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from crosswarp.conformance.interval import Array
from crosswarp.conformance.stale import Fill
from crosswarp.kernel.signature import Parameter
from crosswarp.runtime.array import NDArray, allocate
from crosswarp.runtime.device import Device
from crosswarp.runtime.driver import VIEW_ALIGNMENT, Bytes
from crosswarp.runtime.events import observers
from crosswarp.runtime.module import Module
from crosswarp.tir.buffer import Buffer
from crosswarp.tir.dtype import array_dtype
from crosswarp.tir.expr import Var

_GUARD = VIEW_ALIGNMENT
_NAN_BYTE = 0xFF
_IF_IT_ADDS = ". If the kernel adds to this array, or writes only some of it, give its first values among the inputs"

Key = TypeVar("Key", bound=Buffer | Var | Parameter)
Output = TypeVar("Output", bound=Buffer | Parameter)


class _Guarded:
    """An array on the device, between two guard zones."""

    def __init__(self, name: str, host: Array, dev: Device, guard: Bytes) -> None:
        self.name, self._host, self._driver = name, host, dev._driver
        self._before = np.concatenate([guard, host.reshape(-1).view(np.uint8), guard])
        self._whole = allocate(dev, self._before.size, f"`{name}` with its guard zones")
        self._driver.write(self._whole, self._before)
        # A driver may drop writes beyond a view, so it takes in the guard. The emulator reports them, given the end.
        self._view = self._driver.view(self._whole, _GUARD, host.nbytes + (0 if dev.emulated else _GUARD))
        self._dev = dev
        self._array: NDArray | None = None

    def array(self, param: Buffer | Parameter) -> NDArray:
        """As the parameter takes it, which may be as bytes."""
        if self._array is None:
            host, lanes = self._host, param.dtype.lanes
            if param.dtype in ("uint8", "int8") and host.dtype.kind not in "biu":
                host = host.reshape(-1).view(param.dtype.numpy)
            in_vectors = lanes > 1 and host.shape[-1:] == (lanes,)
            dtype = array_dtype(host.dtype)
            dtype, shape = (dtype.with_lanes(lanes), host.shape[:-1]) if in_vectors else (dtype, host.shape)
            self._array = NDArray(shape, dtype, self._dev, self._view)
            for observer in observers:
                observer.copying(self._array, host)
        return self._array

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
        bits = f"V{host.itemsize}" if host.dtype.names or host.itemsize > 8 else f"u{host.itemsize}"
        now = after[_GUARD:-_GUARD].view(bits).reshape(host.shape)
        return now.view(host.dtype), np.asarray(now == self._before[_GUARD:-_GUARD].view(bits).reshape(host.shape))


def launch_guarded(
    module: Module,
    dev: Device,
    params: Sequence[Key],
    inputs: Mapping[Key, Any],
    shapes: Mapping[Output, tuple[int, ...]],
    fill: Fill | None = None,
) -> dict[Output, Array]:
    """The outputs, which have these shapes. Fails unless the module wrote all of them, and nothing else.

    They start as sentinels. With `fill` they start as that, and an element that is not written keeps it. One that
    is among the inputs too starts as that, and shares its memory with any input that is the same object.
    """
    __tracebackhide__ = True
    outputs = _launch(module, dev, params, inputs, shapes, again=False, fill=fill)
    fresh = {param: untouched for param, (_, untouched) in zip(shapes, outputs, strict=True) if param not in inputs}
    if fill is None and any(untouched.any() for untouched in fresh.values()):
        # The sentinel may be the right value. Only an element that also keeps a different one was never written.
        repeated = _launch(module, dev, params, inputs, shapes, again=True)
        for param, (_, second) in zip(shapes, repeated, strict=True):
            if param in fresh:
                _refuse(
                    fresh[param] & second, param.name, "were never written", _IF_IT_ADDS * isinstance(param, Parameter)
                )
    for param, (values, _) in zip(shapes, outputs, strict=True):
        if param.dtype.is_bool:
            _refuse(values.view(np.uint8) > 1, param.name, "are bools whose byte is neither 0 nor 1")
    return {param: values for param, (values, _) in zip(shapes, outputs, strict=True)}


def _launch(
    module: Module,
    dev: Device,
    params: Sequence[Key],
    inputs: Mapping[Key, Any],
    shapes: Mapping[Output, tuple[int, ...]],
    again: bool,
    fill: Fill | None = None,
) -> list[tuple[Array, Array]]:
    __tracebackhide__ = True
    arrays: dict[object, _Guarded] = {}
    outputs: dict[object, tuple[int, ...]] = dict(shapes.items())
    changing = {id(value) for param, value in inputs.items() if param in outputs}
    shared: dict[int, _Guarded] = {}
    args = []
    for position, param in enumerate(params):
        if isinstance(param, Var) or (isinstance(param, Parameter) and param.role != "array"):
            args.append(inputs[param])
            continue
        assert isinstance(param, Buffer | Parameter)
        if param in inputs:
            host = inputs[param]
        else:
            sentinel = 0x5A if again else _NAN_BYTE if param.dtype.is_float else 0xA5
            host = np.empty(outputs[param], param.dtype.numpy)
            host.reshape(-1).view(np.uint8).fill(sentinel)
            if fill is not None:
                host.flat[:] = fill(host.dtype)
        if param in outputs or id(host) in changing:
            # Unlike any other guard, so that a copy that overruns both of its arrays shows.
            guard = np.random.default_rng([position, again]).integers(2, _NAN_BYTE, _GUARD, np.uint8)
        else:
            guard = np.full(_GUARD, _NAN_BYTE, np.uint8)
        arrays[param] = shared.get(id(host)) or _Guarded(param.name, host, dev, guard)
        if id(host) in changing:
            shared[id(host)] = arrays[param]
        args.append(arrays[param].array(param))
    module(*args)
    for param, value in inputs.items():
        if param in arrays and id(value) not in changing:
            _refuse(~arrays[param].read()[1], param.name, "were changed, though it is an input")
    return [arrays[param].read() for param in shapes]


def _refuse(faulty: Array, name: str, fault: str, advice: str = "") -> None:
    __tracebackhide__ = True
    if faulty.any():
        places = np.argwhere(np.atleast_1d(faulty))
        raise AssertionError(
            f"{len(places)} of the {faulty.size} elements of `{name}` {fault}: "
            f"the first is {places[0].tolist()}, and the last {places[-1].tolist()}{advice}"
        )
