"""Count what a kernel's accesses would cost on a GPU: bank conflicts, and sectors that are moved but not wanted.

A request is what one warp accesses at one place in the source. The engine does not run lanes in step, so a lane's
nth access there is taken to go with the nth of the others, which is exact unless they skip different iterations.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crosswarp.checker.as_cuda import as_cuda, lower_for_check
from crosswarp.checker.copies import Arguments
from crosswarp.checker.driver import EngineDriver
from crosswarp.checker.verdict import run
from crosswarp.engine.cuda_c.command import HARDWARE_WIDTH
from crosswarp.engine.launch import Accesses
from crosswarp.errors import ArgumentError
from crosswarp.runtime.host_plan import HostPlan
from crosswarp.runtime.module import Module

_TRACED = 2**20
_BANKS, _BANK_BYTES, _SECTOR_BYTES = 32, 4, 32
Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class Traffic:
    """Of one kind of access to one buffer in one launch."""

    kernel: str
    buffer: str
    scope: str
    action: str
    requests: int
    widest: int
    """The most bytes that one thread moves at once."""
    bank_conflicts: int
    """Passes over shared memory beyond those that the requests' sizes need."""
    uncoalesced: int
    """Sectors of global memory beyond those that the requests' sizes need."""


def count_traffic(module: Module, *args: object) -> list[Traffic]:
    """Runs the module in the checker, with warps of 32, and counts the first million accesses of each launch."""
    if not isinstance(module, Module):
        raise ArgumentError(f"count_traffic takes a module from cw.build, not {type(module).__name__}")
    if not isinstance(plan := module.plan, HostPlan):
        raise ArgumentError(f"count_traffic takes a module from cw.build, but `{plan.name}` is a kernel from a file")
    target, counts = module.target.with_attrs(thread_warp_size=HARDWARE_WIDTH), list[Traffic]()
    plan = as_cuda(lower_for_check(plan.func, target, plan.options), target, plan.options)
    driver = EngineDriver(width=HARDWARE_WIDTH, traced=_TRACED)
    driver.on_outcome = lambda launch, outcome: counts.extend(
        _count(launch.kernel.name, each) for each in sorted(outcome.accesses, key=lambda each: each.scope)
    )
    run(plan, Arguments(plan.parameters, args), driver)
    return counts


def _groups(*columns: Numbers) -> Numbers:
    """Numbers the distinct rows of these columns."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        numbers = np.unique(numbers * (column.max() + 1) + column, return_inverse=True)[1]
    return numbers


def _earlier_alike(groups: Numbers) -> Numbers:
    order = np.argsort(groups, kind="stable")
    counts = np.empty_like(groups)
    counts[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return counts


def _touched(request: Numbers, offset: Numbers, size: Numbers, unit: int) -> tuple[Numbers, Numbers]:
    """The distinct pairs of a request and a unit of memory that it touches."""
    first, last = offset // unit, (offset + size - 1) // unit
    span = last.max() + 1
    pairs = np.unique([request * span + np.minimum(first + step, last) for step in range((last - first).max() + 1)])
    return pairs // span, pairs % span


def _excess(scope: str, request: Numbers, offset: Numbers, size: Numbers) -> int:
    if scope == "global":
        needed = -(-np.bincount(_touched(request, offset, size, 1)[0]) // _SECTOR_BYTES)
        return len(_touched(request, offset, size, _SECTOR_BYTES)[0]) - int(needed.sum())
    owner, word = _touched(request, offset, size, _BANK_BYTES)
    by_bank = np.bincount(owner * _BANKS + word % _BANKS, minlength=(owner.max() + 1) * _BANKS).reshape(-1, _BANKS)
    return int((by_bank.max(1) + -by_bank.sum(1) // _BANKS).sum())


def _count(kernel: str, accesses: Accesses) -> Traffic:
    site, block, thread, offset, size = (
        accesses.records[name] for name in ("site", "block", "thread", "offset", "size")
    )
    request = _groups(site, block, thread // HARDWARE_WIDTH, _earlier_alike(_groups(site, block, thread)))
    excess = _excess(accesses.scope, request, offset, size)
    conflicts, uncoalesced = (excess, 0) if accesses.scope == "shared" else (0, excess)
    names = kernel, accesses.array, accesses.scope, accesses.action
    return Traffic(*names, int(request.max()) + 1, int(size.max()), conflicts, uncoalesced)
