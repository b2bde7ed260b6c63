"""Check each launch before its driver gets it.

The inputs are read from the device, and a stand-in runs on those copies. The launches of one call follow one another
there, so that the driver can still get the call whole. Only after a launch that the stand-in did not finish does the
driver have to catch up, since it alone can give the inputs of the next.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from crosswarp.checker.driver import EngineDriver, Program, Region, refuse_too_large, takes
from crosswarp.checker.stand_in import driver_for, loaded_like
from crosswarp.engine import limits
from crosswarp.engine.errors import Endless, LimitExceeded, NotCheckable
from crosswarp.errors import KernelFault
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime.array import NDArray
from crosswarp.runtime.device import Device
from crosswarp.runtime.driver import Bytes, Dispatch, Window
from crosswarp.runtime.events import observers, watchers
from crosswarp.runtime.observe import Extent
from crosswarp.runtime.plan import Recording, Work, in_turn

_LIBRARY_CALL = "it is a call of a library, whose code the checker does not have"
_VARIABLES_UNKNOWN = "an earlier launch, which was not checked in full, changed its `__device__` variables"
_TIMED = "it was being timed, and only the warm-up was checked"


@contextmanager
def checking(enabled: bool = True) -> Iterator[None]:
    """While it is enabled, every CUDA, OpenCL and Vulkan launch is checked, and a finding raises KernelFault."""
    before = watchers[:]
    watchers[:] = (before or [Watcher()]) if enabled else []
    try:
        yield
    finally:
        for watcher in () if enabled else before:
            watcher.forget()
        watchers[:] = before


def _tell(dev: Device, launches: int, extent: Extent, reason: str = "") -> None:
    for observer in observers:
        observer.checked(dev, launches, extent, reason)


def _tell_reused(dev: Device, launches: int) -> None:
    for observer in observers if launches else ():
        observer.reused(dev, launches)


class Watcher:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._written: WeakKeyDictionary[NDArray, Bytes | None] = WeakKeyDictionary()
        """Of the arrays that have unwritten bytes: a flag for each byte, or None while it has no other."""
        self._preparing: list[threading.Thread] = []

    def loading(self, kernel: CompiledKernel, dev: Device) -> None:
        """While the driver compiles a kernel, the engine does so too."""
        if takes(dev.target) and not dev.emulated:
            with self._lock:
                self._join()
                self._preparing.append(threading.Thread(target=EngineDriver(dev._driver).prepare, args=(kernel,)))
                self._preparing[-1].start()

    def _join(self) -> None:
        while self._preparing:
            self._preparing.pop().join()

    def allocated(self, array: NDArray) -> None:
        with self._lock:
            self._written[array] = None

    def filled(self, array: NDArray) -> None:
        with self._lock:
            self._written.pop(array._base or array, None)

    def forget(self) -> None:
        """Anything may have been written unseen, and a later finding must not be a false one."""
        with self._lock:
            self._written.clear()

    def run(self, recording: Recording, is_timed: bool) -> None:
        __tracebackhide__ = True
        if isinstance(driver := recording.device._driver, EngineDriver):
            _run_checked(recording, driver)
            return
        with self._lock:
            self._join()
            arrays = {id(array._memory): array for array in self._written}
            # A library's call does not tell which arrays it has.
            used = [_wholes(item) if isinstance(item, Dispatch) else arrays for item in recording.work]
            passed = {key: arrays[key] for keys in used for key in keys if key in arrays}
            call = _Call(recording, {key: self._written.pop(array) for key, array in passed.items()})
            try:
                call.run_unchecked(_TIMED) if is_timed else call.run()
            finally:
                self._written.update({passed[key]: flags for key, flags in call.unwritten.items() if key in passed})


def _wholes(dispatch: Dispatch) -> dict[int, int]:
    """The size of each allocation that it is given some of, by the id of its memory."""
    return {id(each.whole): each.whole_bytes for each in dispatch.windows}


def _run_checked(recording: Recording, driver: EngineDriver) -> None:
    """On a device that checks its launches itself."""
    __tracebackhide__ = True
    before = driver.reused
    try:
        recording.run()
    except KernelFault:
        _tell(recording.device, 1, "full")
        raise
    _tell(recording.device, recording.launches, "full")
    _tell_reused(recording.device, driver.reused - before)


def _fall_behind(program: Program | None) -> None:
    """A variable's first value is read-only, until a launch stores to it."""
    if program and any(each.data.flags.writeable for each in program.variables.values()):
        program.is_behind = True


