"""Run a Python script, and check the kernels that it launches through pyopencl, Triton or crosswarp.

The exit status is 0 when all are clean, 1 for findings, and 2 where a launch could not be checked, the script launched
nothing, or it failed for a reason of its own.
"""

import argparse
import os
import runpy
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from crosswarp.checker import Endless, allowing, checking, covering
from crosswarp.errors import ArgumentError, KernelFault
from crosswarp.report import summary
from crosswarp.report.model import DeviceInfo
from crosswarp.runtime.device import Device
from crosswarp.runtime.observe import Extent, Observer, observing
from crosswarp.watching import LIBRARIES, Tally, Watch
from crosswarp.watching.patches import replaced

_PACKAGE = Path(__file__).parents[1]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--watch", action="append", choices=LIBRARIES, help="watch this library, and not the other. Default: both"
    )
    parser.add_argument(
        "--allowances", metavar="FILE", help="a TOML file that allows findings. Default: crosswarp-allow.toml"
    )
    parser.add_argument("script", metavar="SCRIPT", help="a Python file")
    parser.add_argument("args", nargs=argparse.REMAINDER, metavar="...", help="the script's own arguments")


class _OwnLaunches(Observer):
    def __init__(self, watch: Watch) -> None:
        self._watch = watch

    def checked(self, device: Device, launches: int, extent: Extent, reason: str) -> None:
        for _ in range(launches):
            self._watch.count(DeviceInfo(device.id, device.target.kind.name, emulated=device.emulated), extent, reason)


def run(arguments: argparse.Namespace) -> int:
    if not os.path.isfile(arguments.script):
        raise ArgumentError(f"there is no script {arguments.script}")
    watch, allowances = Watch(arguments.watch or LIBRARIES), allowing(arguments.allowances)
    with watch, checking(), observing(_OwnLaunches(watch)), allowances as ledger, covering() as coverage:
        ending = _execute(arguments.script, arguments.args)
    sys.stdout.flush()
    tallies = watch.tallies()
    raised = [fault for tally in tallies for fault in tally.faults]
    caught: list[object] = [fault for fault in raised if fault is not ending]
    # Of crosswarp's own launches, only the ledger has heard.
    shown = [finding for each in (ending, *raised) if isinstance(each, KernelFault) for finding in each.findings]
    caught += [finding for finding in ledger.found if finding not in shown]
    lines = [f"The script went on after this:\n{text}\n" for text in dict.fromkeys(map(str, caught))]
    lines += [f"{text}\n" for text in (str(ledger), str(coverage)) if text]
    lines += [line for tally in tallies for line in _counts(tally)]
    if not tallies:
        lines.append(f"Nothing was checked: the script launched no kernel through {' or '.join(watch.libraries)}.")
    if isinstance(ending, SystemExit):
        lines.append(f"The script ended with {ending.code!r}.")
    print("\n".join(lines), file=sys.stderr)
    if ledger.found or any(isinstance(each, KernelFault | Endless) for each in (ending, *raised)):
        return 1
    return 2 if ending or not tallies or any(tally.checks.none for tally in tallies) else 0


def _execute(script: str, args: Sequence[str]) -> BaseException | None:
    """What ended it, unless it ended well."""
    try:
        with replaced(sys, "argv", [script, *args]), _in_folder_of(script), _joining_threads():
            runpy.run_path(script, run_name="__main__")
    except SystemExit as ending:
        return ending if ending.code else None
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        told = traceback.TracebackException.from_exception(error)
        told.stack[:] = [frame for frame in told.stack if not _is_ours(frame.filename)]
        sys.stdout.flush()
        print("".join(told.format()), file=sys.stderr)
        return error
    return None


@contextmanager
def _in_folder_of(script: str) -> Iterator[None]:
    with replaced(sys, "path", [str(Path(script).resolve().parent), *sys.path]):
        yield


@contextmanager
def _joining_threads() -> Iterator[None]:
    """Python would wait for them too, but only after the verdict. An idle pool's threads end only with Python."""
    before, submit = set(threading.enumerate()), ThreadPoolExecutor.submit
    pending: set[Future[Any]] = set()

    def submit_and_note(*args: Any, **kwargs: Any) -> Future[Any]:
        pending.add(future := submit(*args, **kwargs))
        future.add_done_callback(pending.discard)
        return future

    def busy_threads() -> list[threading.Thread]:
        started = (each for each in threading.enumerate() if each not in before and not each.daemon)
        return [each for each in started if each.is_alive() and not _is_of_a_pool(each)]

    with replaced(ThreadPoolExecutor, "submit", submit_and_note):
        yield
        while (threads := busy_threads()) or pending:  # Each may start others.
            wait(pending.copy())
            for thread in threads:
                thread.join()


def _is_of_a_pool(thread: threading.Thread) -> bool:
    return "concurrent.futures" in getattr(getattr(thread, "_target", None), "__module__", "")


def _is_ours(file: str) -> bool:
    return "runpy" in Path(file).name or Path(file).is_relative_to(_PACKAGE)


def _counts(tally: Tally) -> Iterator[str]:
    counts = ", ".join(f"{count} {name}" for name, count in summary.check_counts(tally.checks).items() if count)
    yield f"Launches on {tally.device.label}: {counts}"
    yield from (f"{count:6} {gap}" for count, gap in summary.check_gaps(tally.checks))
