"""The engine as Python sees it: the structures of engine/launch.h, and a launch that can be interrupted."""

import ctypes
import enum
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from ctypes import POINTER, c_char_p, c_int64, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import TypeVar

from crosswarp.checker.toolchain import build_engine
from crosswarp.errors import DeviceError

Result = TypeVar("Result")


class Space(enum.IntEnum):
    GLOBAL, SHARED, LOCAL, NOWHERE = range(4)


class Action(enum.IntEnum):
    NONE, READ, WRITE, ATOMIC, BARRIER, WARP_SYNC, SHUFFLE, GRID_SYNC, EXIT = range(9)


class Cause(enum.IntEnum):
    RACE, RACE_ACROSS_UNFENCED_BARRIER, OUT_OF_BOUNDS, BAD_SUBSCRIPT, MISALIGNED, UNINITIALIZED = range(6)
    DIVERGENT_BARRIER, CALLER_NOT_IN_MASK, SOURCE_NOT_IN_MASK, MASKS_DIFFER, STUCK, ENDLESS_POLLING, TRAP = range(6, 13)


_FAILURES = {
    1: "was cancelled",
    2: "ran out of memory or address space",
    3: "passed more barriers than the checker can count; check it at a smaller size",
    4: "used more fences and flags than the checker can keep; check it at a smaller size",
    5: "recurses too deeply: a thread's stack has passed 768 KiB, and CUDA allows 512",
}


def _unsigned(*names: str) -> list[tuple[str, type[c_uint64]]]:
    return [(name, c_uint64) for name in names]


class Buffer(ctypes.Structure):
    _fields_ = (("address", c_int64), ("size", c_uint64), ("written", c_void_p), ("element", c_uint64))


class Argument(ctypes.Structure):
    _fields_ = (("buffer", c_int64), ("value", c_uint64))


class Event(ctypes.Structure):
    _fields_ = _unsigned("action", "site", "block", "thread", "mask")


class Fault(ctypes.Structure):
    _fields_ = (
        *_unsigned("cause", "space"),
        *(("buffer", c_int64), ("offset", c_int64)),
        *_unsigned("size", "element"),
        *(("text", c_char_p), ("first", Event), ("second", Event), ("count", c_uint64)),
    )


class Access(ctypes.Structure):
    _fields_ = (("event", Event), *_unsigned("space", "buffer", "offset", "size"))


class Launch(ctypes.Structure):
    _fields_ = (
        *(("image", c_void_p), ("grid", c_uint64 * 3), ("block", c_uint64 * 3)),
        *_unsigned("warp_size", "stack_bytes", "watched", "cooperative", "whole_warps"),
        *(("globals", POINTER(Buffer)), ("global_count", c_uint64)),
        *(("shareds", POINTER(Buffer)), ("shared_count", c_uint64)),
        *(("arguments", POINTER(Argument)), ("argument_count", c_uint64)),
        *(("faults", POINTER(Fault)), ("fault_capacity", c_uint64), ("fault_count", c_uint64)),
        *(("trace", POINTER(Access)), ("trace_capacity", c_uint64), ("trace_count", c_uint64)),
        *(("variables", POINTER(Buffer)), ("variable_count", c_uint64)),
        *(("guards", POINTER(c_int64)), ("guard_count", c_uint64), ("lenient", c_uint64)),
    )


@cache
def _worker(process: int) -> ThreadPoolExecutor:
    """One thread runs every launch, since the engine's state is global. A forked process needs its own."""
    return ThreadPoolExecutor(1, "crosswarp-emulator")


class Engine:
    def __init__(self, portable_fibers: bool) -> None:
        self._portable_fibers = portable_fibers
        self._library = ctypes.CDLL(str(self.path))
        self._library.cw_launch.restype = c_int64

    @property
    def path(self) -> Path:
        """Looked up each time, since the cache may have dropped it."""
        return build_engine(self._portable_fibers)

    def cancel(self) -> None:
        """Ends the launch that is running, from any thread."""
        self._library.cw_cancel()

    def interruptibly(self, work: Callable[[Callable[[Launch, str], None]], Result]) -> Result:
        """Calls `work` with a function that launches, on another thread so that this one can still take signals."""
        abandoned = threading.Event()

        def launch(wanted: Launch, name: str) -> None:
            status = 1 if abandoned.is_set() else self._library.cw_launch(ctypes.byref(wanted))
            if status:
                raise DeviceError(f"kernel `{name}` on the CUDA emulator {_FAILURES[status]}")

        future = _worker(os.getpid()).submit(work, launch)
        try:
            # A signal that lands on another thread does not end a wait.
            while not wait([future], 0.1).done:
                pass
        except BaseException:
            abandoned.set()
            while not future.cancel() and not wait([future], 0.001).done:
                self.cancel()
            raise
        return future.result()


@cache
def load_engine(portable_fibers: bool = False) -> Engine:
    return Engine(portable_fibers)
