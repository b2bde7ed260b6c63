"""Run one launch."""

import ctypes
from concurrent.futures import ThreadPoolExecutor, wait
from math import prod

import numpy as np
from numpy.typing import NDArray

from crosswarp.engine import coverage, limits, logs
from crosswarp.engine.binding import Bound
from crosswarp.engine.errors import Endless, LimitExceeded
from crosswarp.engine.explain import Scene
from crosswarp.engine.launch import WIDTHS, Launch, Outcome, Source
from crosswarp.engine.native import machine
from crosswarp.engine.native.request import NO_SITE, Cause, Request, Status
from crosswarp.engine.prepared import Prepared, prepare
from crosswarp.errors import ArgumentError

__all__ = ["prepare", "run"]

_UNLIMITED = 2**62
_MOST_THREADS, _MOST_BLOCKS = 1 << 16, 1 << 48
_STEPS_PER_OPTIMIZED_INSTRUCTION, _STEPS_TO_START_OPTIMIZER = 40_000, 10_000_000
"""What the optimizer takes, in the time of unoptimized steps."""
_SECONDS_ASLEEP = 0.05
_ASKS_AGAIN = (Status.NEEDS_WRITABLE, Status.WORTH_OPTIMIZING)
_HANGING = (Cause.DEADLOCK, Cause.MASKS_DIFFER, Cause.NEVER_MEET, Cause.TOO_FEW_ARRIVE)
_ENDING = (Cause.OUT_OF_BOUNDS, Cause.WILD_ADDRESS, Cause.MISALIGNED, Cause.TRAP, *_HANGING)
"""The faults that end or hang a launch on a GPU too."""


def run(source: Source, launch: Launch) -> Outcome:
    _check_shape(launch)
    prepared = prepare(source, launch.width)
    layout, blocks = prepared.layout, prod(launch.grid)
    if not blocks:
        return Outcome((), 0, 0, 0, layout.uses_width)
    bound = Bound(layout, launch, source.is_ptx)
    trace = logs.Buffer(launch.traced * logs.RECORD.itemsize)
    output = logs.Buffer(logs.PRINTED_BYTES * (source.is_ptx and b"vprintf" in source.binary))
    counts = np.zeros(layout.counters.size, np.uint64)
    for storage in prepared.stored:
        bound.allow_stores_through(storage)
    while (done := _attempt(prepared, bound, launch, trace, output, counts)).status in _ASKS_AGAIN:
        if done.status == Status.NEEDS_WRITABLE:
            bound.allow_stores(done.culprit)
            prepared.stored = prepared.stored | bound.sole_storage_of(done.culprit)
        else:
            prepared.is_hot = True
    scene = Scene(source, prepared, launch, bound.arrays)
    findings = scene.explain(done.faults[: done.fault_count])
    if not findings:  # A fault may be the reason that it went past a limit, and is the better answer.
        _refuse_past_limits(done, source.name, scene)
    bound.keep_results()
    coverage.tell(list(layout.counters.read(counts.tolist(), {**prepared.texts, **source.files})))
    truncated = done.status == Status.TOO_MANY_FAULTS
    printed = logs.printed(output.content(done.printed), done.printed.used > done.printed.size)
    accesses = tuple(logs.accesses(trace.content(done.trace), layout.sites, bound.arrays)) if done.trace.used else ()
    return Outcome(findings, done.blocks_run, blocks, done.steps, layout.uses_width, truncated, printed, accesses)


def _check_shape(launch: Launch) -> None:
    if launch.width not in WIDTHS:
        raise ArgumentError(f"a subgroup's width must be a power of two from 1 to 128, not {launch.width!r}")
    if min(launch.block) < 1 or min(launch.grid) < 0 or max(len(launch.grid), len(launch.block)) > 3:
        raise ArgumentError(f"there is no launch of grid {launch.grid} and block {launch.block}")
    if prod(launch.block) > _MOST_THREADS or prod(launch.grid) > _MOST_BLOCKS or max(launch.grid) >> 32:
        raise ArgumentError(f"no device can launch grid {launch.grid} with block {launch.block}")


def _attempt(
    prepared: Prepared,
    bound: Bound,
    launch: Launch,
    trace: logs.Buffer,
    output: logs.Buffer,
    counts: NDArray[np.uint64],
) -> Request:
    layout = prepared.layout
    sites, points = np.frombuffer(prepared.sites, np.uint8), np.array(layout.points, np.uint32)
    patience = _STEPS_TO_START_OPTIMIZER + _STEPS_PER_OPTIMIZED_INSTRUCTION * layout.instructions
    counts[:] = 0
    wanted = Request(
        counts=counts.ctypes.data,
        code=prepared.code(),
        sites=sites.ctypes.data,
        site_count=len(layout.sites),
        points=points.ctypes.data,
        point_count=len(points),
        **{name: getattr(layout, name) for name in ("frame_bytes", "variable_bytes", "offers", "straight_steps")},
        grid=(*launch.grid, 1, 1)[:3],
        block=(*launch.block, 1, 1)[:3],
        dimensions=max(len(launch.grid), len(launch.block)),
        width=launch.width,
        seed=launch.seed,
        is_strict=launch.is_strict,
        budget=min(launch.budget or _UNLIMITED, _UNLIMITED),
        patience=_UNLIMITED if prepared.is_hot else patience,
        block_limit=_steps(limits.BLOCK_STEPS, launch),
        launch_limit=_steps(limits.LAUNCH_STEPS, launch),
        ignored=sum(1 << cause for cause in Cause if cause not in _ENDING) if launch.is_lenient else 0,
        trace=trace.empty_log(),
        printed=output.empty_log(),
    )
    wanted.last.site = NO_SITE
    bound.attach(wanted)
    if prepared.is_hot:
        _run_interruptibly(wanted)
    else:  # Its patience soon ends.
        machine.core()(ctypes.addressof(wanted))
    return wanted


def _steps(limit: limits.Limit, launch: Launch) -> int:
    return limit.unless_default(_UNLIMITED) if launch.is_patient else limit.value


def _run_interruptibly(wanted: Request) -> None:
    """Python handles a signal only between its own instructions."""
    with ThreadPoolExecutor(1) as pool:
        try:
            running = pool.submit(machine.core(), ctypes.addressof(wanted))
            while wait([running], _SECONDS_ASLEEP).not_done:  # A signal may go to the other thread, and wake nobody.
                pass
        except BaseException:
            wanted.status, wanted.halt = Status.TOO_LONG, -1
            raise


def _refuse_past_limits(done: Request, name: str, scene: Scene) -> None:
    if done.status == Status.ENDLESS:
        where = "" if done.last.site == NO_SITE else f", in the loop that ends at {scene.cite(done.last.site)}"
        raise Endless(
            f"kernel `{name}` seems to have an endless loop: one block was still running at the limit of steps{where}"
            f"\nIf it would end, {limits.BLOCK_STEPS.advice}"
        )
    if done.status == Status.TOO_LONG:
        raise LimitExceeded(
            f"kernel `{name}` needs too many steps to be checked; use a smaller launch, or {limits.LAUNCH_STEPS.advice}"
        )
    if done.status == Status.OUT_OF_MEMORY:
        raise LimitExceeded(
            f"kernel `{name}` needs too much memory to be checked; use a smaller launch, or {limits.MEGABYTES.advice}"
        )
