"""Search for the quickest schedules on a device, and keep them for `ops` to use.

Run it again to go on where it stopped. The exit status is 1 if no candidate of a task worked, or one was wrong.
"""

import argparse
import inspect
import math
import re
import runpy
from collections import Counter

from crosswarp.errors import ArgumentError

_WORKLOAD_HELP = (
    "dense:ROWSxDEPTHxCOLUMNS[:DTYPE], or FILE.py:FUNCTION, where the function takes no arguments and returns the "
    "output tensors of a computation"
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("workloads", nargs="+", metavar="WORKLOAD", help=_WORKLOAD_HELP)
    parser.add_argument("--target", required=True, help="such as opencl, vulkan:1 or cpu")
    parser.add_argument("--trials", type=int, default=64, help="for each task, earlier runs included (default: 64)")
    parser.add_argument("--seconds", type=float, default=math.inf, help="stop after this long, for all tasks together")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for one candidate (default: 60)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--log", metavar="PATH", help="instead of the log that `ops` reads")
    parser.add_argument("--list", action="store_true", help="only show the tasks")


def _outputs(workload: str) -> object:
    from crosswarp import ops, te

    if sizes := re.fullmatch(r"dense:([1-9]\d*)x([1-9]\d*)x([1-9]\d*)(?::(\w+))?", workload):
        rows, depth, columns, dtype = *map(int, sizes.group(1, 2, 3)), sizes[4] or "float32"
        x, w = te.placeholder((rows, depth), dtype), te.placeholder((columns, depth), dtype)
        return ops.dense(x, w, out_dtype="int32" if dtype == "int8" else None)
    path, _, name = workload.rpartition(":")
    if not path.endswith(".py"):
        raise ArgumentError(f"a workload is {_WORKLOAD_HELP}; not {workload!r}")
    if not callable(function := runpy.run_path(path).get(name)):
        raise ArgumentError(f"{path} has no function `{name}`")
    try:
        inspect.signature(function).bind()
    except TypeError as error:
        raise ArgumentError(f"`{name}` of {path} must take no arguments: {error}") from None
    return function()


def run(arguments: argparse.Namespace) -> int:
    from crosswarp import device, ops, tune

    with device(arguments.target).target:
        found = [task for workload in arguments.workloads for task in ops.extract_tasks(_outputs(workload))]
    tasks = list({task.key: task for task in found}.values())
    if not tasks:
        raise ArgumentError("there is nothing to tune: that takes dense, matmul, conv or attention, at fixed sizes")
    if arguments.list:
        print(*(f"{task.operator} {task.workload}" for task in tasks), sep="\n")
        return 0
    status = 0
    for summary in tune.tune(
        tasks, arguments.log, arguments.trials, arguments.seconds, arguments.timeout, arguments.seed
    ):
        counts = Counter(record.outcome for record in summary.records)
        tried = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        print(f"{summary.task.operator} {summary.task.workload}: {tried or 'there was no time to try anything'}")
        for label, record in (("untuned", summary.untuned), ("best", summary.best)):
            if record is not None and record.seconds is not None:
                print(f"  {label}: {record.seconds * 1e3:.4g} ms with {record.config}")
        for record in summary.records:
            if record.outcome not in ("timed", "pruned"):
                print(f"  {record.outcome}: {record.config} {record.reason}")
        status |= summary.best is None or counts["wrong"] > 0
    print(f"The log is {tune.Log(arguments.log).path}")
    return status
