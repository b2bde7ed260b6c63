"""A built function, ready to be called with arrays."""

import itertools
import math
import os
import statistics
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from crosswarp.argument_types import checked
from crosswarp.errors import ArgumentError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime import saved
from crosswarp.runtime.arguments import Arguments, bind
from crosswarp.runtime.array import NDArray, allocate
from crosswarp.runtime.device import Device
from crosswarp.runtime.driver import Dispatch, Driver
from crosswarp.runtime.observe import observers
from crosswarp.runtime.plan import Step, steps
from crosswarp.target.needs import require
from crosswarp.target.options import BuildOptions
from crosswarp.target.registry import backends
from crosswarp.target.target import Target
from crosswarp.tir.evaluate import evaluate_size
from crosswarp.tir.stmt import Allocate, Kernel, LibraryCall, PrimFunc
from crosswarp.tir.visit import walk_stmts

_RECORDINGS_KEPT = 8


@dataclass(frozen=True)
class Timing:
    """What the function from `Module.time_evaluator` gives, in seconds a call."""

    results: tuple[float, ...]
    """Seconds a call, one figure for each repeat."""

    @property
    def mean(self) -> float:
        return statistics.fmean(self.results)

    @property
    def median(self) -> float:
        return statistics.median(self.results)


@dataclass(frozen=True)
class _Recording:
    device: Device
    launches: int
    run: Callable[[], None]
    watches: list[weakref.ref[NDArray]]
    """Each drops the recording when its array dies, which frees the array's memory and its id."""


