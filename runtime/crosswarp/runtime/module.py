"""A built function, ready to be called with arrays."""

import os
import statistics
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from crosswarp.argument_types import checked
from crosswarp.errors import ArgumentError
from crosswarp.members import extensible
from crosswarp.runtime import saved
from crosswarp.runtime.array import NDArray
from crosswarp.runtime.device import Device
from crosswarp.runtime.events import observers, watchers
from crosswarp.runtime.plan import Plan, Recording
from crosswarp.runtime.shader_call import spelling
from crosswarp.target.registry import backends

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


@extensible("__getitem__", "time_evaluator")
class Module:
    """Made by `cw.build`. Call it with an array or a number for each of its arguments."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.entry_name = plan.name
        self.kernels = plan.kernels
        self.target = plan.target
        self._recordings: dict[tuple[object, ...], tuple[Recording, list[weakref.ref[NDArray]]]] = {}
        """Each reference drops its recording when the array dies, which frees the array's memory and its id."""

    def get_source(self, fmt: str = "") -> str:
        """The kernels' source, or with `fmt="tir"` the lowered function with its host plan. A back end may add more."""
        if fmt == "tir":
            return str(self.plan.as_tir())
        formats = backends(self.target.kind)[0].formats
        if fmt in formats:
            return "\n".join(map(formats[fmt], self.kernels))
        if fmt:
            known = ", ".join(map(repr, ["tir", *formats]))
            raise ArgumentError(f"unknown source format {fmt!r}; give {known}, or nothing for the kernels' source")
        return "\n".join(kernel.source for kernel in self.kernels)

    def __call__(self, *args: object) -> None:
        __tracebackhide__ = True
        # Arrays alone, the usual case, are found by their ids. No number can have the id of a recorded array.
        known = self._recordings.get(tuple(map(id, args)))
        recording = known[0] if known else self._recording_for(args)
        if observers:
            self._announce(args, recording)
        if watchers:
            watchers[0].run(recording, False)
        else:
            recording.run()

    def _timed_call(self, *args: object) -> None:
        """A check would take most of the time."""
        recording = self._recording_for(args)
        self._announce(args, recording)
        watchers[0].run(recording, True)

    def _announce(self, args: Sequence[object], recording: Recording) -> None:
        """Observers get a module with one parameter for each argument, so an array in a structure is one too."""
        plan, args = self.plan.resolve(args)
        module = self if plan is self.plan else Module(plan)
        for observer in observers:
            observer.launching(module, args, recording.device, recording.launches)

    def _recording_for(self, args: Sequence[object]) -> Recording:
        key = tuple([id(arg) if isinstance(arg, NDArray) else spelling(arg) for arg in args])
        recordings = self._recordings
        if (known := recordings.get(key)) is None:
            recording = self.plan.record(args)
            arrays = [weakref.ref(arg, lambda _: recordings.pop(key, None)) for arg in args if isinstance(arg, NDArray)]
            if len(recordings) >= _RECORDINGS_KEPT:
                recordings.pop(next(iter(recordings)), None)
            known = recordings[key] = recording, arrays
        return known[0]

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

            def seconds(call: Callable[..., None], calls: int) -> float:
                start = time.perf_counter()
                for _ in range(calls):
                    call(*args)
                dev.sync()
                return (time.perf_counter() - start) / calls

            seconds(self, 1)
            return Timing(tuple(seconds(self._timed_call if watchers else self, number) for _ in range(repeat)))

        return measure

    @checked
    def save(self, path: str | os.PathLike[str]) -> None:
        """For `cw.load_module`, here or on another machine."""
        saved.write(self.plan, path)

    def __repr__(self) -> str:
        return f"<Module {self.entry_name} for {self.target}>"


@checked
def load_module(path: str | os.PathLike[str]) -> Module:
    """A module that was saved. It holds native code, so call only one that you trust."""
    return Module(saved.read(path))
