"""Try candidates, each in a process that can die, and write down what came of each."""

import math
import os
import pickle
import pickletools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

from crosswarp.errors import ArgumentError, DeviceError, ScheduleError, UnsupportedError
from crosswarp.processes.worker import Died, Worker
from crosswarp.runtime.device import device
from crosswarp.tune.log import Log, Record
from crosswarp.tune.search import Search
from crosswarp.tune.space import Config
from crosswarp.tune.task import Task, Trial, attempt


@dataclass(frozen=True)
class Summary:
    """What `tune` found for one task."""

    task: Task
    records: Sequence[Record]
    """Those of earlier runs too."""
    untuned: Record | None
    best: Record | None
    """None if no candidate worked."""


def tune(
    tasks: Task | Sequence[Task],
    log: str | os.PathLike[str] | None = None,
    trials: int = 64,
    seconds: float = math.inf,
    timeout: float = 60,
    seed: int = 0,
    progress: bool = True,
    until: Callable[[Record], object] = lambda record: False,
) -> list[Summary]:
    """Goes on until the log has `trials` candidates for each task, not counting pruned ones, or `seconds` are spent.

    The tasks share the seconds. `timeout` is the limit for one candidate. `until` is given each new record, and ends
    that task's search by answering True.
    """
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    chosen, book = [tasks] if isinstance(tasks, Task) else list(tasks), Log(log)
    if not (trials > 0 and seconds > 0 and timeout > 0):
        raise ArgumentError(f"trials, seconds and timeout must be positive, not {trials}, {seconds} and {timeout}")
    for task in chosen:
        _check(task)
    texts = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[best]}"))
    columns = next(texts), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), next(texts)
    end, summaries = time.monotonic() + seconds, []
    with Progress(*columns, console=Console(stderr=True), disable=not progress) as bars:
        for position, task in enumerate(chosen):
            now, search = time.monotonic(), Search(partial(_declare, task), seed)
            bar = bars.add_task(f"{task.operator} {task.workload}", total=trials, best="")
            share = (end - now) / (len(chosen) - position)
            for done in _run(task, search, book, trials, now + share, timeout, until):
                best = book.best(task.key)
                bars.update(bar, completed=done, best=f"best {best.cost * 1e3:.4g} ms" if best else "")
            records, fallbacks = book.records(task.key), search.resolve({}).values
            untuned = next((record for record in records if record.config == fallbacks), None)
            summaries.append(Summary(task, records, untuned, book.best(task.key)))
    return summaries


def _check(task: Task) -> None:
    if (dev := device(task.target)).emulated:
        raise DeviceError(f"{dev} cannot be tuned for, since its times say nothing of the real device")
    try:
        if any(text == "__main__" for _, text, _ in pickletools.genops(pickle.dumps((task.template, task.reference)))):
            raise pickle.PicklingError("one is in the main script")
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise ArgumentError(
            f"candidates run in another process, so the template and the reference of `{task.operator}` must be "
            f"functions of a module that it can import ({error})"
        ) from None


def _declare(task: Task, config: Config) -> None:
    with suppress(ScheduleError, UnsupportedError):  # The trial will meet it again, and record it.
        task.instantiate(config)


def _run(
    task: Task, search: Search, log: Log, trials: int, end: float, timeout: float, until: Callable[[Record], object]
) -> Iterator[int]:
    """Gives the number of trials so far, at the start and after each."""
    done = 0
    for record in log.records(task.key):
        search.tell(record.config, record.cost)
        done += record.outcome != "pruned"
    yield done
    with closing(Worker(timeout)) as worker:
        while done < trials and (point := search.propose()) is not None and (left := end - time.monotonic()) > 0:
            worker.timeout = min(timeout, left)
            try:
                trial = worker.call(attempt, task, point)
            except Died as death:
                if time.monotonic() >= end:  # That was not the candidate's fault, so a later run tries it again.
                    return
                trial = Trial(str(death))
            if trial.outcome in ("wrong", "failed"):
                worker.stop()  # It may have spoiled the driver's memory.
            record = Record(*task.key, point, *trial)
            log.append(record)
            search.tell(point, record.cost)
            done += record.outcome != "pruned"
            yield done
            if until(record):
                return