class Module:
    """Made by `cw.build`. Call it with an array or a number for each of its arguments."""

    def __init__(
        self, func: PrimFunc, plan: PrimFunc, kernels: Sequence[CompiledKernel], target: Target, options: BuildOptions
    ) -> None:
        self.entry_name = plan.name
        self.kernels = tuple(kernels)
        self.target = target
        self._options = options
        self._func = func
        """As it was before any pass, so that the checker can lower it again."""
        self._plan = plan
        self._loaded: dict[tuple[Driver, Kernel], Any] = {}
        self._recordings: dict[tuple[object, ...], _Recording] = {}

    @property
    def _is_handwritten(self) -> bool:
        return any(kernel.code.linkage is not None for kernel in self.kernels)

    def get_source(self, fmt: str = "") -> str:
        """The kernels' source, or with `fmt="tir"` the lowered function with its host plan. A back end may add more."""
        if fmt == "tir":
            return str(self._plan)
        formats = backends(self.target.kind)[0].formats
        if fmt in formats:
            return "\n".join(map(formats[fmt], self.kernels))
        if fmt:
            known = ", ".join(map(repr, ["tir", *formats]))
            raise ArgumentError(f"unknown source format {fmt!r}; give {known}, or nothing for the kernels' source")
        return "\n".join(kernel.source for kernel in self.kernels)

    def __call__(self, *args: object) -> None:
        # Arrays alone, the usual case, are found by their ids. No number can have the id of a recorded array.
        recording = self._recordings.get(tuple(map(id, args))) or self._recording_for(args)
        for observer in observers:
            observer.launching(self, args, recording.device, recording.launches)
        recording.run()

    def _recording_for(self, args: Sequence[object]) -> _Recording:
        # A number goes by its spelling, which tells 0.0 from -0.0 and 1 from 1.0.
        key = tuple([id(arg) if isinstance(arg, NDArray) else (type(arg), repr(arg)) for arg in args])
        recordings = self._recordings
        recording = recordings.get(key)
        if recording is None:
            bound = bind(self._plan, args, self._is_handwritten)
            dispatches = self._dispatches(bound)
            run = _in_turn(bound.device._driver, dispatches)
            watches = [weakref.ref(array, lambda _: recordings.pop(key, None)) for array in bound.arrays.values()]
            if len(recordings) >= _RECORDINGS_KEPT:
                recordings.pop(next(iter(recordings)), None)
            recording = recordings[key] = _Recording(bound.device, len(dispatches), run, watches)
        return recording

    def _dispatches(self, bound: Arguments) -> list[Dispatch | Callable[[], None]]:
        """The launches, and between them the library calls."""
        dev = bound.device
        if dev.target.kind is not self.target.kind:
            raise ArgumentError(f"`{self.entry_name}` was built for {self.target.kind}, but its arrays are on {dev}")
        compiled = {kernel.tir: kernel for kernel in self.kernels}
        planned = list(steps(self._plan.body, bound.scalars))
        for step in (step for step in planned if isinstance(step, Step)):
            # A target string can claim more than the device has, and can hold it to less.
            for offered in (dev._driver.offers(dev.capabilities), dev.capabilities):
                require(compiled[step.kernel].needs, offered, f"kernel `{step.kernel.name}`", str(dev), step.scalars)
        memory = {param: array._memory for param, array in bound.arrays.items()}
        for temporary in (stmt.buffer for stmt in walk_stmts(self._plan.body) if isinstance(stmt, Allocate)):
            size = math.prod(max(evaluate_size(extent, bound.scalars), 0) for extent in temporary.shape)
            memory[temporary] = allocate(dev, size * temporary.dtype.nbytes, f"the temporary `{temporary.name}`")

        def prepare(step: Step | LibraryCall) -> Dispatch | Callable[[], None]:
            if isinstance(step, LibraryCall):
                shapes = [tuple(max(evaluate_size(n, bound.scalars), 0) for n in each.shape) for each in step.buffers]
                return dev._driver.record_call(step, [memory[buffer] for buffer in step.buffers], shapes)
            return Dispatch(
                compiled[step.kernel],
                self._load(dev._driver, compiled[step.kernel]),
                step.grid,
                tuple(memory[buffer.storage] for buffer in step.kernel.buffers),
                tuple(step.scalars[var] for var in step.kernel.scalars),
            )

        return list(map(prepare, planned))

    def _load(self, driver: Driver, kernel: CompiledKernel) -> Any:
        if (driver, kernel.tir) not in self._loaded:
            self._loaded[driver, kernel.tir] = driver.load(kernel)
        return self._loaded[driver, kernel.tir]

    @checked
    def time_evaluator(self, name: str, dev: Device, number: int = 10, repeat: int = 1) -> Callable[..., Timing]:
        """A function that warms up, then times `repeat` runs of `number` calls with its arguments."""
        if name != self.entry_name:
            raise ArgumentError(f"this module has no function `{name}`; its entry is `{self.entry_name}`")
        if not isinstance(dev, Device):
            raise ArgumentError(f"{dev!r} is not a device; get one from cw.device or cw.devices")
        if number < 1 or repeat < 1:
            raise ArgumentError(f"number and repeat must be at least 1, not {number} and {repeat}")

        def measure(*args: object) -> Timing:
            if (actual := self._recording_for(args).device) != dev:
                raise ArgumentError(f"asked to time `{name}` on {dev}, but its arrays are on {actual}")

            def seconds(calls: int) -> float:
                start = time.perf_counter()
                for _ in range(calls):
                    self(*args)
                dev.sync()
                return (time.perf_counter() - start) / calls

            seconds(1)
            return Timing(tuple(seconds(number) for _ in range(repeat)))

        return measure

    @checked
    def save(self, path: str | os.PathLike[str]) -> None:
        """For `cw.load_module`, here or on another machine."""
        saved.write(saved.Parts(self._func, self._plan, self.kernels, self.target, self._options), path)

    def __repr__(self) -> str:
        return f"<Module {self.entry_name} for {self.target}>"


def _in_turn(driver: Driver, work: Sequence[Dispatch | Callable[[], None]]) -> Callable[[], None]:
    """Each run of launches is one recording."""
    parts: list[Callable[[], None]] = []
    for _, group in itertools.groupby(work, lambda item: isinstance(item, Dispatch)):
        items = list(group)
        launches = [item for item in items if isinstance(item, Dispatch)]
        parts += [driver.record(launches)] if launches else [item for item in items if not isinstance(item, Dispatch)]

    def run() -> None:
        for part in parts:
            part()

    return parts[0] if len(parts) == 1 else run


@checked
def load_module(path: str | os.PathLike[str]) -> Module:
    """A module that was saved. It holds native code, so call only one that you trust."""
    parts = saved.read(path)
    return Module(parts.func, parts.plan, parts.kernels, parts.target, parts.options)
