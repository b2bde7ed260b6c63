"""Run one launch."""

import ctypes
from concurrent.futures import ThreadPoolExecutor, wait
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crosswarp.engine import coverage, limits, logs, repeats
from crosswarp.engine.binding import Array, Bound
from crosswarp.engine.errors import Endless, LimitExceeded, NotCheckable
from crosswarp.engine.explain import Scene, causes_of
from crosswarp.engine.findings import FAULTS_KEPT, Finding
from crosswarp.engine.inquiry import Inquiry, rules_for
from crosswarp.engine.launch import WIDTHS, Launch, Outcome, Source
from crosswarp.engine.ledger import Ledger, tell
from crosswarp.engine.native import machine
from crosswarp.engine.native.lowering import Layout
from crosswarp.engine.native.request import NO_SITE, Cause, Request, Status
from crosswarp.engine.prepared import Prepared, prepare
from crosswarp.engine.study import Study
from crosswarp.errors import ArgumentError

__all__ = ["prepare", "run"]

_UNLIMITED = 2**62
_MOST_THREADS, _MOST_BLOCKS = 1 << 16, 1 << 48
_STEPS_PER_OPTIMIZED_INSTRUCTION, _STEPS_TO_START_OPTIMIZER = 40_000, 10_000_000
"""What the optimizer takes, in the time of unoptimized steps."""
_SECONDS_ASLEEP = 0.05
_ASKS_AGAIN = (Status.NEEDS_WRITABLE, Status.NEEDS_NOTES, Status.WORTH_OPTIMIZING)
_HANGING = (Cause.DEADLOCK, Cause.MASKS_DIFFER, Cause.NEVER_MEET, Cause.TOO_FEW_ARRIVE)
_ENDING = (Cause.OUT_OF_BOUNDS, Cause.WILD_ADDRESS, Cause.MISALIGNED, Cause.TRAP, *_HANGING)
"""The faults that end or hang a launch on a GPU too."""


class _Extras(NamedTuple):
    """What an attempt is given besides its launch."""

    trace: logs.Buffer
    output: logs.Buffer
    counts: NDArray[np.uint64]
    allowed: int
    study: Study | None = None


def run(source: Source, launch: Launch) -> Outcome:
    _check_shape(launch)
    prepared = prepare(source, launch.width)
    layout, blocks = prepared.layout, launch.blocks
    if not blocks:
        return Outcome((), 0, 0, 0, layout.uses_width)
    rules = rules_for(source, prepared)
    allowed = sum(1 << cause for cause in causes_of({rule.allowance.kind for rule in rules}))
    trace = logs.Buffer(launch.traced * logs.RECORD.itemsize)
    output = logs.Buffer(logs.PRINTED_BYTES * (source.is_ptx and b"vprintf" in source.binary))
    counts = np.zeros(layout.counters.size, np.uint64)

    def rerun(other: Prepared, again: Launch, study: Study) -> tuple[Request, list[Array]]:
        spare = _Extras(logs.Buffer(0), logs.Buffer(0), counts.copy(), allowed, study)
        bound = Bound(other.layout, again, source.is_ptx)
        return _complete(other, bound, again, spare), bound.arrays

    bound = Bound(layout, launch, source.is_ptx)
    done, is_reused = _once(source, prepared, bound, launch, _Extras(trace, output, counts, allowed))
    findings, ledger = tuple[Finding, ...](), Ledger()
    ledger.add(met=(rule.allowance for rule in rules if not launch.is_lenient))
    if done.fault_count:
        findings = Inquiry(source, prepared, launch, bound.arrays, done, rerun).findings(rules, ledger)
    if launch.is_told:
        tell(ledger)
    if not findings:  # A fault may be the reason that it went past a limit, and is the better answer.
        _refuse_past_limits(done, source.name, Scene(source, prepared, launch, bound.arrays))
    bound.keep_results()
    coverage.tell(list(layout.counters.read(counts.tolist(), {**prepared.texts, **source.files})))
    truncated = done.status == Status.TOO_MANY_FAULTS
    printed = logs.printed(output.content(done.printed), done.printed.used > done.printed.size)
    accesses = tuple(logs.accesses(trace.content(done.trace), layout.sites, bound.arrays)) if done.trace.used else ()
    return Outcome(
        findings,
        done.blocks_run,
        blocks,
        done.steps,
        layout.uses_width,
        truncated,
        printed,
        accesses,
        ledger,
        is_reused,
    )


def _check_shape(launch: Launch) -> None:
    if launch.width not in WIDTHS:
        raise ArgumentError(f"a subgroup's width must be a power of two from 1 to 128, not {launch.width!r}")
    if min(launch.block) < 1 or min(launch.grid) < 0 or max(len(launch.grid), len(launch.block)) > 3:
        raise ArgumentError(f"there is no launch of grid {launch.grid} and block {launch.block}")
    if prod(launch.block) > _MOST_THREADS or prod(launch.grid) > _MOST_BLOCKS or max(launch.grid) >> 32:
        raise ArgumentError(f"no device can launch grid {launch.grid} with block {launch.block}")


def _once(source: Source, prepared: Prepared, bound: Bound, launch: Launch, extras: _Extras) -> tuple[Request, bool]:
    """Also tells whether an equal launch has served."""
    # In their first order, threads go up whatever the width.
    ignores_width = not (source.is_ptx or prepared.layout.uses_width or launch.seed)
    key = repeats.key_of(prepared, _request(prepared.layout, launch, extras), bound, ignores_width)
    if key and (known := repeats.recall(key)):
        extras.counts[:], bound.copies = known.counts, known.stored
        return Request(**known.numbers), True
    done = _complete(prepared, bound, launch, extras)
    if key and done.status == Status.FINISHED and not (done.fault_count or done.is_cut_short):
        repeats.remember(key, repeats.Result(done.numbers(), extras.counts, bound.copies))
    return done, False


def _complete(prepared: Prepared, bound: Bound, launch: Launch, extras: _Extras) -> Request:
    for storage in prepared.stored:
        bound.allow_stores_through(storage)
    while (done := _attempt(prepared, bound, launch, extras)).status in _ASKS_AGAIN:
        if done.status == Status.NEEDS_WRITABLE:
            bound.allow_stores(done.culprit)
            prepared.stored = prepared.stored | bound.sole_storage_of(done.culprit)
        elif done.status == Status.WORTH_OPTIMIZING:
            prepared.is_hot = True
    return done


def _request(layout: Layout, launch: Launch, extras: _Extras) -> Request:
    """Without the code and the memory."""
    trace, output, counts, allowed, study = extras
    wanted = Request(
        counts=counts.ctypes.data,
        site_count=len(layout.sites),
        point_count=len(layout.points),
        **{name: getattr(layout, name) for name in ("frame_bytes", "variable_bytes", "offers", "windows", "straight_steps")},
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


def _attempt(prepared: Prepared, bound: Bound, launch: Launch, extras: _Extras) -> Request:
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
    if done.status == Status.TOO_MANY_FAULTS:
        raise LimitExceeded(f"kernel `{name}` has allowed faults at over {FAULTS_KEPT} places, which ends its check")
    if done.is_cut_short:
        raise NotCheckable(f"kernel `{name}` has an allowed finding after which the checker cannot go on")
