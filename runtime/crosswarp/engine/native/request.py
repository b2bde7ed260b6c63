"""The structures of core/request.h."""

from ctypes import POINTER, Array, Structure, c_int64, c_uint32, c_uint64, c_void_p
from enum import IntEnum
from struct import Struct
from typing import Any

from crosswarp.engine.findings import FAULTS_KEPT
from crosswarp.engine.ir import Site

NO_SITE, EXITED = 0x7FFFFFFF, 0x7FFFFFFE
_SITE = Struct("=I3H6B")


class Cause(IntEnum):
    RACE, RACE_OF_SCOPES, NOT_VISIBLE, OUT_OF_BOUNDS, BAD_INDEX, WILD_ADDRESS, MISALIGNED = range(7)
    UNWRITTEN, UNSET_VALUE, DIVERGENCE, DEADLOCK, TRAP, OTHER_TURN = range(7, 13)
    NOT_ACQUIRED, UNFINISHED_COPY, OUTSIDE_MASK, MASKS_DIFFER, ABSENT_LANE, NEVER_MEET, TOO_FEW_ARRIVE = range(13, 20)
    OVERFLOWS = 20


class Status(IntEnum):
    FINISHED, NEEDS_WRITABLE, WORTH_OPTIMIZING, TOO_MANY_FAULTS, ENDLESS, TOO_LONG, OUT_OF_MEMORY = range(7)
    NEEDS_NOTES, NEEDS_ONE_CORE, FAULT_IN_TEAM = range(7, 10)


def packed(site: Site) -> bytes:
    return _SITE.pack(
        *(site.traits, site.size, site.alignment, site.kind, site.action),
        *(site.scope, site.reach, site.meets, site.acquires, site.releases),
    )


def _words(names: str) -> list[tuple[str, Any]]:
    return [(name, c_uint64) for name in names.split()]


class Memory(Structure):
    _fields_ = (
        *(("data", c_void_p), ("written", c_void_p), ("size", c_uint64), ("space", c_uint32), ("writable", c_uint32)),
        ("touched", c_void_p),
        *(("cells", c_void_p), ("shift", c_uint32), ("has_copies", c_uint32)),
        *(("trails", c_void_p), ("skipping", c_void_p)),
    )


class Allocation(Structure):
    _fields_ = (("memory", c_void_p), *_words("offset size start"))


class Log(Structure):
    _fields_ = (("data", c_void_p), *_words("size used"))


class Who(Structure):
    _fields_ = (("block", c_uint64), ("thread", c_uint32), ("site", c_uint32))


class Fault(Structure):
    _fields_ = (
        *(("first", Who), ("second", Who), ("cause", c_uint32), ("subject", c_uint32), ("offset", c_int64)),
        *_words("extent count"),
    )


class Study(Structure):
    _fields_ = (*((name, c_void_p) for name in ("memories", "stores", "races")), *_words("race_count"), ("nearby", Log))


class Request(Structure):
    _fields_ = (
        *(("halt", c_int64), ("counts", c_void_p), ("trace", Log), ("printed", Log), ("ignored", c_uint64)),
        ("ignored_in_shared", c_uint64),
        *(("allowed", c_uint64), ("study", c_void_p)),
        *(("code", c_void_p), ("crew", c_void_p), ("sites", c_void_p), ("points", c_void_p), ("noted", c_void_p)),
        *(("memories", POINTER(Memory)), ("allocations", POINTER(Allocation)), ("grid_barrier", c_void_p)),
        *_words("site_count point_count memory_count allocation_count counter_count"),
        *_words("frame_bytes variable_bytes offers windows straight_steps"),
        *(("grid", c_uint64 * 3), ("block", c_uint64 * 3), ("offset", c_uint64 * 3)),
        *_words("dimensions width seed is_strict"),
        *_words("cores budget patience block_limit launch_limit memory_limit"),
        *_words("status is_cut_short culprit blocks_run steps fault_count"),
        *(("last", Who), ("faults", Fault * FAULTS_KEPT)),
    )

    def numbers(self) -> dict[str, Any]:
        """The fields that hold a number or a few, and no address."""
        values = {name: getattr(self, name) for name, kind, *_ in self._fields_ if kind is not c_void_p}
        rows = {
            name: tuple(each) for name, each in values.items() if isinstance(each, Array) and each._type_ is not Fault
        }
        return rows | {name: each for name, each in values.items() if isinstance(each, int)}
