"""Run many cases in processes that can be replaced, since a wrong kernel can crash or hang its driver."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from crosswarp.fuzz import trial
from crosswarp.fuzz.case import Case
from crosswarp.fuzz.shrink import shrink
from crosswarp.fuzz.trial import Outcome
from crosswarp.processes.worker import Died, Worker


@dataclass(frozen=True)
class Result:
    number: int
    kind: str
    outcomes: list[Outcome]
    script: str | None = None
    """The smallest script found that fails as the case did."""


class _Worker(Worker):
    def run(self, case: Case, targets: Sequence[str]) -> list[Outcome]:
        try:
            outcomes: list[Outcome] = self.call(trial.run, case, targets)
        except Died as death:
            if len(targets) > 1:  # One at a time, to learn which it was.
                return [outcome for target in targets for outcome in self.run(case, [target])]
            return [Outcome(targets[0], str(death))]
        return outcomes


def run_campaign(
    seed: int, numbers: range, kinds: Sequence[str], targets: Sequence[str], jobs: int, timeout: float
) -> Iterator[Result]:
    """A result for each case, in order."""
    own = threading.local()
    workers: list[_Worker] = []

    def start() -> None:
        own.worker = _Worker(timeout)
        workers.append(own.worker)

    pool = ThreadPoolExecutor(jobs, initializer=start)
    try:
        yield from pool.map(lambda number: _try(own.worker, seed, number, kinds, targets), numbers)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.close()


def _try(worker: _Worker, seed: int, number: int, kinds: Sequence[str], targets: Sequence[str]) -> Result:
    try:
        case = worker.call(trial.draw, seed, number, kinds)
    except Died as death:
        return Result(
            number, trial.kind_of(seed, number, kinds), [Outcome(targets[0], str(death), "while the case was drawn")]
        )
    outcomes = worker.run(case, targets)
    failure = next((outcome for outcome in outcomes if outcome.failed), None)
    if failure is None:
        return Result(number, case.kind, outcomes)
    if failure.verdict != "timeout":
        case = shrink(case, lambda smaller: worker.run(smaller, [failure.target])[0].verdict == failure.verdict)
    target = worker.call(trial.target_for, case, failure.target)
    return Result(number, case.kind, outcomes, f"{case.program()}\n{case.run_on(target)}")
