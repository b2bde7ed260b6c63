"""Count what a kernel's accesses would cost on a GPU: bank conflicts, and sectors that are moved but not wanted.

A request is what one warp accesses at one place in the source. The emulator does not run lanes in step, so a lane's
nth access there is taken to go with the nth of the others, which is exact unless they skip different iterations.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosswarp.checker.as_cuda import AsCuda, lower_for_check
from crosswarp.checker.copies import Arguments
from crosswarp.checker.engine import Action, Space, load_engine
from crosswarp.checker.explain import Array
from crosswarp.checker.launch import Call, run
from crosswarp.checker.program import HARDWARE_WARP_SIZE
from crosswarp.errors import ArgumentError, KernelFault
from crosswarp.runtime.driver import Dispatch
from crosswarp.runtime.host_plan import HostPlan
from crosswarp.runtime.module import Module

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
    target = module.target.with_attrs(thread_warp_size=HARDWARE_WARP_SIZE)
    counter = _Counter(lower_for_check(plan.func, target, plan.options), target, plan.options)
    counter.counts = []
    if findings := counter.findings(Arguments(plan.parameters, args)):
        raise KernelFault(findings)
    return counter.counts


class _Counter(AsCuda):
    counts: list[Traffic]

    def record(self, dispatches: Sequence[Dispatch]) -> Callable[[], None]:
        def note(kernel: str, trace: Any, arrays: tuple[list[Array], list[Array]]) -> None:
            self.counts += _count(kernel, trace, arrays)

        def start() -> None:
            for each in dispatches:
                block, arguments = each.kernel.block, (*each.buffers, *each.scalars)
                call = Call(each.loaded(True), each.grid, block, arguments, partial(note, each.kernel.name))
                if findings := run([call], load_engine(self._portable_fibers)):
                    raise KernelFault(findings)

        return start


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


def _excess(space: int, request: Numbers, offset: Numbers, size: Numbers) -> int:
    if space == Space.GLOBAL:
        needed = -(-np.bincount(_touched(request, offset, size, 1)[0]) // _SECTOR_BYTES)
        return len(_touched(request, offset, size, _SECTOR_BYTES)[0]) - int(needed.sum())
    owner, word = _touched(request, offset, size, _BANK_BYTES)
    by_bank = np.bincount(owner * _BANKS + word % _BANKS, minlength=(owner.max() + 1) * _BANKS).reshape(-1, _BANKS)
    return int((by_bank.max(1) + -by_bank.sum(1) // _BANKS).sum())


def _count(kernel: str, trace: Any, arrays: tuple[list[Array], list[Array]]) -> Iterator[Traffic]:
    for space, action in np.ndindex(len(arrays), len(Action)):
        alike = trace[(trace["space"] == space) & (trace["event"]["action"] == action)]
        for number in np.unique(alike["buffer"]):
            part = alike[alike["buffer"] == number]
            site, block, thread = (part["event"][name].astype(np.int64) for name in ("site", "block", "thread"))
            offset, size = part["offset"].astype(np.int64), part["size"].astype(np.int64)
            request = _groups(site, block, thread // HARDWARE_WARP_SIZE, _earlier_alike(_groups(site, block, thread)))
            excess = _excess(space, request, offset, size)
            names = kernel, arrays[space][number].name, Space(space).name.lower(), Action(action).name.lower()
            conflicts, uncoalesced = (excess, 0) if space == Space.SHARED else (0, excess)
            yield Traffic(*names, int(request.max()) + 1, int(size.max()), conflicts, uncoalesced)
