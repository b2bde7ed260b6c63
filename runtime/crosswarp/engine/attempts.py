"""Call the core for a launch, and again for as long as it asks for something that it lacks."""

import ctypes
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosswarp.engine import limits, logs, repeats
from crosswarp.engine.binding import Bound
from crosswarp.engine.launch import Launch, Source
from crosswarp.engine.native import machine
from crosswarp.engine.native.lowering import Layout
from crosswarp.engine.native.request import NO_SITE, Cause, Request, Status
from crosswarp.engine.prepared import Prepared
from crosswarp.engine.study import Study

_UNLIMITED = 2**62
_STEPS_PER_OPTIMIZED_INSTRUCTION, _STEPS_TO_START_OPTIMIZER = 40_000, 10_000_000
"""What the optimizer takes, in the time of unoptimized steps."""
_SECONDS_ASLEEP = 0.05
_Crew = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
_ON_ONE_CORE = (Status.NEEDS_ONE_CORE, Status.FAULT_IN_TEAM)
_ASKS_AGAIN = (Status.NEEDS_WRITABLE, Status.NEEDS_NOTES, Status.WORTH_OPTIMIZING, *_ON_ONE_CORE)
_HANGING = (Cause.DEADLOCK, Cause.MASKS_DIFFER, Cause.NEVER_MEET, Cause.TOO_FEW_ARRIVE)
_ENDING = (Cause.OUT_OF_BOUNDS, Cause.WILD_ADDRESS, Cause.MISALIGNED, Cause.TRAP, *_HANGING)
"""The faults that end or hang a launch on a GPU too."""


class Extras(NamedTuple):
    """What an attempt is given besides its launch."""

    trace: logs.Buffer
    output: logs.Buffer
    counts: NDArray[np.uint64]
    allowed: int
    study: Study | None = None


def once(source: Source, prepared: Prepared, bound: Bound, launch: Launch, extras: Extras) -> tuple[Request, bool]:
    """Also tells whether an equal launch has served."""
    # In their first order, threads go up whatever the width.
    ignores_width = not (source.is_ptx or prepared.layout.uses_width or launch.seed)
    key = repeats.key_of(prepared, _request(prepared.layout, launch, extras), bound, ignores_width)
    if key and (known := repeats.recall(key)):
        extras.counts[:], bound.copies = known.counts, known.stored
        return Request(**known.numbers), True
    done = complete(prepared, bound, launch, extras)
    if key and done.status == Status.FINISHED and not (done.fault_count or done.is_cut_short):
        repeats.remember(key, repeats.Result(done.numbers(), extras.counts, bound.copies))
    return done, False


def complete(prepared: Prepared, bound: Bound, launch: Launch, extras: Extras) -> Request:
    for storage in prepared.stored:
        bound.allow_stores_through(storage)
    cores = limits.THREADS.value
    while (done := _attempt(prepared, bound, launch, extras, cores)).status in _ASKS_AGAIN:
        if done.status == Status.NEEDS_WRITABLE:
            bound.allow_stores(done.culprit)
            prepared.stored = prepared.stored | bound.sole_storage_of(done.culprit)
        elif done.status == Status.WORTH_OPTIMIZING:
            prepared.is_hot = True
        elif done.status in _ON_ONE_CORE:  # A sample could leave out a fault that the team has seen.
            cores, launch = 1, replace(launch, budget=None) if done.status == Status.FAULT_IN_TEAM else launch
    return done


def _request(layout: Layout, launch: Launch, extras: Extras) -> Request:
    """Without the code and the memory."""
    trace, output, counts, allowed, study = extras
    wanted = Request(
        counts=counts.ctypes.data,
        counter_count=counts.size,
        site_count=len(layout.sites),
        point_count=len(layout.points),
        **{
            name: getattr(layout, name)
            for name in ("frame_bytes", "variable_bytes", "offers", "windows", "straight_steps")
        },
        grid=(*launch.grid, 1, 1)[:3],
        block=(*launch.block, 1, 1)[:3],
        offset=(*launch.offset, 0, 0, 0)[:3],
        dimensions=max(len(launch.grid), len(launch.block)),
        width=launch.width,
        seed=launch.seed,
        is_strict=launch.is_strict,
        budget=min(launch.budget or _UNLIMITED, _UNLIMITED),
        block_limit=min(_steps(limits.BLOCK_STEPS, launch), launch.block_steps or _UNLIMITED),
        launch_limit=_steps(limits.LAUNCH_STEPS, launch),
        ignored=sum(1 << cause for cause in Cause if cause not in _ENDING) if launch.is_lenient else 0,
        ignored_in_shared=(1 << Cause.RACE | 1 << Cause.UNWRITTEN) * launch.trusts_shared,
        allowed=allowed,
        study=study and study.start(),
        trace=trace.empty_log(),
        printed=output.empty_log(),
    )
    wanted.last.site = NO_SITE
    return wanted


def _attempt(prepared: Prepared, bound: Bound, launch: Launch, extras: Extras, cores: int) -> Request:
    layout = prepared.layout
    sites, points = np.frombuffer(prepared.sites, np.uint8), np.array(layout.points, np.uint32)
    patience = _STEPS_TO_START_OPTIMIZER + _STEPS_PER_OPTIMIZED_INSTRUCTION * layout.instructions
    extras.counts[:] = 0
    wanted = _request(layout, launch, extras)
    wanted.code, wanted.sites, wanted.points = prepared.code(), sites.ctypes.data, points.ctypes.data
    wanted.noted = prepared.noted.ctypes.data
    wanted.patience = _UNLIMITED if prepared.is_hot else patience
    bound.attach(wanted)
    if prepared.is_hot:
        _run_interruptibly(wanted, cores)
    else:  # Its patience soon ends.
        machine.core()(ctypes.addressof(wanted))
    return wanted


def _steps(limit: limits.Limit, launch: Launch) -> int:
    return limit.unless_default(_UNLIMITED) if launch.is_patient else limit.value


def _run_interruptibly(wanted: Request, cores: int) -> None:
    """Python handles a signal only between its own instructions."""
    members, helping = [wanted], list[threading.Thread]()

    def crew(engine: int | None, request: int) -> None:
        for thread in () if engine else helping:
            thread.join()
        with lock:  # The core frees the requests of its helpers once they have ended.
            members[1:] = [*members[1:], Request.from_address(request)] if engine else []
        if engine:
            with suppress(RuntimeError):  # If the system has no thread to spare, the others take its blocks.
                (thread := threading.Thread(target=machine.core("cw_help"), args=(engine,))).start()
                helping.append(thread)

    callback = _Crew(crew)
    wanted.cores, wanted.crew = cores, ctypes.cast(callback, ctypes.c_void_p)
    lock = threading.Lock()
    with ThreadPoolExecutor(1) as pool:
        try:
            running = pool.submit(machine.core(), ctypes.addressof(wanted))
            while wait([running], _SECONDS_ASLEEP).not_done:  # A signal may go to the other thread, and wake nobody.
                pass
        except BaseException:
            with lock:
                for each in members:
                    each.status, each.halt = Status.TOO_LONG, -1
            raise
