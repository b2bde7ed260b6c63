"""Run one launch."""

from math import prod

import numpy as np

from crosswarp.engine import coverage, limits, logs
from crosswarp.engine.attempts import Extras, complete, once
from crosswarp.engine.binding import Array, Bound
from crosswarp.engine.errors import Endless, LimitExceeded, NotCheckable
from crosswarp.engine.explain import Scene, causes_of
from crosswarp.engine.findings import FAULTS_KEPT, Finding
from crosswarp.engine.inquiry import Inquiry, rules_for
from crosswarp.engine.launch import WIDTHS, Launch, Outcome, Source
from crosswarp.engine.ledger import Ledger, tell
from crosswarp.engine.native.request import NO_SITE, Request, Status
from crosswarp.engine.prepared import Prepared, prepare
from crosswarp.engine.study import Study
from crosswarp.errors import ArgumentError

__all__ = ["prepare", "run"]

_MOST_THREADS, _MOST_BLOCKS = 1 << 16, 1 << 48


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
        spare = Extras(logs.Buffer(0), logs.Buffer(0), counts.copy(), allowed, study)
        bound = Bound(other.layout, again, source.is_ptx)
        return complete(other, bound, again, spare), bound.arrays

    bound = Bound(layout, launch, source.is_ptx)
    done, is_reused = once(source, prepared, bound, launch, Extras(trace, output, counts, allowed))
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
        layout.counters.past_limit is not None and bool(counts[layout.counters.past_limit]),
    )


def _check_shape(launch: Launch) -> None:
    if launch.width not in WIDTHS:
        raise ArgumentError(f"a subgroup's width must be a power of two from 1 to 128, not {launch.width!r}")
    if min(launch.block) < 1 or min(launch.grid) < 0 or max(len(launch.grid), len(launch.block)) > 3:
        raise ArgumentError(f"there is no launch of grid {launch.grid} and block {launch.block}")
    if prod(launch.block) > _MOST_THREADS or prod(launch.grid) > _MOST_BLOCKS or max(launch.grid) >> 32:
        raise ArgumentError(f"no device can launch grid {launch.grid} with block {launch.block}")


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
