"""Say which back ends work, why the others do not, and how to get them.

Each device builds and runs one small kernel. The exit status is 1 if a driver or a device is broken, if a kind that
you name has no device, or if there is no device at all.
"""

import argparse
import platform
import sys
import tempfile
from importlib.metadata import version

import numpy as np

from crosswarp import nd, ops, te
from crosswarp.backends.interface import backend_of
from crosswarp.build import build
from crosswarp.discovery.survey import environment_with, survey
from crosswarp.processes.channel import Channel
from crosswarp.processes.child import Child, describe_exit
from crosswarp.report.model import DeviceInfo
from crosswarp.runtime import cache
from crosswarp.runtime.device import device
from crosswarp.target.registry import find_kind, kinds

_TRIAL_SECONDS = 120


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("kinds", nargs="*", metavar="KIND", help="only these kinds of target")


def run(arguments: argparse.Namespace) -> int:
    surveys = survey([kind.name for kind in [*map(find_kind, arguments.kinds)] or kinds()])
    print(f"crosswarp {version('crosswarp')}, Python {platform.python_version()}, {platform.platform()}")
    print(f"kernel cache: {cache.directory()}")
    well = any(found.devices for found in surveys.values())
    for kind, found in surveys.items():
        print(f"\n{kind}")
        for each in found.devices:
            problem = _problem(each, found.environment)
            print(f"  {'BROKEN' if problem else 'ok':8}{each.label}: {each.name}; {each.driver}", flush=True)
            if problem:
                print(f"{'':10}a small kernel {problem}")
                well = False
        for sentence in found.broken:
            print(f"  {'BROKEN':8}{sentence} Update or remove it.")
        for reason in dict.fromkeys(found.reasons):
            print(f"  {'note' if found.devices else 'missing':8}{reason}")
        well &= not found.broken and bool(found.devices or not arguments.kinds)
    return 0 if well else 1


def _problem(info: DeviceInfo, environment: dict[str, str]) -> str | None:
    variables = environment_with({**environment, "PYTHONIOENCODING": "utf-8"})
    with tempfile.TemporaryFile() as log, Child(_trial, info.target, env=variables, stderr=log) as child:
        if (status := child.status(_TRIAL_SECONDS)) is None:
            return f"did not end in {_TRIAL_SECONDS} s"
        log.seek(0)
        return f"{describe_exit(status)}: {log.read().decode(errors='replace').strip()[-2000:]}" if status else None


def _trial(parent: Channel, target: str) -> None:
    sys.tracebacklimit = 0
    dev, values = device(target), np.arange(64, dtype="float32")
    source = te.placeholder(values.shape, "float32", name="source")
    result = ops.add(source, source)  # An operator, since a back end with its own schedule may take nothing else.
    schedule = te.create_schedule(result.op)
    if (own_schedule := backend_of(dev.target.kind).schedule) is not None:
        own_schedule(schedule, dev.target)
    elif "gpu" in dev.target.keys:
        schedule[result].bind(schedule[result].op.axis[0], te.thread_axis("threadIdx.x"))
    output = nd.array(np.zeros_like(values), dev)
    build(schedule, [source, result], dev.target)(nd.array(values, dev), output)
    if not np.array_equal(output.numpy(), values * 2):
        sys.exit("its result is wrong")
