"""Run equal launches once.

The core is deterministic, and sees only its request, the kernel's code and the memory that it is given. So all of that
is the key. Only a launch that ended with no fault is kept: in this process, and on disk too if it was long.
"""

from __future__ import annotations

import hashlib
import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from crosswarp.engine import limits
from crosswarp.engine.launch import Memory
from crosswarp.runtime.cache import Unwritable, cached_file, existing_file

if TYPE_CHECKING:  # These import LLVM, which a process that only calls `reusing` does not need.
    from crosswarp.engine.binding import Bound
    from crosswarp.engine.native.request import Request
    from crosswarp.engine.prepared import Prepared

_RECENT_BYTES, _LARGEST_BYTES = 2**28, 2**26
_STEPS_PER_ENTRY, _STEPS_PER_BYTE = 2_000_000, 20
"""A launch goes to disk if it has this many steps for its entry and for each byte of that."""

_is_on = [False]


@contextmanager
def reusing(enabled: bool = True) -> Iterator[None]:
    """Holds for every thread."""
    before, _is_on[0] = _is_on[0], enabled
    try:
        yield
    finally:
        _is_on[0] = before


@dataclass(frozen=True)
class Result:
    numbers: dict[str, Any]
    """The fields of the request, as the core left them."""
    counts: NDArray[np.uint64]
    stored: dict[int, Memory]
    """By the number that `Bound` gives each memory."""

    @property
    def nbytes(self) -> int:
        return 1024 + self.counts.nbytes + sum(each.nbytes for each in self.stored.values())

    def copy(self) -> Result:
        """A device writes into its memory in place."""
        stored = {number: memory.copy() for number, memory in self.stored.items()}
        return Result(self.numbers, self.counts.copy(), stored)


class _Recent:
    def __init__(self) -> None:
        self._results: dict[bytes, Result] = {}
        self._bytes, self._lock = 0, threading.RLock()

    def take(self, key: bytes) -> Result | None:
        with self._lock:
            result = self._results.pop(key, None)
            self._bytes -= result.nbytes if result else 0
            return result

    def keep(self, key: bytes, result: Result) -> None:
        with self._lock:
            self.take(key)
            self._results[key] = result
            self._bytes += result.nbytes
            while self._bytes > _RECENT_BYTES:
                self.take(next(iter(self._results)))


_recent = _Recent()


@cache
def _core_version() -> bytes:
    from crosswarp.engine.native import machine

    return hashlib.sha256(machine.core_object()).digest()


def key_of(prepared: Prepared, wanted: Request, bound: Bound, ignores_width: bool) -> bytes | None:
    """None for a launch that must run: one that prints or is traced, and one that is too large to keep."""
    if not _is_on[0] or wanted.trace.size or wanted.printed.size or bound.nbytes > _LARGEST_BYTES:
        return None
    numbers = wanted.numbers() | {"memory_limit": limits.MEGABYTES.value} | ({"width": 0} if ignores_width else {})
    digest = hashlib.sha256(_core_version() + prepared.identity + repr(numbers).encode())
    for part in bound.content():
        digest.update(part)
    return digest.digest()


def recall(key: bytes) -> Result | None:
    result = _recent.take(key)
    if result is None and (path := existing_file([key], ".launch")):
        with suppress(OSError):
            result = pickle.loads(path.read_bytes())
    if result is not None:
        _recent.keep(key, result)
    return result and result.copy()


def remember(key: bytes, result: Result) -> None:
    _recent.keep(key, result.copy())
    if result.numbers["steps"] >= _STEPS_PER_ENTRY + _STEPS_PER_BYTE * result.nbytes:
        with suppress(Unwritable):
            cached_file([key], ".launch", lambda path: path.write_bytes(pickle.dumps(result)))
