"""Measure crosswarp beside its peers. Every result is verified before it is timed."""

import argparse
import datetime
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks import publish
from benchmarks.results import Result, Run
from benchmarks.rows import GPU_ROWS, ROWS
from crosswarp.backends.cpu.driver import _processor_name
from pytest_crosswarp.sharing import THREAD_VARIABLES

_ROOT = Path(__file__).parents[1]


def environment(threads: int, log: Path | None) -> dict[str, str]:
    """Equal thread counts. OpenBLAS picks its own kernels, since a choice made for it can halve its speed."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    settings = {"CROSSWARP_TUNING_LOG": str(log.resolve()) if log else os.devnull}
    return kept | dict.fromkeys(THREAD_VARIABLES, str(threads)) | settings


def measure(name: str, variables: dict[str, str]) -> Result:
    """In a process of its own, since libraries read their settings when they are loaded."""
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "result.json")
        command = [sys.executable, "-m", "benchmarks.rows", name, str(answer)]
        status = subprocess.run(command, cwd=_ROOT, env=variables).returncode
        result = Result(error=f"exit status {status}") if status else Result.from_plain(json.loads(answer.read_text()))
    result.row, result.title = name, ROWS[name].title
    return result


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    listing = "".join(
        f"\n  {name:17} {row.title}{'' if row.by_default else ' (if named)'}" for name, row in ROWS.items()
    )
    parser = argparse.ArgumentParser(
        "python -m benchmarks", None, __doc__, f"rows:{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    parser.add_argument("rows", nargs="*", metavar="ROW", help="only these")
    parser.add_argument("--gpu", action="store_true", help="every row whose name starts with gpu-")
    parser.add_argument("--threads", type=int, default=cores, help="for every contestant (default: %(default)s)")
    parser.add_argument("--tuned", type=Path, metavar="LOG", help="use this tuning log (default: none)")
    parser.add_argument("--json", type=Path, metavar="PATH", help="write the results")
    parser.add_argument("--plot", type=Path, metavar="PATH", help="draw them, as .svg or .png")
    parser.add_argument("--docs", action="store_true", help="put them into the docs")
    arguments = parser.parse_args(argv)
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"no row is called {unknown[0]!r}; there are {', '.join(ROWS)}")
    if arguments.threads < 1:
        parser.error("--threads must be at least 1")
    if arguments.tuned and not arguments.tuned.is_file():
        parser.error(f"there is no tuning log {arguments.tuned}")
    return arguments


def main(argv: Sequence[str] | None = None) -> int:
    """The status is 1 if a result is wrong. A missed goal is reported, and is no failure."""
    arguments = _parse(argv)
    today, console = (
        datetime.date.today().isoformat(),
        Console(markup=False, highlight=False, width=None if sys.stdout.isatty() else 200),
    )
    run = Run(today, _processor_name(), arguments.threads, os.getloadavg()[0], bool(arguments.tuned), [])
    table = Table(*publish.HEADINGS, box=None)
    named = [*arguments.rows, *(name for name in GPU_ROWS if arguments.gpu and name not in arguments.rows)]
    for name in named or [name for name, row in ROWS.items() if row.by_default]:
        with console.status(ROWS[name].title):
            run.results.append(measure(name, environment(arguments.threads, arguments.tuned)))
        for line in publish.cells(run.results[-1]):
            table.add_row(*line)
        if arguments.json:  # At each row, so that an interrupted run keeps those that it has.
            run.write(arguments.json)
    console.print(table, "", *publish.conditions(run), sep="\n")
    if arguments.plot:
        publish.plot(run, arguments.plot)
    if any(result.error for result in run.results):
        return 1
    if arguments.docs:
        publish.update_docs(run, [name for name in ROWS if name not in GPU_ROWS])
        publish.update_docs(run, list(GPU_ROWS), publish.GPU_PAGE)
    return 0


if __name__ == "__main__":
    sys.exit(main())