class _Call:
    def __init__(self, recording: Recording, written: dict[int, Bytes | None]) -> None:
        """`written` is by the id of a memory of the device, as `_copies` is."""
        self._recording, self._dev = recording, recording.device
        launches = (item for item in recording.work if isinstance(item, Dispatch))
        self._written = written | {id(memory): None for each in launches for memory in each.temporaries}
        self.unwritten = written
        """The same for after the call. A call that a finding stops has changed nothing."""
        self._copies: dict[int, Region] = {}
        self._driver: EngineDriver | None = None
        self._started = 0
        """How much of the work the driver has."""
        self._is_behind = False
        """Whether the copies lack what some work has done."""

    def run(self) -> None:
        __tracebackhide__ = True
        work = self._recording.work
        for position, item in enumerate(work):
            extent, reason = self._check(item, work[self._started : position])
            _tell(self._dev, 1, extent, reason)
            if extent != "full":
                self._is_behind, self._copies, self._written = True, {}, {}
        _tell_reused(self._dev, self._driver.reused if self._driver else 0)
        self.unwritten = dict(self._still_unwritten())
        (in_turn(self._dev._driver, work[self._started :]) if self._started else self._recording.run)()

    def run_unchecked(self, reason: str) -> None:
        _tell(self._dev, self._recording.launches, "none", reason)
        self.unwritten = {}
        self._recording.run()

    def _check(self, item: Work, waiting: Sequence[Work]) -> tuple[Extent, str]:
        __tracebackhide__ = True
        if not isinstance(item, Dispatch):
            return "none", _LIBRARY_CALL
        program = None
        try:
            driver = self._driver = self._driver or driver_for(self._dev, budget=limits.BUDGET.value)
            if (program := loaded_like(item, driver)).is_behind:
                raise NotCheckable(_VARIABLES_UNKNOWN)
            refuse_too_large(sum(_wholes(item).values()))
            if self._is_behind:
                self.unwritten = {}
                in_turn(self._dev._driver, waiting)()
                self._started, self._is_behind = self._started + len(waiting), False
            buffers = tuple(self._copy(driver, *each) for each in zip(item.windows, item.sizes, strict=True))
            is_whole = driver.launch(replace(item, loaded=program, buffers=buffers))
        except (KernelFault, Endless):
            _tell(self._dev, 1, "full")
            raise
        except (NotCheckable, LimitExceeded) as refusal:
            _fall_behind(program)
            return "none", str(refusal)
        if not is_whole:
            _fall_behind(program)
        return ("full", "") if is_whole else ("part", f"it is past the budget of steps; {limits.BUDGET.advice}")

    def _copy(self, driver: EngineDriver, window: Window, nbytes: int) -> Region:
        key, size = id(window.whole), window.whole_bytes
        if key not in self._copies:
            data, written = np.zeros(size, np.uint8), self._written.get(key)
            if key in self._written and written is None:
                written = np.zeros(size, np.uint8)
            elif size:
                self._dev._driver.read(window.whole, data)
            self._copies[key] = driver.adopt(data, written)
        return driver.view(self._copies[key], window.offset, nbytes)

    def _still_unwritten(self) -> Iterator[tuple[int, Bytes | None]]:
        yield from ((key, flags) for key, flags in self._written.items() if key not in self._copies)
        for key, copy in self._copies.items():
            flags = self._driver.written(copy) if self._driver else None
            if flags is not None and not flags.all():
                yield key, flags
