"""Run random computations, scans and hand-written kernels on every device, and in the checker, against NumPy.

A failure is shrunk to a script. The same seed gives the same cases with the same version of crosswarp.
"""

import argparse
import os
from collections import Counter
from pathlib import Path

from crosswarp.errors import ArgumentError, DeviceError
from crosswarp.runtime.device import device, devices

_DEFAULT_KINDS = ("cuda", "opencl", "vulkan", "cpu")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=100, help="how many cases to draw (default: %(default)s)")
    parser.add_argument("--kinds", help="of program, with commas, such as te,atomic (default: all)")
    parser.add_argument("--targets", help=f"kinds or devices, with commas (default: {','.join(_DEFAULT_KINDS)})")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="processes (default: one a core)")
    parser.add_argument("--timeout", type=float, default=300, metavar="SECONDS", help="for one case")
    parser.add_argument("--output", type=Path, default=Path(), metavar="FOLDER", help="where scripts are written")


def _targets(names: str | None) -> dict[str, str]:
    """Each device's target, and its label."""
    if names is None:
        found = [dev for kind in _DEFAULT_KINDS for dev in devices(kind)]
    else:
        named = [name.strip() for name in names.split(",")]
        found = [dev for name in named for dev in ([] if ":" in name else devices(name)) or [device(name)]]
    if not found:
        raise DeviceError("there is no device to fuzz; `crosswarp doctor` says how to get one")
    return {str(dev.target): f"{dev}, {dev.name}" for dev in found}


def run(arguments: argparse.Namespace) -> int:
    from rich.console import Console
    from rich.progress import track

    from crosswarp.fuzz.campaign import run_campaign
    from crosswarp.fuzz.case import KINDS

    if min(arguments.count, arguments.jobs) < 1 or arguments.timeout <= 0:
        raise ArgumentError("--count, --jobs and --timeout must be positive")
    named = set(KINDS) if arguments.kinds is None else {name.strip() for name in arguments.kinds.split(",")}
    for unknown in sorted(named - KINDS.keys()):
        raise ArgumentError(f"unknown kind of program {unknown!r}; the kinds are {', '.join(KINDS)}")
    kinds, targets = [kind for kind in KINDS if kind in named], _targets(arguments.targets)
    numbers = range(arguments.count)
    results = run_campaign(arguments.seed, numbers, kinds, list(targets), arguments.jobs, arguments.timeout)
    by_device: dict[str, Counter[str]] = {target: Counter() for target in targets}
    by_kind: dict[str, Counter[str]] = {kind: Counter() for kind in kinds}
    console = Console(stderr=True)
    for result in track(results, "fuzzing", arguments.count, console=console, disable=not console.is_terminal):
        for outcome in result.outcomes:
            by_device[outcome.target]["failed" if outcome.failed else outcome.verdict] += 1
            if outcome.failed:
                print(f"case {result.number} on {targets[outcome.target]}: {outcome.verdict}\n{outcome.detail}")
        if result.script is not None:
            arguments.output.mkdir(parents=True, exist_ok=True)
            script = arguments.output / f"fuzz_{arguments.seed}_{result.number}.py"
            script.write_text(result.script, encoding="utf-8")
            print(f"reproduce it with: python {script}\n", flush=True)
        verdicts = {"failed" if outcome.failed else outcome.verdict for outcome in result.outcomes}
        verdict = next(each for each in ("failed", "passed", "refused", "unsupported") if each in verdicts)
        by_kind[result.kind][verdict] += 1
    for target, counts in by_device.items():
        print(f"{targets[target]}: {_summary(counts)}")
    for kind, counts in by_kind.items():
        print(f"{counts.total()} {kind} programs: {_summary(counts)}")
    cases: Counter[str] = sum(by_kind.values(), Counter())
    print(f"{arguments.count} cases from seed {arguments.seed}: {_summary(cases)}")
    return 1 if cases["failed"] or not cases["passed"] else 0


def _summary(counts: Counter[str]) -> str:
    return (
        f"{counts['passed']} passed, {counts['failed']} failed, {counts['refused']} refused as illegal, "
        f"{counts['unsupported']} unsupported"
    )
